"""How MFMA adds up products of narrow floats, bit for bit.

The models are those of Xie et al., arXiv 2511.10909. Each function takes f32 arrays: `a` is [batch, rows, depth], `b`
is [batch, depth, columns], and the accumulator `c` and the result are [batch, rows, columns].
"""

import math
from typing import NamedTuple

import numpy as np

from . import floats

# Fraction bits that gfx942 keeps: of a product below the greatest exponent in its group, of the accumulator and the
# group's sum below the greater of their exponents, and of the total before it is rounded.
_PRODUCT_BITS, _ACCUMULATOR_BITS, _GROUP_BITS, _TOTAL_BITS = 24, 24, 32, 31
_LEAST_F32, _OVERFLOW = 2.0**-126, 2.0**128
# Below every product, and above every finite sum. An infinity or NaN is itself under any finite scaling.
_NOTHING, _HUGE = 2.0**-255, 2.0**255
# Factors within this range, and with no more bits than these, are tried for a sum that is exact.
_PLAIN_RANGE, _FACTOR_BITS = (2.0**-40, 2.0**40), 16
_EXPONENT_FIELD, _BIAS = 0x7FF << 52, 1023
# Larger arrays come from fresh pages, which costs several times as much as the arithmetic on them.
ELEMENTS_AT_ONCE = 1 << 13


class Alignment(NamedTuple):
    """How one of gfx942's instructions groups its products."""

    least_normals: tuple[float, float]
    """In the formats of `a` and `b`. A subnormal factor is aligned as if it were that."""
    step: int
    """How many products meet the accumulator at once."""
    by_parity: bool
    """Whether the products at even and at odd depths are two groups, as for 8-bit factors."""


def flushed_sum(a: np.ndarray, b: np.ndarray, c: np.ndarray, step: int) -> np.ndarray:
    """gfx90a adds `step` products in a tree, and then the accumulator. Each operation rounds to f32 and flushes."""
    a, b, c = (np.where(np.abs(each) < _LEAST_F32, 0, each) for each in (a, b, c))
    for first in range(0, a.shape[2], step):
        sums = [floats.flush(a[:, :, k, None] * b[:, None, k]) for k in range(first, first + step)]
        while len(sums) > 1:
            sums = [floats.flush(left + right) for left, right in zip(sums[::2], sums[1::2], strict=True)]
        c = floats.flush(c + sums[0])
    return c


