"""Writes a shared library without any code, so that no C compiler is needed.

Its symbols are absolute addresses in this process, which the dynamic loader hands out as they are.
"""

import platform
import struct
from collections.abc import Mapping

_MACHINES = {"x86_64": 62, "aarch64": 183}
_ET_DYN, _PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK, _READ_WRITE = 3, 1, 2, 0x6474E551, 6
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 4, 5, 6, 10, 11
_GLOBAL_FUNCTION, _SHN_ABS = 0x12, 0xFFF1

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_DYNAMIC = struct.Struct("<12Q")
_SEGMENTS = 3


def shared_library(addresses: Mapping[str, int]) -> bytes:
    names, symbols = b"\0", bytes(_SYMBOL.size)
    for name, address in addresses.items():
        symbols += _SYMBOL.pack(len(names), _GLOBAL_FUNCTION, 0, _SHN_ABS, address, 0)
        names += name.encode() + b"\0"
    # One bucket, whose chain runs through every symbol, needs no hash function.
    count = len(addresses) + 1
    hashes = struct.pack(f"<{count + 3}I", 1, count, 1, 0, *range(2, count), 0)

    dynamic_at = _HEADER.size + _SEGMENTS * _SEGMENT.size
    symbols_at = dynamic_at + _DYNAMIC.size
    hashes_at = symbols_at + len(symbols)
    names_at = hashes_at + len(hashes)
    size = names_at + len(names)
    entries = {
        _DT_HASH: hashes_at,
        _DT_STRTAB: names_at,
        _DT_SYMTAB: symbols_at,
        _DT_STRSZ: len(names),
        _DT_SYMENT: _SYMBOL.size,
    }
    identity = (b"\x7fELF\x02\x01\x01", _ET_DYN, _MACHINES[platform.machine()], 1)
    return b"".join(
        (
            _HEADER.pack(*identity, 0, _HEADER.size, 0, 0, _HEADER.size, _SEGMENT.size, _SEGMENTS, 0, 0, 0),
            _SEGMENT.pack(_PT_LOAD, _READ_WRITE, 0, 0, 0, size, size, 1 << 16),
            _SEGMENT.pack(_PT_DYNAMIC, _READ_WRITE, *[dynamic_at] * 3, _DYNAMIC.size, _DYNAMIC.size, 8),
            # Without this, the loader would try to make the stack executable.
            _SEGMENT.pack(_PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16),
            _DYNAMIC.pack(*(word for entry in entries.items() for word in entry), 0, 0),
            symbols,
            hashes,
            names,
        )
    )
