"""Allowed sets of library functions: the exact value, and an error budget around it."""

import math

import numpy as np

from ..generators.configuration.configuration import Frontend
from ..generators.formats import F32, FloatFormat
from ..generators.graph import ops
from ..generators.graph.ops import Op
from . import exact
from .allowed import QUIET, AllowedSet, greatest, image, least, union
from .application import Application, Computed
from .budgets import OPENCL_BUDGETS

# A result within this many budgets is an inaccuracy. Further off, it is a mismatch.
INACCURACY_FACTOR = 64
# torch's own erf (ATen/cpu/vec/vec256/vec256_float.h) subtracts from 1, so its error is absolute.
_TORCH_ERF_ERROR = 2.0**-20

# An operand, and the exact result that C's Annex F and OpenCL prescribe for it. A softmax or a norm depends on these.
_SPECIAL_VALUES = {ops.EXP: (0.0, 1.0), ops.EXP2: (0.0, 1.0), ops.RSQRT: (math.inf, 0.0)}
# Where each periodic function has an extreme or a pole, but for multiples of pi.
_TURNS = {
    **dict.fromkeys((ops.SIN, ops.SINCOS_SIN, ops.TAN), math.pi / 2),
    **dict.fromkeys((ops.COS, ops.SINCOS_COS), 0.0),
}


def approximation(op: Application) -> Computed:
    budget, own = op.contract.budgets[op.node.op], op.node.result.format
    values = _binary(op) if op.node.operands[1:] else _unary(op.node.op, op.operand(0))
    factor = op.contract.budget_factor
    near = widened(values, budget.f32 * factor, F32)
    if own.width == 16:
        # The final rounding takes half an ulp of the budget.
        near = widened(near, budget.half * factor - 0.5, own)
    if op.node.op in (ops.EXP, ops.EXP2) and factor == 1:
        near = AllowedSet(np.maximum(near.ends, 0.0) + 0.0, near.nan)
    if op.node.op in _SPECIAL_VALUES and factor == 1:
        near = _with_special_value(near, op.operand(0), *_SPECIAL_VALUES[op.node.op])
    if op.contract.frontend is Frontend.TORCH:
        near = _as_in_torch(op, near)
    # The last step of most functions in MLIR's PolynomialApproximation.cpp is a product, which may fuse like any other.
    # They clamp their operand first, so a product that overflows may be anywhere beyond the largest value.
    low, high = np.minimum(near.low, own.largest), np.maximum(near.high, -own.largest)
    return op.product(op.result(near), AllowedSet(np.stack([low, high]), near.nan))


def _with_special_value(near: AllowedSet, operand: AllowedSet, at: float, result: float) -> AllowedSet:
    low, high = operand.hull()
    is_special = (low == at) & (high == at) & ~np.isnan(near.ends)
    return AllowedSet(np.where(is_special, result, near.ends), near.nan).merged()


def _as_in_torch(application: Application, near: AllowedSet) -> AllowedSet:
    """Where eager torch's own functions miss the budget, a torch program cannot mean more."""
    op = application.node.op
    if op is ops.POWF:
        # For an exponent of 0.5 or -0.5 it takes a square root, which differs at -inf and -0.
        base, exponent = application.operand(0), application.operand(1)
        near = union(near, AllowedSet.point(-np.inf, base.holds(-0.0) & exponent.holds(-0.5)))
        return near.with_nan(near.nan | (base.holds(-np.inf) & (exponent.holds(0.5) | exponent.holds(-0.5))) * QUIET)
    if op is ops.ERF:
        return AllowedSet(np.stack([near.low - _TORCH_ERF_ERROR, near.high + _TORCH_ERF_ERROR]), near.nan).merged()
    if op in (ops.SINH, ops.COSH):
        # They halve an exponential that has already overflowed.
        return union(
            near, AllowedSet(np.where(np.abs(near.ends) > F32.largest / 4, near.ends * np.inf, near.ends), near.nan)
        )
    return near


def widened(values: AllowedSet, ulps: float, of: FloatFormat) -> AllowedSet:
    """Each range with this many ulps on both sides. No error changes the sign of what is not zero."""
    low, high = values.low, values.high
    below, above = (np.where(np.isfinite(each), ulps * of.spacing(np.abs(each)), 0.0) for each in (low, high))
    low, high = np.maximum(low - below, np.where(low > 0, 0.0, -np.inf)), high + above
    return AllowedSet(np.stack([low, np.where(values.high < 0, np.minimum(high, -0.0), high)]), values.nan).merged()


def _unary(op: Op, operand: AllowedSet) -> AllowedSet:
    """Every function is monotonic on each side of zero, but for the periodic ones."""
    halves, (first, last) = operand.split_at_zero(), OPENCL_BUDGETS[op].domain
    given = halves.ends
    is_outside = (halves.high < first) | (halves.low > last)
    inside = np.where(is_outside, np.nan, np.where(given < first, first, np.where(given > last, last, given)))
    at_ends = exact.ELEMENTWISE[op](inside)
    invalid = ((given < first) | (given > last) | (np.isnan(at_ends) & ~np.isnan(inside))).any((0, 1))
    low, high = least(at_ends, 0), greatest(at_ends, 0)
    if op in _TURNS:
        turns = np.floor((given - _TURNS[op]) / math.pi)
        # Far from zero, f64 cannot place a turn.
        may_turn = (halves.low < halves.high) & ((turns[0] != turns[-1]) | (np.abs(given) > 2.0**30).any(0))
        reach = np.inf if op is ops.TAN else np.minimum(halves.high - halves.low, 2.0) ** 2 / 2
        limit = np.inf if op is ops.TAN else 1.0
        low = np.where(may_turn, np.fmax(low - reach, -limit), low)
        high = np.where(may_turn, np.fmin(high + reach, limit), high)
    return AllowedSet(np.stack([low, high]), halves.nan | invalid * QUIET).merged()


def _binary(op: Application) -> AllowedSet:
    """With the signs of both operands fixed, each function is monotonic in both."""
    first = op.operand(0)
    second = op.operands[1].values if op.node.op is ops.FPOWI else op.operand(1)
    values = image(exact.ELEMENTWISE[op.node.op], first.split_at_zero(), second.split_at_zero())
    if op.node.op is ops.ATAN2:
        return values
    (low, high), (least_power, most_power) = first.hull(), second.hull()
    # A power of a negative base is NaN or a number from one exponent to the next.
    is_erratic = np.signbit(low) & ~np.isnan(low) & (least_power < most_power)
    spans_nan = (low < 0) & (low < high) & (least_power % 1 != 0)
    # NaN to the power of 0, and 1 to the power of NaN, are 1. Not so a signalling NaN.
    is_one = ((first.nan != 0) & (least_power <= 0) & (most_power >= 0)) | ((second.nan != 0) & first.holds(1.0))
    values = union(values, AllowedSet.point(1.0, is_one)).or_anything(is_erratic)
    return values.with_nan(values.nan | spans_nan * QUIET)
