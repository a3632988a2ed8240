"""Everything besides the program that decides what a compile produces."""

from dataclasses import dataclass
from enum import StrEnum

from .targets import Target

SMALL_FLOAT_EMULATION = "--iree-llvmgpu-enable-small-float-emulation"


class Frontend(StrEnum):
    """How a program is written. That also decides what some of its ops mean."""

    LINALG = "linalg"
    TORCH = "torch"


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

    def has_flag(self, name: str) -> bool:
        """Whether a boolean flag is on."""
        return not {name, f"{name}=true", f"{name}=1"}.isdisjoint(self.flags)

    @property
    def refused_formats(self) -> tuple[str, ...]:
        return () if self.has_flag(SMALL_FLOAT_EMULATION) else self.target.refused_formats

    @property
    def label(self) -> str:
        """Such as `aarch64 (sve2)`."""
        variant = next((each.name for each in self.target.variants if each.features == self.features), "")
        return f"{self.target.name} ({variant})" if variant else self.target.name
