"""Judges a user's program as a whole, and then step by step, which is sharper and says which op is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...corpus.cases.checked import Note, Steps
from ...corpus.cases.outcomes import Outcome
from ...corpus.cases.reproducer import ElementIndex
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...generators.importing.exposure import Exposure, exposed
from ...oracles.expectation import Coverage, Expectation
from ...oracles.freedoms import departures_in
from ...oracles.library import INACCURACY_FACTOR
from ...reports.checks import coverage_text
from ...reports.numbers import counted
from ..compilers.table import contract_of
from ..execution.harness import Harness
from ..execution.source_case import SourceCase
from ..execution.source_inputs import sums_in
from ..execution.user_source import Sample
from ..execution.verdict import Verdict, judge
from .dispatches.kernels import JudgedDispatch
from .distances import is_gross
from .sharpness import blunt_results, unproven_steps

# Of the program's own results, the share that its copy must allow. The rest are a rounding or two away.
_AGREEING = 0.9


@dataclass(frozen=True, eq=False)
class Inspection:
    whole: Verdict[SourceCase]
    """On the program as it is."""
    outcome: Outcome
    telling: Verdict[SourceCase]
    """The one that shows the failure: `whole`, or that on the copy with its intermediate values returned."""
    blamed_line: int | None = None
    notes: tuple[Note, ...] = ()
    steps: Steps | None = None
    dispatches: tuple[JudgedDispatch, ...] = ()
    is_vouched_for: bool = False
    """Whether it passes by its dispatches alone."""
    is_held_to_eager: bool = False


def inspect(harness: Harness, sample: Sample) -> Inspection:
    """Raises InvalidSourceError and UndefinedBehaviourError."""
    case = SourceCase(replace(harness.configuration, flags=sample.flags), sample)
    whole = judge(harness.alone(case), KnownBugs())
    found = Inspection(whole, whole.outcome, whole)
    if whole.outcome is Outcome.PASS and blunt_results(whole):
        found = replace(found, outcome=Outcome.UNCHECKED)
    if whole.outputs and case.imported.program and (whole.wrong or whole.coverage.pinned < whole.coverage.elements):
        found = _with_steps(harness, found)
    if found.outcome is Outcome.UNCHECKED and not found.steps and blunt_results(whole):
        note = f"The oracle's bounds on its results are too wide to show a fault.{_advice(sample)}"
        found = replace(found, notes=(*found.notes, Note(None, note)))
    return found


def _with_steps(harness: Harness, found: Inspection) -> Inspection:
    whole, case, sample = found.whole, found.whole.case, found.whole.case.sample
    assert whole.outputs and case.imported.program
    exposure = None if sample.graph or sample.plain else exposed(sample.text, case.function)
    if exposure is None:
        return found
    steps = whole
    if len(exposure.lines) > len(whole.outputs):
        # The ordinary inputs, and those that make sums exact.
        more = case.input_sets[1:2] if not whole.wrong and sums_in(case.imported.program) else ()
        copied = replace(sample, text=exposure.text, inputs=whole.inputs, more_inputs=more)
        copy = SourceCase(case.configuration, copied, copy_of=case)
        steps = judge(harness.alone(copy), KnownBugs())
    if steps.outputs is None:
        note = f"It was not judged step by step: with its intermediate values returned, it gives `{steps.outcome}`."
        return replace(found, notes=(Note(None, note),))
    if steps.wrong:
        # A dropped rounding shows in nearly every op, and must not draw the blame from something worse.
        contract = contract_of(case.configuration)
        lenient = replace(contract.granting(*departures_in(contract.frontend)), budget_factor=INACCURACY_FACTOR)
        wrong = _first_wrong(steps, steps.case.allowed(steps.inputs, steps.outputs, lenient))
        wrong = wrong or _first_wrong(steps, steps.expected) or steps.wrong
        line = exposure.lines[wrong.result]
        notes = [Note(line, "This is the first op whose result is wrong.")]
        if whole.wrong:
            return replace(found, blamed_line=line, notes=tuple(notes))
        pairs = zip((whole.attempt.outputs or ())[steps.input_set], steps.outputs, strict=False)
        if any(own.tobytes() != theirs.tobytes() for own, theirs in pairs):
            other = "That was seen with the intermediate values returned too. Without them, the results are others."
            notes.append(Note(None, other))
        return Inspection(whole, steps.outcome, replace(steps, wrong=wrong), line, tuple(notes))
    if whole.wrong:
        return replace(found, notes=(Note(None, "No one op is to blame: with their results returned, all are right."),))
    if steps is not whole:
        return _vouched_for(found, steps, exposure)
    return replace(found, outcome=Outcome.PASS) if case.is_fully_known and not unproven_steps(whole) else found


def _first_wrong(steps: Verdict[SourceCase], expected: Sequence[Expectation]) -> ElementIndex | None:
    """In the order in which the results are computed."""
    imported, outputs = steps.case.imported, steps.outputs
    assert imported.program and outputs
    order = {value: at for at, value in enumerate(imported.program.values)}
    known = [
        (order[imported.program.results[at]], own) for own, at in enumerate(imported.results) if isinstance(at, int)
    ]
    for _, result in sorted(known):
        if (rejected := expected[result].rejects(outputs[result])).any():
            return ElementIndex(result, tuple(np.argwhere(rejected)[0].tolist()))
    return None


def _vouched_for(found: Inspection, steps: Verdict[SourceCase], exposure: Exposure) -> Inspection:
    """The steps are of another compile. They vouch for this one if each is sharp, and they allow its results too."""
    whole = found.whole
    assert whole.outputs and steps.outputs
    own = [at for at, result in enumerate(whole.case.imported.results) if isinstance(result, int)]
    runs = zip(steps.allowed, whole.attempt.outputs or (), strict=False)
    agreeing = np.concatenate(
        [~allowed[at].rejects(outputs[at]).ravel() for allowed, outputs in runs for at in own]
    ).mean()
    blunt, judged = unproven_steps(steps), Steps(len(steps.expected), per_input_set(steps))
    notes = [
        Note(
            None,
            f"A copy returns {counted(judged.values, 'value')}, and each was judged from those before it:"
            f" {coverage_text(judged.coverage)}. Its last step allows {agreeing:.1%} of the program's own results.",
        )
    ]
    outcome = found.outcome
    if outcome is Outcome.UNCHECKED and blunt:
        more = f", like {counted(len(blunt) - 1, 'other')}," if len(blunt) > 1 else ""
        line = min(filter(None, (exposure.lines[at] for at in blunt)), default=None)
        notes.append(
            Note(
                line,
                f"This value{more} is not near the reference. "
                f"The oracle's bounds are too wide to say whether that is a fault.{_advice(whole.case.sample)}",
            )
        )
    elif outcome is Outcome.UNCHECKED and (
        agreeing < _AGREEING or any(is_gross(whole.outputs[at], steps.outputs[at]).any() for at in own)
    ):
        notes.append(Note(None, "The program's own results are too far from the copy's for that to vouch for them."))
    elif whole.case.is_fully_known:
        outcome = Outcome.PASS
    return replace(found, outcome=outcome, notes=tuple(notes), steps=judged)


def per_input_set(verdict: Verdict[SourceCase]) -> Coverage:
    """The mean, so that `elements` is the size of the results."""
    coverage, sets = verdict.coverage, len(verdict.allowed) or 1
    return Coverage(coverage.elements // sets, coverage.checked // sets, coverage.pinned // sets)


def _advice(sample: Sample) -> str:
    return " Generated inputs make sums exact where they can." if sample.inputs is not None else ""
