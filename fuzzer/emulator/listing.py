"""Prints instructions as llvm-objdump does, which is also how the decoder is checked."""

from collections.abc import Iterator

import numpy as np

from .chips import Chip
from .code_object import CodeObject, Symbol
from .decoder import instruction_at, size_at
from .encodings import SHORT_VECTOR, VECTOR_MEMORY, Encoding
from .errors import UnknownInstructionError
from .immediates import immediate_text, quad_text, swizzle_text
from .instruction import (
    FIRST_AGPR,
    FIRST_TRAP_REGISTER,
    FIRST_VGPR,
    INLINE_FLOATS,
    INLINE_INTEGERS,
    LITERAL,
    M0,
    NULL,
    SCC,
    TYPES,
    VCC,
    Instruction,
    Operand,
    Trait,
)
from .operands import constant_bits

_PAIRS = {102: "flat_scratch", 104: "xnack_mask", 106: "vcc", 126: "exec"}
_SPECIAL = {
    M0: "m0",
    NULL: "null",
    **dict(enumerate(("src_shared_base", "src_shared_limit", "src_private_base", "src_private_limit"), start=235)),
    **dict(enumerate(("src_vccz", "src_execz", "src_scc"), start=251)),
}
_SELECTS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD", "7")
_UNUSED = ("UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE", "3")
_OMODS = ("", "mul:2", "mul:4", "div:2")
_DPP_ROWS = {0x10: "row_shl", 0x11: "row_shr", 0x12: "row_ror", 0x15: "row_newbcast", 0x16: "row_xmask"}
_DPP_NAMES = {
    **{0x130 + 4 * at: f"wave_{name}:1" for at, name in enumerate(("shl", "rol", "shr", "ror"))},
    **dict(enumerate(("row_mirror", "row_half_mirror", "row_bcast:15", "row_bcast:31"), start=0x140)),
}
PADDING = ("s_nop 0", "s_code_end")


def disassemble(data: bytes) -> str:
    """Every function of a code object, with the address of each instruction."""
    code, lines = CodeObject(data), []
    for symbol in functions_of(code):
        lines.append(f"{symbol.name}:")
        previous = None
        for address, text in instructions_of(code, symbol):
            # Padding runs to dozens of lines.
            if text != previous or text not in PADDING:
                lines.append(f"    {text:<72} // {address:#x}")
            elif not lines[-1].endswith("..."):
                lines.append("    ...")
            previous = text
        lines.append("")
    return "\n".join(lines)


def functions_of(code: CodeObject) -> list[Symbol]:
    return sorted((each for each in code.symbols.values() if each.is_function), key=lambda each: each.address)


def instructions_of(code: CodeObject, function: Symbol) -> Iterator[tuple[int, str]]:
    address = function.address
    while address < function.address + function.size:
        end = address + size_at(code.image, address, code.chip)
        try:
            yield address, format_instruction(instruction_at(code, address))
        except UnknownInstructionError as unknown:
            words = np.frombuffer(code.image[address:end], "<u4")
            yield address, f".long {', '.join(f'{each:#010x}' for each in words)} ; {unknown}"
        address = end


def describe(code: CodeObject, pc: int) -> str:
    """An instruction as a fault names it."""
    if not 0 <= pc <= len(code.image) - 4:
        return f"{pc:#x}"
    return f"{pc:#x} `{format_instruction(instruction_at(code, pc))}`"


def register_name(code: int, chip: Chip) -> str:
    return _unmodified(Operand(code, TYPES["u32"]), chip)


def format_instruction(instruction: Instruction) -> str:
    opcode, encoding = instruction.opcode, instruction.opcode.encoding
    if Trait.INDEX_MODE in opcode.traits:
        indexed = (name for at, name in enumerate(("SRC0", "SRC1", "SRC2", "DST")) if instruction.immediate >> at & 1)
        operands, modifiers = [*_operands(instruction), f"gpr_idx({','.join(indexed)})"], []
    elif encoding in (Encoding.SOPK, Encoding.SOPP):
        # A register that is both read and written is named once.
        operands, modifiers = _operands(instruction)[:1], []
        operands.insert(0 if opcode.name.startswith("s_setreg") else 1, immediate_text(instruction))
    elif encoding in (Encoding.SMEM, Encoding.DS, *VECTOR_MEMORY):
        operands, modifiers = _memory_operands(instruction), _memory_modifiers(instruction)
    else:
        operands, modifiers = _operands(instruction), _modifiers(instruction)
    name = opcode.mnemonic.replace("mfma", "mfma_scale") if instruction.scales else opcode.mnemonic
    partner = instruction.partner and f":: {format_instruction(instruction.partner)}"
    return " ".join(filter(None, [name + _suffix(instruction), ", ".join(filter(None, operands)), *modifiers, partner]))


