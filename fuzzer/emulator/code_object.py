"""Reads a code object: the ELF file that holds kernels, their descriptors and their metadata.

Source: LLVM's AMDGPUUsage, "Code Object Metadata" and "Kernel Descriptor".
"""

import bisect
import io
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgpack
from elftools.elf.elffile import ELFFile

from .chips import Chip
from .errors import UnknownInstructionError

_DESCRIPTOR = struct.Struct("<III4xq24xIIHH")
_SYMBOL = struct.Struct("<IB3xQQ")
_FUNCTION = 2
_METADATA_NOTE = 32
_SRAM_ECC_FLAGS, _SRAM_ECC_OFF = 0xC00, 0x800
_HAS_32_LANES = 1 << 10


@dataclass(frozen=True)
class Argument:
    kind: str
    offset: int
    size: int

    @property
    def is_hidden(self) -> bool:
        return self.kind.startswith("hidden_")


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int
    is_function: bool


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    code: "CodeObject"
    entry: int
    """Where it starts in the code object's image."""
    arguments: tuple[Argument, ...]
    argument_bytes: int
    lds_bytes: int
    scratch_bytes: int
    """For each lane."""
    resources1: int
    resources2: int
    properties: int
    preload: int
    """Which words of its arguments the hardware puts into scalar registers: 7 bits of count, and then the first."""
    max_lanes: int
    """The largest workgroup that it was compiled for."""

    @property
    def lanes(self) -> int:
        """Of a wave."""
        return 32 if self.properties & _HAS_32_LANES else 64

    @property
    def explicit_argument_sizes(self) -> tuple[int, ...]:
        return tuple(each.size for each in self.arguments if not each.is_hidden)


class CodeObject:
    def __init__(self, data: bytes) -> None:
        elf: Any = ELFFile(io.BytesIO(data))
        machine = elf["e_flags"] & 0xFF
        if elf["e_machine"] != "EM_AMDGPU" or machine not in set(Chip):
            raise UnknownInstructionError(f"code for machine {machine:#x}")
        self.chip = Chip(machine)
        self.forbids_sram_ecc = elf["e_flags"] & _SRAM_ECC_FLAGS == _SRAM_ECC_OFF
        sections = {each.name: each for each in elf.iter_sections()}
        self.image = _image(elf)
        """The loaded segments, each at its address."""
        self.has_relocations = ".rela.dyn" in sections
        table, names = (".symtab", ".strtab") if ".symtab" in sections else (".dynsym", ".dynstr")
        self.symbols = _symbols(sections[table].data(), sections[names].data())
        self._notes = sections[".note"]

    @property
    def kernel_names(self) -> tuple[str, ...]:
        return tuple(self._metadata)

    def kernel(self, name: str) -> Kernel:
        """Raises KeyError if there is none of this name."""
        metadata = self._metadata[name]
        address = self.symbols[metadata[".symbol"]].address
        lds, scratch, _, entry, *settings = _DESCRIPTOR.unpack_from(self.image, address)
        arguments = tuple(Argument(a[".value_kind"], a[".offset"], a[".size"]) for a in metadata.get(".args", ()))
        argument_bytes = metadata[".kernarg_segment_size"]
        settings.append(metadata[".max_flat_workgroup_size"])
        return Kernel(name, self, address + entry, arguments, argument_bytes, lds, scratch, *settings)

    def lanes_at(self, pc: int) -> int:
        """The size of the waves that run this address. Another function has that of the kernel before it."""
        only, *others = self.chip.architecture.wave_sizes
        if not others:
            return only
        return self._kernels[max(bisect.bisect_right(self._kernels, pc, key=lambda kernel: kernel.entry) - 1, 0)].lanes

    @cached_property
    def _kernels(self) -> list[Kernel]:
        return sorted(map(self.kernel, self.kernel_names), key=lambda kernel: kernel.entry)

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        notes = (note["n_desc"] for note in self._notes.iter_notes() if note["n_type"] == _METADATA_NOTE)
        documents: list[Any] = [msgpack.unpackb(note) for note in notes]
        return {kernel[".name"]: kernel for document in documents for kernel in document["amdhsa.kernels"]}


def _image(elf: Any) -> bytes:
    segments = list(elf.iter_segments("PT_LOAD"))
    image = bytearray(max(each["p_vaddr"] + each["p_memsz"] for each in segments))
    for each in segments:
        image[each["p_vaddr"] : each["p_vaddr"] + each["p_filesz"]] = each.data()
    return bytes(image)


def _symbols(table: bytes, names: bytes) -> dict[str, Symbol]:
    # A pack has a thousand symbols, and pyelftools would take longer over them than the kernels take to run.
    symbols = (
        Symbol(names[name : names.index(0, name)].decode(), address, size, info & 0xF == _FUNCTION)
        for name, info, address, size in _SYMBOL.iter_unpack(table)
    )
    return {each.name: each for each in symbols}
