"""Runs a finding again on some compiler, and searches the releases for where it came and went."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...corpus.cases.case import AnyCase
from ...corpus.cases.outcomes import Outcome, Recheck
from ...corpus.cases.reproducer import Reproducer
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...corpus.signatures.diagnostics import symptom_of
from ...corpus.signatures.symptom import Slack
from ...generators.configuration.releases import age_key
from ...generators.errors import MachineError
from ..compilers.compiler import Compiler, InvalidSourceError
from ..devices.device import NoDevice
from ..execution.canary import what_is_broken
from ..execution.harness import Harness, harness_for
from ..execution.verdict import Verdict, judge
from ..processes.limits import Limits


@dataclass(frozen=True)
class Rechecked:
    version: str
    result: Recheck
    detail: str = ""


def harness_to_repeat(reproducer: Reproducer, compiler: Compiler, wanted_device: str = "auto") -> Harness:
    configuration = replace(reproducer.configuration, version=compiler.version)
    device = compiler.device(configuration, wanted_device if reproducer.recipe.runners else "none")
    limits = Limits(reproducer.recipe.cpu_seconds, reproducer.recipe.memory_bytes)
    return harness_for(compiler, configuration, device, limits)


def recheck(reproducer: Reproducer, compiler: Compiler, wanted_device: str = "auto") -> Rechecked:
    """Only a pass is a fix. Another failure may hide the bug, and so may a failure to run."""
    harness, was_run = harness_to_repeat(reproducer, compiler, wanted_device), bool(reproducer.recipe.runners)
    configuration = harness.configuration

    def answer(result: Recheck, detail: str = "") -> Rechecked:
        return Rechecked(compiler.version, result, detail.strip().partition("\n")[0])

    if configuration.owner != reproducer.configuration.owner:
        return answer(Recheck.COULD_NOT_RUN, f"it was found in {compiler.profile.title_of(reproducer.configuration)}")
    if reproducer.program is None and compiler.executes_source:
        return answer(Recheck.COULD_NOT_RUN, "lpfuzz runs no script that it has not printed itself")
    if was_run and not harness.device and isinstance(device := compiler.device(configuration, wanted_device), NoDevice):
        return answer(Recheck.COULD_NOT_RUN, device.reason)
    if was_run and (lacking := lacking_formats(reproducer, compiler)):
        return answer(Recheck.COULD_NOT_RUN, f"this release has no {lacking}")
    if problem := what_is_broken(replace(harness, limits=Limits())):
        return answer(Recheck.COULD_NOT_RUN, problem)
    try:
        verdict = judge(harness.alone(reproducer.case_for(configuration)), KnownBugs())
    except (InvalidSourceError, MachineError) as error:
        return answer(Recheck.COULD_NOT_RUN, str(error))
    finally:
        if harness.device:
            harness.device.reset()
    result, failure = compared(reproducer, verdict), verdict.attempt.failure
    return answer(
        result, "" if result in (Recheck.SAME, Recheck.PASSES) else failure.log if failure else verdict.outcome
    )


def lacking_formats(reproducer: Reproducer, compiler: Compiler) -> str:
    return ", ".join(sorted(name for name in compiler.lacking_formats if f"{name}>" in reproducer.source))


def compared(before: Reproducer, now: Verdict[AnyCase]) -> Recheck:
    # A program that failed to run needs no bounds to show that it runs.
    if now.is_clean or (now.outcome is Outcome.UNCHECKED and now.outputs and before.failure):
        return Recheck.PASSES
    if now.outcome is Outcome.UNCHECKED:
        return Recheck.COULD_NOT_RUN
    if before.failure:
        return Recheck.SAME if now.shows(symptom_of(before.failure), Slack.PASS) else Recheck.DIFFERENT
    # Its own element, by the bounds that were stored with it.
    place, outputs = before.wrong, now.outputs
    is_wrong = place and outputs and before.results[place.result].expected.rejects(outputs[place.result])[place.index]
    return Recheck.SAME if is_wrong else Recheck.DIFFERENT


def bisect(releases: Sequence[str], seen_in: str, result_in: Callable[[str], Recheck]) -> tuple[str | None, str | None]:
    """The first release that has the bug, and the first after those that passes. It assumes one such stretch.

    A release that fails in another way, or cannot run the case, is skipped.
    """
    results: dict[str, Recheck] = {}

    def asked(release: str) -> Recheck:
        if release not in results:
            results[release] = result_in(release)
        return results[release]

    older = [each for each in releases if age_key(each) <= age_key(seen_in)][::-1]
    newer = [each for each in releases if age_key(each) > age_key(seen_in)]
    first_bad, _ = _edge(older, asked)
    last_bad, first_fixed = _edge(newer, asked)
    if first_bad is None and last_bad is not None:
        first_bad = next(each for each in newer if asked(each) is Recheck.SAME)
    return first_bad, first_fixed if first_bad or seen_in not in releases else None


def _edge(releases: Sequence[str], asked: Callable[[str], Recheck]) -> tuple[str | None, str | None]:
    """Going away from a bad build: the last release that is bad, and the first that passes.

    Steps double, since most bugs are short-lived and each release is a large download.
    """
    left, bad, good, step = list(releases), None, None, 1
    while left:
        at = (len(left) - 1) // 2 if good else min(step, len(left)) - 1
        match asked(left[at]):
            case Recheck.SAME:
                bad, left, step = left[at], left[at + 1 :], step * 2
            case Recheck.PASSES:
                good, left = left[at], left[:at]
            case _:
                del left[at]
    return bad, good
