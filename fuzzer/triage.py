"""The unit of work that turns a failing case into a finding: confirm, reduce, name, learn."""

from dataclasses import dataclass, field, replace

from ..corpus.conditions import Conditions
from ..corpus.finding import Discovery
from ..corpus.knowledge import Knowledge, Lesson
from ..corpus.outcomes import Outcome
from ..corpus.reproducer import Reproducer
from ..corpus.signatures import Name, name_failure, symptom_of
from ..corpus.triggers import Trigger, only_scalars
from ..corpus.wrong_results import name_wrong_result
from ..generators.configuration import Configuration, Frontend
from ..generators.expansion import nested
from ..generators.formats import FLOATS, ElementType, FloatFormat
from ..generators.graph import Spelling
from .differential import compare
from .harness import Harness
from .limits import cpu_seconds_used
from .reduction import loops, opening, plain_inputs, plain_ops, settings, shapes, slicing
from .reduction.driver import Reduction
from .verdict import Verdict, attempt_of, judge, reproducer_of

REDUCTION_CPU_SECONDS = 45

# These two groups only take parts away, so what they leave still occurs in the original, and can be its trigger.
_OP_PASSES = (
    slicing.isolate_one_op,
    settings.drop_flags,
    slicing.drop_results,
    slicing.stop_early,
    slicing.replace_by_input,
    slicing.drop_optional_operands,
    loops.isolate_body,
    opening.expand_composite,
    loops.shrink_body,
)
_SHAPE_PASSES = (
    shapes.crop_to_one_element,
    shapes.drop_axes,
    shapes.shorten_axes,
    shapes.shorten_tied_axes,
    plain_ops.simplify_attributes,
)
_REWRITING_PASSES = (settings.leave_torch, opening.open_up_op, slicing.bypass_op, plain_ops.simplify_spelling)
_INPUT_PASSES = (plain_inputs.fill_inputs, plain_inputs.zero_elements, plain_inputs.round_elements)
# A slow compile is followed at a lower limit and exported at a lower one still, so that it repeats
# when the machine is less busy, and on a faster one.
_TIMEOUT_SHARE_FOLLOWED = 0.75
_TIMEOUT_SHARE_EXPORTED = 0.5


@dataclass(frozen=True, eq=False)
class TriageReport:
    known: frozenset[str] = frozenset()
    """The signatures of the known findings that the case shows."""
    discovery: Discovery | None = None
    lesson: Lesson | None = None
    others: list[Reproducer] = field(default_factory=list)
    """Further failures that need triage."""
    also_holds_for: tuple[Configuration, ...] = ()
    """Other configurations in which the lesson's pattern fails in the same way."""


