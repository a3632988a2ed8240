"""DPP, the modifier that takes an instruction's first source from another lane. A row is 16 lanes, and a bank 4."""

import numpy as np

from ..instruction import Dpp, Instruction
from ..operands import Reader, word_reader
from ..waves import Waves

_LANE = np.arange(64)
_ROW, _COLUMN = _LANE & ~15, _LANE & 15
_NO_LANE = -1

_MIRRORS = {0x140: _LANE ^ 15, 0x141: _LANE ^ 7}
# Only CDNA has these.
_ACROSS_ROWS = {
    0x130: np.where(_LANE < 63, _LANE + 1, _NO_LANE),
    0x134: (_LANE + 1) % 64,
    0x138: _LANE - 1,
    0x13C: (_LANE - 1) % 64,
    0x142: _ROW - 1,
    0x143: np.where(_LANE >= 32, 31, _NO_LANE),
}


def quad_sources(selects: int) -> np.ndarray:
    return _LANE & ~3 | selects >> 2 * (_LANE & 3) & 3


def _pattern(instruction: Instruction) -> tuple[Dpp, np.ndarray]:
    """The lane that each lane reads."""
    dpp = instruction.dpp
    assert dpp
    kind, count = divmod(dpp.control, 16)
    within_rows = {
        0x10: np.where(_COLUMN + count < 16, _LANE + count, _NO_LANE),
        0x11: np.where(count <= _COLUMN, _LANE - count, _NO_LANE),
        0x12: _ROW + (_COLUMN - count) % 16,
        0x15: _ROW + count,
        0x16: _LANE ^ count,
    }
    fixed = _MIRRORS if instruction.chip.is_rdna else _MIRRORS | _ACROSS_ROWS
    if dpp.is_of_eight:
        sources = _LANE & ~7 | dpp.control >> 3 * (_LANE & 7) & 7
    elif dpp.control < 0x100:
        sources = quad_sources(dpp.control)
    elif (sources := within_rows.get(kind, fixed.get(dpp.control))) is None:
        raise instruction.unknown(f"dpp control {dpp.control:#x}")
    return dpp, sources[: instruction.lanes]


def _has_source(waves: Waves, dpp: Dpp, sources: np.ndarray) -> np.ndarray:
    return (sources != _NO_LANE)[None] & (dpp.fetches_inactive or waves.lanes.take(sources, 1))


def dpp_reader(instruction: Instruction) -> Reader:
    """A lane whose source is missing or off reads 0."""
    (dpp, sources), word = _pattern(instruction), word_reader(instruction.sources[0])
    is_complete = _NO_LANE not in sources

    def read(waves: Waves) -> np.ndarray:
        value = word(waves)
        moved = value.take(sources, 1) if value.shape[1] > 1 else value
        if is_complete and waves.active is None:
            return moved
        return np.where(_has_source(waves, dpp, sources), moved, 0)

    return read


def dpp_lanes(instruction: Instruction) -> Reader | None:
    """The lanes that may be written, or None for all. Without `bound_ctrl`, a lane needs a source."""
    dpp, sources = _pattern(instruction)
    enabled = ((dpp.row_mask >> _LANE // 16) & (dpp.bank_mask >> _COLUMN // 4) & 1).astype(bool)[None, : len(sources)]
    if not dpp.bound_ctrl:
        return lambda waves: enabled & _has_source(waves, dpp, sources)
    return None if enabled.all() else lambda waves: enabled
