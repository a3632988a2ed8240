"""Loads, stores and atomics in LDS."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..instruction import Instruction, Meaning, Trait
from ..operands import Reader, word_reader
from ..waves import Step, Waves
from . import transfers
from .transfers import Atomic, Shape, Update


def _address(instruction: Instruction, offset: int) -> Reader:
    assert instruction.address.vector
    read = word_reader(instruction.address.vector)
    return lambda waves: (read(waves) + offset).astype(np.int64)


def _addresses(instruction: Instruction, stride: int | None) -> list[Reader]:
    """With a stride there are two offsets of 8 bits, which count in strides."""
    offset = instruction.address.offset
    offsets = [offset] if stride is None else [(offset & 0xFF) * stride, (offset >> 8) * stride]
    return [_address(instruction, each) for each in offsets]


def _bind_read(shape: Shape, stride: int | None, instruction: Instruction) -> Step:
    addresses = _addresses(instruction, stride)

    def step(waves: Waves) -> None:
        parts = [waves.spaces.lds.load(waves, each(waves), waves.active, shape.size) for each in addresses]
        shape.to_registers(waves, instruction.results[0], [word for part in parts for word in part])

    return step


def _bind_write(shape: Shape, stride: int | None, instruction: Instruction) -> Step:
    parts = list(zip(_addresses(instruction, stride), instruction.sources, strict=True))

    def step(waves: Waves) -> None:
        for address, source in parts:
            waves.spaces.lds.store(waves, address(waves), waves.active, shape.size, shape.from_registers(waves, source))

    return step


def _bind_transposed(size: int, instruction: Instruction) -> Step:
    address = _address(instruction, instruction.address.offset)

    def step(waves: Waves) -> None:
        if waves.active is not None:
            raise instruction.unknown("lanes that are off")
        loaded = waves.spaces.lds.load(waves, address(waves), None, 8)
        Shape(8).to_registers(waves, instruction.results[0], transfers.transposed(waves, loaded, size, 16))

    return step


def _bind_atomic(atomic: Atomic, instruction: Instruction) -> Step:
    address = _address(instruction, instruction.address.offset)
    return lambda waves: atomic.apply(waves, instruction, waves.spaces.lds, address(waves), waves.active)


def _one_address_rows() -> Iterator[Meaning]:
    for name, _, shape, chips in transfers.LOADS:
        yield Meaning(f"ds_read_{name}", f"{shape.type}:", partial(_bind_read, shape, None), chips=chips)
    for name, _, shape in transfers.STORES:
        yield Meaning(f"ds_write_{name}", f": {shape.type}", partial(_bind_write, shape, None))


def _two_address_rows() -> Iterator[Meaning]:
    for shape in (Shape(4), Shape(8)):
        for infix, stride in (("2", shape.size), ("2st64", 64 * shape.size)):
            of, traits = shape.type, Trait.TWO_OFFSETS
            yield Meaning(f"ds_read{infix}_{of}", f"b{16 * shape.size}:", partial(_bind_read, shape, stride), traits)
            yield Meaning(f"ds_write{infix}_{of}", f": {of} {of}", partial(_bind_write, shape, stride), traits)


def _atomic(name: str, of: str, atomic: Atomic) -> Iterator[Meaning]:
    word, bind = f"b{8 * atomic.size}", partial(_bind_atomic, atomic)
    sources = f"{word} {word}" if name.startswith("cmp") else word
    yield Meaning(f"ds_{name}_{of}", f": {sources}", bind)
    yield Meaning(f"ds_{name}_rtn_{of}", f"{word}: {sources}", bind)


_INTEGER_ATOMICS: tuple[tuple[str, str, Update], ...] = (
    ("add", "u", np.add),
    ("sub", "u", np.subtract),
    ("rsub", "u", lambda old, data: data - old),
    ("inc", "u", transfers.increment),
    ("dec", "u", transfers.decrement),
    ("min", "iu", np.minimum),
    ("max", "iu", np.maximum),
    ("and", "b", np.bitwise_and),
    ("or", "b", np.bitwise_or),
    ("xor", "b", np.bitwise_xor),
    ("wrxchg", "b", lambda old, data: data),
    ("cmpst", "b", lambda old, expected, data: np.where(old == expected, data, old)),
    ("cmpstore", "b", lambda old, data, expected: np.where(old == expected, data, old)),
)


def _integer_atomics() -> Iterator[Meaning]:
    for (name, kinds, update), size in itertools.product(_INTEGER_ATOMICS, (4, 8)):
        for kind in kinds:
            yield from _atomic(name, f"{kind}{8 * size}", Atomic(f"{kind.replace('b', 'u')}{size}", update))


ROWS = [
    *_one_address_rows(),
    *_two_address_rows(),
    Meaning("ds_read_b64_tr_b4", "b64:", None),
    Meaning("ds_read_b96_tr_b6", "b96:", None),
    Meaning("ds_read_b64_tr_b8", "b64:", partial(_bind_transposed, 1)),
    Meaning("ds_read_b64_tr_b16", "b64:", partial(_bind_transposed, 2)),
    *_integer_atomics(),
    *_atomic("add", "f32", transfers.ADD_F32),
    *_atomic("pk_add", "f16", transfers.ADD_F16_PAIRS),
    *_atomic("pk_add", "bf16", transfers.ADD_BF16_PAIRS),
    Meaning("ds_min_f32", ": b32", None),
    Meaning("ds_max_f32", ": b32", None),
]
