"""Refuses the launches that a GPU would refuse.

Source: `ihipLaunchKernel_validate` in ROCm's hip_module.cpp, and the ISA guides for the sizes of LDS.
"""

import math
from collections.abc import Sequence

from .chips import MAX_WORKGROUP_LANES
from .code_object import Kernel
from .errors import KernelFaultError, UnknownInstructionError

# A dispatch packet counts the lanes along each axis in 32 bits.
_MAX_GRID_LANES = (1 << 32) - 1


def check_launch(kernel: Kernel, grid: Sequence[int], block: Sequence[int], shared_bytes: int) -> None:
    if kernel.code.forbids_sram_ecc:
        # Such code counts on `d16` loads that keep the other half of a register.
        raise UnknownInstructionError("a chip without SRAM ECC")
    lds_bytes, most_bytes = kernel.lds_bytes + shared_bytes, kernel.code.chip.architecture.lds_bytes
    lanes, most_lanes = math.prod(block), min(kernel.max_lanes, MAX_WORKGROUP_LANES)
    shape = f"{list(grid)} workgroups of {list(block)} lanes"
    widest = max(count * size for count, size in zip(grid, block, strict=True))
    for is_refused, reason in (
        (lds_bytes > most_bytes, f"needs too much LDS: {lds_bytes} bytes, and the chip has {most_bytes}"),
        (lanes > most_lanes, f"has too large a workgroup: {lanes} lanes, and the most is {most_lanes}"),
        (widest > _MAX_GRID_LANES, f"has too large a grid: {shape}"),
        (0 in (*grid, *block), f"is empty: {shape}"),
    ):
        if is_refused:
            raise KernelFaultError(f"a GPU refuses a launch that {reason}, in {kernel.name}")
