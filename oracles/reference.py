"""The reference: every op computed exactly, then rounded once by ml_dtypes. A composite op is its expansion."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..generators.configuration.configuration import Frontend
from ..generators.formats import I32, FloatFormat, IntType, reinterpreted, to_f64
from ..generators.graph import ops
from ..generators.graph.axes import Matrices, aligned, axis_labels
from ..generators.graph.expansion import expansion
from ..generators.graph.nodes import Node, Value
from ..generators.graph.ops import ADDF, Form
from ..generators.graph.program import InputSet, Program
from . import exact, movement
from .attention import exact_attention
from .contracts import saturates
from .integers import exact_integers
from .movement import UndefinedError
from .ordering import exact_order
from .rounding import toward_zero

# More rounds than this are a mistake of the reducer's, and would never be judged.
_MAX_ROUNDS = 64
# A matmul with more products is summed in f64, which can differ from the exact sum only at a tie.
_MAX_EXACT_TERMS = 1 << 18


def reference(program: Program, inputs: InputSet, frontend: Frontend = Frontend.LINALG) -> tuple[np.ndarray, ...]:
    values = reference_values(program, inputs, frontend)
    return tuple(values[result] for result in program.results)


def reference_values(
    program: Program, inputs: InputSet, frontend: Frontend = Frontend.LINALG
) -> dict[Value, np.ndarray]:
    """Every value of the program, each in its own type."""
    values = dict(zip(program.inputs, inputs, strict=True))
    sizes = program.sizes(inputs)
    for node in program.nodes:
        values[node.result] = _result(node, tuple(values[each] for each in node.operands), sizes, Frontend(frontend))
    return values


def unrounded(program: Program, inputs: InputSet, position: int, frontend: Frontend) -> np.ndarray | None:
    """One result before its last rounding, if the op that makes it has one."""
    node = next((each for each in program.nodes if each.result == program.results[position]), None)
    if node is None or not has_exact_result(node):
        return None
    values = reference_values(program, inputs, frontend)
    return np.asarray(exact_result(node, [values[each] for each in node.operands]))


def rounds_of(node: Node, operands: InputSet, frontend: Frontend) -> list[InputSet]:
    """A loop's state, with its counter, before each round and after the last."""
    count = node.attributes.count if node.op is ops.FOR else int(operands[0])
    if count is None or not (node.op is ops.WHILE) <= count <= _MAX_ROUNDS:
        raise UndefinedError(f"{node.op} would run {count} times")
    states = [(I32.cast(0), *operands[node.first_body_operand :])]
    for number in range(count):
        carried = reference(node.body, states[-1], frontend)
        states.append((I32.cast(number + 1), *carried, *states[-1][1 + len(carried) :]))
    return states


def _result(node: Node, operands: InputSet, sizes: Mapping[str, int], frontend: Frontend) -> np.ndarray:
    element = node.result.element
    if parts := expansion(node, frontend):
        return reference(parts, operands, frontend)[0]
    match node.op.form:
        case Form.CONSTANT:
            return node.constant_value(sizes)
        case Form.LOOP:
            return rounds_of(node, operands, frontend)[-1][1 + (node.attributes.output or 0)]
        case Form.MOVEMENT | Form.INDEXING:
            moved = [*(operands[at] for at in movement.data_positions(node)), *movement.padding(node)]
            places = movement.sources(node, sizes, operands[1] if node.op.form is Form.INDEXING else None)
            return np.asarray(np.concatenate([each.ravel() for each in moved])[places])
        case Form.ORDER:
            return exact_order(node, operands[0], node.result.type.sized(sizes)[node.axis])
        case Form.REINTERPRET:
            return reinterpreted(operands[0], element)
        case _ if _is_on_integers(node):
            return exact_integers(node, operands, sizes)
        case _ if node.op is ops.BITCAST:
            return np.asarray(operands[0]).view(element.dtype)
        case _:
            numbers = exact_result(node, operands)
            if node.op is ops.TRUNCF_TOWARD_ZERO:
                numbers = toward_zero(numbers, node.result.format)
            elif saturates(element, frontend):
                numbers = np.clip(numbers, -node.result.format.largest, node.result.format.largest)
            return element.cast(numbers)


def _is_on_integers(node: Node) -> bool:
    return all(isinstance(value.element, IntType) for value in (*node.operands, node.result))


def has_exact_result(node: Node) -> bool:
    """Whether the op computes a number, and then rounds it."""
    computes = node.op.is_elementwise or node.op.form in (Form.REDUCE, Form.MATMUL, Form.ATTENTION, Form.SCAN)
    is_exact = node.op in (ops.CONSTANT, ops.BITCAST) or _is_on_integers(node)
    return computes and not is_exact and expansion(node) is None


def exact_result(node: Node, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The op's result before it is rounded."""
    operands, source, target = [to_f64(array) for array in arrays], node.operands[0].element, node.result.element
    with np.errstate(all="ignore"):
        match node.op:
            case ops.CMPF:
                return exact.compare(node.attributes.predicate or "", *operands)
            case ops.MATMUL if math.prod(_loop_sizes(node, operands)) > _MAX_EXACT_TERMS:
                return Matrices(node, _sizes(node, operands)).product(*operands[:2]) + sum(operands[2:], 0.0)
            case ops.MATMUL:
                left, right = _terms(node, operands[:2])
                return exact.sum_of(np.concatenate([left * right, *(c[..., None] for c in operands[2:])], -1))
            case ops.CUMSUM:
                return operands[0].cumsum(node.axis)
            case ops.ATTENTION:
                return exact_attention(node, operands)
            case ops.ARGMAX:
                return np.asarray(operands[0].argmax(node.axis))
            case ops.UITOFP:
                return operands[0] % 2.0**source.width
            case ops.FPTOUI:
                whole = np.trunc(operands[0])
                return np.where(whole < 2.0 ** (target.width - 1), whole, whole - 2.0**target.width)
            case ops.ISNORMAL | ops.FLUSH_DENORMALS:
                assert isinstance(source, FloatFormat)
                is_tiny = np.abs(operands[0]) < source.smallest_normal
                if node.op is ops.ISNORMAL:
                    return np.isfinite(operands[0]) & ~is_tiny
                return np.where(is_tiny, np.copysign(0.0, operands[0]), operands[0])
            case _ if node.op.form is Form.REDUCE:
                return _reduce(node, _terms(node, operands)[0])
            case _:
                return exact.ELEMENTWISE[node.op](*operands)


def _sizes(node: Node, operands: Sequence[np.ndarray]) -> dict[str, int]:
    pairs = (zip(value.shape, array.shape, strict=True) for value, array in zip(node.operands, operands, strict=True))
    return {dim: size for pair in pairs for dim, size in pair if isinstance(dim, str)}


def _loop_sizes(node: Node, operands: Sequence[np.ndarray]) -> list[int]:
    pairs = zip(axis_labels(node).operands, operands, strict=True)
    return list({letter: size for own, each in pairs for letter, size in zip(own, each.shape, strict=True)}.values())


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
    combine = exact.ELEMENTWISE[combiner]
    # Taking an element twice changes no extreme, so halves may overlap.
    while (half := (terms.shape[-1] + 1) // 2) < terms.shape[-1]:
        terms = combine(terms[..., :half], terms[..., -half:])
    return combine(np.asarray(node.result.format.clip(combiner.identity)), terms[..., 0])
