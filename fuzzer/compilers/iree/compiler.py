"""IREE's compiler, as a child process."""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from ....corpus.cases.case import Failure
from ....corpus.cases.explanation import Cause
from ....corpus.cases.outcomes import OVER_A_CAP, Outcome
from ....corpus.cases.reproducer import MODULE_FILE, PARAMETERS_FILE, SOURCE_STEM, TUNING_FILE, Recipe
from ....corpus.code_map import CodeMap
from ....generators.building.space import ProgramSpace
from ....generators.choices import Choices
from ....generators.configuration.configuration import Configuration, Frontend
from ....generators.configuration.flags import flag_name
from ....generators.configuration.releases import age_key
from ....generators.configuration.targets import TARGETS, Family, Target
from ....generators.configuration.tuning import Tuning
from ....generators.errors import MachineError, UserError
from ....generators.printers.languages import LINALG, Language
from ....generators.printers.source import Source
from ....generators.printers.torch_import import has_torch
from ...devices.device import Artifact, Device, NoDevice
from ...processes.limits import Finished, Limits, run_limited
from ..compiler import Compiler, InvalidSourceError, Tracing
from ..exit_status import failure_of, without_folders
from ..experiments import Inquest
from ..vocabulary import space_known_to
from ..wheels import installed_version
from .backtraces import with_named_frames
from .builds import build_named, names_a_folder
from .coverage.armed_copy import armed_copy, blocks_behind
from .coverage.tracer import CANNOT_TRACE
from .devices import check_device_fits, device_for
from .flags import (
    CHEAP_FLAGS,
    CHEAP_LINALG_FLAGS,
    SMALL_FLOAT_EMULATION,
    VARIANT_FLAGS,
    experimental_among,
    target_flags,
)
from .profile import IREE_PROFILE, LACKS_A_TYPE
from .releases import RELEASES, flag_in, formats_lacking_in, release_named
from .runners import runners_for
from .tuning.process import CONSTRAINTS_FLAG, tuning_in
from .tuning.spec import SPEC_FLAG

_SOURCE_FILE = f"{SOURCE_STEM}.mlir"
_ONE_THREAD = "--mlir-disable-threading"
_LARGE_LINES = 2000
# These change no generated code, so reproducers leave them out. The second names the pass that failed.
_WORKER_FLAGS = (_ONE_THREAD, "--mlir-print-ir-after-failure")
# The compiler spends much of its time in malloc and in page faults.
_ENVIRONMENT = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x1000000:glibc.malloc.tcache_count=2000"
}
# We name frames ourselves, which is faster, and the same on every machine.
_ENVIRONMENT["LLVM_DISABLE_SYMBOLIZATION"] = "1"
_ERROR_LINE = re.compile(rf"^{re.escape(_SOURCE_FILE)}:(\d+):\d+: error", re.M)
_UNREAD_TUNING = re.compile(r"Failed to (load|parse) .*tuning spec|Unknown command line argument .*tuning-spec", re.I)
# The first release that states its constraints.
_FIRST_TO_TUNE = "3.12.0"
_SHOWING_DISPATCHES = (_ONE_THREAD, "--compile-to=flow", "--mlir-print-ir-before=iree-flow-deduplicate-executables")
_BLOCKS_THAT_TAKE_TIME = 10_000
_UNLINKED_DISPATCH = re.compile(r"^>>> .*:\(\S*?(dispatch_\d+)", re.M)
_DISPATCH_LINE = re.compile(rf'flow\.dispatch @\S*?(dispatch_\d+)::.*?"{re.escape(_SOURCE_FILE)}":(\d+)')


