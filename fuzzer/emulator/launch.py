"""Launches a kernel: its arguments, and the registers that its waves start with.

Source: LLVM's AMDGPUUsage, "Initial Kernel Execution State".
"""

import math
import struct
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from . import scheduler
from .chips import Chip
from .code_object import Kernel
from .errors import KernelFaultError, UnknownInstructionError
from .floats import mode_of
from .hazards.trials import run_checked, run_unsuspected
from .instruction import EXEC, FIRST_TRAP_REGISTER, FIRST_VGPR
from .launch_limits import check_launch
from .memory import POISON, DeviceMemory
from .recorder import Recorder
from .spaces import GlobalSpace, LocalSpace, ScratchSpace, Spaces
from .waves import LANE_IDS, Registers, Waves, uniform

Extent = tuple[int, int, int]

# More lanes at once would gain nothing, as their registers would leave the processor's cache.
_LANES_PER_BATCH = 1 << 14
# Scalar loads of arguments may be wider than the arguments.
_ARGUMENT_PADDING = 64
# Firmware that preloads arguments skips a header. For older firmware that loads them, and is run here. Early LLVMs
# put `s_trap 2` there instead.
_PRELOAD_HEADER_BYTES, _TRAP = 256, struct.pack("<I", 0xBF920002)
# A descriptor at address 0 with swizzling and ADD_TID, which is how gfx90a reaches scratch.
_SCRATCH_DESCRIPTOR = (0, 1 << 31, 0xFFFFFFFF, 1 << 23)
# Launches that run together are run again alone after a fault. An endless loop must leave time for that.
_LAPS_SPARED_TOGETHER = scheduler.MAX_LAPS * 3 // 4


class Launch(NamedTuple):
    kernel: Kernel
    grid: Extent
    block: Extent
    shared_bytes: int
    arguments: Sequence[bytes]

    def goes_with(self, other: "Launch") -> bool:
        return self.kernel is other.kernel and (self.block, self.shared_bytes) == (other.block, other.shared_bytes)


def launch(
    kernel: Kernel,
    grid: Extent,
    block: Extent,
    shared_bytes: int,
    arguments: Sequence[bytes],
    memory: DeviceMemory,
    recorder: Recorder | None = None,
) -> None:
    """Runs `grid` workgroups of `block` lanes. Raises KernelFaultError or UnknownInstructionError."""
    with ExitStack() as allocations, np.errstate(all="ignore"):
        dispatch = _Dispatch(kernel, grid, block, shared_bytes, arguments, memory, allocations)
        if recorder:
            recorder.code = kernel.code
            return dispatch.run(GlobalSpace(memory), recorder)
        try:
            run_checked(dispatch.run, kernel, dispatch.waves_per_workgroup, memory)
        except KernelFaultError as fault:
            raise KernelFaultError(f"{fault}, in {kernel.name}") from None


def launch_together(launches: Sequence[Launch], memory: DeviceMemory) -> set[int]:
    """Runs launches that do not depend on each other, and gives the allocations that they stored to, by address.

    An instruction costs about as much for one wave as for dozens, so those with few waves run as one array.
    """
    with ExitStack() as allocations, np.errstate(all="ignore"):
        dispatches = [_Dispatch(*each, memory, allocations, _LAPS_SPARED_TOGETHER) for each in launches]
        first, workgroups = dispatches[0], [math.prod(each.grid) for each in launches]
        per_workgroup = first.waves_per_workgroup

        def run(space: GlobalSpace, monitor: scheduler.Monitor) -> None:
            spaces = first.spaces_for(space, sum(workgroups))
            parts = [each.start(spaces, 0, count) for each, count in zip(dispatches, workgroups, strict=True)]
            waves = reduce(Waves.joined, parts)
            waves.ids = np.arange(len(waves))[:, None]
            monitor.start(waves, 0)
            scheduler.run(first.kernel.code, waves, monitor)

        fit = len(launches) > 1 and sum(workgroups) * per_workgroup * first.kernel.lanes <= _LANES_PER_BATCH
        if fit and (space := run_unsuspected(run, first.kernel, per_workgroup, memory)):
            finished = [space]
        else:
            finished = [run_checked(each.run, each.kernel, per_workgroup, memory) for each in dispatches]
    return {start for space in finished for start, _ in space.originals}


