"""The vector ALU's moves, and its integer and bit operations."""

from collections.abc import Iterator

import numpy as np

from ..instruction import Meaning, Trait
from ..operands import U32, U64, join_words, split_words
from ..waves import LANE_IDS
from . import bit_tricks as bits
from .lanewise import Compute, row, swapped

_SATURATES, _OP_SEL = Trait.SATURATES, Trait.OP_SEL
# By the size of a wave: for each lane, those below it, in two words.
_LANES_BELOW = {width: split_words((np.uint64(1) << ids) - np.uint64(1)) for width, ids in LANE_IDS.items()}


def _count_below(word: int) -> Compute:
    return lambda a, b, lanes: bits.count_ones(a & _LANES_BELOW[lanes][word]) + b


def _low24(x: np.ndarray) -> np.ndarray:
    return x << 8 >> 8


def _multiply24(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _low24(a) * _low24(b)


def _multiply_add_wide(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flag is bit 64 of the exact sum."""
    product = np.multiply(a, b, dtype=c.dtype)
    total = product + c
    return total, total < c if c.dtype.kind == "u" else (product & c | (product | c) & ~total) < 0


def _permute_bytes(high: np.ndarray, low: np.ndarray, selects: np.ndarray) -> np.ndarray:
    def byte(select: np.ndarray) -> np.ndarray:
        plain = (data >> 8 * (select & 7)).astype(U32) & 0xFF
        if select.max() < 8:
            return plain
        sign = (data >> (16 * (select & 3) + 15)).astype(U32) & 1
        return np.where(select < 8, plain, np.where(select < 12, sign, select > 12) * 0xFF)

    data = join_words(low, high)
    first, second, third, fourth = (byte(selects >> start & 0xFF) << start for start in (0, 8, 16, 24))
    return first | second | third | fourth


def _align(high: np.ndarray, low: np.ndarray, count: np.ndarray) -> np.ndarray:
    return (join_words(low, high) >> (count & 31)).astype(U32)


def _truth_table(a: np.ndarray, b: np.ndarray, c: np.ndarray, table: int) -> np.ndarray:
    result = np.zeros_like(a)
    for case in range(8):
        if table >> case & 1:
            result = result | (a if case & 4 else ~a) & (b if case & 2 else ~b) & (c if case & 1 else ~c)
    return result


def _median(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def _same(name: str, of: str, compute: Compute, traits: Trait = Trait.NONE) -> Meaning:
    """A row with two sources, where everything has one type."""
    return row(name, f"{of}: {of} {of}", compute, traits)


def _three(name: str, of: str, compute: Compute, traits: Trait = Trait.NONE) -> Meaning:
    return row(name, f"{of}: {of} {of} {of}", compute, traits)


def _extremes() -> Iterator[Meaning]:
    for of in ("i32", "u32", "i16", "u16"):
        traits = _OP_SEL if of.endswith("16") else Trait.NONE
        yield _same(f"min_{of}", of, np.minimum)
        yield _same(f"max_{of}", of, np.maximum)
        yield _three(f"min3_{of}", of, lambda a, b, c: np.minimum(np.minimum(a, b), c), traits)
        yield _three(f"max3_{of}", of, lambda a, b, c: np.maximum(np.maximum(a, b), c), traits)
        yield _three(f"minmax_{of}", of, lambda a, b, c: np.maximum(np.minimum(a, b), c))
        yield _three(f"maxmin_{of}", of, lambda a, b, c: np.minimum(np.maximum(a, b), c))
        yield _three(f"med3_{of}", of, _median, traits)


def _bitwise() -> Iterator[Meaning]:
    for width in (16, 32):
        of, raw = f"u{width}", f"raw{width}"
        yield row(f"mov_b{width}", f"{of}: {of}", lambda a: a)
        yield row(f"not_b{width}", f"{of}: {of}", np.invert)
        yield row(f"cndmask_b{width}", f"{of}: {raw} {raw} mask", lambda a, b, chosen: np.where(chosen, b, a))
        yield _same(f"and_b{width}", of, np.bitwise_and)
        yield _same(f"or_b{width}", of, np.bitwise_or)
        yield _same(f"xor_b{width}", of, np.bitwise_xor)


def multiply_add(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return a.astype(c.dtype, copy=False) * b + c


_CARRY_OUT, _CARRY_THROUGH = "u32 mask: u32 u32", "u32 mask: u32 u32 mask"

ROWS = [
    *_extremes(),
    *_bitwise(),
    row("bfrev_b32", "u32: u32", bits.reverse_bits),
    row("ffbh_u32", "u32: u32", bits.first_one_from_high),
    row("ffbl_b32", "u32: u32", bits.first_one_from_low),
    row("ffbh_i32", "u32: i32", bits.first_one_from_high),
    row("mov_b64", "u64: u64", lambda a: a),
    row("accvgpr_mov_b32", "u32: u32", lambda a: a, Trait.ONE_FORM),
    row("accvgpr_read_b32", "u32: u32", lambda a: a),
    row("accvgpr_write_b32", "u32: u32", lambda a: a),
    _same("mul_i32_i24", "i32", _multiply24),
    _same("mul_hi_i32_i24", "i32", lambda a, b: bits.multiply_high(_low24(a), _low24(b))),
    _same("mul_u32_u24", "u32", _multiply24),
    _same("mul_hi_u32_u24", "u32", lambda a, b: bits.multiply_high(_low24(a), _low24(b))),
    _same("lshrrev_b32", "u32", swapped(bits.shift_right)),
    _same("ashrrev_i32", "i32", swapped(bits.shift_right)),
    _same("lshlrev_b32", "u32", swapped(bits.shift_left)),
    row("add_co_u32", _CARRY_OUT, bits.add_with_carry),
    row("sub_co_u32", _CARRY_OUT, bits.subtract_with_borrow),
    row("subrev_co_u32", _CARRY_OUT, swapped(bits.subtract_with_borrow)),
    row("addc_co_u32", _CARRY_THROUGH, bits.add_with_carry),
    row("subb_co_u32", _CARRY_THROUGH, bits.subtract_with_borrow),
    row("subbrev_co_u32", _CARRY_THROUGH, swapped(bits.subtract_with_borrow)),
    _same("add_u16", "u16", np.add, _SATURATES),
    _same("sub_u16", "u16", np.subtract, _SATURATES),
    _same("subrev_u16", "u16", swapped(np.subtract), _SATURATES),
    _same("mul_lo_u16", "u16", np.multiply),
    _same("lshlrev_b16", "u16", swapped(bits.shift_left)),
    _same("lshrrev_b16", "u16", swapped(bits.shift_right)),
    _same("ashrrev_i16", "i16", swapped(bits.shift_right)),
    _same("add_u32", "u32", np.add, _SATURATES),
    _same("sub_u32", "u32", np.subtract, _SATURATES),
    _same("subrev_u32", "u32", swapped(np.subtract), _SATURATES),
    _same("xnor_b32", "u32", lambda a, b: ~(a ^ b)),
    _three("mad_i32_i24", "i32", lambda a, b, c: _multiply24(a, b) + c),
    _three("mad_u32_u24", "u32", lambda a, b, c: _multiply24(a, b) + c),
    _three("bfe_u32", "u32", lambda x, at, size: bits.shift_right(x, at) & ((1 << (size & 31)) - 1)),
    _three("bfe_i32", "i32", lambda x, at, size: bits.bit_field(x, at, size & 31)),
    _three("bfi_b32", "u32", lambda mask, a, b: mask & a | ~mask & b),
    row("alignbit_b32", "u32: u32 u32 u16", _align),
    row("alignbyte_b32", "u32: u32 u32 u16", lambda high, low, count: _align(high, low, count << 3)),
    _three("sad_u32", "u32", lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c),
    row("mad_u64_u32", "u64 mask: u32 u32 u64", _multiply_add_wide),
    row("mad_i64_i32", "i64 mask: i32 i32 i64", _multiply_add_wide),
    _three("mad_legacy_u16", "u16", multiply_add, _SATURATES),
    _three("mad_legacy_i16", "i16", multiply_add, _SATURATES),
    _three("perm_b32", "u32", _permute_bytes),
    row("mad_u32_u16", "u32: u16 u16 u32", multiply_add, _OP_SEL | _SATURATES),
    row("mad_i32_i16", "i32: i16 i16 i32", multiply_add, _OP_SEL | _SATURATES),
    _three("xad_u32", "u32", lambda a, b, c: (a ^ b) + c),
    _three("lshl_add_u32", "u32", lambda a, count, c: bits.shift_left(a, count) + c),
    _three("add_lshl_u32", "u32", lambda a, b, count: bits.shift_left(a + b, count)),
    _three("add3_u32", "u32", lambda a, b, c: a + b + c),
    _three("lshl_or_b32", "u32", lambda a, count, c: bits.shift_left(a, count) | c),
    _three("and_or_b32", "u32", lambda a, b, c: a & b | c),
    _three("or3_b32", "u32", lambda a, b, c: a | b | c),
    _three("xor3_b32", "u32", lambda a, b, c: a ^ b ^ c),
    _three("mad_u16", "u16", multiply_add, _OP_SEL | _SATURATES),
    _three("mad_i16", "i16", multiply_add, _OP_SEL | _SATURATES),
    row("lshl_add_u64", "u64: u64 u32 u64", lambda a, n, c: (a << (n & 7).astype(U64)) + c),
    row("bitop3_b16", "u16: u16 u16 u16 | immediate", _truth_table, Trait.TRUTH_TABLE | _OP_SEL),
    row("bitop3_b32", "u32: u32 u32 u32 | immediate", _truth_table, Trait.TRUTH_TABLE),
    _same("mul_lo_u32", "u32", np.multiply),
    _same("mul_hi_u32", "u32", bits.multiply_high),
    _same("mul_hi_i32", "i32", bits.multiply_high),
    _same("bcnt_u32_b32", "u32", lambda a, b: bits.count_ones(a) + b),
    row("mbcnt_lo_u32_b32", "u32: u32 u32 | lanes", _count_below(0)),
    row("mbcnt_hi_u32_b32", "u32: u32 u32 | lanes", _count_below(1)),
    row("lshlrev_b64", "u64: u32 u64", swapped(bits.shift_left)),
    row("lshrrev_b64", "u64: u32 u64", swapped(bits.shift_right)),
    row("ashrrev_i64", "i64: u32 i64", swapped(bits.shift_right)),
    _same("bfm_b32", "u32", bits.bit_mask),
    _same("add_i32", "i32", np.add, _SATURATES),
    _same("sub_i32", "i32", np.subtract, _SATURATES),
    _same("add_i16", "i16", np.add, _OP_SEL | _SATURATES),
    _same("sub_i16", "i16", np.subtract, _OP_SEL | _SATURATES),
]
