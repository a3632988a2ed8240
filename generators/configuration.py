"""Everything besides the program that decides what a compile produces."""

from dataclasses import dataclass

from .targets import Target


@dataclass(frozen=True)
class Configuration:
    target: Target
    compiler: str = "iree"
    version: str = ""
    frontend: str = "linalg"
    features: tuple[str, ...] = ()
    """CPU features beyond those of the target's chip."""
    flags: tuple[str, ...] = ()
    """Compiler flags beyond those that select the target."""
    strict: bool = False
    """Whether results are judged without the freedoms to skip a rounding or flush a value."""
