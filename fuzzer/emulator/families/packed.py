"""Instructions on two numbers at once, and on mixed f16 and f32."""

from functools import partial

import numpy as np

from .. import floats
from ..chips import CDNA, RDNA
from ..encodings import Encoding
from ..instruction import TYPES, Instruction, Meaning, Trait
from ..operands import U16, U32, Reader, is_register, value_reader, word_reader
from ..waves import Step, Waves
from . import bit_tricks as bits
from .lanewise import Compute, float_finisher, insert, saturating, swapped
from .rounding import under_rare_mode
from .vector_float import maximum3, minimum3
from .vector_integer import multiply_add


def element_reader(instruction: Instruction, at: int, half: int) -> Reader:
    """Reads what source `at` gives to the low or the high half of the work."""
    operand = instruction.sources[at]
    if instruction.opcode.encoding is Encoding.VOP3P and not instruction.dpp:
        select, neg = (instruction.op_sel_hi, instruction.neg_hi) if half else (instruction.op_sel, instruction.neg_lo)
        half, operand = select >> at & 1, operand._replace(neg=bool(neg >> at & 1))
    elif instruction.is_vop3 or instruction.dpp or instruction.sdwa:
        raise instruction.unknown("modifiers")
    if operand.type.dtype.itemsize == 4 and is_register(operand.code):
        return value_reader(operand._replace(code=operand.code + half))
    if operand.type.dtype.itemsize == 4:
        # A constant of 32 bits is in both halves, as in AMD's rocjitsu. One of 16 bits is only in the low half.
        return value_reader(operand, word_reader(operand))
    word = word_reader(operand)
    return value_reader(operand, (lambda waves: word(waves) >> 16) if half else word)


def _bind_pairs(compute: Compute, instruction: Instruction) -> Step:
    code, dtype = instruction.results[0].code, instruction.results[0].type.dtype
    halves = [[element_reader(instruction, at, half) for at in range(len(instruction.sources))] for half in (0, 1)]
    if instruction.clamp and dtype.kind != "f":
        compute = saturating(compute, instruction)
    compute = under_rare_mode(compute, instruction)
    finish, takes_mode = float_finisher(instruction), "mode" in instruction.opcode.implicit

    def step(waves: Waves) -> None:
        extra = [waves.mode] if takes_mode else []
        low, high = [compute(*[read(waves) for read in readers], *extra) for readers in halves]
        if dtype.kind == "f":
            low, high = finish(waves, low), finish(waves, high)
        if dtype.itemsize == 2:
            waves.write(code, high.view(U16).astype(U32) << 16 | low.view(U16))
        else:
            waves.write(code, low.view(U32))
            waves.write(code + 1, high.view(U32))

    return step


def _pairs(name: str, count: int, compute: Compute, traits: Trait = Trait.NONE) -> Meaning:
    """The name ends with the type of the result and of all `count` sources."""
    of = name[-3:].replace("b", "u") + "x2"
    signature = f"{of}:{f' {of}' * count}" + " | mode" * (compute in (floats.min_number, floats.max_number))
    return Meaning(f"v_pk_{name}", signature, partial(_bind_pairs, compute), traits)


def _bind_accumulating_pairs(instruction: Instruction) -> Step:
    return _bind_pairs(floats.fma, instruction._replace(sources=(*instruction.sources, *instruction.results)))


def _bind_move(instruction: Instruction) -> Step:
    if instruction.neg_lo or instruction.neg_hi or instruction.clamp:
        raise instruction.unknown("modifiers")
    readers, code = [element_reader(instruction, at, 0) for at in (0, 1)], instruction.results[0].code

    def step(waves: Waves) -> None:
        for at, value in enumerate([read(waves) for read in readers]):
            waves.write(code + at, value)

    return step


