"""Runs a kernel in the least helpful orders that hardware allows, to show whether it is short of a wait or a barrier.

It shares the emulator's instructions, and none of its checks. It looks for nothing: it only runs. Each wave runs alone
from barrier to barrier, and a load arrives as late as the waits allow.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from lpfuzz.fuzzer.emulator.chips import Chip
from lpfuzz.fuzzer.emulator.code_object import CodeObject
from lpfuzz.fuzzer.emulator.decoder import decode, size_at
from lpfuzz.fuzzer.emulator.encodings import Encoding
from lpfuzz.fuzzer.emulator.errors import KernelFaultError, UnknownInstructionError
from lpfuzz.fuzzer.emulator.instruction import FIRST_VGPR, Instruction
from lpfuzz.fuzzer.emulator.waves import Jump, Registers, Step, Stop, Waves

_VECTOR_MEMORY = (Encoding.GLOBAL, Encoding.MUBUF, Encoding.SCRATCH, Encoding.FLAT)


class TooLongError(KernelFaultError):
    pass


@dataclass
class Schedule:
    backwards: bool
    """Whether the last wave has the first turn."""
    prompt_waves: tuple[int, ...]
    """Of 0 and 1. The even or the odd waves reach LDS at once, and the others as late as they can."""
    max_steps: int
    steps: int = 0
    reached: dict[int, str] = field(default_factory=dict)
    """The name of each instruction that ran, by address."""

    def run(self, code: CodeObject, waves: Waves, *_: object) -> None:
        """Stands in for `scheduler.run`."""
        alive = [_Wave(waves.only(np.array([at])), at % 2 in self.prompt_waves) for at in range(len(waves))]
        alive = alive[::-1] if self.backwards else alive
        while alive:
            alive = [wave for wave in alive if self._advance(code, wave) is Stop.BARRIER]

    def _advance(self, code: CodeObject, wave: "_Wave") -> Stop:
        state = wave.state
        while True:
            self.steps += 1
            if self.steps > self.max_steps or not 0 <= state.pc < len(code.image):
                raise TooLongError
            end = state.pc + size_at(code.image, state.pc, code.chip)
            instruction, step = _decoded(code.chip, code.image[state.pc : end])
            self.reached[state.pc], state.pc = instruction.opcode.name, end
            event = wave.perform(instruction, step)
            if isinstance(event, Stop):
                return event
            if event and (event.taken is None or event.taken.any()):
                state.pc = event.target


@dataclass
class _Delayed:
    """A memory instruction, with a copy of the wave as it was then."""

    instruction: Instruction
    step: Step | None
    state: Waves

    def execute(self) -> None:
        if self.step:
            self.step(self.state)
        self.step = None

    def deliver(self, wave: Waves) -> None:
        self.execute()
        for result in self.instruction.results:
            for code in range(result.code, result.code + result.type.registers):
                value = self.state.registers[code]
                is_masked = code >= FIRST_VGPR and self.state.active is not None
                wave.registers[code] = np.where(self.state.lanes, value, wave.registers[code]) if is_masked else value


class _Wave:
    def __init__(self, state: Waves, is_prompt: bool) -> None:
        self.state, self._is_prompt = state, is_prompt
        self._vector: deque[_Delayed] = deque()
        self._lds: deque[_Delayed] = deque()
        self._scalar: deque[_Delayed] = deque()

    def perform(self, instruction: Instruction, step: Step) -> Stop | Jump | None:
        encoding, number = instruction.opcode.encoding, instruction.immediate
        if instruction.opcode.name == "s_waitcnt":
            self._drain((number & 0xF) + (number >> 10 & 0x30), number >> 8 & 0xF)
        elif instruction.opcode.name == "s_endpgm":
            self._drain(0, 0)
        if encoding not in (*_VECTOR_MEMORY, Encoding.DS, Encoding.SMEM):
            return step(self.state)
        delayed = _Delayed(instruction, step, replace(self.state, registers=Registers(self.state.registers)))
        # Global memory serves a workgroup in order, so only the answer can be late.
        if self._is_prompt or not (encoding is Encoding.DS or instruction.to_lds):
            delayed.execute()
        {Encoding.DS: self._lds, Encoding.SMEM: self._scalar}.get(encoding, self._vector).append(delayed)
        return None

    def _drain(self, vmcnt: int, lgkmcnt: int) -> None:
        for queue, most in ((self._vector, vmcnt), (self._lds, lgkmcnt), (self._scalar, lgkmcnt and len(self._scalar))):
            while len(queue) > most:
                queue.popleft().deliver(self.state)


@cache
def _decoded(chip: Chip, encoded: bytes) -> tuple[Instruction, Step]:
    instruction = decode(encoded, 0, chip)
    if instruction.opcode.bind is None:
        raise UnknownInstructionError(instruction.opcode.name)
    return instruction, instruction.opcode.bind(instruction)
