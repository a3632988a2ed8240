"""The table of a program's dispatches."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rich.console import Group, RenderableType
from rich.text import Text

from ..corpus.cases.checked import CheckedDispatch
from ..corpus.cases.outcomes import KINDS, Outcome
from ..corpus.summary import witness_json
from ..generators.graph.serialisation import Json
from ..oracles.headroom import Headroom
from .numbers import allowed_values, counted, decimal
from .tables import plain_table

# Below this, the share of subnormals is not worth a mention.
_MANY_SUBNORMALS = 0.01
_NAME_COLUMNS, _REMARK_COLUMNS = 44, 160


def dispatch_json(row: CheckedDispatch) -> Json:
    return {
        "name": row.name,
        "line": row.line,
        "outcome": row.outcome,
        "layer": row.layer or None,
        "remark": row.remark or None,
        "witness": row.witness and witness_json(row.witness),
        "overflow": row.overflow and asdict(row.overflow),
        "limits": [
            {"type": each.element.name, "peak": each.peak, "share": each.share, "subnormal": each.subnormal}
            for each in row.headroom
        ],
        "finding": row.finding_id,
    }


def outcome_text(outcome: Outcome) -> Text:
    return Text(outcome, "bold red" if outcome in KINDS else "bold green" if outcome is Outcome.PASS else "bold yellow")


def dispatches_text(rows: Sequence[CheckedDispatch]) -> str:
    outcomes = [row.outcome for row in rows if not row.is_cut]
    judged = sum(outcome is Outcome.PASS or outcome in KINDS for outcome in outcomes)
    return f"{judged:,} of {len(outcomes):,} dispatches judged"


def dispatch_report(target: str, rows: Sequence[CheckedDispatch]) -> Iterator[RenderableType]:
    """One dispatch needs no table."""
    if len(rows) < 2:
        return
    columns = {
        "Line": [str(row.line or "") for row in rows],
        "Layer": [row.layer for row in rows],
        "Dispatch": [short_name(row.name) for row in rows],
        f"On {target}": [outcome_text(row.outcome) for row in rows],
        "Peak, as a share of its type's largest": [limits_text(row) for row in rows],
    }
    shown = {header: cells for header, cells in columns.items() if any(cells)}
    yield plain_table(list(shown), list(zip(*shown.values(), strict=True)))
    remarks: dict[str, list[CheckedDispatch]] = {}
    for row in (row for row in rows if row.outcome not in (Outcome.PASS, Outcome.NOT_RUN)):
        remarks.setdefault(row.remark or row.name, []).append(row)
    if remarks:
        yield Group(*(Text(f"{_place(alike)}: {_remark(alike[0])}") for alike in remarks.values()))


def short_name(name: str) -> str:
    """Without its function's. One that prepares weights runs when the module is loaded."""
    return ("at load: " * ("_initializer" in name) + re.sub(r"^.*?dispatch_(?=\d)", "", name))[:_NAME_COLUMNS]


def limits_text(row: CheckedDispatch) -> str:
    return ", ".join([*(["overflows"] if row.overflow else []), *map(_headroom, row.headroom)])


def _headroom(headroom: Headroom) -> str:
    subnormal = f", {headroom.subnormal:.0%} subnormal" if headroom.subnormal >= _MANY_SUBNORMALS else ""
    return f"{headroom.element} {headroom.peak:.5g} ({headroom.share:.1%}{subnormal})"


def _remark(row: CheckedDispatch) -> str:
    text = row.remark[:_REMARK_COLUMNS]
    if witness := row.witness:
        wrong = f"{witness.wrong_elements:,} of {counted(witness.elements, 'element')}"
        first = f"{wrong} wrong, first {decimal(float(witness.actual))} where {allowed_values(witness)} is allowed"
        text = f"{text} ({first})" if text else first
    return ": ".join(filter(None, (row.outcome, text))) + (f" (finding {row.finding_id})" if row.finding_id else "")


def _place(rows: Sequence[CheckedDispatch]) -> str:
    first = rows[0]
    where = ", ".join(filter(None, (f"line {first.line}" if first.line else "", first.layer)))
    return f"{first.name}{f' ({where})' * bool(where)}{f' and {len(rows) - 1:,} more' * (len(rows) > 1)}"
