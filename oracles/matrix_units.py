"""How each chip's matrix instructions add up products of narrow floats, and what that can lose.

Such a unit works in steps. A step takes a few exact products and the accumulator, aligns them to the greatest exponent
among them, drops the bits that fall off, adds the rest exactly, and rounds. A product is aligned by its *nominal* size:
the product of its factors' powers of two, where a subnormal factor counts as the least normal number.

Matrix instructions on whole f32 values are chains of IEEE multiply-adds, so they need no row.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..generators.formats import BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F16, F32, FloatFormat


@dataclass(frozen=True)
class MatrixUnit:
    source: str
    factors: tuple[FloatFormat, ...]
    """Both factors have the same one of these formats, except that those of 8 bits mix."""
    width: int = 1
    """The products in a step."""
    product_bits: float = math.inf
    """How many bits it keeps below the greatest nominal product of a step."""
    sum_bits: float = math.inf
    """How many bits it keeps below the leading one of the accumulator."""
    truncates: tuple[FloatFormat, ...] = ()
    """The accumulators in which a step does not round to nearest, so that it may err by a whole ulp."""
    f32_precision: int = F32.precision
    """The significant bits of a step's f32 result."""
    flushes: tuple[FloatFormat, ...] = ()
    """Formats whose subnormal factors become zero. f32 stands for the accumulator."""
    has_ones_complement: bool = False
    """Whether a term that lacks the accumulator's sign loses its last aligned bit, even if the term is zero."""
    cuts_factors: bool = False
    """Whether it drops a factor's last bits. They may be all that tell it from zero, or a NaN from an infinity."""

    def product_loss(self, nominal: np.ndarray, count: np.ndarray | int) -> np.ndarray:
        """What aligning to products loses, if `count` of them are not zero and their nominal sizes sum to `nominal`."""
        products = self.width if self.has_ones_complement else np.minimum(count, self.width)
        return (products + 1) * 2.0**-self.product_bits * nominal

    @property
    def sum_loss(self) -> float:
        """What aligning to the accumulator loses for each product that is not zero, as a share of the accumulator."""
        return (self.width if self.has_ones_complement else 1) * 2.0**-self.sum_bits

    def truncation(self, into: FloatFormat) -> float:
        """What truncating loses in a step, as a share of its result. A narrow accumulator may be held in f32."""
        truncated = (each for each in self.truncates if each in (into, F32))
        return max((2.0 ** (1 - min(each.precision, self.f32_precision)) for each in truncated), default=0.0)


@dataclass(frozen=True)
class MatrixUse:
    """The units to which a compiler, as it is configured, may hand a sum of products."""

    units: tuple[MatrixUnit, ...] = ()
    takes_vectors: bool = False
    """Whether it also does so where a factor is a vector, and not only for two matrices."""
    scaled_as: tuple[FloatFormat, ...] = ()
    """The formats in which it may hand them a factor that has a block scale."""


_PAPER = "Xie et al., arXiv 2511.10909, and its mmasim"
_ROCJITSU = "rocjitsu in ROCm/rocm-systems, from measurements"
_OCP, _FNUZ = (F8E4M3FN, F8E5M2), (F8E4M3FNUZ, F8E5M2FNUZ)

_CDNA2 = MatrixUnit(f"{_PAPER}; PyTorch's notes on numerical accuracy", (F16, BF16), flushes=(F16, BF16, F32))
# It cuts a step's products to 32 bits below the accumulator, and then their total to 31.
_CDNA3 = MatrixUnit(_PAPER, (F16, BF16), width=8, product_bits=24, sum_bits=30)
_CDNA3_FP8 = replace(_CDNA3, factors=_FNUZ, width=16)
_ASSUMED = "nobody has published measurements, so it is taken to be as gfx942"
_RDNA3 = MatrixUnit(
    f"gfx11_dot2.h of {_ROCJITSU}",
    (F16, BF16),
    width=2,
    product_bits=24,
    sum_bits=26,
    truncates=(BF16,),
    flushes=(BF16, F32),
    has_ones_complement=True,
)
_RDNA4 = MatrixUnit(f"gfx12_dot.h of {_ROCJITSU}", (F16, BF16), 4, product_bits=24, sum_bits=26, truncates=(BF16,))
# Code for these also runs on Hopper and Blackwell, whose steps are twice as wide and keep one more bit.
_AMPERE = MatrixUnit(_PAPER, (F16, BF16), width=8, product_bits=24, sum_bits=24, truncates=(F32,))
_ADA_FP8 = MatrixUnit(_PAPER, _OCP, width=16, product_bits=13, sum_bits=13, truncates=(F32,), f32_precision=14)

_HOPPER = replace(_AMPERE, width=16, product_bits=25, sum_bits=25)

GPU_UNITS = {
    "gfx90a": (_CDNA2,),
    "gfx942": (_CDNA3, _CDNA3_FP8),
    "gfx950": (replace(_CDNA3, source=_ASSUMED), replace(_CDNA3_FP8, source=_ASSUMED, factors=_OCP)),
    "gfx1100": (_RDNA3,),
    "gfx1201": (_RDNA4, replace(_RDNA4, factors=_OCP, width=8, truncates=())),
    "sm_80": (_AMPERE,),
    "sm_89": (_AMPERE, _ADA_FP8),
    "sm_90": (_HOPPER, replace(_ADA_FP8, width=32)),
}
ARM_BF16 = MatrixUnit(
    "BFDOT and BFMMLA in Arm's architecture manual, which round to odd", (BF16,), truncates=(F32,), flushes=(BF16, F32)
)
X86_BF16 = MatrixUnit("VDPBF16PS and TDPBF16PS in Intel's manual, which round to nearest", (BF16,), flushes=(BF16, F32))
ONEDNN_UNITS = {"aarch64": (ARM_BF16,), "x86_64": (X86_BF16,)}
"""By the machine's architecture."""
