"""Allowed sets of maxima. A minimum is the negated maximum of negated operands."""

import numpy as np

from ..generators.configuration.configuration import Frontend
from ..generators.formats import FloatFormat, to_f64
from . import exact
from .allowed import QUIET, SIGNALLING, AllowedSet, greatest, image, least, union
from .contracts import Contract
from .rounding import as_operand


def maximum(a: AllowedSet, b: AllowedSet, of: FloatFormat, contract: Contract, skips_nan: bool) -> AllowedSet:
    a, b = as_operand(a, of, contract), as_operand(b, of, contract)
    options = [image(exact.maximum, a, b)]
    low, high = (np.stack(ends) for ends in zip(a.hull(), b.hull(), strict=True))
    larger_low = greatest(low, 0)
    loser = _tie_loser(low, high, larger_low, (0,), of, contract, skips_nan)
    if not np.isnan(loser).all():
        options.append(AllowedSet.between(loser, np.where(np.isnan(loser), np.nan, larger_low)))
    if not skips_nan:
        return union(*options)
    # LLVM lets a signalling NaN through, as IEEE 754-2008 does.
    nan = np.where((a.nan != 0) & (b.nan != 0) | ((a.nan | b.nan) & SIGNALLING != 0), a.nan | b.nan, 0)
    return union(*options, a.only_where(b.nan != 0), b.only_where(a.nan != 0)).with_nan(nan.astype(np.uint8))


def maximum_along(
    values: AllowedSet, axes: tuple[int, ...], of: FloatFormat, contract: Contract, skips_nan: bool
) -> AllowedSet:
    """A fold that starts from the format's lowest value."""
    low, high = as_operand(values, of, contract).hull()
    nan = np.bitwise_or.reduce(values.nan, axes)
    certain_low = np.where(values.nan != 0, -of.top, low) if skips_nan else low
    # A value that is kept wide can lie below the start.
    result_low, result_high = (np.maximum(greatest(each, axes), -of.top) for each in (certain_low, high))
    result_low = least(np.stack([result_low, _tie_loser(low, high, result_low, axes, of, contract, skips_nan)]), 0)
    if not skips_nan:
        return AllowedSet.between(result_low, result_high).only_where(~np.isnan(low).any(axes)).with_nan(nan)
    # A signalling NaN may replace the running maximum, which the next element then replaces in turn.
    # So may a value that is kept wide, if the running maximum rounds it to NaN for want of an infinity.
    overflows = (np.isnan(to_f64(of.cast(high))) & (high > 0)).any(axes)
    restarts = (nan & SIGNALLING != 0) | overflows
    result_high = np.where(np.isnan(result_high), -of.top, result_high)
    return AllowedSet.between(np.where(restarts, -of.top, result_low), result_high, restarts * (nan | QUIET))


def position_of_maximum(values: AllowedSet, axis: int, takes_first: bool) -> AllowedSet:
    """Where a NaN is, front ends and lowerings differ, so any position will do."""
    low, high = (np.moveaxis(each, axis, -1) for each in values.hull())
    may_win = high >= low.max(-1, keepdims=True)
    if takes_first:
        nothing = np.full((*low.shape[:-1], 1), np.nan)
        may_win &= ~(high <= np.fmax.accumulate(np.concatenate([nothing, low[..., :-1]], -1), -1))
    return positions_in(may_win | (values.nan != 0).any(axis)[..., None])


def positions_in(mask: np.ndarray) -> AllowedSet:
    """Those that are set along the last axis. Beyond two, those between the second and the last come in too."""
    length, first = mask.shape[-1], mask.argmax(-1)
    others = mask & (np.arange(length) != first[..., None])
    rest = AllowedSet.between(others.argmax(-1) + 0.0, length - 1.0 - others[..., ::-1].argmax(-1))
    return union(AllowedSet.between(first + 0.0, first + 0.0), rest.only_where(others.any(-1)))


def _tie_loser(
    low: np.ndarray,
    high: np.ndarray,
    winner: np.ndarray,
    axes: tuple[int, ...],
    of: FloatFormat,
    contract: Contract,
    skips_nan: bool,
) -> np.ndarray:
    """The least value that can be chosen in place of `winner` because both compare as zero, or NaN.

    maxnumf may pick either zero, and so may torch and ONNX. And a comparison that flushes sees subnormals as zero,
    while the selection after it hands on the operand as it was.
    """
    edge = of.smallest_normal if of in contract.flushed else of.smallest_subnormal
    near_zero = (low < edge) & (high > -edge)
    tied = (np.abs(winner) < edge) & (near_zero.sum(axes) > 1)
    if not skips_nan and contract.frontend not in (Frontend.TORCH, Frontend.ONNX):
        tied &= (near_zero & ((low != 0) | (high != 0))).any(axes)
    return np.where(tied, least(np.where(near_zero, np.maximum(low, -edge), np.nan), axes), np.nan)
