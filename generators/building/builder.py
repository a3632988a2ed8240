"""Builds valid programs, one step at a time. A step is an op of some group, or a motif."""

from collections.abc import Callable
from functools import partial

from ..choices import Choices, SeededChoices
from ..errors import UserError
from ..graph.ops import KERNEL_GROUPS, Group
from ..graph.program import Program
from . import weights
from .draft import Draft
from .kernels.table import add_kernel
from .space import ProgramSpace
from .steps import contractions, elementwise, loops, mathematics, motifs, movement, reductions

_ATTEMPTS = 400
_STEPS: dict[Group, Callable[[Draft], object]] = {
    Group.ARITHMETIC: elementwise.arithmetic,
    Group.CAST: elementwise.cast,
    Group.MATH: mathematics.math,
    Group.COMPARE: elementwise.compare,
    Group.REDUCE: reductions.reduce,
    Group.MATMUL: contractions.matmul,
    Group.CONV: contractions.conv,
    Group.SOFTMAX: reductions.softmax,
    Group.NORM: reductions.norm,
    Group.ATTENTION: contractions.attention,
    Group.MOVEMENT: movement.move,
    Group.GATHER: movement.index,
    Group.LOOP: loops.loop,
    **{group: partial(add_kernel, group) for group in KERNEL_GROUPS},
}


def generate_program(space: ProgramSpace, seed: int, index: int) -> Program:
    """Program number `index` of the campaign with this seed."""
    if space.is_kernel:
        return build_kernel(SeededChoices("kernel", seed, index), space)
    return build_program(SeededChoices("program", seed, index), space)


def build_kernel(choices: Choices, space: ProgramSpace) -> Program:
    groups = {group: weights.KERNELS[group] for group in space.kernel_groups}
    return _sayable(choices, space, lambda draft: add_kernel(choices.weighted(groups), draft))


def build_program(choices: Choices, space: ProgramSpace) -> Program:
    return _sayable(choices, space, _add_steps)


def _sayable(choices: Choices, space: ProgramSpace, fill: Callable[[Draft], None]) -> Program:
    for _ in range(_ATTEMPTS):
        fill(draft := Draft(choices, space))
        # What is left out leaves an input in its place.
        draft.nodes = list(filter(space.can_say, draft.nodes))
        if draft.op_count and space.language.takes_program(program := draft.finish()):
            return program
    raise UserError(f"{space.language.name} has too few of these types and ops. Add some{space.language.advice}.")


def add_step(draft: Draft) -> None:
    """Of a small program."""
    # Unless they are asked for, these are left to programs of kernel size. So a seed keeps its small programs.
    left_out = KERNEL_GROUPS if draft.space.groups == tuple(Group) else ()
    groups = {group: weights.GROUPS[group] for group in draft.space.usable_groups if group not in left_out}
    _STEPS[draft.choices.weighted(groups)](draft)


def _add_steps(draft: Draft) -> None:
    choices, space = draft.choices, draft.space
    # With an input made first, no step draws for one, and Hypothesis can delete any step.
    draft.source()

    def step() -> bool:
        room = space.max_ops - draft.op_count
        # Lengths come out about even, but for one-op programs: there are so few that they would repeat.
        go_on = choices.percent(98 if draft.op_count < 2 else 100 - 140 // (room + 1))
        if draft.nodes and not go_on:
            return False
        if choices.percent(weights.MOTIF_PERCENT) and (fitting := motifs.fitting(space, room)):
            motifs.build(choices.one_of(fitting), draft)
        else:
            add_step(draft)
        return draft.op_count < space.max_ops

    choices.repeat(step)
    while draft.op_count > space.max_ops:
        draft.nodes.pop()