def _mixed_source(instruction: Instruction, at: int) -> Reader:
    operand, is_high = instruction.sources[at], instruction.op_sel >> at & 1
    if not instruction.op_sel_hi >> at & 1:
        return value_reader(operand)
    operand = operand._replace(type=TYPES["f16"])
    word = word_reader(operand)
    read = value_reader(operand, (lambda waves: word(waves) >> 16) if is_high else word)
    return lambda waves: read(waves).astype(np.float32)


def _bind_mix(start: int | None, instruction: Instruction) -> Step:
    """An f16 result goes to the bits from `start`. It is rounded to f32 first, as LLVM's patterns also assume."""
    readers, finish = [_mixed_source(instruction, at) for at in range(3)], float_finisher(instruction)
    code, mode = instruction.results[0].code, instruction.rare_mode
    if instruction.dpp:
        raise instruction.unknown("dpp")
    if mode and any(mode.rounding.values()):
        raise instruction.unknown("a rounding mode other than to nearest")

    def step(waves: Waves) -> None:
        sources = [read(waves) for read in readers]
        result = floats.fma(*sources)
        if start is None:
            waves.write(code, finish(waves, result).view(U32))
        else:
            half = result.astype(np.float16)
            half = floats.saturated(half, *sources) if waves.mode.saturates else half
            half = finish(waves, half).view(U16).astype(U32)
            waves.write(code, insert(waves.registers[code], half, start, 16))

    return step


_ACCUMULATING = "f16x2: f16x2 f16x2 | result"
_MIX = "f32: f32 f32 f32"

ROWS = [
    _pairs("mad_i16", 3, multiply_add, Trait.SATURATES),
    _pairs("mul_lo_u16", 2, np.multiply),
    _pairs("add_i16", 2, np.add, Trait.SATURATES),
    _pairs("sub_i16", 2, np.subtract, Trait.SATURATES),
    _pairs("lshlrev_b16", 2, swapped(bits.shift_left)),
    _pairs("lshrrev_b16", 2, swapped(bits.shift_right)),
    _pairs("ashrrev_i16", 2, swapped(bits.shift_right)),
    _pairs("max_i16", 2, np.maximum),
    _pairs("min_i16", 2, np.minimum),
    _pairs("mad_u16", 3, multiply_add, Trait.SATURATES),
    _pairs("add_u16", 2, np.add, Trait.SATURATES),
    _pairs("sub_u16", 2, np.subtract, Trait.SATURATES),
    _pairs("max_u16", 2, np.maximum),
    _pairs("min_u16", 2, np.minimum),
    _pairs("fma_f16", 3, floats.fma),
    _pairs("add_f16", 2, np.add),
    _pairs("mul_f16", 2, np.multiply),
    _pairs("min_f16", 2, floats.min_number),
    _pairs("max_f16", 2, floats.max_number),
    _pairs("min_num_f16", 2, floats.minimum_number),
    _pairs("max_num_f16", 2, floats.maximum_number),
    _pairs("minimum_f16", 2, floats.minimum),
    _pairs("maximum_f16", 2, floats.maximum),
    _pairs("minimum3_f16", 3, minimum3),
    _pairs("maximum3_f16", 3, maximum3),
    _pairs("fma_f32", 3, floats.fma),
    _pairs("mul_f32", 2, np.multiply),
    _pairs("add_f32", 2, np.add),
    Meaning("v_pk_mov_b32", "u32x2: u32x2 u32x2", _bind_move),
    Meaning("v_pk_fmac_f16", _ACCUMULATING, _bind_accumulating_pairs, chips=CDNA),
    Meaning("v_pk_fmac_f16", _ACCUMULATING, _bind_accumulating_pairs, Trait.ONE_FORM, RDNA),
    Meaning("v_fma_mix_f32", _MIX, partial(_bind_mix, None), Trait.MIX),
    Meaning("v_fma_mixlo_f16", _MIX, partial(_bind_mix, 0), Trait.MIX),
    Meaning("v_fma_mixhi_f16", _MIX, partial(_bind_mix, 16), Trait.MIX),
]
