"""The address spaces that a kernel loads from and stores to: global memory, LDS and scratch.

Addresses are int64 arrays that broadcast to [waves, lanes]. Data is a list of uint32 arrays, one for each register.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .errors import KernelFaultError
from .memory import POISON, DeviceMemory, Saved
from .waves import LANE_IDS, Waves

# Flat addresses reach LDS and scratch through windows of 4 GiB. These lie above every host address.
LDS_APERTURE, SCRATCH_APERTURE = 1 << 60, 1 << 61

_NOWHERE = np.iinfo(np.int64).min
_WIDEST_ACCESS = 64

Active = np.ndarray | None
"""Which lanes take part. None is all of them."""


def overlapping_items(data: np.ndarray) -> Callable[[int], np.ndarray]:
    """Gives bytes as items of any size. Item `n` starts at byte `n`, since accesses need no alignment."""
    views: dict[int, np.ndarray] = {}

    def items(size: int) -> np.ndarray:
        if size not in views:
            dtype = np.dtype(f"u{size}" if size <= 4 else f"V{size}")
            views[size] = np.ndarray((len(data) - size + 1,), dtype, data, strides=(1,))
        return views[size]

    return items


class Observer:
    """Sees each access to a space, and returns the items that are really loaded or stored. This one changes nothing."""

    def loaded(
        self, space: "Space", waves: Waves, positions: np.ndarray, active: Active, items: np.ndarray
    ) -> np.ndarray:
        return items

    def storing(
        self, space: "Space", waves: Waves, positions: np.ndarray, active: Active, items: np.ndarray
    ) -> np.ndarray:
        return items

    def updating(self, space: "Space", waves: Waves, positions: np.ndarray, active: Active, size: int) -> None:
        """Before an atomic."""


class Space(ABC):
    def __init__(self, data: np.ndarray) -> None:
        self.items, self.total_bytes = overlapping_items(data), len(data)
        self.observer = Observer()

    @abstractmethod
    def positions(self, waves: Waves, addresses: np.ndarray, active: Active, size: int, access: str) -> np.ndarray:
        """Where the addresses are in the data, once checked. Lanes that are off get any valid position."""

    def load(self, waves: Waves, addresses: np.ndarray, active: Active, size: int) -> list[np.ndarray]:
        positions = self.positions(waves, addresses, active, size, "load")
        items = self.observer.loaded(self, waves, positions, active, self.items(size)[positions])
        if size <= 4:
            return [items.astype(np.uint32, copy=False)]
        return list(items[..., None].view(np.uint32).transpose(2, 0, 1).copy())

    def store(self, waves: Waves, addresses: np.ndarray, active: Active, size: int, data: list[np.ndarray]) -> None:
        positions = waves.spread(self.positions(waves, addresses, active, size, "store"))
        items = self.items(size)
        if size <= 4:
            values = waves.spread(data[0].astype(items.dtype, copy=False))
        else:
            words = np.empty((len(waves), waves.width, len(data)), np.uint32)
            for index, word in enumerate(data):
                words[..., index] = word
            values = words.view(items.dtype)[..., 0]
        values = self.observer.storing(self, waves, positions, active, values)
        if active is not None:
            active = waves.spread(active)
            positions, values = positions[active], values[active]
        items[positions] = values


class GlobalSpace(Space):
    def __init__(self, memory: DeviceMemory) -> None:
        super().__init__(memory.arena)
        self._memory = memory
        self.originals: dict[tuple[int, int], Saved] = {}
        """What each allocation held before the first store to it, by its start and end."""
        self.reach: tuple[int, int] | None = None
        """The addresses between which the latest access lies, if any lane took part."""

    def snapshot(self) -> dict[tuple[int, int], Saved]:
        """What the allocations that were stored to hold now."""
        return {extent: self._memory.save(*extent) for extent in self.originals}

    def undo(self) -> None:
        self._memory.restore(self.originals)

    def positions(self, waves: Waves, addresses: np.ndarray, active: Active, size: int, access: str) -> np.ndarray:
        if active is None:
            highest = int(addresses.max())
        else:
            highest = int(np.where(active, addresses, _NOWHERE).max())
            if highest == _NOWHERE:
                self.reach = None
                return np.zeros((1, 1), np.int64)
            addresses = np.where(active, addresses, highest)
        self._check(addresses, highest, size, access)
        return addresses - self._memory.base

    def _check(self, addresses: np.ndarray, highest: int, size: int, access: str) -> None:
        lowest = int(addresses.min())
        self.reach = lowest, highest + size
        while True:
            start, end = self._memory.allocation_before(highest)
            # LLVM widens a load where its alignment shows that it stays on the page.
            is_widened = access == "load" and highest < end and highest % size == 0
            if highest < start or (highest + size > end and not is_widened):
                place = self._memory.describe(highest)
                raise KernelFaultError(f"out-of-bounds {access}: {size} bytes at {highest % 2**64:#x} ({place})")
            if access == "store" and (start, end) not in self.originals:
                self.originals[start, end] = self._memory.save(start, end)
            if lowest >= start:
                return
            highest = int(addresses[addresses < start].max())


class SlicedSpace(Space):
    """A space of which each owner has its own slice, at addresses from 0."""

    def __init__(self, owners: int, size: int) -> None:
        # After each slice comes a margin, which loads from beyond it are sent to.
        self._size, self._stride = size, size + _WIDEST_ACCESS
        super().__init__(np.full(owners * self._stride if size else _WIDEST_ACCESS, POISON, np.uint8))

    def address_of(self, position: int) -> int:
        return position % self._stride

    def _within(self, addresses: np.ndarray, active: Active, size: int, access: str, name: str) -> np.ndarray:
        if addresses.max() + size <= self._size:
            return addresses
        beyond = addresses + size > self._size
        if access == "store" and (culprits := np.where(True if active is None else active, beyond, False)).any():
            address = np.where(culprits, addresses, 0).max()
            raise KernelFaultError(f"out-of-bounds store: {size} bytes at byte {address} of {self._size} in {name}")
        return np.minimum(addresses, self._size)

    def _starts(self, owners: np.ndarray) -> np.ndarray:
        return owners * (self._stride if self._size else 0)


class LocalSpace(SlicedSpace):
    """LDS. A load from beyond it does no harm on hardware, so it only gives poison."""

    def __init__(self, workgroups: int, waves_per_workgroup: int, size: int) -> None:
        super().__init__(workgroups, size)
        self._waves_per_workgroup = waves_per_workgroup

    def positions(self, waves: Waves, addresses: np.ndarray, active: Active, size: int, access: str) -> np.ndarray:
        starts = self._starts(waves.ids // self._waves_per_workgroup)
        return self._within(addresses, active, size, access, "LDS") + starts


class ScratchSpace(SlicedSpace):
    """Each lane's private memory."""

    def positions(self, waves: Waves, addresses: np.ndarray, active: Active, size: int, access: str) -> np.ndarray:
        owners = waves.ids * waves.width + LANE_IDS[waves.width]
        return self._within(addresses, active, size, access, "scratch") + self._starts(owners)


@dataclass
class Spaces:
    """What the waves of one batch can reach."""

    memory: GlobalSpace
    lds: LocalSpace
    scratch: ScratchSpace
    image_address: Callable[[], int]
    """Where the code object is in global memory."""
    bound_bytes: int
    """The size of the allocations that the kernel's arguments point into."""
