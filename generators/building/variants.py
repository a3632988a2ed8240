"""A user's kernel in other types and sizes."""

import math
from collections.abc import Sequence
from contextlib import suppress

from ..choices import Choices
from ..formats import FLOATS, FloatFormat
from ..graph.axes import axis_classes
from ..graph.program import InvalidProgramError, Program, assemble
from ..graph.resizing import with_lengths, work_of
from ..graph.retyping import Formats, with_formats
from .kernels.sizes import KERNEL_ROOM
from .mutations import RETYPE_OR_RESIZE, belongs_to, mutant
from .space import ProgramSpace

# A kernel keeps its real size up to this many times that of a built one.
_ROOM = 4
_CHANGES = {0: 2, 1: 4, 2: 3, 3: 1}


def affordable(program: Program) -> Program | None:
    """With its longest axes halved, until it is quick to run and to judge. None if they cannot be."""
    while _is_too_large(program):
        classes = axis_classes(program.inputs, program.nodes)
        lengths = {
            axis: int(dim) for value in program.values for axis, dim in zip(classes[value], value.shape, strict=True)
        }
        for axis in sorted((axis for axis in lengths if lengths[axis] > 1), key=lambda axis: -lengths[axis]):
            with suppress(InvalidProgramError):
                program = with_lengths(program, {axis: lengths[axis] // 2})
                break
        else:
            return None
    return program


def _is_too_large(program: Program) -> bool:
    largest = max(math.prod(value.type.sized({})) for value in program.values)
    return largest > _ROOM * KERNEL_ROOM.operand or work_of(program, {}) > _ROOM * KERNEL_ROOM.products


def within(space: ProgramSpace, program: Program) -> Program | None:
    """In the types that were asked for, each as near its own width as there is one."""
    own = {
        value.element for value in program.values if isinstance(value.element, FloatFormat) and value.element in FLOATS
    }
    others: Formats = {old: _nearest(space.compute_formats, old) for old in own - {*space.cast_formats}}
    with suppress(InvalidProgramError):
        changed = with_formats(program, others)
        changed = assemble(changed.nodes, changed.results)
        if changed.op_names and set(changed.inputs).isdisjoint(changed.results) and belongs_to(space, changed):
            return changed
    return None


def _nearest(formats: Sequence[FloatFormat], old: FloatFormat) -> FloatFormat:
    return min(formats, key=lambda new: abs(new.width - old.width))


def variant(choices: Choices, space: ProgramSpace, kernels: Sequence[Program]) -> Program:
    program = choices.one_of(kernels)
    for _ in range(choices.weighted(_CHANGES)):
        program = mutant(choices, space, program, mutations=RETYPE_OR_RESIZE) or program
    return program