@dataclass(frozen=True, eq=False)
class TriageUnit:
    harness: Harness
    knowledge: Knowledge
    suspect: Reproducer
    reduce: bool
    peers: tuple[Harness, ...] = ()
    """The campaign's other configurations. Each gets the reduced case too."""

    def __call__(self) -> TriageReport:
        started = cpu_seconds_used()
        recorded = judge(attempt_of(self.suspect), self.knowledge)
        if not recorded.is_unexplained:
            return TriageReport(recorded.known)
        harness = self._harness_for(recorded, _TIMEOUT_SHARE_FOLLOWED)
        if harness.device:
            harness.device.reset()
        reduction = Reduction(harness, self.knowledge, recorded, REDUCTION_CPU_SECONDS)
        confirmed = reduction.fails_alike(self.suspect.case)
        if confirmed is None or not self.reduce:
            return self._unreduced(recorded, confirmed is None, reduction)
        reduction.best = confirmed

        # Names are made from ops. Any that are left for lack of time would make a duplicate.
        is_reduced = reduction.run(_OP_PASSES) or len(reduction.subject.program.op_names) == 1
        exporting = self._harness_for(recorded, _TIMEOUT_SHARE_EXPORTED)
        if confirmed.wrong:
            reduction.run((*_REWRITING_PASSES, *_SHAPE_PASSES, plain_ops.widen_types, *_INPUT_PASSES, *_OP_PASSES))
            reproducer = reproducer_of(reduction.best, exporting)
            name, lesson = name_wrong_result(reproducer, is_reduced)
        else:
            name, lesson = self._reduce_failure(reduction, is_reduced)
            reproducer = reproducer_of(reduction.best, exporting)
        others = [reproducer_of(each, harness) for each in reduction.others.values()]
        if confirmed.wrong and lesson and (wiser := self.knowledge.with_lesson(lesson)) is not self.knowledge:
            # One program can show two bugs, and reduction follows only one.
            rest = judge(confirmed.attempt, wiser)
            if rest.wrong and rest.known != confirmed.known:
                others.append(reproducer_of(rest, harness))
        seconds = cpu_seconds_used() - started
        answers, alike = compare(reduction.best, harness, self.peers)
        discovery = Discovery(name, replace(reproducer, answers=answers), is_reduced, False, seconds)
        is_pattern = isinstance(lesson, Trigger) and lesson.pattern == reproducer.program
        return TriageReport(recorded.known, discovery, lesson, others, alike if is_pattern else ())

    def _harness_for(self, recorded: Verdict, timeout_share: float) -> Harness:
        if recorded.outcome is not Outcome.TIMEOUT:
            return self.harness
        limits = self.harness.limits
        return replace(self.harness, limits=replace(limits, cpu_seconds=limits.cpu_seconds * timeout_share))

    def _unreduced(self, recorded: Verdict, is_flaky: bool, reduction: Reduction) -> TriageReport:
        if is_flaky and reduction.others:
            # It fails each time, but not in one way, as a compiler that corrupts its memory does.
            is_flaky = all(each.outcome is not recorded.outcome for each in reduction.others.values())
        failure = self.suspect.failure
        if failure:
            name, lesson = name_failure(self.suspect.case, failure, is_reduced=False), None
        else:
            name, lesson = name_wrong_result(replace(self.suspect, wrong=recorded.wrong), is_reduced=False)
        return TriageReport(recorded.known, Discovery(name, self.suspect, False, is_flaky, 0.0), lesson)

    def _reduce_failure(self, reduction: Reduction, is_reduced: bool) -> tuple[Name, Trigger]:
        original, frontend = self.suspect.case.program, self.suspect.configuration.frontend
        reduction.run((*_SHAPE_PASSES, *_OP_PASSES))
        subject = reduction.subject
        siblings = _failing_siblings(reduction)
        everywhere = _fails_in_every_spelling(reduction)
        conditions = Conditions(None if everywhere else frontend, subject.case.configuration.flags)
        ran = reduction.best.attempt.compiled
        reduction.run((*_REWRITING_PASSES, *_SHAPE_PASSES, *_OP_PASSES, *(_INPUT_PASSES if ran else ())))

        attempt = reduction.best.attempt
        assert attempt.failure is not None
        name = name_failure(attempt.case, attempt.failure, is_reduced)
        kept = {node.op for node in subject.program.nodes}
        scalars = only_scalars(node for each in nested(original, frontend) for node in each.nodes if node.op in kept)
        any_spelling = everywhere or frontend is Frontend.TORCH
        symptom = symptom_of(attempt.failure)
        return name, Trigger(name.signature, symptom, subject.program, siblings, any_spelling, scalars, conditions)


def _failing_siblings(reduction: Reduction) -> dict[ElementType, tuple[ElementType, ...]]:
    """Tries each type's siblings of the same width now, which costs less than meeting each in a pack."""
    subject = reduction.subject
    used = dict.fromkeys(value.element for value in subject.program.values)

    def fails_with(own: FloatFormat, other: FloatFormat) -> bool:
        case = plain_ops.retyped(subject, {own: other})
        return case is not None and reduction.has_time and reduction.fails_alike(case) is not None

    return {
        own: tuple(
            other for other in FLOATS if other.width == own.width and other is not own and fails_with(own, other)
        )
        for own in used
        if isinstance(own, FloatFormat) and own in FLOATS
    }


def _fails_in_every_spelling(reduction: Reduction) -> bool:
    """Of linalg, to which a torch program is lowered too."""
    subject = reduction.subject
    in_linalg = replace(subject.case.configuration, frontend=Frontend.LINALG)
    spellings = Spelling if len(subject.program.nodes) > 1 else (Spelling.PLAIN, Spelling.GENERIC)
    cases = (subject.edited([plain_ops.respelled(node, each) for node in subject.program.nodes]) for each in spellings)
    return all(reduction.has_time and reduction.fails_alike(replace(e, configuration=in_linalg)) for e in cases if e)
