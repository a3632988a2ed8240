"""Ops on whole tensors: the `tensor` dialect, softmax, and IREE's attention, gather and scatter."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..graph import ops
from ..graph.nodes import TensorType
from .bindings import ir
from .functions import operations_in
from .reading import constant_of, dims_of, element_name, element_of, integer_width, integers
from .tracer import Tracer
from .values import Held, NotImportableError, Tensor, UndefinedBehaviourError, Unwritten, known, readable, shape_of

_BATCH_LETTERS = "abcdefg"


@dataclass(frozen=True)
class Step:
    """One op, and the means to read its operands."""

    tracer: Tracer
    op: Any
    held: Callable[[Any], Held]

    def operand(self, position: int) -> Tensor:
        return readable(self.held(self.op.operands[position]))

    def numbers(self, first: int) -> Iterator[int]:
        """The operands from this one on."""
        return (int(known(self.held(each))) for each in list(self.op.operands)[first:])

    def first_of(self, group: int) -> int:
        """The position of an operand group's first."""
        return sum(integers(self.op.attributes["operandSegmentSizes"])[:group])

    def group(self, group: int) -> list[int]:
        return list(
            itertools.islice(self.numbers(self.first_of(group)), self.first_of(group + 1) - self.first_of(group))
        )

    def mixed(self, first: int, *names: str) -> list[list[int]]:
        """Lists of static numbers, whose gaps the operands from `first` on fill."""
        dynamic, gap = self.numbers(first), ir.ShapedType.get_dynamic_size()
        return [[next(dynamic) if e == gap else e for e in integers(self.op.attributes[name])] for name in names]

    def region(self, first: int) -> list[tuple[int, int, int]]:
        return list(zip(*self.mixed(first, "static_offsets", "static_sizes", "static_strides"), strict=True))

    def result_shape(self, dynamic: Iterator[int]) -> list[int]:
        return [next(dynamic) if size is None else size for size in dims_of(self.op.result.type)]


def zeros_of(of: Any, shape: Sequence[int]) -> np.ndarray:
    width = integer_width(of)
    dtype = bool if width == 1 else np.int64 if width else float if element_name(of) == "f64" else element_of(of).dtype
    return np.broadcast_to(np.zeros((), dtype), shape)


def _empty(step: Step) -> Held:
    shape = step.result_shape(step.numbers(0))
    return Unwritten(zeros_of(step.op.result.type, shape), np.broadcast_to(False, shape))


def _dim(step: Step) -> Held:
    source, axis = step.op.operands[0], next(step.numbers(1))
    size = dims_of(source.type)[axis]
    return np.asarray(shape_of(step.held(source))[axis] if size is None else size)


def _cast(step: Step) -> Held:
    held = step.held(step.op.operands[0])
    of = step.op.result.type
    sizes = zip(dims_of(of), shape_of(held), strict=False)
    if any(size not in (None, own) for size, own in sizes):
        raise UndefinedBehaviourError(f"a tensor of shape {list(shape_of(held))} is cast to {of}")
    return held


def _splat(step: Step) -> Held:
    shape = step.result_shape(step.numbers(1))
    return step.tracer.splat(step.operand(0), shape)


def _from_elements(step: Step) -> Held:
    shape = step.op.result.type.shape
    if not shape:
        return step.operand(0)
    parts = [step.tracer.reshaped(step.operand(each), [1]) for each in range(len(step.op.operands))]
    return step.tracer.reshaped(step.tracer.joined(parts, 0), shape)


def _collapse(step: Step) -> Held:
    shape = shape_of(step.operand(0))
    groups = (integers(each) for each in step.op.attributes["reassociation"])
    return step.tracer.reshaped(step.operand(0), [math.prod(shape[axis] for axis in each) for each in groups])


