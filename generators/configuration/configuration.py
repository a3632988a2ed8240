"""A compiler and its version, a front end, a target and flags."""

from dataclasses import dataclass
from enum import StrEnum

from .targets import Target
from .tuning import Tuning


class Frontend(StrEnum):
    """How a program is written. That also decides what some of its ops mean."""

    LINALG = "linalg"
    TORCH = "torch"
    FLYDSL = "flydsl"
    ONNX = "onnx"
    TRITON = "triton"


@dataclass(frozen=True)
class Configuration:
    target: Target
    compiler: str = "iree"
    version: str = ""
    frontend: Frontend = Frontend.LINALG
    features: tuple[str, ...] = ()
    """CPU features beyond those of the target's chip."""
    flags: tuple[str, ...] = ()
    """Compiler flags beyond those that select the target."""
    strict: bool = False
    """Whether results are judged without the freedoms to skip a rounding or flush a value."""
    tool: str = ""
    """The user's own program, such as `mlir-opt`, if the compiler only stands for that."""
    tuning: Tuning | None = None

    def has_flag(self, name: str) -> bool:
        """Whether a boolean flag is on."""
        return not {name, f"{name}=true", f"{name}=1"}.isdisjoint(self.flags)

    @property
    def tuned_pipeline(self) -> str:
        """Empty without a tuning."""
        return self.tuning.pipeline if self.tuning else ""

    @property
    def owner(self) -> str:
        """Whose bugs these are. Findings of two owners are never one."""
        return f"{self.compiler} {self.tool}".strip()

    @property
    def label(self) -> str:
        """Such as `aarch64 (sve2)`."""
        variant = next((each.name for each in self.target.variants if each.features == self.features), "")
        return f"{self.target.name} ({variant})" if variant else self.target.name
