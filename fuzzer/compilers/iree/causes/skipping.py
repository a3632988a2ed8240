"""The stock compiler with one pass left out.

`iree-compile` has no flag for that, and `iree-opt` lacks some passes. So the pass's `runOnOperation` is made to return.
"""

import platform
import re
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

from ..symbols import LIBRARY, demangled, library_beside, symbols_of
from . import skipper
from .tool import Tool

_RUN = "::runOnOperation()"
# A pass is named after its generated base class, whose argument is the class that does the work.
_BASE = re.compile(r"(\w+)Base<(.*)>::getName\(\) const")


def without(compiler: Tool, pass_class: str | None, spared: int = 0) -> Tool | None:
    """None if that cannot be done here. The pass still makes its first `spared` runs. No class skips nothing."""
    library = library_beside(compiler.executable, LIBRARY)
    found = _distances(library) if library and platform.machine() == "x86_64" else {}
    if not found or (pass_class and pass_class not in found):
        return None
    distances = " ".join(map(str, found[pass_class] if pass_class else ()))
    return compiler.started_by(sys.executable, "-I", "-S", skipper.__file__, str(library), distances, str(spared))


@cache
def _distances(library: Path) -> dict[str, list[int]]:
    symbols = symbols_of(library)
    entries = symbols.ending_in(skipper.ENTRY_POINT.encode()) if symbols else {}
    if symbols is None or (entry := entries.get(skipper.ENTRY_POINT.encode())) is None:
        return {}
    runs = symbols.ending_in(b"14runOnOperationEv")
    by_class = {demangled(name).removesuffix(_RUN): address - entry for name, address in runs.items()}
    distances = defaultdict(list, {name: [distance] for name, distance in by_class.items()})
    for base in filter(None, map(_BASE.search, map(demangled, symbols.ending_in(b"7getNameEv")))):
        distances[base[1]] += [by_class[own]] if (own := base[2].strip()) in by_class else []
    return {name: own for name, own in distances.items() if own}
