"""Decodes machine code. An opcode's meaning says what operands it has, and its format says where their bits are."""

from collections.abc import Callable
from functools import cache

from .chips import Chip
from .code_object import CodeObject
from .encodings import SHORT_VECTOR, Encoding, Format
from .errors import UnknownInstructionError
from .instruction import (
    EXEC,
    FIRST_AGPR,
    FIRST_VGPR,
    LITERAL,
    M0,
    NULL,
    SCC,
    TYPES,
    VCC,
    Address,
    Dpp,
    Instruction,
    Opcode,
    Operand,
    Sdwa,
    Trait,
    Type,
)
from .opcodes import opcodes_of

_SEGMENTS = (Encoding.FLAT, Encoding.SCRATCH, Encoding.GLOBAL, Encoding.FLAT)
# As a first source, these say that one more word follows.
_SDWA, _DPP, _DPP8, _DPP8_FETCHING = 249, 250, 233, 234
_ANY_DPP = (_DPP, _DPP8, _DPP8_FETCHING)
_RDNA_CODES = {M0: NULL, NULL: M0}
_HIGH_HALF = 0x80
_CONSTANT = Trait.LITERAL_SECOND | Trait.LITERAL_THIRD
_SGPR, _U32, _U64 = (TYPES[name] for name in ("sgpr", "u32", "u64"))
_CACHE_FLAGS = ("glc", "slc", "scc", "dlc", "sc0", "nt", "sc1")
_SCOPES = ("", "scope:SCOPE_SE", "scope:SCOPE_DEV", "scope:SCOPE_SYS")
_HINTS = {"LOAD": {1: "NT", 2: "HT", 3: "LU"}, "STORE": {1: "NT", 2: "HT"}, "ATOMIC": {1: "RETURN", 2: "NT"}}


class _Bits:
    """An instruction's first 96 bits."""

    def __init__(self, code: bytes, at: int, chip: Chip) -> None:
        self._value, self.chip = int.from_bytes(code[at : at + 12], "little"), chip
        if (found := _format_of(chip, self.field(23, 9))) is None:
            raise UnknownInstructionError(f"instruction format {self.field(26, 6):#08b}")
        self.format = found

    def __getitem__(self, name: str) -> int:
        """A field that its format lacks is 0."""
        return self.field(*self.format.fields.get(name, (0, 0)))

    def field(self, start: int, width: int = 1) -> int:
        return self._value >> start & ((1 << width) - 1)

    def flag(self, position: int) -> bool:
        return bool(self._value >> position & 1)

    def signed(self, name: str) -> int:
        sign = 1 << self.format.fields[name][1] - 1
        return (self[name] ^ sign) - sign

    def operand(self, code: int, of: Type) -> Operand:
        literal = self.field(8 * self.format.size, 32) if code == LITERAL else 0
        return Operand(_RDNA_CODES.get(code, code) if self.chip.is_rdna else code, of, literal)


def instruction_at(code: CodeObject, pc: int) -> Instruction:
    return decode(code.image, pc, code.chip, code.lanes_at(pc))


def decode(code: bytes, at: int, chip: Chip, lanes: int = 64) -> Instruction:
    bits = _Bits(code, at, chip)
    opcode = _modelled(bits, _place_of(bits), lanes)
    instruction = _DECODERS[bits.format.encoding](bits, Instruction(chip, lanes, opcode, _size(bits)))
    return _with_scales(bits, instruction, decode(code, at + 8, chip)) if Trait.SCALES in opcode.traits else instruction


def size_at(code: bytes, at: int, chip: Chip) -> int:
    """Works for an unknown opcode too."""
    try:
        return _size(_Bits(code, at, chip))
    except UnknownInstructionError:
        return 8


@cache
def _format_of(chip: Chip, leading: int) -> Format | None:
    return next((row for row in chip.architecture.encodings.formats if f"{leading:09b}".startswith(row.leading)), None)


def _place_of(bits: _Bits) -> tuple[Encoding, int]:
    """Of its opcode, in the chip's table."""
    encoding, number = bits.format.encoding, bits["op"]
    if encoding is not Encoding.VOP3:
        return _SEGMENTS[bits["segment"]] if encoding is Encoding.FLAT else encoding, number
    home, first = next(row for row in bits.chip.architecture.encodings.long_forms.items() if number >= row[1])
    return home, number if home is Encoding.VOP3 else number - first


