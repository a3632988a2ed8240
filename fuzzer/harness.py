"""Takes cases through printer, compiler and device, many at a time."""

import itertools
from dataclasses import dataclass, field, replace

from ..corpus.case import Case, Failure, joined, packed_inputs
from ..corpus.outcomes import Execution, Outcome
from ..generators.configuration import Configuration
from ..generators.graph import TensorType
from ..generators.printers.mlir import print_mlir
from ..generators.printers.source import Origin, Printer
from .compilers.compiler import Compiler
from .devices.device import Call, Device, Outputs
from .limits import Limits

# A pack's time limit grows by this much for each program after the first.
_SECONDS_PER_PROGRAM = 0.5


@dataclass(frozen=True, eq=False)
class Attempt:
    """What became of a case, before any verdict on its outputs."""

    case: Case
    compiled: bool
    failure: Failure | None = None
    outputs: tuple[Outputs, ...] | None = None
    """One for each input set, if it ran."""
    blamed: tuple[int, ...] = ()
    """The ids of the values that the diagnostics point at."""
    pack: tuple[Case, ...] = ()
    """The cases that it was compiled with, itself included."""


@dataclass(frozen=True)
class Harness:
    """Everything that one configuration's cases go through."""

    configuration: Configuration
    compiler: Compiler
    device: Device | None
    limits: Limits = field(default_factory=Limits)
    printer: Printer = print_mlir

    @property
    def execution(self) -> Execution:
        return self.device.execution if self.device else Execution.COMPILED

    def alone(self, case: Case) -> Attempt:
        return self._together([case])[0][0]

    def packed(self, cases: list[Case]) -> tuple[list[Attempt], list[Attempt]]:
        """An attempt for each case, in order, and the failures that need several cases together."""
        if not cases:
            return [], []
        attempts, culprit = self._together(cases)
        failure = attempts[0].failure
        if failure is None or len(cases) == 1:
            return attempts, []
        if culprit is not None and (verdict := self.alone(cases[culprit])).failure:
            others, joint = self.packed(cases[:culprit] + cases[culprit + 1 :])
            return [*others[:culprit], verdict, *others[culprit:]], joint
        half = len(cases) // 2
        (first, first_joint), (second, second_joint) = self.packed(cases[:half]), self.packed(cases[half:])
        parts, joint = first + second, first_joint + second_joint
        # Time and memory add up, so a pack can exceed a limit with nothing wrong.
        innocent = failure.outcome in (Outcome.TIMEOUT, Outcome.MEMORY, Outcome.UNCHECKED)
        if not innocent and not joint and not any(each.failure for each in parts):
            joint = [Attempt(joined(cases), attempts[0].compiled, failure)]
        return parts, joint

    def _together(self, cases: list[Case]) -> tuple[list[Attempt], int | None]:
        """One compile and one run. Also the position of the case that a diagnostic points at."""
        configuration = cases[0].configuration
        limits = replace(self.limits, cpu_seconds=self.limits.cpu_seconds + _SECONDS_PER_PROGRAM * (len(cases) - 1))
        source = self.printer([case.program for case in cases])
        artifact = self.compiler.compile(source, configuration, limits)
        if isinstance(artifact, Failure):
            origins: list[Origin] = [source.origins[line] for line in artifact.lines if line in source.origins]
            blamed = tuple(origin.value for origin in origins)
            attempts = [Attempt(case, False, artifact, blamed=blamed) for case in cases]
            return attempts, origins[0].program if origins else None
        if self.device is None:
            return [Attempt(case, True) for case in cases], None
        outputs = self.device.run(artifact, calls_of(cases), configuration, limits)
        if isinstance(outputs, Failure):
            return [Attempt(case, True, outputs) for case in cases], None
        return split_outputs(cases, outputs), None


def calls_of(cases: list[Case]) -> list[Call]:
    calls = []
    for number, inputs in enumerate(packed_inputs(cases)):
        results = []
        for case in cases:
            sizes = case.program.sizes(case.input_sets[number % len(case.input_sets)])
            results += [TensorType(each.type.sized(sizes), each.element) for each in case.program.results]
        calls.append(Call(inputs, tuple(results)))
    return calls


def split_outputs(cases: list[Case], outputs: list[Outputs]) -> list[Attempt]:
    ends = itertools.accumulate((len(case.program.results) for case in cases), initial=0)
    pack = tuple(cases)
    return [
        Attempt(case, True, outputs=tuple(each[start:end] for each in outputs[: len(case.input_sets)]), pack=pack)
        for case, (start, end) in zip(cases, itertools.pairwise(ends), strict=True)
    ]
