"""Triton as a compiler under test: its releases, its driver and its devices."""

import importlib.util
import os
import re
import shlex
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from ....corpus.cases.explanation import Cause
from ....corpus.cases.outcomes import Execution
from ....corpus.cases.reproducer import Recipe
from ....generators.building.builder import generate_program
from ....generators.building.space import ProgramSpace
from ....generators.configuration.configuration import Configuration, Frontend
from ....generators.configuration.releases import age_key
from ....generators.configuration.targets import TARGETS, Family, Target
from ....generators.errors import MachineError, UserError
from ....generators.printers.torch_import import has_torch, load_torch
from ...devices.device import NoDevice
from ...devices.hardware import lack_of_hardware
from ...devices.planned import PlannedDevice
from ...emulator.chips import Chip
from ...processes.limits import Limits
from ..experiments import Inquest
from ..library import Library
from ..scripts import ScriptCompiler, driver_beside, literal_flags
from ..wheels import cached_release, installed_version
from .profile import NO_HINTS, TRITON_PROFILE
from .writing.tiles import TILE_SIZES

_RELEASES = ("3.2.0", "3.3.0", "3.3.1", "3.4.0", "3.5.0", "3.5.1", "3.6.0", "3.7.0", "3.7.1", "3.8.0", "3.9.0")
_VERSION = re.compile(r"""^__version__ = ['"]([\w.+]+)""", re.M)
# A kernel has no mask where the largest tile needs none, and the contract knows no other precision.
_CONSTANTS: dict[str, Sequence[object]] = {
    **{name: sorted(sizes) for name, sizes in TILE_SIZES.items()},
    "PRECISION": ("ieee", "tf32"),
}
# Others, such as TRITON_OVERRIDE_DIR, would let a stored case load code.
_KNOB = re.compile(r"(TRITON_HIP|AMDGCN)_\w+|DISABLE_(LLVM_OPT|MMA_V3|PTXAS_OPT)")
_SHARED_KIB = {"sm_80": 163, "sm_89": 99, "sm_90": 227}


def _lend_a_linker() -> None:
    """Early releases bring none, and look for ROCm's. IREE's stands in."""
    iree = importlib.util.find_spec("iree")
    for folder in (iree and iree.submodule_search_locations) or ():
        for linker in Path(folder).glob("compiler/_mlir_libs/iree-lld"):
            script = Path(tempfile.mkdtemp(prefix="lpfuzz-"), "ld.lld")
            command = f'exec {shlex.quote(str(linker))} -flavor gnu "$@"'
            script.write_text(f'#!/bin/sh\n[ "$1" = -flavor ] && shift 2\n{command}\n')
            script.chmod(0o755)
            os.environ.setdefault("TRITON_HIP_LLD_PATH", str(script))


def _load() -> None:
    warnings.simplefilter("ignore")
    load_torch()
    import_module("triton.language.extra.libdevice")
    _lend_a_linker()
    # Its first compile hashes all its libraries, which takes longer than the compile itself.
    for module in ("triton.runtime.cache", "triton.compiler.compiler"):
        with suppress(AttributeError):
            import_module(module).triton_key()


