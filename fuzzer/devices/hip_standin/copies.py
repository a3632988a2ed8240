"""Carries the emulator's marks through HIP's copies, and finds those that reach the host."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ...emulator.errors import KernelFaultError
from ...emulator.memory import DeviceMemory

_MAX_RESULTS = 1024


class MarkedCopies:
    def __init__(self, memory: DeviceMemory) -> None:
        self._memory = memory
        self._host_allocations: set[int] = set()
        self._downloads: list[np.ndarray] = []
        """The marks of each copy to the host since the last `take_fault`."""
        self.sources: deque[int] = deque(maxlen=_MAX_RESULTS)
        """Where in the arena the latest copies to the host came from."""

    def allocated(self, address: int, is_on_host: bool) -> None:
        if is_on_host:
            self._host_allocations.add(address)
        else:
            self._host_allocations.discard(address)

    def filled(self, target: int, size: int) -> None:
        if self._memory.holds(target):
            self._memory.marks_of(target, target + size).fill(0)

    def copied(self, target: int, source: int, size: int) -> None:
        if not self.is_on_device(source):
            self.filled(target, size)
        elif self.is_on_device(target):
            self._memory.marks_of(target, target + size)[:] = self._memory.marks_of(source, source + size)
        else:
            self._downloads.append(self._memory.marks_of(source, source + size).copy())
            self.sources.append(source - self._memory.base)

    def take_fault(self, result_bytes: Sequence[int]) -> KernelFaultError | None:
        """After a call whose results have these sizes. They were downloaded last, and in order."""
        downloads, self._downloads = self._downloads, []
        named: list[tuple[np.ndarray, str]] = []
        for number, size in reversed(list(enumerate(result_bytes))):
            if size and downloads and len(downloads[-1]) >= size:
                named.insert(0, (downloads.pop()[:size], f"result {number}"))
        named[:0] = ((marks, "a value that the host reads") for marks in downloads)
        return next(filter(None, (self._memory.fault_in(marks, name) for marks, name in named)), None)

    def is_on_device(self, address: int) -> bool:
        return self._memory.holds(address) and self._memory.allocation_before(address)[0] not in self._host_allocations
