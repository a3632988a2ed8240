"""Runs groups of waves to their end.

A branch that its waves disagree on splits a group. The group with the lowest program counter runs first, so the parts
meet again where their paths do, and are joined. A barrier opens when no wave can run.
"""

from collections.abc import Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from .chips import Chip
from .code_object import CodeObject
from .decoder import decode, size_at
from .errors import KernelFaultError, UnknownInstructionError
from .hazards.effects import Effects, effects_of
from .instruction import Instruction
from .listing import describe
from .waves import Jump, Step, Stop, Waves

MAX_LAPS = 1 << 18
"""How often a wave may branch backwards, if the program has few bytes to work on."""
# With more, one lane may rightly loop for longer, and only the time limit ends it.
_FEW_BYTES = MAX_LAPS // 2

_PAST_THE_CODE = 1 << 62
_Steps = dict[int, tuple[Step, Effects, int]]
_STEPS: WeakKeyDictionary[CodeObject, _Steps] = WeakKeyDictionary()


class Monitor:
    """Accompanies a run. This one does nothing."""

    def start(self, waves: Waves, first_wave: int) -> None:
        """Before a batch runs. `first_wave` is the number in the launch of its first wave."""

    def end_phase(self, waiting: Sequence[Waves]) -> None:
        """When every wave of the batch has ended, or is among those that wait at a barrier."""


def run(code: CodeObject, waves: Waves, monitor: Monitor) -> None:
    steps = _STEPS.setdefault(code, {})
    groups = [waves]
    waiting: list[Waves] = []
    while groups:
        waves = _take_next(groups)
        rivals = (each.pc for each in groups if each.pc > waves.pc)
        event = _advance(code, steps, waves, min(rivals, default=_PAST_THE_CODE))
        if event is None:
            groups.append(waves)
        elif event is Stop.BARRIER:
            waiting.append(waves)
        elif event is not Stop.END:
            groups += event
        if not groups:
            monitor.end_phase(waiting)
            groups, waiting = waiting, []


def _take_next(groups: list[Waves]) -> Waves:
    groups.sort(key=lambda each: each.pc, reverse=True)
    waves = groups.pop()
    while groups and (groups[-1].pc, groups[-1].mode) == (waves.pc, waves.mode):
        waves = waves.joined(groups.pop())
    return waves


def _advance(code: CodeObject, steps: _Steps, waves: Waves, until: int) -> Stop | list[Waves] | None:
    """Steps until the waves stop, reach `until`, or split into the groups that are returned."""
    pc, scoreboard = waves.pc, waves.scoreboard
    try:
        while (pc := waves.pc) < until:
            step, effects, waves.pc = steps.get(pc) or steps.setdefault(pc, _step_at(code, pc))
            if scoreboard and effects.touched & scoreboard.watched:
                event = scoreboard.perform(step, effects, waves, pc)
            else:
                event = step(waves)
            if event is None:
                continue
            if isinstance(event, Stop):
                return event
            if parts := _follow(waves, event):
                return parts
    except KernelFaultError as fault:
        raise KernelFaultError(f"{fault}, at {describe(code, pc)}") from None
    return None


def _follow(waves: Waves, jump: Jump) -> list[Waves]:
    """Moves the waves if they agree, and otherwise returns their parts."""
    going, parts = waves, []
    if jump.taken is not None:
        count = np.count_nonzero(jump.taken)
        if not count:
            return []
        if count < len(jump.taken):
            going = waves.only(np.flatnonzero(jump.taken))
            parts = [going, waves.only(np.flatnonzero(jump.taken == 0))]
    going.laps += jump.target < going.pc
    if going.laps > MAX_LAPS and going.spaces.bound_bytes <= _FEW_BYTES:
        raise KernelFaultError(f"the kernel does not end: a wave has looped {MAX_LAPS} times")
    going.pc = jump.target
    return parts


def _step_at(code: CodeObject, pc: int) -> tuple[Step, Effects, int]:
    if not 0 <= pc <= len(code.image) - 4:
        raise KernelFaultError("a jump out of the code: no instruction is there")
    end = pc + size_at(code.image, pc, code.chip)
    return *_bound(code.chip, code.lanes_at(pc), code.image[pc:end]), end


@lru_cache(maxsize=1 << 15)
def _bound(chip: Chip, lanes: int, encoded: bytes) -> tuple[Step, Effects]:
    """Kernels share most of their instructions, so each is decoded and bound once."""
    instruction = decode(encoded, 0, chip, lanes)
    return step_of(instruction), effects_of(instruction)


def step_of(instruction: Instruction) -> Step:
    if instruction.opcode.bind is None:
        raise UnknownInstructionError(instruction.opcode.mnemonic)
    first = instruction.opcode.bind(instruction)
    if not instruction.partner:
        return first
    second, code = step_of(instruction.partner), instruction.results[0].code

    def together(waves: Waves) -> None:
        """Both read their sources before either writes. They never have the same result."""
        old = waves.registers[code]
        first(waves)
        new, waves.registers[code] = waves.registers[code], old
        second(waves)
        waves.registers[code] = new

    return together
