"""Element types. Each exists once, so they compare by identity."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

from .errors import unknown_name


@dataclass(frozen=True, eq=False, repr=False)
class ElementType:
    name: str
    """As MLIR spells it."""
    width: int
    dtype: np.dtype

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return element_type, (self.name,)

    @property
    def type_class(self) -> str:
        """Types of one class go through the same code in a compiler, so they share their bugs."""
        return self.name

    @property
    def carrier(self) -> "ElementType":
        """The type in which it crosses a function's boundary."""
        return I8 if self in STORAGE or self is I4 else self

    @cached_property
    def bits_dtype(self) -> np.dtype:
        return np.dtype(f"u{self.dtype.itemsize}")

    def from_bits(self, bits: Any) -> np.ndarray:
        return np.asarray(bits).astype(self.bits_dtype).view(self.dtype)

    def number(self, bits: int) -> float:
        """What one bit pattern means."""
        return float(to_f64(self.from_bits(bits)))

    def from_bytes(self, raw: bytes, shape: Iterable[int]) -> np.ndarray:
        """A type narrower than a byte takes a whole one, whose other bits mean nothing."""
        bits = np.frombuffer(raw, self.bits_dtype) & ((1 << self.width) - 1)
        return bits.view(self.dtype).reshape(tuple(shape))

    def to_bits(self, values: np.ndarray) -> np.ndarray:
        return values.view(self.bits_dtype)

    def cast(self, values: Any) -> np.ndarray:
        """Rounds once, to nearest even. Overflow gives infinity, or NaN in a format that has none."""
        with np.errstate(all="ignore"):
            return np.asarray(values).astype(self.dtype)

    def ordinals(self, values: np.ndarray) -> np.ndarray:
        """Numbers the type's values in order, without gaps. Zero is 0, and -0 is -1 where it exists."""
        return values.astype(np.int64)

    def from_ordinals(self, ordinals: np.ndarray) -> np.ndarray:
        return ordinals.astype(self.dtype)


@dataclass(frozen=True, eq=False, repr=False)
class IntType(ElementType):
    """Signless, as in MLIR. Arrays hold the signed reading."""

    @property
    def type_class(self) -> str:
        return "int" if self.width >= 8 else self.name

    def bounds(self, is_signed: bool) -> tuple[int, int]:
        return (self.least, self.most) if is_signed else (0, 2 * self.most + 1)

    @property
    def least(self) -> int:
        return -(1 << (self.width - 1))

    @property
    def most(self) -> int:
        return (1 << (self.width - 1)) - 1

    def cast(self, values: Any) -> np.ndarray:
        """Saturates, where a program's own cast would be undefined."""
        return np.asarray(np.clip(np.nan_to_num(to_f64(np.asarray(values))), self.least, self.most)).astype(self.dtype)

    def wrapped(self, numbers: np.ndarray) -> np.ndarray:
        """Whole numbers as the type's arithmetic leaves them."""
        return (numbers - self.least) % (1 << self.width) + self.least


@dataclass(frozen=True, eq=False, repr=False)
class FloatFormat(ElementType):
    has_infinity: bool = True
    has_negative_zero: bool = True
    has_nan: bool = True
    """Without it, overflow saturates and a cast of NaN is undefined."""

    @property
    def type_class(self) -> str:
        return f"fp{self.width}" if self.width <= 8 else self.name

    @cached_property
    def precision(self) -> int:
        """Significant bits, the hidden one included."""
        return int(ml_dtypes.finfo(self.dtype).nmant) + 1

    @cached_property
    def largest(self) -> float:
        return float(ml_dtypes.finfo(self.dtype).max)

    @cached_property
    def smallest_normal(self) -> float:
        return float(ml_dtypes.finfo(self.dtype).smallest_normal)

    @cached_property
    def smallest_subnormal(self) -> float:
        return float(ml_dtypes.finfo(self.dtype).smallest_subnormal)

    @property
    def top(self) -> float:
        """The greatest value."""
        return np.inf if self.has_infinity else self.largest

    @property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    @property
    def nan_patterns(self) -> list[tuple[int, int]]:
        """The ranges of bit patterns that mean NaN."""
        if not self.has_nan:
            return []
        if not self.has_negative_zero:
            return [(self.sign_bit, self.sign_bit)]
        first = int(self.to_bits(self.cast(self.top))) + 1
        return [(sign + first, sign + self.sign_bit - 1) for sign in (0, self.sign_bit)]

    def clip(self, number: float) -> float:
        """Keeps a number from overflowing into NaN, in a format without infinity."""
        return float(np.clip(number, -self.top, self.top))

    def spacing(self, magnitude: np.ndarray) -> np.ndarray:
        """The distance between neighbouring values around `magnitude`, as if there were no overflow."""
        _, exponent = np.frexp(np.maximum(magnitude, self.smallest_normal))
        return np.ldexp(1.0, exponent - self.precision)

    def ordinals(self, values: np.ndarray) -> np.ndarray:
        bits = self.to_bits(values).astype(np.int64)
        return np.where(bits >= self.sign_bit, self.sign_bit - bits - self.has_negative_zero, bits)

    def from_ordinals(self, ordinals: np.ndarray) -> np.ndarray:
        negative = self.sign_bit - ordinals - self.has_negative_zero
        return self.from_bits(np.where(ordinals < 0, negative, ordinals))