def aligned_sum(a: np.ndarray, b: np.ndarray, c: np.ndarray, alignment: Alignment) -> np.ndarray:
    """gfx942 adds in fixed point. It drops the bits that fall off as it aligns the terms, and rounds once a step."""
    if is_exact(a, b, c, alignment.least_normals):
        return a @ b + c + np.float32(0)
    steps = -(-a.shape[2] // alignment.step)
    batch, result = max(ELEMENTS_AT_ONCE // (c[0].size * steps * (1 + alignment.by_parity)), 1), np.empty_like(c)
    for first in range(0, len(c), batch):
        part = slice(first, first + batch)
        total = c[part]
        for step_sum, power in zip(*_step_sums(a[part], b[part], steps, alignment), strict=True):
            total = _accumulated(total, step_sum, power, drops_far_accumulator=alignment.by_parity)
        result[part] = total
    result[np.isnan(result)] = -np.nan
    return result


def is_exact(a: np.ndarray, b: np.ndarray, c: np.ndarray, least_normals: tuple[float, float]) -> bool:
    """Whether all terms are multiples of one power of two, and so small that no bit falls off in any order."""
    reach, quantum = float(a.shape[2]), 1.0
    for factor, least in zip((a, b), least_normals, strict=True):
        largest = max(float(np.abs(factor).max()), least)
        if not _PLAIN_RANGE[0] < largest < _PLAIN_RANGE[1]:
            return False
        unit = 2.0 ** (math.frexp(largest)[1] - _FACTOR_BITS)
        whole = (factor / np.float32(unit)).astype(np.int32)
        if not np.array_equal(whole.astype(np.float32) * np.float32(unit), factor):
            return False
        bits = int(np.bitwise_or.reduce(whole, axis=None)) | 1 << _FACTOR_BITS
        reach, quantum = reach * largest, quantum * unit * (bits & -bits)
    reach += float(np.abs(c).max())
    if not reach < _OVERFLOW:
        return False
    unit = np.float32(2.0 ** (math.frexp(reach)[1] - _PRODUCT_BITS))
    return bool(quantum >= unit) and np.array_equal(np.rint(c / unit) * unit, c)


def leading_bit(x: np.ndarray) -> np.ndarray:
    return np.minimum((x.view(np.int64) & _EXPONENT_FIELD).view(np.float64), _HUGE)


def _floored(x: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Without the bits below `unit`, in two's complement."""
    return np.floor(x / unit) * unit


def _step_sums(a: np.ndarray, b: np.ndarray, steps: int, alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """[steps, batch, rows, columns]: the sum of a step's products, and the power of two to which they were aligned."""
    groups = 2 if alignment.by_parity else 1
    # Both become [group, steps, batch, products, rows or columns].
    a, b = (
        each.reshape(len(a), steps, -1, groups, each.shape[2]).transpose(3, 1, 0, 2, 4).astype(np.float64, order="C")
        for each in (a.swapaxes(1, 2), b)
    )
    powers = _greatest_products(a, b, alignment.least_normals)
    units = powers * 2.0**-_PRODUCT_BITS
    may_overflow = powers.max() >= _OVERFLOW / 2
    if not may_overflow and _finest_bit(a) * _finest_bit(b) >= units.max():
        # No bit falls off, as is usual for integers and for 8-bit factors.
        sums = a.swapaxes(-1, -2) @ b
    else:
        sums = _truncated_sums(a, b, units, may_overflow)
    if not alignment.by_parity:
        return sums[0], powers[0]
    greater = np.maximum(*powers)
    return np.add(*_floored(sums, greater * 2.0**-_PRODUCT_BITS)), greater


def _greatest_products(a: np.ndarray, b: np.ndarray, least_normals: tuple[float, float]) -> np.ndarray:
    """For each group, the greatest product of its factors' powers of two. Products that are zero do not count.

    A matrix product finds it: a sum of at most eight powers of 16 is less than 16 times the greatest of them.
    """
    left, right = (
        np.square(np.square(np.clip(leading_bit(each), least, _OVERFLOW / 2))) * (each != 0)
        for each, least in zip((a, b), least_normals, strict=True)
    )
    fields = (left.swapaxes(-1, -2) @ right + _NOTHING**4).view(np.int64) >> 52
    return ((fields + 3 * _BIAS) >> 2 << 52).view(np.float64)


def _finest_bit(x: np.ndarray) -> float:
    """A power of two that divides every finite number."""
    fractions = int(np.bitwise_or.reduce(x.view(np.int64), axis=None)) | 1 << 52
    return float(leading_bit(x).min(initial=_HUGE, where=x != 0)) * (fractions & -fractions) * 2.0**-52


def _truncated_sums(a: np.ndarray, b: np.ndarray, units: np.ndarray, may_overflow: bool) -> np.ndarray:
    sums, products, scales = np.zeros_like(units), np.empty_like(units), 1 / units
    for k in range(a.shape[-2]):
        np.einsum("...i,...j->...ij", a[..., k, :], b[..., k, :], out=products)
        if may_overflow:
            products[np.abs(products) >= _OVERFLOW] *= np.inf
        products *= scales
        sums += np.trunc(products, out=products)
    return sums * units


def _accumulated(c: np.ndarray, step_sum: np.ndarray, power: np.ndarray, drops_far_accumulator: bool) -> np.ndarray:
    c = c.astype(np.float64)
    own = np.maximum(leading_bit(c), _LEAST_F32)
    unit = np.maximum(own, power) * 2.0**-_ACCUMULATOR_BITS
    if drops_far_accumulator:
        c *= own >= unit / 2
    total = _floored(c, unit) + _floored(step_sum, unit * 2.0 ** (_ACCUMULATOR_BITS - _GROUP_BITS))
    total = _floored(total, np.maximum(leading_bit(total), _LEAST_F32) * 2.0**-_TOTAL_BITS)
    return (total + 0.0).astype(np.float32)
