"""Each chip's opcodes. The text files here give their numbers and names, and the families their meanings.

A heading lists chips. A line has encodings, the first number, and the names of the opcodes that follow each other from
there, without their encoding's prefix. `name=other` has the meaning of `other`. One without is not modelled.

Source: AMD's machine-readable ISA, and LLVM for the spelling.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ..chips import Chip
from ..encodings import SHORT_VECTOR, VECTOR_MEMORY, Encoding
from ..families import MEANINGS
from ..instruction import Meaning, Opcode, Trait

_PREFIXES = {
    **{encoding: f"{encoding.name[0].lower()}_" for encoding in Encoding},
    **{encoding: f"{encoding.name.lower()}_" for encoding in (Encoding.DS, *VECTOR_MEMORY)},
    Encoding.MUBUF: "buffer_",
    Encoding.VOPD: "v_dual_",
}
_PREFIXES_OF_MEANINGS = _PREFIXES | dict.fromkeys(VECTOR_MEMORY, "vmem_") | {Encoding.VOPD: "v_"}


@cache
def opcodes_of(chip: Chip, lanes: int = 64) -> dict[tuple[Encoding, int], Opcode]:
    meanings = {row.name: row for row in MEANINGS if chip in row.chips and row.lanes in (None, lanes)}
    opcodes = {}
    for encoding, number, spelt, meant in _listed(chip):
        # RDNA4's scalar ALU has some of the vector ALU's instructions.
        name = meant if meant.startswith("v_") else _PREFIXES_OF_MEANINGS[encoding] + meant
        meaning = meanings.get(name) or Meaning(name, None, None)
        signature = meaning.signature and meaning.signature.replace("mask", f"mask{lanes}")
        traits = meaning.traits
        if chip.is_rdna and encoding in (*SHORT_VECTOR, Encoding.VOP3) and _has_halves(meaning):
            traits |= Trait.OP_SEL
        mnemonic = _PREFIXES[encoding] + spelt
        opcodes[encoding, number] = Opcode(encoding, number, mnemonic, name, signature, meaning.bind, traits)
    return opcodes


def _has_halves(meaning: Meaning) -> bool:
    types = (meaning.signature or "").replace(":", " ").split()
    return Trait.SCALAR_RESULT not in meaning.traits and any(name.endswith("16") for name in types)


def _listed(chip: Chip) -> Iterator[tuple[Encoding, int, str, str]]:
    text = Path(__file__).with_name("rdna.txt" if chip.is_rdna else "cdna.txt").read_text("ascii")
    for section in text.split("\n\n"):
        heading, *lines = section.splitlines()
        for line in lines if chip.name.lower() in heading.strip("[]").split() else ():
            encodings, first, *names = line.split()
            for number, name in enumerate(names, int(first)):
                spelt, _, meant = name.partition("=")
                yield from ((Encoding[each], number, spelt, meant or spelt) for each in encodings.split(","))
