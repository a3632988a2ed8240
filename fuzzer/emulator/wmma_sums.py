"""How RDNA's WMMA and dot instructions add up products of narrow floats, bit for bit.

The rules are those that AMD's rocjitsu project inferred from a Radeon Pro W7900 and a Radeon AI Pro R9700, in
ROCm/rocm-systems issue 12056. A step puts a few exact products and the accumulator on one grid, adds them there, and
rounds. Arrays are as in `mfma_sums`.
"""

from typing import NamedTuple

import numpy as np

from . import floats
from .chips import Chip
from .mfma_sums import ELEMENTS_AT_ONCE, is_exact, leading_bit

# The grid is this share of the greatest product of two factors' powers of two, or that of the accumulator's.
_BELOW_PRODUCTS, _BELOW_ACCUMULATOR = 2.0**-24, 2.0**-26
_LEAST_F32, _LEAST_F16, _NOTHING = 2.0**-126, 2.0**-14, 2.0**-400
_NAN_OF_A_FACTOR, _NAN_OF_INFINITIES = np.array([0xFFC00A3D, 0xFFC00000], np.uint32).view(np.float32)


class Unit(NamedTuple):
    chip: Chip
    least_normals: tuple[float, float]
    """In the formats of `a` and `b`. A subnormal factor is aligned as if it were that."""
    group: int
    """How many factors a register holds. A step takes one such group on RDNA3, and two on RDNA4."""
    result: str
    saturates: bool = False


def wmma_sum(a: np.ndarray, b: np.ndarray, c: np.ndarray, unit: Unit) -> np.ndarray:
    if unit.chip is Chip.GFX1100:
        # f16 has no subnormal of f32, so this flushes only bf16 factors.
        a, b = floats.flush(a), floats.flush(b)
    elif unit.result == "f32" and is_exact(a, b, c, unit.least_normals):
        return a @ b + c + np.float32(0)
    batch = max(ELEMENTS_AT_ONCE // c[0].size, 1)
    parts = (slice(at, at + batch) for at in range(0, len(c), batch))
    return np.concatenate([_summed(a[part], b[part], c[part], unit) for part in parts])


def _summed(a: np.ndarray, b: np.ndarray, c: np.ndarray, unit: Unit) -> np.ndarray:
    step, width = (_rdna3_step, unit.group) if unit.chip is Chip.GFX1100 else (_rdna4_step, 2 * unit.group)
    # Both become [depth, batch, rows, columns], with an axis of length 1.
    left, right = a.transpose(2, 0, 1)[..., None].astype(float, "C"), b.swapaxes(0, 1)[:, :, None].astype(float, "C")
    left_powers, right_powers = (
        np.maximum(leading_bit(x), least) * (x != 0) for x, least in zip((left, right), unit.least_normals, strict=True)
    )
    left_powers *= _BELOW_PRODUCTS
    is_finite = np.isfinite(left).all() and np.isfinite(right).all()
    for first in range(0, len(left), width):
        part = slice(first, first + width)
        products, grids = left[part] * right[part], left_powers[part] * right_powers[part]
        total = _rounded(step(products, grids, c, unit), unit)
        if not is_finite:
            has_nan = (np.isnan(left[part]) | np.isnan(right[part])).any(0)
            is_invalid = np.isnan(products.sum(0)) | np.isnan(total) & ~np.isnan(c)
            invalid = _NAN_OF_INFINITIES if unit.group == 2 else _NAN_OF_A_FACTOR
            total = np.where(has_nan, _NAN_OF_A_FACTOR, np.where(is_invalid, invalid, total))
        c = total
    return c


def _rdna3_step(products: np.ndarray, grids: np.ndarray, c: np.ndarray, unit: Unit) -> np.ndarray:
    """A term that lacks the accumulator's sign is complemented and not negated, so it is one unit off, even a zero."""
    own = floats.flush(c).astype(float)
    least = _LEAST_F16 if unit.result == "f16" else _NOTHING
    grid = np.maximum(np.maximum(*grids), np.maximum(leading_bit(own), least) * _BELOW_ACCUMULATOR)
    first, second = np.signbit(products).view(np.int8)
    complements = 2 * np.signbit(own).view(np.int8) - first - second
    products = np.trunc(products / grid)
    total = (products[0] + products[1] + np.trunc(own / grid) + complements) * grid
    # It flushes what is subnormal once it has been rounded to 24 bits.
    return total * (np.abs(total) >= _LEAST_F32 * (1 - 2.0**-25))


def _rdna4_step(products: np.ndarray, grids: np.ndarray, c: np.ndarray, unit: Unit) -> np.ndarray:
    """Each group is first added on a grid of its own. Bits fall off towards minus infinity."""
    own, least = c.astype(float), _LEAST_F16 if unit.result == "f16" else _LEAST_F32
    grids = np.maximum(grids.reshape(-1, unit.group, *c.shape).max(1), _NOTHING)
    groups = np.floor(products.reshape(-1, unit.group, *c.shape) / grids[:, None]).sum(1) * grids
    grid = np.maximum(grids.max(0), np.maximum(leading_bit(own), least) * _BELOW_ACCUMULATOR)
    counts = (np.abs(own) >= grid) | (grid <= least)
    return (np.floor(groups / grid).sum(0) + np.floor(own * counts / grid)) * grid


def _rounded(total: np.ndarray, unit: Unit) -> np.ndarray:
    """A zero is always positive."""
    if unit.result == "f16":
        half = total.astype(np.float16)
        return (floats.saturated(half, total) if unit.saturates else half).astype(np.float32) + np.float32(0)
    single = total.astype(np.float32) + np.float32(0)
    return (single.view(np.uint32) & 0xFFFF0000).view(np.float32) if unit.result == "bf16" else single
