"""Cases, and the ways in which they fail."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from ...generators.configuration.configuration import Configuration
from ...generators.graph.nodes import TensorType
from ...generators.graph.program import InputSet, Program, side_by_side
from ...generators.printers.source import ENTRY_POINT, Source
from ...oracles.contracts import Contract
from ...oracles.expectation import Expectation, expect
from ...oracles.reference import reference
from .outcomes import Outcome

Outputs = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Failure:
    """What a compiler or a device says in place of a result."""

    outcome: Outcome
    log: str
    lines: tuple[int, ...] = ()
    """The source lines that the diagnostics point at."""
    call: int = 0
    """Which call failed, if the program failed while it ran."""


@dataclass(frozen=True)
class Archive:
    """A file of weights, which a module loads when it starts."""

    scope: str
    path: Path
    format: str


class CannotRunError(Exception):
    """Why a function that compiles cannot be called."""


class AnyCase(ABC):
    """What the pipeline compiles, runs and judges: a graph, a user's source, or a stored source with its bounds."""

    configuration: Configuration
    input_sets: tuple[InputSet, ...]
    """Reading it may raise CannotRunError."""

    @property
    def written(self) -> Source | None:
        """Its source, unless that is printed from a graph."""
        return None

    @property
    def function(self) -> str:
        return ENTRY_POINT

    @property
    def archives(self) -> tuple[Archive, ...]:
        return ()

    @property
    def has_state(self) -> bool:
        """Whether one call can change what the next computes."""
        return False

    @property
    def is_fully_known(self) -> bool:
        """Whether the oracle knows every result."""
        return True

    @property
    def compared_with(self) -> str:
        """The target whose results stand in for the oracle's, if there is one."""
        return ""

    def excuse_for(self, failure: Failure) -> str:
        """Why a failure to run is not the compiler's fault, if it is not."""
        return ""

    @property
    @abstractmethod
    def op_names(self) -> Sequence[str]: ...

    @abstractmethod
    def with_inputs(self, inputs: InputSet) -> Self: ...

    @abstractmethod
    def result_types(self, inputs: InputSet) -> tuple[TensorType, ...]: ...

    @abstractmethod
    def reference(self, inputs: InputSet, outputs: Outputs | None) -> Outputs: ...

    @abstractmethod
    def allowed(self, inputs: InputSet, outputs: Outputs | None, contract: Contract) -> tuple[Expectation, ...]: ...


C = TypeVar("C", bound=AnyCase)


@dataclass(frozen=True, eq=False)
class Case(AnyCase):
    """A program with its inputs and configuration."""

    configuration: Configuration
    program: Program
    input_sets: tuple[InputSet, ...]

    @property
    def op_names(self) -> Sequence[str]:
        return self.program.op_names

    def with_inputs(self, inputs: InputSet) -> Self:
        return replace(self, input_sets=(inputs,))

    def result_types(self, inputs: InputSet) -> tuple[TensorType, ...]:
        sizes = self.program.sizes(inputs)
        return tuple(TensorType(value.type.sized(sizes), value.element) for value in self.program.results)

    def reference(self, inputs: InputSet, outputs: Outputs | None) -> Outputs:
        return tuple(reference(self.program, inputs, self.configuration.frontend))

    def allowed(self, inputs: InputSet, outputs: Outputs | None, contract: Contract) -> tuple[Expectation, ...]:
        return expect(self.program, inputs, contract)

    @property
    def inputs_fit(self) -> bool:
        """For a case that comes from a file."""
        values = self.program.inputs
        return bool(self.input_sets) and all(
            [(each.shape, each.dtype) for each in inputs]
            == [(each.type.sized(self.program.sizes(inputs)), each.element.dtype) for each in values]
            for inputs in self.input_sets
        )


def packed_inputs(cases: Sequence[AnyCase]) -> list[InputSet]:
    """The arguments of each call of a pack. A case with fewer input sets than the others repeats them."""
    calls = max(len(case.input_sets) for case in cases)
    return [
        tuple(array for case in cases for array in case.input_sets[call % len(case.input_sets)])
        for call in range(calls)
    ]


def joined(cases: list[Case]) -> Case:
    """A pack as one case. It prints as the pack did."""
    program = side_by_side([case.program for case in cases])
    return Case(cases[0].configuration, program, tuple(packed_inputs(cases)))
