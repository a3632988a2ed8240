"""Dot products within a lane."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from .. import floats
from ..chips import CDNA, RDNA, Chip
from ..instruction import INLINE_FLOATS, INLINE_INTEGERS, TYPES, Instruction, Meaning, Trait
from ..operands import U16, U32, Reader, value_reader
from ..waves import Step, Waves
from ..wmma_sums import Unit, wmma_sum
from .fragments import bits_as, least_normal, numbers_in
from .lanewise import float_finisher, row
from .packed import element_reader


def _addend(instruction: Instruction) -> Reader:
    """The `c` forms add to their destination. On the addend, `neg_hi` means `abs`, as measured on RDNA."""
    if len(instruction.sources) == 2:
        return value_reader(instruction.results[0])
    neg, absolute = bool(instruction.neg_lo & 4), bool(instruction.neg_hi & 4)
    if instruction.op_sel & 4 or (absolute != neg and not instruction.chip.is_rdna):
        raise instruction.unknown("modifiers on the addend")
    return value_reader(instruction.sources[2]._replace(neg=neg, abs=absolute and instruction.chip.is_rdna))


def _bind_cdna_dot(instruction: Instruction) -> Step:
    """AMD does not say how it rounds, so it rounds once. The f32 side has no subnormal numbers in any mode."""
    halves = [[element_reader(instruction, at, half) for at in (0, 1)] for half in (0, 1)]
    addend, finish, code = _addend(instruction), float_finisher(instruction), instruction.results[0].code

    def widen(x: np.ndarray) -> np.ndarray:
        x = floats.from_bf16(x) if x.dtype.kind == "u" else x
        return (floats.flush(x) if instruction.chip is Chip.GFX90A else x).astype(np.float64)

    def step(waves: Waves) -> None:
        low, high = (widen(a(waves)) * widen(b(waves)) for a, b in halves)
        total = (low + high + floats.flush(addend(waves))).astype(np.float32)
        waves.write(code, finish(waves, floats.flush(total)).view(U32))

    return step


def _rdna_dot(types: tuple[str, str, str], chip: Chip, *words: np.ndarray, saturates: bool = False) -> np.ndarray:
    """It adds as one step of a WMMA does, whatever MODE says of rounding and subnormals."""
    spread = np.broadcast_arrays(*words)
    a, b, c = (numbers_in(each.astype(U32).reshape(-1, 1), of, chip) for each, of in zip(spread, types, strict=True))
    unit = Unit(chip, (least_normal(types[0], chip), least_normal(types[1], chip)), a.shape[1], types[2], saturates)
    return bits_as(types[2], wmma_sum(a[:, None], b[..., None], c[:, :1, None], unit)).reshape(spread[0].shape)


def _bind_rdna_dot(of: str, instruction: Instruction) -> Step:
    if instruction.clamp or any(each.code in INLINE_FLOATS for each in instruction.sources[:2]):
        raise instruction.unknown("clamp or an inline constant")
    factors = tuple(source._replace(type=TYPES["raw16x2"]) for source in instruction.sources[:2])
    raw = instruction._replace(sources=(*factors, *instruction.sources[2:]))
    halves = [[element_reader(raw, at, half) for half in (0, 1)] for at in (0, 1)]
    addend, code = _addend(instruction), instruction.results[0].code

    def step(waves: Waves) -> None:
        a, b = (high(waves).astype(U32) << 16 | low(waves) for low, high in halves)
        waves.write(code, _rdna_dot((of, of, "f32"), instruction.chip, a, b, addend(waves)))

    return step


def _bind_float8_dot(a: str, b: str, instruction: Instruction) -> Step:
    if instruction.op_sel or (instruction.neg_lo | instruction.neg_hi) & 3 or instruction.clamp or instruction.dpp:
        raise instruction.unknown("modifiers")
    readers, code = [*map(value_reader, instruction.sources[:2]), _addend(instruction)], instruction.results[0].code
    return lambda waves: waves.write(code, _rdna_dot((a, b, "f32"), instruction.chip, *(r(waves) for r in readers)))


def _bind_integer_dot(count: int, instruction: Instruction) -> Step:
    """In an `iu` form, `neg_lo` says which factors are signed."""
    signs = instruction.neg_lo & 3 if "_iu" in instruction.opcode.name else 0
    is_plain = not instruction.op_sel and instruction.op_sel_hi in (0, 7) and not instruction.is_vop3
    if not is_plain or instruction.neg_lo != signs or instruction.neg_hi or instruction.dpp or instruction.sdwa:
        raise instruction.unknown("modifiers")
    factors = instruction.sources[:2]
    if count == 2 and any(each.code in INLINE_INTEGERS or each.code in INLINE_FLOATS for each in factors):
        raise instruction.unknown("an inline constant")
    first, second = (
        value_reader(each._replace(type=TYPES["i32"]) if signs >> at & 1 else each) for at, each in enumerate(factors)
    )
    addend, result, width = _addend(instruction), instruction.results[0], 32 // count
    limits = np.iinfo(result.type.dtype)

    def step(waves: Waves) -> None:
        a, b, total = first(waves), second(waves), addend(waves).astype(np.int64)
        for start in range(0, 32, width):
            total = total + np.multiply(a << start >> (32 - width), b << start >> (32 - width), dtype=np.int64)
        waves.write(result.code, (total.clip(limits.min, limits.max) if instruction.clamp else total).astype(U32))

    return step


def _narrow_dot(of: str, chip: Chip) -> Meaning:
    def compute(a: np.ndarray, b: np.ndarray, c: np.ndarray, mode: floats.Mode) -> np.ndarray:
        return _rdna_dot((of, of, of), chip, a, b, c, saturates=mode.saturates).view(U16)

    addend = "raw16" if of == "f16" else of
    return row(f"dot2_{of}_{of}", f"u16: pair pair {addend} | mode", compute, chips=(chip,))


def _rows() -> Iterator[Meaning]:
    """A chip has opcodes for only some of these."""
    for of in ("f16", "bf16"):
        pairs, bind = f"{of}x2 {of}x2", partial(_bind_rdna_dot, of)
        yield Meaning(f"v_dot2_f32_{of}", f"f32: {pairs} f32", _bind_cdna_dot, chips=CDNA)
        yield Meaning(f"v_dot2c_f32_{of}", f"f32: {pairs}", _bind_cdna_dot, chips=CDNA)
        yield Meaning(f"v_dot2_f32_{of}", f"raw32: {pairs} raw32", bind, chips=RDNA)
        yield Meaning(f"v_dot2c_f32_{of}", f"raw32: {pairs}", bind, Trait.ONE_FORM, RDNA)
        yield from (_narrow_dot(of, chip) for chip in RDNA)
    for a, b in itertools.product(("fp8", "bf8"), repeat=2):
        yield Meaning(f"v_dot4_f32_{a}_{b}", "raw32: u32 u32 raw32", partial(_bind_float8_dot, a, b))
    for count in (2, 4, 8):
        bind, width = partial(_bind_integer_dot, count), 32 // count
        yield Meaning(f"v_dot{count}c_i32_i{width}", "i32: i32 i32", bind)
        yield Meaning(f"v_dot{count}_i32_i{width}", "i32: i32 i32 i32", bind)
        yield Meaning(f"v_dot{count}_u32_u{width}", "u32: u32 u32 u32", bind)
        yield Meaning(f"v_dot{count}_i32_iu{width}", "i32: u32 u32 i32", bind)


ROWS = list(_rows())
