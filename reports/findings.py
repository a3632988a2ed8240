"""Findings in a terminal. Logs and titles go in as `Text`, so they are never markup."""

import shlex
from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from ..corpus.cases.explanation import Rank
from ..corpus.cases.outcomes import Execution, Outcome
from ..corpus.cases.reproducer import PASS_FILE, Reproducer
from ..corpus.cases.witness import witness_of
from ..corpus.database.queries import Row
from ..corpus.finding import Finding
from .facts import affected_rows, answer_rows, blame_text, cause_listings, explanation_rows
from .logs import excerpt
from .numbers import witness_rows
from .tables import empty_table

_KIND_STYLES = {Outcome.MISMATCH: "bold red", Outcome.CRASH: "red", Outcome.RUNTIME: "red"}
_RANK_STYLES: dict[Rank | None, str] = {Rank.SILENT: "bold red", Rank.BLOCKS: "red"}
_SHORT_EXECUTION = {Execution.COMPILED: "compiled", Execution.EMULATED: "emulated", Execution.HARDWARE: "hardware"}
_FINDING_COLUMNS = ("ID", "Impact", "Kind", "Status", "Known", "Hits", "Targets", "How", "Title")


def findings_table(findings: Sequence[Finding | Row]) -> Table:
    table = empty_table(*_FINDING_COLUMNS)
    for column in table.columns[:6]:
        column.no_wrap = True
    for finding in findings:
        styles = {"Impact": _RANK_STYLES.get(finding.rank, "dim"), "Known": "dim" if finding.known_as else "bold"}
        styles["Kind"] = _KIND_STYLES.get(finding.kind, "yellow")
        cells = zip(_FINDING_COLUMNS, _finding_cells(finding), strict=True)
        table.add_row(*(Text(cell, styles.get(column, "")) for column, cell in cells))
    return table


def plain_findings_table(findings: Sequence[Finding | Row]) -> str:
    """Rich takes two milliseconds to lay out a row."""
    rows = [_FINDING_COLUMNS, *map(_finding_cells, findings)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _finding_cells(finding: Finding | Row) -> tuple[str, ...]:
    known, hits = f"#{finding.known_as}" if finding.known_as else "no", f"{sum(finding.hits.values()):,}"
    where = " ".join(finding.hits), _SHORT_EXECUTION[finding.execution]
    return str(finding.id), finding.rank or "-", _kind(finding), finding.status, known, hits, *where, finding.title


def finding_line(finding: Finding) -> Text:
    known = f", known bug {finding.known_as}" if finding.known_as else ""
    kind = _kind(finding), _KIND_STYLES.get(finding.kind, "yellow")
    return Text.assemble(f"Finding {finding.id} (", kind, known, "): ", finding.title)


def finding_details(finding: Finding) -> Text:
    reproducer, triage = finding.reproducer, finding.triage
    reduced = "reduced" if finding.is_reduced else "not reduced"
    facts = [
        *explanation_rows(reproducer),
        ("Status", f"duplicate of {triage.duplicate_of}" if triage.duplicate_of else triage.status),
        ("Note", triage.note),
        ("Upstream", triage.url),
        ("Hits", ", ".join(f"{count:,} on {target}" for target, count in finding.hits.items())),
        ("Seen", f"first {finding.first_seen}, last {finding.last_seen}"),
        ("Compiler", reproducer.recipe.build),
        ("This case", f"{reproducer.configuration.label}, {reproducer.execution}, {reduced}"),
        ("Blame", blame_text(reproducer)),
        *affected_rows(reproducer),
        ("Other ops", ", ".join(finding.other_ops)),
        ("First bad", finding.first_bad or ""),
        ("First fixed", finding.first_fixed or triage.fixed_in),
    ]
    witness = witness_of(reproducer)
    parts = [
        finding_line(finding),
        _labelled([each for each in facts if each[1]]),
        *(Text(each.rstrip(), "cyan") for each in (reproducer.python, reproducer.source) if each),
        _labelled(witness_rows(witness)) if witness else Text(excerpt(reproducer.log)),
    ]
    parts += _listings(reproducer)
    if answers := answer_rows(reproducer):
        rows = [(label, f"{outcome} {value}".strip() + f", {how}") for label, how, outcome, value in answers]
        parts.append(_labelled(rows))
    parts.append(Text(shlex.join(reproducer.recipe.compile_command)))
    return Text("\n\n").join(parts)


def explanation(finding: Finding) -> Text:
    case, original = finding.reproducer, finding.triage.duplicate_of
    rows = [*explanation_rows(case), *[("Status", f"duplicate of {original}")] * bool(original)]
    if case.cause and case.cause.reproducer:
        rows.append(("Reproducer", f"`lpfuzz export` writes it as {PASS_FILE}"))
    return Text("\n\n").join([Text("\n").join([finding_line(finding), _labelled(rows)]), *_listings(case)])


def _listings(case: Reproducer) -> list[Text]:
    return [Text.assemble((f"{heading}\n", "dim"), (text, "cyan")) for heading, _, text in cause_listings(case)]


def _kind(finding: Finding | Row) -> str:
    return finding.kind + ", flaky" * finding.is_flaky


def _labelled(rows: Sequence[tuple[str, str]]) -> Text:
    width = max(len(label) for label, _ in rows) + 2
    return Text("\n").join(Text.assemble((label.ljust(width), "dim"), text) for label, text in rows)