def _modelled(bits: _Bits, place: tuple[Encoding, int], lanes: int) -> Opcode:
    if (opcode := opcodes_of(bits.chip, lanes).get(place)) is None:
        raise UnknownInstructionError(f"{place[0].name} opcode {place[1]}")
    if opcode.signature is None:
        raise UnknownInstructionError(opcode.mnemonic)
    return opcode


def _size(bits: _Bits) -> int:
    encoding, opcodes, traits = bits.format.encoding, opcodes_of(bits.chip), Trait.NONE
    for place in (_place_of(bits), *[(encoding, bits["other_op"])] * (encoding is Encoding.VOPD)):
        traits |= opcodes[place].traits if place in opcodes else Trait.NONE
    if Trait.SCALES in traits:
        return 16
    if encoding in SHORT_VECTOR:
        is_long = bits.field(0, 9) in (_SDWA, LITERAL, *_ANY_DPP)
    elif encoding in (Encoding.SOP1, Encoding.SOP2, Encoding.SOPC):
        is_long = LITERAL in (bits.field(0, 8), bits.field(8, 8) * (encoding is not Encoding.SOP1))
    elif encoding is Encoding.VOPD:
        is_long = LITERAL in (bits.field(0, 9), bits.field(32, 9))
    elif encoding in (Encoding.VOP3, Encoding.VOP3P) and bits.chip.is_rdna:
        is_long = bits.field(32, 9) in _ANY_DPP or LITERAL in (bits.field(at, 9) for at in (32, 41, 50))
    else:
        is_long = False
    return bits.format.size + 4 * bool(is_long or traits & _CONSTANT)


def _with_constant(codes: list[int], opcode: Opcode) -> list[tuple[int, Type]]:
    codes.insert(1 if Trait.LITERAL_SECOND in opcode.traits else 2, LITERAL)
    return list(zip(codes, opcode.sources, strict=False))


def _scalar(bits: _Bits, bare: Instruction) -> Instruction:
    results = tuple(bits.operand(SCC if of.is_mask else bits.field(16, 7), of) for of in bare.opcode.results)
    sources = tuple(bits.operand(*each) for each in _with_constant([bits.field(0, 8), bits.field(8, 8)], bare.opcode))
    immediate = bits.field(8, 8) if Trait.INDEX_MODE in bare.opcode.traits else 0
    return bare._replace(results=results, sources=sources, immediate=immediate)


def _scalar_immediate(bits: _Bits, bare: Instruction) -> Instruction:
    code = LITERAL if Trait.LITERAL_SECOND in bare.opcode.traits else bits.field(16, 7)
    results, sources = (
        tuple(bits.operand(code, of) for of in types) for types in (bare.opcode.results, bare.opcode.sources)
    )
    return bare._replace(results=results, sources=sources, immediate=bits.field(0, 16))


def _vector_result(bits: _Bits, opcode: Opcode, number: int, of: Type) -> Operand:
    if bits.chip.is_rdna and opcode.name.startswith("v_cmpx"):
        return Operand(EXEC, of)
    is_scalar = of.is_mask or of is _SGPR or Trait.SCALAR_RESULT in opcode.traits
    return bits.operand(number, of) if is_scalar else Operand(FIRST_VGPR + number, of)


def _short_vector(bits: _Bits, bare: Instruction, start: int, result: int) -> Instruction:
    opcode, codes = bare.opcode, [bits.field(start, 9), FIRST_VGPR + bits.field(start + 9, 8)]
    sources = tuple(bits.operand(VCC if of.is_mask else code, of) for code, of in _with_constant(codes, opcode))
    results = tuple(_vector_result(bits, opcode, VCC if of.is_mask else result, of) for of in opcode.results)
    return bare._replace(results=results, sources=sources)


