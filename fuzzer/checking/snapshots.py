"""Files that hold IR from inside a compile: a log of several modules, or a module of a late stage."""

import itertools
import re
from dataclasses import dataclass

from ...generators.errors import UserError
from ...generators.importing.bindings import ir
from ...generators.importing.functions import parse

_HEADER = re.compile(r"^// (?:-----// |\*\*\* )(IR Dump .*?)(?: //-----| \*\*\*).*$", re.M)
_MODULE = re.compile(r'^(builtin\.)?module\b|^"builtin\.module"', re.M)
_TRIED = 20
LATE_STAGE = re.compile(
    r"^[^/\n]*?\b(stream\.(cmd|async|tensor|resource)\.|vm\.module|hal\.(command_buffer|interface)\.|llvm\.func|gpu\.func)",
    re.M,
)


@dataclass(frozen=True)
class Snapshot:
    text: str
    """On the lines that it has in its log."""
    title: str
    line: int
    count: int


def snapshot_in(name: str, text: str) -> Snapshot | None:
    """The first whole module of a log, which is the nearest to its source. None if the text is no such log."""
    headers = list(_HEADER.finditer(text))
    if len(headers) < 2:
        return None
    ends = [*(header.start() for header in headers[1:]), len(text)]
    dumps = [(header, end) for header, end in zip(headers, ends, strict=True)]
    whole = (dump for dump in dumps if _MODULE.search(text, dump[0].end(), dump[1]))
    for header, end in (*itertools.islice(whole, _TRIED), *dumps[:_TRIED]):
        line = text.count("\n", 0, header.start()) + 1
        try:
            parse(own := "\n" * (line - 1) + text[header.start() : end])
        except ir.MLIRError:
            continue
        return Snapshot(own, header[1], line, len(dumps))
    raise UserError(
        f"{name} is a log of {len(dumps):,} IR dumps, and none of the first can be read alone. Give the source."
    )


def require_one_module(name: str, text: str) -> None:
    """They would parse as one, in which the compiler finds nothing to call."""
    if len(starts := [match.start() for match in _MODULE.finditer(text)]) > 1:
        try:
            outermost = [op.operation.name for op in parse(text).body.operations]
        except ir.MLIRError:
            return
        if outermost.count("builtin.module") == len(starts) == len(outermost):
            second = text.count("\n", 0, starts[1]) + 1
            raise UserError(f"{name} holds {len(starts)} modules, and the second starts at line {second}. Keep one.")
