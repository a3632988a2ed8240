"""Instructions that move data between lanes, or between a lane and a scalar register."""

from functools import partial

import numpy as np

from ..instruction import Instruction, Meaning, Trait
from ..operands import U32, Reader, join_words, scalar_writer, word_reader
from ..waves import LANE_IDS, Step, Waves
from .control import no_effect
from .dpp import quad_sources
from .lanewise import insert

_LANE = np.arange(64)


def _plain_readers(instruction: Instruction) -> list[Reader]:
    has_sign = any(each.neg or each.abs for each in instruction.sources)
    if has_sign or instruction.dpp or instruction.sdwa or instruction.op_sel or instruction.clamp or instruction.omod:
        raise instruction.unknown("modifiers")
    return [word_reader(each) for each in instruction.sources]


def _from_lanes(value: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    if value.shape[1] == 1:
        return value
    return value.take(lanes[0], 1) if len(lanes) == 1 else np.take_along_axis(value, lanes, 1)


def _read_lane(instruction: Instruction) -> Step:
    """Without a second source it reads the first lane that is on, or lane 0."""
    (read, *chosen), write = _plain_readers(instruction), scalar_writer(instruction.results[0])

    def step(waves: Waves) -> None:
        lanes = chosen[0](waves) & waves.width - 1 if chosen else waves.lanes.argmax(1)[:, None]
        write(waves, _from_lanes(read(waves), lanes))

    return step


def _write_lane(instruction: Instruction) -> Step:
    (read, chosen), code = _plain_readers(instruction), instruction.results[0].code

    def step(waves: Waves) -> None:
        is_chosen = chosen(waves) & waves.width - 1 == LANE_IDS[waves.width]
        waves.registers[code] = np.where(is_chosen, read(waves), waves.registers[code])

    return step


def _swap(distance: int, instruction: Instruction) -> Step:
    """Swaps lanes of the source with the lanes of the destination that are `distance` higher."""
    (read,), first, second = _plain_readers(instruction), instruction.results[0].code, instruction.sources[0].code
    is_upper, partners = (_LANE & distance != 0)[None], (_LANE ^ distance)[None]

    def step(waves: Waves) -> None:
        if distance and waves.active is not None:
            raise instruction.unknown("lanes that are off")
        mine, theirs = waves.registers[first], read(waves)
        waves.write(first, np.where(is_upper, _from_lanes(theirs, partners), mine) if distance else theirs)
        waves.write(second, np.where(is_upper, theirs, _from_lanes(mine, partners)) if distance else mine)

    return step


def _swap_halves(instruction: Instruction) -> Step:
    places = [(instruction.results[0].code, 2 * (instruction.op_sel & 8))]
    places.append((instruction.sources[0].code, 16 * (instruction.op_sel & 1)))

    def step(waves: Waves) -> None:
        halves = [waves.registers[code] >> start & 0xFFFF for code, start in places]
        for (code, start), half in zip(places, reversed(halves), strict=True):
            waves.write(code, insert(waves.registers[code], half, start, 16))

    return step


def _across_halves(instruction: Instruction) -> Step:
    (read,), code = _plain_readers(instruction), instruction.results[0].code
    if instruction.lanes == 32:
        return no_effect(instruction)
    return lambda waves: waves.write(code, _from_lanes(read(waves), _LANE[None] ^ 32))


def _among_rows(distance: int, instruction: Instruction) -> Step:
    """Each lane picks one of its own row of 16, or of the row beside it. `op_sel` holds DPP's two flags."""
    (read, *selects), code = _plain_readers(instruction._replace(op_sel=0)), instruction.results[0].code
    lane, fetches_inactive, reads_zero = LANE_IDS[instruction.lanes], instruction.op_sel & 1, instruction.op_sel & 2

    def step(waves: Waves) -> None:
        words = [select(waves) for select in selects]
        columns = (join_words(*words) >> 4 * (lane & 15)).astype(U32) if words[1:] else words[0]
        sources = ((lane & 48) ^ distance | columns & 15).astype(np.intp)
        value = _from_lanes(read(waves), sources)
        if waves.active is not None and not fetches_inactive:
            value = np.where(_from_lanes(waves.active, sources), value, 0 if reads_zero else waves.registers[code])
        waves.write(code, value)

    return step


def _gathered(waves: Waves, value: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """A lane that is off gives 0."""
    return _from_lanes(value if waves.active is None else np.where(waves.active, value, 0), lanes)


def _address_reader(instruction: Instruction) -> Reader:
    assert instruction.address.vector
    return word_reader(instruction.address.vector)


def _swizzle(instruction: Instruction) -> Step:
    pattern, read, code = instruction.address.offset, _address_reader(instruction), instruction.results[0].code
    if pattern >= 0xC000:
        raise instruction.unknown("a rotation or FFT pattern")
    by_bits = (_LANE & (pattern & 31 | 32) | pattern >> 5 & 31) ^ (pattern >> 10 & 31)
    lanes = (quad_sources(pattern & 0xFF) if pattern >> 15 else by_bits)[None, : instruction.lanes]
    return lambda waves: waves.write(code, _gathered(waves, read(waves), lanes))


def _permute(pulls: bool, instruction: Instruction) -> Step:
    address, read, code = _address_reader(instruction), word_reader(instruction.sources[0]), instruction.results[0].code

    def step(waves: Waves) -> None:
        last = min(waves.width, instruction.chip.architecture.permuted_lanes) - 1
        lanes = (address(waves) + instruction.address.offset) >> 2 & last
        lanes = lanes if last == waves.width - 1 else lanes | LANE_IDS[waves.width] & 32
        if pulls:
            waves.write(code, _gathered(waves, read(waves), lanes))
            return
        # Of several lanes that push to one, the highest wins, as the last does in numpy's assignment.
        result, on = np.zeros((len(waves), waves.width), np.uint32), waves.spread(waves.lanes)
        result[np.nonzero(on)[0], waves.spread(lanes)[on]] = waves.spread(read(waves))[on]
        waves.write(code, result)

    return step


ROWS = [
    Meaning("v_nop", ":", no_effect, Trait.ONE_FORM),
    Meaning("v_readfirstlane_b32", "sgpr: u32", _read_lane, Trait.ONE_FORM),
    Meaning("v_readlane_b32", "sgpr: u32 u32", _read_lane),
    Meaning("v_writelane_b32", "u32: u32 u32", _write_lane),
    Meaning("v_swap_b32", "u32: u32", partial(_swap, 0), Trait.ONE_FORM),
    Meaning("v_permlane16_swap_b32", "u32: u32", partial(_swap, 16)),
    Meaning("v_permlane32_swap_b32", "u32: u32", partial(_swap, 32)),
    Meaning("v_swap_b16", "u16: u16", _swap_halves, Trait.ONE_FORM),
    Meaning("v_permlane64_b32", "u32: u32", _across_halves, Trait.ONE_FORM),
    Meaning("v_permlane16_b32", "u32: u32 u32 u32", partial(_among_rows, 0)),
    Meaning("v_permlanex16_b32", "u32: u32 u32 u32", partial(_among_rows, 16)),
    Meaning("v_permlane16_var_b32", "u32: u32 u32", partial(_among_rows, 0)),
    Meaning("v_permlanex16_var_b32", "u32: u32 u32", partial(_among_rows, 16)),
    Meaning("ds_swizzle_b32", "b32:", _swizzle),
    Meaning("ds_permute_b32", "b32: b32", partial(_permute, False)),
    Meaning("ds_bpermute_b32", "b32: b32", partial(_permute, True)),
]
