"""The allowed set of attention, from a bound on each error that its usual algorithms make.

They are those of IREE's Dialect/LinalgExt/IR/AggregatedOpInterfaceImpl.cpp, and of torch. The scale times log2(e),
and the query times that, are rounded in their own types. Scores are summed in f32. Their powers, before or after
they are normalised, are rounded to the values' type. The output is summed in f32, and rescaled block by block.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..generators.configuration.configuration import Frontend
from ..generators.formats import BOOL, F32, FloatFormat, to_f64
from ..generators.graph.axes import aligned, axis_labels
from ..generators.graph.nodes import Node
from .allowed import QUIET, AllowedSet
from .application import Application, Computed
from .freedoms import FUSED_MULTIPLY_ADD
from .matrix_products import InnerProduct

_LOG2_E = 1 / np.log(2)
# Matrix instructions truncate, so an addition in f32 may err by a whole ulp.
_F32_STEP = 2.0**-23
# A weight further than this below its row's largest is nothing, even in f64.
_NEGLIGIBLE = 700.0
# A Triton kernel scales its scores, and that product may fuse with taking their maximum away. The greatest score is
# then left with its rounding error, which beyond this is enough to overflow its power.
_MOST_FUSED_SCORE = 2.0**22
# Beyond this many, the distances of all values from all results are bounded, and not computed.
_MOST_DISTANCES = 1 << 21


def _arranged(node: Node, position: int, array: np.ndarray) -> np.ndarray:
    """As a batch of matrices."""
    labels = axis_labels(node)
    batch = "".join(each for each in labels.result if each not in "mn")
    return aligned(array, labels.operands[position], batch + ("mk", "ks", "sn", "ms", "ms")[position])


def _as_result(node: Node, array: np.ndarray) -> np.ndarray:
    result = axis_labels(node).result
    return aligned(array, "".join(each for each in result if each not in "mn") + "mn", result)


def exact_attention(node: Node, operands: Sequence[np.ndarray]) -> np.ndarray:
    query, keys, values, scale, *mask = (_arranged(node, at, each) for at, each in enumerate(operands))
    scores = query @ keys * scale
    for each in mask:
        scores = np.where(each, scores, -np.inf) if node.operands[4].element is BOOL else scores + each
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return _as_result(node, powers @ values / powers.sum(-1, keepdims=True))


@dataclass(frozen=True)
class _Ball:
    """Finite values as a middle and a radius. Where a value may be anything else, both are zero."""

    middle: np.ndarray
    radius: np.ndarray
    is_wild: np.ndarray
    is_nan: np.ndarray
    """Where it can only be NaN."""

    @classmethod
    def of(cls, op: Application, position: int) -> "_Ball":
        values = op.operand(position)
        low, high, nan = (_arranged(op.node, position, np.asarray(each)) for each in (*values.hull(), values.nan))
        is_wild = (nan != 0) | ~np.isfinite(low) | ~np.isfinite(high)
        middle, radius = (np.where(is_wild, 0, each / 2) for each in (low + high, high - low))
        return cls(middle, radius, is_wild, np.isnan(low))

    @property
    def reach(self) -> np.ndarray:
        return np.abs(self.middle) + self.radius


def _unit(of: FloatFormat) -> float:
    return 2.0**-of.precision


def _tiny(of: FloatFormat, op: Application) -> float:
    """The most that rounding to the type loses near zero. The kernels for attention flush f32's range."""
    is_flushed = of in op.contract.flushed or of.smallest_normal == F32.smallest_normal
    return of.smallest_normal if is_flushed else of.smallest_subnormal / 2


def attention(op: Application) -> Computed:
    first, second = InnerProduct.of(op, 0), InnerProduct.of(op, 2)
    scoring, averaging = (replace(op, contract=product.reading.flushing) for product in (first, second))
    query, keys, values = _Ball.of(scoring, 0), _Ball.of(scoring, 1), _Ball.of(averaging, 2)
    low, high, is_unbounded = _scores(scoring, first, query, keys)
    lowest, highest = _average(averaging, second, values, low, high)
    # A NaN behind the mask need not be read.
    is_read = (low > -np.inf) * 1.0
    is_nan = is_read @ (values.is_nan | np.swapaxes(keys.is_nan.any(-2, keepdims=True), -1, -2)) > 0
    is_nan |= query.is_nan.any(-1, keepdims=True) & is_read.any(-1, keepdims=True)
    if op.contract.frontend is Frontend.TORCH:
        # Eager torch takes a block of scores that are all NaN for a masked one.
        is_nan &= ~is_unbounded
    is_kept = high > -np.inf
    is_unbounded = is_unbounded | values.is_wild.any(-2, keepdims=True) | (is_kept @ values.reach > F32.largest / 2)

    lowest, highest, is_unbounded, is_nan = (
        _as_result(op.node, each) for each in (lowest, highest, is_unbounded, is_nan)
    )
    numbers = op.result(AllowedSet.between(lowest, highest)).or_anything(is_unbounded).only_where(~is_nan)
    return Computed(numbers.with_nan(numbers.nan | is_nan * QUIET))


