"""Watches the loads and stores of one address space, and makes suspects of those that race or read marked bytes."""

import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..memory import UNWRITTEN, DeviceMemory
from ..spaces import Active, GlobalSpace, Observer, SlicedSpace, Space, overlapping_items
from ..waves import Waves
from .accesses import Access
from .races import Party, Race, is_contested, races_among
from .suspects import Change, Hazard, Suspect, Suspects

# A record of more lanes than this is searched and dropped, to bound its memory. A race across that moment is missed.
_RECORDED_LANES = 1 << 21


@dataclass
class Progress:
    """Where a launch is."""

    waves_per_workgroup: int
    suspects: Suspects = field(default_factory=Suspects)
    numbers: Iterator[int] = field(default_factory=itertools.count)
    pc: int = 0
    phase: int = 0
    first_wave: int = 0
    """Of the batch that runs."""
    lanes: int = 0
    """Of a wave."""


class MarkObserver(Observer):
    """Notices the loads of marked bytes. A store takes a mark away."""

    def __init__(self, progress: Progress, marks: np.ndarray, hazard: Hazard, place: Callable[[int], str]) -> None:
        self._progress, self._hazard, self._place = progress, hazard, place
        self._marks = overlapping_items(marks)
        self.has_atomics = False

    def loaded(
        self, space: Space, waves: Waves, positions: np.ndarray, active: Active, items: np.ndarray
    ) -> np.ndarray:
        access = self._access(waves, positions, active, items)
        self._look_for_marks(access)
        self._record(access)
        return items

    def storing(
        self, space: Space, waves: Waves, positions: np.ndarray, active: Active, items: np.ndarray
    ) -> np.ndarray:
        access = self._access(waves, positions, active, items)
        access.overwritten = space.items(access.size)[positions]
        self._unmark(access)
        self._record(access)
        return items

    def updating(self, space: Space, waves: Waves, positions: np.ndarray, active: Active, size: int) -> None:
        access = self._access(waves, positions, active, space.items(size)[positions])
        self._look_for_marks(access)
        self._unmark(access)
        self.has_atomics = True

    def _record(self, access: Access) -> None:
        """Only memory that waves share needs a record."""

    def _access(self, waves: Waves, positions: np.ndarray, active: Active, items: np.ndarray) -> Access:
        at = self._progress
        numbers = waves.ids + at.first_wave if at.first_wave else waves.ids
        return Access(next(at.numbers), at.pc, at.phase, numbers, positions, active, items)

    def _unmark(self, access: Access) -> None:
        self._marks(access.size)[access.of_lanes(access.positions)] = np.zeros((), access.items.dtype)

    def _look_for_marks(self, access: Access) -> None:
        found = self._marks(access.size)[access.positions]
        if not np.count_nonzero(found.view(np.uint8)):
            return
        marks = access.bytes_of(found)
        if access.active is not None:
            marks = marks * access.spread(access.active).repeat(access.size)
        for mark in set(marks[marks != 0].tobytes()):
            places = np.flatnonzero(marks == mark)
            change = Change(access.number, access.shape, places, ~access.bytes_of(access.items)[places])
            lane, offset = divmod(int(places[0]), access.size)
            place = self._place(int(access.spread(access.positions).flat[lane]) + offset)
            wave = self._wave(int(access.waves[lane // access.shape[1], 0]))
            details = f"{wave} reads {place}, which nothing has written, at {{}}"
            hazard = self._hazard if mark == UNWRITTEN else Hazard.EARLIER
            self._progress.suspects.add(Suspect(hazard, details, (access.pc,), mark=mark, changes=[change]))

    def _wave(self, number: int) -> str:
        workgroup, wave = divmod(number, self._progress.waves_per_workgroup)
        return f"wave {wave} of workgroup {workgroup}"

    def _suspect(self, hazard: Hazard, race: Race) -> None:
        def deed(party: Party) -> str:
            return (
                f"{self._wave(party.wave)} {'writes' if party.access.is_store else 'reads'} {party.value:#04x} at {{}}"
            )

        details = f"nothing orders two accesses to {self._place(race.position)}: {deed(race.victim)}, and "
        instructions = race.victim.access.pc, race.rival.access.pc
        self._progress.suspects.add(Suspect(hazard, details + deed(race.rival), instructions, changes=[race.change]))


def scratch_observer(progress: Progress, space: SlicedSpace) -> MarkObserver:
    marks = np.full(space.total_bytes, UNWRITTEN, np.uint8)
    return MarkObserver(progress, marks, Hazard.SCRATCH, lambda at: f"byte {space.address_of(at)} of scratch")


class LdsObserver(MarkObserver):
    """A barrier orders the accesses that were waited for before it. The others also belong to the next phase."""

    def __init__(self, progress: Progress, space: SlicedSpace) -> None:
        marks = np.full(space.total_bytes, UNWRITTEN, np.uint8)
        super().__init__(progress, marks, Hazard.LDS, lambda at: f"byte {space.address_of(at)} of LDS")
        self.latest: list[Access] = []
        """The accesses of the instruction that runs."""
        self.arriving: tuple[Access, ...] = ()
        """The loads into LDS that the waves which run have not waited for."""
        self._phase: list[Access] = []
        self._early_reads: dict[tuple[Access, ...], list[Access]] = {}
        self._lanes = 0

    def _record(self, access: Access) -> None:
        self.latest.append(access)
        if self.arriving and not access.is_store:
            self._early_reads.setdefault(self.arriving, []).append(access)
        if self._progress.waves_per_workgroup > 1:
            self._phase.append(access)
        self._lanes += len(access.waves) * self._progress.lanes
        if self._lanes > _RECORDED_LANES:
            self.end_phase([])

    def end_phase(self, unfinished: Sequence[Access]) -> None:
        # Waves can order their accesses through atomics, which is not followed.
        for race in () if self.has_atomics else races_among(self._phase, lambda access: access.waves):
            self._suspect(Hazard.LDS_RACE, race)
        for arriving, reads in self._early_reads.items():
            for race in races_among([*arriving, *reads], lambda access: np.full((1, 1), access.is_store, int)):
                self._suspect(Hazard.UNAWAITED_LDS, race)
        self._phase = sorted(unfinished, key=lambda access: access.number) if self._phase else []
        self._early_reads, self._lanes = {}, 0


class GlobalObserver(MarkObserver):
    """Most loads read what is written and stays so. Of those only the reach is kept, which shows that they do.

    A workgroup's waves share one queue to global memory, so a barrier orders their accesses without a wait.
    """

    def __init__(self, progress: Progress, memory: DeviceMemory, watched_loads: Container[int]) -> None:
        super().__init__(progress, memory.marks, Hazard.MEMORY, lambda at: memory.describe(memory.base + at))
        self._memory, self._watched_loads = memory, watched_loads
        self._load_reaches: dict[int, tuple[int, int]] = {}
        self._store_reaches: dict[int, tuple[int, int]] = {}
        self._accesses: list[Access] = []
        self._lanes = 0

    def loaded(
        self, space: Space, waves: Waves, positions: np.ndarray, active: Active, items: np.ndarray
    ) -> np.ndarray:
        if self._progress.pc in self._watched_loads:
            return super().loaded(space, waves, positions, active, items)
        next(self._progress.numbers)
        self._widen(self._load_reaches, space)
        return items

    def storing(
        self, space: Space, waves: Waves, positions: np.ndarray, active: Active, items: np.ndarray
    ) -> np.ndarray:
        self._widen(self._store_reaches, space)
        return super().storing(space, waves, positions, active, items)

    def updating(self, space: Space, waves: Waves, positions: np.ndarray, active: Active, size: int) -> None:
        self._widen(self._store_reaches, space)
        super().updating(space, waves, positions, active, size)

    def overlooked_loads(self) -> set[int]:
        """The loads that were not watched, and have bytes within their reach that are marked or were stored to."""
        stores = set(self._store_reaches.values())
        return {
            pc
            for pc, (start, end) in self._load_reaches.items()
            if any(start < other_end and other_start < end for other_start, other_end in stores)
            or np.count_nonzero(self._memory.marks_of(start, end))
        }

    def search(self) -> None:
        accesses, self._accesses, self._lanes = self._accesses, [], 0
        per_workgroup = self._progress.waves_per_workgroup
        is_one_wave = not self._progress.first_wave and not any(access.waves.any() for access in accesses)
        if self.has_atomics or is_one_wave or not is_contested(accesses, lambda access: access.waves):
            return
        races = list(races_among(accesses, lambda access: access.waves // per_workgroup))
        for _, phase in itertools.groupby(accesses, lambda access: access.phase) if per_workgroup > 1 else ():
            races += races_among(list(phase), lambda access: access.waves)
        for race in races:
            is_within = race.victim.wave // per_workgroup == race.rival.wave // per_workgroup
            self._suspect(Hazard.WAVE_RACE if is_within else Hazard.WORKGROUP_RACE, race)

    def _record(self, access: Access) -> None:
        self._accesses.append(access)
        self._lanes += len(access.waves) * self._progress.lanes
        if self._lanes > _RECORDED_LANES:
            self.search()

    def _widen(self, reaches: dict[int, tuple[int, int]], space: Space) -> None:
        assert isinstance(space, GlobalSpace)
        if reach := space.reach:
            start, end = reaches.get(self._progress.pc, reach)
            reaches[self._progress.pc] = min(start, reach[0]), max(end, reach[1])
