"""Where an instruction's bits are, for each architecture.

Source: the microcode formats of AMD's machine-readable ISA. The ALU's operands lie in the same places on all of them,
so only the formats for memory list their fields.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class Encoding(Enum):
    SOP1 = auto()
    SOP2 = auto()
    SOPK = auto()
    SOPC = auto()
    SOPP = auto()
    SMEM = auto()
    VOP1 = auto()
    VOP2 = auto()
    VOPC = auto()
    VOP3 = auto()
    VOP3P = auto()
    VOPD = auto()
    DS = auto()
    FLAT = auto()
    SCRATCH = auto()
    GLOBAL = auto()
    MUBUF = auto()


SHORT_VECTOR = (Encoding.VOP1, Encoding.VOP2, Encoding.VOPC)
VECTOR_MEMORY = (Encoding.FLAT, Encoding.SCRATCH, Encoding.GLOBAL, Encoding.MUBUF)


class Format(NamedTuple):
    encoding: Encoding
    leading: str
    """The highest bits of its first word."""
    size: int
    """In bytes, without a literal or a word for DPP or SDWA."""
    fields: Mapping[str, tuple[int, int]]
    """The first bit and the width of each."""


@dataclass(frozen=True, eq=False)
class Encodings:
    formats: tuple[Format, ...]
    """The first that matches counts."""
    long_forms: Mapping[Encoding, int]
    """Where the opcodes of each vector format start among those of VOP3, from the highest."""
    no_base: int
    """The scalar address of an access that has none."""


def _format(encoding: Encoding, leading: str, size: int, fields: str) -> Format:
    """A field is `name=first:width`, and a flag `name=first`."""
    places = (field.replace("=", ":").split(":") for field in fields.split())
    return Format(encoding, leading, size, {name: (int(at), int(*width or "1")) for name, at, *width in places})


_ALU = (
    _format(Encoding.VOP1, "0111111", 4, "op=9:8"),
    _format(Encoding.VOPC, "0111110", 4, "op=17:8"),
    _format(Encoding.VOP2, "0", 4, "op=25:6"),
    _format(Encoding.SOP1, "101111101", 4, "op=8:8"),
    _format(Encoding.SOPC, "101111110", 4, "op=16:7"),
    _format(Encoding.SOPP, "101111111", 4, "op=16:7"),
    _format(Encoding.SOPK, "1011", 4, "op=23:5"),
    _format(Encoding.SOP2, "10", 4, "op=23:7"),
)
_RDNA_ALU = (
    *_ALU,
    _format(Encoding.VOP3P, "11001100", 8, "op=16:7"),
    _format(Encoding.VOP3, "110101", 8, "op=16:10"),
    _format(Encoding.VOPD, "110010", 8, "op=22:4 other_op=17:5"),
)
_REGISTERS = "address=32:8 data=40:8"
_DS = f"offset=0:16 {_REGISTERS} other_data=48:8 result=56:8"
_FLAT = f"op=18:7 offset=0:13 {_REGISTERS} base=48:7 result=56:8"
_MUBUF = f"offset=0:12 {_REGISTERS} result=40:8 descriptor=48:5 scalar_offset=56:8 returns=14"
_SMEM = "base=0:6 result=6:7 scalar_offset=57:7"
_RDNA4_VECTOR = "op=14:8 result=32:8 scope=50:2 hint=52:3 returns=52 address=64:8 offset=72:24"


def _cdna(flat: str, buffer: str) -> Encodings:
    formats = (
        *_ALU,
        _format(Encoding.SMEM, "110000", 8, f"op=18:8 {_SMEM} offset=32:21 has_offset=17 has_both=14 glc=16"),
        _format(Encoding.VOP3P, "110100111", 8, "op=16:7"),
        _format(Encoding.VOP3, "110100", 8, "op=16:10"),
        _format(Encoding.DS, "110110", 8, f"op=17:8 {_DS} gds=16 agpr=25"),
        _format(Encoding.FLAT, "110111", 8, f"{_FLAT} segment=14:2 agpr=55 returns=16 {flat}"),
        _format(Encoding.MUBUF, "111000", 8, f"op=18:7 {_MUBUF} offen=12 idxen=13 lds=16 agpr=55 {buffer}"),
    )
    return Encodings(formats, {Encoding.VOP3: 0x1C0, Encoding.VOP1: 0x140, Encoding.VOP2: 0x100, Encoding.VOPC: 0}, 127)


def _rdna(*memory: Format) -> Encodings:
    long_forms = {Encoding.VOP3: 0x200, Encoding.VOP1: 0x180, Encoding.VOP2: 0x100, Encoding.VOPC: 0}
    return Encodings((*_RDNA_ALU, *memory), long_forms, 124)


CDNA2 = _cdna("lds=13 glc=16 slc=17 scc=25", "glc=14 slc=17 scc=15")
CDNA3 = _cdna("has_address=13 sc0=16 nt=17 sc1=25", "sc0=14 nt=17 sc1=15")
RDNA3 = _rdna(
    _format(Encoding.SMEM, "111101", 8, f"op=18:8 {_SMEM} offset=32:21 glc=14 dlc=13"),
    _format(Encoding.DS, "110110", 8, f"op=18:8 {_DS} gds=17"),
    _format(Encoding.FLAT, "110111", 8, f"{_FLAT} segment=16:2 has_address=55 returns=14 glc=14 slc=15 dlc=13"),
    _format(Encoding.MUBUF, "111000", 8, f"op=18:8 {_MUBUF} tfe=53 offen=54 idxen=55 glc=14 slc=12 dlc=13"),
)
RDNA4 = _rdna(
    _format(Encoding.SMEM, "111101", 8, f"op=13:6 {_SMEM} offset=32:24 scope=21:2 hint=23:2"),
    _format(Encoding.DS, "110110", 8, f"op=18:8 {_DS}"),
    _format(Encoding.FLAT, "111011", 12, f"{_RDNA4_VECTOR} base=0:7 segment=24:2 has_address=49 data=55:8"),
    _format(
        Encoding.MUBUF,
        "110001",
        12,
        f"{_RDNA4_VECTOR} scalar_offset=0:7 tfe=22 data=32:8 descriptor=43:7 offen=62 idxen=63",
    ),
)
