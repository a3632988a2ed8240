"""`check`: an answer for each target, and a stored finding for each failure."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from ...corpus.cases.checked import Checked, CheckedDispatch
from ...corpus.cases.outcomes import KINDS, Execution, Outcome
from ...corpus.database.store import Store
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...corpus.tally import Progress, Tally, TargetProgress
from ...generators.importing.adapters import ADAPTER
from ..execution.harness import Harness
from ..execution.recording import reproducer_of
from ..triage.inquiry import Inquiry
from ..triage.source_stages import SOURCE_STAGES
from ..triage.stages import STAGES, name
from .comparison import compared
from .dispatches import examining
from .dispatches.kernels import JudgedDispatch
from .notes import notes_on
from .requests import Request, require_own_fault
from .stepwise import Inspection, per_input_set
from .witnesses import witness_in

# For one target. Each takes about half a minute, and a model's further failures are mostly the same bugs.
_MAX_FILED = 6


@dataclass(frozen=True)
class Filing:
    """What becomes of a failure."""

    open_store: Callable[[], Store]
    """It is only called for a failure, so a program that passes leaves no file behind."""
    may_reduce: bool


def check_targets(
    request: Request,
    filing: Filing | None = None,
    tell: Callable[[str], None] = lambda _text: None,
    showing: Callable[[], AbstractContextManager[examining.Progress]] = lambda: nullcontext(lambda _done, _all: None),
) -> list[Checked]:
    inspections = []
    for at, harness in enumerate(request.harnesses):
        tell(f"Checking {request.file.name} for {harness.configuration.label}.")
        with showing() as progress:
            if request.kernels:
                inspections.append(examining.examine_dumps(harness, request.kernels[at], progress))
            else:
                inspections.append(examining.examine(harness, request, progress))
        require_own_fault(request, inspections[-1].whole)
    answers = []
    for harness, alone, given in zip(request.harnesses, inspections, request.notes, strict=True):
        found = alone if request.kernels else compared(harness, alone, inspections)
        checked = _answer(request, harness, found)
        checked = replace(
            checked, notes=(*checked.notes, *(given if found.whole.attempt.compiled or found.dispatches else ()))
        )
        answers.append(_with_findings(request, harness, found, checked, filing, tell) if filing else checked)
    return answers


def _answer(request: Request, harness: Harness, found: Inspection) -> Checked:
    attempt, file = found.whole.attempt, request.file
    names = (each.row.layer for each in found.dispatches if request.kernels and each.failing is found.whole)
    source = next(names, file.name if attempt.failure else "dispatch.mlir")
    has_run = attempt.compiled and (attempt.outputs or attempt.failure)
    failure = attempt.failure or found.telling.attempt.failure
    rows = (each.row for each in found.dispatches)
    return Checked(
        harness.configuration.target.name,
        found.outcome,
        harness.execution if has_run else Execution.COMPILED,
        per_input_set(found.whole),
        failure.log.replace("repro.mlir:", f"{source}:") if failure else "",
        witness_in(found.telling),
        tuple(notes_on(found)),
        found.steps,
        found.telling.case.compared_with,
        dispatches=tuple(_as_the_user_knows_it(row, request) for row in rows),
    )


def _as_the_user_knows_it(row: CheckedDispatch, request: Request) -> CheckedDispatch:
    name = row.name.replace(ADAPTER, request.unadapted.function or "") if request.unadapted else row.name
    return replace(row, name=name, layer=row.layer or request.file.layer_at(row.line))


def _with_findings(
    request: Request, harness: Harness, found: Inspection, checked: Checked, filing: Filing, tell: Callable[[str], None]
) -> Checked:
    failing = [each for each in found.dispatches if each.failing and each.row.outcome in KINDS]
    own = next((each for each in failing if each.failing is found.telling), None)
    own = own or JudgedDispatch(CheckedDispatch("", None, found.outcome), found.telling)
    filed: list[tuple[JudgedDispatch, str, int | None]] = []
    for failure in [own] * (found.outcome in KINDS) + failing:
        if len(filed) < _MAX_FILED and not any(_are_one(earlier, failure) for earlier, *_ in filed):
            assert failure.failing
            # Another's results hold for this very source, so a difference from them cannot be reduced.
            if reduces := filing.may_reduce and not failure.failing.case.compared_with:
                tell(f"It gives `{failure.row.outcome}` for {checked.target}. Reducing that.")
            line = found.blamed_line if failure is own else None
            inquiry = Inquiry(harness, KnownBugs(), failure.failing, reduces, blamed_line=line)
            filed.append((failure, *_filed(inquiry, request, checked, filing)))

    def with_finding(row: CheckedDispatch, judged: JudgedDispatch) -> CheckedDispatch:
        _, title, number = next((each for each in filed if _are_one(each[0], judged)), (None, "", None))
        return replace(row, title=title, finding_id=number)

    _, title, number = filed[0] if found.outcome in KINDS else (None, "", None)
    rows = tuple(map(with_finding, checked.dispatches, found.dispatches))
    return replace(checked, title=title, finding_id=number, dispatches=rows)


def _are_one(earlier: JudgedDispatch, later: JudgedDispatch) -> bool:
    """Wrong results all have one symptom. Those of a program that was judged as a whole are reduced from that."""
    first, second = earlier.failing, later.failing
    if not (first and second and first.shows(second.symptom)):
        return False
    if not first.wrong or not (first.case.sample.plain or first.case.compared_with):
        return True
    is_one_kernel = first.case.sample.text == second.case.sample.text
    return earlier.row.remark == later.row.remark and (earlier.row.is_departure or is_one_kernel)


def _filed(inquiry: Inquiry, request: Request, checked: Checked, filing: Filing) -> tuple[str, int | None]:
    """Its title and its finding. It is stored as a campaign of one case."""
    harness, outcome, seed = inquiry.harness, inquiry.first.outcome, request.sample.seed
    original = reproducer_of(inquiry.first, harness)
    # Each repeat of a slow compile would cost the whole limit again.
    report = inquiry.go_through([name] if outcome is Outcome.TIMEOUT else (*SOURCE_STAGES, *STAGES))
    device = harness.device.name if harness.device and original.recipe.runners else "none"
    target = TargetProgress(device, tally=Tally(outcomes=Counter([outcome]), coverage=checked.coverage))
    options = {"targets": [checked.target], "check": request.file.name}
    with filing.open_store() as store:
        report = report.joined_in(store)
        assert report.discovery is not None
        campaign = store.start_campaign(seed, original.configuration.version, options)
        with store.transaction():
            report.file_in(store, campaign, original)
            store.save_progress(campaign, Progress(seed, {checked.target: target}), ended=True)
        return report.discovery.name.title, store.id_of(report.discovery.name.signature)
