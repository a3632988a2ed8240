"""Reads a user's program, in whatever form it comes."""

import codecs
import io
import json
import re
import sys
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...corpus.cases.documents import reproducer_from_json
from ...corpus.cases.reproducer import Reproducer
from ...generators.errors import UserError
from ...generators.graph.program import InputSet
from ...generators.importing.bindings import ir
from ...generators.importing.functions import parse
from ...generators.importing.locations import without_locations
from ..compilers.table import profile_of
from .snapshots import Snapshot, require_one_module, snapshot_in
from .torch_archive import TorchModel, read_archive

MAX_FILE_BYTES = 2 << 30
ELIDED_FLOAT = 0.03125

_BYTECODE, _ZIP = b"ML\xefR", b"PK\x03\x04"
_SNIFFED_BYTES = 4096
_ELIDED = re.compile(
    r"(?P<op>arith\.constant +)?dense_resource<__elided__>(?P<type>\s*:\s*tensor<(\d+x)*(?P<float>b?f)?)"
)


@dataclass(frozen=True, eq=False)
class UserFile:
    name: str
    text: str
    """As MLIR. If the file is MLIR text, it has the same lines."""
    origins: Mapping[int, str] = field(default_factory=dict)
    """Where lines say that they came from, such as `model.py:12`."""
    has_elided_weights: bool = False
    inputs: InputSet | None = None
    case: Reproducer | None = None
    model: TorchModel | None = None
    snapshot: Snapshot | None = None
    """The part of a log that `text` is."""
    parts: tuple["UserFile", ...] = ()
    """Of a folder."""

    def layer_at(self, line: int | None) -> str:
        return (self.model.layers if self.model else self.origins).get(line or 0, "")


def read_program(name: str) -> UserFile:
    """`-` is standard input."""
    if name != "-" and Path(name).is_dir():
        paths = sorted(path for path in Path(name).iterdir() if path.suffix in (".mlir", ".mlirbc") and path.is_file())
        if not paths:
            raise UserError(f"The folder {name} holds no .mlir file.")
        return UserFile(name, "", parts=tuple(read_program(str(path)) for path in paths))
    is_file = name != "-" and Path(name).is_file()
    if is_file and Path(name).stat().st_size > MAX_FILE_BYTES:
        raise _too_large(name)
    if name == "-":
        name, data = "<stdin>", sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    else:
        with open(name, "rb") as file:
            data = file.read() if is_file else file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise _too_large(name)
    if data.startswith(_ZIP):
        model = read_archive(name, io.BytesIO(data))
        return UserFile(name, model.text, model.origins, inputs=model.inputs, model=model)
    if data.startswith(_BYTECODE):
        return _from_text(name, _printed(_parsed_bytecode(name, data)))
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = io.TextIOWrapper(io.BytesIO(data), "utf-16" if is_wide else "utf-8-sig", errors="replace").read()
    start = text[:_SNIFFED_BYTES].lstrip()
    if "\0" in start:
        raise UserError(f"{name} is neither MLIR, nor a torch.export archive, nor a case.json.")
    if not text.strip():
        raise UserError(f"{name} is empty.")
    if start.startswith("{") and not start.startswith("{-#"):
        return _from_case(name, text)
    return _from_text(name, text)


def _from_text(name: str, text: str) -> UserFile:
    def stand_in(match: re.Match[str]) -> str:
        # Where it can, it stays as opaque to the compiler as real weights are.
        op = "util.unfoldable_constant " if match["op"] else ""
        return f"{op}dense<{ELIDED_FLOAT if match['float'] else 1}>{match['type']}"

    text, origins = without_locations(text)
    text, count = _ELIDED.subn(stand_in, text) if "__elided__" in text else (text, 0)
    if snapshot := snapshot_in(name, text):
        return UserFile(name, snapshot.text, origins, count > 0, snapshot=snapshot)
    require_one_module(name, text)
    return UserFile(name, text, origins, count > 0)


def _too_large(name: str) -> UserError:
    advice = "Give its weights with --parameters, or elide them: iree-opt --mlir-elide-resource-strings-if-larger=1024"
    return UserError(f"{name} is larger than {MAX_FILE_BYTES >> 30} GiB, the most that lpfuzz reads. {advice}")


def _parsed_bytecode(name: str, data: bytes) -> Any:
    try:
        return parse(data)
    except ir.MLIRError as error:
        raise UserError(f"{name} is bytecode that the installed IREE cannot read. {error}") from None


def _printed(module: Any) -> str:
    return str(module.operation.get_asm(enable_debug_info=True))


def _from_case(name: str, text: str) -> UserFile:
    try:
        case = reproducer_from_json(json.loads(text))
        if not isinstance(case.source, str) or (case.program and not case.case.inputs_fit):
            raise ValueError("its source or inputs do not fit its program")
    except UserError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error) as error:
        raise UserError(f"{name} is no case.json of lpfuzz ({type(error).__name__}: {error}).") from None
    if case.suffix != ".mlir":
        title = profile_of(case.configuration).title_of(case.configuration)
        raise UserError(f"{name} is a case for {title}. `check` and `reduce` are for IREE.")
    has_inputs = bool(case.program or case.recipe.runners)
    return UserFile(name, case.source, inputs=case.inputs if has_inputs else None, case=case)
