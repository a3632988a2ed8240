"""The chip's floating point, on numpy arrays. It shares nothing with the oracle, so that each checks the other."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property

import numpy as np

from .errors import UnknownInstructionError

FP16_OVFL, GPR_IDX_EN, VSKIP = 1 << 23, 1 << 27, 1 << 28
_ROUNDING_BITS = 0xF
# DEBUG and EXCP_EN call a trap handler. The bits that neither this nor `Mode` names change nothing that a kernel sees.
_TRAPPING_BITS = 0x3FF << 11


class Rounding(IntEnum):
    NEAREST = 0
    UP = 1
    DOWN = 2
    TOWARDS_ZERO = 3


@dataclass(frozen=True)
class Flushing:
    """Where subnormal numbers become zero."""

    inputs: bool
    outputs: bool


@dataclass(frozen=True, eq=False)
class Mode:
    """A wave's MODE register. Get one from `mode_of`."""

    bits: int
    flushing: dict[int, Flushing]
    """By the bytes of a number."""
    clamps_nan: bool
    is_ieee: bool
    rounding: dict[int, Rounding]
    """By the bytes of a result."""
    saturates: bool
    """Whether an f16 or fp8 result that overflows becomes the largest number."""
    indexes_registers: bool
    skips_vectors: bool
    is_rare: bool
    """Whether any of the last four differs from its default."""


@cache
def mode_of(bits: int) -> Mode:
    if bits & _TRAPPING_BITS:
        raise UnknownInstructionError("a MODE that enables traps")
    single, others = (Flushing(not bits >> at & 1, not bits >> at & 2) for at in (4, 6))
    return Mode(
        bits,
        flushing={2: others, 4: single, 8: others},
        clamps_nan=bool(bits & 0x100),
        is_ieee=bool(bits & 0x200),
        rounding={size: Rounding(bits >> at & 3) for size, at in ((2, 2), (4, 0), (8, 2))},
        saturates=bool(bits & FP16_OVFL),
        indexes_registers=bool(bits & GPR_IDX_EN),
        skips_vectors=bool(bits & VSKIP),
        is_rare=bool(bits & (_ROUNDING_BITS | FP16_OVFL | GPR_IDX_EN | VSKIP)),
    )


_BITS = {2: np.dtype(np.uint16), 4: np.dtype(np.uint32), 8: np.dtype(np.uint64)}
_MANTISSA_BITS = {2: 10, 4: 23, 8: 52}
_BELOW_12_BITS = 0xFFF
_BELOW_F32, _LEAST_F32 = (1 << 52 - 23) - 1, np.finfo(np.float32).smallest_normal


def bits_of(x: np.ndarray) -> np.ndarray:
    return x.view(_BITS[x.itemsize])


def biased_exponent(x: np.ndarray) -> np.ndarray:
    return (bits_of(x) << 1 >> (_MANTISSA_BITS[x.itemsize] + 1)).astype(np.int32)


def flush(x: np.ndarray) -> np.ndarray:
    bits = bits_of(x)
    # With the sign shifted out, subtracting 1 sends zero to the top and leaves the subnormal numbers at the bottom.
    if ((bits << 1) - bits.dtype.type(1)).min() >= (2 << _MANTISSA_BITS[x.itemsize]) - 1:
        return x
    return np.where(np.abs(x) < np.finfo(x.dtype).smallest_normal, x * 0, x)


def _quiet_bit(x: np.ndarray) -> int:
    return 1 << (_MANTISSA_BITS[x.itemsize] - 1)


def is_signalling(x: np.ndarray) -> np.ndarray:
    return np.isnan(x) & (bits_of(x) & _quiet_bit(x) == 0)


def quiet(x: np.ndarray) -> np.ndarray:
    nan = np.isnan(x)
    return np.where(nan, bits_of(x) | _quiet_bit(x), bits_of(x)).view(x.dtype) if nan.any() else x


def convert(x: np.ndarray, to: type[np.floating]) -> np.ndarray:
    """numpy's own conversions can keep a NaN signalling, which would change a later minimum."""
    return quiet(x.astype(to))


def narrow(x: np.ndarray, to: np.dtype, rounding: Rounding) -> np.ndarray:
    """For the directed modes: the nearest number, or its neighbour if that lies on the wrong side."""
    nearest = convert(x, to.type)
    goes_up = x < 0 if rounding is Rounding.TOWARDS_ZERO else np.bool_(rounding is Rounding.UP)
    neighbour = np.nextafter(nearest, np.where(goes_up, np.inf, -np.inf).astype(to))
    return np.where(np.where(goes_up, nearest < x, nearest > x), neighbour, nearest)


