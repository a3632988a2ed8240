"""Conversions among integers and floats, down to 4 bits."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from .. import floats
from ..chips import ONLY_GFX942, ONLY_GFX950, ONLY_GFX1201, Chip
from ..floats import FNUZ, OCP, Float8, Mode
from ..instruction import Meaning, Trait
from ..operands import U16, U32, join_words
from .lanewise import Compute, insert, row

_Widen = _Narrow = Callable[[np.ndarray], np.ndarray]


def _to_integer(dtype: type[np.integer], whole: Compute = np.trunc) -> Compute:
    """It saturates, and NaN gives 0."""
    limits = np.iinfo(dtype)
    return lambda x: np.where(np.isnan(x), 0, whole(x.astype(np.float64)).clip(limits.min, limits.max)).astype(dtype)


def _to_float(dtype: type[np.floating]) -> Compute:
    return lambda x: floats.convert(x, dtype)


def _byte_to_float(index: int) -> Compute:
    return lambda x: (x >> 8 * index & 0xFF).astype(np.float32)


def _pack(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return floats.bits_of(low).astype(U32) | floats.bits_of(high).astype(U32) << 16


def _towards_zero(x: np.ndarray) -> np.ndarray:
    return floats.narrow(x, np.dtype(np.float16), floats.Rounding.TOWARDS_ZERO)


def _pack_f16(narrow: _Narrow) -> Compute:
    def compute(a: np.ndarray, b: np.ndarray, mode: Mode) -> np.ndarray:
        halves = [floats.saturated(narrow(x), x) if mode.saturates else narrow(x) for x in (a, b)]
        return _pack(*(map(floats.flush, halves) if mode.flushing[2].outputs else halves))

    return compute


def _pair(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return join_words(low.view(U32), high.view(U32))


def _float8_pair(of: Float8, low: np.ndarray, high: np.ndarray, mode: Mode) -> np.ndarray:
    return of.encode(low, mode.saturates) | of.encode(high, mode.saturates) << 8


def _float8_rows(name: str, of: Float8, chips: tuple[Chip, ...]) -> Iterator[Meaning]:
    """On CDNA, SDWA picks the source's byte or half."""

    def widen(x: np.ndarray, op_sel: int) -> np.ndarray:
        return of.decode(x >> 16 * (op_sel & 1) + 4 * (op_sel & 2))

    traits = Trait.SOURCE_SELECT_ONLY
    yield row(f"cvt_f32_{name}", "f32: u32 | op_sel", widen, traits | Trait.BYTE_SOURCE, chips)
    yield row(f"cvt_pk_f32_{name}", "u64: u16", lambda x: _pair(of.decode(x), of.decode(x >> 8)), traits, chips)
    yield row(
        f"cvt_pk_{name}_f32", "u16: f32 f32 | mode", lambda *x: _float8_pair(of, *x).astype(U16), Trait.OP_SEL, chips
    )


def _scaled(x: np.ndarray, scale: np.ndarray, direction: int) -> np.ndarray:
    """Only the exponent of a scale counts, and the highest one stands for NaN."""
    exponent = floats.biased_exponent(scale)
    return np.where(exponent == 255, np.float32(np.nan), np.ldexp(x, direction * (exponent - 127)))


def _scaled_row(name: str, signature: str, compute: Compute, traits: Trait = Trait.NONE) -> Meaning:
    """gfx950's conversions that divide by a scale on the way to 8 or 4 bits, and multiply by it on the way back."""
    return row(f"cvt_scalef32_{name}", signature, compute, traits)


def _narrowing_rows(name: str, from_two: Compute, traits: Trait = Trait.NONE) -> Iterator[Meaning]:
    def from_halves(read: _Widen) -> Compute:
        return lambda x, *rest: from_two(read(x), read(x >> 16), *rest)

    yield _scaled_row(f"pk_{name}_f32", "u32: f32 f32 raw32 | result op_sel mode", from_two, traits)
    for of, read in (("f16", floats.from_f16), ("bf16", floats.from_bf16)):
        yield _scaled_row(f"pk_{name}_{of}", "u32: b32 raw32 | result op_sel mode", from_halves(read), traits)


def _widening_rows(name: str, widen_two: Compute) -> Iterator[Meaning]:
    def to_halves(narrow: Compute) -> Compute:
        return lambda x, scale, op_sel, mode: _pack(*(narrow(wide, mode) for wide in widen_two(x, scale, op_sel)))

    yield _scaled_row(f"pk_f32_{name}", "u64: u32 raw32 | op_sel", lambda *sources: _pair(*widen_two(*sources)))
    for to, narrow in (("f16", floats.to_f16), ("bf16", lambda x, _: floats.to_bf16(x))):
        yield _scaled_row(f"pk_{to}_{name}", "u32: u32 raw32 | op_sel mode", to_halves(narrow))


