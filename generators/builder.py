"""Builds valid programs, one step at a time. Each op group has a step."""

from collections.abc import Callable

from . import ops, weights
from .choices import Choices, SeededChoices
from .draft import MAX_ELEMENTS, Draft, nominal_elements
from .formats import BOOL, F32
from .graph import Dim, TensorType
from .ops import Group
from .program import Program
from .space import ProgramSpace
from .typing_rules import converts_exactly


def generate_program(space: ProgramSpace, seed: int, index: int) -> Program:
    """Program number `index` of the campaign with this seed."""
    return build_program(SeededChoices("program", seed, index), space)


def build_program(choices: Choices, space: ProgramSpace) -> Program:
    draft = Draft(choices, space)
    groups = {group: weights.GROUPS[group] for group in space.usable_groups}
    draft.source()

    def step() -> bool:
        room = space.max_ops - len(draft.nodes)
        # Lengths come out about even, but for one-op programs: there are so few that they would repeat.
        go_on = choices.percent(98 if len(draft.nodes) < 2 else 100 - 100 // (room + 1))
        if draft.nodes and not go_on:
            return False
        _STEPS[choices.weighted(groups)](draft)
        return len(draft.nodes) < space.max_ops

    choices.repeat(step)
    del draft.nodes[space.max_ops :]
    if all(node.op is ops.CONSTANT for node in draft.nodes):
        return build_program(choices, space)
    return draft.finish()


def _arithmetic(draft: Draft) -> None:
    op = draft.choices.weighted(weights.ARITHMETIC)
    source = draft.source()
    operands = [source, *(draft.partner(source.type) for _ in range(op.arity - 1))]
    draft.add(op, operands[::-1] if draft.choices.percent(35) else operands, source.type)


def _cast(draft: Draft) -> None:
    formats = draft.space.cast_formats
    source = draft.source(formats)
    draft.cast(source, draft.format(each for each in formats if each.width != source.element.width))


def _compare(draft: Draft) -> None:
    if draft.choices.percent(30):
        _clamp(draft)
        return
    left = draft.source()
    right = draft.partner(left.type)
    predicate = draft.choices.one_of(ops.PREDICATES)
    condition = draft.add(ops.CMPF, [left, right], left.type.with_element(BOOL), predicate=predicate)
    if not draft.choices.percent(90):
        return
    if draft.choices.percent(50):
        chosen = left.type.with_element(draft.format(draft.space.formats))
        branches = [draft.partner(chosen), draft.partner(chosen)]
    else:
        # Compilers turn this form into a minimum or maximum, whose NaNs and zeros differ.
        branches = [right, left] if draft.choices.percent(50) else [left, right]
    draft.add(ops.SELECT, [condition, *branches], branches[0].type)


def _clamp(draft: Draft) -> None:
    value = draft.source()
    # The largest value of a narrower type is what quantisation clamps to.
    high = draft.choices.one_of([1.0, 6.0, *(each.largest for each in draft.space.formats if each is not F32)])
    low = draft.choices.one_of([0.0, -high])
    style = draft.choices.one_of([(ops.MAXIMUMF, ops.MINIMUMF), (ops.MAXNUMF, ops.MINNUMF), (ops.SELECT,) * 2])
    for op, number, beyond in zip(style, (low, high), ("olt", "ogt"), strict=True):
        bound = draft.constant(value.type, number)
        if op is ops.SELECT:
            outside = draft.add(ops.CMPF, [value, bound], value.type.with_element(BOOL), predicate=beyond)
            value = draft.add(op, [outside, bound, value], value.type)
        else:
            value = draft.add(op, [value, bound], value.type)


def _reduce(draft: Draft) -> None:
    op = draft.choices.weighted(weights.REDUCTIONS)
    source = draft.source(min_rank=1)
    rank = source.type.rank
    first = rank - 1 - draft.choices.below(rank)
    axes = tuple(axis for axis in range(rank) if axis == first or draft.choices.percent(20))
    shape = tuple(dim for axis, dim in enumerate(source.shape) if axis not in axes)
    draft.add(op, [source], TensorType(shape, source.element), axes=axes)


def _matmul(draft: Draft) -> None:
    left = draft.source(min_rank=1)
    equation = draft.choices.weighted(weights.MATMUL_EQUATIONS[left.type.rank])
    left_axes, right_axes, result_axes = equation.replace("->", ",").split(",")
    sizes: dict[str, Dim] = dict(zip(left_axes, left.shape, strict=True))
    if "n" in right_axes:
        others = (nominal_elements(sizes[a] for a in axes if a != "n") for axes in (right_axes, result_axes))
        sizes["n"] = draft.dim(MAX_ELEMENTS // max(others))

    # As in models, the accumulator is mostly the widest type.
    wide_enough = [each for each in draft.space.cast_formats if converts_exactly(left.element, each)]
    accumulator = draft.format(wide_enough) if draft.choices.percent(45) else wide_enough[0]
    right_format = left.format
    if draft.choices.percent(15):
        right_format = draft.format(each for each in draft.space.formats if converts_exactly(each, accumulator))

    result = TensorType(tuple(sizes[axis] for axis in result_axes), accumulator)
    operands = [left, draft.partner(TensorType(tuple(sizes[axis] for axis in right_axes), right_format))]
    if draft.choices.percent(25):
        operands.append(draft.partner(result))
    draft.add(ops.MATMUL, operands, result, equation=equation)


_STEPS: dict[Group, Callable[[Draft], None]] = {
    Group.ARITHMETIC: _arithmetic,
    Group.CAST: _cast,
    Group.COMPARE: _compare,
    Group.REDUCE: _reduce,
    Group.MATMUL: _matmul,
}
