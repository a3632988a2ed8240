"""One rule for each op: the allowed set of its result, from those of its operands."""

from dataclasses import replace

import numpy as np

from ..generators.configuration.configuration import Frontend
from ..generators.formats import F8E8M0FNU, F32, I32, FloatFormat
from ..generators.graph import ops
from ..generators.graph.axes import Matrices
from ..generators.graph.expansion import COMPOSITES, expansion
from ..generators.graph.ops import Form, Op
from ..generators.graph.typing_rules import converts_exactly
from . import (
    attention,
    composites,
    exact,
    extremes,
    integers,
    library,
    mathematics,
    matrix_products,
    movement,
    ordering,
    sums,
    uneven_sums,
)
from .allowed import SIGNALLING, AllowedSet, image, union
from .application import Application, Computed, Rule
from .budgets import OPENCL_BUDGETS
from .freedoms import (
    ABSORBED_ADDITION,
    APPROXIMATE_DIVISION,
    DROPPED_ZERO_START,
    FAST_MIN_MAX,
    FLUSHED_F32,
    FLUSHED_IN_LIBRARY,
)
from .rounding import as_operand, flush_zeros, in_range, rounded, toward_zero

_DIVISION_ULPS = 2
_EXACT_IN_LIBRARY = (ops.FLOOR, ops.CEIL, ops.REMF)


def _constant(op: Application) -> Computed:
    return Computed(op.literal(op.node.constant_value(op.sizes)))


def _add(op: Application) -> Computed:
    second = -op.addend(1) if op.node.op is ops.SUBF else op.addend(1)
    total = image(exact.add, op.addend(0), second)
    options = [op.result(total)]
    for position, operand in enumerate(op.operands):
        if operand.terms and op.node.op is ops.ADDF:
            options.append(_sum_from(op, operand.terms, op.addend(1 - position)))
    # A compiler may turn x + x into 2 * x, which then cannot overflow on its way to an addition.
    doubles = op.node.op is ops.ADDF and op.node.operands[0] == op.node.operands[1]
    return op.product(union(*options), total) if doubles else Computed(union(*options))


def _multiply(op: Application) -> Computed:
    factors = [op.operand(position).split_at_zero() for position in range(2)]
    if op.node.operands[0] == op.node.operands[1]:
        factors = [mathematics.magnitudes(factors[0])] * 2
    product = image(np.multiply, *factors)
    return op.product(op.result(product), product)


def _divide(op: Application) -> Computed:
    divisor = op.operand(1).split_at_zero()
    quotient = image(np.divide, op.operand(0).split_at_zero(), divisor)
    if op.contract.grants(APPROXIMATE_DIVISION):
        quotient = library.widened(quotient, _DIVISION_ULPS, F32)
    # Dividing by a constant power of two is multiplying by its reciprocal.
    is_product = (np.abs(np.frexp(divisor.ends)[0]) == 0.5).any((0, 1)).all()
    return op.product(op.result(quotient), quotient) if is_product else Computed(op.result(quotient))


def _negate(op: Application) -> Computed:
    return Computed(op.unchanged(-op.operand(0)))


def _absolute(op: Application) -> Computed:
    return Computed(mathematics.magnitudes(op.operand(0)))


def _extreme(op: Application) -> Computed:
    kind = op.node.op.combiner or op.node.op
    is_minimum, skips_nan = kind in (ops.MINIMUMF, ops.MINNUMF), kind in (ops.MAXNUMF, ops.MINNUMF)
    operands = [-op.operand(at) if is_minimum else op.operand(at) for at in range(len(op.operands))]

    def maximum(skips_nan: bool) -> AllowedSet:
        details = (op.node.result.format, op.contract, skips_nan)
        if op.node.op.combiner:
            return extremes.maximum_along(operands[0], op.node.attributes.axes or (), *details)
        return extremes.maximum(operands[0], operands[1], *details)

    largest = union(*map(maximum, {skips_nan, skips_nan or op.contract.grants(FAST_MIN_MAX)}))
    return Computed(op.unchanged(-largest if is_minimum else largest))


def _argmax(op: Application) -> Computed:
    # torch and ONNX promise the first of equal maxima. A reduction in linalg may run in any order.
    takes_first = op.contract.frontend is not Frontend.LINALG
    return Computed(extremes.position_of_maximum(op.operand(0), op.node.axis, takes_first))


