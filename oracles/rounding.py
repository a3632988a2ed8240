"""What becomes of an exact result, or an operand, under a contract."""

import numpy as np

from ..generators.formats import F32, FloatFormat, to_f64
from .allowed import QUIET, AllowedSet, union
from .contracts import Contract, saturates


def rounded(exact: AllowedSet, target: FloatFormat) -> AllowedSet:
    """Rounds to nearest even. That is monotonic, so the ends of a range decide."""
    ends = to_f64(target.cast(exact.ends))
    if target.has_infinity:
        return AllowedSet(ends, exact.nan)
    if not target.has_nan:
        numbers = AllowedSet(np.where(np.isnan(exact.ends), np.nan, ends), exact.nan * 0)
        edge = np.where(exact.nan != 0, target.largest, np.nan)
        return union(numbers, AllowedSet.between(-edge, edge, numbers.nan))
    overflows = np.isnan(ends) & ~np.isnan(exact.ends)
    if overflows.any():
        wholly = (overflows[0] & (exact.low > 0)) | (overflows[-1] & (exact.high < 0))
        ends = np.where(overflows & ~wholly, np.copysign(target.largest, exact.ends), ends)
    return AllowedSet(ends, exact.nan | overflows.any((0, 1)) * QUIET)


def toward_zero(numbers: np.ndarray, target: FloatFormat) -> np.ndarray:
    """No finite number becomes infinite."""
    step = target.spacing(np.abs(numbers))
    cut = np.clip(np.trunc(numbers / step) * step, -target.largest, target.largest)
    return np.where(np.isinf(numbers), numbers, cut)


def in_range(exact: AllowedSet, target: FloatFormat, contract: Contract) -> AllowedSet:
    """What is rounded: the exact value, unless the front end saturates first."""
    must, is_open = saturates(target, contract.frontend), target in contract.open_overflows
    if not (must or is_open):
        return exact
    clipped = AllowedSet(np.clip(exact.ends, -target.largest, target.largest), exact.nan)
    if is_open:
        return union(clipped, exact)
    # Triton's tests do not say what an infinity becomes in an FNUZ type.
    infinities = (AllowedSet.point(end, exact.holds(end)) for end in (-np.inf, np.inf))
    return clipped if target.has_negative_zero else union(clipped, *infinities)


def flush_zeros(values: AllowedSet, target: FloatFormat, contract: Contract) -> list[AllowedSet]:
    """The zeros that the set's subnormals may turn into. A zero keeps the sign."""
    if target not in contract.flushed:
        return []
    positive = ((values.high > 0) & (values.low < target.smallest_normal)).any(0)
    negative = ((values.low < 0) & (values.high > -target.smallest_normal)).any(0)
    negative_zero = -0.0 if target.has_negative_zero else 0.0
    return [AllowedSet.point(zero, at) for zero, at in ((0.0, positive), (negative_zero, negative)) if at.any()]


def as_operand(values: AllowedSet, of: FloatFormat, contract: Contract) -> AllowedSet:
    return union(values, *flush_zeros(values, of, contract))


def as_result(exact: AllowedSet, target: FloatFormat, contract: Contract, via_f32: bool = False) -> AllowedSet:
    """The result of arithmetic.

    Rounding to f32 first changes nothing for one operation on narrow operands. For a sum or an integer
    it can, so a rule asks for it with `via_f32` where the contract or the front end allows it.
    """
    exact = in_range(exact, target, contract)
    options = [rounded(exact, target), *flush_zeros(exact, target, contract)]
    if target in contract.kept_wide or (via_f32 and target is not F32):
        wide = rounded(exact, F32)
        options.append(rounded(wide, target))
        if target in contract.kept_wide:
            options.append(wide)
    return union(*options)
