"""What accompanies one run of a launch: the checks, or the changes of a trial."""

import itertools
from collections.abc import Container, Sequence

import numpy as np

from ..code_object import CodeObject
from ..memory import POISON, DeviceMemory
from ..scheduler import Monitor
from ..spaces import Active, Observer, Space
from ..waves import Waves, uniform
from .observers import GlobalObserver, LdsObserver, Progress, scratch_observer
from .scoreboard import Scoreboard
from .suspects import Change, Suspect

_OTHER_GARBAGE = uniform(~(POISON * 0x01010101))


class Watch(Monitor):
    """Collects suspects, and changes nothing."""

    _lds: LdsObserver

    def __init__(self, code: CodeObject, memory: DeviceMemory, waves_per_workgroup: int, loads: Container[int]) -> None:
        self._code, self.progress = code, Progress(waves_per_workgroup)
        self.memory = GlobalObserver(self.progress, memory, loads)

    def start(self, waves: Waves, first_wave: int) -> None:
        spaces, self.progress.first_wave, self.progress.lanes = waves.spaces, first_wave, waves.width
        spaces.memory.observer = self.memory
        spaces.lds.observer = self._lds = LdsObserver(self.progress, spaces.lds)
        spaces.scratch.observer = scratch_observer(self.progress, spaces.scratch)
        waves.scoreboard = Scoreboard(self._code, self.progress, self._lds, waves)

    def end_phase(self, waiting: Sequence[Waves]) -> None:
        parts = (waves.scoreboard.unfinished_lds_accesses(waves) for waves in waiting if waves.scoreboard)
        self._lds.end_phase([access for part in parts for access in part])
        self.progress.phase += 1


class Trial(Monitor, Observer):
    """Gives the suspects their other values. It numbers the accesses as `Watch` does."""

    def __init__(self, suspects: Sequence[Suspect]) -> None:
        self._registers = [suspect.register for suspect in suspects if suspect.register is not None]
        self._numbers = itertools.count()
        self._changes: dict[int, list[Change]] = {}
        for change in (change for suspect in suspects for change in suspect.changes):
            self._changes.setdefault(change.number, []).append(change)

    def start(self, waves: Waves, first_wave: int) -> None:
        waves.registers.update(dict.fromkeys(self._registers, _OTHER_GARBAGE))
        waves.spaces.memory.observer = waves.spaces.lds.observer = waves.spaces.scratch.observer = self

    def loaded(
        self, space: Space, waves: Waves, positions: np.ndarray, active: Active, items: np.ndarray
    ) -> np.ndarray:
        for _, shape, places, values in self._changes.get(next(self._numbers), ()):
            # Once a changed value has led the waves elsewhere, the numbers mean other accesses.
            width = max(positions.shape[1], 1 if active is None else active.shape[1])
            if shape == (len(waves), width) and places.max() < len(waves) * width * items.itemsize:
                items = np.broadcast_to(items, shape).copy()
                items.view(np.uint8).ravel()[places] = values
        return items

    storing = loaded

    def updating(self, space: Space, waves: Waves, positions: np.ndarray, active: Active, size: int) -> None:
        items, on = space.items(size), waves.spread(waves.lanes if active is None else active)
        items[positions[on]] = self.loaded(space, waves, positions, active, items[positions])[on]
