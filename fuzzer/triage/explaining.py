"""Finds a case's cause and its impact, on a compiler that still shows it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ...corpus.cases.explanation import Cause, PipelineStage
from ...corpus.cases.outcomes import Recheck
from ...corpus.cases.reproducer import Reproducer
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...generators.configuration.configuration import Configuration
from ..compilers.compiler import InvalidSourceError
from ..compilers.experiments import Inquest
from ..devices.device import Call
from ..devices.emulator import EmulatorDevice
from ..execution.harness import Harness, harness_for
from ..execution.verdict import judge
from ..processes.cpu_time import cpu_seconds_used
from .impact import impact_of
from .rechecking import compared

# For leaving out passes, which takes a compile and a run for each. The other experiments take a few seconds.
SEARCH_SECONDS = 300.0


def explained(
    case: Reproducer,
    harness: Harness,
    others: KnownBugs,
    seconds: float = SEARCH_SECONDS,
    is_called_off: Callable[[], bool] = lambda: False,
) -> Reproducer:
    """`others` are the known bugs but this one. What they spoil does not count as its impact."""
    deadline = cpu_seconds_used() + seconds

    def has_time() -> bool:
        return cpu_seconds_used() < deadline and not is_called_off()

    cause = _cause_of(case, harness, has_time)
    cause = replace(
        cause, is_cut_short=bool(case.recipe.runners) and not (cause.pass_name or cause.identity or has_time())
    )
    # Where memory is badly planned, the op whose result is wrong is only the victim.
    blame = None if case.wrong and cause.stage in (PipelineStage.STREAM, PipelineStage.HOST) else case.blame
    return replace(case, blame=blame, cause=cause, impact=None if is_called_off() else impact_of(case, harness, others))


def _cause_of(case: Reproducer, harness: Harness, has_time: Callable[[], bool]) -> Cause:
    configuration = replace(case.configuration, version=harness.compiler.version)
    harness = replace(harness, device=harness.device if case.recipe.runners else None, memo=None)

    def result_on(own: Harness, changed: Configuration) -> Recheck:
        try:
            return compared(case, judge(own.alone(case.case_for(changed)), KnownBugs()))
        except InvalidSourceError:
            return Recheck.COULD_NOT_RUN

    def result_with(compiler: Any, flags: tuple[str, ...]) -> Recheck:
        return result_on(
            replace(harness, compiler=compiler), replace(configuration, flags=(*configuration.flags, *flags))
        )

    def right_on() -> Iterator[Configuration]:
        compiler = harness.compiler
        for target in (each for each in compiler.reference_targets if each != configuration.target):
            base = replace(compiler.configurations(target)[0], strict=configuration.strict)
            other = harness_for(compiler, base, compiler.device(base, "auto"), harness.limits)
            if other.device and result_on(other, theirs := other.configuration_like(configuration)) is Recheck.PASSES:
                yield theirs

    inquest = Inquest(case, configuration, harness.limits, result_with, right_on, has_time)
    return replace(harness.compiler.cause_of(inquest), instructions=_instructions(case, configuration, harness))


def _instructions(case: Reproducer, configuration: Configuration, harness: Harness) -> str:
    if not (case.wrong and isinstance(harness.device, EmulatorDevice)):
        return ""
    again = case.case_for(configuration)
    if (pack := replace(harness, device=None).alone(again).pack) is None:
        return ""
    call = Call(case.inputs, again.result_types(case.inputs), case.function)
    return harness.device.makers_of(pack.artifact, call, case.wrong, harness.limits)
