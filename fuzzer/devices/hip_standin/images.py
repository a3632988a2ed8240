"""Finds code objects in memory and in modules. HIP gets a pointer to one, and no size."""

import re
import struct

HEADER_BYTES = 64
# 64-bit, little-endian, for the AMD HSA ABI.
_START = re.compile(re.escape(b"\x7fELF\x02\x01\x01\x40"))


def image_size(header: bytes) -> int:
    """The linker puts the section headers last."""
    (offset,) = struct.unpack_from("<Q", header, 0x28)
    entry_size, entries = struct.unpack_from("<HH", header, 0x3A)
    return offset + entry_size * entries


def images_in(module: bytes) -> list[bytes]:
    starts = (match.start() for match in _START.finditer(module))
    return [module[start : start + image_size(module[start : start + HEADER_BYTES])] for start in starts]
