"""Parameter archives, through IREE's own loader. Only a child process may import its runtime."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...corpus.cases.case import Archive
from ...corpus.cases.reproducer import PARAMETERS_SCOPE

# The runtime raises each of these for some status code.
STATUSES = (RuntimeError, ValueError, IndexError, NotImplementedError)

Parameters = bytes | tuple[Archive, ...]
"""The archive that a compile wrote, or a user's files."""


@dataclass(frozen=True)
class Entry:
    length: int
    offset: int | None
    """In its file. None if it only repeats `pattern`."""
    pattern: bytes
    described: Mapping[str, Any]
    """Its `dtype` and `shape`, if its file has them. IREE's loader keeps only the length."""


def format_of(path: Path) -> str:
    """By its contents, since a file from a hub's cache has no suffix."""
    with path.open("rb") as file:
        return {b"IRPA": "irpa", b"GGUF": "gguf"}.get(file.read(4), "safetensors")


def entries_in(path: Path) -> dict[str, Entry]:
    from iree import runtime

    index = runtime.ParameterIndex()
    index.load(str(path), format_of(path))
    with path.open("rb") as file:
        is_described = format_of(path) == "safetensors"
        header = json.loads(file.read(int.from_bytes(file.read(8), "little"))) if is_described else {}
    return {
        key: Entry(
            own.length,
            *((None, own.splat_pattern) if own.is_splat else (own.file_storage[1], b"")),
            header.get(key, {}),
        )
        for key, own in index.items()
    }


def write(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    from iree import runtime

    index = runtime.ParameterIndex()
    for key, array in arrays.items():
        index.add_buffer(key, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    index.create_archive_file(str(path))


def parameters_module(runtime: Any, instance: Any, parameters: Parameters) -> Any:
    indices: dict[str, Any] = {}
    if isinstance(parameters, bytes):
        indices[PARAMETERS_SCOPE] = runtime.ParameterIndex()
        indices[PARAMETERS_SCOPE].load_from_file_handle(runtime.FileHandle.wrap_memory(parameters), "irpa")
    else:
        for archive in parameters:
            indices.setdefault(archive.scope, runtime.ParameterIndex()).load(str(archive.path), archive.format)
    providers = (index.create_provider(scope=scope) for scope, index in indices.items())
    return runtime.create_io_parameters_module(instance, *providers)
