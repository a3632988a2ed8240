"""WMMA: D = A * B + C on tiles of 16 x 16 x 16, in every lane whatever EXEC says.

Layouts are those of AMD's matrix instruction calculator, and `wmma_sums` has the arithmetic.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..chips import RDNA, Chip
from ..instruction import INLINE_INTEGERS, Instruction, Meaning
from ..operands import U16, U32, Reader, is_register
from ..waves import Step, Waves
from ..wmma_sums import Unit, wmma_sum
from .fragments import EXECUTED, bits_as, least_normal, numbers_in, words_in

_SIDE = 16
_BITS = {"f32": 32, "i32": 32, "f16": 16, "bf16": 16, "fp8": 8, "bf8": 8, "iu8": 8}


class _Types(NamedTuple):
    a: str
    b: str
    result: str


def _factor(instruction: Instruction, at: int, of: str) -> Reader:
    """[waves, 16, 16]: the rows of A or the columns of B, with the depth in the order in which it is summed."""
    source, chip, groups = instruction.sources[at], instruction.chip, instruction.lanes // _SIDE
    low, high = instruction.neg_lo >> at & 1, instruction.neg_hi >> at & 1
    if of == "iu8":
        of, low = "i8" if low else "u8", 0
    if not is_register(source.code) or ((low or high) and of not in ("f16", "bf16")):
        raise instruction.unknown("a constant or negated factor")
    signs = np.uint32(low << 15 | high << 31)

    def copied(waves: Waves) -> np.ndarray:
        """On RDNA3 each 16 lanes hold the whole matrix."""
        words = words_in(waves, source).reshape(len(waves), groups, _SIDE, -1)
        if (words[:, 1:] != words[:, :1]).any():
            raise instruction.unknown("copies of a factor that differ")
        return numbers_in(words[:, 0] ^ signs, of, chip)

    def shared(waves: Waves) -> np.ndarray:
        """On RDNA4 they hold runs of four, two of them in waves of 32."""
        runs = numbers_in(words_in(waves, source) ^ signs, of, chip).reshape(len(waves), groups, _SIDE, -1, 4)
        if of in ("f16", "bf16"):
            return runs.transpose(0, 2, 3, 1, 4).reshape(-1, _SIDE, _SIDE)
        return runs[:, [0, 1] if groups == 2 else [0, 2, 1, 3]].swapaxes(1, 2).reshape(-1, _SIDE, _SIDE)

    return copied if chip is Chip.GFX1100 else shared


def _accumulator_order(instruction: Instruction, of: str) -> np.ndarray:
    """[16, 16]: where each element of C and D is among the elements of a wave's [lanes, registers]."""
    (i, j), groups = np.indices((_SIDE, _SIDE)), instruction.lanes // _SIDE
    count = _SIDE // groups
    if instruction.chip is Chip.GFX1201:
        group = i // 8 if groups == 2 else i // 8 + 2 * (i // 4 % 2)
        return (group * _SIDE + j) * count + i % count
    places = (i % groups * _SIDE + j) * count + i // groups
    # On RDNA3 a 16-bit element has a register to itself, and `op_sel` picks the half.
    return places if _BITS[of] == 32 else 2 * places + (instruction.op_sel >> 2)


def _integer_sum(a: np.ndarray, b: np.ndarray, c: np.ndarray, instruction: Instruction) -> np.ndarray:
    # Hardware saturates along the way, which can only matter near the ends of the range.
    if instruction.clamp and np.abs(c.astype(np.int64)).max() >= (1 << 31) - (_SIDE << 16):
        raise instruction.unknown("a sum that may saturate")
    return (a.astype(np.float32) @ b).astype(np.int32) + c


def _bind(types: _Types, instruction: Instruction) -> Step:
    chip, third, result = instruction.chip, instruction.sources[2], instruction.results[0]
    first, second = _factor(instruction, 0, types.a), _factor(instruction, 1, types.b)
    order, element = _accumulator_order(instruction, types.result), U32 if _BITS[types.result] == 32 else U16
    sign, mode = 1 << _BITS[types.result] - 1, instruction.rare_mode
    negated, absolute = sign * (instruction.neg_lo >> 2), sign * (instruction.neg_hi >> 2)
    if (negated or absolute) and _BITS[types.a] == 8:
        raise instruction.unknown("modifiers on the addend")
    if element is U16 and not is_register(third.code) and INLINE_INTEGERS.get(third.code) != 0:
        raise instruction.unknown("a constant addend")
    least = least_normal(types.a, chip), least_normal(types.b, chip)
    unit = Unit(chip, least, 32 // _BITS[types.a], types.result, bool(mode and mode.saturates))

    def step(waves: Waves) -> None:
        EXECUTED[instruction.opcode.name, types.a, types.b] += len(waves)
        a, b = first(waves), second(waves).swapaxes(1, 2)
        bits = words_in(waves, third).view(element).reshape(len(waves), -1).take(order, 1)
        bits = (bits | absolute) ^ absolute ^ negated if absolute or negated else bits
        if types.result == "i32":
            d = _integer_sum(a, b, bits.view(np.int32), instruction).view(U32)
        else:
            d = bits_as(types.result, wmma_sum(a, b, numbers_in(bits, types.result, chip), unit))
        words = words_in(waves, result)
        words.view(element).reshape(len(waves), -1)[:, order] = d
        for index, word in enumerate(words.transpose(2, 0, 1).copy()):
            waves.registers[result.code + index] = word

    return step


def _rows() -> Iterator[Meaning]:
    """A chip has opcodes for only some of these."""
    halves = (_Types(of, of, result) for of in ("f16", "bf16") for result in ("f32", of))
    bytes_ = (_Types(a, b, "f32") for a, b in itertools.product(("fp8", "bf8"), repeat=2))
    for types, chip, lanes in itertools.product((*halves, *bytes_, _Types("iu8", "iu8", "i32")), RDNA, (32, 64)):
        count = _SIDE * _SIDE // lanes
        if chip is Chip.GFX1100:
            factor, result = _SIDE * _BITS[types.a], count * 32
        else:
            factor, result = count * _BITS[types.a], count * _BITS[types.result]
        name = f"v_wmma_{types.result}_16x16x16_{types.a}" + f"_{types.b}" * (types.b in ("fp8", "bf8"))
        signature = f"b{result}: b{factor} b{factor} b{result}"
        yield Meaning(name, signature, partial(_bind, types), chips=(chip,), lanes=lanes)


ROWS = list(_rows())
