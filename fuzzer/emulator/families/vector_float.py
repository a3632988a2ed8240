"""The vector ALU's floating point.

The hardware's reciprocals, roots, exponentials and sines are approximations that AMD does not publish. Here they are
rounded from f64, which is within their stated error.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .. import floats
from ..floats import Mode, flush, fma, max_number, min_number
from ..instruction import Meaning, Trait
from .lanewise import Compute, row, swapped

_OP_SEL = Trait.OP_SEL
_K_SECOND, _K_THIRD = Trait.ONE_FORM | Trait.LITERAL_SECOND, Trait.ONE_FORM | Trait.LITERAL_THIRD
# By the bytes of a number: the power of two by which a division scales, and the gap of exponents that calls for it.
_DIVISION_SCALES, _DIVISION_GAPS = {4: 64, 8: 128}, {4: 96, 8: 768}


def _mad(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Rounds twice, and has no subnormal numbers in any mode."""
    return flush(flush(flush(a) * flush(b)) + flush(c))


def _approximation(exact: Callable[[np.ndarray], np.ndarray]) -> Compute:
    """The f32 forms have no subnormal numbers in any mode, so LLVM scales around them."""

    def compute(x: np.ndarray) -> np.ndarray:
        if x.itemsize == 4:
            return flush(exact(flush(x).astype(np.float64)).astype(x.dtype))
        return floats.quiet(exact(x.astype(np.float64)).astype(x.dtype))

    return compute


def _sine(turns: np.ndarray) -> np.ndarray:
    # Folded into a quarter turn, so that the zeros are exact.
    rest = turns.astype(np.float64) - np.rint(turns)
    rest = np.where(np.abs(rest) > 0.25, np.copysign(0.5, rest) - rest, rest)
    return np.where(turns == 0, turns, np.sin(2 * np.pi * rest).astype(turns.dtype))


def _cosine(turns: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * (0.25 - np.abs(turns.astype(np.float64) - np.rint(turns)))).astype(turns.dtype)


def _fraction(x: np.ndarray) -> np.ndarray:
    return np.minimum(x - np.floor(x), np.nextafter(x.dtype.type(1), x.dtype.type(0)))


def _exponent(x: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(x), np.frexp(x)[1], 0).astype(np.int16 if x.itemsize == 2 else np.int32)


def _ldexp(x: np.ndarray, power: np.ndarray) -> np.ndarray:
    return floats.convert(np.ldexp(x.astype(np.float64), power.clip(-4096, 4096)), x.dtype.type)


def _chained(first: Compute, second: Compute) -> Compute:
    return lambda a, b, c, *mode: second(first(a, b, *mode), c, *mode)


def _median(least: Compute, greatest: Compute) -> Compute:
    def compute(a: np.ndarray, b: np.ndarray, c: np.ndarray, *mode: Mode) -> np.ndarray:
        top = greatest(greatest(a, b, *mode), c, *mode)
        median = greatest(np.where(top == a, b, a), np.where((top == a) | (top == b), c, b), *mode)
        has_nan = np.isnan(a) | np.isnan(b) | np.isnan(c)
        return np.where(has_nan, least(least(a, b, *mode), c, *mode), median) if has_nan.any() else median

    return compute


