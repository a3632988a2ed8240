"""The machine state: a group of waves that share a program counter.

A register is a uint32 array that broadcasts to [waves, lanes], or to [waves, 1] if it is scalar. An axis has length 1
while the value is known to be the same along it. Arrays are replaced and never changed, so registers can share them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .floats import Mode
from .instruction import EXEC, FIRST_VGPR
from .memory import POISON

if TYPE_CHECKING:
    from .hazards.scoreboard import Scoreboard
    from .spaces import Spaces

LANE_IDS = {width: np.arange(width, dtype=np.uint32)[None] for width in (32, 64)}
"""By the size of a wave."""
_EVERY_LANE = {width: np.ones((1, width), bool) for width in LANE_IDS}


def uniform(number: int) -> np.ndarray:
    return np.array([[number & 0xFFFFFFFF]], np.uint32)


_POISONED = uniform(POISON * 0x01010101)


class Registers(dict[int, np.ndarray]):
    """By operand code."""

    def __missing__(self, code: int) -> np.ndarray:
        return _POISONED


@dataclass(slots=True, eq=False)
class Waves:
    spaces: "Spaces"
    ids: np.ndarray
    """[waves, 1]: each wave's number in its batch."""
    registers: Registers
    mode: Mode
    pc: int
    """While a step runs, the address of the instruction after it."""
    width: int = 64
    """How many lanes each has."""
    scoreboard: "Scoreboard | None" = None
    """None in a run that is not checked."""
    laps: int = 0
    """How many backward branches they have taken."""
    active: np.ndarray | None = field(default=None, init=False)
    """EXEC as booleans, or None if every lane is on."""
    flushed: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)
    """By register: what it held when it was last read as an f32 without subnormals, and that f32."""

    def __post_init__(self) -> None:
        self.note_exec()

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lanes(self) -> np.ndarray:
        return _EVERY_LANE[self.width] if self.active is None else self.active

    def note_exec(self) -> None:
        """To be called after each write of EXEC."""
        lanes = self.mask(EXEC)
        self.active = None if b"\0" not in lanes.tobytes() else lanes

    def mask(self, code: int) -> np.ndarray:
        return unpack_lanes(self.registers[code], self.registers[code + 1] if self.width == 64 else None)

    def set_mask(self, code: int, lanes: np.ndarray) -> None:
        """Lanes that are off get 0."""
        words = np.packbits(lanes & self.lanes, axis=1, bitorder="little").view(np.uint32)
        self.registers[code] = words[:, :1]
        if self.width == 64:
            self.registers[code + 1] = words[:, 1:]
        if code == EXEC:
            self.note_exec()

    def write(self, code: int, bits: np.ndarray) -> None:
        """Writes the lanes of a vector register that are on."""
        self.registers[code] = bits if self.active is None else np.where(self.active, bits, self.registers[code])

    def spread(self, value: np.ndarray) -> np.ndarray:
        """The same value with the shape [waves, lanes]."""
        shape = (len(self.ids), self.width)
        if value.shape == shape:
            return value
        result = np.empty(shape, value.dtype)
        result[...] = value
        return result

    def only(self, chosen: np.ndarray) -> "Waves":
        """A new group of the waves at these positions."""
        registers = Registers(
            (code, value if len(value) == 1 else value.take(chosen, 0)) for code, value in self.registers.items()
        )
        scoreboard = self.scoreboard and self.scoreboard.split()
        return replace(self, ids=self.ids.take(chosen, 0), registers=registers, scoreboard=scoreboard)

    def joined(self, other: "Waves") -> "Waves":
        registers, count = Registers(), len(self)
        for code in self.registers.keys() | other.registers.keys():
            mine, theirs = self.registers[code], other.registers[code]
            if len(mine) == len(theirs) == 1 and (mine is theirs or mine.tobytes() == theirs.tobytes()):
                registers[code] = mine
            else:
                registers[code] = np.empty((count + len(other), self.width if code >= FIRST_VGPR else 1), np.uint32)
                registers[code][:count], registers[code][count:] = mine, theirs
        ids = np.concatenate([self.ids, other.ids])
        scoreboard = self.scoreboard and other.scoreboard and self.scoreboard.joined(self, other.scoreboard, other)
        return replace(self, ids=ids, registers=registers, scoreboard=scoreboard, laps=max(self.laps, other.laps))


def unpack_lanes(low: np.ndarray, high: np.ndarray | None) -> np.ndarray:
    if high is None:
        words = np.ascontiguousarray(low)
    else:
        words = np.empty((max(len(low), len(high)), 2), np.uint32)
        words[:, :1], words[:, 1:] = low, high
    return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").view(bool)


class Stop(Enum):
    BARRIER = auto()
    END = auto()


class Jump(NamedTuple):
    target: int
    taken: np.ndarray | None = None
    """[waves, 1] or [1, 1]: not zero for the waves that go. None if all do."""


Step = Callable[[Waves], Stop | Jump | None]
