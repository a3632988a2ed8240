"""MFMA and sparse MFMA: D = A * B + C on square tiles, in every lane whatever EXEC says.

Layouts are those of AMD's matrix instruction calculator, and of its rocjitsu for gfx950's sparse and scaled forms
(mfma_gfx950_scaled_test.cpp in ROCm/rocjitsu-test-corpus, which AMD checks on an MI350). f32 inputs make a chain of
FMAs, and `mfma_sums` has the arithmetic of narrower ones. Nobody has published that of gfx950 or of the sparse forms.
They get gfx942's dense arithmetic, but with scales or fp4 the products are summed in f64 and rounded once.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .. import floats
from ..chips import Chip
from ..instruction import Instruction, Meaning, Operand, Trait
from ..mfma_sums import Alignment, aligned_sum, flushed_sum
from ..operands import U32, Reader, is_register
from ..waves import Step, Waves
from .fragments import EXECUTED, least_normal, numbers_in, words_in

LANES = 64
_ELEMENT_BYTES = {"f32": 4, "xf32": 4, "f16": 2, "bf16": 2, "fp8": 1, "bf8": 1, "i8": 1}
# By the value of `cbsz` or `blgp`. 2 and 3 have six bits.
_FORMATS = {0: "fp8", 1: "bf8", 4: "fp4"}
_FLOAT8_PAIRS = (("bf8", "bf8"), ("bf8", "fp8"), ("fp8", "bf8"), ("fp8", "fp8"))
# From gfx942 on, a step takes so many bytes of a row of A.
_STEP_BYTES = 16

# So many elements of a row share a scale.
_SCALED_BLOCK = 32

_Arithmetic = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Gives A * B + C for batches of matrices."""


@dataclass(frozen=True)
class _Tile:
    """`blocks` independent products of a `side` x `depth` matrix and a `depth` x `side` one."""

    side: int
    depth: int
    a: str
    b: str
    blocks: int = 1

    @property
    def result(self) -> str:
        return "i32" if self.a == "i8" else "f32"

    def signature(self, is_sparse: bool) -> str:
        d = 32 * self.blocks * self.side**2 // LANES
        b = 8 * _ELEMENT_BYTES[self.a] * self.blocks * self.side * self.depth // LANES
        return f"b{d}: b{b // 2} b{b} b32" if is_sparse else f"b{d}: b{b} b{b} b{d}"


def _rows(numbers: np.ndarray, tile: _Tile) -> np.ndarray:
    """[waves * blocks, side, depth]: the rows of A or the columns of B. A lane holds a run of one."""
    count, _, run = numbers.shape
    return (
        numbers.reshape(count, -1, tile.blocks, tile.side, run)
        .transpose(0, 2, 3, 1, 4)
        .reshape(count * tile.blocks, tile.side, -1)
    )


