"""Takes cases through printer, compiler and device, many at a time."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Generic

from ...corpus.cases.case import AnyCase, C, CannotRunError, Case, Failure, Outputs, joined, packed_inputs
from ...corpus.cases.outcomes import OVER_A_CAP, Execution, Outcome
from ...corpus.signatures.diagnostics import symptom_of
from ...corpus.signatures.symptom import Slack
from ...corpus.tally import Stage
from ...generators.configuration.configuration import Configuration
from ...generators.configuration.flags import with_flags
from ...generators.printers.source import Source
from ..compilers.compiler import Compiler, InvalidSourceError
from ..devices.device import Artifact, Call, Device, NoDevice
from ..processes.cpu_time import cpu_seconds_used
from ..processes.limits import Limits
from .stopwatch import Stopwatch
from .trace import Trace

# A pack's time limit grows by this much for each program after the first.
_SECONDS_PER_PROGRAM = 0.5


@dataclass(frozen=True, eq=False)
class Pack(Generic[C]):
    cases: list[C]
    artifact: Artifact
    outputs: list[Outputs] | None = None
    """Of the whole function, for each call."""

    def attempts(self) -> list["Attempt[C]"]:
        if self.outputs is None:
            return [Attempt(case, True, pack=self) for case in self.cases]
        ends = itertools.accumulate((len(case.result_types(case.input_sets[0])) for case in self.cases), initial=0)
        return [
            Attempt(case, True, outputs=tuple(call[a:b] for call in self.outputs[: len(case.input_sets)]), pack=self)
            for case, (a, b) in zip(self.cases, itertools.pairwise(ends), strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Attempt(Generic[C]):
    """What became of a case, before any verdict on its outputs."""

    case: C
    compiled: bool
    failure: Failure | None = None
    outputs: tuple[Outputs, ...] | None = None
    """One for each input set, if it ran."""
    blamed: tuple[int, ...] = ()
    """The ids of the values that the diagnostics point at."""
    pack: Pack[C] | None = None
    """What it was compiled into."""
    cannot_run: str = ""
    """Why it has no outputs, though there is a device and no failure."""
    compile_seconds: float = 0


@dataclass(frozen=True)
class Harness:
    """Everything that one target's cases go through. A case may have its own front end and flags."""

    configuration: Configuration
    compiler: Compiler
    device: Device | None
    limits: Limits = field(default_factory=Limits)
    pack_flags: tuple[str, ...] = ()
    """They make a compile cheaper. A case that is compiled alone does not get them."""
    on_common_target: "Harness | None" = None
    """The same compiler for its common target, if this is for another family."""
    baseline: "Harness | None" = None
    """The same target on the build that `--baseline` names."""

    memo: dict[tuple[str, Configuration], Artifact | Failure] | None = field(default=None, compare=False)
    """What was compiled before. A reduction keeps one, as candidates that differ in their inputs need no compile."""

    stopwatch: Stopwatch = field(default_factory=Stopwatch, compare=False)
    trace: Trace | None = None
    """Only fuzzing has one, so that every finding is confirmed on the stock compiler."""

    @property
    def execution(self) -> Execution:
        return self.device.execution if self.device else Execution.COMPILED

    def alone(self, case: C) -> Attempt[C]:
        return self.together([case])[0][0]

    def packed(self, cases: list[Case]) -> tuple[list[Attempt[Case]], list[Attempt[Case]]]:
        """An attempt for each case, in order, and the failures that need several cases together."""
        if not cases:
            return [], []
        started = cpu_seconds_used()
        attempts, culprits = self.together(cases)
        failure = attempts[0].failure
        if failure is None or len(cases) == 1:
            return attempts, []
        # Time and memory add up, so a pack can exceed a limit with nothing wrong.
        innocent = failure.outcome in (*OVER_A_CAP, Outcome.UNCHECKED)
        if innocent and cpu_seconds_used() - started >= self.limits.cpu_seconds:
            # Each half that held the slow case would run to the limit again.
            return list(map(self.alone, cases)), []
        alone = {position: self.alone(cases[position]) for position in culprits}
        if any(each.failure for each in alone.values()):
            others, joint = self.packed([case for position, case in enumerate(cases) if position not in alone])
            rest = iter(others)
            return [alone.get(position) or next(rest) for position in range(len(cases))], joint
        half = len(cases) // 2
        (first, first_joint), (second, second_joint) = self.packed(cases[:half]), self.packed(cases[half:])
        parts, joint = first + second, first_joint + second_joint
        if not innocent and not any(_may_have_caused(each, failure) for each in parts + joint):
            joint.append(Attempt(self.joined(cases), attempts[0].compiled, failure))
        return parts, joint

    def together(self, cases: list[C]) -> tuple[list[Attempt[C]], list[int]]:
        """One compile and one run. Also the positions of the cases that the diagnostics point at."""
        with self.stopwatch.timing(Stage.GENERATE):
            source = self.source_of(cases)
        started = cpu_seconds_used()
        with self.stopwatch.timing(Stage.COMPILE):
            artifact = self._compile(source, self._configuration_for(cases), self._limits_for(cases))
        seconds, origins = cpu_seconds_used() - started, []
        if isinstance(artifact, Failure):
            origins = [source.origins[line] for line in artifact.lines if line in source.origins]
            blamed = tuple(origin.value for origin in origins)
            attempts = [Attempt(case, False, artifact, blamed=blamed) for case in cases]
        else:
            attempts = self.run(Pack(cases, artifact))
        culprits = list(dict.fromkeys(origin.program for origin in origins))
        return [replace(attempt, compile_seconds=seconds) for attempt in attempts], culprits

    def run(self, pack: Pack[C]) -> list[Attempt[C]]:
        if self.device is None:
            return pack.attempts()
        try:
            calls = _calls_of(pack.cases)
        except CannotRunError as obstacle:
            return [Attempt(case, True, pack=pack, cannot_run=str(obstacle)) for case in pack.cases]
        with self.stopwatch.timing(Stage.RUN):
            outputs = _outputs_of(self.device, pack, calls, self._limits_for(pack.cases))
        if isinstance(outputs, Failure):
            excuse = pack.cases[0].excuse_for(outputs)
            return [
                Attempt(case, True, None if excuse else outputs, pack=pack, cannot_run=excuse) for case in pack.cases
            ]
        return replace(pack, outputs=outputs).attempts()

    def source_of(self, cases: Sequence[AnyCase]) -> Source:
        """Only graphs can share one."""
        programs = [case.program for case in cases if isinstance(case, Case)]
        return cases[0].written or self.compiler.profile.print(cases[0].configuration, programs)

    def configuration_like(self, model: Configuration) -> Configuration:
        """Its own, with the front end of a case for another target, and those of its flags that suit this one."""
        own = replace(self.configuration, frontend=model.frontend)
        return with_flags(own, self.compiler.profile.variations, model.flags)

    def joined(self, cases: list[Case]) -> Case:
        """A pack as one case, with the flags that it had. They may be what makes it fail."""
        return replace(joined(cases), configuration=self._configuration_for(cases))

    def _compile(self, source: Source, configuration: Configuration, limits: Limits) -> Artifact | Failure:
        if self.trace:
            return self.trace.compile(self.compiler, source, configuration, limits)
        if self.memo is None:
            return self.compiler.compile(source, configuration, limits)
        if (key := (source.text, configuration)) not in self.memo:
            try:
                self.memo[key] = self.compiler.compile(source, configuration, limits)
            except InvalidSourceError as error:
                # Another release may not know the op that a pass has put in.
                if self.compiler.knows_every_op:
                    raise
                self.memo[key] = Failure(Outcome.UNCHECKED, str(error))
        return self.memo[key]

    def _configuration_for(self, cases: Sequence[AnyCase]) -> Configuration:
        own = cases[0].configuration
        return replace(own, flags=(*own.flags, *self.pack_flags)) if len(cases) > 1 else own

    def _limits_for(self, cases: Sequence[AnyCase]) -> Limits:
        more = _SECONDS_PER_PROGRAM * self.compiler.slowness * (len(cases) - 1)
        return replace(self.limits, cpu_seconds=self.limits.cpu_seconds + more)


