"""The target table."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from ..errors import UserError, unknown_name


class Family(StrEnum):
    """Targets of one family share a code generator, and so most of their bugs."""

    CPU = "cpu"
    ROCM = "rocm"
    CUDA = "cuda"


@dataclass(frozen=True)
class Variant:
    """One of the ways in which a campaign compiles for a target."""

    name: str = ""
    features: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    name: str
    family: Family
    chip: str
    """The processor, as LLVM names it."""
    architecture: str | None = None
    """A CPU's instruction set. None is this machine's."""
    variants: tuple[Variant, ...] = (Variant(),)
    is_emulated_gpu: bool = False
    lacks_formats: tuple[str, ...] = ()
    """The fp8 types that the chip cannot convert."""


_OCP, _FNUZ = ("f8E4M3FN", "f8E5M2"), ("f8E4M3FNUZ", "f8E5M2FNUZ")
_LACKING = {"gfx90a": _OCP + _FNUZ, "gfx942": _OCP, "gfx950": _FNUZ, "gfx1100": _OCP + _FNUZ, "gfx1201": _FNUZ}
_AARCH64_VARIANTS = (
    Variant("generic"),
    Variant("fp16", ("+fullfp16",)),
    Variant("bf16+i8mm", ("+fullfp16", "+fp16fml", "+bf16", "+dotprod", "+i8mm")),
    Variant("sve2", ("+sve2",)),
)


TARGETS = {
    target.name: target
    for target in (
        Target("llvm-cpu", Family.CPU, "host"),
        Target("x86-64", Family.CPU, "x86-64", "x86_64"),
        Target("sapphirerapids", Family.CPU, "sapphirerapids", "x86_64"),
        Target("aarch64", Family.CPU, "generic", "aarch64", _AARCH64_VARIANTS),
        *(
            Target(chip, Family.ROCM, chip, is_emulated_gpu=True, lacks_formats=lacking)
            for chip, lacking in _LACKING.items()
        ),
        *(Target(chip, Family.CUDA, chip) for chip in ("sm_80", "sm_89", "sm_90")),
    )
}


# A user's command line chooses what it compiles for, and does not tell us.
OF_A_COMMAND = Target("command", Family.CPU, "")


def target_named(name: str) -> Target:
    try:
        return {**TARGETS, OF_A_COMMAND.name: OF_A_COMMAND}[name.strip().lower()]
    except KeyError:
        raise unknown_name("target", name, TARGETS) from None


def targets_named(given: Sequence[str]) -> list[Target]:
    targets = list(dict.fromkeys(target_named(name) for names in given for name in names.split(",")))
    if OF_A_COMMAND in targets:
        raise UserError("`command` is no target. To test a command line, give --command.")
    return targets