def _vector(bits: _Bits, bare: Instruction) -> Instruction:
    plain = _with_dpp(bits, _short_vector(bits, bare, 0, bits.field(17, 8)))
    if bare.opcode.name == "v_accvgpr_mov_b32":
        return plain._replace(results=(_as_agpr(plain.results[0]),), sources=(_as_agpr(plain.sources[0]),))
    if not bare.chip.is_rdna:
        return _sdwa(bits, plain) if bits.field(0, 9) == _SDWA else plain
    return _with_halves(plain) if Trait.OP_SEL in bare.opcode.traits else plain


def _with_halves(plain: Instruction) -> Instruction:
    """The top bit of a 16-bit operand's register picks the half, as `op_sel` does in the long form."""

    def is_high(operand: Operand) -> bool:
        return operand.type.is_half and operand.code >= FIRST_VGPR + _HIGH_HALF

    results, sources = (
        tuple(each._replace(code=each.code - _HIGH_HALF * is_high(each)) for each in operands)
        for operands in (plain.results, plain.sources)
    )
    op_sel = sum(is_high(source) << at for at, source in enumerate(plain.sources)) | is_high(plain.results[0]) << 3
    return plain._replace(results=results, sources=sources, op_sel=op_sel)


def _dual(bits: _Bits, bare: Instruction) -> Instruction:
    """One result is in an even register, and the other in an odd one."""
    first, other = bits.field(56, 8), bare._replace(opcode=_modelled(bits, (Encoding.VOPD, bits["other_op"]), 32))
    if bare.lanes != 32:
        raise bare.unknown("waves of 64 lanes")
    partner = _short_vector(bits, other, 32, bits.field(49, 7) << 1 | ~first & 1)
    return _short_vector(bits, bare, 0, first)._replace(partner=partner)


def _with_dpp(bits: _Bits, plain: Instruction) -> Instruction:
    if not plain.sources or (kind := plain.sources[0].code) not in _ANY_DPP:
        return plain
    start = 8 * bits.format.size
    sources = [plain.sources[0]._replace(code=FIRST_VGPR + bits.field(start, 8)), *plain.sources[1:]]
    if kind != _DPP:
        dpp = Dpp(bits.field(start + 8, 24), 15, 15, True, kind == _DPP8_FETCHING, is_of_eight=True)
        return plain._replace(sources=tuple(sources), dpp=dpp)
    for at, source in enumerate(sources[:2] if bits.format.encoding in SHORT_VECTOR else ()):
        sources[at] = source._replace(neg=bits.flag(52 + 2 * at), abs=bits.flag(53 + 2 * at))
    masks = bits.field(start + 28, 4), bits.field(start + 24, 4)
    dpp = Dpp(bits.field(start + 8, 9), *masks, bits.flag(start + 19), bits.flag(start + 18))
    return plain._replace(sources=tuple(sources), dpp=dpp)


def _sdwa(bits: _Bits, plain: Instruction) -> Instruction:
    sources, selects = list(plain.sources), []
    for at, source in enumerate(sources[:2]):
        start, number = 48 + 8 * at, bits.field(9 if at else 32, 8)
        code = number if bits.flag(start + 7) else FIRST_VGPR + number
        sext, neg, absolute = (bits.flag(start + each) for each in (3, 4, 5))
        sources[at] = Operand(code, source.type, neg=neg, abs=absolute, sext=sext)
        selects.append(bits.field(start, 3))
    plain = plain._replace(sources=tuple(sources), sdwa=Sdwa(tuple(selects)))
    if plain.opcode.encoding is Encoding.VOPC:
        return plain._replace(results=(plain.results[0]._replace(code=bits.field(40, 7) if bits.flag(47) else VCC),))
    if Trait.SOURCE_SELECT_ONLY not in plain.opcode.traits:
        plain = plain._replace(sdwa=Sdwa(tuple(selects), bits.field(40, 3), bits.field(43, 2)))
    return plain._replace(clamp=bits.flag(45), omod=bits.field(46, 2))


def _long_sources(bits: _Bits, opcode: Opcode, neg: int = 0, absolute: int = 0) -> tuple[Operand, ...]:
    return tuple(
        bits.operand(bits.field(32 + 9 * at, 9), of)._replace(neg=bool(neg >> at & 1), abs=bool(absolute >> at & 1))
        for at, of in enumerate(opcode.sources)
    )


