"""What an instruction does to registers, and to the counters that a wait looks at.

A set of registers has a bit for each operand code. On RDNA the bit of a vector register stands for its low half, and
that of the AGPR with its number for its high half, as there are no AGPRs.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from ..chips import Chip
from ..encodings import Encoding
from ..instruction import EXEC, FIRST_AGPR, FIRST_VGPR, M0, VCC, Instruction, Operand, Trait
from ..listing import register_name
from ..operands import is_register

REGISTERS = 768
ALWAYS = 1 << REGISTERS
"""In a set of registers: the instruction must be looked at in any case."""
_TO_HIGH_HALF = FIRST_AGPR - FIRST_VGPR
_VGPRS = (1 << FIRST_AGPR) - (1 << FIRST_VGPR)
_NO_WAIT = 1 << 30


class Queue(Enum):
    """Where a memory instruction waits. Each but `SCALAR` finishes its loads in order."""

    VECTOR = auto()
    LDS = auto()
    SCALAR = auto()
    FLAT = auto()
    """`LDS` or `VECTOR`, as its address decides."""


class Waits(NamedTuple):
    """How many instructions of each queue may still be unfinished."""

    vector: int
    lds: int
    scalar: int


_QUEUES = {
    Encoding.SMEM: Queue.SCALAR,
    Encoding.DS: Queue.LDS,
    Encoding.FLAT: Queue.FLAT,
    **dict.fromkeys((Encoding.GLOBAL, Encoding.SCRATCH, Encoding.MUBUF), Queue.VECTOR),
}
# Besides the rows that ask for `result`: these add to their destination, or keep some of its lanes.
_USES_RESULT = re.compile(r"v_(dot\dc|smfmac|writelane|\w*swap_b\d\d|permlanex?16_)")
_IGNORES_EXEC = re.compile(r"v_(readlane|writelane|mfma|smfmac|wmma)")
_HIGH_HALF, _LOW_HALF = re.compile(r"_d16_hi|mixhi"), re.compile(r"_d16|mixlo|(store|write)_(byte|short|b8|b16)")
_SDWA_PRESERVE = 2


@dataclass(frozen=True, slots=True)
class Effects:
    reads: int
    data: int
    """Those that it reads, but for its address."""
    writes: int
    keeps: int
    """The written registers whose old value still counts."""
    touched: int
    """All of those, and maybe `ALWAYS`."""
    ignores_exec: bool
    sets_exec: bool
    queue: Queue | None
    is_counted_as_vector: bool
    waits: Waits | None


def effects_of(instruction: Instruction) -> Effects:
    opcode, address, name, chip = instruction.opcode, instruction.address, instruction.opcode.name, instruction.chip
    data = _registers(instruction.scales)
    for at in range(len(instruction.sources)):
        data |= _source(instruction, at)
    if "vcc" in opcode.implicit or name.startswith("s_cbranch_vcc"):
        data |= (1 << instruction.lanes // 32) - 1 << VCC
    reads = data | whole(_registers((address.vector, address.base, address.scalar_offset)), chip)
    if instruction.to_lds or "movrel" in name:
        reads |= 1 << M0
    half = _half_written(instruction)
    first = _part(_registers(instruction.results[:1]), half, chip)
    writes = first | _registers(instruction.results[1:])
    keeps = first if _uses_result(instruction) or (half is not None and not chip.is_rdna) else 0

    queue, counters = _QUEUES.get(opcode.encoding), chip.architecture.counters
    is_store = bool(instruction.sources) and not instruction.results
    is_counted = queue in (Queue.VECTOR, Queue.FLAT) and (counters.counts_stores or not is_store)
    counts = counters.awaited_by(name, instruction.immediate)
    waits = Waits(*(counts.get(getattr(counters, each), _NO_WAIT) for each in Waits._fields)) if counts else None
    ignores_exec = bool(_IGNORES_EXEC.match(name))
    sets_exec = bool(writes >> EXEC & 3) or name.startswith("v_cmpx") or "exec_b" in name
    touched = reads | writes | (ALWAYS if queue or waits or ignores_exec or sets_exec else 0)
    own = Effects(reads, data, writes, keeps, touched, ignores_exec, sets_exec, queue, is_counted, waits)
    return _together(own, effects_of(instruction.partner)) if instruction.partner else own


def _together(first: Effects, second: Effects) -> Effects:
    sets = ("reads", "data", "writes", "keeps", "touched")
    return replace(first, **{name: getattr(first, name) | getattr(second, name) for name in sets})


def codes_in(registers: int) -> Iterable[int]:
    while registers:
        code = registers.bit_length() - 1
        registers ^= 1 << code
        yield code


def whole(registers: int, chip: Chip) -> int:
    return _part(registers, None, chip)


def register_of(bit: int, chip: Chip) -> int:
    return bit - _TO_HIGH_HALF if chip.is_rdna and bit >= FIRST_AGPR else bit


def name_of(bit: int, chip: Chip) -> str:
    return register_name(code := register_of(bit, chip), chip) + ".h" * (code != bit)


def _part(registers: int, half: int | None, chip: Chip) -> int:
    """The low half for 0, the high half for 1, and both for None."""
    if not chip.is_rdna or half == 0:
        return registers
    return (registers & _VGPRS) << _TO_HIGH_HALF | (registers & ~_VGPRS if half else registers)


def _registers(operands: Iterable[Operand | None]) -> int:
    registers = 0
    for operand in operands:
        if operand and is_register(operand.code):
            registers |= ((1 << operand.type.registers) - 1) << operand.code
    return registers & (ALWAYS - 1)


def _half_named(name: str) -> int | None:
    return 1 if _HIGH_HALF.search(name) else 0 if _LOW_HALF.search(name) else None


def _half_written(instruction: Instruction) -> int | None:
    if Trait.OP_SEL in instruction.opcode.traits and instruction.results[0].type.is_half:
        return instruction.op_sel >> 3
    return _half_named(instruction.opcode.name)


def _source(instruction: Instruction, at: int) -> int:
    operand, opcode, chip = instruction.sources[at], instruction.opcode, instruction.chip
    low, high = instruction.op_sel >> at & 1, instruction.op_sel_hi >> at & 1
    if opcode.name.startswith("v_pk_") and operand.type.registers == 2 and is_register(operand.code):
        # It names a pair of registers, and may select only one.
        return (1 << low | (opcode.name != "v_pk_mov_b32") << high) << operand.code
    if opcode.encoding in _QUEUES:
        half = _half_named(opcode.name)
    elif Trait.MIX in opcode.traits:
        half = low if high else None
    elif opcode.encoding is Encoding.VOP3P:
        half = low if opcode.name.startswith("v_pk_") and low == high else None
    else:
        half = low if operand.type.is_half else None
    return _part(_registers([operand]), half, chip)


def _uses_result(instruction: Instruction) -> bool:
    opcode, dpp, sdwa = instruction.opcode, instruction.dpp, instruction.sdwa
    return bool(
        "result" in opcode.implicit
        or _USES_RESULT.match(opcode.name)
        or (sdwa and sdwa.unused == _SDWA_PRESERVE)
        or (dpp and not (dpp.bound_ctrl and dpp.row_mask == dpp.bank_mask == 15))
    )
