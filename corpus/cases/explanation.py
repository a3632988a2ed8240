"""Where in the compiler a bug is, and how much it matters. Experiments find both."""

from dataclasses import dataclass
from enum import StrEnum


class PipelineStage(StrEnum):
    """In the order in which they run."""

    INPUT = "input conversion"
    GLOBAL = "global optimisation"
    DISPATCH = "dispatch creation"
    STREAM = "stream"
    CODEGEN = "code generation"
    LLVM = "LLVM"
    HOST = "host code"


@dataclass(frozen=True)
class Cause:
    stage: PipelineStage | None
    pass_name: str | None
    """As on the command line."""
    evidence: str
    """What the experiments showed, also where they name nothing."""
    reproducer: str | None = None
    """For `iree-opt --run-reproducer`."""
    before: str = ""
    """The lines of IR that the pass took out."""
    after: str = ""
    instructions: str = ""
    """Those of an AMD GPU that computed the wrong element and stored it."""
    identity: str = ""
    """Findings with the same one have one cause. Empty if the experiments are not enough to say so."""
    is_cut_short: bool = False

    def __str__(self) -> str:
        return (
            f"{self.pass_name} ({self.stage})"
            if self.pass_name and self.stage
            else self.pass_name or self.stage or "unknown"
        )


class Rank(StrEnum):
    """The worst first."""

    SILENT = "silent"
    BLOCKS = "blocks"
    CORNER = "corner"
    MISSING = "missing"


RANK_MEANINGS = {
    Rank.SILENT: "wrong on ordinary inputs",
    Rank.BLOCKS: "an ordinary program does not compile or run",
    Rank.CORNER: "needs special values, shapes or flags",
    Rank.MISSING: "not implemented",
}


@dataclass(frozen=True)
class Impact:
    rank: Rank
    effect: str
    """What the case does at ordinary sizes, on ordinary values and with default flags."""
    source: str = ""
    """That program, if it fails."""
    harm: float = 0
    """For a silent bug: the root mean square of the errors, each as a share of a typical result and at most 1."""


# What has not been ranked may be anything, so it comes before what is known to matter little.
RANK_ORDER = (Rank.SILENT, Rank.BLOCKS, None, Rank.CORNER, Rank.MISSING)
