"""`torch.compile` with Inductor, for this machine's CPU."""

import os
import shutil
import tempfile
import warnings
from dataclasses import dataclass

from ....corpus.cases.outcomes import Execution
from ....generators.configuration.configuration import Configuration, Frontend
from ....generators.errors import MachineError
from ....generators.printers.torch_import import load_torch, require_torch
from ...devices.hardware import cpu_name
from ..library import Library
from ..scripts import ScriptCompiler, driver_beside, literal_flags
from ..wheels import installed_version
from .profile import INDUCTOR_PROFILE


def _load() -> None:
    """The first compile probes the CPU and precompiles a header, which takes as long as ten programs."""
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", TORCHINDUCTOR_CACHE_DIR=f"{tempfile.gettempdir()}/inductor")
    warnings.simplefilter("ignore")
    torch = load_torch()
    torch.compile(lambda x: x + 1)(torch.ones(64))
    torch.compiler.reset()


@dataclass(frozen=True)
class InductorCompiler(ScriptCompiler):
    version: str

    name, profile, slowness = "inductor", INDUCTOR_PROFILE, 5.0
    execution = Execution.HARDWARE

    @classmethod
    def load(cls, build: str | None = None, frontend: Frontend = Frontend.TORCH) -> "InductorCompiler":
        require_torch()
        if not shutil.which(os.environ.get("CXX", "g++")):
            raise MachineError("Inductor needs a C++ compiler. Install g++, or name another in CXX.")
        return cls((installed_version("torch") or "").partition("+")[0])

    @property
    def library(self) -> Library:
        return Library("Inductor", _load)

    def description(self) -> str:
        return f"torch {self.version} on {cpu_name()}"

    def driver(self, configuration: Configuration) -> str:
        return driver_beside(__file__, ("functools", "os"), OPTIONS=literal_flags(configuration.flags))


COMPILER = InductorCompiler
