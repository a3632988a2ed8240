"""What a campaign prints when it ends."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..corpus.cases.outcomes import KINDS
from ..corpus.finding import Finding
from ..corpus.tally import Comparison, Progress, Tally
from .coverage import parts_table
from .findings import findings_table
from .numbers import counted
from .tables import plain_table

_REASONS_SHOWN = 8


def targets_table(progress: Progress) -> Table:
    rows = []
    for name, target in progress.targets.items():
        tally, coverage = target.tally, target.tally.coverage
        shares = (
            f"{each / coverage.elements:.1%}" if coverage.elements else "-"
            for each in (coverage.checked, coverage.pinned)
        )
        rows.append((name, target.device, f"{tally.cases:,}", outcome_counts(tally), *shares))
    return plain_table(("Target", "Device", "Cases", "Outcomes", "Checked", "Pinned"), rows)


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