def _div_scale(x: np.ndarray, denominator: np.ndarray, numerator: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scales `x`, one of the other two, so that dividing meets no subnormal. The flag says that the quotient moved."""
    top, size = floats.biased_exponent(numerator), np.abs(denominator.astype(np.float64))
    limits, scale = np.finfo(x.dtype), _DIVISION_SCALES[x.itemsize]
    near_overflow = top - floats.biased_exponent(denominator) >= _DIVISION_GAPS[x.itemsize]
    tiny_reciprocal, tiny_quotient = (each / size < limits.smallest_normal for each in (1, np.abs(numerator)))
    is_denominator = x == denominator
    # The first case that holds counts. In the third, AMD's pseudo-code scales up, which could only overflow.
    cases = (
        (near_overflow, scale * is_denominator, True),
        (size < limits.smallest_normal, scale, False),
        (tiny_reciprocal & tiny_quotient, -scale * is_denominator, True),
        (tiny_reciprocal, -scale, False),
        (tiny_quotient, scale * (x == numerator), True),
    )
    power, moved = scale * (top <= limits.nmant), np.zeros((1, 1), bool)
    for holds, its_power, its_flag in reversed(cases):
        power, moved = np.where(holds, its_power, power), np.where(holds, its_flag, moved)
    has_zero = (denominator == 0) | (numerator == 0)
    return np.where(has_zero, x.dtype.type(np.nan), np.ldexp(x, power.astype(np.int32))), moved & ~has_zero


def _div_fmas(a: np.ndarray, b: np.ndarray, c: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Undoes `v_div_scale` before it rounds. The size of the quotient `c` tells which way it was moved."""
    a, b, c = (each.view(f"f{each.itemsize}") for each in (a, b, c))
    power = np.where(np.abs(c) >= 1, 1, -1) * moved * _DIVISION_SCALES[c.itemsize]
    if c.itemsize == 8:
        return floats.scaled_fma(a, b, c, power)
    return np.ldexp(floats.fused_to_odd(a, b, c), power).astype(np.float32)


def _div_fixup(quotient: np.ndarray, denominator: np.ndarray, numerator: np.ndarray) -> np.ndarray:
    plain = numerator / denominator
    is_special = ~np.isfinite(numerator) | ~np.isfinite(denominator) | (numerator == 0) | (denominator == 0)
    if quotient.itemsize > 2:
        limits, gap = np.finfo(quotient.dtype), floats.biased_exponent(numerator) - floats.biased_exponent(denominator)
        underflows = gap < limits.minexp - limits.nmant - 1
        quotient = np.where(underflows, 0, np.where(np.isfinite(quotient), quotient, np.inf))
    return np.where(is_special, plain, np.copysign(quotient, plain))


def _quietly(compute: Compute) -> Compute:
    return lambda x: floats.quiet(compute(x))


def _multiply_legacy(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((a == 0) | (b == 0), 0, a * b)


_APPROXIMATIONS: dict[str, Compute] = {
    "exp": _approximation(np.exp2),
    "log": _approximation(np.log2),
    **dict.fromkeys(("rcp", "rcp_iflag"), _approximation(np.reciprocal)),
    "rsq": _approximation(lambda x: 1 / np.sqrt(x)),
    "sqrt": _approximation(np.sqrt),
}
_UNARY: dict[str, Compute] = {
    **_APPROXIMATIONS,
    "fract": _quietly(_fraction),
    "trunc": _quietly(np.trunc),
    "ceil": _quietly(np.ceil),
    "rndne": _quietly(np.rint),
    "floor": _quietly(np.floor),
    "sin": _sine,
    "cos": _cosine,
    "frexp_mant": lambda x: np.frexp(x)[0],
}
_BINARY: dict[str, Compute] = {
    "add": np.add,
    "sub": np.subtract,
    "subrev": swapped(np.subtract),
    "mul": np.multiply,
    "mul_legacy": _multiply_legacy,
}
# The two words of their names, a suffix, and the functions. Only the first kind depends on MODE.
_EXTREMES: tuple[tuple[str, str, str, Compute, Compute], ...] = (
    ("min", "max", "", min_number, max_number),
    ("min", "max", "_num", floats.minimum_number, floats.maximum_number),
    ("minimum", "maximum", "", floats.minimum, floats.maximum),
)
minimum3, maximum3 = _chained(floats.minimum, floats.minimum), _chained(floats.maximum, floats.maximum)


def _rows_in(of: str) -> Iterator[Meaning]:
    """A chip has opcodes for only some of these."""
    one, two, three = (f"{of}:{f' {of}' * count}" for count in (1, 2, 3))
    halves, integer, raw = (_OP_SEL, "i16", "") if of == "f16" else (Trait.NONE, "i32", f" raw{of[1:]}")
    yield from (row(f"{name}_{of}", one, compute) for name, compute in _UNARY.items())
    yield from (row(f"s_{name}_{of}", one, compute, Trait.SCALAR_RESULT) for name, compute in _APPROXIMATIONS.items())
    yield from (row(f"{name}_{of}", two, compute) for name, compute in _BINARY.items())
    for low, high, suffix, least, greatest in _EXTREMES:
        end, mode = f"{suffix}_{of}", " | mode" * (least is min_number)
        for name, own, other_name, other in ((low, least, high, greatest), (high, greatest, low, least)):
            yield row(name + end, two + mode, own)
            yield row(f"{name}3{end}", three + mode, _chained(own, own), halves)
            yield row(name + other_name + end, three + mode, _chained(own, other))
        if low == "min":
            yield row(f"med3{end}", three + mode, _median(least, greatest), halves)
    for name, compute in (("fma", fma), ("mad", _mad)):
        yield row(f"{name}_{of}", three, compute, halves)
        yield row(f"{name}_legacy_{of}", three, compute)
        yield row(f"{name}mk_{of}", three, compute, _K_SECOND)
        yield row(f"{name}ak_{of}", three, compute, _K_THIRD)
    yield row(f"fmac_{of}", f"{two} | result", fma)
    yield row(f"mac_{of}", f"{two} | result", _mad)
    yield row(f"frexp_exp_{integer}_{of}", f"{integer}: {of}", _exponent)
    yield row(f"ldexp_{of}", f"{one} {integer}", _ldexp)
    yield row(f"div_fixup_{of}", three, _div_fixup, halves)
    yield row(f"div_fixup_legacy_{of}", three, _div_fixup)
    if raw:
        yield row(f"div_scale_{of}", three.replace(":", " mask:"), _div_scale)
        # LLVM goes back to flushing before this one, whose inputs are never flushed.
        yield row(f"div_fmas_{of}", f"{of}:{raw * 3} | vcc", _div_fmas)


ROWS = [meaning for of in ("f16", "f32", "f64") for meaning in _rows_in(of)]
