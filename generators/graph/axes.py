"""Which axes of an op's operands and result run together, as in einsum.

Shape checks, indexing maps, the oracle's reductions and the shrinking of shapes all follow from this.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
from numpy.typing import ArrayLike

from . import ops
from .nodes import Dim, Node, Value
from .ops import Form

WINDOWS = {"H": "hi", "W": "wj"}
"""For an axis that windows slide over: the letters of the position, and of the place within the window."""


@dataclass(frozen=True)
class AxisLabels:
    """One letter an axis. Axes with the same letter have the same size and, unless mixed, the same index."""

    operands: tuple[str, ...]
    result: str
    mixed: str = ""
    """Axes of the result along which every element depends on every other, as in a softmax."""

    @property
    def reduced(self) -> str:
        return "".join(dict.fromkeys(each for each in "".join(self.operands) if each not in self.result))

    def labelled(self, node: Node) -> Iterator[tuple[str, Value]]:
        """Each operand and then the result, after its letters."""
        return zip((*self.operands, self.result), (*node.operands, node.result), strict=True)

    def sizes(self, node: Node) -> dict[str, Dim]:
        pairs = self.labelled(node)
        return {letter: dim for letters, value in pairs for letter, dim in zip(letters, value.shape, strict=True)}

    def channels_first(self) -> "AxisLabels":
        """Those of a convolution or pooling, in the one layout that torch and ONNX have."""
        sliding = "".join(letter for letter in WINDOWS if letter in self.operands[0])
        positions, within = ("".join(WINDOWS[letter][at] for letter in sliding) for at in range(2))
        group = "g" * ("g" in self.result)
        kernel, result = (f"{group}fc", f"n{group}f") if "f" in self.result else ("c", "nc")
        return AxisLabels((f"n{group}c{sliding}", kernel + within), result + positions)


def axis_labels(node: Node) -> AxisLabels:
    same, axes = ascii_lowercase[: node.result.type.rank], node.attributes.axes or ()
    if node.op.is_elementwise:
        return AxisLabels((same,) * len(node.operands), same)
    if node.attributes.equation is not None:
        given, _, result = node.attributes.equation.partition("->")
        return AxisLabels((*given.split(","), result)[: len(node.operands)], result)
    source = ascii_lowercase[: node.operands[0].type.rank]
    match node.op.form:
        case Form.REDUCE | Form.ARGMAX:
            return AxisLabels((source,), _without(source, axes))
        case Form.NORMALISE | Form.SCAN | Form.ORDER if node.op.kin is not ops.TOP_K:
            return AxisLabels((same,), same, same[node.axis])
        case Form.LOOP:
            return _loop_labels(node)
        case _:
            return _movement_labels(node, source, same)


def has_tiled_sum(node: Node) -> bool:
    """Whether it is a product that sums over several axes. Reduction drops every axis that a bug does not need."""
    return node.op.form is Form.MATMUL and len(axis_labels(node).reduced) > 1


def _without(letters: str, axes: tuple[int, ...]) -> str:
    return "".join(each for axis, each in enumerate(letters) if axis not in axes)


def outer_order(rank: int, axes: tuple[int, ...]) -> list[int]:
    """For each axis of a packed tensor that is not within a tile, the axis that it comes from."""
    tiled = iter(axes)
    return [next(tiled) if axis in axes else axis for axis in range(rank)]


def _packed(letters: str, axes: tuple[int, ...]) -> str:
    """A capital numbers the tiles along an axis."""
    outer = (letters[axis].upper() if axis in axes else letters[axis] for axis in outer_order(len(letters), axes))
    return "".join(outer) + "yz"[: len(axes)]


def _movement_labels(node: Node, source: str, result: str) -> AxisLabels:
    def in_place_of_axis(letters: str, count: int = 1) -> str:
        return source[: node.axis] + letters + source[node.axis + count :]

    axes = node.attributes.axes or ()
    match node.op:
        case ops.TRANSPOSE:
            return AxisLabels((source,), "".join(source[axis] for axis in axes))
        case ops.BROADCAST:
            return AxisLabels((_without(result, axes),), result)
        case ops.RESHAPE:
            splits = len(result) > len(source)
            return AxisLabels((source,), in_place_of_axis("yz") if splits else in_place_of_axis("z", 2))
        case ops.PACK:
            return AxisLabels((source,), _packed(source, axes))
        case ops.UNPACK:
            return AxisLabels((_packed(result, axes),), result)
        case ops.INSERT:
            return AxisLabels((source, in_place_of_axis("z")), source)
        case ops.CONCAT:
            return AxisLabels((source, in_place_of_axis("y")), in_place_of_axis("z"))
        case ops.GATHER:
            picks = "z" * node.operands[1].type.rank
            return AxisLabels((source, picks), in_place_of_axis(picks))
        case ops.SCATTER:
            return AxisLabels((source, "z", in_place_of_axis("z")), source)
        case _:
            return AxisLabels((source,), in_place_of_axis("z"))


def body_classes(node: Node) -> dict[Value, tuple[int, ...]]:
    """The axis classes of a loop's body, in which each result is also the next round's input."""
    body = node.body
    return axis_classes(body.inputs, body.nodes, zip(body.results, body.inputs[1:], strict=False))


def _loop_labels(node: Node) -> AxisLabels:
    classes = body_classes(node)
    counter, *others = ("".join(chr(ord("a") + each) for each in classes[value]) for value in node.body.inputs)
    result = others[node.attributes.output or 0]
    return AxisLabels(tuple(others if node.op is ops.FOR else (counter, *others)), result, result)


def aligned(array: np.ndarray, labels: str, order: str) -> np.ndarray:
    """The array with its axes in `order`, and a unit axis for each label that it lacks."""
    moved = array.transpose([labels.index(letter) for letter in order if letter in labels])
    return moved.reshape([array.shape[labels.index(letter)] if letter in labels else 1 for letter in order])


class Matrices:
    """A matmul of any equation, as one product of two batches of matrices."""

    def __init__(self, node: Node, sizes: Mapping[str, int]) -> None:
        self._labels = labels = axis_labels(node)
        self._sizes = {
            letter: sizes[dim] if isinstance(dim, str) else dim for letter, dim in labels.sizes(node).items()
        }
        left, right = labels.operands[:2]
        self._rows = "".join(letter for letter in labels.result if letter not in right)
        self._columns = "".join(letter for letter in labels.result if letter not in left)
        self._batch = "".join(letter for letter in labels.result if letter in left and letter in right)

    def left(self, array: np.ndarray) -> np.ndarray:
        return self._joined(array, self._labels.operands[0], self._rows, self._labels.reduced)

    def right(self, array: np.ndarray) -> np.ndarray:
        return self._joined(array, self._labels.operands[1], self._labels.reduced, self._columns)

    def result(self, product: np.ndarray) -> np.ndarray:
        letters = self._batch + self._rows + self._columns
        return aligned(product.reshape([self._sizes[letter] for letter in letters]), letters, self._labels.result)

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self.result(self.left(left) @ self.right(right))

    def _joined(self, array: np.ndarray, letters: str, down: str, across: str) -> np.ndarray:
        shape = [math.prod(self._sizes[letter] for letter in part) for part in (self._batch, down, across)]
        return aligned(array, letters, self._batch + down + across).reshape(shape)


def feeding(node: Node, position: int, array: ArrayLike, fold: np.ufunc = np.logical_or) -> np.ndarray:
    """Folds an array shaped like an operand over the elements that feed each result. Broadcasts to the result."""
    labels = axis_labels(node)
    arranged = aligned(np.asarray(array), labels.operands[position], labels.result + labels.reduced)
    folded = fold.reduce(arranged, axis=tuple(range(len(labels.result), arranged.ndim)))
    return fold.reduce(folded, axis=tuple(map(labels.result.index, labels.mixed)), keepdims=True)


def axis_classes(
    inputs: Iterable[Value], nodes: Iterable[Node], alike: Iterable[tuple[Value, Value]] = ()
) -> dict[Value, tuple[int, ...]]:
    """A number for each axis of each value. Axes with one number can only change size together."""
    parent: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while parent.setdefault(key, key) != key:
            key = parent[key]
        return key

    values = list(inputs)
    for node in nodes:
        values.append(node.result)
        for letters, value in axis_labels(node).labelled(node):
            for axis, letter in enumerate(letters):
                parent[root((value.id, axis))] = root((node.result.id, letter))
    for first, second in alike:
        for axis in range(first.type.rank):
            parent[root((first.id, axis))] = root((second.id, axis))
    for value in values:
        for axis, dim in enumerate(value.shape):
            if isinstance(dim, str):
                parent[root((value.id, axis))] = root(dim)
    numbers: dict[Hashable, int] = {}
    return {
        value: tuple(numbers.setdefault(root((value.id, axis)), len(numbers)) for axis in range(value.type.rank))
        for value in values
    }


def joining_classes(nodes: Sequence[Node], classes: Mapping[Value, tuple[int, ...]]) -> set[int]:
    """Those along which some op lets one element depend on others, as a sum or a reshape does."""
    joining = {
        own
        for node in nodes
        for operand in node.operands
        for own in classes[operand]
        if classes[operand].count(own) > 1 or classes[node.result].count(own) != 1
    }
    for node in nodes:
        labels = axis_labels(node)
        joining.update(classes[node.result][labels.result.index(letter)] for letter in labels.mixed)
    return joining
