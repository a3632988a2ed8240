"""Writes the graph. It moves known tensors at once, and says with the graph's few ops how the others move."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..formats import BOOL, F32, I32, ElementType, FloatFormat, IntType, element_type_of
from ..graph import ops
from ..graph.nodes import TensorType, Value
from ..graph.ops import Op
from ..graph.program import InputSet, Program, assemble
from ..graph.sketch import Sketch
from ..graph.typing_rules import type_error
from .values import NotImportableError, Spread, Tensor, UndefinedBehaviourError, shape_of

# The oracle takes about 100 bytes for each element of its largest tensor.
MAX_ELEMENTS = 1 << 27
MAX_NODES = 200_000


@dataclass(frozen=True)
class Place:
    """The MLIR op that a node comes from."""

    line: int | None
    op: str


@dataclass(frozen=True)
class Settling:
    """Computes values during the import, which then holds for these floats alone."""

    result_of: Callable[[Program, InputSet], np.ndarray | None]
    """A program's one result, or None if that is not certain."""
    takes_floats: bool = False


def as_known(array: np.ndarray) -> np.ndarray:
    return array.astype(np.int64) if isinstance(element_type_of(array), IntType) else array


def require_size(shape: Sequence[int]) -> None:
    if not 0 < math.prod(shape) <= MAX_ELEMENTS:
        raise NotImportableError(f"a tensor of {math.prod(shape):,} elements (it takes 1 to {MAX_ELEMENTS:,})")