@dataclass(frozen=True)
class TritonCompiler(ScriptCompiler):
    version: str
    folder: Path | None = None
    experiment: str = ""
    """Python that follows the driver."""

    name, profile, execution = "triton", TRITON_PROFILE, Execution.EMULATED
    releases, makes_bundles = _RELEASES, True
    reference_targets = (TARGETS["gfx942"], TARGETS["gfx950"])

    @classmethod
    def anchored(cls, build: str) -> str:
        return build if re.fullmatch(r"\d+(\.\d+)+", build, re.A) else os.path.abspath(os.path.expanduser(build))

    @classmethod
    def load(cls, build: str | None, frontend: Frontend = Frontend.TRITON) -> "TritonCompiler":
        installed = installed_version("triton")
        if not has_torch() or not (build := (build and cls.anchored(build)) or installed):
            raise MachineError("This needs Triton and torch. Run: pip install 'lpfuzz[triton]'")
        if os.path.isabs(build):
            return cls._in_folder(Path(build))
        if age_key(build) < age_key(_RELEASES[0]):
            raise UserError(f"lpfuzz drives Triton from {_RELEASES[0]} on, and {build} is older.")
        return cls(build) if build == installed else cls(build, cached_release("Triton", build, ["triton"]))

    @classmethod
    def _in_folder(cls, given: Path) -> "TritonCompiler":
        for folder in (given / "python", given, given.parent):
            if list(folder.glob("triton/_C/libtriton*")):
                release = _VERSION.search((folder / "triton" / "__init__.py").read_text())
                return cls(f"{release[1] if release else 0}+local", folder)
        raise UserError(f"{given} holds no built Triton. Give a checkout that is built, or a release such as 3.6.0.")

    @classmethod
    def recorded(cls, version: str, build: str, compile_command: tuple[str, ...]) -> "TritonCompiler":
        return cls(version)

    @classmethod
    def check_request(cls, targets: Sequence[Target], device: str, flags: Sequence[str] = ()) -> None:
        fitting = {"emulator" if target.is_emulated_gpu else "cuda" for target in targets}
        if device not in fitting:
            super().check_request(targets, device)
        for name, value in literal_flags(flags).items():
            if value not in _CONSTANTS.get(name, [value]):
                raise UserError(f"--{name} takes one of {', '.join(map(str, _CONSTANTS[name]))}.")
            if name.isupper() and name not in _CONSTANTS and not _KNOB.fullmatch(name):
                raise UserError(f"--{name} is no tile size and no setting of a back end. Export it instead.")

    @property
    def library(self) -> Library:
        return Library("Triton", _load, self.folder)

    def description(self) -> str:
        return f"Triton {self.version}"

    def driver(self, configuration: Configuration) -> str:
        given, chip = literal_flags(configuration.flags), configuration.target.chip
        is_amd = configuration.target.family is Family.ROCM
        hints = (
            [] if given.pop(NO_HINTS[2:], False) else [["tt.divisibility", 16], *[["tt.pointer_range", 32]] * is_amd]
        )
        if is_amd:
            architecture = Chip[chip.upper()].architecture
            target, shared_bytes = ("hip", chip, architecture.wave_sizes[0]), architecture.lds_bytes
        else:
            target, shared_bytes = ("cuda", int(chip.removeprefix("sm_")), 32), _SHARED_KIB[chip] << 10
        driver = driver_beside(
            __file__,
            ("json", "math", "os", "pathlib", "tempfile", "torch"),
            TARGET=target,
            OPTIONS={"enable_fp_fusion": True} | {name: value for name, value in given.items() if not name.isupper()},
            CONSTANTS={name: value for name, value in given.items() if name in _CONSTANTS},
            ENVIRONMENT={name: str(value) for name, value in given.items() if _KNOB.fullmatch(name)},
            HINTS=hints,
            SHARED_BYTES=shared_bytes,
        )
        return driver + self.experiment

    def recipe(self, configuration: Configuration, limits: Limits, function: str | None = None) -> Recipe:
        recipe, is_emulated = super().recipe(configuration, limits, function), configuration.target.is_emulated_gpu
        return replace(recipe, runners=tuple(replace(runner, is_emulated=is_emulated) for runner in recipe.runners))

    def device(self, configuration: Configuration, wanted: str) -> PlannedDevice | NoDevice:
        if wanted == "none":
            return NoDevice("--device none was given")
        if configuration.target.is_emulated_gpu:
            return PlannedDevice("emulator", Execution.EMULATED)
        if wanted != "cuda" and (lack := lack_of_hardware(configuration)):
            return NoDevice(f"{lack} (`lpfuzz bundle` takes code to a machine that has one)")
        return PlannedDevice("cuda", Execution.HARDWARE)

    def known_space(self, space: ProgramSpace, configuration: Configuration) -> ProgramSpace:
        # This raises at once if no program can be made of them.
        generate_program(space, 0, 0)
        return space

    def cause_of(self, inquest: Inquest) -> Cause:
        from .causes import cause_of_failure, cause_of_wrong_result

        def with_experiment(text: str) -> TritonCompiler:
            return replace(self, experiment=text)

        return (cause_of_wrong_result if inquest.case.recipe.runners else cause_of_failure)(with_experiment, inquest)


COMPILER = TritonCompiler
