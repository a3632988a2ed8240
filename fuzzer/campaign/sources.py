"""Where a unit of fuzzing gets its programs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ...generators.building.inputs import generate_inputs
from ...generators.building.kernels.inputs import generate_kernel_inputs
from ...generators.building.mutations import mutant
from ...generators.building.novelty import NoveltyScore, alternatives, candidates
from ...generators.building.payoffs import Payoffs
from ...generators.building.space import ProgramSpace
from ...generators.building.variants import variant
from ...generators.choices import SeededChoices
from ...generators.configuration.configuration import Configuration
from ...generators.configuration.tuning import Tuning
from ...generators.graph.program import InputSet, Program

# Building one takes a few milliseconds, and compiling it a hundred times as long.
_BUILT, _MUTANTS = 12, 6


class ProgramSource(Protocol):
    """It travels to the workers, so it is plain data. The same index always gives the same programs."""

    @property
    def space(self) -> ProgramSpace:
        """The language and the types that its programs keep to."""
        ...

    @property
    def seed(self) -> int: ...

    def candidates(self, index: int) -> Sequence[Program]:
        """The best first. The next is only used if steering leaves nothing of the one before."""
        ...

    def inputs(self, program: Program, index: int) -> tuple[InputSet, ...]: ...


@dataclass(frozen=True)
class Batch:
    """Some programs, which go to every target."""

    configurations: Sequence[Configuration]
    source: ProgramSource
    wish: Tuning | None = None
    draws_tunings: bool = True


@dataclass(frozen=True, eq=False)
class BuiltPrograms:
    """Those of the builder."""

    space: ProgramSpace
    seed: int
    novelty: NoveltyScore | None = None

    def candidates(self, index: int) -> Sequence[Program]:
        return candidates(self.space, self.seed, index, self.novelty)

    def inputs(self, program: Program, index: int) -> tuple[InputSet, ...]:
        return generate_inputs(program, self.seed, index)


@dataclass(frozen=True, eq=False)
class BuiltKernels:
    """Those of kernel size."""

    space: ProgramSpace
    seed: int

    def candidates(self, index: int) -> Sequence[Program]:
        return alternatives(self.space, self.seed, index)

    def inputs(self, program: Program, index: int) -> tuple[InputSet, ...]:
        return generate_kernel_inputs(program, self.seed, index)


def built_for(space: ProgramSpace, seed: int, novelty: NoveltyScore | None = None) -> BuiltPrograms | BuiltKernels:
    return BuiltKernels(space, seed) if space.is_kernel else BuiltPrograms(space, seed, novelty)


@dataclass(frozen=True, eq=False)
class _InPlaceOfBuilt:
    """Other programs, with the inputs that built ones would get."""

    built: BuiltPrograms | BuiltKernels

    @property
    def space(self) -> ProgramSpace:
        return self.built.space

    @property
    def seed(self) -> int:
        return self.built.seed

    def inputs(self, program: Program, index: int) -> tuple[InputSet, ...]:
        return self.built.inputs(program, index)


@dataclass(frozen=True, eq=False)
class Replayed(_InPlaceOfBuilt):
    program: Program

    def candidates(self, index: int) -> Sequence[Program]:
        return [self.program]


@dataclass(frozen=True, eq=False)
class Variants(_InPlaceOfBuilt):
    """Of the kernels of a user's model."""

    kernels: Sequence[Program]

    def candidates(self, index: int) -> Sequence[Program]:
        choices = SeededChoices("variants", self.seed, index)
        return [variant(choices, self.space, self.kernels) for _ in range(_MUTANTS)]


@dataclass(frozen=True, eq=False)
class GuidedPrograms(_InPlaceOfBuilt):
    """Built programs and mutants of kept ones, by what their features have lately earned."""

    configuration: Configuration
    payoffs: Payoffs
    parents: Sequence[Program] = ()
    partners: Sequence[Program] = ()
    only_mutants: bool = False

    def candidates(self, index: int) -> Sequence[Program]:
        choices, is_packed = SeededChoices("mutants", self.seed, index), not self.space.is_kernel
        parents = [choices.one_of(self.parents) for _ in range(_MUTANTS)] if self.parents else []
        programs = list(filter(None, (mutant(choices, self.space, parent, self.partners) for parent in parents)))
        if not (programs and self.only_mutants):
            programs += alternatives(self.space, self.seed, index, _BUILT)
        return sorted(programs, key=lambda program: -self.payoffs.worth(program, self.configuration, is_packed))
