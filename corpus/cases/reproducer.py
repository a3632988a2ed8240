"""A stored case. It is complete: it replays and exports whatever has changed in the generator since."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...generators.configuration.configuration import Configuration
from ...generators.formats import element_type_of
from ...generators.graph.nodes import TensorType
from ...generators.graph.program import InputSet, Program
from ...generators.printers.source import ENTRY_POINT, Source
from ...oracles.contracts import Contract
from ...oracles.expectation import Expectation
from .case import AnyCase, Case, Failure, Outputs
from .explanation import Cause, Impact
from .outcomes import Execution, Outcome

# Stored command lines use these names, relative to the folder of an export.
SOURCE_STEM = "repro"
SCRIPT_FILE = "repro.py"
MODULE_FILE = "repro.vmfb"
TUNING_FILE = "tuning.mlir"
PASS_FILE, ORDINARY_FILE = "pass.mlir", "ordinary.mlir"
# The archive to which a compile may move its weights.
PARAMETERS_SCOPE, PARAMETERS_FILE = "model", "repro.irpa"
PARAMETERS_ARGUMENT = f"--parameters={PARAMETERS_SCOPE}={PARAMETERS_FILE}"


@dataclass(frozen=True)
class ElementIndex:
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
class Runner:
    """One way to run the compiled module."""

    needs: str
    test: str
    """A shell command that succeeds where this way can work, given that its tool is on PATH."""
    command: tuple[str, ...]
    """Inputs and outputs follow it, as `file_arguments` spells them."""
    is_emulated: bool = False


@dataclass(frozen=True)
class Recipe:
    """How to make the failure happen by hand."""

    build: str
    compile_command: tuple[str, ...]
    runners: tuple[Runner, ...]
    """The best first. Empty if the case was not run."""
    cpu_seconds: float
    memory_bytes: int
    driver: str = ""
    """For a source that is a script: the Python that follows it, with `build()` and `run(*inputs)`."""
    experimental_flags: tuple[str, ...] = ()
    """Those of the case's flags that the compiler's makers warn against."""

    @property
    def flags(self) -> list[str]:
        return [each for each in self.compile_command if each.startswith("--")]

    def with_parameters(self) -> "Recipe":
        """For a module that loads its weights from the archive that the compile has written."""
        runners = (replace(runner, command=(*runner.command, PARAMETERS_ARGUMENT)) for runner in self.runners)
        return replace(self, runners=tuple(runners))


@dataclass(frozen=True, eq=False)
class Answer:
    """What one configuration made of the same program and inputs."""

    label: str
    execution: Execution
    outcome: Outcome
    value: np.ndarray | None
    """At the witness element, if there is one and the program ran."""


@dataclass(frozen=True)
class Blame:
    op: str
    lines: tuple[int, ...]
    """Of the source, from 1."""
    is_certain: bool
    """False if the bug hides when the values before the last are returned too."""


@dataclass(frozen=True)
class Probe:
    """What became of the case with one thing changed."""

    aspect: str
    """`type`, or `without flag`."""
    name: str
    result: str
    """`same`, `different` or `passes`."""
    outcome: Outcome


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
    wrong: ElementIndex | None = None
    """The element that witnesses a wrong result."""
    listing: str = ""
    """The instructions that the emulator ran."""
    answers: tuple[Answer, ...] = ()
    """Of every configuration in the campaign, this one first, if there were several."""
    python: str = ""
    """For a torch program, the script that prints `source`."""
    blame: Blame | None = None
    probes: tuple[Probe, ...] = ()
    function: str = ENTRY_POINT
    source_ops: tuple[str, ...] = ()
    """The names of the ops of a source that has no graph."""
    binary: bytes = b""
    """The file that the compiler read, if `source` only shows it."""
    compared_with: str = ""
    """If no oracle backs it, the target whose results are its reference."""
    compile_log: str = ""
    """Of a compile that printed an error and yet succeeded."""
    cause: Cause | None = None
    impact: Impact | None = None

    @property
    def case(self) -> Case:
        assert self.program is not None
        return Case(self.configuration, self.program, (self.inputs,))

    def case_for(self, configuration: Configuration) -> AnyCase:
        """To run it again. Without a graph, the bounds that were stored with it judge it."""
        own = (self.inputs,)
        return Case(configuration, self.program, own) if self.program else _StoredSource(configuration, own, self)

    @property
    def identity(self) -> str:
        """That of its cause, if experiments have found one."""
        return self.cause.identity if self.cause else ""

    @property
    def experimental_flags(self) -> list[str]:
        """Those that it has, unless it was seen to fail without them."""
        idle = {probe.name for probe in self.probes if (probe.aspect, probe.result) == ("without flag", "same")}
        return [flag for flag in self.recipe.experimental_flags if flag not in idle]

    @property
    def failure(self) -> Failure | None:
        return None if self.wrong else Failure(self.outcome, self.log)

    @property
    def ops(self) -> list[str]:
        return self.program.op_names if self.program else list(self.source_ops)


@dataclass(frozen=True, eq=False)
class _StoredSource(AnyCase):
    configuration: Configuration
    input_sets: tuple[InputSet, ...]
    stored: Reproducer

    @property
    def written(self) -> Source:
        return Source(self.stored.source, self.stored.suffix)

    @property
    def function(self) -> str:
        return self.stored.function

    @property
    def op_names(self) -> Sequence[str]:
        return self.stored.source_ops

    def with_inputs(self, inputs: InputSet) -> Self:
        return replace(self, input_sets=(inputs,))

    def result_types(self, inputs: InputSet) -> tuple[TensorType, ...]:
        return tuple(TensorType(array.shape, element_type_of(array)) for array in self.reference(inputs, None))

    def reference(self, inputs: InputSet, outputs: Outputs | None) -> Outputs:
        return tuple(result.reference for result in self.stored.results)

    def allowed(self, inputs: InputSet, outputs: Outputs | None, contract: Contract) -> tuple[Expectation, ...]:
        return tuple(result.expected for result in self.stored.results)


def file_arguments(inputs: InputSet, results: int) -> list[str]:
    """The arguments of `iree-run-module` that read input_N.bin and write output_N.bin."""
    types = (TensorType(array.shape, element_type_of(array).carrier) for array in inputs)
    return [
        *(f"--input={tensor}=@input_{position}.bin" for position, tensor in enumerate(types)),
        *(f"--output=@output_{position}.bin" for position in range(results)),
    ]
