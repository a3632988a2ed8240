"""The target table."""

from dataclasses import dataclass
from enum import StrEnum

from .errors import unknown_name


class Family(StrEnum):
    """Targets of one family share a code generator, and so most of their bugs."""

    CPU = "cpu"
    ROCM = "rocm"
    CUDA = "cuda"


@dataclass(frozen=True)
class Target:
    name: str
    family: Family
    chip: str
    """The processor, as LLVM names it."""
    architecture: str | None = None
    """A CPU's instruction set. None is this machine's."""


TARGETS = {
    target.name: target
    for target in (
        Target("llvm-cpu", Family.CPU, "host"),
        Target("x86-64", Family.CPU, "x86-64", "x86_64"),
        Target("sapphirerapids", Family.CPU, "sapphirerapids", "x86_64"),
        Target("aarch64", Family.CPU, "generic", "aarch64"),
        *(Target(chip, Family.ROCM, chip) for chip in ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")),
        *(Target(chip, Family.CUDA, chip) for chip in ("sm_80", "sm_89")),
    )
}


def target_named(name: str) -> Target:
    try:
        return TARGETS[name.strip().lower()]
    except KeyError:
        raise unknown_name("target", name, TARGETS) from None
