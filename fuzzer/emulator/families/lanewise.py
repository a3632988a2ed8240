"""Binds the vector instructions that compute each lane on its own.

A row's function sees only typed arrays. All that surrounds it is here: SDWA, DPP, `op_sel`, `clamp`, `omod`, the
subnormal modes and EXEC. A row can ask for these implicit inputs:

- `result`: the destination's old value
- `mode`: the wave's `Mode`
- `vcc`: that mask
- `op_sel`, `immediate`, `lanes`: those fields, which the function then interprets itself
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import floats
from ..chips import ALL_CHIPS, Chip
from ..instruction import EXEC, FIRST_VGPR, NULL, SCC, VCC, Instruction, Meaning, Operand, Trait
from ..operands import U16, U32, Reader, Writer, is_register, scalar_writer, split_words, value_reader, word_reader
from ..waves import Step, Waves
from .dpp import dpp_lanes, dpp_reader
from .rounding import under_rare_mode

Compute = Callable[..., Any]

# The first bit and the width of each SDWA select.
_SELECTS = ((0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16), (0, 32))
_LOW_HALF, _HIGH_HALF, _WHOLE = 4, 5, 6
_PAD, _SIGN_EXTEND, _PRESERVE = range(3)
_OMOD_FACTORS = (1.0, 2.0, 4.0, 0.5)


def row(
    name: str, signature: str, compute: Compute | None, traits: Trait = Trait.NONE, chips: tuple[Chip, ...] = ALL_CHIPS
) -> Meaning:
    return Meaning(f"v_{name}", signature, compute and partial(bind, compute), traits, chips)


def swapped(compute: Compute) -> Compute:
    """The `rev` form, whose first two sources change places."""
    return lambda a, b, *rest: compute(b, a, *rest)


def bind(compute: Compute, instruction: Instruction) -> Step:
    opcode = instruction.opcode
    if instruction.op_sel and Trait.OP_SEL not in opcode.traits and "op_sel" not in opcode.implicit:
        raise instruction.unknown("op_sel")
    readers = [_source(instruction, at) for at in range(len(instruction.sources))]
    readers += [_implicit(instruction, each) for each in opcode.implicit]
    if instruction.clamp and instruction.results[0].type.dtype.kind != "f":
        compute = saturating(compute, instruction)
    writers = [_writer(instruction, each) for each in instruction.results]
    step = _step(under_rare_mode(compute, instruction), readers, writers)
    return _with_dpp_lanes(step, instruction) if instruction.dpp else step


def _step(compute: Compute, readers: list[Reader], writers: list[Writer]) -> Step:
    def with_two_results(waves: Waves) -> None:
        for write, result in zip(writers, compute(*[read(waves) for read in readers]), strict=True):
            write(waves, result)

    if len(writers) > 1:
        return with_two_results
    write = writers[0]
    if len(readers) == 2:
        first, second = readers
        return lambda waves: write(waves, compute(first(waves), second(waves)))
    return lambda waves: write(waves, compute(*[read(waves) for read in readers]))


def _with_dpp_lanes(step: Step, instruction: Instruction) -> Step:
    """DPP turns some lanes off, so those get their old value back."""
    (result, *others), written = instruction.results, dpp_lanes(instruction)
    if instruction.sources[0].type.registers > 1:
        raise instruction.unknown("dpp")
    if written is None:
        return step
    if others or result.type.is_mask or result.type.registers > 1:
        raise instruction.unknown("dpp")
    code = result.code

    def masked(waves: Waves) -> None:
        old = waves.registers[code]
        step(waves)
        waves.registers[code] = np.where(written(waves), waves.registers[code], old)

    return masked


def saturating(compute: Compute, instruction: Instruction) -> Compute:
    if Trait.SATURATES not in instruction.opcode.traits:
        raise instruction.unknown("clamp")
    dtype = instruction.results[0].type.dtype
    limits = np.iinfo(dtype)
    return lambda *sources: compute(*(x.astype(np.int64) for x in sources)).clip(limits.min, limits.max).astype(dtype)


def _source(instruction: Instruction, at: int) -> Reader:
    operand, sdwa = instruction.sources[at], instruction.sdwa
    moved = dpp_reader(instruction) if instruction.dpp and at == 0 else None
    if sdwa and at < len(sdwa.source_selects) and sdwa.source_selects[at] != _WHOLE:
        if sdwa.source_selects[at] > _WHOLE:
            raise instruction.unknown("a reserved select")
        return value_reader(operand, _selected(operand, sdwa.source_selects[at]))
    if Trait.OP_SEL in instruction.opcode.traits and instruction.op_sel >> at & 1:
        if not operand.type.is_half or not is_register(operand.code):
            raise instruction.unknown("op_sel")
        return value_reader(operand, _selected(operand, _HIGH_HALF, moved))
    return value_reader(operand, moved)


def _selected(operand: Operand, select: int, word: Reader | None = None) -> Reader:
    read, (start, width) = word or word_reader(operand), _SELECTS[select]
    if operand.sext:
        return lambda waves: (read(waves).view(np.int32) << (32 - start - width) >> (32 - width)).view(U32)
    return lambda waves: read(waves) >> start & ((1 << width) - 1)


def _implicit(instruction: Instruction, name: str) -> Callable[[Waves], Any]:
    if name == "result":
        if instruction.sdwa:
            raise instruction.unknown("sdwa")
        result = instruction.results[0]
        is_high = result.type.is_half and instruction.op_sel & 8
        return value_reader(result, _selected(result, _HIGH_HALF) if is_high else None)
    if name == "mode":
        return lambda waves: waves.mode
    if name == "vcc":
        return lambda waves: waves.mask(VCC)
    field = getattr(instruction, name)
    return lambda waves: field


def _writer(instruction: Instruction, result: Operand) -> Writer:
    code, dtype = result.code, result.type.dtype
    if result.type.is_mask:
        return _mask_writer(code, instruction.opcode.name.startswith("v_cmpx") and code != EXEC)
    if instruction.omod and dtype.kind != "f":
        raise instruction.unknown("omod")
    select, unused = (instruction.sdwa.result_select, instruction.sdwa.unused) if instruction.sdwa else (_WHOLE, _PAD)
    if select > _WHOLE or unused > _PRESERVE:
        raise instruction.unknown("a reserved select")
    if Trait.OP_SEL in instruction.opcode.traits and dtype.itemsize == 2:
        select, unused = _HIGH_HALF if instruction.op_sel & 8 else _LOW_HALF, _PRESERVE
    write = _bits_writer(result) if select == _WHOLE else _part_writer(result, select, unused)
    if dtype.kind != "f":
        return write
    finish = float_finisher(instruction)
    return lambda waves, value: write(waves, finish(waves, value))


def float_finisher(instruction: Instruction) -> Callable[[Waves, np.ndarray], np.ndarray]:
    """What happens to a float result before it is written."""

    def plain(waves: Waves, value: np.ndarray) -> np.ndarray:
        return floats.flush(value) if waves.mode.flushing[value.itemsize].outputs else value

    def modified(waves: Waves, value: np.ndarray) -> np.ndarray:
        if instruction.omod:
            # LLVM uses it only in this mode, and AMD's guides differ on the others.
            if waves.mode.is_ieee or not waves.mode.flushing[value.itemsize].outputs:
                raise instruction.unknown("omod")
            value = value * _OMOD_FACTORS[instruction.omod] + 0
        return plain(waves, floats.clamp(value, waves.mode) if instruction.clamp else value)

    return modified if instruction.omod or instruction.clamp else plain


def _mask_writer(code: int, sets_exec: bool) -> Writer:
    def write(waves: Waves, lanes: np.ndarray) -> None:
        waves.set_mask(code, lanes)
        if sets_exec:
            waves.set_mask(EXEC, lanes)

    def write_condition(waves: Waves, holds: np.ndarray) -> None:
        waves.registers[SCC] = holds.astype(U32)

    return {SCC: write_condition, NULL: lambda waves, lanes: None}.get(code, write)


def _bits_writer(result: Operand) -> Writer:
    code, size = result.code, result.type.dtype.itemsize

    def write_pair(waves: Waves, value: np.ndarray) -> None:
        low, high = split_words(value.view(np.uint64))
        waves.write(code, low)
        waves.write(code + 1, high)

    if code < FIRST_VGPR:
        write_scalar = scalar_writer(result)
        return lambda waves, value: write_scalar(waves, floats.bits_of(value))
    if size == 2:
        # Without op_sel, the top half becomes zero: LLVM's GCNSubtarget::zeroesHigh16BitsOfDest.
        return lambda waves, value: waves.write(code, value.view(U16).astype(U32))
    return write_pair if size == 8 else lambda waves, value: waves.write(code, value.view(U32))


def _part_writer(result: Operand, select: int, unused: int) -> Writer:
    code, (start, width) = result.code, _SELECTS[select]

    def write(waves: Waves, value: np.ndarray) -> None:
        top = floats.bits_of(value).astype(U32) << (32 - width)
        part = ((top.view(np.int32) if unused == _SIGN_EXTEND else top) >> (32 - width - start)).view(U32)
        waves.write(code, insert(waves.registers[code], part >> start, start, width) if unused == _PRESERVE else part)

    return write


def insert(old: np.ndarray, part: np.ndarray, start: int, width: int) -> np.ndarray:
    """A register with `width` bits replaced by `part`, which has no more."""
    return old & (0xFFFFFFFF ^ ((1 << width) - 1) << start) | part << start
