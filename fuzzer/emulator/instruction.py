"""What the decoder makes, and the rows of the tables that it makes them from.

A `Meaning` is a row of a family's table, and an `Opcode` is the number and name that a chip has for one. An
`Instruction` is an opcode with operands and modifiers. Binding an instruction gives a `Step`, a closure that does its
work on a group of waves and knows nothing of its own address.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .chips import ALL_CHIPS, Chip
from .encodings import Encoding
from .errors import UnknownInstructionError

if TYPE_CHECKING:
    from .floats import Mode
    from .waves import Step

# Operand codes. Those below 256 are CDNA's, and vector registers follow as in a 9-bit source field.
VCC, FIRST_TRAP_REGISTER, M0, NULL, EXEC = 106, 108, 124, 125, 126
SCC = 253
"""Where the scalar condition code is kept among the registers, as 0 or 1."""
SHARED_BASE, PRIVATE_BASE = 235, 237
LITERAL, FIRST_VGPR, FIRST_AGPR = 255, 256, 512
INLINE_INTEGERS = {128 + n: n for n in range(65)} | {192 + n: -n for n in range(1, 17)}
INLINE_FLOATS = dict(enumerate((0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532), start=240))


@dataclass(frozen=True, eq=False)
class Type:
    """How an instruction sees an operand."""

    name: str
    dtype: np.dtype
    """Of one element, as the instruction's function gets it."""
    registers: int = 1
    is_float: bool = False
    """Whether it has a sign bit for `abs` and `neg`, and float constants of its own width."""

    @property
    def is_mask(self) -> bool:
        return self.dtype.kind == "b"

    @property
    def is_half(self) -> bool:
        return self.name.endswith("16")


def _types() -> dict[str, Type]:
    rows = [Type(f"mask{lanes}", np.dtype(bool), lanes // 32) for lanes in (32, 64)]
    # A `pair` is two 16-bit floats that are passed as one word.
    rows += [Type(name, np.dtype(np.uint32)) for name in ("sgpr", "pair")]
    for size in (2, 4, 8):
        # A `raw` is a float that is passed as bits, so that no mode changes it.
        for prefix, kind in (("u", "u"), ("i", "i"), ("f", "f"), ("raw", "u")):
            name, dtype, is_float = f"{prefix}{8 * size}", np.dtype(f"{kind}{size}"), prefix in ("f", "raw")
            rows += [Type(name, dtype, (size + 3) // 4, is_float), Type(f"{name}x2", dtype, size // 2, is_float)]
    rows += [Type(name, np.dtype(np.uint16), 1, True) for name in ("bf16", "bf16x2")]
    rows += [Type(f"b{32 * count}", np.dtype(np.uint32), count) for count in range(1, 33)]
    return {each.name: each for each in rows}


TYPES = _types()


class Trait(Flag):
    NONE = 0
    ONE_FORM = auto()
    """It has no VOP3 form, so its name takes no suffix."""
    LITERAL_SECOND = auto()
    LITERAL_THIRD = auto()
    OP_SEL = auto()
    """`op_sel` picks the half of each 16-bit operand, and a 16-bit result keeps the other half."""
    SATURATES = auto()
    """With `clamp`, an integer result stops at the ends of its range."""
    SOURCE_SELECT_ONLY = auto()
    """Its SDWA form has no destination select."""
    TRUTH_TABLE = auto()
    """The fields of the float modifiers hold a truth table."""
    MIX = auto()
    """`op_sel_hi` says which sources are f16, and `neg_hi` means `abs`."""
    SCALAR_RESULT = auto()
    """The vector ALU computes it once, from and into scalar registers."""
    BYTE_SOURCE = auto()
    """The first two bits of `op_sel`, in reverse, pick the byte that it reads."""
    MATRIX = auto()
    """An MFMA."""
    SPARSE = auto()
    FORMATS = auto()
    """`cbsz` and `blgp` give the formats of A and B."""
    SCALES = auto()
    """It is the first half of a 16-byte instruction, and holds the scales of the MFMA that is the second."""
    BYTE_RESULT = auto()
    """The last two bits of `op_sel` pick the byte that it writes."""
    INDEX_MODE = auto()
    """Its last operand is four bits that say which operands of later instructions are indexed."""
    TWO_OFFSETS = auto()
    ATOMIC = auto()
    """It returns the old value only if the instruction's first cache bit is set."""
    TO_LDS = auto()
    NO_ADDRESS = auto()


Bind = Callable[["Instruction"], "Step"]


@dataclass(frozen=True, eq=False)
class Meaning:
    name: str
    """As the first chip that had it spells it."""
    signature: str | None
    """`results: sources`, as type names. After `|` come the inputs that the assembly does not spell out."""
    bind: Bind | None
    """None if it is only decoded."""
    traits: Trait = Trait.NONE
    chips: tuple[Chip, ...] = ALL_CHIPS
    lanes: int | None = None
    """The size of the waves that it holds for, if that matters."""


@dataclass(frozen=True, eq=False)
class Opcode:
    encoding: Encoding
    number: int
    mnemonic: str
    name: str
    """Of its meaning, from which the other fields come."""
    signature: str | None
    """None if it has no meaning."""
    bind: Bind | None
    traits: Trait

    @property
    def results(self) -> list[Type]:
        return [TYPES[name] for name in (self.signature or "").partition(":")[0].split()]

    @property
    def sources(self) -> list[Type]:
        return [TYPES[name] for name in (self.signature or "").partition(":")[2].partition("|")[0].split()]

    @property
    def implicit(self) -> list[str]:
        return (self.signature or "").partition("|")[2].split()


class Operand(NamedTuple):
    code: int
    type: Type
    literal: int = 0
    neg: bool = False
    abs: bool = False
    sext: bool = False


class Dpp(NamedTuple):
    control: int
    row_mask: int
    bank_mask: int
    bound_ctrl: bool
    fetches_inactive: bool = False
    is_of_eight: bool = False
    """Whether `control` names a source for each of eight lanes, in three bits."""


class Sdwa(NamedTuple):
    """A select is 0 to 3 for a byte, 4 or 5 for a half, and 6 for the whole register."""

    source_selects: tuple[int, ...]
    result_select: int = 6
    unused: int = 0


class Address(NamedTuple):
    vector: Operand | None = None
    base: Operand | None = None
    """Scalar registers with an address or a buffer descriptor."""
    scalar_offset: Operand | None = None
    offset: int = 0


class Instruction(NamedTuple):
    chip: Chip
    lanes: int
    """Of the waves that run it."""
    opcode: Opcode
    size: int
    results: tuple[Operand, ...] = ()
    sources: tuple[Operand, ...] = ()
    is_vop3: bool = False
    immediate: int = 0
    clamp: bool = False
    omod: int = 0
    op_sel: int = 0
    op_sel_hi: int = 0
    neg_lo: int = 0
    neg_hi: int = 0
    dpp: Dpp | None = None
    sdwa: Sdwa | None = None
    cbsz: int = 0
    abid: int = 0
    blgp: int = 0
    scales: tuple[Operand, ...] = ()
    address: Address = Address()
    cache_bits: tuple[str, ...] = ()
    to_lds: bool = False
    partner: "Instruction | None" = None
    """The second of two that are issued together."""
    rare_mode: "Mode | None" = None
    """If it is being bound for one mode alone, that mode."""

    def unknown(self, feature: str) -> UnknownInstructionError:
        return UnknownInstructionError(f"{self.opcode.mnemonic} with {feature}")
