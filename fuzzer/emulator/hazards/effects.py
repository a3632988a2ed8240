"""What an instruction does to registers and to the counters that `s_waitcnt` waits on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from ..instruction import EXEC, M0, VCC, Encoding, Instruction, Operand, Trait
from ..operands import is_register

REGISTERS = 768
ALWAYS = 1 << REGISTERS
"""In a set of registers, which has a bit for each operand code: the instruction must be looked at in any case."""


class Queue(Enum):
    """Where a memory instruction waits. Each but `SCALAR` finishes its instructions in order."""

    VECTOR = auto()
    LDS = auto()
    SCALAR = auto()
    FLAT = auto()
    """`LDS` or `VECTOR`, as its address decides."""


_QUEUES = {
    Encoding.SMEM: Queue.SCALAR,
    Encoding.DS: Queue.LDS,
    Encoding.FLAT: Queue.FLAT,
    **dict.fromkeys((Encoding.GLOBAL, Encoding.SCRATCH, Encoding.MUBUF), Queue.VECTOR),
}
# Besides the rows that ask for `result`: these add to their destination, or keep a part of it.
_USES_RESULT = re.compile(r"v_(dot\dc|smfmac|fma_mix(lo|hi)|writelane|\w*swap_b32)|.*_d16")
_IGNORES_EXEC = re.compile(r"v_(readlane|writelane|mfma|smfmac)")
_SDWA_PRESERVE = 2


@dataclass(frozen=True, slots=True)
class Effects:
    """Sets of registers have a bit for each operand code."""

    reads: int
    writes: int
    keeps: int
    """The written registers whose old value still counts."""
    touched: int
    """All of those, and maybe `ALWAYS`."""
    ignores_exec: bool
    sets_exec: bool
    queue: Queue | None
    waits: tuple[int, int] | None
    """For `s_waitcnt`: its `vmcnt` and `lgkmcnt`."""


def effects_of(instruction: Instruction) -> Effects:
    opcode, address, name = instruction.opcode, instruction.address, instruction.opcode.name
    reads = registers_of((address.vector, address.base, address.scalar_offset, *instruction.scales))
    for at in range(len(instruction.sources)):
        reads |= _source(instruction, at)
    if "vcc" in opcode.implicit or name.startswith("s_cbranch_vcc"):
        reads |= 3 << VCC
    if instruction.to_lds:
        reads |= 1 << M0
    writes = registers_of(instruction.results)
    keeps = registers_of(instruction.results[:1]) if _uses_result(instruction) else 0

    number, queue = instruction.immediate, _QUEUES.get(opcode.encoding)
    waits = (number & 15 | number >> 14 << 4, number >> 8 & 15) if name == "s_waitcnt" else None
    ignores_exec = bool(_IGNORES_EXEC.match(name))
    sets_exec = bool(writes >> EXEC & 3) or name.startswith("v_cmpx") or name.endswith("exec_b64")
    always = ALWAYS if queue or waits or ignores_exec or sets_exec else 0
    return Effects(reads, writes, keeps, reads | writes | always, ignores_exec, sets_exec, queue, waits)


def codes_in(registers: int) -> Iterable[int]:
    while registers:
        code = registers.bit_length() - 1
        registers ^= 1 << code
        yield code


def registers_of(operands: Iterable[Operand | None]) -> int:
    registers = 0
    for operand in operands:
        if operand and is_register(operand.code):
            registers |= ((1 << operand.type.registers) - 1) << operand.code
    return registers & (ALWAYS - 1)


def _source(instruction: Instruction, at: int) -> int:
    """A packed instruction names a pair of registers, and may select only one."""
    operand, name = instruction.sources[at], instruction.opcode.name
    if not (name.startswith("v_pk_") and operand.type.registers == 2 and is_register(operand.code)):
        return registers_of([operand])
    low = 1 << (instruction.op_sel >> at & 1)
    high = 0 if name == "v_pk_mov_b32" else 1 << (instruction.op_sel_hi >> at & 1)
    return (low | high) << operand.code


def _uses_result(instruction: Instruction) -> bool:
    opcode, dpp, sdwa = instruction.opcode, instruction.dpp, instruction.sdwa
    if not instruction.results:
        return False
    return bool(
        "result" in opcode.implicit
        or _USES_RESULT.match(opcode.name)
        or (Trait.OP_SEL in opcode.traits and instruction.results[0].type.dtype.itemsize == 2)
        or (sdwa and sdwa.unused == _SDWA_PRESERVE)
        or (dpp and not (dpp.bound_ctrl and dpp.row_mask == dpp.bank_mask == 15))
    )
