"""Findings and campaigns as tables and text. Logs and titles go in as `Text`, so they are never markup."""

import shlex
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from ..corpus.cases.explanation import Rank
from ..corpus.cases.outcomes import KINDS, Execution, Outcome
from ..corpus.cases.reproducer import PASS_FILE, Reproducer
from ..corpus.cases.witness import witness_of
from ..corpus.code_map import Part
from ..corpus.database.queries import Row
from ..corpus.finding import Finding
from ..corpus.tally import Comparison, Progress, Tally
from .facts import affected_rows, answer_rows, blame_text, cause_listings, explanation_rows
from .logs import excerpt
from .numbers import witness_rows

_KIND_STYLES = {Outcome.MISMATCH: "bold red", Outcome.CRASH: "red", Outcome.RUNTIME: "red"}
_RANK_STYLES: dict[Rank | None, str] = {Rank.SILENT: "bold red", Rank.BLOCKS: "red"}
_SHORT_EXECUTION = {Execution.COMPILED: "compiled", Execution.EMULATED: "emulated", Execution.HARDWARE: "hardware"}
_FINDING_COLUMNS = ("ID", "Impact", "Kind", "Status", "Known", "Hits", "Targets", "How", "Title")
_REASONS_SHOWN = 8


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def findings_table(findings: Sequence[Finding | Row]) -> Table:
    table = _table(*_FINDING_COLUMNS)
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


def targets_table(progress: Progress) -> Table:
    table = _table("Target", "Device", "Cases", "Outcomes", "Checked", "Pinned")
    for name, target in progress.targets.items():
        tally, coverage = target.tally, target.tally.coverage
        shares = (
            f"{each / coverage.elements:.1%}" if coverage.elements else "-"
            for each in (coverage.checked, coverage.pinned)
        )
        table.add_row(name, target.device, f"{tally.cases:,}", outcome_counts(tally), *shares)
    return table


def outcome_counts(tally: Tally) -> Text:
    counts = (
        Text(f"{count:,} {each}", "yellow" if each in KINDS else "") for each, count in tally.outcomes.most_common()
    )
    return Text(", ").join(counts)


def summary(
    progress: Progress, new_findings: Sequence[Finding], db_option: str, regressions: Sequence[Finding] = ()
) -> RenderableType:
    """What the campaign did, what it could not see, and what to type next."""
    pace = f"{progress.seconds:.0f} s ({progress.rate:.1f} a second)"
    parts: list[RenderableType] = [
        Text(f"{counted(progress.programs, 'program')} in {pace}, seed {progress.seed}.", "bold"),
        targets_table(progress),
        *(Text(line, "yellow") for line in _remarks(progress)),
        *_coverage(progress),
    ]
    if progress.comparison:
        parts += _against_baseline(progress, progress.comparison, new_findings, regressions)
    else:
        parts += _news(progress, new_findings)
    if not progress.findings:
        return Group(*parts, Text("\nNext: `lpfuzz --hours 1` runs longer, and `lpfuzz doctor` lists other targets."))
    first = next((each.id for each in (*regressions, *new_findings)), "ID")
    commands = ("findings", f"show {first}", "export --all -o findings")
    return Group(*parts, Text("\nNext:" + "".join(f"\n  lpfuzz {each}{db_option}" for each in commands)))


def _news(progress: Progress, new_findings: Sequence[Finding]) -> Iterator[RenderableType]:
    yield Text(f"\n{counted(len(new_findings), 'new finding')}, {progress.findings:,} in all.", "bold")
    if known := sum(each.known_as is not None for each in new_findings):
        yield Text(f"The catalogue of known bugs has {known:,} of them, and lacks {len(new_findings) - known:,}.")
    if new_findings:
        yield findings_table(new_findings)


def _coverage(progress: Progress) -> Iterator[RenderableType]:
    if count := progress.coverage:
        yield Text(f"\n{count.blocks:,} of the compiler's {count.total:,} basic blocks are reached.", "bold")
    if aimed := progress.aimed:
        yield Text(f"Of those that --aim matches, {sum(e.blocks for e in aimed):,} of {sum(e.total for e in aimed):,}.")
        yield parts_table("File", aimed[:_REASONS_SHOWN])


def _against_baseline(
    progress: Progress, comparison: Comparison, new_findings: Sequence[Finding], regressions: Sequence[Finding]
) -> Iterator[RenderableType]:
    yield Text(f"\n{counted(len(regressions), 'regression')} against {comparison.version}.", "bold")
    if regressions:
        yield findings_table(regressions)
    if old := {each.id for each in new_findings} - {each.id for each in regressions} - comparison.undecided:
        yield Text(f"Both builds have {counted(len(old), 'other bug')}, which `lpfuzz findings` lists.")
    if shared := sum(target.tally.shared for target in progress.targets.values()):
        yield Text(f"{counted(shared, 'case')} failed on both builds in a new way, and made no finding.")
    if undecided := sorted(comparison.undecided - {each.id for each in regressions}):
        listed = ", ".join(map(str, undecided))
        yield Text(f"The baseline cannot run these findings, or they do not fail every time: {listed}.", "yellow")


def _remarks(progress: Progress) -> Iterator[str]:
    for name, target in progress.targets.items():
        if target.note:
            yield f"{name} was only compiled, so no wrong result could show: {target.note}."
        if steered := target.tally.steered:
            yield f"{name}: {counted(steered, 'case')} avoided an op or a type that is known to fail or be refused."
        if compared := target.tally.compared:
            differing = len(target.tally.unlike_emulator)
            listed = " --json lists them." * bool(differing)
            yield f"{name}: {differing:,} of {counted(compared, 'case')} differ from the emulator's answers.{listed}"
        if excused := target.tally.excused:
            yield f"{name}: {counted(excused, 'case')} passed but for elements that a known finding spoils."
        if witnessed := target.tally.witnessed:
            yield f"{name}: eager torch confirmed the oracle on {counted(witnessed, 'case')}."
        for reason, count in target.tally.unchecked_because.most_common(_REASONS_SHOWN):
            yield f"{name}: {counted(count, 'case')} unchecked: {reason}."
    if progress.pending:
        yield f"Not yet confirmed: {counted(progress.pending, 'failing case')}. The next run goes on with them."
    if progress.faults:
        yield f"lpfuzz itself failed {counted(progress.faults, 'time')}. The database's `faults` table has the details."


def plain_table(headers: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> Table:
    table = _table(*headers)
    for row in rows:
        table.add_row(*map(Text.assemble, row))
    return table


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


def _table(*headers: str) -> Table:
    columns = (Column(header, overflow="fold") for header in headers)
    return Table(*columns, box=None, pad_edge=False, header_style="dim")


def _kind(finding: Finding | Row) -> str:
    return finding.kind + ", flaky" * finding.is_flaky


def _labelled(rows: Sequence[tuple[str, str]]) -> Text:
    width = max(len(label) for label, _ in rows) + 2
    return Text("\n").join(Text.assemble((label.ljust(width), "dim"), text) for label, text in rows)
