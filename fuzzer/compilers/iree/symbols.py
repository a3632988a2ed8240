"""The symbol table of the compiler's library."""

import ctypes
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

LIBRARY = "libIREECompiler.so"
_SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("at", "<u8"), ("size", "<u8")]
)
_FUNCTION, _FILE = 2, 4
_MAX_NAME_BYTES = 4096


@dataclass(frozen=True, eq=False)
class Symbols:
    functions: np.ndarray
    """Sorted by address."""
    files: np.ndarray
    """For each function, where the name of its source file is."""
    names: np.ndarray

    def text_at(self, place: int) -> bytes:
        return self.names[place : place + _MAX_NAME_BYTES].tobytes().partition(b"\0")[0]

    def ending_in(self, suffix: bytes) -> dict[bytes, int]:
        """The address of each function whose mangled name does."""
        by_name = self.functions[np.argsort(self.functions["name"])]
        ends = [found.start() for found in re.finditer(re.escape(suffix) + b"\0", self.names.data)]
        rows = by_name[np.searchsorted(by_name["name"], ends, "right") - 1][["name", "at"]].tolist()
        return {name: address for place, address in rows if (name := self.text_at(place)).endswith(suffix)}


def library_beside(executable: Path, name: str) -> Path | None:
    """In a wheel, or in a build's tree."""
    places = (executable.parent / name, executable.parent.parent / "lib" / name)
    return next((place for place in places if place.is_file()), None)


@cache
def symbols_of(library: Path) -> Symbols | None:
    """None if it is stripped. The table is read as one array, since it has some 600,000 rows."""
    with library.open("rb") as stream:
        try:
            elf = ELFFile(stream)
            table, strings = (elf.get_section_by_name(each) for each in (".symtab", ".strtab"))
        except ELFError:
            return None
        if table is None or strings is None:
            return None
        symbols = np.frombuffer(table.data(), _SYMBOL)
    kinds, is_local = symbols["info"] & 15, symbols["info"] >> 4 == 0
    # A file's own symbols follow its name.
    files = symbols["name"][np.maximum.accumulate(np.where(kinds == _FILE, np.arange(len(symbols)), 0))]
    chosen = np.flatnonzero(kinds == _FUNCTION)
    chosen = chosen[np.argsort(symbols["at"][chosen], kind="stable")]
    # Exported ones come after all files. Each lies among the functions of its own.
    neighbours = chosen[np.maximum.accumulate(np.where(is_local[chosen], np.arange(len(chosen)), 0))]
    names = np.asarray(np.memmap(library, np.uint8, "r", strings["sh_offset"], strings["sh_size"]))
    return Symbols(symbols[chosen], files[neighbours], names)


@cache
def _libraries() -> tuple[ctypes.CDLL, ctypes.CDLL]:
    cxx = ctypes.CDLL("libstdc++.so.6")
    getattr(cxx, "__cxa_demangle").restype = ctypes.c_void_p
    return cxx, ctypes.CDLL(None)


def demangled(symbol: bytes) -> str:
    cxx, c = _libraries()
    address = getattr(cxx, "__cxa_demangle")(symbol, None, None, None)
    if not address:
        return symbol.decode(errors="replace")
    name = ctypes.string_at(address).decode(errors="replace")
    c.free(ctypes.c_void_p(address))
    return name
