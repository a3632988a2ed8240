"""Branches, calls, barriers, waits and the MODE register."""

import numpy as np

from ..errors import KernelFaultError
from ..floats import VSKIP, mode_of
from ..instruction import EXEC, INLINE_INTEGERS, SCC, VCC, Bind, Instruction, Meaning, Trait
from ..operands import Reader, scalar_writer, value_reader
from ..waves import Jump, Step, Stop, Waves, uniform

_FREEING_REGISTERS, _WORKGROUP_BARRIER = 3, 0xFFFF
_MODE_REGISTER = 1


def no_effect(instruction: Instruction) -> Step:
    """For waits, hints and cache control: every instruction finishes at once. The scoreboard checks the waits."""
    return lambda waves: None


def _trap(waves: Waves) -> None:
    raise KernelFaultError("the kernel traps: it reached s_trap")


def _branch(condition: Reader | None) -> Bind:
    def bind(instruction: Instruction) -> Step:
        distance = 4 * ((instruction.immediate ^ 0x8000) - 0x8000)
        return lambda waves: Jump(waves.pc + distance, condition(waves) if condition else None)

    return bind


def _any_of(code: int) -> Reader:
    return lambda waves: waves.registers[code] | waves.registers[code + waves.width // 64]


def _none_of(code: int) -> Reader:
    return lambda waves: np.logical_not(waves.registers[code] | waves.registers[code + waves.width // 64])


def _send_message(instruction: Instruction) -> Step:
    if instruction.immediate != _FREEING_REGISTERS:
        raise instruction.unknown(f"message {instruction.immediate}")
    return no_effect(instruction)


def _signal_barrier(instruction: Instruction) -> Step:
    """RDNA4 splits a barrier in two. All of it is done at the second half, which never orders too little."""
    if INLINE_INTEGERS.get(instruction.sources[0].code) != -1:
        raise instruction.unknown("a named barrier")
    return no_effect(instruction)


def _barrier(instruction: Instruction) -> Step:
    if instruction.immediate not in (0, _WORKGROUP_BARRIER):
        raise instruction.unknown("a named barrier")
    return lambda waves: Stop.BARRIER


def _same_in_all(value: np.ndarray, instruction: Instruction) -> int:
    if (value != value[0]).any():
        raise instruction.unknown("a value that differs between waves")
    return int(value[0, 0])


def _program_counter(instruction: Instruction) -> Step:
    """Saves the address of the next instruction if there is a result, and jumps if there is a source."""
    writers = [scalar_writer(each) for each in instruction.results]
    readers = [value_reader(each) for each in instruction.sources]

    def step(waves: Waves) -> Jump | None:
        image = waves.spaces.image_address()
        jumps = [Jump(_same_in_all(read(waves), instruction) - image) for read in readers]
        for write in writers:
            write(waves, np.array([[image + waves.pc]], np.uint64))
        return jumps[0] if jumps else None

    return step


def _mode_field(instruction: Instruction) -> tuple[int, int]:
    register, offset, size = instruction.immediate & 63, instruction.immediate >> 6 & 31, instruction.immediate >> 11
    if register != _MODE_REGISTER:
        raise instruction.unknown(f"hardware register {register}")
    return offset, ((2 << size) - 1) << offset & 0xFFFFFFFF


def _set_mode(instruction: Instruction) -> Step:
    (offset, mask), read = _mode_field(instruction), value_reader(instruction.sources[0])

    def step(waves: Waves) -> None:
        waves.mode = mode_of(waves.mode.bits & ~mask | _same_in_all(read(waves), instruction) << offset & mask)

    return step


def _set_mode_bits(offset: int) -> Bind:
    def bind(instruction: Instruction) -> Step:
        def step(waves: Waves) -> None:
            waves.mode = mode_of(waves.mode.bits & ~(15 << offset) | (instruction.immediate & 15) << offset)

        return step

    return bind


def _set_vector_skip(instruction: Instruction) -> Step:
    bits, position = (value_reader(source) for source in instruction.sources)

    def step(waves: Waves) -> None:
        skips = _same_in_all(bits(waves) >> (position(waves) & 31) & 1, instruction)
        waves.mode = mode_of(waves.mode.bits & ~VSKIP | VSKIP * skips)

    return step


def _get_mode(instruction: Instruction) -> Step:
    (offset, mask), write = _mode_field(instruction), scalar_writer(instruction.results[0])
    return lambda waves: write(waves, uniform((waves.mode.bits & mask) >> offset))


def _sopp(name: str, bind: Bind) -> Meaning:
    return Meaning(f"s_{name}", ":", bind)


_HINTS = (
    "nop",
    "sleep",
    "setprio",
    "icache_inv",
    "clause",
    "delay_alu",
    "waitcnt_depctr",
    "set_inst_prefetch_distance",
)
_WAITS = ("loadcnt", "storecnt", "samplecnt", "bvhcnt", "expcnt", "dscnt", "kmcnt", "loadcnt_dscnt", "storecnt_dscnt")

ROWS = [
    *(_sopp(name, no_effect) for name in (*_HINTS, "waitcnt", *(f"wait_{name}" for name in _WAITS))),
    *(Meaning(f"s_waitcnt_{name}", ": u32", no_effect) for name in ("vscnt", "vmcnt", "expcnt", "lgkmcnt")),
    _sopp("endpgm", lambda instruction: lambda waves: Stop.END),
    _sopp("branch", _branch(None)),
    _sopp("cbranch_scc0", _branch(lambda waves: np.logical_not(waves.registers[SCC]))),
    _sopp("cbranch_scc1", _branch(lambda waves: waves.registers[SCC])),
    _sopp("cbranch_vccz", _branch(_none_of(VCC))),
    _sopp("cbranch_vccnz", _branch(_any_of(VCC))),
    _sopp("cbranch_execz", _branch(_none_of(EXEC))),
    _sopp("cbranch_execnz", _branch(_any_of(EXEC))),
    _sopp("barrier", _barrier),
    Meaning("s_barrier_signal", ": u32", _signal_barrier),
    _sopp("sendmsg", _send_message),
    _sopp("trap", lambda instruction: _trap),
    _sopp("round_mode", _set_mode_bits(0)),
    _sopp("denorm_mode", _set_mode_bits(4)),
    Meaning("s_code_end", ":", None),
    Meaning("s_getpc_b64", "u64:", _program_counter),
    Meaning("s_setpc_b64", ": u64", _program_counter),
    Meaning("s_swappc_b64", "u64: u64", _program_counter),
    Meaning("s_setvskip", ": u32 u32", _set_vector_skip),
    Meaning("s_getreg_b32", "u32:", _get_mode),
    Meaning("s_setreg_b32", ": u32", _set_mode),
    Meaning("s_setreg_imm32_b32", ": u32", _set_mode, Trait.LITERAL_SECOND),
]