def _extract_slice(step: Step) -> Held:
    held, region = step.held(step.op.operands[0]), step.region(1)
    sizes = [size for _, size, _ in region]
    # It may drop axes of size 1.
    dynamic = (size for size, own in zip(sizes, integers(step.op.attributes["static_sizes"]), strict=True) if own < 0)
    shape = step.result_shape(dynamic)

    def cut(tensor: Tensor) -> Tensor:
        for axis, (start, size, stride) in enumerate(region):
            tensor = step.tracer.sliced(tensor, axis, start, size, stride)
        return step.tracer.reshaped(tensor, shape)

    if isinstance(held, Unwritten):
        return _unless_written(cut(held.content), known(cut(held.written)))
    return cut(readable(held))


def _unless_written(content: Tensor, written: np.ndarray) -> Held:
    return content if written.all() else Unwritten(content, written)


def _insert(step: Step, region: list[tuple[int, int, int]]) -> Held:
    return inserted(step.tracer, step.held(step.op.operands[1]), step.operand(0), region)


def inserted(tracer: Tracer, whole: Held, part: Tensor, region: list[tuple[int, int, int]]) -> Held:
    """`region` has a start, a size and a stride for each axis."""
    part = tracer.reshaped(part, [size for _, size, _ in region])
    slices = [slice(start, start + (size - 1) * stride + 1, stride) for start, size, stride in region]
    if not isinstance(whole, Unwritten):
        return tracer.inserted(readable(whole), part, slices)
    content, written = tracer.inserted(whole.content, part, slices), whole.written.copy()
    written[*slices] = True
    return _unless_written(content, written)


def _pad(step: Step) -> Held:
    block = step.op.regions[0].blocks[0]
    *body, end = operations_in(block)
    if any(op.name != "arith.constant" for op in body) or end.operands[0] in list(block.arguments):
        raise NotImportableError("a tensor.pad whose value depends on the place")
    inside = {op.result: constant_of(op.attributes["value"], {}) for op in body}
    filler = inside[end.operands[0]] if end.operands[0] in inside else readable(step.held(end.operands[0]))
    tensor = step.operand(0)
    for axis, widths in enumerate(zip(*step.mixed(1, "static_low", "static_high"), strict=True)):
        if min(widths) < 0:
            raise NotImportableError("a negative padding")
        shape = shape_of(tensor)
        shapes = [(*shape[:axis], width, *shape[axis + 1 :]) for width in widths]
        before, after = ([step.tracer.splat(filler, strip)] if strip[axis] else [] for strip in shapes)
        tensor = step.tracer.joined([*before, tensor, *after], axis) if any(widths) else tensor
    return tensor


def _softmax(step: Step) -> Held:
    source = step.tracer.value(step.operand(0))
    return step.tracer.add(ops.SOFTMAX, [source], source.type, axes=(step.op.attributes["dimension"].value,))


def _attention(step: Step) -> Held:
    """Its loops get the letters that the graph's op expects."""
    op = step.op
    maps = [[getattr(e, "position", -1) for e in each.value.results] for each in op.attributes["indexing_maps"]]
    query, key, value, result = (set(maps[each]) for each in (0, 1, 2, -1))
    roles = {"m": query - key - value, "k": query & key - result, "s": key & value - result, "n": value - query - key}
    batch = sorted(result - roles["m"] - roles["n"])
    # Several axes that only the query has, as in grouped heads, are batch axes but for the last.
    *heads, _ = sorted(roles["m"]) or [-1]
    roles["m"] -= set(heads)
    block = op.regions[0].blocks[0]
    is_plain = len(block.operations) == 1 and block.operations[0].operands[0] == block.arguments[0]
    names = {op.attributes[each].name for each in range(len(op.attributes))} - {"indexing_maps"}
    if not is_plain or any(-1 in each for each in maps) or any(len(each) != 1 for each in roles.values()):
        raise NotImportableError("an attention with a score function or indexing maps of this form")
    if names - {"operandSegmentSizes", "lowering_config", "compilation_info"} or len(batch + heads) > len(
        _BATCH_LETTERS
    ):
        raise NotImportableError(f"an attention with {', '.join(sorted(names)) or 'this many axes'}")
    letters = dict(zip(batch + heads, _BATCH_LETTERS, strict=False)) | {min(loops): e for e, loops in roles.items()}
    *given, out = ("".join(letters[loop] for loop in each) for each in maps)
    operands = [step.tracer.value(step.operand(each)) for each in range(len(given))]
    into = TensorType(shape_of(step.held(op.operands[len(given)])), element_of(op.result.type))
    equation = f"{','.join([*given, 'ms'][:5])}->{out}"
    return step.tracer.add(ops.ATTENTION, operands, into, equation=equation)