def harness_for(compiler: Compiler, configuration: Configuration, device: Device | NoDevice, limits: Limits) -> Harness:
    common = None
    if compiler.common_target and compiler.common_target.family is not configuration.target.family:
        shared = replace(compiler.configurations(compiler.common_target)[0], strict=configuration.strict)
        common = harness_for(compiler, shared, compiler.device(shared, "auto"), limits)
    usable = None if isinstance(device, NoDevice) else device
    return Harness(configuration, compiler, usable, limits, on_common_target=common)


def _may_have_caused(part: Attempt[Case], failure: Failure) -> bool:
    return part.failure is not None and symptom_of(part.failure).matches(symptom_of(failure), Slack.CRASH_SITE)


def _outputs_of(device: Device, pack: Pack[C], calls: list[Call], limits: Limits) -> list[Outputs] | Failure:
    artifact, outputs = replace(pack.artifact, archives=pack.cases[0].archives), []
    # The calls of one run share the module's globals.
    for together in [[call] for call in calls] if pack.cases[0].has_state else [calls]:
        if isinstance(answer := device.run(artifact, together, limits), Failure):
            return replace(answer, call=len(outputs) + answer.call)
        outputs += answer
    return outputs


def _calls_of(cases: Sequence[AnyCase]) -> list[Call]:
    calls = []
    for number, inputs in enumerate(packed_inputs(cases)):
        results = (case.result_types(case.input_sets[number % len(case.input_sets)]) for case in cases)
        calls.append(Call(inputs, tuple(itertools.chain(*results)), cases[0].function))
    return calls
