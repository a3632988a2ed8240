"""Which axes of an op's operands and result run together, as in einsum.

Shape checks, indexing maps, the oracle's reductions and the shrinking of shapes all follow from this.
"""

from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from .graph import Node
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
