"""Confirms the catalogue on the compiler under test, one entry at a time, when a case first needs it.

An entry is confirmed by its own small case. It then becomes a finding, and its lessons steer and explain like any
that triage has learnt. A bug that is fixed there does neither.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ...corpus.cases.case import Case
from ...corpus.cases.outcomes import Outcome
from ...corpus.cases.reproducer import Reproducer
from ...corpus.finding import Discovery, Name
from ...corpus.known_bugs.catalogue import Catalogue, entries, number_of
from ...corpus.known_bugs.catalogue_lessons import Lesson, catalogue_lessons
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...corpus.known_bugs.patterns import ops_within
from ...corpus.known_bugs.triggers import Trigger
from ...corpus.naming import name_of
from ...corpus.signatures.diagnostics import is_generic, symptom_of
from ...corpus.signatures.signature import family_in
from ...corpus.signatures.symptom import Slack
from ...corpus.tally import Stage
from ...generators.building.inputs import generate_inputs
from ...generators.configuration.flags import with_flags
from ..compilers.compiler import InvalidSourceError
from ..compilers.table import is_refused
from ..execution.harness import Attempt, Harness
from ..execution.recording import reproducer_of
from ..execution.stopwatch import Stopwatch
from ..execution.verdict import Verdict, judge
from .inquiry import TIMEOUT_SHARE_EXPORTED
from .unconfirmed import Trials, Unconfirmed


class Confirmer:
    """The known bugs of one unit of work, which grow as it confirms entries. Without `unconfirmed` they stay."""

    def __init__(self, harness: Harness, known_bugs: KnownBugs, unconfirmed: Unconfirmed | None) -> None:
        self.known_bugs, self.trials = known_bugs, Trials()
        self._unconfirmed, self._stopwatch = unconfirmed, harness.stopwatch
        own = unconfirmed.configuration if unconfirmed else harness.configuration
        self._harness = replace(harness, configuration=own, stopwatch=Stopwatch(), trace=None)
        self._untried = {at: catalogue_lessons()[at] for at in sorted(unconfirmed.lessons if unconfirmed else ())}

    def foresee(self, case: Case) -> None:
        """Tries the sure triggers that the case holds. The others can wait until it fails."""
        frontend = case.configuration.frontend
        present = ops_within(case.program, frontend)
        self._try(
            at
            for at, lesson in self._untried.items()
            if isinstance(trigger := lesson.bug, Trigger)
            and trigger.is_sure
            and trigger.pattern.nodes[-1].op in present
            and trigger.conditions.hold_in(case.configuration)
            and trigger.nodes_in(case.program, frontend)
        )

    def judge(self, attempt: Attempt[Case], always_ask_eager: bool = False, names_bugs: bool = True) -> Verdict[Case]:
        """Tries the lessons that would explain it."""
        before = self.known_bugs
        verdict = judge(attempt, before, always_ask_eager, names_bugs)
        if verdict.is_unexplained and self._untried:
            hoped = judge(attempt, before.with_bugs(lesson.bug for lesson in self._untried.values())).known
            self._try(
                at
                for at, lesson in self._untried.items()
                if lesson.bug.signature in hoped
                and (not isinstance(lesson.bug, Trigger) or verdict.shows(lesson.bug.symptom))
            )
        return verdict if self.known_bugs is before else judge(attempt, self.known_bugs, always_ask_eager, names_bugs)

    def by_its_log(self, verdict: Verdict[Case], teaches_every: int = 0) -> Verdict[Case]:
        """A failure whose message names a confirmed entry is a hit of it, whatever its ops.

        Of an entry's failures in such new ways, one in `teaches_every` is left to triage, which learns its trigger.
        """
        if not (self._unconfirmed and verdict.is_unexplained and verdict.attempt.failure):
            return verdict
        if is_generic(symptom_of(verdict.attempt.failure)):
            return verdict
        case, profile = reproducer_of(verdict, self._harness), self._harness.compiler.profile
        untuned = replace(case, configuration=replace(case.configuration, tuning=None))
        signatures = (name_of(stored, profile, is_reduced=False).signature for stored in (case, untuned))
        if (number := next(filter(None, map(number_of, signatures)), None)) is None or not self._shows(number):
            return verdict
        self.trials.unforeseen[number] += 1
        count = self.trials.unforeseen[number] + self._unconfirmed.unforeseen[number]
        if teaches_every and count % teaches_every == 0:
            return verdict
        return replace(verdict, known=frozenset(entries()[number]["signatures"][:1]))

    def confirm(self, numbers: Collection[int | None]) -> None:
        """Tries these entries and all their lessons. None stands for the refusals."""
        for number in filter(None, numbers):
            self._shows(number)
        self._try(at for at, lesson in self._untried.items() if lesson.entry in numbers)

    def _try(self, positions: Iterable[int]) -> None:
        for position in list(positions):
            if (lesson := self._untried.get(position)) is None:
                continue
            is_shown = lesson.entry is not None and self._shows(lesson.entry)
            if position in self._untried:
                self._settle(position, (is_shown and self._comes_with_entry(lesson)) or self._pattern_fails(lesson))

    def _settle(self, position: int, holds: bool) -> None:
        bug = self._untried.pop(position).bug
        self.trials.tried.add(position)
        if holds:
            self.known_bugs = self.known_bugs.with_bugs([bug])
            self.trials.lessons.append(bug)

    def _comes_with_entry(self, lesson: Lesson) -> bool:
        """A trigger keeps code from being tried, so one that another target taught needs a trial of its own."""
        return not isinstance(lesson.bug, Trigger) or self._harness.configuration.label in lesson.seen_on

    def _shows(self, number: int) -> bool:
        assert self._unconfirmed is not None
        if (known := {**self._unconfirmed.shown, **self.trials.shown}.get(number)) is not None:
            return known
        entry = _case_of(number)
        case = self._run(entry.case, entry.outcome)
        is_shown = self.trials.shown[number] = case is not None and self._is_alike(case, entry, number)
        if case and is_shown:
            self._discover(number, case)
            for position, lesson in list(self._untried.items()):
                if lesson.entry == number and self._comes_with_entry(lesson):
                    self._settle(position, holds=True)
        return is_shown

    def _is_alike(self, case: Reproducer, entry: Reproducer, number: int) -> bool:
        if case.failure and entry.failure and symptom_of(case.failure).matches(symptom_of(entry.failure), Slack.PASS):
            return True
        families, profile = {None, family_in(entries()[number]["signatures"][0])}, self._harness.compiler.profile
        return any(number_of(name_of(case, profile, True, family).signature) == number for family in families)

    def _pattern_fails(self, lesson: Lesson) -> bool:
        """The entry's own case may be for another chip or type, where this one is still open."""
        trigger = lesson.bug
        if not isinstance(trigger, Trigger) or trigger.conditions.pipeline:
            return False
        frontend, flags = trigger.conditions.frontend or self._harness.configuration.frontend, trigger.conditions.flags
        configuration = replace(self._harness.configuration, frontend=frontend, flags=flags)
        inputs = generate_inputs(trigger.pattern, 0, 0)[-1:]
        case = self._run(Case(configuration, trigger.pattern, inputs), trigger.symptom.outcome)
        if not (case and case.failure and symptom_of(case.failure).matches(trigger.symptom)):
            return False
        if lesson.entry:
            self._discover(lesson.entry, case)
        return True

    def _run(self, model: Case, outcome: Outcome) -> Reproducer | None:
        """The case as it fails here, if it does."""
        assert self._unconfirmed is not None
        harness, profile = self._harness, self._harness.compiler.profile
        if model.configuration.frontend not in (harness.configuration.frontend, *self._unconfirmed.frontends):
            return None
        if any(value.element.name in harness.compiler.lacking_formats for value in model.program.values):
            return None
        configuration = replace(harness.configuration_like(model.configuration), tuning=model.configuration.tuning)
        if is_refused(case := replace(model, configuration=configuration)) and outcome is not Outcome.UNSUPPORTED:
            case = replace(case, configuration=with_flags(configuration, profile.variations, [profile.emulation_flag]))
        if outcome is Outcome.TIMEOUT:
            seconds = harness.limits.cpu_seconds * TIMEOUT_SHARE_EXPORTED
            harness = replace(harness, limits=replace(harness.limits, cpu_seconds=seconds))
        with self._stopwatch.timing(Stage.TRIAGE):
            try:
                verdict = judge(harness.alone(case), KnownBugs())
            except InvalidSourceError:
                # An older release may lack the op.
                return None
            return reproducer_of(verdict.narrowed(), harness) if verdict.is_unexplained else None

    def _discover(self, number: int, case: Reproducer) -> None:
        """What was probed on another target or version is not claimed of this one. An explanation names its case."""
        entry, signature = _case_of(number), entries()[number]["signatures"][0]
        title = name_of(case, self._harness.compiler.profile, is_reduced=True).title
        if (case.configuration, case.program) == (entry.configuration, entry.program):
            case = replace(case, blame=entry.blame, probes=entry.probes, cause=entry.cause, impact=entry.impact)
            title = entries()[number]["title"]
        else:
            where = (
                f"This is of the catalogue's case, for {entry.configuration.label} on {entry.configuration.version}."
            )
            cause = entry.cause and replace(entry.cause, evidence=f"{where} {entry.cause.evidence}", instructions="")
            case = replace(
                case,
                cause=cause,
                impact=entry.impact and replace(entry.impact, effect=f"{where} {entry.impact.effect}"),
            )
        if all(found.name.signature != signature for found in self.trials.discoveries):
            self.trials.discoveries.append(Discovery(Name(signature, title), case, True, False, 0))


@cache
def _case_of(number: int) -> Reproducer:
    return Catalogue().finding(number).reproducer


@dataclass(frozen=True, eq=False)
class CatalogueUnit:
    """A worker's confirmation of some entries, before any case needs them."""

    harness: Harness
    known_bugs: KnownBugs
    unconfirmed: Unconfirmed
    numbers: Sequence[int | None]

    def __call__(self) -> tuple[Trials, float]:
        """With its CPU time."""
        harness = replace(self.harness, stopwatch=Stopwatch())
        confirmer = Confirmer(harness, self.known_bugs, self.unconfirmed)
        confirmer.confirm(self.numbers)
        return confirmer.trials, harness.stopwatch.seconds[Stage.TRIAGE]
