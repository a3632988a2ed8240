"""Runs IREE's compiler with some methods returning at once. It is a script, and needs only the standard library.

    skipper.py LIBRARY DISTANCES SPARED ARGUMENT...

Each distance leads from the compiler's entry point to such a method. The first `SPARED` calls still run. Only this
process's memory is changed, and the compiler must keep to one thread.
"""

import ctypes
import itertools
import mmap
import os
import sys
from collections.abc import Iterator

ENTRY_POINT = "ireeCompilerRunMain"
# An x86-64 jump to the address that follows it.
_JUMP = b"\xff\x25\0\0\0\0"
_Method = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def hook(address: int, calls: Iterator[int], spared: int) -> object:
    """The result must be kept for as long as the method may be called."""

    def called(instance: int) -> None:
        if next(calls) < spared:
            ctypes.memmove(address, original, len(original))
            _Method(address)(instance)
            ctypes.memmove(address, jump, len(jump))

    callback = _Method(called)
    jump = _JUMP + bytes(ctypes.cast(callback, ctypes.c_void_p))
    original, page = ctypes.string_at(address, len(jump)), ctypes.c_void_p(address - address % mmap.PAGESIZE)
    if ctypes.CDLL(None).mprotect(page, 2 * mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC):
        sys.exit("The compiler's code may not be changed in memory.")
    ctypes.memmove(address, jump, len(jump))
    return callback


def main() -> None:
    library, distances, spared, *arguments = sys.argv[1:]
    run, calls = getattr(ctypes.CDLL(library), ENTRY_POINT), itertools.count()
    entry = ctypes.cast(run, ctypes.c_void_p).value or 0
    _hooks = [hook(entry + int(distance), calls, int(spared)) for distance in set(distances.split())]
    words = [b"iree-compile", *map(os.fsencode, arguments)]
    sys.exit(run(len(words), (ctypes.c_char_p * (len(words) + 1))(*words, None)))


if __name__ == "__main__":
    main()
