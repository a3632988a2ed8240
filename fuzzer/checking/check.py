"""`check`: an answer for each target, and a stored finding for each failure."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from ...corpus.cases.checked import Checked
from ...corpus.cases.outcomes import KINDS, Execution, Outcome
from ...corpus.cases.reproducer import ElementIndex, Reproducer, Result
from ...corpus.cases.witness import Witness, witness_at
from ...corpus.database.store import Store
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...corpus.tally import Progress, Tally, TargetProgress
from ..execution.harness import Harness
from ..execution.recording import reproducer_of
from ..execution.source_case import SourceCase
from ..execution.verdict import Verdict
from ..triage.inquiry import Inquiry, TriageReport
from ..triage.source_stages import SOURCE_STAGES
from ..triage.stages import STAGES, name
from .comparison import compared
from .notes import notes_on
from .requests import Request
from .stepwise import inspect, per_input_set


def check_targets(
    request: Request, may_reduce: bool, open_store: Callable[[], Store], tell: Callable[[str], None]
) -> list[Checked]:
    """The database is only opened for a failure, so a program that passes leaves no file behind."""
    inspections, answers = [], []
    for harness in request.harnesses:
        tell(f"Checking {request.file.name} for {harness.configuration.label}.")
        inspections.append(inspect(harness, request.sample))
    for harness, alone, given in zip(request.harnesses, inspections, request.notes, strict=True):
        found = compared(harness, alone, inspections)
        attempt, target = found.whole.attempt, harness.configuration.target.name
        notes = (*notes_on(found), *(given if attempt.compiled else ()))
        has_run = attempt.compiled and (attempt.outputs or attempt.failure)
        execution = harness.execution if has_run else Execution.COMPILED
        log = attempt.failure.log.replace("repro.mlir:", f"{request.file.name}:") if attempt.failure else ""
        coverage, witness, peer = (
            per_input_set(found.whole),
            _witness_in(found.telling),
            found.telling.case.compared_with,
        )
        checked = Checked(target, found.outcome, execution, coverage, log, witness, notes, found.steps, peer)
        if found.outcome in KINDS:
            # The other target's results hold for this very source, so a difference from them cannot be reduced.
            reduces = may_reduce and not peer
            if reduces:
                tell(f"It gives `{found.outcome}` for {target}. Reducing that.")
            inquiry = Inquiry(harness, KnownBugs(), found.telling, reduces, blamed_line=found.blamed_line)
            # Each repeat of a slow compile would cost the whole limit again.
            report = inquiry.go_through([name] if found.outcome is Outcome.TIMEOUT else (*SOURCE_STAGES, *STAGES))
            with open_store() as store:
                checked = _filed(store, request, harness, checked, report, reproducer_of(found.telling, harness))
        answers.append(checked)
    return answers


def _filed(
    store: Store, request: Request, harness: Harness, checked: Checked, report: TriageReport, original: Reproducer
) -> Checked:
    """It is stored as a campaign of one case."""
    report = report.joined_in(store)
    assert report.discovery is not None
    seed, named = request.sample.seed, report.discovery.name
    device = harness.device.name if harness.device and original.recipe.runners else "none"
    target = TargetProgress(device, tally=Tally(outcomes=Counter([checked.outcome]), coverage=checked.coverage))
    options = {"targets": [checked.target], "check": request.file.name}
    campaign = store.start_campaign(seed, original.configuration.version, options)
    with store.transaction():
        report.file_in(store, campaign, original)
        store.save_progress(campaign, Progress(seed, {checked.target: target}), ended=True)
    return replace(checked, title=named.title, finding_id=store.id_of(named.signature))


def _witness_in(verdict: Verdict[SourceCase]) -> Witness | None:
    """With the elements of the function's arguments that feed it."""
    if (place := verdict.wrong) is None or (outputs := verdict.outputs) is None:
        return None
    imported, arguments = verdict.case.imported, verdict.inputs
    reference = verdict.case.reference(arguments, outputs)[place.result]
    result = Result(reference, verdict.expected[place.result], outputs[place.result])
    if not isinstance(at := imported.results[place.result], int):
        return replace(witness_at(None, arguments, place, result), compared_with=verdict.case.compared_with)
    witness = witness_at(imported.program, imported.inputs_from(arguments), ElementIndex(at, place.index), result)
    feeding = {at: part for at, part in zip(imported.sources, witness.inputs, strict=True) if isinstance(at, int)}
    return replace(witness, inputs=tuple(feeding.get(at, array.ravel()[:0]) for at, array in enumerate(arguments)))
