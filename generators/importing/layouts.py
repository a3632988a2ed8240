"""Packs, unpacks, and bitcasts between widths."""

import math
from collections.abc import Callable

import numpy as np

from ..formats import FloatFormat, element_type_of, regrouped
from ..graph import ops
from ..graph.nodes import Value
from .elementwise import unsigned
from .reading import element_name, element_of, integer_width, integers, is_complex, wrapped
from .tensors import Step
from .values import Complex, Held, NotImportableError, Tensor, UndefinedBehaviourError, readable, shape_of


def _places(step: Step, plain: tuple[int, ...], packed: tuple[int, ...]) -> np.ndarray:
    """For each element of the packed tensor, its place in the plain one. Padding gets the number after the last."""
    given, at = step.op.attributes, np.indices(packed, sparse=True)
    order = integers(given["outer_dims_perm"]) if "outer_dims_perm" in given else []
    indices = dict(zip(order or range(len(plain)), at, strict=False))
    for inner, axis in enumerate(integers(given["inner_dims_pos"]), len(plain)):
        indices[axis] = indices[axis] * packed[inner] + at[inner]
    arrays = np.broadcast_arrays(*(indices[axis] for axis in range(len(plain))))
    is_inside = np.logical_and.reduce([index < size for index, size in zip(arrays, plain, strict=True)])
    if np.count_nonzero(is_inside) != math.prod(plain):
        raise UndefinedBehaviourError(f"the tiles of {step.op.name} do not cover a tensor of shape {list(plain)}")
    return np.where(is_inside, np.ravel_multi_index(tuple(arrays), plain, mode="clip"), math.prod(plain))


def _pack(step: Step) -> Held:
    tracer, source = step.tracer, step.operand(0)
    count = math.prod(shape_of(source))
    places = _places(step, shape_of(source), shape_of(step.held(step.op.operands[1])))
    if places.size == count:
        return tracer.taken(source, places)
    if not integers(step.op.attributes["operandSegmentSizes"])[2]:
        raise UndefinedBehaviourError("a pack without a padding value has a tile that is not full")
    return tracer.taken(
        tracer.joined([tracer.reshaped(source, [count]), tracer.splat(step.operand(2), [1])], 0), places
    )


def _unpack(step: Step) -> Held:
    source, shape = step.operand(0), shape_of(step.held(step.op.operands[1]))
    places = np.argsort(_places(step, shape, shape_of(source)), None)[: math.prod(shape)]
    return step.tracer.taken(source, places.reshape(shape))


def _bitcast(step: Step) -> Held:
    """In memory, the two parts of each complex number lie side by side."""
    held, tracer, shape = step.held(step.op.operands[0]), step.tracer, step.result_shape(iter(step.group(2)))
    if isinstance(held, Complex):
        held = tracer.joined([tracer.reshaped(readable(part), [math.prod(shape_of(held)), 1]) for part in held], 1)
    if not is_complex(step.op.result.type):
        return _reinterpreted(step, readable(held), shape)
    pairs = _reinterpreted(step, readable(held), [*shape, 2])
    return Complex(*(tracer.reshaped(tracer.sliced(pairs, len(shape), part, 1), shape) for part in range(2)))


def _reinterpreted(step: Step, source: Tensor, shape: list[int]) -> Tensor:
    of = step.op.result.type
    if element_name(of) == element_name(step.op.operands[0].type):
        return step.tracer.reshaped(source, shape)
    flat = step.tracer.reshaped(source, [math.prod(shape_of(source))])
    width, new_width = (integer_width(each) or element_of(each).width for each in (step.op.operands[0].type, of))
    if not {width, new_width} <= {4, 8, 16, 32} or (isinstance(flat, Value) and flat.element.width != width):
        raise NotImportableError(f"{step.op.name} from {width} bits to {new_width}")
    if math.prod(shape) * new_width != math.prod(shape_of(source)) * width:
        raise UndefinedBehaviourError(f"{step.op.name} changes the number of bits")
    if isinstance(flat, Value):
        same_width = width == new_width and step.tracer.converted_by(ops.BITCAST, flat, element_of(of))
        return step.tracer.reshaped(same_width or step.tracer.reinterpret(flat, element_of(of)), shape)
    is_float = flat.dtype != np.int64 and isinstance(element_type_of(flat), FloatFormat)
    bits = regrouped(element_type_of(flat).to_bits(flat) if is_float else unsigned(flat, width), width, new_width)
    result = wrapped(bits.astype(np.int64), new_width) if integer_width(of) else element_of(of).from_bits(bits)
    return result.reshape(shape)


BITCASTS = ("iree_tensor_ext.bitcast", "flow.tensor.bitcast")
LAYOUT_OPS: dict[str, Callable[[Step], Held]] = {
    **dict.fromkeys(("linalg.pack", "tensor.pack"), _pack),
    **dict.fromkeys(("linalg.unpack", "tensor.unpack"), _unpack),
    **dict.fromkeys(BITCASTS, _bitcast),
}
