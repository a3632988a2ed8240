"""Compares the emulator's decoder with llvm-objdump on every instruction of generated kernels.

    python benchmarks/decoder.py --target gfx942 --kernels 300

Mnemonics, operands and modifiers must be the same text. What pads kernels is compared but not counted.
Exits 1 if anything differs.
"""

import argparse
import functools
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lpfuzz.corpus.cases.case import Case
from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler
from lpfuzz.fuzzer.devices.hip_standin.images import images_in
from lpfuzz.fuzzer.emulator.code_object import CodeObject
from lpfuzz.fuzzer.emulator.listing import PADDING, functions_of, instructions_of
from lpfuzz.fuzzer.execution.harness import Harness
from lpfuzz.generators.building.builder import generate_program
from lpfuzz.generators.building.inputs import generate_inputs
from lpfuzz.generators.building.space import ProgramSpace
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import target_named

PACK_SIZE = 16
# The first release of LLVM that is known to serve, and the fp8 types that IREE accepts.
CHIPS = {
    "gfx90a": (19, ""),
    "gfx942": (19, "f8E4M3FNUZ,f8E5M2FNUZ"),
    "gfx950": (20, "f8E4M3FN,f8E5M2"),
    "gfx1100": (22, ""),
    "gfx1201": (22, "f8E4M3FN,f8E5M2"),
}

_SECONDS = 120
_INSTRUCTION = re.compile(r"^\t(.*?)\s*// ([0-9A-F]+):", re.M)
# LLVM 22 marks a literal that an inline constant could replace. LLVM 19 and the decoder print only the number.
_SMALL_LITERAL = re.compile(r"\blit\((0x[0-9a-f]+)\)")


@dataclass
class Comparison:
    kernels: int = 0
    instructions: int = 0
    mnemonics: set[str] = field(default_factory=set)
    differences: list[tuple[str, str]] = field(default_factory=list)
    """The decoder's text, then llvm-objdump's."""

    def add(self, image: bytes, objdump: str) -> None:
        code, listing_for = CodeObject(image), functools.cache(functools.partial(_objdump_listing, image, objdump))
        self.kernels += len(code.kernel_names)
        for function in functions_of(code):
            # The code does not say how many lanes a wave has, or whether a register's halves have names.
            lanes = code.lanes_at(function.address)
            theirs = listing_for(f"+real-true16,+wavefrontsize{lanes}" if code.chip.is_rdna else "")
            for address, text in instructions_of(code, function):
                self.instructions += text not in PADDING
                self.mnemonics.add(text.split()[0])
                if text != (wanted := theirs.get(address, "no instruction starts here")):
                    self.differences.append((text, wanted))


def _objdump_listing(image: bytes, objdump: str, features: str) -> dict[int, str]:
    with tempfile.TemporaryDirectory(prefix="lpfuzz-") as folder:
        (path := Path(folder, "kernels.hsaco")).write_bytes(image)
        command = [objdump, "--disassemble", "--disassemble-zeroes", f"--mattr={features}", path]
        output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_SECONDS).stdout
    output = _SMALL_LITERAL.sub(lambda match: str((int(match[1], 16) ^ 1 << 31) - (1 << 31)), output)
    return {int(address, 16): text for text, address in _INSTRUCTION.findall(output)}


def release_of(objdump: str) -> int:
    banner = subprocess.run([objdump, "--version"], capture_output=True, text=True, timeout=_SECONDS).stdout
    return int(next(iter(re.findall(r"LLVM version (\d+)", banner)), 0))


def objdump_for(chip: str) -> str | None:
    """An llvm-objdump on PATH that knows the chip."""
    oldest = CHIPS[chip][0]
    names = ("llvm-objdump", *(f"llvm-objdump-{release}" for release in range(oldest, oldest + 20)))
    return next((name for name in names if shutil.which(name) and release_of(name) >= oldest), None)


def generated_images(chip: str, seed: int, ops: str | None = None) -> Iterator[bytes]:
    """Code objects without end. Programs that do not compile are left out."""
    harness = Harness(Configuration(target_named(chip)), IreeCompiler.load(), None)
    space = ProgramSpace.parse(["f32,f16,bf16", CHIPS[chip][1]], ops)
    for first in itertools.count(0, PACK_SIZE):
        cases = []
        for index in range(first, first + PACK_SIZE):
            program = generate_program(space, seed, index)
            cases.append(Case(harness.configuration, program, generate_inputs(program, seed, index)))
        attempts, _ = harness.packed(cases)
        for pack in dict.fromkeys(each.pack for each in attempts if each.pack):
            yield from images_in(pack.artifact.data)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=CHIPS, default="gfx942")
    parser.add_argument("--kernels", type=int, default=300, help="at least this many")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--objdump", help="by default, one on PATH that knows the target")
    parser.add_argument("--keep", type=Path, help="a folder for the code objects")
    given = parser.parse_args()

    objdump, oldest = given.objdump or objdump_for(given.target), CHIPS[given.target][0]
    if not objdump or not shutil.which(objdump) or release_of(objdump) < oldest:
        parser.error(f"{given.target} needs llvm-objdump {oldest} or later, on PATH or as --objdump")
    comparison = Comparison()
    for number, image in enumerate(generated_images(given.target, given.seed)):
        comparison.add(image, objdump)
        if given.keep:
            given.keep.mkdir(parents=True, exist_ok=True)
            (given.keep / f"{given.target}-{number}.hsaco").write_bytes(image)
        if comparison.kernels >= given.kernels:
            break

    print(
        f"{given.target}: {len(comparison.differences)} of {comparison.instructions} instructions differ from "
        f"llvm-objdump {release_of(objdump)}, in {comparison.kernels} kernels "
        f"with {len(comparison.mnemonics)} mnemonics"
    )
    for ours, theirs in {pair[1].split()[0]: pair for pair in comparison.differences}.values():
        print(f"  decoder: {ours}\n  objdump: {theirs}")
    return int(bool(comparison.differences))


if __name__ == "__main__":
    sys.exit(main())
