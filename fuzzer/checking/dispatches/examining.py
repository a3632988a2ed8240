"""The verdict on a user's program, from the whole and from its dispatches."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ....corpus.cases.case import Outputs
from ....corpus.cases.checked import CheckedDispatch, Note
from ....corpus.cases.outcomes import KINDS, Outcome
from ....generators.importing.kernels.dispatched import names_of
from ....generators.importing.reading import line_of
from ....reports.numbers import counted
from ...execution.harness import Harness
from ...execution.verdict import Verdict
from ..comparison import held_to
from ..distances import is_gross, is_near
from ..dumps import DumpedKernel
from ..requests import Request
from ..stepwise import Inspection, inspect
from .chain import Chain
from .eager import Eager
from .forming import Formed, form
from .kernels import JudgedDispatch, Kernels

Progress = Callable[[int, int], None]
"""It gets the dispatches that are done, and how many there are."""
# A difference from eager torch below this share of the values is an inaccuracy.
_MILD = 1 / 4


def examine(harness: Harness, request: Request, progress: Progress) -> Inspection:
    """Raises InvalidSourceError and UndefinedBehaviourError."""
    sample, model = request.sample, request.file.model
    eager = Eager(model, sample.inputs) if model and harness.device and sample.inputs is not None else None
    formed = form(harness, sample, eager.by_line if eager else {})
    sample = replace(sample, is_model=True) if formed.is_model else sample
    # The adapter is ours, so only a failure to compile without it counts.
    own = request.unadapted and inspect(replace(harness, device=None), request.unadapted)
    found = own if own and not own.whole.attempt.compiled else inspect(harness, sample)
    if own and found is not own and not found.whole.attempt.compiled:
        unrun = replace(own.whole.attempt, cannot_run="it does not compile with lpfuzz's adapter for its arguments")
        verdict = Verdict(unrun, Outcome.UNCHECKED)
        found, formed = Inspection(verdict, Outcome.UNCHECKED, verdict), replace(formed, cuts=())
    inputs = formed.inputs_for(sample)
    # What fails without the adapter may be the function's boundary, and not its one kernel.
    speaks_for_its_kernel = len(formed.dispatches) < 2 and not formed.cuts and found is not own and _is_judged(found)
    if inputs is None or speaks_for_its_kernel:
        return _against_eager(_with_rows_of_the_whole(found, formed), eager, None, None)
    chain = Chain(formed, sample, Kernels(replace(harness, limits=request.kernel_limits)))
    chain.on_dispatch = lambda _run: progress(len(chain.judged), max(len(chain.judged), len(formed.dispatches)))
    results = chain.run(inputs)
    found = _with_dispatches(
        replace(found, dispatches=(*formed.cuts, *chain.judged)), results if chain.is_exact else None
    )
    return _against_eager(found, eager, chain, results)


def examine_dumps(harness: Harness, kernels: Sequence[DumpedKernel], progress: Progress) -> Inspection:
    judge, verdicts, judged = Kernels(harness), [], []
    for kernel in kernels:
        run = judge.run(kernel.sample, kernel.name, kernel.line)
        judged.append(replace(run.judged, row=replace(run.judged.row, layer=kernel.file)))
        verdicts.append(run.verdict if run.judged.failing or not verdicts else verdicts[0])
        progress(len(judged), len(kernels))
    order = (*KINDS, Outcome.UNSUPPORTED, Outcome.UNCHECKED, Outcome.NOT_RUN, Outcome.PASS)
    worst = min(range(len(judged)), key=lambda at: order.index(judged[at].row.outcome))
    return Inspection(verdicts[worst], judged[worst].row.outcome, verdicts[worst], dispatches=tuple(judged))


def _is_judged(found: Inspection) -> bool:
    return found.outcome is not Outcome.UNCHECKED or found.whole.outputs is None or found.whole.case.is_fully_known


def _with_rows_of_the_whole(found: Inspection, formed: Formed) -> Inspection:
    outcome = found.outcome if len(formed.dispatches) == 1 else Outcome.UNCHECKED
    rows = (CheckedDispatch(names_of(op)[-1], line_of(op), outcome) for op in formed.dispatches)
    return replace(found, dispatches=(*formed.cuts, *map(JudgedDispatch, rows)))


def _with_dispatches(found: Inspection, results: Outputs | None) -> Inspection:
    """`results` are the last that the dispatches gave, if a real run must give the same."""
    # A dropped rounding shows in nearly every dispatch, and must not draw the blame from something worse.
    rows = sorted(found.dispatches, key=lambda each: (each.row.is_departure, list(Outcome).index(each.row.outcome)))
    failing = [each.failing for each in rows if each.failing and each.row.outcome in KINDS]
    if found.outcome in KINDS:
        # One dispatch is far quicker to reduce than a model.
        alike = (verdict for verdict in failing if verdict.shows(found.telling.symptom))
        telling = next(alike, found.telling) if found.whole.case.sample.is_model else found.telling
        return _blaming(replace(found, telling=telling), found.blamed_line)
    if failing:
        return replace(found, outcome=failing[0].outcome, telling=failing[0])
    outputs, are_right = found.whole.outputs, all(each.row.outcome is Outcome.PASS for each in found.dispatches)
    if not (outputs and results) or found.whole.case.is_fully_known:
        return found
    results = tuple(theirs.reshape(own.shape).astype(own.dtype) for own, theirs in zip(outputs, results, strict=True))
    pairs = list(zip(outputs, results, strict=True))
    if all(own.tobytes() == theirs.tobytes() or is_near(own, theirs) for own, theirs in pairs):
        note = f"Its {counted(len(found.dispatches), 'dispatch')}, run one by one, give the results of the whole."
        return _noting(replace(found, outcome=Outcome.PASS, is_vouched_for=True), note) if are_right else found
    gross = {at: theirs for at, (own, theirs) in enumerate(pairs) if is_gross(own, theirs).any()}
    if are_right and gross and (verdict := held_to(found.whole, "its dispatches, one by one", gross)).wrong:
        note = "Each dispatch is right alone, and the whole is not. The fault is in the host's code, or needs it."
        return _noting(replace(found, outcome=verdict.outcome, telling=verdict), note)
    return _noting(
        found, "The whole gives other results than its dispatches do one by one, so they cannot vouch for it."
    )


def _blaming(found: Inspection, line: int | None, remark: str = "it is wrong in the whole program") -> Inspection:
    """A fault from before the dispatches are formed is part of what they say, so each is right alone."""
    if line is None or any(each.row.outcome is found.outcome for each in found.dispatches):
        return found
    lines = [each.lines for each in found.dispatches]
    at = next((at for at, own in enumerate(lines) if line in own), None)
    return found if at is None else _with_row(found, at, remark)


def _with_row(found: Inspection, at: int, remark: str) -> Inspection:
    rows = list(found.dispatches)
    rows[at] = replace(rows[at], row=replace(rows[at].row, outcome=found.outcome, remark=remark), failing=found.telling)
    return replace(found, dispatches=tuple(rows))


def _noting(found: Inspection, text: str, line: int | None = None) -> Inspection:
    return replace(found, notes=(*found.notes, Note(line, text)))


def _against_eager(found: Inspection, eager: Eager | None, chain: Chain | None, results: Outputs | None) -> Inspection:
    outputs = (found.whole.attempt.outputs or [results])[0]
    if eager is None or outputs is None or (found.telling.wrong and not found.whole.case.sample.is_model):
        return found
    if not (distances := eager.distances(outputs)):
        return _noting(found, "It was not compared with eager torch, which cannot run it or gives no floats.")
    worst = max(distances.values(), key=lambda distance: distance.own / distance.limit)
    errors = f"Against torch in f32, its relative error is {worst.own:.2g}, and that of eager torch {worst.eager:.2g}."
    found = replace(found, is_held_to_eager=True)
    if not worst.is_far:
        return _noting(found, f"It agrees with eager torch. {errors}")
    first = chain and eager.first_far(chain.seen)
    found = _noting(found, f"It is far from eager torch{', first here' * bool(first)}. {errors}", first and first.line)
    if chain and first and (overflow := chain.judged[first.dispatch].row.overflow):
        found = _noting(
            found, f"{overflow.text.replace('The program itself first', 'The converted program')}", overflow.line
        )
    if found.whole.outputs is None or any(each.row.witness and not each.row.is_departure for each in found.dispatches):
        return found
    far = {at: np.asarray(eager.narrow["output"][at]) for at, distance in distances.items() if distance.is_far}
    verdict = held_to(found.whole, "eager torch", far, min(worst.limit / 4, _MILD))
    if not verdict.wrong:
        return replace(found, outcome=Outcome.UNCHECKED)
    verdict = replace(verdict, outcome=Outcome.INACCURACY if worst.own < _MILD else Outcome.MISMATCH)
    found = replace(found, outcome=verdict.outcome, telling=verdict)
    return (
        _with_row(found, len(chain.formed.cuts) + first.dispatch, "it is the first that is far from eager torch")
        if chain and first
        else found
    )
