"""The reference: every op computed exactly, then rounded once by ml_dtypes."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from ..generators.axes import aligned, axis_labels
from ..generators.formats import to_f64
from ..generators.graph import Node, Value
from ..generators.ops import ADDF, Form
from ..generators.program import InputSet, Program
from . import exact


def reference(program: Program, inputs: InputSet) -> tuple[np.ndarray, ...]:
    values = reference_values(program, inputs)
    return tuple(values[result] for result in program.results)


def reference_values(program: Program, inputs: InputSet) -> dict[Value, np.ndarray]:
    """Every value of the program, each in its own type."""
    values = dict(zip(program.inputs, inputs, strict=True))
    sizes = program.sizes(inputs)
    for node in program.nodes:
        operands = [values[each] for each in node.operands]
        values[node.result] = node.result.element.cast(exact_result(node, operands, sizes))
    return values


def exact_result(node: Node, arrays: Sequence[np.ndarray], sizes: Mapping[str, int]) -> np.ndarray:
    """The op's result before it is rounded."""
    operands = [to_f64(array) for array in arrays]
    with np.errstate(all="ignore"):
        match node.op.form:
            case Form.CONSTANT:
                number = to_f64(node.result.element.from_bits(node.attributes.bits))
                return np.full(node.result.type.sized(sizes), number)
            case Form.COMPARE:
                return exact.compare(node.attributes.predicate or "", *operands)
            case Form.REDUCE:
                return _reduce(node, _terms(node, operands)[0])
            case Form.MATMUL:
                left, right = _terms(node, operands[:2])
                return exact.sum_of(np.concatenate([left * right, *(c[..., None] for c in operands[2:])], -1))
            case _:
                return exact.ELEMENTWISE[node.op](*operands)


def _terms(node: Node, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each operand with the result's axes first, and all that are reduced joined into the last."""
    labels = axis_labels(node)
    order = labels.result + labels.reduced
    arranged = (aligned(each, own, order) for each, own in zip(operands, labels.operands, strict=False))
    return [each.reshape(*each.shape[: len(labels.result)], -1) for each in arranged]


def _reduce(node: Node, terms: np.ndarray) -> np.ndarray:
    combiner = node.op.combiner
    assert combiner is not None
    if combiner is ADDF:
        return exact.sum_of(terms)
    start = np.asarray(node.result.format.clip(combiner.identity))
    return functools.reduce(exact.ELEMENTWISE[combiner], np.moveaxis(terms, -1, 0), start)