def _suffix(instruction: Instruction) -> str:
    opcode = instruction.opcode
    if instruction.dpp:
        is_short = opcode.encoding in SHORT_VECTOR and not instruction.is_vop3
        return "_dpp" * (opcode.encoding is not Encoding.VOPC) if is_short else "_e64_dpp"
    if opcode.encoding not in SHORT_VECTOR or Trait.ONE_FORM in opcode.traits:
        return ""
    return "_sdwa" if instruction.sdwa else "_e64" if instruction.is_vop3 else "_e32"


def _operands(instruction: Instruction) -> list[str]:
    opcode, chip, texts = instruction.opcode, instruction.chip, []
    constant = {Trait.LITERAL_SECOND: 1, Trait.LITERAL_THIRD: 2}.get(opcode.traits & ~Trait.ONE_FORM & ~Trait.OP_SEL)
    for at, operand in (*((3, result) for result in instruction.results), *enumerate(instruction.sources)):
        is_implied = opcode.encoding is Encoding.VOPD or (at == 3 and chip.is_rdna and "cmpx" in opcode.name)
        if operand.type.is_mask and (is_implied or operand.code == SCC):
            continue
        has_half = chip.is_rdna and Trait.OP_SEL in opcode.traits and operand.type.is_half
        half = (".l", ".h")[instruction.op_sel >> at & 1] if has_half and operand.code >= FIRST_VGPR else ""
        if opcode.encoding is Encoding.SOPC and operand.type.is_half and operand.code in INLINE_FLOATS:
            operand = Operand(LITERAL, operand.type, constant_bits(operand))
        texts.append(hex(operand.literal) if at == constant else _operand(operand, chip, half))
    return texts + [_operand(scale, chip) for scale in instruction.scales]


def _operand(operand: Operand | None, chip: Chip, half: str = "") -> str:
    if operand is None:
        return "off"
    text = _unmodified(operand, chip) + half
    is_number = operand.code in INLINE_INTEGERS or operand.code in INLINE_FLOATS or operand.code == LITERAL
    text = f"|{text}|" if operand.abs else text
    if operand.neg:
        text = f"neg({text})" if is_number and not operand.abs else f"-{text}"
    return f"sext({text})" if operand.sext else text


def _unmodified(operand: Operand, chip: Chip) -> str:
    code, count, size = operand.code, operand.type.registers, operand.type.dtype.itemsize
    files = (("a", FIRST_AGPR, 768), ("v", FIRST_VGPR, FIRST_AGPR), ("ttmp", FIRST_TRAP_REGISTER, M0))
    for prefix, first, end in (*files, ("s", 0, VCC if chip.is_rdna else min(_PAIRS))):
        if first <= code < end:
            return f"{prefix}{code - first}" if count == 1 else f"{prefix}[{code - first}:{code - first + count - 1}]"
    if code & ~1 in _PAIRS:
        return _PAIRS[code & ~1] + ("" if count > 1 else "_hi" if code & 1 else "_lo")
    if code in INLINE_INTEGERS:
        return str(INLINE_INTEGERS[code])
    if code in INLINE_FLOATS:
        return str(INLINE_FLOATS[code])[: None if size == 8 else 10]
    if code == LITERAL:
        signed = operand.literal - (operand.literal >> 31 << 32)
        # LLVM stores a negative half with its sign extended, and prints it without.
        shown = operand.literal & 0xFFFF if size == 2 and -0x8000 <= signed < 0 else operand.literal
        return str(signed) if -16 <= signed <= 64 and size == 4 else hex(shown)
    return _SPECIAL.get(code, f"operand{code}")


def _flags(name: str, value: int, positions: range | list[int], default: int = 0) -> str:
    flags = [value >> each & 1 for each in positions]
    return f"{name}:[{','.join(map(str, flags))}]" if any(each != default for each in flags) else ""


