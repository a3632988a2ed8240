"""The chips that are modelled, and what tells them apart besides their opcodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from . import encodings
from .encodings import Encodings

MAX_WORKGROUP_LANES = 1024


@dataclass(frozen=True, eq=False)
class Counters:
    """They count the memory instructions that have not finished."""

    vector: str
    lds: str
    scalar: str
    counts_stores: bool
    """Whether `vector` does. Otherwise they have a counter of their own, which guards no register."""
    waits: Mapping[str, Mapping[str, Sequence[int]]]
    """By instruction and counter: the bits of the immediate that hold the count to wait for."""

    def awaited_by(self, name: str, immediate: int) -> dict[str, int]:
        return {
            counter: sum((immediate >> bit & 1) << at for at, bit in enumerate(bits))
            for counter, bits in self.waits.get(name, {}).items()
        }


@dataclass(frozen=True, eq=False)
class Architecture:
    encodings: Encodings
    counters: Counters
    wave_sizes: tuple[int, ...]
    is_rdna: bool = False
    """Then a register's halves are operands of their own, and there is a null register and no SDWA."""
    lds_bytes: int = 64 << 10
    """The most that one workgroup can have."""
    lds_granule: int = 512
    """The hardware hands out LDS in blocks of this many bytes."""
    permuted_lanes: int = 64
    """How many lanes a permutation through LDS reaches."""


class Chip(IntEnum):
    """The values are the `EF_AMDGPU_MACH` field of a code object's ELF flags."""

    GFX90A = 0x3F
    GFX942 = 0x4C
    GFX950 = 0x4F
    GFX1100 = 0x41
    GFX1201 = 0x4E

    @property
    def architecture(self) -> Architecture:
        return _ARCHITECTURES[self]

    @property
    def is_rdna(self) -> bool:
        return _ARCHITECTURES[self].is_rdna


_COUNT = range(6)
_CDNA_WAITS = {"s_waitcnt": {"vmcnt": (0, 1, 2, 3, 14, 15), "expcnt": range(4, 7), "lgkmcnt": range(8, 12)}}
_RDNA3_WAITS = {
    "s_waitcnt": {"vmcnt": range(10, 16), "expcnt": range(3), "lgkmcnt": range(4, 10)},
    "s_waitcnt_vmcnt": {"vmcnt": _COUNT},
    "s_waitcnt_lgkmcnt": {"lgkmcnt": _COUNT},
}
_RDNA4_WAITS = {
    "s_wait_loadcnt": {"loadcnt": _COUNT},
    "s_wait_dscnt": {"dscnt": _COUNT},
    "s_wait_kmcnt": {"kmcnt": _COUNT},
    "s_wait_loadcnt_dscnt": {"loadcnt": range(8, 14), "dscnt": _COUNT},
    "s_wait_storecnt_dscnt": {"dscnt": _COUNT},
}
_CDNA3 = Architecture(encodings.CDNA3, Counters("vmcnt", "lgkmcnt", "lgkmcnt", True, _CDNA_WAITS), (64,))
_ARCHITECTURES = {
    Chip.GFX90A: replace(_CDNA3, encodings=encodings.CDNA2),
    Chip.GFX942: _CDNA3,
    Chip.GFX950: replace(_CDNA3, lds_bytes=160 << 10, lds_granule=1280),
    Chip.GFX1100: Architecture(
        encodings.RDNA3, Counters("vmcnt", "lgkmcnt", "lgkmcnt", False, _RDNA3_WAITS), (32, 64), True, permuted_lanes=32
    ),
    Chip.GFX1201: Architecture(
        encodings.RDNA4, Counters("loadcnt", "dscnt", "kmcnt", False, _RDNA4_WAITS), (32, 64), True
    ),
}

ALL_CHIPS = tuple(Chip)
RDNA = tuple(chip for chip in Chip if chip.is_rdna)
CDNA = tuple(chip for chip in Chip if not chip.is_rdna)
ONLY_GFX90A, ONLY_GFX942, ONLY_GFX950, ONLY_GFX1100, ONLY_GFX1201 = ((chip,) for chip in Chip)