def _rows(step: Step, table: Tensor, indices: np.ndarray) -> tuple[np.ndarray, ...]:
    """A numpy index for the leading axes of `table` that a gather or scatter picks from."""
    depth = integers(step.op.attributes["dimension_map"])
    if depth != list(range(len(depth))) or len(step.op.operands) != 3:
        raise NotImportableError(f"{step.op.name} with a mask or a permuting dimension map")
    batch_rank = (
        len(dims_of(step.op.operands[0 if "scatter" in step.op.name else 2].type)) - len(shape_of(table)) + len(depth)
    )
    columns = tuple(np.moveaxis(indices, -1, 0)) if indices.ndim > batch_rank else (indices,)
    for column, size in zip(columns, shape_of(table), strict=False):
        if column.min() < 0 or column.max() >= size:
            raise UndefinedBehaviourError(f"an index of {step.op.name} is outside an axis of size {size}")
    return columns


def _gather(step: Step) -> Held:
    table = step.operand(0)
    places = np.arange(math.prod(shape_of(table))).reshape(shape_of(table))[_rows(step, table, known(step.operand(1)))]
    if places.shape != shape_of(step.held(step.op.operands[2])):
        raise NotImportableError("a gather of partial rows")
    return step.tracer.taken(table, places)


def _scatter(step: Step) -> Held:
    rows, table, block = step.operand(0), step.operand(2), step.op.regions[0].blocks[0]
    where = _rows(step, table, known(step.operand(1)))
    if len(block.operations) != 1 or block.operations[0].operands[0] != block.arguments[0]:
        raise NotImportableError("a scatter that combines with the old value")
    if np.unique(np.ravel_multi_index(where, shape_of(table)[: len(where)])).size < where[0].size:
        raise UndefinedBehaviourError("an index of a scatter repeats")
    if shape_of(rows) != (*where[0].shape, *shape_of(table)[len(where) :]):
        raise NotImportableError("a scatter of partial rows")
    return step.tracer.overwritten(table, rows, where)


# These only say where or when a tensor is held.
_TRANSPARENT = ("hal.tensor.import", "hal.tensor.export", "hal.tensor.alias", "tensor.cast")

TENSOR_OPS: dict[str, Callable[[Step], Held]] = {
    **dict.fromkeys(_TRANSPARENT, _cast),
    "tensor.empty": _empty,
    "tensor.dim": _dim,
    "hal.buffer_view.dim": lambda step: np.asarray(shape_of(step.operand(0))[step.op.attributes["index"].value]),
    "tensor.splat": _splat,
    "tensor.from_elements": _from_elements,
    "tensor.extract": lambda step: step.tracer.indexed(step.operand(0), list(map(np.asarray, step.numbers(1)))),
    "tensor.insert": lambda step: _insert(step, [(each, 1, 1) for each in step.numbers(2)]),
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": lambda step: _insert(step, step.region(2)),
    "tensor.collapse_shape": _collapse,
    "tensor.expand_shape": lambda step: step.tracer.reshaped(step.operand(0), step.mixed(1, "static_output_shape")[0]),
    "tensor.reshape": lambda step: step.tracer.reshaped(step.operand(0), known(step.operand(1)).tolist()),
    "tensor.concat": lambda step: step.tracer.joined(
        [step.operand(each) for each in range(len(step.op.operands))], step.op.attributes["dim"].value
    ),
    "tensor.pad": _pad,
    "linalg.softmax": _softmax,
    "iree_linalg_ext.attention": _attention,
    "iree_linalg_ext.gather": _gather,
    "iree_linalg_ext.scatter": _scatter,
}
