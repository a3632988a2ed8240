"""One rule for each op: the allowed set of its result, from those of its operands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..generators import ops
from ..generators.axes import aligned, axis_labels
from ..generators.formats import ElementType
from ..generators.graph import Node
from ..generators.ops import Form, Op
from . import exact, extremes, sums
from .allowed import AllowedSet, image, union
from .contracts import ABSORBED_ADDITION, FUSED_MULTIPLY_ADD, Contract
from .rounding import as_operand, as_result, flush_zeros, rounded


@dataclass(frozen=True)
class Computed:
    """What an op's users may see. Each use picks for itself."""

    values: AllowedSet
    unrounded: AllowedSet | None = None
    """The exact value, if this is a product that an addition may take as it is."""
    terms: sums.Terms | None = None
    """If this is a sum that may absorb what is added to it."""
    origin: ElementType | None = None
    """The type in which the product was computed. A cast back to it undoes a widening, and rounds nothing."""


@dataclass(frozen=True)
class Application:
    node: Node
    operands: tuple[Computed, ...]
    contract: Contract
    sizes: Mapping[str, int]

    def operand(self, position: int) -> AllowedSet:
        """As arithmetic reads it."""
        return as_operand(self.operands[position].values, self.node.operands[position].format, self.contract)

    def addend(self, position: int) -> AllowedSet:
        unrounded = self.operands[position].unrounded
        return union(self.operand(position), unrounded) if unrounded else self.operand(position)

    def result(self, exact_values: AllowedSet, via_f32: bool = False) -> AllowedSet:
        return as_result(exact_values, self.node.result.format, self.contract, via_f32)


def _constant(op: Application) -> Computed:
    result = op.node.result
    bits = np.full(result.type.sized(op.sizes), op.node.attributes.bits)
    return Computed(AllowedSet.exactly(result.element.from_bits(bits)))


def _add(op: Application) -> Computed:
    second = -op.addend(1) if op.node.op is ops.SUBF else op.addend(1)
    fused = any(operand.unrounded for operand in op.operands)
    total = image(exact.add, op.addend(0), second)
    options = [op.result(total, via_f32=fused)]
    for position, operand in enumerate(op.operands):
        if operand.terms and op.node.op is ops.ADDF:
            options.append(_sum_from(op, operand.terms, op.addend(1 - position)))
    # A compiler may turn x + x into 2 * x, which then cannot overflow on its way to an addition.
    doubles = op.node.op is ops.ADDF and op.node.operands[0] == op.node.operands[1]
    return _product(op, union(*options), total) if doubles else Computed(union(*options))


def _product(op: Application, values: AllowedSet, unrounded: AllowedSet) -> Computed:
    if not op.contract.grants(FUSED_MULTIPLY_ADD):
        return Computed(values)
    return Computed(values, unrounded, origin=op.node.result.element)


def _multiply(op: Application) -> Computed:
    product = image(np.multiply, op.operand(0).split_at_zero(), op.operand(1).split_at_zero())
    return _product(op, op.result(product), product)


def _divide(op: Application) -> Computed:
    divisor = op.operand(1).split_at_zero()
    quotient = image(np.divide, op.operand(0).split_at_zero(), divisor)
    # Dividing by a constant power of two is multiplying by its reciprocal.
    is_product = (np.abs(np.frexp(divisor.ends)[0]) == 0.5).any((0, 1)).all()
    return _product(op, op.result(quotient), quotient) if is_product else Computed(op.result(quotient))


def _negate(op: Application) -> Computed:
    return Computed(_without_missing_zero(op, -op.operand(0)))


def _absolute(op: Application) -> Computed:
    halves = op.operand(0).split_at_zero()
    ends = np.where(np.signbit(halves.low), -halves.ends[::-1], halves.ends)
    return Computed(AllowedSet(ends, halves.nan).merged())


def _extreme(op: Application) -> Computed:
    kind = op.node.op.combiner or op.node.op
    is_minimum, skips_nan = kind in (ops.MINIMUMF, ops.MINNUMF), kind in (ops.MAXNUMF, ops.MINNUMF)
    operands = [-each.values if is_minimum else each.values for each in op.operands]
    details = (op.node.result.format, op.contract, skips_nan)
    if op.node.op.combiner:
        largest = extremes.maximum_along(operands[0], op.node.attributes.axes or (), *details)
    else:
        largest = extremes.maximum(operands[0], operands[1], *details)
    return Computed(_without_missing_zero(op, -largest if is_minimum else largest))


def _without_missing_zero(op: Application, values: AllowedSet) -> AllowedSet:
    return values if op.node.result.format.has_negative_zero else AllowedSet(values.ends + 0.0, values.nan)


def _extend(op: Application) -> Computed:
    return Computed(op.operands[0].values)


def _truncate(op: Application) -> Computed:
    # An explicit cast rounds even where arithmetic need not, since quantisation depends on it.
    source, target = op.operand(0), op.node.result.format
    values = union(rounded(source, target), *flush_zeros(source, target, op.contract))
    if target in op.contract.skipped_casts:
        return Computed(union(values, source), op.operands[0].unrounded)
    return Computed(values)