def saturated(result: np.ndarray, *sources: np.ndarray) -> np.ndarray:
    """What MODE.FP16_OVFL makes of an f16 result. An infinity stays only where a source was not finite."""
    overflows = np.isinf(result)
    for source in sources:
        overflows = overflows & np.isfinite(source)
    return np.where(overflows, np.copysign(np.finfo(result.dtype).max, result), result)


def clamp(x: np.ndarray, mode: Mode) -> np.ndarray:
    """What the `clamp` modifier does."""
    low = ~(x > 0) if mode.clamps_nan else x <= 0
    return np.where(low, 0, np.where(x > 1, 1, x))


def fused_to_odd(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """`a * b + c` of f32 or f16 as an f64 whose last bit is sticky, so that narrowing it rounds only once."""
    product, addend = np.multiply(a, b, dtype=np.float64), c.astype(np.float64)
    total = product + addend
    virtual = total - product
    # Knuth's two-sum. The error is NaN unless the total is finite.
    outwards = ((product - (total - virtual)) + (addend - virtual)) * total
    inwards = outwards < 0
    return ((total.view(np.int64) - inwards) | (inwards | (outwards > 0))).view(np.float64)


def fma(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    if c.itemsize == 4:
        if (product := _exact_product(a, b)) is not None:
            return product + c
        total = np.multiply(a, b, dtype=np.float64) + c
        result = total.astype(np.float32)
        # Rounding twice goes wrong only where the first rounding gives a tie, which lies elsewhere among subnormals.
        is_tie = total.view(np.int64) & _BELOW_F32 == _BELOW_F32 // 2 + 1
        if not (is_tie | (np.abs(result) <= _LEAST_F32) & (total != 0)).any():
            return result
    return scaled_fma(a, b, c, 0) if c.itemsize == 8 else fused_to_odd(a, b, c).astype(c.dtype)


def _exact_product(a: np.ndarray, b: np.ndarray) -> np.ndarray | None:
    """In f32, if that needs no rounding. Two factors of 12 significant bits need none, short of the extremes."""
    left, right = (int(np.bitwise_or.reduce(bits_of(factor), None)) for factor in (a, b))
    if (left | right) & _BELOW_12_BITS:
        return None
    try:
        with np.errstate(over="raise", under="raise"):
            return a * b
    except FloatingPointError:
        return None


def scaled_fma(a: np.ndarray, b: np.ndarray, c: np.ndarray, power: np.ndarray | int) -> np.ndarray:
    """`(a * b + c) * 2**power` of f64, rounded once. numpy has no wider type, so it takes Python's integers."""
    return np.asarray(np.frompyfunc(_scaled_fma, 4, 1)(a, b, c, power), np.float64)


def _scaled_fma(a: float, b: float, c: float, power: int) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c + 0.0
    (top_a, bottom_a), (top_b, bottom_b), (top_c, bottom_c) = (x.as_integer_ratio() for x in (a, b, c))
    top = top_a * top_b * bottom_c + top_c * bottom_a * bottom_b
    try:
        # Integers have no sign for a zero.
        return (top << max(power, 0)) / (bottom_a * bottom_b * bottom_c << max(-power, 0)) if top else a * b + c
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def _extreme(a: np.ndarray, b: np.ndarray, is_ieee: bool, largest: bool) -> np.ndarray:
    """A quiet NaN loses to a number, and -0 is less than +0. In IEEE mode a signalling NaN wins."""
    bits_a, bits_b = bits_of(a), bits_of(b)
    wins, tie = (a > b, bits_a & bits_b) if largest else (a < b, bits_a | bits_b)
    nan_a, nan_b = np.isnan(a), np.isnan(b)
    result = np.where(a == b, tie, np.where(wins | nan_b, bits_a, bits_b)).view(a.dtype)
    if is_ieee:
        for each, nan in ((b, nan_b), (a, nan_a)):
            if nan.any():
                signalling = nan & (bits_of(each) & _quiet_bit(each) == 0)
                result = np.where(signalling, (bits_of(each) | _quiet_bit(each)).view(a.dtype), result)
    return result


def max_number(a: np.ndarray, b: np.ndarray, mode: Mode) -> np.ndarray:
    return quiet(a) if a is b and mode.is_ieee else _extreme(a, b, mode.is_ieee, largest=True)


def min_number(a: np.ndarray, b: np.ndarray, mode: Mode) -> np.ndarray:
    return _extreme(a, b, mode.is_ieee, largest=False)


def maximum_number(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """IEEE 754-2019's, in which any NaN loses."""
    return quiet(_extreme(a, b, False, largest=True))


def minimum_number(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return quiet(_extreme(a, b, False, largest=False))


def maximum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """IEEE 754-2019's, which keeps a NaN."""
    return quiet(np.where(a == b, (bits_of(a) & bits_of(b)).view(a.dtype), np.maximum(a, b)))


def minimum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return quiet(np.where(a == b, (bits_of(a) | bits_of(b)).view(a.dtype), np.minimum(a, b)))


def from_f16(bits: np.ndarray) -> np.ndarray:
    """The low halves of registers, as f32."""
    return convert(bits.astype(np.uint16).view(np.float16), np.float32)


def to_f16(x: np.ndarray, mode: Mode) -> np.ndarray:
    half = convert(x, np.float16)
    return bits_of(saturated(half, x) if mode.saturates else half).astype(np.uint32)


def from_bf16(bits: np.ndarray) -> np.ndarray:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def to_bf16(x: np.ndarray) -> np.ndarray:
    bits = x.view(np.uint32)
    return np.where(np.isnan(x), bits >> 16 | 0x40, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@dataclass(frozen=True)
class Float8:
    """An 8-bit format, as the conversions treat it."""

    mantissa_bits: int
    bias: int
    largest: int
    """The code of the largest number. What rounds to more gets the next code: an infinity or NaN."""
    nan: int

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The low bytes of registers, as f32."""
        return self._values.take(codes & 0xFF)

    def encode(self, x: np.ndarray, saturates: bool = False) -> np.ndarray:
        if saturates:
            # Unlike for f16, an infinity becomes the largest number too.
            x = x.clip(-self._values[self.largest], self._values[self.largest])
        # The top half of an f32 decides its code, once the bottom half is folded into its last bit.
        bits = x.view(np.uint32)
        return self._codes.take(bits >> 16 | (bits & 0xFFFF != 0))

    @cached_property
    def _magnitudes(self) -> np.ndarray:
        """Of the codes up to one past the largest, as if the exponent had no limit."""
        exponent, mantissa = np.divmod(np.arange(self.largest + 2), 1 << self.mantissa_bits)
        significand = mantissa + ((exponent > 0) << self.mantissa_bits)
        return np.ldexp(significand, np.maximum(exponent, 1) - self.bias - self.mantissa_bits)

    @cached_property
    def _values(self) -> np.ndarray:
        positive = np.full(129, np.nan, np.float32)
        positive[: self.largest + 2] = [*self._magnitudes[:-1], np.inf]
        values = np.concatenate([positive[:128], -positive[:128]])
        values[[self.nan, self.nan | 0x80]] = np.nan
        return values

    @cached_property
    def _codes(self) -> np.ndarray:
        sizes = from_bf16(np.arange(1 << 15))
        midpoints = ((self._magnitudes[:-1] + self._magnitudes[1:]) / 2).astype(np.float32)
        down, up = (np.searchsorted(midpoints, sizes, side) for side in ("left", "right"))
        positive = np.where(np.isnan(sizes), self.nan, np.where(down % 2, up, down))
        has_one_zero = self.nan == 0x80
        negative = np.where(has_one_zero & (positive == 0), 0, positive | 0x80)
        return np.concatenate([positive, negative]).astype(np.uint32)


# AMD calls four exponent bits "fp8" and five "bf8". gfx942 has the FNUZ formats, and later chips those of the OCP.
FNUZ = {"fp8": Float8(3, 8, 0x7F, nan=0x80), "bf8": Float8(2, 16, 0x7F, nan=0x80)}
OCP = {"fp8": Float8(3, 7, 0x7E, nan=0x7F), "bf8": Float8(2, 15, 0x7B, nan=0x7F)}

_FP4_SIZES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
_FP4_VALUES = np.concatenate([_FP4_SIZES, -_FP4_SIZES])
_FP4_MIDPOINTS = (_FP4_SIZES[:-1] + _FP4_SIZES[1:]) / 2


def from_fp4(codes: np.ndarray) -> np.ndarray:
    """The low four bits of registers, as f32."""
    return _FP4_VALUES.take(codes & 0xF)


def to_fp4(x: np.ndarray) -> np.ndarray:
    """E2M1 has only finite numbers, so overflow and NaN give the largest one of the same sign."""
    down, up = (np.searchsorted(_FP4_MIDPOINTS, np.abs(x), side) for side in ("left", "right"))
    return np.where(down % 2, up, down).astype(np.uint32) | x.view(np.uint32) >> 31 << 3