def _vop3(bits: _Bits, bare: Instruction) -> Instruction:
    opcode, types = bare.opcode, bare.opcode.results
    results = [_vector_result(bits, opcode, bits.field(0, 8), each) for each in types[:1]]
    neg, absolute, omod, op_sel, table = bits.field(61, 3), bits.field(8, 3), bits.field(59, 2), bits.field(11, 4), 0
    if len(types) == 2:
        results.append(bits.operand(bits.field(8, 7), types[1]))
        absolute = op_sel = 0
    if Trait.TRUTH_TABLE in opcode.traits:
        table, neg, absolute, omod = omod << 6 | absolute << 3 | neg, 0, 0, 0
    plain = bare._replace(
        results=tuple(results),
        sources=_long_sources(bits, opcode, neg, absolute),
        is_vop3=True,
        immediate=table,
        clamp=bits.flag(15),
        omod=omod,
        op_sel=op_sel,
    )
    return _with_dpp(bits, plain)


def _as_agpr(operand: Operand, is_agpr: bool = True) -> Operand:
    moves = is_agpr and operand.code >= FIRST_VGPR
    return operand._replace(code=operand.code - FIRST_VGPR + FIRST_AGPR) if moves else operand


def _vop3p(bits: _Bits, bare: Instruction) -> Instruction:
    opcode, sources = bare.opcode, _long_sources(bits, bare.opcode)
    if not opcode.results:
        return bare._replace(sources=sources)
    result = _vector_result(bits, opcode, bits.field(0, 8), opcode.results[0])
    if Trait.MATRIX in opcode.traits:
        return _matrix(bits, bare, result, sources)
    if opcode.name.startswith("v_accvgpr"):
        reads = "read" in opcode.name
        return bare._replace(results=(_as_agpr(result, not reads),), sources=(_as_agpr(sources[0], reads),))
    neg_lo, neg_hi = bits.field(61, 3), bits.field(8, 3)
    if Trait.MIX in opcode.traits:
        sources, neg_lo, neg_hi = _long_sources(bits, opcode, neg_lo, neg_hi), 0, 0
    plain = bare._replace(
        results=(result,),
        sources=sources,
        clamp=bits.flag(15),
        op_sel=bits.field(11, 3),
        op_sel_hi=bits.field(59, 2) | bits.field(14) << 2,
        neg_lo=neg_lo,
        neg_hi=neg_hi,
    )
    return _with_dpp(bits, plain)


def _matrix(bits: _Bits, bare: Instruction, result: Operand, sources: tuple[Operand, ...]) -> Instruction:
    cbsz, blgp, traits = bits.field(8, 3), bits.field(61, 3), bare.opcode.traits
    a, b, c = sources
    if Trait.FORMATS in traits:
        # Two formats of 8 bits, two of 6 and one of 4.
        a, b = (x._replace(type=TYPES[f"b{256 - 64 * min(form // 2, 2)}"]) for x, form in ((a, cbsz), (b, blgp)))
    c = _as_agpr(c, bits.flag(15) and Trait.SPARSE not in traits)
    return bare._replace(
        results=(_as_agpr(result, bits.flag(15)),),
        sources=(_as_agpr(a, bits.flag(59)), _as_agpr(b, bits.flag(60)), c),
        cbsz=cbsz,
        abid=bits.field(11, 4),
        blgp=blgp,
    )


def _with_scales(bits: _Bits, prefix: Instruction, product: Instruction) -> Instruction:
    """The first bit of `abid` turns the scales on."""
    if Trait.FORMATS not in product.opcode.traits or product.abid != 1:
        raise prefix.unknown("no MFMA that takes its scales")
    selects = {"op_sel": bits.field(11, 2), "op_sel_hi": bits.field(59, 2)}
    return product._replace(size=prefix.size, scales=prefix.sources, abid=0, **selects)


def _cache_bits(bits: _Bits, opcode: Opcode) -> tuple[str, ...]:
    kind = "ATOMIC" if Trait.ATOMIC in opcode.traits else "STORE" if "store" in opcode.name else "LOAD"
    hint = f"th:TH_{kind}_{_HINTS[kind].get(bits['hint'], bits['hint'])}" * bool(bits["hint"])
    return tuple(filter(None, (*(name for name in _CACHE_FLAGS if bits[name]), hint, _SCOPES[bits["scope"]])))


