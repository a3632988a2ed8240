"""Which sums of products a matrix unit may compute, and their terms as it sees them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..generators.formats import F32, ElementType, FloatFormat
from ..generators.graph import ops
from ..generators.graph.axes import axis_labels
from ..generators.graph.nodes import Dim, Value
from ..generators.graph.ops import Form
from . import sums
from .allowed import SIGNALLING, AllowedSet, image, union
from .application import Application, Computed, Lineage
from .contracts import Contract
from .freedoms import FLUSHED_F32, FLUSHED_IN_MATRIX_UNITS, TRUNCATED_MATRIX_SUMS
from .matrix_units import MatrixUnit
from .rounding import as_operand


def traced(op: Application, result: Computed) -> Computed:
    """The result with its lineage, which says what a compiler can find behind it by fusing."""
    node = op.node
    if node.op is ops.MULF:
        left, right = map(_lineage, op.operands, node.operands)
        lineage = Lineage(factors=((op.operands[0].values, left), (op.operands[1].values, right)))
        return replace(result, lineage=lineage) if left.repeats and right.repeats else result
    if node.op is ops.EXTF:
        return replace(result, lineage=_lineage(op.operands[0], node.operands[0]))
    if node.op is ops.SCALING_EXTF:
        return replace(result, lineage=Lineage(frozenset(op.contract.matrix_use.scaled_as)))
    if node.op.form in (Form.MOVEMENT, Form.INDEXING):
        source = op.operands[0].lineage
        return replace(result, lineage=Lineage(source.types, source.repeats or node.op is ops.BROADCAST))
    return result


def _lineage(operand: Computed, value: Value) -> Lineage:
    return replace(operand.lineage, types=operand.lineage.types | {value.element})


@dataclass(frozen=True)
class Reading:
    """How the units that may take a product read one of its factors."""

    formats: frozenset[FloatFormat]
    flushing: Contract
    """The contract, with the formats that they flush."""
    is_cut: bool = False

    def values(self, given: AllowedSet) -> AllowedSet:
        if self.is_cut:
            given = as_operand(given, F32, self.flushing.granting(FLUSHED_F32))
            given = union(given, *(AllowedSet.point(end, given.nan & SIGNALLING != 0) for end in (-np.inf, np.inf)))
        for each in self.formats:
            given = as_operand(given, each, self.flushing)
        return given

    @property
    def least_normal(self) -> float:
        return max((each.smallest_normal for each in self.formats), default=0.0)

    def nominal(self, magnitude: np.ndarray) -> np.ndarray:
        return sums.nominal_size(magnitude, self.least_normal)


def _in_use(
    contract: Contract, left: Iterable[ElementType], right: Iterable[ElementType], is_matrix: bool
) -> tuple[tuple[MatrixUnit, ...], Reading, Reading]:
    """The units that take factors of some of these types."""
    offered = contract.matrix_use.units if is_matrix or contract.matrix_use.takes_vectors else ()
    taken = [
        (unit, a, b)
        for unit in offered
        for a in unit.factors
        for b in unit.factors
        if a in left and b in right and (a is b or a.width == 8)
    ]
    units = tuple(dict.fromkeys(unit for unit, _, _ in taken))
    if contract.grants(FLUSHED_IN_MATRIX_UNITS):
        flushed = tuple(each for unit in units for each in unit.flushes if each is not F32)
        contract = contract.granting(replace(FLUSHED_IN_MATRIX_UNITS, flushes=flushed))
    of_left, of_right = frozenset(a for _, a, _ in taken), frozenset(b for _, _, b in taken)
    is_cut = any(unit.cuts_factors for unit in units)
    return units, Reading(of_left, contract, is_cut), Reading(of_right, contract, is_cut)


def _long_axes(dims: Iterable[Dim]) -> int:
    """How many are not known to have size 1. A compiler drops the others."""
    return sum(dim != 1 for dim in dims)


def _multiplies_matrices(op: Application) -> bool:
    """An axis of size 1 counts, since IREE pads a named matmul to whole tiles however thin it is."""
    labels = axis_labels(op.node)
    left, right = labels.operands[:2]
    # A broadcast that is fused away turns a batch axis into rows or columns.
    rows, columns = (
        {each for each in labels.result if each not in other or operand.lineage.repeats}
        for other, operand in ((right, op.operands[1]), (left, op.operands[0]))
    )
    return bool(rows and columns and len(rows | columns) > 1 and labels.reduced)


def matmul_terms(
    op: Application,
    arrange: tuple[Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray], np.ndarray]],
    finish: Callable[[np.ndarray], np.ndarray],
) -> sums.Terms:
    """`arrange` and `finish` are as for `sums.product_terms`."""
    left, right = (_lineage(op.operands[at], op.node.operands[at]).types for at in range(2))
    units, a, b = _in_use(op.contract, left, right, _multiplies_matrices(op))
    factors = a.values(op.operand(0)), b.values(op.operand(1))
    return sums.product_terms(*factors, arrange, finish, units, (a.least_normal, b.least_normal))


def reduction_terms(op: Application) -> sums.Terms:
    """A sum of the products of two broadcasts is a matmul, once they are fused."""
    axes, values = op.node.attributes.axes or (), op.addend(0)
    if not (factors := op.operands[0].lineage.factors):
        return sums.plain_terms(values, axes)
    (left, of_left), (right, of_right) = factors
    units, a, b = _in_use(op.contract, of_left.types, of_right.types, _long_axes(op.node.result.shape) > 1)
    if not units:
        return sums.plain_terms(values, axes)
    products = image(np.multiply, a.values(left).split_at_zero(), b.values(right).split_at_zero())
    sizes = [np.nan_to_num(np.abs(each.hull()), posinf=0).max(0) for each in (left, right)]
    terms = sums.plain_terms(union(values, products), axes)
    return replace(terms, units=units, nominal=(a.nominal(sizes[0]) * b.nominal(sizes[1])).sum(axes))


@dataclass(frozen=True)
class InnerProduct:
    """One of the matrix products inside attention, which sum in f32."""

    units: Sequence[MatrixUnit]
    reading: Reading
    """Of both factors, which have the same type."""

    @classmethod
    def of(cls, op: Application, position: int) -> "InnerProduct":
        """That which has the operand at `position` as a factor."""
        types = [op.node.operands[position].element]
        units, reading, _ = _in_use(op.contract, types, types, is_matrix=True)
        return cls(units if op.contract.grants(TRUNCATED_MATRIX_SUMS) else (), reading)

    def loss(self, nominal: np.ndarray, peak: np.ndarray, depth: int) -> np.ndarray:
        """What it loses beyond an ulp for each addition, if no partial sum of the exact products exceeds `peak`."""
        losses = [np.zeros_like(peak)]
        for unit in self.units:
            of_products = unit.product_loss(nominal, depth)
            rate = depth * (unit.sum_loss + max(unit.truncation(F32) - 2.0 ** (1 - F32.precision), 0))
            losses.append(of_products + np.expm1(rate) * (peak + of_products))
        return np.max(losses, 0)
