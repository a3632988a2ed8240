"""Spells the numbers in an instruction that stand for several fields, as llvm-objdump does."""

from .chips import Chip
from .encodings import Encoding
from .instruction import Instruction

_WITHOUT = ("s_endpgm", "s_barrier", "s_icache_inv", "s_set_gpr_idx_off", "s_code_end")
_IN_HEX = ("s_clause", "s_set_inst_prefetch_distance", "s_round_mode", "s_wait")
_DEPENDENCIES = (
    *("NO_DEP", *(f"VALU_DEP_{n}" for n in (1, 2, 3, 4)), *(f"TRANS32_DEP_{n}" for n in (1, 2, 3))),
    *("FMA_ACCUM_CYCLE_1", *(f"SALU_CYCLE_{n}" for n in (1, 2, 3))),
)
_SKIPS = ("SAME", "NEXT", *(f"SKIP_{n}" for n in (1, 2, 3, 4)))
# The first bit and the width of each count of what the ALUs still work on.
_ALU_COUNTS = {
    "depctr_hold_cnt": (7, 1),
    "depctr_sa_sdst": (0, 1),
    "depctr_va_vdst": (12, 4),
    "depctr_va_sdst": (9, 3),
    "depctr_va_ssrc": (8, 1),
    "depctr_va_vcc": (1, 1),
    "depctr_vm_vsrc": (2, 3),
}
_NO_ALU_COUNT = 0x60


def immediate_text(instruction: Instruction) -> str:
    """Of SOPP and SOPK."""
    opcode, number = instruction.opcode, instruction.immediate
    if opcode.name == "s_waitcnt":
        counters = instruction.chip.architecture.counters
        return _counts(counters.awaited_by(opcode.name, number), counters.awaited_by(opcode.name, -1))
    if opcode.name == "s_waitcnt_depctr" and not number & _NO_ALU_COUNT:
        most = {name: (1 << width) - 1 for name, (_, width) in _ALU_COUNTS.items()}
        return _counts({name: number >> at & most[name] for name, (at, _) in _ALU_COUNTS.items()}, most)
    if opcode.name == "s_delay_alu":
        parts = (("instid0", number & 15, _DEPENDENCIES), ("instskip", number >> 4 & 7, _SKIPS))
        parts += (("instid1", number >> 7 & 15, _DEPENDENCIES),)
        return " | ".join(f"{part}({names[at] if at < len(names) else at})" for part, at, names in parts if at) or "0"
    if opcode.name.startswith(("s_setreg", "s_getreg")):
        register, offset, size = number & 63, number >> 6 & 31, (number >> 11) + 1
        mode = "HW_REG_WAVE_MODE" if instruction.chip is Chip.GFX1201 else "HW_REG_MODE"
        return f"hwreg({mode if register == 1 else register}{f', {offset}, {size}' * ((offset, size) != (0, 32))})"
    if opcode.name == "s_sendmsg":
        return f"sendmsg({'MSG_DEALLOC_VGPRS' if number == 3 and instruction.chip.is_rdna else number})"
    if opcode.mnemonic in _WITHOUT:
        return ""
    is_hex = opcode.encoding is Encoding.SOPK or opcode.name.startswith(_IN_HEX)
    return hex(number) if is_hex or (number > 64 and "branch" not in opcode.name) else str(number)


def _counts(counts: dict[str, int], most: dict[str, int]) -> str:
    """Those that wait for something, or else all."""
    waits = {name: count for name, count in counts.items() if count < most[name]}
    return " ".join(f"{name}({count})" for name, count in (waits or counts).items())


def quad_text(selects: int) -> str:
    return ",".join(str(selects >> at & 3) for at in (0, 2, 4, 6))


def swizzle_text(pattern: int) -> str:
    if pattern >> 15:
        return f"swizzle(QUAD_PERM,{quad_text(pattern)})" if pattern >> 8 == 0x80 else str(pattern)
    keep, force, flip = pattern & 31, pattern >> 5 & 31, pattern >> 10
    if keep == 31 and not force and flip.bit_count() == 1:
        return f"swizzle(SWAP,{flip})"
    if keep == 31 and not force and flip and (flip + 1).bit_count() == 1:
        return f"swizzle(REVERSE,{flip + 1})"
    if (group := 32 - keep) > 1 and group.bit_count() == 1 and force < group and not flip:
        return f"swizzle(BROADCAST,{group},{force})"
    from_zero, from_one = force ^ flip, (keep | force) ^ flip
    letters = ("0pi1"[2 * (from_zero >> at & 1) + (from_one >> at & 1)] for at in reversed(range(5)))
    return f'swizzle(BITMASK_PERM,"{"".join(letters)}")'
