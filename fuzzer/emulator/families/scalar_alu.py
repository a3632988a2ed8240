"""The scalar ALU. A row's function takes [waves, 1] arrays, and returns the result, SCC, or both in this order."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any

import numpy as np

from ..instruction import EXEC, SCC, Instruction, Meaning
from ..operands import U32, Reader, scalar_writer, value_reader
from ..waves import Step, Waves, uniform
from . import bit_tricks as bits


class _Scc(Enum):
    KEPT = auto()
    NONZERO = auto()
    """Whether the result is not zero."""
    RETURNED = auto()


def _implicit(instruction: Instruction, name: str) -> Reader:
    if name == "scc":
        return lambda waves: waves.registers[SCC]
    if name == "result":
        return value_reader(instruction.results[0])
    number = instruction.immediate
    value = uniform(number) if name == "u16" else uniform((number ^ 0x8000) - 0x8000).view(np.int32)
    return lambda waves: value


def _row(name: str, signature: str, compute: Callable[..., Any], scc: _Scc) -> Meaning:
    def bind(instruction: Instruction) -> Step:
        readers = [value_reader(each) for each in instruction.sources]
        readers += [_implicit(instruction, each) for each in instruction.opcode.implicit]

        def compare(waves: Waves) -> None:
            waves.registers[SCC] = compute(*[read(waves) for read in readers]).astype(U32)

        if not instruction.results:
            return compare
        write = scalar_writer(instruction.results[0])

        def keep_scc(waves: Waves) -> None:
            write(waves, compute(*[read(waves) for read in readers]))

        def set_scc(waves: Waves) -> None:
            result = compute(*[read(waves) for read in readers])
            result, flag = result if scc is _Scc.RETURNED else (result, result.astype(bool))
            write(waves, result)
            waves.registers[SCC] = flag.astype(U32)

        return keep_scc if scc is _Scc.KEPT else set_scc

    return Meaning(f"s_{name}", signature, bind)


def _both_widths(name: str, signature: str, compute: Callable[..., Any], scc: _Scc) -> Iterator[Meaning]:
    """`#` stands for the width."""
    for width in ("32", "64"):
        yield _row(name.replace("#", width), signature.replace("#", width), compute, scc)


def _exec_rows(name: str, compute: Callable[..., np.ndarray], saves_old: bool = True) -> Iterator[Meaning]:
    def bind(instruction: Instruction) -> Step:
        source, result = instruction.sources[0], instruction.results[0]
        read, read_exec = value_reader(source), value_reader(source._replace(code=EXEC))
        write, write_exec = scalar_writer(result), scalar_writer(result._replace(code=EXEC))

        def step(waves: Waves) -> None:
            old = read_exec(waves)
            new = compute(read(waves), old)
            write(waves, old if saves_old else new)
            write_exec(waves, new)
            waves.registers[SCC] = new.astype(bool).astype(U32)

        return step

    for width in (32, 64):
        yield Meaning(f"s_{name}_b{width}", f"u{width}: u{width}", bind)


def _add_signed(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total = a + b
    return total, (total ^ a) & (total ^ b) < 0


def _subtract_signed(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    difference = a - b
    return difference, (a ^ b) & (a ^ difference) < 0


def _shift_and_add(count: int) -> Callable[..., Any]:
    def compute(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = (a.astype(np.uint64) << count) + b
        return total, total >> 32 != 0

    return compute


def _field(x: np.ndarray, control: np.ndarray) -> np.ndarray:
    return bits.bit_field(x, control, control >> 16 & 0x7F)


def _one_at(like: np.ndarray, position: np.ndarray) -> np.ndarray:
    return bits.shift_left(np.ones_like(like), position)


_LOGIC: dict[str, Callable[..., np.ndarray]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "andn2": lambda a, b: a & ~b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
}
_RELATIONS = {
    "eq": np.equal,
    "lg": np.not_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
}
_KEPT, _NONZERO, _RETURNED = _Scc


def _regular_rows() -> Iterator[Meaning]:
    for name, compute in _LOGIC.items():
        yield from _both_widths(f"{name}_b#", "u#: u# u#", compute, _NONZERO)
        yield from _exec_rows(f"{name}_saveexec", compute)
    for sign in "iu":
        for name, holds in _RELATIONS.items():
            yield _row(f"cmp_{name}_{sign}32", f": {sign}32 {sign}32", holds, _RETURNED)
            yield _row(f"cmpk_{name}_{sign}32", f": {sign}32 | {sign}16", holds, _RETURNED)
        signature = f"{sign}32: {sign}32 {sign}32"
        yield _row(f"min_{sign}32", signature, lambda a, b: (np.minimum(a, b), a < b), _RETURNED)
        yield _row(f"max_{sign}32", signature, lambda a, b: (np.maximum(a, b), a > b), _RETURNED)
        yield _row(f"mul_hi_{sign}32", signature, bits.multiply_high, _KEPT)
        yield from _both_widths(f"bfe_{sign}#", f"{sign}#: {sign}# u32", _field, _NONZERO)
    for count in range(1, 5):
        yield _row(f"lshl{count}_add_u32", "u32: u32 u32", _shift_and_add(count), _RETURNED)
    for name, compute in (("add_nc", np.add), ("sub_nc", np.subtract), ("mul", np.multiply)):
        yield _row(f"{name}_u64", "u64: u64 u64", compute, _KEPT)


ROWS = [
    *_regular_rows(),
    *_both_widths("mov_b#", "u#: u#", lambda a: a, _KEPT),
    *_both_widths("cmov_b#", "u#: u# | scc result", lambda a, scc, old: np.where(scc, a, old), _KEPT),
    *_both_widths("not_b#", "u#: u#", np.invert, _NONZERO),
    *_both_widths("brev_b#", "u#: u#", bits.reverse_bits, _KEPT),
    *_both_widths("bcnt0_i32_b#", "u32: u#", lambda a: bits.count_ones(~a), _NONZERO),
    *_both_widths("bcnt1_i32_b#", "u32: u#", bits.count_ones, _NONZERO),
    *_both_widths("ff0_i32_b#", "u32: u#", lambda a: bits.first_one_from_low(~a), _KEPT),
    *_both_widths("ff1_i32_b#", "u32: u#", bits.first_one_from_low, _KEPT),
    *_both_widths("flbit_i32_b#", "u32: u#", bits.first_one_from_high, _KEPT),
    _row("flbit_i32", "u32: i32", bits.first_one_from_high, _KEPT),
    _row("flbit_i32_i64", "u32: i64", bits.first_one_from_high, _KEPT),
    _row("sext_i32_i8", "i32: i32", lambda a: a.astype(np.int8), _KEPT),
    _row("sext_i32_i16", "i32: i32", lambda a: a.astype(np.int16), _KEPT),
    *_both_widths("bitset0_b#", "u#: u32 | result", lambda at, old: old & ~_one_at(old, at), _KEPT),
    *_both_widths("bitset1_b#", "u#: u32 | result", lambda at, old: old | _one_at(old, at), _KEPT),
    _row("abs_i32", "i32: i32", np.abs, _NONZERO),
    *_exec_rows("andn1_saveexec", lambda a, b: ~a & b),
    *_exec_rows("orn1_saveexec", lambda a, b: ~a | b),
    *_exec_rows("andn1_wrexec", lambda a, b: ~a & b, saves_old=False),
    *_exec_rows("andn2_wrexec", lambda a, b: a & ~b, saves_old=False),
    _row("add_u32", "u32: u32 u32", bits.add_with_carry, _RETURNED),
    _row("sub_u32", "u32: u32 u32", bits.subtract_with_borrow, _RETURNED),
    _row("add_i32", "i32: i32 i32", _add_signed, _RETURNED),
    _row("sub_i32", "i32: i32 i32", _subtract_signed, _RETURNED),
    _row("addc_u32", "u32: u32 u32 | scc", bits.add_with_carry, _RETURNED),
    _row("subb_u32", "u32: u32 u32 | scc", bits.subtract_with_borrow, _RETURNED),
    *_both_widths("cselect_b#", "u#: u# u# | scc", lambda a, b, scc: np.where(scc, a, b), _KEPT),
    *_both_widths("lshl_b#", "u#: u# u32", bits.shift_left, _NONZERO),
    *_both_widths("lshr_b#", "u#: u# u32", bits.shift_right, _NONZERO),
    *_both_widths("ashr_i#", "i#: i# u32", bits.shift_right, _NONZERO),
    _row("bfm_b32", "u32: u32 u32", bits.bit_mask, _KEPT),
    _row("bfm_b64", "u64: u32 u32", lambda size, at: bits.bit_mask(size.astype(np.uint64), at), _KEPT),
    _row("mul_i32", "u32: u32 u32", np.multiply, _KEPT),
    _row("absdiff_i32", "i32: i32 i32", lambda a, b: np.abs(a - b), _NONZERO),
    _row("pack_ll_b32_b16", "u32: u32 u32", lambda a, b: a & 0xFFFF | b << 16, _KEPT),
    _row("pack_lh_b32_b16", "u32: u32 u32", lambda a, b: a & 0xFFFF | b & 0xFFFF0000, _KEPT),
    _row("pack_hh_b32_b16", "u32: u32 u32", lambda a, b: a >> 16 | b & 0xFFFF0000, _KEPT),
    _row("pack_hl_b32_b16", "u32: u32 u32", lambda a, b: a >> 16 | b << 16, _KEPT),
    _row("bitcmp0_b32", ": u32 u32", lambda a, at: ~bits.shift_right(a, at) & 1, _RETURNED),
    _row("bitcmp1_b32", ": u32 u32", lambda a, at: bits.shift_right(a, at) & 1, _RETURNED),
    _row("bitcmp0_b64", ": u64 u32", lambda a, at: ~bits.shift_right(a, at) & 1, _RETURNED),
    _row("bitcmp1_b64", ": u64 u32", lambda a, at: bits.shift_right(a, at) & 1, _RETURNED),
    _row("cmp_eq_u64", ": u64 u64", np.equal, _RETURNED),
    _row("cmp_lg_u64", ": u64 u64", np.not_equal, _RETURNED),
    _row("movk_i32", "i32: | i16", lambda k: k, _KEPT),
    _row("cmovk_i32", "i32: | i16 scc result", lambda k, scc, old: np.where(scc, k, old), _KEPT),
    _row("addk_i32", "i32: | result i16", _add_signed, _RETURNED),
    _row("mulk_i32", "i32: | result i16", np.multiply, _KEPT),
]
