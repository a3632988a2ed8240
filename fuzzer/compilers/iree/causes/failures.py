"""The pass in which a compile fails, and a reproducer for that pass alone."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from .....corpus.cases.explanation import Cause, PipelineStage
from .....corpus.cases.outcomes import OVER_A_CAP
from .....corpus.cases.reproducer import PASS_FILE, TUNING_FILE
from .....corpus.signatures.diagnostics import symptom_of
from .....corpus.signatures.failures import identity_of_failure
from .....corpus.signatures.symptom import Slack
from .....generators.configuration.flags import flag_name
from ....processes.limits import run_limited
from ...exit_status import failure_of
from ...experiments import Inquest
from ..backtraces import with_named_frames
from .dumps import LAST_PHASES, ONE_THREAD, whole_log
from .tool import Tool

_PIPELINE = re.compile(r'pipeline: "(?:[\w.]+\()*([\w-]+)')
_LOCATIONS = re.compile(r'^#loc\d* = .*\n| loc\((?:#loc\d*|unknown|"[^"]*":\d+:\d+)\)', re.M)
_EVENT = re.compile(r"^// -----// IR Dump (Before|After) .*?(?:: | \()([\w-]+)", re.M)
_SERIALISES, _RUNS_OTHERS = "serialize", "adaptor"


def cause_of_failure(compiler: Tool, inquest: Inquest) -> Cause:
    if inquest.case.outcome in OVER_A_CAP:
        return _cause_of_excess(compiler, inquest)
    cause = _by_reproducer(compiler, inquest)
    return replace(cause, identity=identity_of_failure(inquest.case, cause.pass_name) if cause.pass_name else "")


def _by_reproducer(compiler: Tool, inquest: Inquest) -> Cause:
    with tempfile.TemporaryDirectory(prefix="lpfuzz-") as name:
        file = Path(name, PASS_FILE)
        asking = (ONE_THREAD, f"--mlir-pass-pipeline-crash-reproducer={file}", "--mlir-pass-pipeline-local-reproducer")
        compiler.invoke(inquest.case.source, inquest.configuration, inquest.limits, *asking)
        written = file.read_text("utf-8", errors="replace") if file.exists() else ""
    if (found := _PIPELINE.search(written)) is None or _RUNS_OTHERS in found[1]:
        name = _running_at_end(compiler, inquest)
        evidence = "MLIR's reproducer names no single pass." + f" `{name}` is running at the end." * bool(name)
        return Cause(_stage_of(compiler, inquest, name or ""), name, evidence)
    pass_name, stage = found[1], _stage_of(compiler, inquest, found[1])
    for text in dict.fromkeys((_LOCATIONS.sub("", written), written)):
        for flags in dict.fromkeys(((), _flags_for_opt(compiler, inquest))):
            if _fails_alike(compiler, inquest, text, flags):
                run = f"// RUN: {shlex.join(('iree-opt', '--run-reproducer', *flags))} %s\n"
                evidence = (
                    f"`iree-opt` fails in the same way with `{pass_name}` alone, on the IR that the pass is given."
                )
                return Cause(stage, pass_name, evidence, run + text)
    evidence = (
        f"The compile fails while `{pass_name}` runs. With that pass alone, `iree-opt` does not fail in that way."
    )
    return Cause(stage, pass_name, evidence)


def _cause_of_excess(compiler: Tool, inquest: Inquest) -> Cause:
    if (name := _running_at_end(compiler, inquest)) is None:
        return Cause(None, None, "No pass is running when the compile reaches its limit.")
    evidence = f"`{name}` is running when the compile reaches its limit. An earlier pass may have made that work."
    return Cause(PipelineStage.LLVM if _SERIALISES in name else None, name, evidence)


def _running_at_end(compiler: Tool, inquest: Inquest) -> str | None:
    asking = (ONE_THREAD, "--mlir-print-ir-before-all", "--mlir-print-ir-after-all", "--mlir-print-skip-regions")
    return next(
        (name for event, name in _EVENT.findall(whole_log(compiler, inquest, *asking))[-1:] if event == "Before"), None
    )


def _stage_of(compiler: Tool, inquest: Inquest, pass_name: str) -> PipelineStage:
    """The first that does not get to its end."""
    if _SERIALISES in pass_name:
        return PipelineStage.LLVM
    for stage, phase in LAST_PHASES.items():
        stop = (ONE_THREAD, f"--compile-to={phase}")
        if compiler.invoke(inquest.case.source, inquest.configuration, inquest.limits, *stop)[0].status:
            return stage
    return PipelineStage.HOST


def _fails_alike(compiler: Tool, inquest: Inquest, text: str, flags: Sequence[str]) -> bool:
    tool, own = compiler.executable.with_name("iree-opt"), inquest.case.failure
    if own is None or not tool.exists():
        return False
    with tempfile.TemporaryDirectory(prefix="lpfuzz-") as name:
        Path(name, PASS_FILE).write_text(text, "utf-8")
        if tuning := inquest.configuration.tuning:
            Path(name, TUNING_FILE).write_text(tuning.text, "utf-8")
        command = [str(tool), "--run-reproducer", PASS_FILE, *flags, "--mlir-print-ir-after-failure", "-o", "/dev/null"]
        finished = run_limited(command, Path(name), inquest.limits, {"LLVM_DISABLE_SYMBOLIZATION": "1"})
    if not finished.status:
        return False
    failure = failure_of(replace(finished, output=with_named_frames(finished.output, tool)), inquest.limits, ())
    return symptom_of(failure).matches(symptom_of(own), Slack.PASS)


def _flags_for_opt(compiler: Tool, inquest: Inquest) -> tuple[str, ...]:
    """Some passes read flags, which a reproducer does not record."""
    known = _flags_of(compiler.executable.with_name("iree-opt"))
    return tuple(word for word in compiler.command(inquest.configuration) if flag_name(word) in known)


@cache
def _flags_of(tool: Path) -> frozenset[str]:
    listed = (
        subprocess.run([tool, "--help-hidden"], capture_output=True, text=True, check=False) if tool.exists() else None
    )
    return frozenset(re.findall(r"^  (--iree-[\w-]+)", listed.stdout if listed else "", re.M))
