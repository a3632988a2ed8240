"""Deviations: known wrong results, in a form that the oracle can apply element by element.

A later wrong element is a known bug exactly if the oracle allows it once the deviations are applied.
So a repeat needs no reduction, and a known bug hides no other error, even in the same op.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..generators.axes import feeding
from ..generators.formats import F32, ElementType
from ..generators.graph import Node
from ..generators.ops import EXTF, TRUNCF, Form, Op
from ..generators.program import InputSet, Program
from ..oracles.allowed import AllowedSet, union
from ..oracles.contracts import FLUSHED_F32, Contract, Freedom
from ..oracles.expectation import Expectation, expect
from ..oracles.rules import Application, Computed, apply_rule
from ..oracles.symptoms import ErrorClass, ValueClass, may_be_tie, operand_may_be, result_may_be, with_error
from .patterns import is_large_enough, occurrences


@dataclass(frozen=True)
class Liberty:
    """A known bug that is a freedom taken without being granted. It covers every op that could take it."""

    signature: str
    freedom: Freedom


@dataclass(frozen=True)
class Miscompile:
    """A known bug in the last op of a pattern, for one class of values."""

    signature: str
    pattern: Program
    value_class: ValueClass
    error_class: ErrorClass

    def strikes(self, program: Program) -> set[Node]:
        """The nodes whose results it can spoil."""
        struck = set(occurrences(self.pattern, program, _is_akin))
        return struck | {node for node in program.nodes if self._is_hidden_cast(TRUNCF, node, node.result.element)}

    def misreads(self, node: Node, position: int) -> bool:
        return self._is_hidden_cast(EXTF, node, node.operands[position].element)

    def _is_hidden_cast(self, cast: Op, node: Node, element: ElementType) -> bool:
        """Narrow arithmetic is done in f32, so a bug in a cast from or to f32 is in all of it."""
        first, *others = self.pattern.nodes
        if others or first.op is not cast or node.op.form in (Form.CAST, Form.CONSTANT):
            return False
        classes = {first.operands[0].element.type_class, first.result.element.type_class}
        return element is not F32 and classes == {F32.type_class, element.type_class} and is_large_enough(node, first)


Deviation = Liberty | Miscompile


def applies_to(deviation: Deviation, program: Program) -> bool:
    if isinstance(deviation, Liberty) or deviation.strikes(program):
        return True
    return any(deviation.misreads(node, at) for node in program.nodes for at in range(len(node.operands)))


def expect_despite(
    deviations: Sequence[Deviation], program: Program, inputs: InputSet, contract: Contract
) -> tuple[Expectation, ...]:
    """What the results may be if these bugs strike wherever they can."""
    taken = tuple(each.freedom for each in deviations if isinstance(each, Liberty))
    bugs = [(each, each.strikes(program)) for each in deviations if isinstance(each, Miscompile)]

    def rule(op: Application) -> Computed:
        for bug, _ in bugs:
            op = replace(op, operands=tuple(_misread(bug, op, position) for position in range(len(op.operands))))
        result = apply_rule(op)
        for bug, struck in bugs:
            if op.node in struck:
                result = replace(result, values=_spoiled(bug, op, result))
        return result

    return expect(program, inputs, Contract(contract.freedoms + taken), rule)


def _is_akin(wanted: Node, node: Node) -> bool:
    """Reduction widens every type that it can, so f32 in a pattern means that the type does not matter."""
    pairs = zip((wanted.result, *wanted.operands), (node.result, *node.operands), strict=False)
    same_work = wanted.op.kin is node.op.kin and (wanted.op.combiner is None or node.op.combiner is not None)
    same_types = all(a.element is F32 or a.element.type_class == b.element.type_class for a, b in pairs)
    return same_work and same_types and is_large_enough(node, wanted)


def _misread(bug: Miscompile, op: Application, position: int) -> Computed:
    operand, element = op.operands[position], op.node.operands[position].element
    if not bug.misreads(op.node, position):
        return operand
    where = operand_may_be(bug.value_class, operand.values, element)
    where = where | result_may_be(bug.value_class, operand.values, F32)
    return replace(operand, values=with_error(operand.values, F32, bug.error_class, where))


def _spoiled(bug: Miscompile, op: Application, result: Computed) -> AllowedSet:
    node, element = op.node, op.node.result.element
    where = result_may_be(bug.value_class, result.values, element)
    for position, (operand, value) in enumerate(zip(op.operands, node.operands, strict=True)):
        where = where | feeding(node, position, operand_may_be(bug.value_class, operand.values, value.element))
    if bug.value_class is ValueClass.TIE and node.op.is_elementwise:
        where = may_be_tie(node, [each.values for each in op.operands])
    spoiled = with_error(result.values, element, bug.error_class, where)
    if node.op.is_elementwise or not node.op.rounds or node.op is bug.pattern.nodes[-1].op:
        return spoiled
    # The bug is in a step of this sum, so any partial sum may have met it.
    if bug.error_class is ErrorClass.ZEROED and bug.value_class in (ValueClass.SUBNORMAL, ValueClass.SUBNORMAL_EDGE):
        flushing = replace(FLUSHED_F32, flushes=(node.result.format,))
        return union(spoiled, apply_rule(replace(op, contract=Contract((*op.contract.freedoms, flushing)))).values)
    return with_error(spoiled, element, ErrorClass.GROSS, where)
