"""What a rule is given and gives back, and how rules are applied to a whole program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..generators.formats import ElementType, FloatFormat
from ..generators.graph.nodes import Node
from ..generators.graph.program import Program
from .allowed import AllowedSet, union
from .contracts import Contract
from .freedoms import FUSED_MULTIPLY_ADD, UNSIGNED_ZERO_LITERAL
from .rounding import as_operand, as_result, rounded
from .sums import Terms


@dataclass(frozen=True)
class Lineage:
    """What a compiler finds behind a value when it looks for a product to give to a matrix unit."""

    types: frozenset[ElementType] = frozenset()
    """Those from which it was widened."""
    repeats: bool = False
    """Whether it was broadcast."""
    factors: tuple[tuple[AllowedSet, "Lineage"], ...] = ()
    """If it is the product of two broadcasts."""


@dataclass(frozen=True)
class Computed:
    """What an op's users may see. Each use picks for itself."""

    values: AllowedSet
    unrounded: AllowedSet | None = None
    """The exact value, if this is a product that an addition may take as it is."""
    terms: Terms | None = None
    """If this is a sum that may absorb what is added to it."""
    origin: ElementType | None = None
    """The type in which the product was computed. A cast back to it undoes a widening, and rounds nothing."""
    widened_from: ElementType | None = None
    """The type that it had before `extf`. A cast to a type that holds that one may cancel the widening."""
    lineage: Lineage = Lineage()


@dataclass(frozen=True)
class Application:
    node: Node
    operands: tuple[Computed, ...]
    contract: Contract
    sizes: Mapping[str, int]
    program: Program
    """The one that holds the node: the case's own, a loop's body, or an expansion."""
    rule: "Rule"
    """For the ops inside this one."""

    def operand(self, position: int) -> AllowedSet:
        """As arithmetic reads it.

        An op may read a widened value in the type that it had before, and so flush what is subnormal there. LLVM's
        InstCombine moves a comparison ahead of `fpext`, and Arm's `fmlal` widens its own operands.
        """
        given, own = self.operands[position], self.node.operands[position].format
        values = as_operand(given.values, own, self.contract)
        before = given.widened_from
        return as_operand(values, before, self.contract) if isinstance(before, FloatFormat) else values

    def literal(self, array: np.ndarray) -> AllowedSet:
        values = AllowedSet.exactly(array)
        is_unsigned = self.contract.grants(UNSIGNED_ZERO_LITERAL)
        return union(values, AllowedSet(values.ends + 0.0, values.nan)) if is_unsigned else values

    def addend(self, position: int) -> AllowedSet:
        unrounded = self.operands[position].unrounded
        return union(self.operand(position), unrounded) if unrounded else self.operand(position)

    def result(self, exact_values: AllowedSet, via_f32: bool = False) -> AllowedSet:
        return as_result(exact_values, self.node.result.format, self.contract, via_f32)

    def unchanged(self, values: AllowedSet) -> AllowedSet:
        """A result that is one of the operands, or its negation. If that was kept wide, it may be rounded now."""
        own = self.node.result.format
        values = values if own.has_negative_zero else AllowedSet(values.ends + 0.0, values.nan)
        return union(values, rounded(values, own)) if own in self.contract.kept_wide else values

    def product(self, values: AllowedSet, unrounded: AllowedSet) -> Computed:
        if not self.contract.grants(FUSED_MULTIPLY_ADD):
            return Computed(values)
        return Computed(values, unrounded, origin=self.node.result.element)


Rule = Callable[[Application], Computed]


def evaluate(program: Program, inputs: Sequence[Computed], contract: Contract, rule: Rule) -> list[Computed]:
    sizes = program.sizes(tuple(each.values.nan for each in inputs))
    computed = dict(zip(program.inputs, inputs, strict=True))
    # All the sets of a model would not fit in memory.
    last_users = {each.id: node for node in program.nodes for each in node.operands}
    returned = {each.id for each in program.results}
    for node in program.nodes:
        operands = tuple(computed[each] for each in node.operands)
        computed[node.result] = rule(Application(node, operands, contract, sizes, program, rule))
        for each in node.operands:
            if last_users[each.id] is node and each.id not in returned:
                computed.pop(each, None)
    return [computed[each] for each in program.results]
