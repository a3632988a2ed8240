"""A stored case. It is complete: it replays and exports whatever has changed in the generator since."""

from dataclasses import dataclass

import numpy as np

from ..generators.configuration import Configuration
from ..generators.program import InputSet, Program
from ..oracles.expectation import Expectation
from .case import Case, Failure
from .outcomes import Execution, Outcome

# Stored command lines use these names, relative to the folder of an export.
SOURCE_STEM = "repro"
MODULE_FILE = "repro.vmfb"


@dataclass(frozen=True)
class Spot:
    """One element of one result."""

    result: int
    index: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Result:
    """What one result of the program should be, and what it was."""

    reference: np.ndarray
    expected: Expectation
    actual: np.ndarray | None


@dataclass(frozen=True)
class Recipe:
    """How to make the failure happen by hand."""

    build: str
    compile_command: tuple[str, ...]
    run_command: tuple[str, ...]
    """Empty if the case was not run."""
    cpu_seconds: float
    memory_bytes: int


@dataclass(frozen=True, eq=False)
class Reproducer:
    configuration: Configuration
    program: Program | None
    """None for a user's source that has no graph."""
    source: str
    suffix: str
    inputs: InputSet
    outcome: Outcome
    log: str
    execution: Execution
    recipe: Recipe
    results: tuple[Result, ...] = ()
    wrong: Spot | None = None
    """The element that witnesses a wrong result."""

    @property
    def case(self) -> Case:
        assert self.program is not None
        return Case(self.configuration, self.program, (self.inputs,))

    @property
    def failure(self) -> Failure | None:
        return None if self.wrong else Failure(self.outcome, self.log)

    @property
    def ops(self) -> list[str]:
        return self.program.op_names if self.program else []
