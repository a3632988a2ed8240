"""What `check` says beside a verdict: what it trusted or left out, and where the program itself overflows."""

from collections.abc import Iterator

import numpy as np

from ...corpus.cases.checked import Note
from ...corpus.cases.outcomes import KINDS, Outcome
from ...generators.formats import to_f64
from ...generators.graph.nodes import TensorType
from ...oracles.reference import reference_values
from ...reports.numbers import counted
from ..execution.source_inputs import DYNAMIC_SIZE
from ..execution.user_source import Sample
from .overflows import overflow_in
from .stepwise import Inspection


def notes_on(found: Inspection) -> Iterator[Note]:
    attempt, case = found.whole.attempt, found.whole.case
    if attempt.failure and attempt.failure.lines:
        yield Note(attempt.failure.lines[0], "The compiler's first error is here.")
    if attempt.cannot_run:
        yield Note(None, f"It compiles, and was not run: {attempt.cannot_run}.")
    if attempt.outputs:
        yield from _on_meaning(found)
    yield from (*found.notes, *_on_dispatches(found))
    is_whole = attempt.outputs and case.is_fully_known
    yield from _on_overflow(found) if is_whole or not found.dispatches[1:] else _on_overflow_in_dispatches(found)
    if attempt.outputs and case.sample.inputs is None and case.sample.signature.arguments:
        yield _on_inputs(case.sample)


def _on_dispatches(found: Inspection) -> Iterator[Note]:
    rows = [dispatch.row for dispatch in found.dispatches]
    if cuts := sum(row.is_cut for row in rows):
        yield Note(None, f"To judge the rest, {counted(cuts, 'op')} that IREE does not compile had to be cut out.")
    wrong = sorted((row for row in rows if row.witness), key=lambda row: row.is_departure)
    if wrong and not found.blamed_line:
        beyond = " by more than a dropped rounding" * (wrong[-1].is_departure and not wrong[0].is_departure)
        yield Note(wrong[0].line, f"The first dispatch that is wrong{beyond} is {wrong[0].name}.")


def _on_meaning(found: Inspection) -> Iterator[Note]:
    case = found.whole.case
    if found.is_vouched_for and not found.is_held_to_eager:
        yield Note(None, "IREE's passes that come before its dispatches were trusted: a bug in them would not show.")
    elif not found.is_held_to_eager and (dialects := case.sample.trusted_dialects):
        yield Note(None, f"IREE's own {' and '.join(dialects)} conversion was trusted: a bug in it would not show.")
    for unknown in () if found.is_vouched_for or case.sample.is_model else case.unknowns:
        yield Note(unknown.line, f"The oracle lacks {unknown.what}, so what depends on it is not judged.")


def _on_overflow(found: Inspection) -> Iterator[Note]:
    whole, case = found.whole, found.whole.case
    is_given = case.sample.inputs is not None
    # Generated special values are meant to overflow, so only the first set, or the user's own, is explained.
    if (
        whole.attempt.outputs is None
        or whole.outputs is None
        or (program := case.imported.program) is None
        or (whole.wrong and not is_given)
    ):
        return
    values = reference_values(program, case.imported.inputs_from(whole.inputs), case.configuration.frontend)
    pairs = [
        (to_f64(values[v]), to_f64(a))
        for v, a in zip(program.results, case.program_results(whole.outputs), strict=True)
    ]
    differing = sum(
        int(((a != b) & ~(np.isnan(a) & np.isnan(b)) & ~(np.isfinite(a) & np.isfinite(b))).sum()) for a, b in pairs
    )
    if not differing:
        verdict = "The compiler agrees with the reference."
    elif found.outcome in KINDS:
        verdict = f"The compiler disagrees with the reference on {counted(differing, 'non-finite result')}."
    else:
        verdict = f"The compiler differs from the reference on {counted(differing, 'result')}, as other roundings may."
    if overflow := overflow_in(case.imported, values):
        yield Note(overflow.line, f"{overflow.text} {verdict}")
    elif differing:
        yield Note(None, f"The program itself makes no NaN or infinity from finite values. {verdict}")


def _on_overflow_in_dispatches(found: Inspection) -> Iterator[Note]:
    for at, dispatch in enumerate(found.dispatches):
        if overflow := dispatch.row.overflow:
            is_cleared = all(each.row.outcome is Outcome.PASS for each in found.dispatches[: at + 1])
            verdict = " Every dispatch up to here is right, so the compiler is not to blame." * is_cleared
            yield Note(overflow.line, overflow.text + verdict)
            return


def _on_inputs(sample: Sample) -> Note:
    _, input_sets = sample.prepared
    is_dynamic = any(each.symbols for each in sample.signature.arguments)
    types = ", ".join(
        str(TensorType(each.shape, of.element))
        for each, of in zip(input_sets[0], sample.signature.arguments, strict=True)
    )
    sizes = f" Each dynamic size is {DYNAMIC_SIZE}: {types}." * is_dynamic
    zeros = [str(at) for at in sorted(sample.addressing) if not input_sets[0][at].any()]
    indices = f" Zero is given for argument {' and '.join(zeros)}, which may hold indices." if zeros else ""
    count = "one set" if len(input_sets) == 1 else f"{len(input_sets)} sets"
    return Note(None, f"Inputs were generated, {count} with --seed {sample.seed}.{sizes}{indices}")