@dataclass
class _Dispatch:
    kernel: Kernel
    grid: Extent
    block: Extent
    shared_bytes: int
    arguments: Sequence[bytes]
    memory: DeviceMemory
    allocations: ExitStack
    laps: int = 0
    """The backward branches that its waves count as having taken."""

    def __post_init__(self) -> None:
        if tuple(map(len, self.arguments)) != self.kernel.explicit_argument_sizes:
            raise ValueError(f"{self.kernel.name} takes arguments of {self.kernel.explicit_argument_sizes} bytes")
        check_launch(self.kernel, self.grid, self.block, self.shared_bytes)

    @cached_property
    def waves_per_workgroup(self) -> int:
        return -(-math.prod(self.block) // self.kernel.lanes)

    @cached_property
    def _bound_bytes(self) -> int:
        addresses = [int.from_bytes(argument, "little") for argument in self.arguments]
        extents = zip(addresses, map(self.memory.allocation_before, addresses), strict=True)
        return sum(end - start for start, end in {extent for address, extent in extents if address < extent[1]})

    def run(self, space: GlobalSpace, monitor: scheduler.Monitor) -> None:
        per_workgroup = self.waves_per_workgroup
        total = math.prod(self.grid) if per_workgroup else 0
        per_batch = max(1, _LANES_PER_BATCH // self.kernel.lanes // max(per_workgroup, 1))
        for first in range(0, total, per_batch):
            count = min(per_batch, total - first)
            waves = self.start(self.spaces_for(space, count), first, count)
            monitor.start(waves, first * per_workgroup)
            scheduler.run(self.kernel.code, waves, monitor)

    def spaces_for(self, space: GlobalSpace, workgroups: int) -> Spaces:
        lds_bytes = self.kernel.lds_bytes + self.shared_bytes
        lds_bytes += -lds_bytes % self.kernel.code.chip.architecture.lds_granule
        lds = LocalSpace(workgroups, self.waves_per_workgroup, lds_bytes)
        scratch = ScratchSpace(workgroups * self.waves_per_workgroup * self.kernel.lanes, self.kernel.scratch_bytes)
        return Spaces(space, lds, scratch, lambda: self._image_address, self._bound_bytes)

    def start(self, spaces: Spaces, first: int, count: int) -> Waves:
        kernel, per_workgroup = self.kernel, self.waves_per_workgroup
        ids = np.arange(count * per_workgroup)[:, None]
        workgroups = first + (ids // per_workgroup if count > 1 else ids[:1])
        places = ids % per_workgroup if per_workgroup > 1 else ids[:1]
        registers = Registers(enumerate(map(uniform, self._user_words)))
        registers.update(self._system_registers(workgroups, places))
        registers[EXEC + 1] = uniform(0)

        items = places * kernel.lanes + LANE_IDS[kernel.lanes]
        width, height, _ = self.block
        axes = (items % width, items // width % height, items // (width * height))[: 1 + (kernel.resources2 >> 11 & 3)]
        registers[FIRST_VGPR] = np.sum([each << 10 * axis for axis, each in enumerate(axes)], 0).astype(np.uint32)

        skips_header = kernel.preload > 0 and kernel.code.image.startswith(_TRAP, kernel.entry)
        entry = kernel.entry + _PRELOAD_HEADER_BYTES * skips_header
        waves = Waves(spaces, ids, registers, mode_of(self._mode_bits), entry, kernel.lanes)
        waves.active, waves.laps = None, self.laps
        waves.set_mask(EXEC, items < math.prod(self.block))
        return waves

    def _system_registers(self, workgroups: np.ndarray, places: np.ndarray) -> dict[int, np.ndarray]:
        """From each wave's workgroup, and its place in that."""
        settings, chip = self.kernel.resources2, self.kernel.code.chip
        if settings >> 10 & 1:
            raise UnknownInstructionError("the workgroup info register")
        coordinates = enumerate(np.unravel_index(workgroups, self.grid, order="F"))
        enabled = {axis: each.astype(np.uint32) for axis, each in coordinates if settings >> (7 + axis) & 1}
        if chip is Chip.GFX1201:
            x, y, z = (enabled.get(axis, uniform(0)) for axis in range(3))
            return dict(enumerate((z << 16 | y, places.astype(np.uint32) << 25, x), FIRST_TRAP_REGISTER + 7))
        offset_in_scratch = [uniform(0)] if settings & 1 and chip is Chip.GFX90A else []
        return dict(enumerate([*enabled.values(), *offset_in_scratch], start=settings >> 1 & 0x1F))

    @property
    def _mode_bits(self) -> int:
        settings = self.kernel.resources1
        # RDNA4 always clamps NaN to 0, and has no IEEE mode.
        clamps_nan, is_ieee = (1, 0) if self.kernel.code.chip is Chip.GFX1201 else (settings >> 21, settings >> 23)
        return settings >> 12 & 0xFF | (clamps_nan & 1) << 8 | (is_ieee & 1) << 9 | (settings >> 26 & 1) << 23

    @cached_property
    def _user_words(self) -> list[int]:
        """The first scalar registers."""
        properties, words = self.kernel.properties, []
        if properties >> 11 & 1:
            raise UnknownInstructionError("a dynamic stack")
        arguments = self._placed(block := self._argument_block() + bytes([POISON]) * _ARGUMENT_PADDING)
        for bit, name in enumerate(("scratch", "packet", "queue", "arguments", "id", "flat scratch", "scratch size")):
            if not properties >> bit & 1:
                continue
            if name == "scratch":
                words += _SCRATCH_DESCRIPTOR
            elif name == "scratch size":
                words.append(self.kernel.scratch_bytes)
            else:
                # The queue is null. From gfx9 on, code that asks for it only hands it to the trap handler.
                value = self._placed(self._packet(arguments)) if name == "packet" else arguments * (name == "arguments")
                words += [value, value >> 32]
        first, count = divmod(self.kernel.preload, 1 << 7)
        return [*words, *struct.unpack_from(f"<{count}I", block, 4 * first)]

    def _argument_block(self) -> bytes:
        hidden = {"hidden_grid_dims": 3, "hidden_dynamic_lds_size": self.shared_bytes}
        for axis, count, size in zip("xyz", self.grid, self.block, strict=True):
            hidden |= {f"hidden_block_count_{axis}": count, f"hidden_group_size_{axis}": size}
        block, explicit = bytearray(self.kernel.argument_bytes), iter(self.arguments)
        for each in self.kernel.arguments:
            # The other hidden arguments are remainders and offsets, which are 0, and services that are absent.
            data = hidden.get(each.kind, 0).to_bytes(each.size, "little") if each.is_hidden else next(explicit)
            block[each.offset : each.offset + each.size] = data
        return bytes(block)

    def _packet(self, arguments: int) -> bytes:
        """HSA's kernel dispatch packet."""
        lanes = (count * size for count, size in zip(self.grid, self.block, strict=True))
        sizes = (self.kernel.scratch_bytes, self.kernel.lds_bytes + self.shared_bytes)
        return struct.pack("<2xH3H2x3I2I8xQ16x", 3, *self.block, *lanes, *sizes, arguments)

    @cached_property
    def _image_address(self) -> int:
        if self.kernel.code.has_relocations:
            raise UnknownInstructionError("a code object with relocations")
        return self._placed(self.kernel.code.image)

    def _placed(self, data: bytes) -> int:
        """The address of a copy that lasts as long as the launch."""
        address = self.memory.allocate(len(data))
        self.allocations.callback(self.memory.free, address)
        self.memory.write(address, data)
        return address
