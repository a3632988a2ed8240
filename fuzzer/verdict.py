"""Judges an attempt, and tells known bugs from new ones."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from ..corpus.deviations import Deviation, applies_to, expect_despite
from ..corpus.knowledge import Knowledge
from ..corpus.outcomes import KINDS, Execution, Outcome
from ..corpus.reproducer import Recipe, Reproducer, Result, Spot
from ..corpus.tally import Tally
from ..generators.program import InputSet
from ..oracles.contracts import contract_for
from ..oracles.expectation import Coverage, Expectation, expect
from ..oracles.reference import reference
from .devices.device import Outputs
from .devices.runners import runners_for
from .harness import Attempt, Harness


@dataclass(frozen=True, eq=False)
class Verdict:
    attempt: Attempt
    outcome: Outcome
    coverage: Coverage = field(default_factory=Coverage)
    known: frozenset[str] = frozenset()
    """The signatures of the known bugs that it shows."""
    wrong: Spot | None = None
    """A wrong element that no known bug explains."""
    input_set: int = 0
    """The input set that gives that element."""

    @property
    def is_unexplained(self) -> bool:
        """Whether it needs triage. A refusal does too, to learn what brings it on."""
        failed = self.attempt.failure is not None and self.outcome in (*KINDS, Outcome.UNSUPPORTED)
        return self.wrong is not None or (failed and not self.known)

    @property
    def tally(self) -> Tally:
        attempt = self.attempt
        tally = Tally(outcomes=Counter([self.outcome]))
        if self.outcome is Outcome.UNCHECKED:
            lines = attempt.failure.log.splitlines() if attempt.failure else ["the oracle allows almost anything"]
            tally = Tally.unchecked(1, lines[0].removeprefix("error: "))
        executed = attempt.outputs is not None and self.outcome is not Outcome.UNCHECKED
        return replace(tally, compiled=int(attempt.compiled), executed=int(executed), coverage=self.coverage)

    def narrowed(self) -> "Verdict":
        """The same, with only the input set that matters."""
        attempt, chosen = self.attempt, slice(self.input_set, self.input_set + 1)
        case = replace(attempt.case, input_sets=attempt.case.input_sets[chosen])
        outputs = attempt.outputs and attempt.outputs[chosen]
        return replace(self, attempt=replace(attempt, case=case, outputs=outputs), input_set=0)


def judge(attempt: Attempt, knowledge: Knowledge) -> Verdict:
    case = attempt.case
    if attempt.failure:
        signature = knowledge.recognise(case.program, attempt.failure)
        known = frozenset([signature] if signature else [])
        return Verdict(
            attempt,
            attempt.failure.outcome,
            known=known,
            input_set=attempt.failure.call % len(case.input_sets),
        )
    if attempt.outputs is None:
        return Verdict(attempt, Outcome.NOT_RUN)

    verdict = Verdict(attempt, Outcome.PASS)
    for number, (inputs, outputs) in enumerate(zip(case.input_sets, attempt.outputs, strict=True)):
        expected = expect(case.program, inputs, contract_for(case.configuration))
        verdict = replace(verdict, coverage=sum((each.coverage() for each in expected), verdict.coverage))
        wrong = _rejected(expected, outputs)
        if any(each.any() for each in wrong):
            known, spot = _explain(attempt, inputs, outputs, wrong, knowledge)
            verdict = replace(verdict, outcome=Outcome.MISMATCH, known=verdict.known | known)
            if spot and not verdict.wrong:
                verdict = replace(verdict, wrong=spot, input_set=number)
    is_blind = verdict.outcome is Outcome.PASS and not verdict.coverage.checked
    return replace(verdict, outcome=Outcome.UNCHECKED) if is_blind else verdict


def reproducer_of(verdict: Verdict, harness: Harness) -> Reproducer:
    attempt = verdict.narrowed().attempt
    configuration, program, inputs = (
        attempt.case.configuration,
        attempt.case.program,
        attempt.case.input_sets[0],
    )
    source = harness.printer([program])
    device = harness.device if attempt.compiled else None
    results = ()
    if device:
        actual = attempt.outputs[0] if attempt.outputs else [None] * len(program.results)
        expected = expect(program, inputs, contract_for(configuration))
        results = tuple(map(Result, reference(program, inputs), expected, actual))
    recipe = Recipe(
        harness.compiler.describe(configuration),
        harness.compiler.command(configuration),
        runners_for(configuration) if device else (),
        harness.limits.cpu_seconds,
        harness.limits.memory_bytes,
    )
    log = attempt.failure.log if attempt.failure else ""
    pack = attempt.pack
    listing = device.listing(pack.artifact) if device and pack and len(pack.cases) == 1 else ""
    execution = device.execution if device else Execution.COMPILED
    return Reproducer(
        configuration,
        program,
        source.text,
        source.suffix,
        inputs,
        verdict.outcome,
        log,
        execution,
        recipe,
        results,
        verdict.wrong,
        listing,
    )


def attempt_of(reproducer: Reproducer) -> Attempt:
    """The attempt that a stored case records."""
    outputs = tuple(each.actual for each in reproducer.results if each.actual is not None)
    compiled = reproducer.execution is not Execution.COMPILED
    return Attempt(reproducer.case, compiled, reproducer.failure, (outputs,) if outputs else None)


def _rejected(expected: tuple[Expectation, ...], outputs: Outputs) -> list[np.ndarray]:
    return [each.rejects(actual) for each, actual in zip(expected, outputs, strict=True)]


def _explain(
    attempt: Attempt, inputs: InputSet, outputs: Outputs, wrong: list[np.ndarray], knowledge: Knowledge
) -> tuple[frozenset[str], Spot | None]:
    """The known bugs that explain wrong elements, and the first element that they leave."""
    program, contract = attempt.case.program, contract_for(attempt.case.configuration)
    deviations = [each for each in knowledge.deviations if applies_to(each, program)]

    def left_by(*chosen: Deviation) -> list[np.ndarray]:
        rejected = _rejected(expect_despite(chosen, program, inputs, contract), outputs) if chosen else wrong
        return [still & before for still, before in zip(rejected, wrong, strict=True)]

    def explains_some(left: list[np.ndarray]) -> bool:
        return any((before & ~still).any() for still, before in zip(left, wrong, strict=True))

    left = left_by(*deviations)
    if not explains_some(left):
        deviations = []
    elif len(deviations) > 1:
        deviations = [each for each in deviations if explains_some(left_by(each))] or deviations
    spots = (Spot(at, tuple(np.argwhere(each)[0].tolist())) for at, each in enumerate(left) if each.any())
    return frozenset(each.signature for each in deviations), next(spots, None)
