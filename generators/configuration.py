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

    @property
    def label(self) -> str:
        """Such as `aarch64 (sve2)`."""
        variant = next((each.name for each in self.target.variants if each.features == self.features), "")
        return f"{self.target.name} ({variant})" if variant else self.target.name
