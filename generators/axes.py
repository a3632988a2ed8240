"""Which axes of an op's operands and result run together, as in einsum.

Shape checks, indexing maps, the oracle's reductions and the shrinking of shapes all follow from this.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
from numpy.typing import ArrayLike

from .graph import Node, Value
from .ops import Form


@dataclass(frozen=True)
class AxisLabels:
    """One letter an axis. Axes with the same letter have the same size and the same index."""

    operands: tuple[str, ...]
    result: str

    @property
    def reduced(self) -> str:
        return "".join(dict.fromkeys(each for each in "".join(self.operands) if each not in self.result))


def axis_labels(node: Node) -> AxisLabels:
    if node.op.form is Form.MATMUL:
        factors, _, result = (node.attributes.equation or "").partition("->")
        return AxisLabels((*factors.split(","), result)[: len(node.operands)], result)
    if node.op.form is Form.REDUCE:
        source = ascii_lowercase[: node.operands[0].type.rank]
        removed = node.attributes.axes or ()
        return AxisLabels((source,), "".join(each for axis, each in enumerate(source) if axis not in removed))
    same = ascii_lowercase[: node.result.type.rank]
    return AxisLabels((same,) * len(node.operands), same)


def aligned(array: np.ndarray, labels: str, order: str) -> np.ndarray:
    """The array with its axes in `order`, and a unit axis for each label that it lacks."""
    moved = array.transpose([labels.index(letter) for letter in order if letter in labels])
    return moved.reshape([array.shape[labels.index(letter)] if letter in labels else 1 for letter in order])


def feeding(node: Node, position: int, array: ArrayLike, fold: np.ufunc = np.logical_or) -> np.ndarray:
    """Folds an array shaped like an operand over the elements that feed each result. Broadcasts to the result."""
    labels = axis_labels(node)
    arranged = aligned(np.asarray(array), labels.operands[position], labels.result + labels.reduced)
    return fold.reduce(arranged, axis=tuple(range(len(labels.result), arranged.ndim)))


def axis_classes(inputs: Iterable[Value], nodes: Iterable[Node]) -> dict[Value, tuple[int, ...]]:
    """A number for each axis of each value. Axes with one number can only change size together."""
    parent: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while parent.setdefault(key, key) != key:
            key = parent[key]
        return key

    values = list(inputs)
    for node in nodes:
        values.append(node.result)
        labels = axis_labels(node)
        for letters, value in zip((*labels.operands, labels.result), (*node.operands, node.result), strict=True):
            for axis, letter in enumerate(letters):
                parent[root((value.id, axis))] = root((node.result.id, letter))
    for value in values:
        for axis, dim in enumerate(value.shape):
            if isinstance(dim, str):
                parent[root((value.id, axis))] = root(dim)
    numbers: dict[Hashable, int] = {}
    return {
        value: tuple(numbers.setdefault(root((value.id, axis)), len(numbers)) for axis in range(value.type.rank))
        for value in values
    }