def _extend(op: Application) -> Computed:
    source, target, values = op.node.operands[0].format, op.node.result.format, op.operands[0].values
    # The least scale is a subnormal in every wider type.
    values = as_operand(values, target, op.contract) if source is F8E8M0FNU else values
    if op.contract.frontend is Frontend.TORCH and target is F32 and not source.has_negative_zero:
        # c10 turns the one NaN of such a format into 0x7f800001.
        values = values.with_nan(values.nan | (values.nan != 0) * SIGNALLING)
    return Computed(values, widened_from=op.operands[0].widened_from or source)


def _truncate(op: Application) -> Computed:
    # An explicit cast rounds even where arithmetic need not, since quantisation depends on it.
    source, target = op.operand(0), op.node.result.format
    values = union(rounded(in_range(source, target, op.contract), target), *flush_zeros(source, target, op.contract))
    if target in op.contract.skipped_casts:
        return Computed(union(values, source), op.operands[0].unrounded)
    if (before := op.operands[0].widened_from) and converts_exactly(before, target):
        return Computed(union(values, source), widened_from=before)
    return Computed(values)


def _truncate_toward_zero(op: Application) -> Computed:
    source, target = op.operand(0), op.node.result.format
    # Triton's tests leave open whether this mode saturates an infinity.
    either = union(source, in_range(source, target, op.contract))
    values = AllowedSet(toward_zero(either.ends, target), either.nan).merged()
    return Computed(union(values, *flush_zeros(source, target, op.contract)))


def _compare(op: Application) -> Computed:
    a, b = op.operand(0), op.operand(1)
    a_low, a_high = a.low[:, None], a.high[:, None]
    possible = {
        "<": (a_low < b.high).any((0, 1)),
        "=": ((a_low <= b.high) & (a_high >= b.low)).any((0, 1)),
        ">": (a_high > b.low).any((0, 1)),
        "?": (a.nan | b.nan) != 0,
    }
    return mathematics.truth(possible, exact.TRUE_WHEN[op.node.attributes.predicate or ""])


def _select(op: Application) -> Computed:
    low, high = op.operands[0].values.hull()
    # A select may flush, since compilers turn it and its comparison into a minimum or maximum.
    return Computed(union(op.operand(1).only_where(high == 1), op.operand(2).only_where(low == 0)))


def _sum(op: Application) -> Computed:
    terms = matrix_products.reduction_terms(op)
    total = _sum_of(op, terms, rounds_terms=False)
    if terms.units:
        # The second bound needs additions that round to nearest.
        return total
    addend, axes = op.addend(0), op.node.attributes.axes or ()
    return replace(total, values=uneven_sums.narrowed(total.values, addend, axes, op.node.result.format, op.contract))


def _running_sum(op: Application) -> Computed:
    terms = sums.plain_terms(op.addend(0), ()).running(op.node.axis - op.node.result.type.rank)
    values = sums.accumulate(terms, op.node.result.format, op.contract, rounds_terms=False)
    # It starts from its first term, and not from +0.
    return Computed(union(values, AllowedSet.point(-0.0, terms.count + terms.nonfinite == 0)))


def _sum_of(op: Application, terms: sums.Terms, rounds_terms: bool) -> Computed:
    values = sums.accumulate(terms, op.node.result.format, op.contract, rounds_terms)
    if op.contract.grants(DROPPED_ZERO_START):
        values = union(values, AllowedSet.point(-0.0, terms.count + terms.nonfinite == 0))
    return Computed(values, terms=terms if op.contract.grants(ABSORBED_ADDITION) else None)


def _sum_from(op: Application, terms: sums.Terms, start: AllowedSet) -> AllowedSet:
    total = sums.accumulate(terms + sums.plain_terms(start, ()), op.node.result.format, op.contract, True)
    # Starting from -0, a sum of negative zeros stays -0.
    return union(total, AllowedSet.point(-0.0, start.holds(-0.0) & total.holds(0.0)))


