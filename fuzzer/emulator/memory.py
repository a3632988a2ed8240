"""Device memory: one arena of this process, so that a device pointer is a host address."""

import bisect
import mmap
from typing import NamedTuple

import numpy as np

from .errors import KernelFaultError

POISON = 0x7F
"""Every byte that nothing has written. In each float format it reads as NaN or as nearly the largest number."""

UNWRITTEN = 1
"""The mark of such a byte. One that hardware would also hold has the mark 0, and any other mark stands for a report."""

# Only the pages that are touched cost memory.
_ARENA_BYTES = 1 << 29
_GUARD_BYTES = 4096
# What hipMalloc promises.
_ALIGNMENT = 256
_LAST_MARK = 255
# The runtime asks for 128 MiB of host memory, and seldom uses much. A stray load from the next buffer hits its end.
_POISONED_ON_HOST = 1 << 22


class Saved(NamedTuple):
    data: np.ndarray
    marks: np.ndarray


class DeviceMemory:
    def __init__(self) -> None:
        self.arena, self.marks = _untouched_bytes(), _untouched_bytes()
        self.base: int = self.arena.ctypes.data
        """The address of the arena's first byte."""
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._reports: list[str] = []

    def allocate(self, size: int, lowest: int = 0, is_on_host: bool = False) -> int:
        """The address of `size` poisoned bytes, in the first gap past `lowest` with a guard on both sides."""
        position, start = 0, max(self.base, lowest + -lowest % _ALIGNMENT) + _GUARD_BYTES
        while position < len(self._starts) and start + size + _GUARD_BYTES > self._starts[position]:
            start = max(start, self._ends[position] + -self._ends[position] % _ALIGNMENT + _GUARD_BYTES)
            position += 1
        if size < 0 or start + size + _GUARD_BYTES > self.base + _ARENA_BYTES:
            raise MemoryError(f"the emulated device has no room for {size} bytes")
        self._starts.insert(position, start)
        self._ends.insert(position, start + size)
        # A widened load may see the padding too.
        end = start + size + -size % _ALIGNMENT
        poisoned = max(start, end - _POISONED_ON_HOST) if is_on_host else start
        self.view(poisoned, end).fill(POISON)
        if not is_on_host:
            self.marks_of(start, end).fill(UNWRITTEN)
        elif self.marks_of(start, end).any():
            # The host writes to it unseen.
            self.marks_of(start, end).fill(0)
        return start

    def free(self, address: int) -> None:
        position = bisect.bisect_left(self._starts, address)
        if self._starts[position : position + 1] != [address]:
            raise KernelFaultError(f"the process frees what is not allocated: {address:#x}")
        del self._starts[position], self._ends[position]

    def write(self, address: int, data: bytes) -> None:
        source = np.frombuffer(data, np.uint8)
        end = address + source.size
        if source.size and end > self.allocation_before(address)[1]:
            raise KernelFaultError(f"out-of-bounds store: a copy of {source.size} bytes at {address:#x}")
        self.view(address, end)[:] = source
        self.marks_of(address, end).fill(0)

    def allocation_before(self, address: int) -> tuple[int, int]:
        """The start and end of the last allocation that starts at or before an address, or (0, 0)."""
        position = bisect.bisect_right(self._starts, address) - 1
        return (self._starts[position], self._ends[position]) if position >= 0 else (0, 0)

    def view(self, start: int, end: int) -> np.ndarray:
        """The bytes between two addresses, unchecked."""
        return self.arena[start - self.base : end - self.base]

    def marks_of(self, start: int, end: int) -> np.ndarray:
        return self.marks[start - self.base : end - self.base]

    def holds(self, address: int) -> bool:
        return self.base <= address < self.base + _ARENA_BYTES

    def save(self, start: int, end: int) -> Saved:
        return Saved(self.view(start, end).copy(), self.marks_of(start, end).copy())

    def restore(self, allocations: dict[tuple[int, int], Saved]) -> None:
        for extent, saved in allocations.items():
            self.view(*extent)[:], self.marks_of(*extent)[:] = saved

    def describe(self, address: int) -> str:
        start, end = self.allocation_before(address)
        return f"byte {address - start} of an allocation of {end - start}" if end else "no allocation"

    def mark_for(self, report: str) -> int:
        """The mark of the bytes that are in doubt for this reason."""
        if report not in self._reports:
            if not self.marks_of(self.base, max(self._ends, default=self.base)).max(initial=0) > UNWRITTEN:
                self._reports.clear()
            # When the marks run out, the last one serves for all further reports.
            self._reports[_LAST_MARK - UNWRITTEN - 1 :] = [report]
        return UNWRITTEN + 1 + self._reports.index(report)

    def report_of(self, mark: int) -> str:
        return self._reports[mark - UNWRITTEN - 1]

    def fault_in(self, marks: np.ndarray, name: str) -> KernelFaultError | None:
        """For the marks of what the host has been given, which `name` names."""
        places = np.flatnonzero(marks)
        if not places.size:
            return None
        first, mark = int(places[0]), int(marks[places[0]])
        where = f"{places.size} of the {marks.size} bytes of {name}, from byte {first}"
        if mark == UNWRITTEN:
            return KernelFaultError(f"an output element is never written: no kernel or copy has written {where}")
        return KernelFaultError(f"{self.report_of(mark)}. That leaves in doubt {where}")


def _untouched_bytes() -> np.ndarray:
    return np.frombuffer(mmap.mmap(-1, _ARENA_BYTES, flags=mmap.MAP_PRIVATE), np.uint8)
