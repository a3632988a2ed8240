"""Runs a launch under watch, and marks the bytes that depend on its suspects."""

import itertools
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from ..code_object import Kernel
from ..errors import KernelFaultError, UnknownInstructionError
from ..listing import describe
from ..memory import DeviceMemory
from ..scheduler import Monitor
from ..spaces import GlobalSpace
from .monitors import Trial, Watch
from .suspects import Hazard, Suspect

Run = Callable[[GlobalSpace, Monitor], None]
_Bytes = dict[tuple[int, int], np.ndarray]
"""A value for each byte of some allocations, by their start and end."""

# To tell which suspect is to blame, this many get a trial each. An unrolled loop can have hundreds, with one cause.
_SINGLE_TRIALS = 12
# So many trials of a launch with more accesses than this would use up the time limit, and lose the finding.
_SHORT_LAUNCH_ACCESSES = 500
_WATCHED_LOADS: WeakKeyDictionary[Kernel, set[int]] = WeakKeyDictionary()


def run_unsuspected(run: Run, kernel: Kernel, waves_per_workgroup: int, memory: DeviceMemory) -> GlobalSpace | None:
    """For waves whose buffers lie far apart. If anything is suspect, it gives None and leaves memory as it was."""
    every_load = range(len(kernel.code.image))
    space, watch = GlobalSpace(memory), Watch(kernel.code, memory, waves_per_workgroup, every_load)
    run(space, watch)
    watch.memory.search()
    if watch.progress.suspects.in_order():
        space.undo()
        return None
    return space


def run_checked(run: Run, kernel: Kernel, waves_per_workgroup: int, memory: DeviceMemory) -> GlobalSpace:
    loads = _WATCHED_LOADS.setdefault(kernel, set())
    while True:
        space, watch = GlobalSpace(memory), Watch(kernel.code, memory, waves_per_workgroup, loads)
        run(space, watch)
        if not (overlooked := watch.memory.overlooked_loads()):
            break
        loads |= overlooked
        space.undo()
    watch.memory.search()
    if suspects := watch.progress.suspects.in_order():
        is_short = next(watch.progress.numbers) <= _SHORT_LAUNCH_ACCESSES
        _Trials(run, kernel, memory, space).mark(_parts(suspects, _SINGLE_TRIALS if is_short else 0))
    return space


def _parts(suspects: Sequence[Suspect], singles: int) -> list[list[Suspect]]:
    """The first few alone, and the others by their kind."""
    kinds: dict[tuple[Hazard, int], list[Suspect]] = {}
    for suspect in suspects[singles:]:
        kinds.setdefault((suspect.hazard, suspect.mark), []).append(suspect)
    return [*([suspect] for suspect in suspects[:singles]), *kinds.values()]


class _Trials:
    def __init__(self, run: Run, kernel: Kernel, memory: DeviceMemory, finished: GlobalSpace) -> None:
        self._run, self._kernel, self._memory = run, kernel, memory
        self._results = finished.snapshot()
        finished.undo()

    def mark(self, parts: Sequence[Sequence[Suspect]]) -> None:
        """Leaves memory as the launch did, but for the marks.

        Each part is tried together with those before it, since one NaN hides a change to another. A byte is blamed on
        the first suspect of the part with which it begins to change.
        """
        blamed: list[tuple[Suspect, _Bytes]] = []
        *trials, whole = itertools.accumulate(map(list, parts))
        unexplained, rest = self._changed_by(whole), parts[-1][0]
        for part, tried in zip(parts, trials, strict=False):
            if unexplained is not None and not any(mask.any() for mask in unexplained.values()):
                break
            if (changed := self._changed_by(tried)) is None:
                raise self._fault(part[0])
            blamed.append((part[0], changed))
            if unexplained:
                unexplained = {extent: mask & ~changed.get(extent, np.False_) for extent, mask in unexplained.items()}
        if unexplained is None:
            raise self._fault(rest)

        self._memory.restore(self._results)
        for suspect, changed in reversed([*blamed, (rest, unexplained)]):
            for extent, mask in changed.items():
                if mask.any():
                    self._memory.marks_of(*extent)[mask] = self._memory.mark_for(self._report(suspect))

    def _changed_by(self, suspects: Sequence[Suspect]) -> _Bytes | None:
        """Which bytes the launch leaves otherwise. None if it faults."""
        space = GlobalSpace(self._memory)
        try:
            self._run(space, Trial(suspects))
            expected = space.originals | self._results
            return {extent: self._memory.view(*extent) != saved.data for extent, saved in expected.items()}
        except KernelFaultError:
            return None
        except UnknownInstructionError:
            return {}
        finally:
            space.undo()

    def _report(self, suspect: Suspect) -> str:
        if suspect.hazard is Hazard.EARLIER:
            return self._memory.report_of(suspect.mark)
        details = suspect.details.format(*(describe(self._kernel.code, pc) for pc in suspect.instructions))
        return f"{suspect.hazard.value}: {details}, in {self._kernel.name}"

    def _fault(self, suspect: Suspect) -> KernelFaultError:
        return KernelFaultError(f"{self._report(suspect)}. Another value there leads to a fault")
