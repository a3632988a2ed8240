"""Loads, stores and atomics through buffer descriptors and through global, scratch and flat addresses.

The four encodings share their meanings, and differ in how they find their addresses. Scalar loads are here too.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import floats
from ..chips import ALL_CHIPS, ONLY_GFX90A, Chip
from ..encodings import Encoding
from ..instruction import M0, TYPES, Instruction, Meaning, Operand, Trait
from ..operands import Reader, join_words, scalar_writer, value_reader
from ..spaces import LDS_APERTURE, SCRATCH_APERTURE, Active, Space
from ..waves import LANE_IDS, Step, Waves, uniform
from . import transfers
from .control import no_effect
from .transfers import Atomic, Shape, Update, words_of

GLOBAL, SCRATCH, MUBUF = Encoding.GLOBAL, Encoding.SCRATCH, Encoding.MUBUF
_ZERO = uniform(0)
_ADD_TID = 1 << 23
# RDNA's descriptors choose their range check in bits 28 and 29: only that there is a buffer, or that of CDNA.
_UNLESS_EMPTY, _BY_OFFSET = 2, 3
_UNLIMITED = 1 << 40


class _Target(NamedTuple):
    space: Space
    addresses: np.ndarray
    room: np.ndarray | None = None
    """How many bytes each lane has before the end of its buffer, unless all have enough."""


_Locate = Callable[[Waves], _Target]


def _or_zero(operand: Operand | None) -> Reader:
    return value_reader(operand) if operand else lambda waves: _ZERO


def _locate_flat(instruction: Instruction) -> _Locate:
    address, encoding = instruction.address, instruction.opcode.encoding
    vector, base = _or_zero(address.vector), _or_zero(address.base)

    def locate(waves: Waves) -> _Target:
        spaces, addresses = waves.spaces, vector(waves).astype(np.int64)
        if address.base:
            addresses = addresses + base(waves).astype(np.int64)
        if address.offset:
            addresses = addresses + address.offset
        if encoding is GLOBAL:
            return _Target(spaces.memory, addresses)
        if encoding is SCRATCH:
            return _Target(spaces.scratch, addresses & 0xFFFFFFFF)
        for aperture, space in ((LDS_APERTURE, spaces.lds), (SCRATCH_APERTURE, spaces.scratch)):
            if ((inside := addresses >> 32 == aperture >> 32) & waves.lanes).any():
                if (~inside & waves.lanes).any():
                    raise instruction.unknown("lanes in different address spaces")
                return _Target(space, addresses & 0xFFFFFFFF)
        return _Target(spaces.memory, addresses)

    return locate


def _locate_in_buffer(instruction: Instruction, size: int) -> _Locate:
    """The offset wraps at 32 bits, which LLVM's folding of constants into it relies on."""
    address = instruction.address
    assert address.base
    descriptor, vector, scalar = address.base, _or_zero(address.vector), _or_zero(address.scalar_offset)
    known: dict[bytes, tuple[np.ndarray, np.ndarray, bool]] = {}

    def parse(
        low: np.ndarray, high: np.ndarray, length: np.ndarray, flags: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        is_scratch = bool((flags & _ADD_TID).all())
        if not is_scratch and ((high >> 16) | (flags & _ADD_TID)).any():
            raise instruction.unknown("a stride or swizzling")
        length = length.astype(np.int64)
        if instruction.chip.is_rdna:
            if ((check := flags >> 28 & 3) < _UNLESS_EMPTY).any() or is_scratch:
                raise instruction.unknown("a structured buffer")
            length = np.where((check == _BY_OFFSET) | (length == 0), length, _UNLIMITED)
        return join_words(low, high & 0xFFFF).astype(np.int64), length, is_scratch

    def locate(waves: Waves) -> _Target:
        words = words_of(waves, descriptor)
        # In a loop the descriptor is nearly always that of the last time.
        if (key := b"|".join(word.tobytes() for word in words)) not in known:
            known.clear()
            known[key] = parse(*words)
        base, length, is_scratch = known[key]
        offsets = (vector(waves) + address.offset if address.offset else vector(waves)).astype(np.int64)
        skipped = scalar(waves)
        if is_scratch:
            # The scalar offset counts the bytes of all 64 lanes.
            return _Target(waves.spaces.scratch, (offsets + (base + skipped) // 64) & 0xFFFFFFFF)
        room = length - offsets
        if np.count_nonzero(skipped):
            # It counts in the range check and does not wrap, as measured on gfx950: rocm-systems PR 10928.
            base, room = base + skipped, room - skipped
        return _Target(waves.spaces.memory, base + offsets, None if room.min() >= size else room)

    return locate


def _locator(instruction: Instruction, size: int) -> _Locate:
    return _locate_in_buffer(instruction, size) if instruction.opcode.encoding is MUBUF else _locate_flat(instruction)


def _pieces(waves: Waves, target: _Target, size: int) -> Iterator[tuple[int, int, Active]]:
    """The start, size and lanes of each access to make. A buffer's range is checked for each word."""
    room = target.room
    if room is None:
        yield 0, size, waves.active
    elif size <= 4 or not ((room >= 4) & (room < size)).any():
        yield 0, size, waves.lanes & (room >= size)
    else:
        yield from ((start, 4, waves.lanes & (room >= start + 4)) for start in range(0, size, 4))


def _load(waves: Waves, target: _Target, size: int) -> list[np.ndarray]:
    if target.room is None:
        return target.space.load(waves, target.addresses, waves.active, size)
    words = []
    for start, length, active in _pieces(waves, target, size):
        assert active is not None
        words += [
            np.where(active, each, 0) for each in target.space.load(waves, target.addresses + start, active, length)
        ]
    return words


def _bind_load(shape: Shape, instruction: Instruction) -> Step:
    locate = _locator(instruction, shape.size)
    if not instruction.to_lds:
        return lambda waves: shape.to_registers(waves, instruction.results[0], _load(waves, locate(waves), shape.size))
    if shape.size not in (4, 12, 16):
        raise instruction.unknown("lds")
    places = LANE_IDS[instruction.lanes] * (4 if shape.size == 4 else 16) + np.int64(instruction.address.offset)

    def load_to_lds(waves: Waves) -> None:
        # Hardware drops a write past the end. Triton masks a whole wave by an address that no LDS has.
        starts = waves.registers[M0] & 0x3FFFF
        is_meant = starts < instruction.chip.architecture.lds_bytes
        active, words = (
            waves.active if is_meant.all() else waves.lanes & is_meant,
            _load(waves, locate(waves), shape.size),
        )
        waves.spaces.lds.store(waves, (places + starts) & 0x3FFFF, active, shape.size, words)

    return load_to_lds


def _bind_transposed(instruction: Instruction) -> Step:
    locate = _locate_flat(instruction)

    def step(waves: Waves) -> None:
        if waves.active is not None:
            raise instruction.unknown("lanes that are off")
        columns = transfers.transposed(waves, _load(waves, locate(waves), 16), 2, 8)
        Shape(16).to_registers(waves, instruction.results[0], columns)

    return step


def _bind_store(shape: Shape, instruction: Instruction) -> Step:
    if instruction.to_lds:
        raise instruction.unknown("lds")
    locate = _locator(instruction, shape.size)

    def step(waves: Waves) -> None:
        target, words = locate(waves), shape.from_registers(waves, instruction.sources[0])
        for start, length, active in _pieces(waves, target, shape.size):
            part = words if length == shape.size else [words[start // 4]]
            target.space.store(waves, target.addresses + start if start else target.addresses, active, length, part)

    return step


def _bind_atomic(atomic: Atomic, instruction: Instruction) -> Step:
    locate = _locator(instruction, atomic.size)

    def step(waves: Waves) -> None:
        target = locate(waves)
        active = waves.active if target.room is None else waves.lanes & (target.room >= atomic.size)
        atomic.apply(waves, instruction, target.space, target.addresses, active)

    return step


def _bind_scalar_load(shape: Shape, instruction: Instruction) -> Step:
    address, result = instruction.address, instruction.results[0]
    base, scalar, alignment = _or_zero(address.base), _or_zero(address.scalar_offset), min(shape.size, 4)
    writers = [scalar_writer(Operand(result.code + at, TYPES["u32"])) for at in range(result.type.registers)]

    def step(waves: Waves) -> None:
        addresses = (base(waves).astype(np.int64) + scalar(waves) + address.offset) & -alignment
        for write, word in zip(writers, waves.spaces.memory.load(waves, addresses, None, shape.size), strict=True):
            write(waves, word.astype(f"i{shape.size}") if shape.is_signed else word)

    return step


_INTEGER_ATOMICS: tuple[tuple[str, str, Update], ...] = (
    ("swap", "u", lambda old, data: data),
    ("cmpswap", "u", lambda old, data, expected: np.where(old == expected, data, old)),
    ("add", "u", np.add),
    ("sub", "u", np.subtract),
    ("smin", "i", np.minimum),
    ("umin", "u", np.minimum),
    ("smax", "i", np.maximum),
    ("umax", "u", np.maximum),
    ("and", "u", np.bitwise_and),
    ("or", "u", np.bitwise_or),
    ("xor", "u", np.bitwise_xor),
    ("inc", "u", transfers.increment),
    ("dec", "u", transfers.decrement),
)
_FLUSHING_ADD = Atomic("f4", lambda old, data: floats.flush(floats.flush(old) + floats.flush(data)))


def _atomic(name: str, atomic: Atomic, chips: tuple[Chip, ...] = ALL_CHIPS) -> Meaning:
    bits = 8 * atomic.size
    signature = f"b{bits}: b{2 * bits if name.startswith('cmpswap') else bits}"
    return Meaning(f"vmem_atomic_{name}", signature, partial(_bind_atomic, atomic), Trait.ATOMIC, chips)


def _rows() -> Iterator[Meaning]:
    """A chip has opcodes for only some of these."""
    for _, name, shape, chips in transfers.LOADS:
        yield Meaning(f"vmem_load_{name}", f"{shape.type}:", partial(_bind_load, shape), chips=chips)
        yield Meaning(f"vmem_load_lds_{name}", ":", partial(_bind_load, shape), Trait.TO_LDS, chips)
    for _, name, shape in transfers.STORES:
        yield Meaning(f"vmem_store_{name}", f": {shape.type}", partial(_bind_store, shape))
    for name, kind, update in _INTEGER_ATOMICS:
        yield _atomic(name, Atomic(f"{kind}4", update))
        yield _atomic(f"{name}_x2", Atomic(f"{kind}8", update))
    wide = ((f"dwordx{count}", Shape(4 * count)) for count in (8, 16))
    for name, shape in (*(row[1:3] for row in transfers.LOADS if row[2].half is None), *wide):
        yield Meaning(f"s_load_{name}", f"{shape.type}: u64", partial(_bind_scalar_load, shape))
        yield Meaning(f"s_buffer_load_{name}", f"{shape.type}: b128", None)


ROWS = [
    *_rows(),
    _atomic("add_f32", _FLUSHING_ADD, ONLY_GFX90A),
    _atomic("add_f32", transfers.ADD_F32, tuple(chip for chip in ALL_CHIPS if chip not in ONLY_GFX90A)),
    _atomic("add_f64", Atomic("f8", np.add)),
    _atomic("pk_add_f16", transfers.ADD_F16_PAIRS),
    _atomic("pk_add_bf16", transfers.ADD_BF16_PAIRS),
    Meaning("vmem_load_tr_b128", "b128:", _bind_transposed, lanes=32),
    Meaning("vmem_load_tr_b64", "b64:", None, lanes=32),
    *(
        Meaning(name, ":", no_effect, Trait.NO_ADDRESS)
        for name in ("s_dcache_inv", "s_dcache_wb", "vmem_inv", "vmem_wb")
    ),
]