def _compare(op: Application) -> Computed:
    a, b = op.operand(0), op.operand(1)
    a_low, a_high = a.low[:, None], a.high[:, None]
    possible = {
        "<": (a_low < b.high).any((0, 1)),
        "=": ((a_low <= b.high) & (a_high >= b.low)).any((0, 1)),
        ">": (a_high > b.low).any((0, 1)),
        "?": (a.nan | b.nan) != 0,
    }
    true_when = exact.TRUE_WHEN[op.node.attributes.predicate or ""]
    may_hold = np.logical_or.reduce([at for relation, at in possible.items() if relation in true_when])
    may_fail = np.logical_or.reduce([at for relation, at in possible.items() if relation not in true_when])
    return Computed(AllowedSet.between(np.where(may_fail, 0.0, 1.0), np.where(may_hold, 1.0, 0.0), a.nan * 0))


def _select(op: Application) -> Computed:
    low, high = op.operands[0].values.hull()
    # A select may flush, since compilers turn it and its comparison into a minimum or maximum.
    return Computed(union(op.operand(1).only_where(high == 1), op.operand(2).only_where(low == 0)))


def _sum(op: Application) -> Computed:
    return _sum_of(op, sums.plain_terms(op.addend(0), op.node.attributes.axes or ()), rounds_terms=False)


def _sum_of(op: Application, terms: sums.Terms, rounds_terms: bool) -> Computed:
    values = sums.accumulate(terms, op.node.result.format, op.contract, rounds_terms)
    return Computed(values, terms=terms if op.contract.grants(ABSORBED_ADDITION) else None)


def _sum_from(op: Application, terms: sums.Terms, start: AllowedSet) -> AllowedSet:
    total = sums.accumulate(terms + sums.plain_terms(start, ()), op.node.result.format, op.contract, True)
    # Starting from -0, a sum of negative zeros stays -0.
    return union(total, AllowedSet.point(-0.0, start.holds(-0.0) & total.holds(0.0)))


def _matmul(op: Application) -> Computed:
    labels = axis_labels(op.node)
    left, right = labels.operands[:2]
    # Every axis of the result is a batch axis, but for one from each operand that the other lacks.
    row = "".join(each for each in left if each not in right)[-1:] or "<"
    column = "".join(each for each in right if each not in left)[-1:] or ">"
    batch = "".join(each for each in labels.result if each not in row + column)

    def as_left(array: np.ndarray) -> np.ndarray:
        moved = aligned(array, left, batch + row + labels.reduced)
        return moved.reshape(*moved.shape[: len(batch) + 1], -1)

    def as_right(array: np.ndarray) -> np.ndarray:
        moved = aligned(array, right, batch + labels.reduced + column)
        return moved.reshape(*moved.shape[: len(batch)], -1, moved.shape[-1])

    def finish(product: np.ndarray) -> np.ndarray:
        units = "".join(each for each in row + column if each in "<>")
        moved = aligned(product, batch + row + column, labels.result + units)
        return moved.reshape(op.node.result.type.sized(op.sizes))

    terms = sums.product_terms(op.operand(0), op.operand(1), (as_left, as_right), finish)
    return Computed(_sum_from(op, terms, op.addend(2))) if op.operands[2:] else _sum_of(op, terms, True)


Rule = Callable[[Application], Computed]


def apply_rule(op: Application) -> Computed:
    result = RULES[op.node.op](op)
    return result if op.node.op.form in (Form.COMPARE, Form.MATMUL) else _if_folded_away(op, result)


def _if_folded_away(op: Application, result: Computed) -> Computed:
    """An op that hands on an operand, as `x * 1` and `max(x, x)` do, may vanish. Its user then meets the operand."""
    products, terms = [result.unrounded] if result.unrounded else [], result.terms
    for operand, value in zip(op.operands, op.node.operands, strict=True):
        if not (operand.unrounded or operand.terms) or operand.values.nan.size != result.values.nan.size:
            continue
        shape = result.values.nan.shape
        (low, high), (least, most) = operand.values.reshaped(shape).hull(), result.values.hull()
        same, negated = (least <= low) & (high <= most), (least <= -high) & (-low <= most)
        if operand.unrounded and op.node.op is not ops.TRUNCF:
            product = operand.unrounded.reshaped(shape)
            signed = ((product, same | np.isnan(low)), (-product, negated | np.isnan(low)))
            products += [each.only_where(at) for each, at in signed if at.any()]
        elif operand.unrounded and operand.origin is op.node.result.element:
            products.append(operand.unrounded)
        if operand.terms and value.type == op.node.result.type and (same | np.isnan(low)).all():
            terms = terms or operand.terms
    origins = (each.origin for each in (result, *op.operands) if each.unrounded)
    return Computed(result.values, union(*products) if products else None, terms, next(origins, None))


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
    ops.TRUNCF: _truncate,
    ops.CMPF: _compare,
    ops.SELECT: _select,
    ops.REDUCE_SUM: _sum,
    **dict.fromkeys((ops.REDUCE_MAXIMUM, ops.REDUCE_MINIMUM, ops.REDUCE_MAXNUM, ops.REDUCE_MINNUM), _extreme),
    ops.MATMUL: _matmul,
}