def _scaled_float8_rows(name: str, of: Float8) -> Iterator[Meaning]:
    def widen(x: np.ndarray, scale: np.ndarray, byte: int) -> np.ndarray:
        return _scaled(of.decode(x >> 8 * byte), scale, 1)

    def widen_one(x: np.ndarray, scale: np.ndarray, op_sel: int) -> np.ndarray:
        return widen(x, scale, op_sel & 3)

    def widen_two(x: np.ndarray, scale: np.ndarray, op_sel: int) -> list[np.ndarray]:
        return [widen(x, scale, 2 * (op_sel & 1) + byte) for byte in (0, 1)]

    def to_half(x: np.ndarray, scale: np.ndarray, old: np.ndarray, op_sel: int, mode: Mode) -> np.ndarray:
        return insert(old, floats.to_f16(widen_one(x, scale, op_sel), mode), 16 if op_sel & 8 else 0, 16)

    def from_two(a: np.ndarray, b: np.ndarray, scale: np.ndarray, old: np.ndarray, at: int, mode: Mode) -> np.ndarray:
        return insert(old, _float8_pair(of, _scaled(a, scale, -1), _scaled(b, scale, -1), mode), 2 * (at & 8), 16)

    yield from _narrowing_rows(name, from_two)
    yield from _widening_rows(name, widen_two)
    yield _scaled_row(f"f32_{name}", "f32: u32 raw32 | op_sel", widen_one)
    yield _scaled_row(f"f16_{name}", "u32: u32 raw32 | result op_sel mode", to_half)


def _scaled_float4_rows() -> Iterator[Meaning]:
    """A byte holds a pair."""

    def widen_two(x: np.ndarray, scale: np.ndarray, op_sel: int) -> list[np.ndarray]:
        return [_scaled(floats.from_fp4(x >> 8 * (op_sel & 3) + at), scale, 1) for at in (0, 4)]

    def from_two(a: np.ndarray, b: np.ndarray, scale: np.ndarray, old: np.ndarray, op_sel: int, _: Mode) -> np.ndarray:
        # The sign outlasts a scale that is NaN.
        low, high = (floats.to_fp4(np.copysign(_scaled(x, scale, -1), x)) for x in (a, b))
        return insert(old, low | high << 4, 8 * (op_sel >> 2), 8)

    yield from _narrowing_rows("fp4", from_two, Trait.BYTE_RESULT)
    yield from _widening_rows("fp4", widen_two)


def _all_float8_rows() -> Iterator[Meaning]:
    for name in ("fp8", "bf8"):
        yield from _float8_rows(name, FNUZ[name], ONLY_GFX942)
        yield from _float8_rows(name, OCP[name], ONLY_GFX950 + ONLY_GFX1201)
        yield from _scaled_float8_rows(name, OCP[name])
        yield row(f"cvt_sr_{name}_f32", "u32: f32 u32", None)


def _plain_rows() -> Iterator[Meaning]:
    """A chip has opcodes for only some of these."""
    for to, of in itertools.permutations(("f16", "f32", "f64", "i16", "i32", "u16", "u32"), 2):
        dtype = np.dtype(f"{to[0]}{int(to[1:]) // 8}").type
        yield row(f"cvt_{to}_{of}", f"{to}: {of}", _to_float(dtype) if to[0] == "f" else _to_integer(dtype))


def _pack_integers(dtype: type[np.integer]) -> Compute:
    return lambda *sources: _pack(*map(_to_integer(dtype), sources))


ROWS = [
    *_all_float8_rows(),
    *_scaled_float4_rows(),
    *_plain_rows(),
    row("cvt_rpi_i32_f32", "i32: f32", _to_integer(np.int32, lambda x: np.floor(x + 0.5))),
    row("cvt_flr_i32_f32", "i32: f32", _to_integer(np.int32, np.floor)),
    *(row(f"cvt_f32_ubyte{index}", "f32: u32", _byte_to_float(index)) for index in range(4)),
    row("cvt_f32_bf16", "f32: bf16", floats.from_bf16),
    row("cvt_hi_f32_f16", "u32: pair", lambda x: floats.from_f16(x >> 16)),
    row("cvt_pk_f16_f32", "u32: f32 f32 | mode", _pack_f16(_to_float(np.float16))),
    row("cvt_pk_bf16_f32", "u32: f32 f32", lambda *x: _pack(*map(floats.to_bf16, x))),
    row("cvt_pkrtz_f16_f32", "u32: f32 f32 | mode", _pack_f16(_towards_zero)),
    row("cvt_pk_u16_u32", "u32: u32 u32", _pack_integers(np.uint16)),
    row("cvt_pk_i16_i32", "u32: i32 i32", _pack_integers(np.int16)),
    row("cvt_pk_u16_f32", "u32: f32 f32", _pack_integers(np.uint16)),
    row("cvt_pk_i16_f32", "u32: f32 f32", _pack_integers(np.int16)),
    row("pack_b32_f16", "u32: f16 f16", _pack, Trait.OP_SEL),
]