@dataclass(frozen=True)
class IreeCompiler(Compiler):
    executable: Path
    version: str
    last_phase: str | None = None
    runner: Path | None = None
    """The `iree-run-module` that goes with it, if the installed runtime does not."""
    uses_threads: bool = False
    """For a large source. A campaign's workers have a core each."""
    launcher: tuple[str, ...] = ()
    """What starts it, if not the executable alone."""
    record: tuple[str, tuple[str, ...]] | None = None
    """Its build and its command line, where only its modules are."""

    name, profile, releases, makes_bundles = "iree", IREE_PROFILE, RELEASES, True
    common_target = TARGETS["llvm-cpu"]
    reference_targets = (common_target, TARGETS["gfx942"])

    @classmethod
    def load(cls, build: str | None = None, frontend: Frontend = Frontend.LINALG) -> "IreeCompiler":
        found = build_named(build)
        return cls(found.executable, found.version, runner=found.runner)

    @classmethod
    def recorded(cls, version: str, build: str, compile_command: tuple[str, ...]) -> "IreeCompiler":
        """A module runs only on its own release's runtime, and a refusal to load it would look like a finding."""
        if (installed := installed_version("iree-base-runtime") or "none") != version:
            advice = f"Run: pip install iree-base-runtime=={version}"
            raise MachineError(f"The bundle needs IREE's runtime {version}, and {installed} is installed. {advice}")
        return cls(Path(), version, record=(build, compile_command))

    @classmethod
    def anchored(cls, build: str) -> str:
        return os.path.abspath(build) if names_a_folder(build) else release_named(build)

    @classmethod
    def default_languages(cls, build: str | None) -> tuple[Language, ...]:
        """Torch programs come from the installed importer, whose output an older release may not read."""
        return cls.profile.languages if build not in RELEASES[:-1] and has_torch() else (LINALG,)

    @classmethod
    def check_request(cls, targets: Sequence[Target], device: str, flags: Sequence[str] = ()) -> None:
        if foreign := [target.name for target in targets if target not in cls.profile.targets]:
            raise UserError(f"IREE has no target {foreign[0]}. Its code for sm_89 runs on later GPUs too.")
        check_device_fits(device, targets)

    @property
    def knows_every_op(self) -> bool:
        return self.version == RELEASES[-1]

    @property
    def lacking_formats(self) -> Collection[str]:
        return formats_lacking_in(self.version)

    def recipe(self, configuration: Configuration, limits: Limits, function: str | None = None) -> Recipe:
        runners = runners_for(configuration, function) if function else ()
        if self.record:
            return Recipe(self.record[0], self.record[1], runners, limits.cpu_seconds, limits.memory_bytes)
        # Which CPU `host` means depends on the flags that choose one, and on no others.
        choosing = tuple(each for each in configuration.flags if "-target-cpu" in each)
        build = _describe(self, replace(configuration, flags=choosing, tuning=None))
        recipe = Recipe(build, self.command(configuration), runners, limits.cpu_seconds, limits.memory_bytes)
        return replace(recipe, experimental_flags=experimental_among(configuration.flags))

    def device(self, configuration: Configuration, wanted: str) -> Device | NoDevice:
        return device_for(configuration, wanted, self.runner)

    def configurations(self, target: Target) -> list[Configuration]:
        variants = [(variant.features, VARIANT_FLAGS.get(variant.name, ())) for variant in target.variants]
        return [
            Configuration(target, self.name, self.version, features=features, flags=flags)
            for features, flags in variants
            if not (flags and self.unknown_flags(flags))
        ]

    def known_space(self, space: ProgramSpace, configuration: Configuration) -> ProgramSpace:
        if self.knows_every_op:
            return space
        if not (formats := tuple(each for each in space.formats if each.name not in self.lacking_formats)):
            raise UserError(f"IREE {self.version} has none of these types.")
        return space_known_to(replace(self, last_phase="input"), configuration, replace(space, formats=formats))

    def command(self, configuration: Configuration) -> tuple[str, ...]:
        overridden = {each.partition("=")[0] for each in configuration.flags}
        selecting = (each for each in target_flags(configuration) if each.partition("=")[0] not in overridden)
        spec = [f"{SPEC_FLAG}={TUNING_FILE}"] if configuration.tuning else []
        flags = (flag_in(self.version, each) for each in (*selecting, *configuration.flags, *spec))
        return ("iree-compile", _SOURCE_FILE, *filter(None, flags), "-o", MODULE_FILE)

    def unknown_flags(self, flags: Iterable[str]) -> frozenset[str]:
        listed = subprocess.run([self.executable, "--help-hidden"], capture_output=True, text=True, check=False)
        names = set(re.findall(r"^ +(--[\w-]+)", listed.stdout, re.M))
        return frozenset(each for each in flags if flag_in(self.version, each).partition("=")[0] not in names)

    def pack_flags(self, configuration: Configuration) -> tuple[str, ...]:
        """They were measured on one release, and others may not have them."""
        given = set(map(flag_name, configuration.flags))
        cheap = (*CHEAP_FLAGS, *(CHEAP_LINALG_FLAGS if configuration.frontend is Frontend.LINALG else ()))
        return tuple(flag for flag in cheap if self.knows_every_op and flag_name(flag) not in given)

    def tuning_for(
        self, source: Source, configuration: Configuration, limits: Limits, goal: Choices | Tuning
    ) -> Tuning | None:
        """IREE states constraints only for the matrix instructions of GPUs. A user's own spec is left alone."""
        is_tunable = configuration.target.family is not Family.CPU and age_key(self.version) >= age_key(_FIRST_TO_TUNE)
        if not is_tunable or SPEC_FLAG in map(flag_name, configuration.flags):
            return None
        asking = (_ONE_THREAD, CONSTRAINTS_FLAG, "--compile-to=executable-configurations")
        return tuning_in(self.invoke(source.text, replace(configuration, tuning=None), limits, *asking)[1], goal)

    def shortcuts(self) -> list["IreeCompiler"]:
        return [replace(self, last_phase=phase) for phase in ("flow", "executable-targets")]

    def compile(self, source: Source, configuration: Configuration, limits: Limits) -> Artifact | Failure:
        stop = [f"--compile-to={self.last_phase}"] if self.last_phase else []
        is_large = self.uses_threads and source.text.count("\n") > _LARGE_LINES
        own = [each for each in _WORKER_FLAGS if not (is_large and each == _ONE_THREAD)]
        finished, artifact = self._artifact_of(source.text, configuration, limits, *own, *stop)
        if finished.status == 0:
            return replace(artifact, log=finished.output) if "error:" in finished.output else artifact
        failure = failure_of(finished, limits, self.profile.refusals)
        log = failure.log
        if failure.outcome in (Outcome.TIMEOUT, Outcome.UNCHECKED):
            return failure
        if is_large and failure.outcome is Outcome.ERROR and not _ERROR_LINE.search(log):
            # With threads the diagnostic comes after the dump of a whole model, and is cut from the log with it.
            return replace(self, uses_threads=False).compile(source, configuration, limits)
        is_emulating = configuration.has_flag(SMALL_FLOAT_EMULATION)
        if failure.outcome is Outcome.UNSUPPORTED and is_emulating and re.search(LACKS_A_TYPE, log):
            # The flag is there so that no type is refused.
            failure = replace(failure, outcome=Outcome.ERROR)
        if configuration.tuning and _UNREAD_TUNING.search(log):
            return Failure(Outcome.UNCHECKED, f"IREE {self.version} cannot read the tuning spec\n{log}")
        if failure.outcome is Outcome.ERROR and "IR Dump After" not in log:
            whole = replace(configuration, flags=tuple(e for e in configuration.flags if "--compile-to" not in e))
            parsed, _ = self.invoke(source.text, whole, limits, *_WORKER_FLAGS, "--compile-to=input")
            if parsed.status > 0 and "IR Dump After" not in parsed.output:
                raise InvalidSourceError(parsed.output)
        lines = tuple(int(line) for line in _ERROR_LINE.findall(log))
        if dispatches := _UNLINKED_DISPATCH.findall(log):
            is_located = not source.origins.keys().isdisjoint(lines)
            lines = lines if is_located else self._lines_of(dispatches, source, configuration, limits) or lines
        return replace(failure, lines=lines)

    def dispatches_of(self, source: Source, configuration: Configuration, limits: Limits) -> str | Failure:
        """It is taken before equal executables are joined, since each then still has its own lines."""
        with tempfile.TemporaryDirectory(prefix="lpfuzz-") as folder:
            asking = (*_SHOWING_DISPATCHES, f"--mlir-print-ir-tree-dir={folder}", "--mlir-print-debuginfo")
            finished, _ = self.invoke(source.text, configuration, limits, *asking)
            if not finished.status:
                return next((path.read_text("utf-8") for path in Path(folder).rglob("*.mlir")), "")
        answer = replace(self, last_phase="flow").compile(source, configuration, limits)
        return answer if isinstance(answer, Failure) else ""

    def executable_target(self, configuration: Configuration) -> str:
        """The attribute that names the target in a `hal.executable`, without its own name."""
        _, module = self.invoke("", configuration, Limits(), "--compile-to=preprocessing", "--mlir-print-local-scope")
        return next(iter(re.findall(r"#hal\.executable\.target(<.*\}>)\]>", module.decode())), "")

    def cause_of(self, inquest: Inquest) -> Cause:
        from .causes.failures import cause_of_failure
        from .causes.wrong_results import cause_of_wrong_result

        return (cause_of_wrong_result if inquest.case.recipe.runners else cause_of_failure)(self, inquest)

    def started_by(self, *launcher: str) -> "IreeCompiler":
        return replace(self, launcher=launcher)

    def code_map(self) -> CodeMap:
        return blocks_behind(self.executable).code_map()

    def compile_traced(
        self, source: Source, configuration: Configuration, limits: Limits, tracing: Tracing
    ) -> tuple[Artifact | Failure, np.ndarray]:
        copy = armed_copy(self.executable, tracing)
        with tempfile.NamedTemporaryFile(prefix="lpfuzz-") as hits:
            answer = self.started_by(*copy.launcher(Path(hits.name))).compile(source, configuration, limits)
            blocks = copy.blocks_in(Path(hits.name))
        outcome = answer.outcome if isinstance(answer, Failure) else None
        if outcome is Outcome.CRASH or (outcome in OVER_A_CAP and len(blocks) > _BLOCKS_THAT_TAKE_TIME):
            # Tracing may be to blame. Triage would take that for a failure that comes and goes.
            answer = self.compile(source, configuration, limits)
        return answer, blocks

    def _lines_of(
        self, dispatches: Iterable[str], source: Source, configuration: Configuration, limits: Limits
    ) -> tuple[int, ...]:
        """The linker names dispatches, not lines. Asking where they came from costs far less than halving a pack."""
        asking = ("--compile-to=flow", "--mlir-print-debuginfo", "--mlir-print-local-scope")
        _, module = self.invoke(source.text, configuration, limits, *_WORKER_FLAGS, *asking)
        origins = dict(_DISPATCH_LINE.findall(module.decode(errors="replace")))
        return tuple(int(origins[each]) for each in dispatches if each in origins)

    def invoke(self, text: str, configuration: Configuration, limits: Limits, *flags: str) -> tuple[Finished, bytes]:
        """How the compiler ended, with this machine's paths taken out of its log, and what it wrote."""
        finished, artifact = self._artifact_of(text, configuration, limits, *flags)
        return finished, artifact.data

    def _artifact_of(
        self, text: str, configuration: Configuration, limits: Limits, *flags: str
    ) -> tuple[Finished, Artifact]:
        with tempfile.TemporaryDirectory(prefix="lpfuzz-") as name:
            folder = Path(name)
            (folder / _SOURCE_FILE).write_text(text, encoding="utf-8")
            if configuration.tuning:
                (folder / TUNING_FILE).write_text(configuration.tuning.text, encoding="utf-8")
            command = [*(self.launcher or [str(self.executable)]), *self.command(configuration)[1:], *flags]
            finished = run_limited(command, folder, limits, _ENVIRONMENT)
            files = (folder / MODULE_FILE, folder / PARAMETERS_FILE)
            module, parameters = (file.read_bytes() if file.exists() else b"" for file in files)
        if self.launcher and finished.status == CANNOT_TRACE:
            raise MachineError(f"Coverage needs to trace the compiler, which is not allowed here. {finished.output}")
        log = finished.output.replace(f"{self.executable.parent}/", "").replace(f"{name}/", "")
        log = without_folders(with_named_frames(log, self.executable))
        return Finished(finished.status, log, finished.timed_out), Artifact(module, parameters)


@cache
def _describe(compiler: IreeCompiler, configuration: Configuration) -> str:
    banner = compiler.invoke("", configuration, Limits(), "--version")[0].output
    description = next(iter(re.findall(r"IREE compiler version .*", banner)), f"IREE {compiler.version}")
    if configuration.target.chip == "host":
        _, devices = compiler.invoke("", configuration, Limits(), "--compile-to=preprocessing")
        description += "".join(f", host CPU {cpu}" for cpu in re.findall(r'\bcpu = "([^"]+)"', devices.decode())[:1])
    return description


COMPILER = IreeCompiler