def _matmul(op: Application) -> Computed:
    if op.node.result.element is I32:
        return integers.matmul(op)
    matrices = Matrices(op.node, op.sizes)
    terms = matrix_products.matmul_terms(op, (matrices.left, matrices.right), matrices.result)
    if not op.operands[2:]:
        return _sum_of(op, terms, True)
    # A start that is zero folds away, and leaves a sum that may absorb an addition.
    may_absorb = op.contract.grants(ABSORBED_ADDITION) and not np.any(op.addend(2).hull())
    return Computed(_sum_from(op, terms, op.addend(2)), terms=terms if may_absorb else None)


def apply_rule(op: Application) -> Computed:
    node = op.node
    if op.contract.frontend is Frontend.TORCH and (parts := expansion(node, Frontend.TORCH)):
        return composites.in_torch(op, parts, RULES[node.op])
    if op.contract.grants(FLUSHED_IN_LIBRARY) and (node.op.is_approximate or node.op in _EXACT_IN_LIBRARY):
        op = replace(op, contract=op.contract.granting(FLUSHED_F32))
    result = matrix_products.traced(op, RULES[node.op](op))
    is_float = isinstance(node.result.element, FloatFormat)
    return _if_folded_away(op, result) if is_float and node.op.form in _MAY_FOLD else result


_MAY_FOLD = (Form.ARITHMETIC, Form.POWER, Form.CAST, Form.SELECT, Form.REDUCE)


def _if_folded_away(op: Application, result: Computed) -> Computed:
    """An op that hands on an operand, as `x * 1` and `max(x, x)` do, may vanish. Its user then meets the operand."""
    products, terms = [result.unrounded] if result.unrounded else [], result.terms
    for operand, value in zip(op.operands, op.node.operands, strict=True):
        if not (operand.unrounded or operand.terms) or operand.values.nan.size != result.values.nan.size:
            continue
        shape = result.values.nan.shape
        (low, high), (least, most) = operand.values.reshaped(shape).hull(), result.values.hull()
        same, negated = (least <= low) & (high <= most), (least <= -high) & (-low <= most)
        if operand.unrounded and op.node.op not in (ops.TRUNCF, ops.CONVERTF):
            product = operand.unrounded.reshaped(shape)
            signed = ((product, same | np.isnan(low)), (-product, negated | np.isnan(low)))
            products += [each.only_where(at) for each, at in signed if at.any()]
        elif operand.unrounded and operand.origin is op.node.result.element:
            products.append(operand.unrounded)
        if operand.terms and value.type == op.node.result.type and (same | np.isnan(low)).all():
            terms = terms or operand.terms
    origins = (each.origin for each in (result, *op.operands) if each.unrounded)
    return replace(result, unrounded=union(*products) if products else None, terms=terms, origin=next(origins, None))


RULES: dict[Op, Rule] = {
    ops.CONSTANT: _constant,
    ops.ADDF: _add,
    ops.SUBF: _add,
    ops.MULF: _multiply,
    ops.DIVF: _divide,
    ops.NEGF: _negate,
    ops.ABSF: _absolute,
    **dict.fromkeys((ops.MAXIMUMF, ops.MINIMUMF, ops.MAXNUMF, ops.MINNUMF), _extreme),
    ops.EXTF: _extend,
    **dict.fromkeys((ops.TRUNCF, ops.CONVERTF), _truncate),
    ops.TRUNCF_TOWARD_ZERO: _truncate_toward_zero,
    ops.CMPF: _compare,
    ops.SELECT: _select,
    ops.REDUCE_SUM: _sum,
    **dict.fromkeys((ops.REDUCE_MAXIMUM, ops.REDUCE_MINIMUM, ops.REDUCE_MAXNUM, ops.REDUCE_MINNUM), _extreme),
    ops.ARGMAX: _argmax,
    ops.CUMSUM: _running_sum,
    **ordering.RULES,
    **integers.RULES,
    ops.MATMUL: _matmul,
    ops.ATTENTION: attention.attention,
    **mathematics.RULES,
    **dict.fromkeys(OPENCL_BUDGETS, library.approximation),
    **dict.fromkeys(COMPOSITES, composites.by_expansion),
    ops.SOFTMAX: composites.softmax,
    **{op: movement.move for op in ops.OPS.values() if op.form in (Form.MOVEMENT, Form.INDEXING)},
    **dict.fromkeys((ops.FOR, ops.WHILE, ops.IF), composites.loop),
}
