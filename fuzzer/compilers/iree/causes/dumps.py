"""The IR after each pass that changes it."""

import difflib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .....corpus.cases.explanation import PipelineStage
from ...experiments import Inquest
from .tool import Tool

# The last of IREE's phases in each stage. What comes after them makes the host's code.
LAST_PHASES = {
    PipelineStage.INPUT: "abi",
    PipelineStage.GLOBAL: "global-optimization",
    PipelineStage.DISPATCH: "flow",
    PipelineStage.STREAM: "stream",
    PipelineStage.CODEGEN: "executable-targets",
}
ONE_THREAD = "--mlir-disable-threading"
_AFTER_EACH_CHANGE = (ONE_THREAD, "--mlir-print-ir-after-all", "--mlir-print-ir-after-change")
_WHOLE = ("--mlir-print-ir-module-scope", "--mlir-print-local-scope", "--mlir-elide-elementsattrs-if-larger=4096")
# Releases put the pass's argument in brackets, or after a colon.
_HEADING = re.compile(r"^// -----// IR Dump After (.*?)(?:: | \()([\w-]+).*\n", re.M)
_NAMES = re.compile(r"%[\w#]+")
_PLUMBING = re.compile(r"\.constant|hal\.|assume|_cast |(insert|extract)value|poison|getelementptr|return|^[{}]")
_LINES_SHOWN, _LINE_LENGTH = 12, 160


@dataclass(frozen=True)
class Dump:
    pass_name: str
    """As on the command line."""
    pass_class: str
    stage: PipelineStage
    generic: str
    """The whole module, in the generic form."""
    position: int


def whole_log(compiler: Tool, inquest: Inquest, *flags: str) -> str:
    """An ordinary compile keeps only both ends of its log."""
    with tempfile.NamedTemporaryFile(prefix="lpfuzz-") as log:
        redirected = compiler.started_by(
            "sh", "-c", 'exec "$@" 2>"$0"', log.name, *(compiler.launcher or [str(compiler.executable)])
        )
        redirected.invoke(inquest.case.source, inquest.configuration, inquest.limits, *flags)
        return Path(log.name).read_text("utf-8", errors="replace")


def dumps_of(compiler: Tool, inquest: Inquest) -> list[Dump]:
    def count_until(phase: str) -> int:
        flags = (*_AFTER_EACH_CHANGE, "--mlir-print-skip-regions", f"--compile-to={phase}")
        return len(_HEADING.findall(whole_log(compiler, inquest, *flags)))

    ends = {stage: count_until(phase) for stage, phase in LAST_PHASES.items()}
    _, *parts = _HEADING.split(whole_log(compiler, inquest, *_AFTER_EACH_CHANGE, *_WHOLE, "--mlir-print-op-generic"))
    dumps: list[Dump] = []
    for position, (pass_class, name, text) in enumerate(zip(parts[::3], parts[1::3], parts[2::3], strict=True)):
        # A pass that only runs others shows what the last of them left.
        if not dumps or dumps[-1].generic != text:
            stage = next((stage for stage, end in ends.items() if position < end), PipelineStage.HOST)
            dumps.append(Dump(name, pass_class, stage, text, position))
    return dumps


def texts_of(compiler: Tool, inquest: Inquest) -> list[str]:
    """The source, and then the dump at each position, as people read them."""
    return [inquest.case.source, *_HEADING.split(whole_log(compiler, inquest, *_AFTER_EACH_CHANGE, *_WHOLE))[3::3]]


def change_by(dump: Dump, texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """The lines that its pass took out, and those that it put in."""
    before, after = ([line.strip() for line in text.splitlines()] for text in texts[dump.position : dump.position + 2])
    # Values are numbered anew after each pass.
    old, new = ([_NAMES.sub("%", line) for line in lines] for lines in (before, after))
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    changes = [change for change in matcher.get_opcodes() if change[0] != "equal"]
    return (
        [line for _, start, stop, _, _ in changes for line in before[start:stop]],
        [line for _, _, _, start, stop in changes for line in after[start:stop]],
    )


def shortened(lines: list[str]) -> str:
    if len(lines) > _LINES_SHOWN:
        lines = [line for line in lines if not _PLUMBING.search(line)]
    shown = [line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]} ..." for line in lines[-_LINES_SHOWN:]]
    left_out = len(lines) - len(shown)
    return "\n".join([f"// The last {len(shown)} of {len(lines)} lines"] * bool(left_out) + shown)
