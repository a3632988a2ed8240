"""A sweep's results, as a matrix in the terminal and as JSON."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from ..corpus.cases.outcomes import KINDS, Outcome
from ..corpus.database.sweeps import SweptCell
from ..generators.formats import ALL_FORMATS, INTEGERS
from ..generators.graph.ops import OPS
from ..generators.graph.serialisation import Json
from .tables import plain_table

_TYPES = [element.name for element in (*ALL_FORMATS, *INTEGERS)]
_SHORT = {
    Outcome.PASS: "ok",
    Outcome.MISMATCH: "wrong",
    Outcome.INACCURACY: "inexact",
    Outcome.NOT_RUN: "compiles",
    Outcome.UNSUPPORTED: "refused",
}
_LEGEND = (
    "A number is the worst error in ulps, and 0 means correctly rounded. #N is the finding."
    " * means that it works when written in another way: --json lists the ways."
)


def cell_json(cell: SweptCell) -> Json:
    return {
        **{key: getattr(cell, key) for key in ("target", "op", "types", "outcome", "max_ulps", "finding")},
        "ways": [
            {"way": way.name, "outcome": way.outcome, "max_ulps": way.max_ulps, "finding": way.finding}
            for way in cell.ways
        ],
    }


def matrix(cells: Sequence[SweptCell]) -> RenderableType:
    """For each target, a table of ops and one of casts."""
    targets = dict.fromkeys(cell.target for cell in cells)
    parts = (part for target in targets for part in _tables(target, [cell for cell in cells if cell.target == target]))
    return Group(*parts, Text(_LEGEND, "dim"))


def ulps_text(ulps: int) -> str:
    return str(ulps) if ulps < 1000 else f"{ulps:.0e}".replace("e+0", "e")


def _tables(target: str, cells: Sequence[SweptCell]) -> Iterator[RenderableType]:
    order = list(OPS)
    cells = sorted(cells, key=lambda cell: (order.index(cell.op), _TYPES.index(cell.types[0])))
    for title, arity in (("ops", 1), ("casts, to the type of each column", 2)):
        texts = {(" ".join((c.op, *c.types[:-1])), c.types[-1]): _text(c) for c in cells if len(c.types) == arity}
        columns = [name for name in _TYPES if any(name == column for _, column in texts)]
        labels = dict.fromkeys(label for label, _ in texts)
        if labels:
            rows = [(label, *(texts.get((label, column), "") for column in columns)) for label in labels]
            yield from (Text(f"{target}: {title}", "bold"), plain_table(("", *columns), rows), Text())


def _text(cell: SweptCell) -> str:
    ulps = "" if cell.max_ulps is None else ulps_text(cell.max_ulps)
    word = _SHORT.get(cell.outcome, cell.outcome.value)
    if cell.outcome not in KINDS:
        return ulps if ulps and cell.outcome is Outcome.PASS else word
    parts = (word + "*" * cell.fails_in_part, f"#{cell.finding}" if cell.finding else "", ulps and f"({ulps})")
    return " ".join(filter(None, parts))
