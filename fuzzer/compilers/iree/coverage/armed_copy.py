"""A private copy of the compiler's library, with a breakpoint on each block that is yet to be reached.

It lies in the run's scratch folder. So the workers of one campaign on one machine share it, and it goes when they do.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile

from .....corpus.code_map import unpacked
from .....generators.errors import MachineError
from ...compiler import Tracing
from ..symbols import LIBRARY, library_beside
from . import tracer
from .blocks import BREAKPOINT, Blocks, blocks_of


@dataclass(frozen=True)
class ArmedCopy:
    executable: Path
    stock: Path
    folder: Path

    @property
    def library(self) -> Path:
        return self.folder / "lib" / self.stock.name

    def launcher(self, hits: Path) -> tuple[str, ...]:
        """What stands for the executable in a command."""
        files = (tracer.__file__, self.stock, self.library, self.folder / "kept", hits)
        return (sys.executable, "-I", "-S", *map(str, files), *self._loading())

    def blocks_in(self, hits: Path) -> np.ndarray:
        return np.searchsorted(blocks_of(self.stock).offsets, np.unique(np.fromfile(hits, np.uint32)))

    def _loading(self, *options: str) -> tuple[str, ...]:
        """The loader is told on its command line. The linker would inherit a variable, and die at a breakpoint."""
        with self.executable.open("rb") as stream:
            loader = next(ELFFile(stream).iter_segments("PT_INTERP")).data().rstrip(b"\0").decode()
        path = os.pathsep.join(filter(None, (str(self.library.parent), os.environ.get("LD_LIBRARY_PATH"))))
        return loader, *options, "--library-path", path, str(self.executable)

    def arm(self, tracing: Tracing) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.library.parent.mkdir(parents=True)
        # IREE looks for its linker and its bitcode beside its library, and in the folders beside that one.
        for neighbour in self.stock.parent.iterdir():
            if neighbour != self.stock:
                is_alias = neighbour.resolve() == self.stock
                (self.library.parent / neighbour.name).symlink_to(self.library if is_alias else neighbour)
        for name in ("bin", "tools"):
            (self.folder / name).symlink_to(self.executable.parent)
        shutil.copyfile(self.stock, self.library)
        offsets = blocks_of(self.stock).offsets
        kept = offsets[list(tracing.every_time)]
        code = np.memmap(self.library, np.uint8, "r+")
        code[offsets[~unpacked(tracing.reached, len(offsets))]] = code[kept] = BREAKPOINT
        listed = subprocess.run(self._loading("--list"), capture_output=True, text=True, check=False)
        if str(self.library.parent) not in listed.stdout:
            cause = listed.stderr.strip() or "It names its own by a fixed path."
            raise MachineError(f"Coverage needs {self.executable} to load a copy of {LIBRARY}. {cause}")
        kept.tofile(self.folder / "kept")


def blocks_behind(executable: Path) -> Blocks:
    return blocks_of(_library_of(executable))


def armed_copy(executable: Path, tracing: Tracing) -> ArmedCopy:
    folder = Path(tempfile.gettempdir(), blocks_behind(executable).folder.name).resolve()
    if not folder.name.endswith(tracing.build):
        raise MachineError(f"The code of {executable} is no longer that which the campaign measures.")
    copy = ArmedCopy(executable, _library_of(executable), folder)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "kept").exists():
            copy.arm(tracing)
    return copy


def _library_of(executable: Path) -> Path:
    if (library := library_beside(executable, LIBRARY)) is None:
        raise MachineError(f"Coverage needs {LIBRARY}, and there is none beside {executable} or in ../lib.")
    return library.resolve()
