"""Why a wrong result is no rounding, in a sentence and three values."""

import math
from dataclasses import dataclass

import numpy as np

from ...corpus.cases.outcomes import Outcome
from ...corpus.cases.reproducer import Reproducer
from ...corpus.cases.witness import Witness
from ...generators.formats import FloatFormat, element_type_of, to_f64
from ...oracles.reference import unrounded
from ..numbers import allowed_values, counted, decimal, with_bits

# A page should not wait for the reference of a kernel that was not reduced.
_MAX_ELEMENTS = 1 << 16


@dataclass(frozen=True)
class NoRounding:
    values: list[tuple[str, str]]
    """Each with its label: what is right, what is allowed, and what came out."""
    reason: str


def no_rounding(case: Reproducer, witness: Witness) -> NoRounding:
    actual = with_bits(witness.actual)
    return NoRounding(
        [_right_value(case, witness), ("Allowed", allowed_values(witness)), ("Actual", actual)], _reason(case, witness)
    )


def _right_value(case: Reproducer, witness: Witness) -> tuple[str, str]:
    program, place = case.program, case.wrong
    if not isinstance(element_type_of(witness.actual), FloatFormat):
        return "Right", with_bits(witness.reference)
    if witness.compared_with:
        return f"On {witness.compared_with}", with_bits(witness.reference)
    if program and place and sum(each.size for each in case.inputs) <= _MAX_ELEMENTS:
        exact = unrounded(program, case.inputs, place.result, case.configuration.frontend)
        if exact is not None:
            label = "Exact" if len(case.ops) == 1 else "Exact, from the last op's operands"
            number = float(exact[place.index])
            # In the notation of the values beside it.
            return label, np.format_float_scientific(number, trim="-") if "e" in decimal(number) else repr(number)
    return "Correctly rounded", with_bits(witness.reference)


def _reason(case: Reproducer, witness: Witness) -> str:
    element, actual = element_type_of(witness.actual), float(to_f64(witness.actual))
    if witness.compared_with:
        return f"No oracle backs this finding. The result is only far from that on {witness.compared_with}."
    if not isinstance(element, FloatFormat):
        return "The result is an integer, and no rounding of its operands that the contract allows leads to it."
    if math.isnan(actual):
        return "The result is NaN, which no rounding that the contract allows can give here."
    if (steps := witness.ulps_outside) is None:
        return "The result must be NaN however it is rounded, and it is a number."
    ends = np.array(witness.ranges).ravel()
    if np.isinf(ends).all() and math.isfinite(actual):
        return "The result must be infinite however it is rounded, and it is finite."
    if math.isinf(actual) and np.isfinite(ends).all():
        return "The result is infinite, and no rounding that the contract allows overflows here."
    if actual == 0 and (ends == 0).any():
        return "The result is a zero of the wrong sign, which no rounding changes."
    if case.outcome is Outcome.INACCURACY:
        allowed = "The allowed values are all that lie within the function's error budget"
    elif len(set(ends)) == 1:
        allowed = "Every rounding, fusion and order of sums that the contract allows gives the same value here"
    else:
        allowed = "The allowed values cover every rounding, fusion and order of sums that the contract allows"
    return f"{allowed}. The result is {counted(steps, 'ulp')} of {element} outside."