class Tracer(Sketch):
    def __init__(self, settling: Settling | None = None) -> None:
        super().__init__()
        self._settling = settling
        self.arguments: dict[Value, np.ndarray] = {}
        self.arrays: dict[Value, np.ndarray] = {}
        """The inputs that stand for known tensors."""
        self.places: dict[Value, Place] = {}
        self.place = Place(None, "")

    def add(self, op: Op, operands: Sequence[Value], result: TensorType, **attributes: Any) -> Value:
        require_size(result.sized({}))
        if len(self.nodes) >= MAX_NODES:
            raise NotImportableError(f"room for more than {MAX_NODES:,} ops, with loops unrolled")
        value = super().add(op, operands, result, **attributes)
        if type_error(self.nodes[-1]):
            self.nodes.pop()
            types = dict.fromkeys(operand.element.name for operand in operands)
            raise NotImportableError(f"{self.place.op} on {' and '.join(types)}")
        self.places[value] = self.place
        return value

    def value(self, tensor: Tensor, integer: ElementType = I32) -> Value:
        """A known tensor becomes a constant, or an input that holds each of its distinct rows once."""
        if isinstance(tensor, Value):
            return tensor
        require_size(tensor.shape)
        repeated = tuple(axis for axis, stride in enumerate(tensor.strides) if stride == 0)
        core = tensor[*(0 if axis in repeated else slice(None) for axis in range(tensor.ndim)), ...]
        if core.dtype == np.float64:
            raise NotImportableError("the type f64")
        if core.dtype == np.int64:
            if not np.array_equal(integer.cast(core), core):
                raise NotImportableError("an integer this large")
            core = integer.cast(core)
        element = element_type_of(core)
        if core.size == 1:
            bits = int(element.to_bits(core.reshape(())))
            return self.add(ops.CONSTANT, [], TensorType(tensor.shape, element), bits=bits)
        self.arrays[given := self.input(TensorType(core.shape, element))] = core
        return self.broadcast(given, tensor.shape, *repeated)

    def settled(self, tensor: Tensor) -> Tensor:
        """As a known tensor, if it can be."""
        settling = self._settling
        if not (settling and isinstance(tensor, Value)):
            return tensor
        if isinstance(tensor.element, FloatFormat) and not settling.takes_floats:
            return tensor
        program, given = assemble(self.nodes, [tensor]), self.arguments | self.arrays
        result = settling.result_of(program, tuple(given[value] for value in program.inputs))
        return tensor if result is None else as_known(np.asarray(result))

    def transposed(self, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        if not isinstance(tensor, Value):
            return tensor.transpose(axes)
        return tensor if list(axes) == sorted(axes) else self.transpose(tensor, axes)

    def spread_over(self, spread: Spread, loops: Sequence[int], sizes: Sequence[int]) -> Tensor:
        """With one axis for each of `loops`, in their order. `sizes` has the size of every loop."""
        tensor = self.transposed(spread.tensor, [spread.loops.index(each) for each in loops if each in spread.loops])
        new = tuple(axis for axis, loop in enumerate(loops) if loop not in spread.loops)
        shape = tuple(sizes[each] for each in loops)
        if isinstance(tensor, Value):
            return self.broadcast(tensor, shape, *new)
        return np.broadcast_to(np.expand_dims(tensor, new), shape)

    def splat(self, scalar: Tensor, shape: Sequence[int]) -> Tensor:
        return self.spread_over(Spread(scalar), range(len(shape)), shape)

    def reshaped(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        own = list(shape_of(tensor))
        if math.prod(own) != math.prod(shape):
            raise UndefinedBehaviourError(f"a tensor of shape {own} is reshaped to {list(shape)}")
        if not isinstance(tensor, Value):
            return tensor.reshape(shape)
        if own and not shape:
            return self.taken(tensor, np.zeros((), np.int64))
        if not own:
            return self.broadcast(tensor, tuple(shape), *range(len(shape)))
        # From the left, axes are joined until they hold the next size, which is then split off.
        for axis, size in enumerate(shape):
            is_last = axis == len(shape) - 1
            while len(own) > axis + 1 and (own[axis] % size or is_last):
                own[axis : axis + 2] = [own[axis] * own[axis + 1]]
                tensor = self.add(ops.RESHAPE, [tensor], TensorType(tuple(own), tensor.element), axes=(axis,))
            if not is_last and (own[axis] != size or len(own) == axis + 1):
                own[axis : axis + 1] = [size, own[axis] // size]
                tensor = self.add(ops.RESHAPE, [tensor], TensorType(tuple(own), tensor.element), axes=(axis,))
        return tensor

    def sliced(self, tensor: Tensor, axis: int, start: int, size: int, step: int = 1) -> Tensor:
        shape = shape_of(tensor)
        last = start + (size - 1) * step
        if size < 1 or step < 1:
            raise NotImportableError("a slice that is empty or runs backwards")
        if start < 0 or last >= shape[axis]:
            raise UndefinedBehaviourError(f"a slice reaches from {start} to {last} on an axis of size {shape[axis]}")
        if not isinstance(tensor, Value):
            return tensor[*[slice(None)] * axis, start : last + 1 : step]
        return tensor if size == shape[axis] else self.slice(tensor, axis, start, size, step)

    def joined(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        arrays = [part for part in parts if isinstance(part, np.ndarray)]
        if len(arrays) == len(parts):
            return np.concatenate(arrays, axis)
        whole, *others = map(self.value, parts)
        for other in others:
            whole = self.concat(whole, other, axis)
        return whole

    def inserted(self, whole: Tensor, part: Tensor, region: Sequence[slice]) -> Tensor:
        shape = shape_of(whole)
        if any(each.start < 0 or each.stop > size for each, size in zip(region, shape, strict=True)):
            raise UndefinedBehaviourError(f"a slice is inserted beyond the bounds of {list(shape)}")
        axes = [axis for axis, size in enumerate(shape_of(part)) if size != shape[axis]]
        if not axes:
            return part
        if len(axes) == 1 and region[axes[0]].step == 1 and Value in (type(whole), type(part)):
            values = [self.value(whole), self.value(part)]
            return self.add(ops.INSERT, values, values[0].type, axes=tuple(axes), start=region[axes[0]].start)
        return self.overwritten(whole, part, tuple(region))

    def overwritten(self, whole: Tensor, part: Tensor, where: Any) -> Tensor:
        """`where` is a numpy index."""
        shape = shape_of(whole)
        require_size(shape)
        places = np.arange(math.prod(shape)).reshape(shape)
        places[where] = places.size + np.arange(math.prod(shape_of(part))).reshape(shape_of(part))
        return self.taken(self.joined([self._flat(whole), self._flat(part)], 0), places)

    def indexed(self, tensor: Tensor, indices: Sequence[np.ndarray]) -> Tensor:
        """`indices` has an array for each axis. They broadcast to the result's shape."""
        shape = shape_of(tensor)
        require_size(np.broadcast_shapes(*(np.shape(each) for each in indices)))
        for each, size in zip(indices, shape, strict=True):
            if (outside := np.extract((each < 0) | (each >= size), each)).size:
                raise UndefinedBehaviourError(f"the index {outside[0]} is outside an axis of size {size}")
        if not isinstance(tensor, Value):
            return tensor[*indices, ...]
        return self.taken(tensor, np.asarray(np.ravel_multi_index(tuple(indices), shape))) if shape else tensor

    def taken(self, tensor: Tensor, places: np.ndarray) -> Tensor:
        """The elements at these places in row-major order."""
        flat = self._flat(tensor)
        if not isinstance(flat, Value):
            return flat[places, ...]
        if flat.element is BOOL:
            return self.is_set(self.value(self.taken(self.as_number(flat), places)))
        indices = self.value(places.ravel() if places.ndim else places)
        return self.reshaped(self.gather(flat, indices), places.shape)

    def argmax(self, values: Value, axis: int) -> Tensor:
        return self.settled(self.add(ops.ARGMAX, [values], values.type.resized(axis).with_element(I32), axes=(axis,)))

    def as_number(self, flags: Value, element: ElementType = F32, true: float = 1) -> Value:
        """The graph has no logic, so booleans go through floats."""
        of = flags.type.with_element(element)
        return self.select(flags, self.constant(of, true), self.constant(of, 0))

    def is_set(self, number: Value) -> Value:
        return self.compare("one", number, self.constant(number.type, 0))

    def _flat(self, tensor: Tensor) -> Tensor:
        return self.reshaped(tensor, [math.prod(shape_of(tensor))])
