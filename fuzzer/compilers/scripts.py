"""Compilers that are Python libraries. Their source is a script, and a driver follows it.

A driver defines `build()`, which compiles and leaves its files in the current folder, and `run(*tensors)`, which
uses them in another process. The artifact is that folder. An export holds the same driver.
"""

import ast
import io
import re
import zipfile
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ...corpus.cases.case import Failure, Outputs
from ...corpus.cases.outcomes import Execution, Outcome
from ...corpus.cases.reproducer import SCRIPT_FILE, Recipe, Runner
from ...generators.configuration.configuration import Configuration
from ...generators.printers.source import Source
from ..devices.device import Artifact, Call, Device, NoDevice
from ..processes.limits import ANY_ADDRESS_SPACE, Finished, Limits
from .compiler import Compiler, InvalidSourceError
from .exit_status import failure_of, without_folders
from .library import Library, Step

_COMMAND = ("python3", SCRIPT_FILE)
_LINE = re.compile(rf'{re.escape(SCRIPT_FILE)}(?:", line |"?:)(\d+)')
# MLIR's diagnostics. A library may print one and go on as if nothing had happened.
_DIAGNOSTIC = re.compile(r"\berror: ")
# The script itself asks for a name that is not there.
_MISSPELT = re.compile(
    rf'File "{re.escape(SCRIPT_FILE)}", line .*\n(?:    .*\n|.*, in __getattr__\n)*'
    r"((?:Attribute|Name|Syntax|Import|ModuleNotFound)Error.*)"
)
_UNMODELLED = re.compile(r"UnknownInstructionError: (.*)")
_FAULT = re.compile(r"KernelFaultError: ([^:\n]*)")


def driver_beside(module_file: str, imports: Sequence[str], **values: object) -> str:
    """The driver in a compiler's folder. Each value is given to a name at its top."""
    text = Path(module_file).with_name("driver.py.txt").read_text()
    head = [*(f"import {name}" for name in imports), "", *(f"{key} = {value!r}" for key, value in values.items())]
    return "\n".join([*head, "", "", text])


def literal_flags(flags: Iterable[str]) -> dict[str, object]:
    """`--name=value` as a keyword argument. A value that is no Python literal stays text."""
    pairs = (flag.lstrip("-").partition("=") for flag in flags)
    return {name: _value_of(text) if equals else True for name, equals, text in pairs}


def _value_of(text: str) -> object:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text


class ScriptCompiler(Compiler):
    executes_source = True
    execution: Execution

    @property
    @abstractmethod
    def library(self) -> Library: ...

    @abstractmethod
    def driver(self, configuration: Configuration) -> str: ...

    @abstractmethod
    def description(self) -> str:
        """The exact build, for a bug report."""

    def recipe(self, configuration: Configuration, limits: Limits, function: str | None = None) -> Recipe:
        runners = (Runner("Python", "", _COMMAND, self.execution is Execution.EMULATED),) if function else ()
        driver = self.driver(configuration)
        return Recipe(self.description(), _COMMAND, runners, limits.cpu_seconds, limits.memory_bytes, driver)

    def device(self, configuration: Configuration, wanted: str) -> Device | NoDevice:
        return NoDevice("--device none was given") if wanted == "none" else ScriptDevice(self.library, self.execution)

    def build_in(self, folder: Path, source: Source, configuration: Configuration, limits: Limits) -> Finished:
        (folder / SCRIPT_FILE).write_text(f"{source.text}\n{self.driver(configuration)}", encoding="utf-8")
        return _perform(self.library, Step(folder, "build"), limits)[0]

    def compile(self, source: Source, configuration: Configuration, limits: Limits) -> Artifact | Failure:
        with TemporaryDirectory(prefix="lpfuzz-") as name:
            finished = self.build_in(folder := Path(name), source, configuration, limits)
            if finished.status == 0 and not _DIAGNOSTIC.search(finished.output):
                return Artifact(_zipped(folder))
        if misspelt := _MISSPELT.search(finished.output):
            raise InvalidSourceError(misspelt[1])
        failure = failure_of(finished, limits, self.profile.refusals)
        return replace(failure, lines=tuple(map(int, _LINE.findall(failure.log))))


@dataclass(frozen=True)
class ScriptDevice:
    library: Library
    execution: Execution

    @property
    def name(self) -> str:
        return "emulator" if self.execution is Execution.EMULATED else "cpu"

    def run(self, artifact: Artifact, calls: Sequence[Call], limits: Limits) -> list[Outputs] | Failure:
        with TemporaryDirectory(prefix="lpfuzz-") as folder:
            zipfile.ZipFile(io.BytesIO(artifact.data)).extractall(folder)
            step = Step(Path(folder), "run", tuple(each.inputs for each in calls))
            finished, outputs = _perform(self.library, step, replace(limits, memory_bytes=ANY_ADDRESS_SPACE))
        if finished.status:
            return replace(_failure_to_run(finished, self.execution), call=len(outputs))
        for number, (call, arrays) in enumerate(zip(calls, outputs, strict=True)):
            found = [(each.shape, each.dtype) for each in arrays]
            if call.results and found != (wanted := [(each.shape, each.element.dtype) for each in call.results]):
                log = f"error: a result has the wrong shape or type\n{found} for {wanted}\n"
                return Failure(Outcome.RUNTIME, log, call=number)
        return outputs

    def listing(self, artifact: Artifact) -> str:
        from ..emulator.listing import disassemble

        files = zipfile.ZipFile(io.BytesIO(artifact.data))
        return "\n".join(disassemble(files.read(each)) for each in files.namelist() if each.endswith(".hsaco"))

    def reset(self) -> None:
        """Every run has a process of its own."""


def _perform(library: Library, step: Step, limits: Limits) -> tuple[Finished, list[Outputs]]:
    finished, outputs = library.perform(step, limits)
    return replace(finished, output=without_folders(finished.output.replace(f"{step.folder}/", ""))), outputs


def _failure_to_run(finished: Finished, execution: Execution) -> Failure:
    log = finished.output
    if finished.timed_out or finished.was_stopped:
        # A run may compile again for other sizes, and the emulator is slow. Neither says that the program hangs.
        return Failure(Outcome.UNCHECKED, f"the run {finished.ending}\n")
    if unmodelled := _UNMODELLED.search(log):
        return Failure(Outcome.UNCHECKED, f"the emulator does not model {unmodelled[1]}\n")
    fault = _FAULT.search(log)
    if execution is Execution.EMULATED and not fault:
        # Only our own code ran.
        raise RuntimeError(log)
    heading = f"the process {finished.ending}" if finished.status < 0 else fault and fault[1]
    return Failure(Outcome.RUNTIME, f"error: {heading}\n{log}" if heading else log)


def _zipped(folder: Path) -> bytes:
    with zipfile.ZipFile(written := io.BytesIO(), "w") as files:
        for path in folder.rglob("*"):
            files.write(path, path.relative_to(folder))
    return written.getvalue()