@dataclass(frozen=True, eq=False, repr=False)
class ScaleFormat(FloatFormat):
    """Powers of two, without a sign or a zero. Programs only read it: MLIR leaves open how a cast to it rounds."""

    @property
    def type_class(self) -> str:
        return self.name

    @property
    def nan_patterns(self) -> list[tuple[int, int]]:
        return [(0xFF, 0xFF)]

    def ordinals(self, values: np.ndarray) -> np.ndarray:
        return self.to_bits(values).astype(np.int64)


BOOL = ElementType("i1", 1, np.dtype(np.bool_))
I8, I16, I32 = INTEGERS = tuple(IntType(f"i{width}", width, np.dtype(f"int{width}")) for width in (8, 16, 32))
I4 = IntType("i4", 4, np.dtype(ml_dtypes.int4))
"""For quantised weights. It is only widened and moved."""
I64 = IntType("i64", 64, np.dtype(np.int64))
"""Only a user's function takes or returns it."""
F32 = FloatFormat("f32", 32, np.dtype(np.float32))
F16 = FloatFormat("f16", 16, np.dtype(np.float16))
BF16 = FloatFormat("bf16", 16, np.dtype(ml_dtypes.bfloat16))
F8E4M3FN = FloatFormat("f8E4M3FN", 8, np.dtype(ml_dtypes.float8_e4m3fn), has_infinity=False)
F8E4M3FNUZ = FloatFormat("f8E4M3FNUZ", 8, np.dtype(ml_dtypes.float8_e4m3fnuz), False, has_negative_zero=False)
F8E5M2 = FloatFormat("f8E5M2", 8, np.dtype(ml_dtypes.float8_e5m2))
F8E5M2FNUZ = FloatFormat("f8E5M2FNUZ", 8, np.dtype(ml_dtypes.float8_e5m2fnuz), False, has_negative_zero=False)
F4E2M1FN = FloatFormat("f4E2M1FN", 4, np.dtype(ml_dtypes.float4_e2m1fn), False, has_nan=False)
F6E2M3FN = FloatFormat("f6E2M3FN", 6, np.dtype(ml_dtypes.float6_e2m3fn), False, has_nan=False)
F6E3M2FN = FloatFormat("f6E3M2FN", 6, np.dtype(ml_dtypes.float6_e3m2fn), False, has_nan=False)
F8E8M0FNU = ScaleFormat("f8E8M0FNU", 8, np.dtype(ml_dtypes.float8_e8m0fnu), False, has_negative_zero=False)

FP6 = (F6E2M3FN, F6E3M2FN)
FP8 = (F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ)
FLOATS = (F32, F16, BF16, *FP8)
"""The formats that ops compute in."""
STORAGE = (F4E2M1FN, *FP6, F8E8M0FNU)
"""Formats that are only cast and moved. IREE's ABI has no fp4 tensors, so they pass as one byte an element."""
ALL_FORMATS = (*FLOATS, *STORAGE)
# IREE 3.14.0 cannot store an fp6 value on any target, so those types are only used on request.
DEFAULT_FORMATS = tuple(each for each in ALL_FORMATS if each not in FP6)

_FAMILIES = {"fp8": FP8, "fp6": FP6, "fp4": (F4E2M1FN,)}
TYPE_FAMILIES = {family: [each.name for each in members] for family, members in _FAMILIES.items()}

_BY_NAME = {each.name: each for each in (BOOL, I4, *INTEGERS, I64, *ALL_FORMATS)}
_BY_DTYPE = {each.dtype: each for each in _BY_NAME.values()}
_USER_NAMES: dict[str, tuple[FloatFormat, ...]] = {
    **{name: (each,) for each in ALL_FORMATS for name in (each.name.lower(), each.dtype.name)},
    "fp32": (F32,),
    **dict.fromkeys(("fp16", "half"), (F16,)),
    **_FAMILIES,
}


def element_type(name: str) -> ElementType:
    return _BY_NAME[name]


def element_type_of(values: np.ndarray) -> ElementType:
    return _BY_DTYPE[values.dtype]


def parse_formats(names: Iterable[str]) -> tuple[FloatFormat, ...]:
    """Takes MLIR, numpy and torch names in any letter case, and `fp8`, `fp6` and `fp4`."""
    chosen: set[FloatFormat] = set()
    for name in names:
        bare = name.strip().lower().rpartition(".")[2]
        if bare not in _USER_NAMES:
            raise unknown_name("type", name, [*(each.name for each in ALL_FORMATS), *_FAMILIES], _USER_NAMES)
        chosen.update(_USER_NAMES[bare])
    return tuple(each for each in ALL_FORMATS if each in chosen)


def to_f64(values: np.ndarray) -> np.ndarray:
    """Exact. Signalling NaNs pass without a warning."""
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64)


def regrouped(bits: np.ndarray, width: int, new_width: int) -> np.ndarray:
    """The same bits in items of another width, along the last axis. The first item holds the lowest bits."""
    wide, narrow = max(width, new_width), min(width, new_width)
    shifts, bits = np.arange(0, wide, narrow, dtype=np.uint32), bits.astype(np.uint32) & np.uint32((1 << width) - 1)
    if new_width < width:
        return (bits[..., None] >> shifts & (1 << narrow) - 1).reshape(*bits.shape[:-1], -1)
    return np.bitwise_or.reduce(bits.reshape(*bits.shape[:-1], -1, len(shifts)) << shifts, -1)


def reinterpreted(values: np.ndarray, target: ElementType) -> np.ndarray:
    source = element_type_of(values)
    return target.from_bits(regrouped(source.to_bits(values), source.width, target.width))