def _modifiers(instruction: Instruction) -> list[str]:
    opcode, sources = instruction.opcode, range(len(instruction.sources))
    if Trait.MATRIX in opcode.traits:
        fields = {"cbsz": instruction.cbsz, "abid": instruction.abid, "blgp": instruction.blgp}
        texts = [f"{name}:{value}" for name, value in fields.items() if value]
        if instruction.scales:
            high = _flags("op_sel_hi", instruction.op_sel_hi, range(3), default=1)
            texts = [_flags("op_sel", instruction.op_sel, range(3)), high, *texts]
        return texts
    texts = []
    if Trait.TRUTH_TABLE in opcode.traits and (table := instruction.immediate):
        texts.append(f"bitop3:{table if table <= 10 else hex(table)}")
    if Trait.BYTE_SOURCE in opcode.traits:
        texts.append(f"byte_sel:{(instruction.op_sel & 1) << 1 | instruction.op_sel >> 1}" * bool(instruction.op_sel))
    elif instruction.is_vop3 and opcode.name != "v_cndmask_b16":
        positions = range(4) if Trait.BYTE_RESULT in opcode.traits or "fmac" in opcode.name else [*sources, 3]
        is_pair = "permlane" in opcode.name or "cmpx" in opcode.name or (instruction.dpp and "cmp" in opcode.name)
        texts.append(_flags("op_sel", instruction.op_sel, range(2) if is_pair else positions))
    elif opcode.encoding is Encoding.VOP3P and not opcode.name.startswith("v_accvgpr"):
        texts += [
            _flags("op_sel", instruction.op_sel, sources),
            _flags("op_sel_hi", instruction.op_sel_hi, sources, default=Trait.MIX not in opcode.traits),
            _flags("neg_lo", instruction.neg_lo, sources),
            _flags("neg_hi", instruction.neg_hi, sources),
        ]
    texts += ["clamp" * instruction.clamp, _OMODS[instruction.omod]]
    if sdwa := instruction.sdwa:
        if opcode.encoding is not Encoding.VOPC and Trait.SOURCE_SELECT_ONLY not in opcode.traits:
            texts += [f"dst_sel:{_SELECTS[sdwa.result_select]}", f"dst_unused:{_UNUSED[sdwa.unused]}"]
        texts += [f"src{at}_sel:{_SELECTS[each]}" for at, each in enumerate(sdwa.source_selects)]
    return texts + _dpp(instruction)


def _dpp(instruction: Instruction) -> list[str]:
    if (dpp := instruction.dpp) is None:
        return []
    fetching = "fi:1" * dpp.fetches_inactive
    if dpp.is_of_eight:
        return [f"dpp8:[{','.join(str(dpp.control >> at & 7) for at in range(0, 24, 3))}]", fetching]
    if dpp.control < 0x100:
        control = f"quad_perm:[{quad_text(dpp.control)}]"
    else:
        control = _DPP_NAMES.get(dpp.control) or f"{_DPP_ROWS.get(dpp.control >> 4, 'dpp')}:{dpp.control & 15}"
    control = control.replace("newbcast", "share") if instruction.chip.is_rdna else control
    masks = f"row_mask:{dpp.row_mask:#x} bank_mask:{dpp.bank_mask:#x}"
    return [control, masks, "bound_ctrl:1" * dpp.bound_ctrl, fetching]


def _memory_operands(instruction: Instruction) -> list[str]:
    encoding, address, chip = instruction.opcode.encoding, instruction.address, instruction.chip
    results, data = instruction.results, instruction.sources
    if Trait.NO_ADDRESS in instruction.opcode.traits:
        return []
    if encoding is Encoding.SMEM:
        offset = "null" if chip is Chip.GFX1100 and not address.offset else hex(address.offset)
        offset = _operand(address.scalar_offset, chip) if address.scalar_offset else offset
        return [_operand(results[0], chip), _operand(address.base, chip), offset]
    if encoding is Encoding.MUBUF:
        operands = (*(data or results), address.vector, address.base, address.scalar_offset)
    else:
        operands = (
            *results,
            address.vector,
            *data,
            *[address.base] * (encoding in (Encoding.GLOBAL, Encoding.SCRATCH)),
        )
    return [_operand(operand, chip) for operand in operands]


def _memory_modifiers(instruction: Instruction) -> list[str]:
    opcode, address, offset = instruction.opcode, instruction.address, instruction.address.offset
    if opcode.encoding is Encoding.SMEM:
        texts = (
            [f"offset:{offset:#x}"] if address.scalar_offset and (offset or instruction.chip is Chip.GFX1201) else []
        )
    elif Trait.TWO_OFFSETS in opcode.traits:
        texts = [f"offset{at}:{each}" for at, each in enumerate((offset & 0xFF, offset >> 8)) if each]
    else:
        texts = [f"offset:{swizzle_text(offset) if opcode.name == 'ds_swizzle_b32' else offset}"] if offset else []
    is_buffer = opcode.encoding is Encoding.MUBUF
    offen = "offen" if is_buffer and address.vector else ""
    return [offen, *texts, *instruction.cache_bits, "lds" if is_buffer and instruction.to_lds else ""]
