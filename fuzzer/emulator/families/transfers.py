"""What loads, stores and atomics do once they have their addresses, in any address space."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .. import floats
from ..chips import ALL_CHIPS, CDNA, RDNA
from ..instruction import Instruction, Operand
from ..operands import U32, join_words, split_words
from ..spaces import Active, Space
from ..waves import Waves

Update = Callable[..., np.ndarray]
"""Takes the value in memory and the instruction's data, and gives the new value."""


@dataclass(frozen=True)
class Shape:
    """How bytes in memory map to registers."""

    size: int
    is_signed: bool = False
    half: int | None = None
    """For the `d16` forms: the half of the register that is used."""
    keeps_other_half: bool = False
    """With SRAM ECC, which CDNA has, a load clears it."""

    @property
    def type(self) -> str:
        return f"b{32 * max(1, self.size // 4)}"

    def to_registers(self, waves: Waves, result: Operand, words: list[np.ndarray]) -> None:
        if self.is_signed:
            words = [words[0].astype(f"i{self.size}").astype(U32)]
        if self.half is not None:
            other = waves.registers[result.code] & 0xFFFF0000 >> 16 * self.half if self.keeps_other_half else 0
            words = [(words[0] & 0xFFFF) << 16 * self.half | other]
        for index, word in enumerate(words):
            waves.write(result.code + index, word)

    def from_registers(self, waves: Waves, source: Operand) -> list[np.ndarray]:
        words = words_of(waves, source)
        return [words[0] >> 16] if self.half else words


# LDS and vector memory make the same accesses. A row has the name in LDS, then that in vector memory.
_WHOLE = (("b32", "dword", Shape(4)), *((f"b{32 * n}", f"dwordx{n}", Shape(4 * n)) for n in (2, 3, 4)))
_NARROW = (
    ("u8", "ubyte", Shape(1)),
    ("i8", "sbyte", Shape(1, is_signed=True)),
    ("u16", "ushort", Shape(2)),
    ("i16", "sshort", Shape(2, is_signed=True)),
)
LOADS = (
    *((*row, ALL_CHIPS) for row in (*_NARROW, *_WHOLE)),
    *(
        (in_lds + end, name.replace("ushort", "short") + end, replace(shape, half=half, keeps_other_half=keeps), chips)
        for in_lds, name, shape in _NARROW[:3]
        for half, end in enumerate(("_d16", "_d16_hi"))
        for keeps, chips in ((False, CDNA), (True, RDNA))
    ),
)
STORES = (
    ("b8", "byte", Shape(1)),
    ("b8_d16_hi", "byte_d16_hi", Shape(1, half=1)),
    ("b16", "short", Shape(2)),
    ("b16_d16_hi", "short_d16_hi", Shape(2, half=1)),
    *_WHOLE,
)


def transposed(waves: Waves, words: list[np.ndarray], size: int, lanes: int) -> list[np.ndarray]:
    """So many lanes have loaded a matrix with as many columns, by rows, and each gets one column."""
    loaded = np.stack([waves.spread(word) for word in words], -1).view(f"u{size}")
    columns = loaded.reshape(len(waves), waves.width // lanes, -1, lanes).swapaxes(2, 3)
    return list(np.moveaxis(np.ascontiguousarray(columns).view(U32).reshape(len(waves), waves.width, -1), 2, 0))


def words_of(waves: Waves, operand: Operand) -> list[np.ndarray]:
    return [waves.registers[operand.code + index] for index in range(operand.type.registers)]


@dataclass(frozen=True)
class Atomic:
    dtype: str
    update: Update

    @property
    def size(self) -> int:
        return np.dtype(self.dtype).itemsize

    def apply(
        self, waves: Waves, instruction: Instruction, space: Space, addresses: np.ndarray, active: Active
    ) -> None:
        """Lanes take their turns in order. The instruction's result, if it has one, gets what each lane found."""
        on = waves.spread(waves.lanes if active is None else active)
        positions = waves.spread(space.positions(waves, addresses, active, self.size, "store"))
        space.observer.updating(space, waves, positions, active, self.size)
        positions = positions[on]
        words = [word for source in instruction.sources for word in words_of(waves, source)]
        values = words if self.size == 4 else [join_words(*words[at : at + 2]) for at in range(0, len(words), 2)]
        data = [waves.spread(value)[on].view(self.dtype) for value in values]
        items, found = space.items(self.size), np.empty(len(positions), self.dtype)

        # A round serves one lane for each address.
        order = np.argsort(positions, kind="stable")
        rounds = np.arange(len(order)) - np.searchsorted(positions[order], positions[order])
        queue = order[np.argsort(rounds, kind="stable")]
        for lanes in np.split(queue, np.cumsum(np.bincount(rounds))[:-1]):
            found[lanes] = items[positions[lanes]].view(self.dtype)
            items[positions[lanes]] = self.update(found[lanes], *(value[lanes] for value in data)).view(items.dtype)

        for result in instruction.results:
            old = np.zeros(on.shape, f"u{self.size}")
            old[on] = found.view(old.dtype)
            Shape(self.size).to_registers(waves, result, [old] if self.size == 4 else list(split_words(old)))


def _add_f16_pairs(old: np.ndarray, data: np.ndarray) -> np.ndarray:
    return (old.view(np.float16) + data.view(np.float16)).view(U32)


def _add_bf16_pairs(old: np.ndarray, data: np.ndarray) -> np.ndarray:
    total = floats.from_bf16(old.view(np.uint16)) + floats.from_bf16(data.view(np.uint16))
    return floats.to_bf16(total).astype(np.uint16).view(U32)


ADD_F32 = Atomic("f4", np.add)
ADD_F16_PAIRS = Atomic("u4", _add_f16_pairs)
ADD_BF16_PAIRS = Atomic("u4", _add_bf16_pairs)


def increment(old: np.ndarray, limit: np.ndarray) -> np.ndarray:
    return np.where(old >= limit, 0, old + 1)


def decrement(old: np.ndarray, limit: np.ndarray) -> np.ndarray:
    return np.where((old == 0) | (old > limit), limit, old - 1)
