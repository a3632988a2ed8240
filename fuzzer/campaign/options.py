"""What a campaign is asked to do."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from ...corpus.kept import Kept
from ...generators.building import weights
from ...generators.building.mutations import belongs_to
from ...generators.building.space import ProgramSpace, Size
from ...generators.building.variants import affordable, within
from ...generators.configuration.configuration import Configuration, Frontend
from ...generators.errors import UserError
from ...generators.graph.program import Program
from ...generators.graph.serialisation import Json
from ..compilers.table import profile_of
from ..execution.harness import Harness


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class CatalogueUse(StrEnum):
    NONE = "none"
    AS_NEEDED = "as needed"
    """An entry is confirmed when a case first needs it."""
    WHOLE = "whole"
    """Every entry is confirmed before the first program."""


@dataclass(frozen=True)
class Options:
    seed: int
    space: ProgramSpace = field(default_factory=ProgramSpace)
    seconds: float | None = None
    cases: int | None = None
    """With neither this nor `seconds`, the campaign runs until it is stopped."""
    jobs: int = field(default_factory=usable_cores)
    pack_size: int | None = None
    """None lets the rate of failures decide."""
    reduce: bool = True
    steer: bool = True
    save_cases: Path | None = None
    frontends: tuple[Frontend, ...] = (Frontend.LINALG,)
    vary_flags: bool = True
    unknown_flags: frozenset[str] = frozenset()
    """Varied flags that the compiler under test lacks."""
    catalogue: CatalogueUse = CatalogueUse.NONE
    size: Size = Size.SMALL
    guide: bool = True
    """Whether coverage chooses the programs, if it is measured."""
    seeds: bool = True
    """Whether a guided campaign starts from the seeds that come with lpfuzz."""
    explain: bool = False
    kernels: tuple[Program, ...] = ()
    """Of a user's model. With any, every program is a variant of one."""

    def by_size(self, configuration: Configuration) -> list["Options"]:
        """One for each size that its programs have, the small first."""
        has_kernels = bool(self.space_for(configuration).kernel_groups)
        if self.size is Size.KERNEL and not has_kernels:
            language = self.space_for(configuration).language
            if not language.has_kernels:
                raise UserError(f"{language.name} has no programs of kernel size. Give --size small.")
            raise UserError(f"--size kernel needs one of these op groups: {', '.join(weights.KERNELS)}.")
        wanted = {False: self.size is not Size.KERNEL, True: self.size is not Size.SMALL and has_kernels}
        return [replace(self, space=replace(self.space, is_kernel=each)) for each in wanted if wanted[each]]

    def space_for(self, configuration: Configuration) -> ProgramSpace:
        return replace(self.space, language=profile_of(configuration).language(configuration.frontend))

    def admits(self, case: Kept, base: Configuration) -> bool:
        """Whether it keeps to the size, front ends, ops and types that were asked for."""
        frontend, space = case.configuration.frontend, self.space
        is_alike = (
            case.is_kernel == space.is_kernel and frontend in self.frontends and {*case.groups} <= {*space.groups}
        )
        return is_alike and belongs_to(self.space_for(replace(base, frontend=frontend)), case.program)

    def around(self, kernels: Sequence[Program]) -> "Options":
        """They are written in linalg, as IREE's dispatches are."""
        fitted = (within(self.space, kernel) for kernel in filter(None, map(affordable, kernels)))
        if not (own := tuple(dict.fromkeys(filter(None, fitted)))):
            raise UserError(
                "None of the model's dispatches can be written in these types, at a size that is quick to run."
            )
        return replace(self, kernels=own, size=Size.KERNEL, frontends=(Frontend.LINALG,), guide=False)

    def fitted_to(self, harness: Harness, *others: Harness) -> "Options":
        """Without the flags, types and ops that this build of the compiler does not know, on any of the targets."""
        compiler, configuration = harness.compiler, replace(harness.configuration, frontend=self.frontends[0])
        flags = [flag for row in compiler.profile.variations for flag in (*row.needs, *row.flags)]
        unknown = frozenset() if compiler.knows_every_op else compiler.unknown_flags(flags)
        space = self.space_for(configuration)
        for target in (each.configuration.target for each in (harness, *others)):
            lacking = compiler.profile.unsupported_formats.get(target.name, ())
            if not (formats := tuple(each for each in space.formats if each not in lacking)):
                raise UserError(f"{compiler.profile.title} has none of these types on {target.name}.")
            space = replace(space, formats=formats)
        space = compiler.known_space(space, configuration)
        return replace(self, space=space, unknown_flags=unknown)

    def to_json(self) -> Json:
        return {
            "dtypes": [each.name for each in self.space.formats],
            "ops": list(self.space.groups),
            **{name: getattr(self, name) for name in ("seconds", "cases", "jobs", "pack_size", "reduce", "steer")},
            "frontends": list(self.frontends),
            "vary_flags": self.vary_flags,
            "size": self.size,
            "catalogue": self.catalogue,
        }
