"""What of the compiler's code was reached, and what was not."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..corpus.code_map import Part
from ..corpus.database.reach import Reach
from ..generators.errors import UserError
from ..generators.graph.serialisation import Json
from .numbers import counted
from .tables import plain_table

# They are mostly builders, parsers and printers that are generated, and would head every list.
_DEFINITIONS = re.compile(r"(Ops|Dialect|Attrs|Types|Enums|Interfaces?)(\.\d+)?\.cpp$")
_ROWS = 30


@dataclass(frozen=True, eq=False)
class CoverageReport:
    """Its lists have the most unreached blocks first."""

    reach: Reach
    areas: list[Part]
    files: list[Part]
    never_entered: list[Part]

    def leading(self, parts: Sequence[Part], count: int) -> list[Part]:
        """The first of each area. LLVM's generated tables would crowd out all else."""
        groups = ([part for part in parts if part.area == area.name] for area in self.areas)
        return [part for group in groups for part in group[:count]]

    @classmethod
    def of(cls, reach: Reach, pattern: re.Pattern[str] | None = None) -> "CoverageReport":
        code_map, reached = reach.code_map, reach.reached
        chosen = code_map.matching(pattern) if pattern else ~code_map.in_files(_DEFINITIONS)
        if pattern and not chosen.any():
            raise UserError(f"{pattern.pattern} matches no function and no source file whose coverage is measured.")
        areas = code_map.parts(reached, code_map.areas, chosen if pattern else None)
        never_entered = code_map.parts(reached, code_map.names, chosen & ~reached[code_map.entries])
        return cls(reach, areas, code_map.parts(reached, code_map.files, chosen), never_entered)


def coverage_json(report: CoverageReport | None) -> Json:
    if report is None:
        return {"coverage": None}
    reach = report.reach
    return {
        "coverage": {"blocks": reach.blocks, "total": reach.code_map.total},
        "version": reach.version,
        "trivial": reach.trivial,
        "course": [{"seconds": round(seconds, 2), "blocks": blocks} for seconds, blocks in reach.course],
        "areas": list(map(asdict, report.areas)),
        "files": list(map(asdict, report.files)),
        "never_entered": [{"name": each.name, "area": each.area, "total": each.total} for each in report.never_entered],
    }


def coverage_text(report: CoverageReport) -> RenderableType:
    reach, never = report.reach, report.never_entered
    heading = f"{reach.blocks:,} of {reach.code_map.total:,} basic blocks of {reach.version} were reached."
    count = _ROWS // len(report.areas)
    rows = [(f"{each.total:,}", each.name) for each in report.leading(never, count)]
    return Group(
        Text(heading, "bold"),
        Text(f"That is {reach.blocks - reach.trivial:,} more than adding two vectors reaches.\n"),
        parts_table("Area", report.areas),
        Text("\nThe source files with the most blocks left, in each area", "bold"),
        parts_table("File", report.leading(report.files, count)),
        Text(f"\n{counted(len(never), 'function')} never entered. These are the largest, and --json has all.", "bold"),
        plain_table(("Blocks", "Function"), rows),
    )


def parts_table(what: str, parts: Sequence[Part]) -> Table:
    rows = [
        (
            each.name if each.name == each.area else f"{each.name} ({each.area})",
            f"{each.blocks:,} of {each.total:,}",
            f"{each.blocks / each.total:.0%}",
            f"{each.functions:,} of {each.total_functions:,}",
        )
        for each in parts
    ]
    return plain_table((what, "Blocks", "Share", "Functions entered"), rows)
