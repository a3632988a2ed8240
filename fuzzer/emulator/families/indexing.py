"""Indexed registers: while MODE.GPR_IDX_EN is set, M0 moves the vector registers that an ALU instruction names.

LLVM uses this for an element of a vector at a position that is not constant. M0[7:0] is the distance, and M0[15:12]
says which operands move. RDNA has moves of their own for it. Source: "VGPR Indexing" in AMD's ISA guides.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ..floats import GPR_IDX_EN, mode_of
from ..instruction import FIRST_AGPR, FIRST_VGPR, M0, VCC, Instruction, Meaning, Operand, Trait
from ..operands import Reader, scalar_writer, value_reader, word_reader
from ..waves import Step, Waves, uniform
from . import lanewise

_DISTANCE, _OPERANDS = 0xFF, 0xF000
_RESULT = 3
# An indexed operand is copied to registers of its own, beyond the real ones, so that each wave can have its distance.
_FIRST_COPY, _WIDEST_OPERAND = 1024, 2


def bind_indexed(bind: Callable[[Instruction], Step], instruction: Instruction) -> Step:
    operands = (*instruction.results, *instruction.sources)
    is_unclear = Trait.MATRIX in instruction.opcode.traits or "swap" in instruction.opcode.name
    if is_unclear or any(operand.code >= FIRST_AGPR for operand in operands):
        raise instruction.unknown("indexed registers")
    step_for = cache(partial(_bind_moving, bind, instruction))

    def step(waves: Waves) -> None:
        chosen = waves.registers[M0] & _OPERANDS
        if (chosen != chosen[0]).any():
            raise instruction.unknown("indexed operands that differ between waves")
        step_for(int(chosen[0, 0]) >> 12)(waves)

    return step


def _bind_moving(bind: Callable[[Instruction], Step], instruction: Instruction, chosen: int) -> Step:
    read: dict[int, int] = {}
    written: dict[int, int] = {}

    def copied(operand: Operand, position: int) -> Operand:
        if not chosen >> position & 1 or operand.code < FIRST_VGPR:
            return operand
        first = _FIRST_COPY + _WIDEST_OPERAND * position
        originals = {first + at: operand.code + at for at in range(operand.type.registers)}
        # A result is read too, for the lanes and the bits that keep their value.
        read.update(originals)
        written.update(originals if position == _RESULT else {})
        return operand._replace(code=first)

    sources = tuple(copied(source, position) for position, source in enumerate(instruction.sources))
    results = tuple(copied(result, _RESULT) for result in instruction.results)
    compute = bind(instruction._replace(sources=sources, results=results))

    def step(waves: Waves) -> None:
        registers, distances = waves.registers, waves.registers[M0] & _DISTANCE
        groups = [(distance, distances == distance) for distance in np.unique(distances).tolist()]
        for copy, code in read.items():
            for distance, has_it in groups:
                # A source beyond the last register is v0, and such a result is dropped.
                moved = code + distance if code + distance < FIRST_AGPR else FIRST_VGPR
                registers[copy] = np.where(has_it, registers[moved], registers[copy])
        compute(waves)
        for copy, code in written.items():
            for distance, has_it in groups:
                if (moved := code + distance) < FIRST_AGPR:
                    registers[moved] = np.where(has_it, registers[copy], registers[moved])
        for copy in read:
            del registers[copy]

    return step


def _bind_control(fields: int, turns_on: bool | None, instruction: Instruction) -> Step:
    """Sets these fields of M0: the distance from the source, and the operands from the immediate."""
    distance: Reader = word_reader(instruction.sources[0]) if instruction.sources else lambda waves: uniform(0)
    operands = instruction.immediate << 12 & _OPERANDS

    def step(waves: Waves) -> None:
        new = distance(waves) & _DISTANCE | operands
        waves.registers[M0] = waves.registers[M0] & (0xFFFFFFFF ^ fields) | new & fields
        if turns_on is not None:
            waves.mode = mode_of(waves.mode.bits & ~GPR_IDX_EN | GPR_IDX_EN * turns_on)

    return step


def _bind_relative(chosen: int, instruction: Instruction) -> Step:
    return _bind_moving(partial(lanewise.bind, lambda a: a), instruction, chosen)


def _bind_scalar_relative(moves_result: bool, instruction: Instruction) -> Step:
    def step(waves: Waves) -> None:
        if ((distances := waves.registers[M0]) != distances[0]).any():
            raise instruction.unknown("a distance that differs between waves")
        source, result, distance = instruction.sources[0], instruction.results[0], int(distances[0, 0])
        moved = result if moves_result else source
        if moved.code + distance + moved.type.registers > VCC:
            raise instruction.unknown("a distance past the last register")
        moved = moved._replace(code=moved.code + distance)
        scalar_writer(moved if moves_result else result)(waves, value_reader(source if moves_result else moved)(waves))

    return step


_TURN_ON = partial(_bind_control, _DISTANCE | _OPERANDS, True)

ROWS = [
    *(
        Meaning(f"v_movrel{name}_b32", "u32: u32", partial(_bind_relative, chosen))
        for name, chosen in (("s", 1), ("d", 1 << _RESULT), ("sd", 1 | 1 << _RESULT))
    ),
    *(
        Meaning(f"s_movrel{name}_b{width}", f"u{width}: u{width}", partial(_bind_scalar_relative, name == "d"))
        for name in "sd"
        for width in (32, 64)
    ),
    Meaning("s_set_gpr_idx_on", ": u32", _TURN_ON, Trait.INDEX_MODE),
    Meaning("s_set_gpr_idx_idx", ": u32", partial(_bind_control, _DISTANCE, None)),
    Meaning("s_set_gpr_idx_off", ":", partial(_bind_control, 0, False)),
    Meaning("s_set_gpr_idx_mode", ":", partial(_bind_control, _OPERANDS, None), Trait.INDEX_MODE),
]
