"""Makes vector instructions obey the MODE bits that few kernels set.

Those are the rounding modes, FP16_OVFL, GPR_IDX_EN and VSKIP. An instruction is bound anew for each such mode that it
meets, so that the usual modes pay for one test only. Source: "Mode register" in AMD's CDNA4 ISA guide.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..floats import Mode
from ..instruction import Bind, Instruction, Meaning, Trait
from ..waves import Jump, Step, Stop, Waves
from .indexing import bind_indexed


def obeying_modes(row: Meaning) -> Meaning:
    return replace(row, bind=partial(_bind, row.bind)) if row.bind and not row.name.startswith("s_") else row


def _bind(bind: Bind, instruction: Instruction) -> Step:
    usual = bind(instruction)

    @cache
    def step_for(mode: Mode) -> Step:
        if mode.skips_vectors:
            return lambda waves: None
        if not instruction.opcode.name.startswith("v_"):
            return usual
        bind_alu = partial(_bind_finite, bind) if mode.saturates and Trait.MATRIX in instruction.opcode.traits else bind
        rare = instruction._replace(rare_mode=mode)
        return bind_indexed(bind_alu, rare) if mode.indexes_registers else bind_alu(rare)

    def step(waves: Waves) -> Stop | Jump | None:
        return step_for(waves.mode)(waves) if waves.mode.is_rare else usual(waves)

    return step


def _bind_finite(bind: Bind, instruction: Instruction) -> Step:
    """FP16_OVFL also limits a matrix instruction's results, and the guides do not say which infinities it spares."""
    multiply, result = bind(instruction), instruction.results[0]
    codes = range(result.code, result.code + result.type.registers) if "_f32_" in instruction.opcode.name else ()

    def step(waves: Waves) -> None:
        multiply(waves)
        if any(np.isinf(waves.registers[code].view(np.float32)).any() for code in codes):
            raise instruction.unknown("an infinite result under FP16_OVFL")

    return step
