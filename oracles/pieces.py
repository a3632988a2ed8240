"""Judges a program with a huge tensor in pieces, since the oracle takes about 100 bytes for each element."""

import math

import numpy as np

from ..generators.graph.axes import axis_classes, joining_classes
from ..generators.graph.ops import BROADCAST
from ..generators.graph.program import InputSet, Program
from ..generators.graph.resizing import with_lengths
from .contracts import Contract
from .expectation import Expectation, expect

PIECE_ELEMENTS = 1 << 22


def expect_in_pieces(program: Program, inputs: InputSet, contract: Contract) -> tuple[Expectation, ...]:
    """It cuts along an axis of the largest tensor that every result has, and that no op sums or moves along."""
    sizes = program.sizes(inputs)
    largest = max(program.values, key=lambda value: math.prod(value.type.sized(sizes)))
    count = -(-math.prod(largest.type.sized(sizes)) // PIECE_ELEMENTS)
    if count == 1:
        return expect(program, inputs, contract)
    classes = axis_classes(program.inputs, program.nodes)
    free = set(classes[largest]).intersection(*(classes[result] for result in program.results))
    lengths = dict(zip(classes[largest], largest.type.sized(sizes), strict=True))
    # A slice, a concatenation or a window gives its result's axis a class of its own, with a length that is fixed.
    made = (node for node in program.nodes if node.operands and node.op is not BROADCAST)
    free -= {own for node in made for own in classes[node.result] if not any(own in classes[e] for e in node.operands)}
    if not (free := free - joining_classes(program.nodes, classes)):
        return expect(program, inputs, contract)
    axis = max(free, key=lengths.__getitem__)
    step, pieces = -(-lengths[axis] // count), []
    for start in range(0, lengths[axis], step):
        cut = [
            array[*(slice(start, start + step) if own == axis else slice(None) for own in classes[value]), ...]
            for value, array in zip(program.inputs, inputs, strict=True)
        ]
        pieces.append(expect(with_lengths(program, {axis: min(step, lengths[axis] - start)}), tuple(cut), contract))
    columns = zip(program.results, zip(*pieces, strict=True), strict=True)
    return tuple(_joined(parts, classes[result].index(axis)) for result, parts in columns)


def _joined(parts: tuple[Expectation, ...], axis: int) -> Expectation:
    ranges = max(len(part.low) for part in parts)

    def ends(arrays: list[np.ndarray], of_an_empty_range: int) -> np.ndarray:
        widths = ([(0, ranges - len(array)), *[(0, 0)] * (array.ndim - 1)] for array in arrays)
        padded = [
            np.pad(array, width, constant_values=of_an_empty_range) for array, width in zip(arrays, widths, strict=True)
        ]
        return np.concatenate(padded, 1 + axis)

    low, high = ends([part.low for part in parts], 1), ends([part.high for part in parts], 0)
    return Expectation(parts[0].element, low, high, np.concatenate([part.nan for part in parts], axis))
