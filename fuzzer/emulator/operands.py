"""Turns operands into closures that read and write them."""

from collections.abc import Callable

import numpy as np

from .errors import UnknownInstructionError
from .floats import flush
from .instruction import (
    EXEC,
    FIRST_TRAP_REGISTER,
    FIRST_VGPR,
    INLINE_FLOATS,
    INLINE_INTEGERS,
    LITERAL,
    M0,
    NULL,
    PRIVATE_BASE,
    SHARED_BASE,
    Operand,
)
from .spaces import LDS_APERTURE, SCRATCH_APERTURE
from .waves import Waves, uniform, unpack_lanes

Reader = Callable[[Waves], np.ndarray]
Writer = Callable[[Waves, np.ndarray], None]

U16, U32, U64 = np.dtype(np.uint16), np.dtype(np.uint32), np.dtype(np.uint64)
_APERTURES = {SHARED_BASE: LDS_APERTURE, PRIVATE_BASE: SCRATCH_APERTURE}
# As an array, since numpy takes longer to convert a Python number than to shift one wave.
_THIRTY_TWO = np.array(32, U64)


# RDNA4 starts a wave with its place in the grid in three of the trap handler's registers.
_SPECIAL_REGISTERS = (*range(FIRST_TRAP_REGISTER + 7, FIRST_TRAP_REGISTER + 10), M0, EXEC, EXEC + 1)


def is_register(code: int) -> bool:
    return code < FIRST_TRAP_REGISTER or code >= FIRST_VGPR or code in _SPECIAL_REGISTERS


def constant_bits(operand: Operand) -> int:
    """A constant as the hardware hands it over: 32 bits, or 64 to an operand of that size."""
    code, dtype = operand.code, operand.type.dtype
    width = 64 if dtype.itemsize == 8 or dtype.kind == "b" else 32
    if code in INLINE_INTEGERS:
        return INLINE_INTEGERS[code] % (1 << width)
    if code == NULL:
        return 0
    if code in INLINE_FLOATS and not operand.type.name.startswith(("bf16", "pair")):
        # An instruction on 16-bit integers gets the f32: LLVM's getInlineEncodingV216.
        size = dtype.itemsize if operand.type.is_float else width // 8
        return int.from_bytes(np.array(INLINE_FLOATS[code], f"<f{size}").tobytes(), "little")
    if code == LITERAL:
        if width == 64 and operand.type.is_float:
            return operand.literal << 32
        is_negative = width == 64 and dtype.kind == "i" and operand.literal >> 31
        return operand.literal | 0xFFFFFFFF << 32 if is_negative else operand.literal
    if code in _APERTURES and width == 64:
        return _APERTURES[code]
    raise UnknownInstructionError(f"operand {code} as {operand.type.name}")


def word_reader(operand: Operand, index: int = 0) -> Reader:
    """Reads one of an operand's registers, without modifiers."""
    if is_register(operand.code):
        code = operand.code + index
        return lambda waves: waves.registers[code]
    value = uniform(constant_bits(operand) >> 32 * index)
    return lambda waves: value


def join_words(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high.astype(U64) << _THIRTY_TWO | low


def split_words(value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return value.astype(U32), (value.view(U64) >> _THIRTY_TWO).astype(U32)


def value_reader(operand: Operand, word: Reader | None = None) -> Reader:
    """Reads an operand as its type, with `abs`, `neg` and the subnormal mode. `word` stands in for its register."""
    code, dtype = operand.code, operand.type.dtype
    if operand.type.is_mask:
        low, high = word_reader(operand), word_reader(operand, 1) if operand.type.registers == 2 else lambda waves: None
        return lambda waves: unpack_lanes(low(waves), high(waves))
    is_plain = word is None and is_register(code) and not (operand.abs or operand.neg)
    if is_plain and dtype.itemsize == 4:
        return _plain_reader(code, dtype)
    read = _typed(_with_sign(_bits_reader(operand, word), operand), dtype)
    if word is None and not is_register(code):
        value = read(None)  # pyright: ignore[reportArgumentType]
        return _flushing(lambda waves: value, dtype) if dtype.kind == "f" else lambda waves: value
    return _flushing(read, dtype) if dtype.kind == "f" else read


def _plain_reader(code: int, dtype: np.dtype) -> Reader:
    """Most operands are read here, in one call."""

    def read_float(waves: Waves) -> np.ndarray:
        bits = waves.registers[code]
        if not waves.mode.flushing[4].inputs:
            return bits.view(dtype)
        # A product's factors are read many times over, and arrays never change.
        if (known := waves.flushed.get(code)) is None or known[0] is not bits:
            known = waves.flushed[code] = bits, flush(bits.view(dtype))
        return known[1]

    if dtype.kind == "u":
        return lambda waves: waves.registers[code]
    return read_float if dtype.kind == "f" else lambda waves: waves.registers[code].view(dtype)


def _bits_reader(operand: Operand, word: Reader | None) -> Reader:
    low, size = word or word_reader(operand), operand.type.dtype.itemsize
    if size == 8:
        high = word_reader(operand, 1)
        return lambda waves: join_words(low(waves), high(waves))
    return low if size == 4 else lambda waves: low(waves).astype(U16)


def _with_sign(read: Reader, operand: Operand) -> Reader:
    if not (operand.abs or operand.neg):
        return read
    if not operand.type.is_float:
        raise UnknownInstructionError("abs or neg of an integer")
    sign = 1 << (8 * operand.type.dtype.itemsize - 1)
    if operand.abs:
        return (lambda waves: read(waves) | sign) if operand.neg else lambda waves: read(waves) & (sign - 1)
    return lambda waves: read(waves) ^ sign


def _typed(read: Reader, dtype: np.dtype) -> Reader:
    return read if dtype.kind == "u" else lambda waves: read(waves).view(dtype)


def _flushing(read: Reader, dtype: np.dtype) -> Reader:
    size = dtype.itemsize
    return lambda waves: flush(read(waves)) if waves.mode.flushing[size].inputs else read(waves)


def scalar_writer(operand: Operand) -> Writer:
    """Takes any integers, and keeps their low bits."""
    code, is_pair = operand.code, operand.type.registers == 2
    if code == NULL:
        return lambda waves, value: None
    if not is_register(code):
        raise UnknownInstructionError(f"a write to operand {code}")

    def write(waves: Waves, value: np.ndarray) -> None:
        if is_pair:
            waves.registers[code], waves.registers[code + 1] = split_words(value)
        else:
            waves.registers[code] = value if value.dtype is U32 else value.astype(U32)
        if code >= EXEC:
            waves.note_exec()

    return write