def _scalar_memory(bits: _Bits, bare: Instruction) -> Instruction:
    if Trait.NO_ADDRESS in bare.opcode.traits:
        return bare
    scalar_offset, offset = bits.operand(bits["scalar_offset"], _U32), bits.signed("offset")
    if bare.chip.is_rdna:
        scalar_offset = None if scalar_offset.code == NULL else scalar_offset
    elif not bits["has_both"]:
        scalar_offset, offset = (None, offset) if bits["has_offset"] else (Operand(offset & 0x7F, _U32), 0)
    elif not bits["has_offset"]:
        offset = 0
    return bare._replace(
        results=(bits.operand(bits["result"], bare.opcode.results[0]),),
        address=Address(None, Operand(2 * bits["base"], bare.opcode.sources[0]), scalar_offset, offset),
        cache_bits=_cache_bits(bits, bare.opcode),
    )


def _vector_memory(locate: Callable[[_Bits, Instruction], Address]) -> Callable[[_Bits, Instruction], Instruction]:
    def decode_it(bits: _Bits, bare: Instruction) -> Instruction:
        opcode, first = bare.opcode, FIRST_AGPR if bits["agpr"] else FIRST_VGPR
        bare = bare._replace(cache_bits=_cache_bits(bits, opcode))
        if Trait.NO_ADDRESS in opcode.traits:
            return bare
        for name in ("gds", "idxen", "tfe", *["lds"] * (opcode.encoding is not Encoding.MUBUF)):
            if bits[name]:
                raise bare.unknown(name)
        returns = not bits["lds"] and (Trait.ATOMIC not in opcode.traits or bits["returns"])
        sources = zip(("data", "other_data"), opcode.sources, strict=False)
        return bare._replace(
            results=tuple(Operand(first + bits["result"], of) for of in opcode.results if returns),
            sources=tuple(Operand(first + bits[name], of) for name, of in sources),
            address=locate(bits, bare),
            to_lds=bool(bits["lds"]) or Trait.TO_LDS in opcode.traits,
        )

    return decode_it


def _in_lds(bits: _Bits, _bare: Instruction) -> Address:
    return Address(Operand(FIRST_VGPR + bits["address"], _U32), offset=bits["offset"])


def _flat_address(bits: _Bits, bare: Instruction) -> Address:
    segment, is_scratch = bare.opcode.encoding, bare.opcode.encoding is Encoding.SCRATCH
    has_base = segment is not Encoding.FLAT and bits["base"] != bare.chip.architecture.encodings.no_base
    base = bits.operand(bits["base"], _U32 if is_scratch else _U64) if has_base else None
    vector = Operand(FIRST_VGPR + bits["address"], _U32 if is_scratch or base else _U64)
    has_vector = not is_scratch or (bits["has_address"] if "has_address" in bits.format.fields else not base)
    if bits["has_address"] and not is_scratch:
        raise bare.unknown("lds")
    return Address(vector if has_vector else None, base, None, bits.signed("offset"))


def _in_buffer(bits: _Bits, _bare: Instruction) -> Address:
    vector = Operand(FIRST_VGPR + bits["address"], _U32) if bits["offen"] else None
    descriptor = Operand(4 * bits["descriptor"], TYPES["b128"])
    return Address(vector, descriptor, bits.operand(bits["scalar_offset"], _U32), bits["offset"])


_DECODERS: dict[Encoding, Callable[[_Bits, Instruction], Instruction]] = {
    **dict.fromkeys((Encoding.SOP1, Encoding.SOP2, Encoding.SOPC), _scalar),
    **dict.fromkeys((Encoding.SOPK, Encoding.SOPP), _scalar_immediate),
    **dict.fromkeys(SHORT_VECTOR, _vector),
    Encoding.SMEM: _scalar_memory,
    Encoding.VOP3: _vop3,
    Encoding.VOP3P: _vop3p,
    Encoding.VOPD: _dual,
    Encoding.DS: _vector_memory(_in_lds),
    Encoding.FLAT: _vector_memory(_flat_address),
    Encoding.MUBUF: _vector_memory(_in_buffer),
}