def _average(
    op: Application, product: InnerProduct, values: _Ball, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on the weighted average of the values, from those on the scores."""
    own, (least, most) = op.node.operands[2].format, _weights(low, high)
    weights, spread = (least + most) / 2, (most - least) / 2
    # The true weights add up to 1, so they move the result only by how far each value is from it.
    centre = weights @ values.middle / weights.sum(-1, keepdims=True)
    radius = _weighted_distances(spread, values.middle, centre) + most @ values.radius
    # However uncertain the weights are, an average lies among its values.
    lower, upper = values.middle - values.radius, values.middle + values.radius
    lowest = np.maximum(centre - radius, lower.min(-2, keepdims=True))
    highest = np.minimum(centre + radius, upper.max(-2, keepdims=True))

    # Eager torch also sums the rounded powers, so there their rounding counts twice.
    roundings = 2 if op.contract.frontend is Frontend.TORCH else 1
    relative = roundings * _unit(own) + (2 * low.shape[-1] + 16) * _F32_STEP
    # A weight near zero errs by a fixed amount, or by all of itself. It is rounded before it is normalised, and may
    # then be scaled down, or after. Either way the error in the normalised weight is no greater.
    of_weights = np.maximum(relative * most, np.minimum(most, _tiny(own, op)) + (relative - _unit(own)) * most)
    flushed = (high > -np.inf) * 1.0 @ (values.reach > 0) * (2 * F32.smallest_normal)
    error = (of_weights + (high > -np.inf) * F32.smallest_normal) @ values.reach + flushed
    if product.units:
        # The powers are scaled by their total, at least 1, only after the product.
        nominal = (most + product.reading.least_normal * (high > -np.inf)) @ product.reading.nominal(values.reach)
        error += product.loss(nominal * (1 + _unit(own)), most @ values.reach * (1 + _unit(own)), low.shape[-1])
    # No weight is negative, so values of one sign give a result of that sign, or a zero.
    keeps_sign = not any(unit.has_ones_complement for unit in product.units)
    lowest = np.where((lower >= 0).all(-2, keepdims=True) & keeps_sign, np.maximum(lowest - error, 0.0), lowest - error)
    highest = np.where(
        (upper <= 0).all(-2, keepdims=True) & keeps_sign, np.minimum(highest + error, 0.0), highest + error
    )
    return np.where(lowest == 0, -0.0, lowest), highest + 0.0


def _weighted_distances(weights: np.ndarray, values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """At least the sum over the keys of a weight times the distance of that key's value from the centre."""
    if centres.size * values.shape[-2] <= _MOST_DISTANCES:
        return np.einsum("...ms,...msn->...mn", weights, np.abs(values[..., None, :, :] - centres[..., None, :]))
    # Two bounds that need only matrix products: by the triangle inequality, and by Cauchy and Schwarz.
    total, squares = weights.sum(-1, keepdims=True), weights @ values**2
    about_centre = squares - 2 * centres * (weights @ values) + total * centres**2
    cancelled = (squares + total * centres**2) * 2.0**-36
    return np.fmin(weights @ np.abs(values) + total * np.abs(centres), np.sqrt(total * (about_centre + cancelled)))


def _factor_errors(op: Application, scale: _Ball, prescaled: FloatFormat) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest amount by which rounding the scale times log2(e) changes the scale."""
    of_scale = op.node.operands[3].format
    # Coming from torch, IREE gives the scale the query's type.
    narrow = min(prescaled, of_scale, key=lambda each: each.precision)

    def through(of: FloatFormat, numbers: np.ndarray | float) -> np.ndarray:
        return to_f64(of.cast(numbers))

    given = scale.middle
    factors = [given * _LOG2_E, through(prescaled, given * _LOG2_E)]
    for of in (of_scale, narrow):
        product = through(of, given) * through(of, _LOG2_E)
        factors += [product, through(of, product), through(prescaled, through(of, product))]
    changes = np.stack(factors) / _LOG2_E - given
    # A scale that is not known exactly may round anywhere, and one near zero may be flushed.
    is_loose = (scale.radius > 0) | (np.abs(given) < 2 * narrow.smallest_normal) | ~np.isfinite(changes).all(0)
    loose = scale.radius + 3.1 * _unit(narrow) * scale.reach + 3 * _tiny(narrow, op)
    return np.where(is_loose, -loose, changes.min(0)), np.where(is_loose, loose, changes.max(0))


def _scores(
    op: Application, product: InnerProduct, query: _Ball, keys: _Ball
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bounds on each score, and the rows whose scores may overflow or be NaN."""
    scale, own, of_scale = _Ball.of(op, 3), op.node.operands[0].format, op.node.operands[3].format
    # An fp8 query is not scaled; its scores are.
    prescaled = own if own.width > 8 else F32
    below, above = _factor_errors(op, scale, prescaled)
    centre, change = scale.middle + (below + above) / 2, (above - below) / 2
    reach = np.abs(centre) + change
    factor, size, products = reach * _LOG2_E, query.reach @ keys.reach, query.middle @ keys.middle
    radius = (np.abs(query.middle) @ keys.radius + query.radius @ keys.reach) * reach
    # An error in the factor changes the score in proportion, and one in a query's element changes its term.
    radius += np.abs(products) * change + size * reach * (_unit(prescaled) + (query.middle.shape[-1] + 8) * _F32_STEP)
    radius += (
        _tiny(prescaled, op) * (1 + factor) * (keys.reach.sum(-2, keepdims=True) + query.reach.sum(-1, keepdims=True))
    )
    if product.units:
        # Where scaling makes an element of the query subnormal, it counts as the least normal number.
        scaled = np.maximum(query.reach, product.reading.nominal(query.reach)) * reach * (1 + _unit(prescaled))
        nominal = np.maximum(scaled, prescaled.smallest_normal) @ product.reading.nominal(keys.reach)
        radius += product.loss(nominal, (size + np.abs(products)) * reach / 2 + radius, query.middle.shape[-1])
    may_overflow = (query.reach * factor > prescaled.largest / 2) | (factor > of_scale.largest / 2) | query.is_wild
    is_unbounded = may_overflow.any(-1, keepdims=True) | keys.is_wild.any((-2, -1), keepdims=True) | scale.is_wild
    is_unbounded = is_unbounded | (size * (1 + factor) > F32.largest / 8).any(-1, keepdims=True)
    if op.contract.frontend is Frontend.TRITON and op.contract.grants(FUSED_MULTIPLY_ADD):
        is_unbounded = is_unbounded | (size * factor > _MOST_FUSED_SCORE).any(-1, keepdims=True)

    low, high = products * centre - radius, products * centre + radius
    if op.operands[4:]:
        least, most, is_wild = _bias(op)
        low, high, is_unbounded = low + least, high + most, is_unbounded | is_wild.any(-1, keepdims=True)
    return low, high, is_unbounded | ~(low > -F32.largest / 8).any(-1, keepdims=True)


def _bias(op: Application) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bounds on what the mask adds, and where it is NaN or too large."""
    mask, element = op.operands[4].values, op.node.operands[4].element
    if not isinstance(element, FloatFormat):
        low, high, nan = (_arranged(op.node, 4, each) for each in (*mask.hull(), mask.nan))
        return np.where(low == 1, 0.0, -np.inf), np.where(high == 1, 0.0, -np.inf), nan != 0
    low, high, nan = (_arranged(op.node, 4, each) for each in (*op.operand(4).hull(), mask.nan))
    # It is widened to f32, and there multiplied by log2(e) and added.
    least, most = low * (1 - np.sign(low) * 8 * _F32_STEP), high * (1 + np.sign(high) * 8 * _F32_STEP)
    return least, most, (nan != 0) | (high > F32.largest / 8)


def _weights(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A weight is least when its own score is, and all the others are greatest."""
    top = high.max(-1, keepdims=True)
    small, large = (np.exp(each - top) for each in (low, high))

    def others(powers: np.ndarray, error: float) -> np.ndarray:
        total = powers.sum(-1, keepdims=True)
        return np.maximum(total - powers + total * error, 0)

    floor = np.exp(-_NEGLIGIBLE)
    least = small / (small + others(large, 2.0**-40) + floor)
    most = np.where(high > -np.inf, (large + floor) / (large + floor + others(small, -(2.0**-40))), 0.0)
    return least, most