def _rows_in_parts(numbers: np.ndarray, operand: Operand, tile: _Tile) -> np.ndarray:
    """Like `_rows`. In an operand of eight registers, each four of them hold one half of the depth."""
    parts = np.split(numbers, max(1, operand.type.registers // 4), axis=2)
    return np.concatenate([_rows(part, tile) for part in parts], axis=2)


def _accumulator_order(tile: _Tile) -> np.ndarray:
    """[blocks, side, side]: where each element of C and D is in a wave's [64, registers]."""
    block, i, j = np.indices((tile.blocks, tile.side, tile.side))
    # Four rows lie in four registers of one lane. Such strips fill the lanes, and then the next four registers.
    strip = (block * (tile.side // 4) + i // 4) * tile.side + j
    return strip % LANES * (tile.blocks * tile.side**2 // LANES) + strip // LANES * 4 + i % 4


def _arithmetic(tile: _Tile, chip: Chip, is_scaled: bool = False) -> _Arithmetic:
    if tile.a == "i8":
        return lambda a, b, c: (a.astype(np.float64) @ b).astype(np.int64).astype(U32) + c.view(U32)
    if tile.a == "f32":
        return _fma_chain
    if is_scaled or "fp4" in (tile.a, tile.b):
        return lambda a, b, c: (a.astype(np.float64) @ b + c).astype(np.float32)
    if chip is Chip.GFX90A:
        # A step takes the elements that one lane holds.
        return partial(flushed_sum, step=tile.blocks * tile.side * tile.depth // LANES)
    size = _ELEMENT_BYTES[tile.a]
    least = least_normal(tile.a, chip), least_normal(tile.b, chip)
    return partial(aligned_sum, alignment=Alignment(least, _STEP_BYTES // size, by_parity=size == 1))


def _fma_chain(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    for k in range(a.shape[2]):
        c = floats.fma(a[:, :, k, None], b[:, None, k], c)
    return c


def _accumulator(waves: Waves, operand: Operand, order: np.ndarray) -> np.ndarray:
    """[waves * blocks, side, side]"""
    return (
        words_in(waves, operand).reshape(len(waves), -1).take(order, 1).reshape(-1, *order.shape[1:]).view(np.float32)
    )


def _write(waves: Waves, result: Operand, order: np.ndarray, d: np.ndarray) -> None:
    words = np.empty((len(waves), order.size), U32)
    words[:, order] = d.view(U32).reshape(-1, *order.shape)
    for index, word in enumerate(words.reshape(len(waves), LANES, -1).transpose(2, 0, 1).copy()):
        waves.registers[result.code + index] = word


def _with_formats(tile: _Tile, instruction: Instruction) -> _Tile:
    if instruction.cbsz not in _FORMATS or instruction.blgp not in _FORMATS:
        raise instruction.unknown("6-bit inputs")
    return replace(tile, a=_FORMATS[instruction.cbsz], b=_FORMATS[instruction.blgp])


def _input(instruction: Instruction, at: int, tile: _Tile) -> Reader:
    """The rows of A or the columns of B. A scale is one byte, an exponent for one block of a row.

    The scales of a row lie in its lanes in the order of the blocks. With 8-bit inputs a lane holds halves of two
    blocks, so its scale is not that of its own elements.
    """
    source, of = instruction.sources[at], (tile.a, tile.b)[at]

    def plain(waves: Waves) -> np.ndarray:
        return _rows_in_parts(numbers_in(words_in(waves, source), of, instruction.chip), source, tile)

    if not instruction.scales:
        return plain
    scale, byte = instruction.scales[at], instruction.op_sel >> at & 1 | (instruction.op_sel_hi >> at & 1) << 1
    if not is_register(scale.code):
        raise instruction.unknown("a constant scale")

    def scaled(waves: Waves) -> np.ndarray:
        exponent = _rows(words_in(waves, scale) >> 8 * byte & 0xFF, tile)
        return plain(waves) * np.where(exponent == 0xFF, np.nan, np.exp2(exponent - 127.0)).repeat(_SCALED_BLOCK, 2)

    return scaled


def _bind_dense(tile: _Tile, instruction: Instruction) -> Step:
    if Trait.FORMATS in instruction.opcode.traits:
        tile = _with_formats(tile, instruction)
    elif instruction.cbsz or instruction.blgp:
        raise instruction.unknown("a broadcast")
    if instruction.abid:
        raise instruction.unknown("abid")
    third, order, is_scaled = instruction.sources[2], _accumulator_order(tile), bool(instruction.scales)
    arithmetic = _arithmetic(tile, instruction.chip, is_scaled)
    first, second = _input(instruction, 0, tile), _input(instruction, 1, tile)
    name = instruction.opcode.name.replace("v_mfma_", "v_mfma_scale_") if is_scaled else instruction.opcode.name

    def step(waves: Waves) -> None:
        EXECUTED[name, tile.a, tile.b] += len(waves)
        a, b = first(waves), second(waves).swapaxes(1, 2)
        if tile.a == "f32" and waves.mode.flushing[4].inputs:
            a, b = floats.flush(a), floats.flush(b)
        _write(waves, instruction.results[0], order, arithmetic(a, b, _accumulator(waves, third, order)))

    return step


def _bind_sparse(tile: _Tile, instruction: Instruction) -> Step:
    """A holds two of each four elements of a row, and the third source says which, in two bits each."""
    chip, (first, second, third), result = instruction.chip, instruction.sources, instruction.results[0]
    order, arithmetic, kept = _accumulator_order(tile), _arithmetic(tile, chip), tile.side * tile.depth // 2 // LANES
    if instruction.blgp:
        raise instruction.unknown("blgp")
    # A register has room for several sets of indices.
    first_bit = 0 if instruction.cbsz & 3 else instruction.abid * 2 * kept % 32
    shifts, fours = first_bit + 2 * np.arange(kept, dtype=U32), np.arange(tile.depth // 2) // 2 * 4

    def step(waves: Waves) -> None:
        EXECUTED[instruction.opcode.name, tile.a, tile.b] += len(waves)
        a = _rows(numbers_in(words_in(waves, first), tile.a, chip), tile)
        b = _rows_in_parts(numbers_in(words_in(waves, second), tile.b, chip), second, tile).swapaxes(1, 2)
        depths = fours + _rows(words_in(waves, third) >> shifts & 3, tile)
        # Each row of A meets rows of B of its own, so it is a matrix product of its own.
        chosen = b[np.arange(len(waves))[:, None, None], depths].reshape(-1, tile.depth // 2, tile.side)
        c = _accumulator(waves, result, order).reshape(-1, 1, tile.side)
        _write(waves, result, order, arithmetic(a.reshape(-1, 1, tile.depth // 2), chosen, c))

    return step


# By type, and by the elements of A that a lane holds. These names omit the blocks, so no other tile may have one.
_GFX90A_SUFFIXES = {("f32", 1): "f32", ("f16", 4): "f16", ("i8", 4): "i8", ("bf16", 2): "bf16", ("bf16", 4): "bf16_1k"}


def _dense(tile: _Tile) -> Iterator[Meaning]:
    """gfx90a spells the same instructions in another way."""
    start = f"v_mfma_{tile.result}_{tile.side}x{tile.side}x{tile.depth}"
    signature, bind = tile.signature(False), partial(_bind_dense, tile)
    if suffix := _GFX90A_SUFFIXES.get((tile.a, tile.blocks * tile.side * tile.depth // LANES)):
        yield Meaning(start + suffix, signature, bind, Trait.MATRIX)
    yield Meaning(f"{start}{f'_{tile.blocks}b' * (tile.blocks > 1)}_{_inputs(tile)}", signature, bind, Trait.MATRIX)


def _sparse(tile: _Tile) -> Meaning:
    name = f"v_smfmac_{tile.result}_{tile.side}x{tile.side}x{tile.depth}_{_inputs(tile)}"
    return Meaning(name, tile.signature(True), partial(_bind_sparse, tile), Trait.MATRIX | Trait.SPARSE)


def _inputs(tile: _Tile) -> str:
    return f"{tile.a}_{tile.b}" if tile.a in ("fp8", "bf8") else tile.a


def _all_rows() -> Iterator[Meaning]:
    """A chip has opcodes for only some of these. They go by how many bytes of B a lane holds."""
    for a, b in (*((of, of) for of in ("f32", "xf32", "f16", "bf16", "i8")), *_FLOAT8_PAIRS):
        for size, side in itertools.product((4, 8, 16), (32, 16, 4)):
            run = size // _ELEMENT_BYTES[a]
            yield from _dense(_Tile(side, run, a, b, LANES // side))
            if side > 4:
                yield from _dense(_Tile(side, run * LANES // side, a, b))
                yield _sparse(_Tile(side, 2 * run * LANES // side, a, b))
    for tile in (_Tile(16, 128, "fp8", "fp8"), _Tile(32, 64, "fp8", "fp8")):
        name = f"v_mfma_f32_{tile.side}x{tile.side}x{tile.depth}_f8f6f4"
        yield Meaning(name, tile.signature(False), partial(_bind_dense, tile), Trait.MATRIX | Trait.FORMATS)
    yield Meaning("v_mfma_ld_scale_b32", ": u32 u32", None, Trait.SCALES)


ROWS = list(_all_rows())
