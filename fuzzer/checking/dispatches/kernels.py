"""Compiles, runs and judges one kernel alone."""

from dataclasses import dataclass, field, replace

import numpy as np

from ....corpus.cases.case import CannotRunError, Outputs
from ....corpus.cases.checked import CheckedDispatch
from ....corpus.cases.outcomes import Outcome
from ....corpus.known_bugs.known_bugs import KnownBugs
from ....generators.graph.nodes import Value
from ....generators.graph.ops import CONSTANT, Form
from ....oracles.freedoms import NEVER_GRANTED, Freedom
from ....oracles.headroom import headroom_of
from ....oracles.reference import reference_values
from ...compilers.compiler import InvalidSourceError
from ...compilers.table import contract_of
from ...execution.harness import Attempt, Harness
from ...execution.source_case import SourceCase
from ...execution.source_inputs import generated_inputs, sums_in
from ...execution.user_source import Sample
from ...execution.verdict import Verdict, judge
from ..distances import is_near
from ..overflows import overflow_in
from ..sharpness import blunt_results
from ..witnesses import witness_in


@dataclass(frozen=True, eq=False)
class JudgedDispatch:
    row: CheckedDispatch
    failing: Verdict[SourceCase] | None = None
    """Only a failure's is kept, since a model's allowed sets would not fit in memory."""
    lines: frozenset[int | None] = frozenset()
    """Those of its ops."""


@dataclass(frozen=True, eq=False)
class KernelRun:
    verdict: Verdict[SourceCase]
    judged: JudgedDispatch
    outputs: Outputs | None
    """What it really computed. If it did not run, the reference, if there is one."""

    @property
    def lines(self) -> list[int | None]:
        """For each result, that of the last op which computes it."""
        imported = self.verdict.case.imported
        values = (
            imported.program.results[at] if imported.program and isinstance(at, int) else None
            for at in imported.results
        )
        return [imported.places[value].line if value and value in imported.places else None for value in values]


@dataclass(eq=False)
class Kernels:
    """Equal kernels are compiled once, and shown to be sharp once."""

    harness: Harness
    _sharp: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.harness = replace(self.harness, memo={})

    def run(self, sample: Sample, name: str, line: int | None) -> KernelRun:
        """Raises UndefinedBehaviourError."""
        case = SourceCase(replace(self.harness.configuration, flags=sample.flags), sample)
        verdict = self._verdict_on(case)
        row = CheckedDispatch(name, line, verdict.outcome, remark=remark_on(verdict))
        try:
            program, inputs = case.imported.program, verdict.inputs
        except CannotRunError:
            return KernelRun(verdict, JudgedDispatch(row, verdict if verdict.is_unexplained else None), None)
        outputs, values = verdict.outputs, dict[Value, np.ndarray]()
        if program:
            values = reference_values(program, case.imported.inputs_from(inputs))
            if outputs is None and case.is_fully_known:
                pairs = zip(program.results, case.result_types(inputs), strict=True)
                outputs = tuple(values[result].astype(of.element.dtype, copy=False) for result, of in pairs)
        if program and sample.inputs is not None:
            computing = (node for node in program.nodes if node.op.form not in (Form.MOVEMENT, Form.INDEXING))
            computed = (values[node.result] for node in computing if node.op is not CONSTANT)
            row = replace(
                row, overflow=overflow_in(case.imported, values), headroom=headroom_of([*computed, *(outputs or ())])
            )
        if verdict.outcome is Outcome.PASS and _are_unproven(verdict, values):
            verdict, is_sharp = self._on_exact_sums(verdict)
            blunt = replace(row, outcome=Outcome.UNCHECKED, remark="the bounds are too wide to show a fault")
            row = replace(row, outcome=verdict.outcome) if is_sharp or verdict.is_unexplained else blunt
        if verdict.wrong and (departure := _departure_in(verdict)):
            row = replace(row, remark=departure.description, is_departure=True)
        failing = verdict if verdict.is_unexplained else None
        lines = frozenset(place.line for place in case.imported.places.values())
        return KernelRun(verdict, JudgedDispatch(replace(row, witness=witness_in(verdict)), failing, lines), outputs)

    def _verdict_on(self, case: SourceCase) -> Verdict[SourceCase]:
        try:
            return judge(self.harness.alone(case), KnownBugs())
        except InvalidSourceError as error:
            return Verdict(Attempt(case, False, cannot_run=f"it cannot be compiled alone: {error}"), Outcome.UNCHECKED)

    def _on_exact_sums(self, verdict: Verdict[SourceCase]) -> tuple[Verdict[SourceCase], bool]:
        """The same code on inputs for which no order of its sums rounds. Also whether that is sharp."""
        case, sample = verdict.case, verdict.case.sample
        program = case.imported.program
        if sample.text not in self._sharp and sample.inputs is not None and program and sums_in(program):
            exact = generated_inputs(case.imported, sample.inputs, sample.seed, sample.fixed)[1:2]
            again = self._verdict_on(case.with_inputs(*exact)) if exact else verdict
            if again.is_unexplained:
                return again, True
            self._sharp[sample.text] = again.outcome is Outcome.PASS and not blunt_results(again)
        return verdict, self._sharp.get(sample.text, False)


def _departure_in(verdict: Verdict[SourceCase]) -> Freedom | None:
    """One that no contract grants, and that would allow all its results."""
    case, outputs, program = verdict.case, verdict.outputs, verdict.case.imported.program
    assert program and outputs
    elements = {value.element for value in program.values}
    for freedom in (each for each in NEVER_GRANTED if not elements.isdisjoint((*each.skips_casts, *each.keeps_wide))):
        allowed = case.allowed(verdict.inputs, outputs, contract_of(case.configuration).granting(freedom))
        if not any(expected.rejects(actual).any() for expected, actual in zip(allowed, outputs, strict=True)):
            return freedom
    return None


def _are_unproven(verdict: Verdict[SourceCase], values: dict[Value, np.ndarray]) -> bool:
    """Whether a result is blunt, and not so near the reference that no room is left for a fault."""
    program, outputs = verdict.case.imported.program, verdict.outputs
    assert program and outputs
    return not all(is_near(outputs[at], values[program.results[at]]) for at in blunt_results(verdict))


def remark_on(verdict: Verdict[SourceCase]) -> str:
    attempt = verdict.attempt
    if attempt.failure and (symptom := verdict.symptom):
        return symptom.raw_message or attempt.failure.log.strip().partition("\n")[0]
    if attempt.outputs and verdict.outcome is Outcome.UNCHECKED:
        lacks = (f"the oracle lacks {unknown.what}" for unknown in verdict.case.unknowns)
        return next(lacks, "the oracle allows almost anything")
    return attempt.cannot_run.strip().partition("\n")[0]
