"""Whether a verdict of `check` would have shown a fault. A pass needs that."""

from collections.abc import Collection

import numpy as np

from ...generators.formats import FloatFormat, to_f64
from ...generators.graph.nodes import Value
from ...generators.graph.program import Program
from ...oracles.expectation import Expectation
from ...oracles.stepwise import reference_stepwise
from ..execution.source_case import SourceCase
from ..execution.source_inputs import sums_in
from ..execution.verdict import Verdict
from .distances import is_near, typical_magnitude

# A value is sharp if this share of its elements is, on one input set.
_ENOUGH = 0.5
# An element of a sum is sharp if it has at most so many allowed values, or they lie within this share of the
# tensor's typical magnitude. Being checked is not enough: the bound on a long sum can hide many whole terms.
_FEW_VALUES, _NARROW = 3, 1 / 32


def blunt_results(verdict: Verdict[SourceCase]) -> list[int]:
    """The positions of the results that the oracle knows, and that no input set makes sharp."""
    case = verdict.case
    if verdict.attempt.outputs is None or (program := case.imported.program) is None:
        return []
    summed = _made_by_sums(program, restarts=program.results if case.copy_of else ())
    # A NaN that generated inputs happen to make hides a fault. One that the user's inputs make is the answer.
    counts_nan = (case.copy_of or case).sample.inputs is not None

    def share(at: int, expected: Expectation, actual: np.ndarray) -> float:
        if program.results[at] not in summed or not isinstance(expected.element, FloatFormat):
            return expected.coverage().checked / actual.size
        return float(np.mean(_is_narrow(expected, actual) & (counts_nan | np.isfinite(to_f64(actual)))))

    runs = list(zip(verdict.allowed, verdict.attempt.outputs, strict=True))
    return [
        position
        for position, at in enumerate(case.imported.results)
        if isinstance(at, int)
        and not any(share(at, allowed[position], outputs[position]) >= _ENOUGH for allowed, outputs in runs)
    ]


def unproven_steps(steps: Verdict[SourceCase]) -> list[int]:
    """The blunt results, but for those whose every element is near the reference, which leaves no room for a fault."""
    blunt, imported, outputs = blunt_results(steps), steps.case.imported, steps.outputs
    if not blunt or imported.program is None or outputs is None:
        return blunt
    inputs, frontend = imported.inputs_from(steps.inputs), steps.case.configuration.frontend
    references = reference_stepwise(imported.program, inputs, frontend, steps.case.program_results(outputs))
    near = {
        own for own, at in enumerate(imported.results) if isinstance(at, int) and is_near(outputs[own], references[at])
    }
    return [position for position in blunt if position not in near]


def _made_by_sums(program: Program, restarts: Collection[Value]) -> set[Value]:
    """The values that hold a sum's error. It stops at `restarts`, which are known as they were computed."""
    summed, restarts = {node.result for node in sums_in(program)}, set(restarts)
    for node in program.nodes:
        if any(operand in summed and operand not in restarts for operand in node.operands):
            summed.add(node.result)
    return summed


def _is_narrow(expected: Expectation, actual: np.ndarray) -> np.ndarray:
    element, is_used = expected.element, expected.low <= expected.high
    low, high = (to_f64(element.from_ordinals(np.where(is_used, end, 0))) for end in (expected.low, expected.high))
    with np.errstate(invalid="ignore"):
        width = np.where(is_used, high, -np.inf).max(0) - np.where(is_used, low, np.inf).min(0)
    return ((expected.high - expected.low + 1).sum(0) <= _FEW_VALUES) | (width <= _NARROW * typical_magnitude(actual))
