"""The parts of matrices that lanes hold, as MFMA and WMMA read them."""

from collections import Counter

import numpy as np

from .. import floats
from ..chips import Chip
from ..instruction import Operand
from ..operands import U32, is_register, word_reader
from ..waves import Waves

EXECUTED: Counter[tuple[str, str, str]] = Counter()
"""How often waves of this process have run each matrix instruction, by its name and the types of A and B."""


def words_in(waves: Waves, operand: Operand) -> np.ndarray:
    """[waves, lanes, registers]. A constant fills them all."""
    words = np.empty((len(waves), waves.width, operand.type.registers), U32)
    if not is_register(operand.code):
        words[...] = word_reader(operand)(waves)
        return words
    for index in range(operand.type.registers):
        words[..., index] = waves.registers[operand.code + index]
    return words


def _float8(of: str, chip: Chip) -> floats.Float8:
    return (floats.FNUZ if chip is Chip.GFX942 else floats.OCP)[of]


def least_normal(of: str, chip: Chip) -> float:
    bias = _float8(of, chip).bias if of in ("fp8", "bf8") else 15 if of == "f16" else 127
    return 2.0 ** (1 - bias)


def numbers_in(words: np.ndarray, of: str, chip: Chip) -> np.ndarray:
    """The last axis becomes that of the elements."""
    if of in ("f32", "xf32"):
        return (words if of == "f32" else words & 0xFFFFE000).view(np.float32)
    if of in ("i8", "u8"):
        return words.view(f"{of[0]}1")
    if of == "fp4":
        return floats.from_fp4(words[..., None] >> np.arange(0, 32, 4, dtype=U32)).reshape(*words.shape[:-1], -1)
    if of in ("fp8", "bf8"):
        return _float8(of, chip).decode(words.view(np.uint8))
    if of == "bf16":
        return floats.from_bf16(words.view(np.uint16))
    halves = words.view(np.float16).astype(np.float32)
    return np.where(np.abs(halves) < least_normal(of, chip), 0, halves) if chip is Chip.GFX90A else halves


def bits_as(of: str, numbers: np.ndarray) -> np.ndarray:
    """Of f32 numbers that the type holds exactly."""
    if of == "bf16":
        return (numbers.view(U32) >> 16).astype(np.uint16)
    return numbers.astype(np.float16).view(np.uint16) if of == "f16" else numbers.view(U32)
