"""`reduce`: keeps the smallest source that still fails in a file."""

import math
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...corpus.cases.outcomes import KINDS, Outcome
from ...corpus.cases.reproducer import Reproducer, file_arguments
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...generators.errors import MachineError, UserError
from ...reports.numbers import counted
from ..execution.recording import reproducer_of
from ..execution.source_case import SourceCase
from ..execution.verdict import Verdict
from ..reduction.mlir.edits import count_ops, measure
from ..triage.inquiry import TIMEOUT_SHARE_EXPORTED, Inquiry
from ..triage.source_stages import make_plain, move_to_graph, reduce_source
from ..triage.stages import confirm, reduce_ops, simplify
from .notes import notes_on
from .requests import Request
from .stepwise import Inspection, inspect


@dataclass
class Output:
    """It is replaced whole each time, so that an interrupted run leaves its best result."""

    path: Path
    best: Reproducer | None = None
    input_files: tuple[Path, ...] = ()

    def keep(self, case: Reproducer) -> None:
        files = tuple(self.path.with_name(f"{self.path.stem}.input_{at}.bin") for at in range(len(case.inputs)))
        for file, array in zip(files, case.inputs, strict=True):
            _replace(file, array.tobytes())
        comments = [f"// {' '.join(line.splitlines())}\n" for line in self.commands(case, files)]
        _replace(self.path, "".join([*comments, case.source]).encode())
        for stale in self.input_files[len(files) :]:
            stale.unlink(missing_ok=True)
        self.best, self.input_files = case, files

    def commands(self, case: Reproducer, files: tuple[Path, ...]) -> list[str]:
        """To see the failure, in the output's folder."""
        compiling = [self.path.name if each == "repro.mlir" else each for each in case.recipe.compile_command]
        spelled = file_arguments(case.inputs, 0)
        inputs = [f"{each.rpartition('@')[0]}@{file.name}" for each, file in zip(spelled, files, strict=True)]
        running = [shlex.join([*each.command, *inputs]) for each in case.recipe.runners[:1]]
        return [shlex.join(compiling), *running]


def minimise(request: Request, output: Output, tell: Callable[[str], None]) -> None:
    (harness,), name = request.harnesses, request.file.name
    label = harness.configuration.label
    tell(f"Trying {name} for {label}.")
    found = inspect(harness, request.sample)
    if found.outcome not in (*KINDS, Outcome.UNSUPPORTED):
        raise _does_not_fail(request, found)

    if measure(request.sample.text) is None:
        raise UserError(f"{name} fails, but the installed IREE cannot parse it, and `reduce` edits it through that.")

    def keep(best: Verdict[SourceCase]) -> None:
        output.keep(reproducer_of(best, harness))
        sample = best.case.sample
        tell(f"{best.outcome} with {counted(count_ops(sample.text), 'op')} and {counted(len(sample.flags), 'flag')}.")

    keep(found.telling)
    inquiry = Inquiry(
        harness, KnownBugs(), found.telling, blamed_line=found.blamed_line, source_seconds=math.inf, on_better=keep
    )
    # A graph can also be cropped to its wrong element. A failure is best shown in the user's own words.
    moving = [move_to_graph] if found.telling.wrong or request.sample.graph else []
    inquiry.go_through((make_plain, reduce_source, *moving, confirm, reduce_ops, simplify))
    if inquiry.graph:
        output.keep(reproducer_of(inquiry.best, inquiry.harness_at(TIMEOUT_SHARE_EXPORTED)))
    if inquiry.is_flaky:
        tell("The failure did not come again, so it may be flaky.")


def _does_not_fail(request: Request, found: Inspection) -> Exception:
    subject = f"{request.file.name} does not fail for {request.harnesses[0].configuration.label}"
    if failure := found.whole.attempt.failure:
        return MachineError(f"Cannot tell whether {request.file.name} fails: {failure.log.strip()}")
    notes = "".join(
        f"\n  {each.text}" for each in (*request.notes[0], *notes_on(found)) if found.outcome is not Outcome.PASS
    )
    how = "it compiles, and its results are right" if found.outcome is Outcome.PASS else "it compiles"
    return UserError(f"{subject}: {how}. There is nothing to reduce.{notes}")


def _replace(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
