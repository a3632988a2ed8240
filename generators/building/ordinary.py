"""Grows a reduced program back to the sizes and values that models have."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..formats import F32
from ..graph.axes import axis_classes, axis_labels
from ..graph.nodes import Shape
from ..graph.ops import Form
from ..graph.program import InputSet, InvalidProgramError, Program, with_values
from ..graph.resizing import classes_by_letter, with_lengths, work_of
from .inputs import InputKind, make_inputs

# Activations, and a bias.
_ELEMENTWISE_SHAPES = ((128, 128), (32,))
# Every axis is taken to each of these in turn, so that none grows at the cost of the others. 64 is a head's size.
_LENGTHS = (16, 64)
# CLIP's text has 77 tokens. A batch or a decoding step has one.
_ODD_LENGTH, _UNIT_AXES = 77, 3
_ROW, _ROW_FORMS = 4096, (Form.REDUCE, Form.NORMALISE, Form.ARGMAX, Form.MATMUL)
_MAX_ELEMENTS, _MAX_WORK = 1 << 18, 1 << 22
_SETS, _INTEGERS = 6, (-3, -2, -1, 1, 2, 3, 4)
# The angles of rotary embeddings reach the length of the context.
_POSITIONS = 32768


def at_ordinary_sizes(program: Program) -> list[Program]:
    """With round sizes. Then, as far as the program has them, with odd ones, and with one axis of length 1."""
    if all(node.op.is_elementwise for node in program.nodes):
        shapes = [(*program.symbols[:1], *shape[len(program.symbols[:1]) :]) for shape in _ELEMENTWISE_SHAPES]
        return [_with_shape(program, shape) for shape in shapes]
    classes = axis_classes(program.inputs, program.nodes)
    pairs = (pair for value, axes in classes.items() for pair in zip(axes, value.shape, strict=True))
    sizes = {axis: size for axis, size in pairs if isinstance(size, int)}
    folding = ((node, axis_labels(node)) for node in program.nodes if node.op.form in _ROW_FORMS)
    rows = [
        classes_by_letter(node, classes)[e] for node, labels in folding for e in (labels.reduced or labels.mixed)[-1:]
    ]

    def grown(fixed: Mapping[int, int]) -> Program:
        """An axis stays as it is where an op's attributes fix it."""
        steps = [*((axis, length) for length in _LENGTHS for axis in sizes), *((axis, _ROW) for axis in rows)]
        larger = program
        for axis, length in (*fixed.items(), *(step for step in steps if step[0] not in fixed)):
            larger = _if_it_fits(larger, axis, length) if sizes.get(axis, length) < length else larger
        return larger

    odd = {axis: _ODD_LENGTH for axis, size in sizes.items() if size.bit_count() > 1}
    units = [{axis: 1} for axis, size in sizes.items() if size == 1][: _UNIT_AXES if len(sizes) > 1 else 0]
    return list(dict.fromkeys(map(grown, ({}, odd, *units))))


def _with_shape(program: Program, shape: Shape) -> Program:
    return with_values(program, lambda value: replace(value, type=replace(value.type, shape=shape)))


def _if_it_fits(program: Program, axis: int, length: int) -> Program:
    try:
        larger = with_lengths(program, {axis: length})
    except InvalidProgramError:
        return program
    sizes = dict.fromkeys(larger.symbols, _LENGTHS[-1])
    elements = max(math.prod(value.type.sized(sizes)) for value in larger.values)
    # Attention's loops count as one nest, though they are two products.
    most = _MAX_WORK * (4 if any(node.op.form is Form.ATTENTION for node in program.nodes) else 1)
    return larger if elements <= _MAX_ELEMENTS and work_of(larger, sizes) <= most else program


def ordinary_inputs(program: Program) -> tuple[InputSet, ...]:
    """Normal values at a few scales, small integers, and for a function of f32 also positions in a sequence."""
    random = np.random.default_rng(0)
    sets = [
        make_inputs(program, InputKind.ORDINARY, random, dict.fromkeys(program.symbols, _LENGTHS[-1]))
        for _ in range(_SETS)
    ]
    if all(node.op.is_elementwise for node in program.nodes):
        pairs = zip(program.inputs, sets[0], strict=True)
        sets.append(tuple(value.element.cast(random.choice(_INTEGERS, array.shape)) for value, array in pairs))
    if [value.element for value in program.inputs] == [F32] and all(node.op.is_elementwise for node in program.nodes):
        sets.append((F32.cast(random.uniform(0, _POSITIONS, sets[0][0].shape)),))
    return tuple(sets)
