"""Records what launches execute, to tell afterwards which instructions made a byte of memory."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from .code_object import CodeObject
from .decoder import instruction_at
from .hazards.effects import REGISTERS, Effects
from .listing import format_instruction
from .scheduler import Monitor
from .spaces import Active, Observer, Space
from .waves import Jump, Step, Stop, Waves

_INSTRUCTIONS_SHOWN = 16


@dataclass(frozen=True, eq=False)
class _Executed:
    code: CodeObject
    pc: int
    effects: Effects
    batch: int
    waves: np.ndarray


@dataclass(frozen=True, eq=False)
class _Store:
    number: int
    """Of the executed instructions."""
    positions: np.ndarray
    waves: np.ndarray
    size: int


@dataclass(eq=False)
class Recorder(Monitor, Observer):
    """It takes the place of the checks for hazards, also as the waves' scoreboard."""

    code: CodeObject | None = None
    """Of the launch that runs."""
    watched: int = (1 << REGISTERS + 1) - 1
    _batch: int = 0
    _executed: list[_Executed] = field(default_factory=list)
    _stores: list[_Store] = field(default_factory=list)

    def start(self, waves: Waves, first_wave: int) -> None:
        self._batch += 1
        waves.spaces.memory.observer, waves.scoreboard = self, cast(Any, self)

    def split(self) -> "Recorder":
        return self

    def joined(self, *_groups: object) -> "Recorder":
        return self

    def perform(self, step: Step, effects: Effects, waves: Waves, pc: int) -> Stop | Jump | None:
        assert self.code is not None
        self._executed.append(_Executed(self.code, pc, effects, self._batch, waves.ids))
        return step(waves)

    def storing(
        self, space: Space, waves: Waves, positions: np.ndarray, active: Active, items: np.ndarray
    ) -> np.ndarray:
        taking_part = waves.spread(np.ones((1, 1), bool) if active is None else active)
        owners = waves.spread(waves.ids)[taking_part]
        self._stores.append(_Store(len(self._executed) - 1, positions[taking_part], owners, items.itemsize))
        return items

    def makers_of(self, position: int) -> str:
        """The last store to this byte of the arena, after the last instructions that its data came from."""
        for store in reversed(self._stores):
            if (
                lanes := np.flatnonzero((store.positions <= position) & (position < store.positions + store.size))
            ).size:
                return "\n".join(reversed(self._feeding(store.number, int(store.waves[lanes[-1]]))))
        return ""

    def _feeding(self, number: int, wave: int) -> list[str]:
        last = self._executed[number]
        lines, wanted = [], 0
        for executed in reversed(self._executed[: number + 1]):
            if executed.batch != last.batch or len(lines) == _INSTRUCTIONS_SHOWN:
                break
            if executed is last or (executed.effects.writes & wanted and wave in executed.waves):
                lines.append(f"{executed.pc:#x}  {format_instruction(instruction_at(executed.code, executed.pc))}")
                # Addresses are left out, as they would crowd out the arithmetic.
                wanted = wanted & ~executed.effects.writes | executed.effects.data | executed.effects.keeps
        return lines
