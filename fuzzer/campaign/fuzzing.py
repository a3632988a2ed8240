"""The unit of work that fuzzes: generate, pack, compile, run, judge."""

import math
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...corpus.cases.case import Case
from ...corpus.cases.outcomes import KINDS, Outcome, Recheck
from ...corpus.cases.reproducer import Reproducer
from ...corpus.database.sweeps import SweptCase
from ...corpus.finding import Fault
from ...corpus.known_bugs.known_bugs import KnownBugs
from ...corpus.tally import KNOWN_SLOW, OWN_FAULT, Stage, Tally
from ...generators.building.novelty import Combination, combinations_in, format_of
from ...generators.choices import SeededChoices
from ...generators.configuration.configuration import Configuration
from ...generators.configuration.tuning import Tuning
from ...generators.errors import MachineError
from ...generators.graph.ops import BROADCAST, SLICE, Form
from ...generators.graph.program import Program
from ...generators.graph.retyping import with_formats
from ..compilers.table import is_refused, profile_of
from ..execution.harness import Attempt, Harness, Pack
from ..execution.recording import reproducer_of
from ..execution.verdict import Verdict, judge
from ..processes.cpu_time import cpu_seconds_used
from ..triage.baseline import is_known_but_regressed, on_baseline
from ..triage.confirmer import Confirmer
from ..triage.unconfirmed import Trials, Unconfirmed
from .sources import ProgramSource
from .steering import stand_ins, steer_around
from .track_record import TrackRecord
from .tunings import with_drawn_tuning

# How often a program is not steered around known findings, so that hits are counted and a fix would be seen.
_RETRY_PERCENT = 3
# One program in this many is compiled alone, so that neither packing nor the flags of packs can hide a code path.
_ALONE_PERIOD = 50


@dataclass(frozen=True, eq=False)
class TracedPack:
    configuration: Configuration
    programs: list[Program]
    blocks: np.ndarray
    seconds: float


@dataclass(eq=False)
class FuzzReport:
    tally: Tally = field(default_factory=Tally)
    hits: Counter[str] = field(default_factory=Counter)
    """By the signature of a known finding."""
    suspects: list[Reproducer] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    packs: list[Pack[Case]] = field(default_factory=list)
    """What was compiled, if the unit is asked to keep it."""
    broken_packs: int = 0
    """Cases that failed in a pack, and so cost it a compile."""
    tried: list[Combination] = field(default_factory=list)
    timed: list[tuple[int, int, float]] = field(default_factory=list)
    """An op, a type, and the CPU-seconds of a program that held them."""
    grid: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """Cases by op, type and result."""
    stages: dict[Stage, float] = field(default_factory=dict)
    record: TrackRecord = field(default_factory=TrackRecord)
    trials: Trials = field(default_factory=Trials)
    swept: list[tuple[SweptCase, Reproducer | None]] = field(default_factory=list)
    """Of a sweep: each result, with its case if that is among the suspects."""
    traced: list[TracedPack] = field(default_factory=list)
    drawn: list[Program] = field(default_factory=list)
    """If packs are traced: the programs as they were before steering."""
    failed: set[Program] = field(default_factory=set)
    """Those of the traced programs that are not worth keeping."""

    @property
    def cpu_seconds(self) -> float:
        """Without confirming the catalogue, which is done once."""
        return sum(self.stages.values()) - self.stages.get(Stage.TRIAGE, 0)


@dataclass(frozen=True, eq=False)
class FuzzUnit:
    harness: Harness
    known_bugs: KnownBugs
    source: ProgramSource
    indices: Sequence[int]
    pack_size: int
    steer: bool
    keeps_packs: bool = False
    draws_tunings: bool = False
    wish: Tuning | None = None
    """If given, its programs get the nearest legal tuning in place of a drawn one."""
    record: TrackRecord = field(default_factory=TrackRecord)
    unconfirmed: Unconfirmed | None = None
    teaches_every: int = 0
    """One in this many known failures that no trigger foresaw goes to triage. 0 for none."""
    regressed: frozenset[str] = frozenset()
    """The signatures that the campaign has already shown to be regressions."""
    _unsteered: set[Program] = field(default_factory=set)
    """Programs whose known bugs count as hits."""

    @cached_property
    def _confirmer(self) -> Confirmer:
        return Confirmer(self.harness, self.known_bugs, self.unconfirmed)

    def __call__(self) -> FuzzReport:
        report, stopwatch = FuzzReport(trials=self._confirmer.trials), self.harness.stopwatch
        with stopwatch.timing(Stage.GENERATE):
            packs = list(self._packs(report))
        for pack in packs:
            started = cpu_seconds_used()
            with stopwatch.timing(Stage.JUDGE):
                self._run_guarded(pack, report)
            seconds = (cpu_seconds_used() - started) / len(pack)
            report.timed += ((op, element, seconds) for op, element, _ in combinations_in(e.program for e in pack))
            if trace := self.harness.trace:
                report.traced.append(
                    TracedPack(pack[0].configuration, [e.program for e in pack], trace.take(), seconds)
                )
        report.stages = dict(stopwatch.seconds)
        return report

    def _packs(self, report: FuzzReport) -> Iterator[list[Case]]:
        groups: defaultdict[bool, list[Case]] = defaultdict(list)
        for index in self.indices:
            if (case := self._case(index, report)) is None:
                report.tally.add(Tally.unchecked(1, KNOWN_SLOW))
            elif tuned := self._tuned(case, index):
                yield [tuned]
            elif index % _ALONE_PERIOD == _ALONE_PERIOD - 1 or self._would_spoil_a_pack(case):
                yield [case]
            else:
                groups[self.source.space.language.specialises and bool(case.program.symbols)].append(case)
        yield from self._evenly(groups.values())

    def _evenly(self, groups: Iterable[list[Case]]) -> Iterator[list[Case]]:
        """Packs of even size, since a small last one would cost as much to start as the others."""
        for together in groups:
            count = math.ceil(len(together) / self.pack_size)
            yield from (together[at::count] for at in range(count))

    def _tuned(self, case: Case, index: int) -> Case | None:
        """A bundle names one configuration for many packs, so it cannot hold a tuning."""
        if not self.draws_tunings or self.keeps_packs:
            return None
        known_bugs = self._confirmer.known_bugs if self.steer else KnownBugs()
        return with_drawn_tuning(case, self.harness, known_bugs, self.source.seed, index, self.wish)

    def _would_spoil_a_pack(self, case: Case) -> bool:
        return _is_slow_to_compile(case) or is_refused(case) or (self.steer and self._is_suspect(case))

    def _is_suspect(self, case: Case) -> bool:
        known_bugs = self._confirmer.known_bugs
        held = known_bugs.triggers_in(case.program, case.configuration)
        is_sure = any(trigger.is_sure for own in held.values() for trigger, _ in own)
        return is_sure or not all(map(self.record.is_harmless, held)) or bool(known_bugs.loose_triggers_in(case))

    def _case(self, index: int, report: FuzzReport) -> Case | None:
        """If steering leaves nothing of the best candidate, the next takes its place."""
        avoids = self.steer and not SeededChoices("retry", self.source.seed, index).percent(_RETRY_PERCENT)
        cases, slow = [], KnownBugs()
        for generated in self.source.candidates(index):
            program = self._in_accepted_formats(generated)
            report.tried += combinations_in([generated])
            report.drawn += [generated] if self.harness.trace else []
            cases.append(steered := Case(self.harness.configuration, program, self.source.inputs(program, index)))
            if self.steer:
                self._confirmer.foresee(steered)
                # Trying a slow compile again costs as much as hundreds of programs. `recheck` tells when it is fixed.
                slow = self._confirmer.known_bugs.of_slow_compiles
                steered = steer_around(steered, self._confirmer.known_bugs if avoids else slow, self.record.trusted)
            if steered and not (avoids and is_refused(steered)) and self._is_worth_running(steered.program, program):
                report.tally.steered += steered.program != generated or len(cases) > 1
                if not avoids:
                    self._unsteered.add(steered.program)
                return steered
        return next((each for each in cases if not slow.is_triggered_by(each)), None)

    def _is_worth_running(self, steered: Program, whole: Program) -> bool:
        """A kernel that has lost its heavy op costs as much as one with it, and tests only what small programs do."""
        heavy = (node for node in whole.nodes if not node.op.is_elementwise and node.op not in (BROADCAST, SLICE))
        return not self.source.space.is_kernel or set(heavy) <= set(steered.nodes)

    def _in_accepted_formats(self, program: Program) -> Program:
        if self.steer and (formats := stand_ins(self.harness.configuration, self.source.space)):
            changed = with_formats(program, formats)
            return changed if changed.op_names and set(changed.inputs).isdisjoint(changed.results) else program
        return program

    def _run_guarded(self, pack: list[Case], report: FuzzReport) -> None:
        """A fault costs only the case that brings it on."""
        try:
            attempts, joint_attempts = self.harness.packed(pack)
            verdicts, joint = self._judged(attempts, joint_attempts)
            failing = (each for each in (*verdicts, *joint) if self._needs_triage(each, report.tally))
            suspects = {verdict: reproducer_of(verdict, self.harness) for verdict in failing}
        except (MachineError, OSError):
            raise
        except Exception:
            if len(pack) == 1:
                report.tally.add(Tally.unchecked(1, OWN_FAULT))
                report.faults.append(Fault(traceback.format_exc(), repr(pack[0].program), pack[0]))
            else:
                self._run_guarded(pack[: len(pack) // 2], report)
                self._run_guarded(pack[len(pack) // 2 :], report)
            return
        self._measure(verdicts, suspects, report)
        report.suspects += suspects.values()
        verdicts = [verdict.excused() if self._is_excused(verdict.case) else verdict for verdict in verdicts]
        # Triage counts the hits of the cases that it gets.
        report.hits.update(
            signature
            for each in (*verdicts, *joint)
            if not (each.is_unexplained or each.is_clean or each in suspects)
            for signature in each.known
        )
        report.broken_packs += sum(each.failure is not None for each in attempts) if len(pack) > 1 else 0
        for attempt, verdict in zip(attempts, verdicts, strict=True):
            report.tally.add(self._tally_of(attempt, verdict))
            report.grid.update(_grid_cells(verdict))
            self._keep_record(verdict, report.record)
            if self.harness.trace and not verdict.is_clean:
                report.failed.add(verdict.case.program)
            if verdict.own_error:
                case = verdict.case
                report.faults.append(Fault(verdict.own_error, repr(case.program), case))
        if self.keeps_packs:
            report.packs += dict.fromkeys(each.pack for each in attempts if each.pack)

    def _is_excused(self, case: Case) -> bool:
        return case.program not in self._unsteered

    def _keep_record(self, verdict: Verdict[Case], record: TrackRecord) -> None:
        """A case that fails in some other way says nothing of a trigger."""
        case, failure = verdict.case, verdict.attempt.failure
        for signature, held in self._confirmer.known_bugs.triggers_in(case.program, case.configuration).items():
            if not any(trigger.is_sure for trigger, _ in held) and (failure is None or signature in verdict.known):
                record.held[signature] += 1
                record.failed[signature] += failure is not None

    def _measure(
        self, verdicts: list[Verdict[Case]], suspects: Mapping[Verdict[Case], Reproducer], report: FuzzReport
    ) -> None:
        """For a unit that reports on each of its cases."""

    def _tally_of(self, attempt: Attempt[Case], verdict: Verdict[Case]) -> Tally:
        """Without steering, an outcome must not depend on what other workers have found so far."""
        if self.steer or attempt.failure or verdict.outcome not in KINDS:
            return verdict.tally
        return replace(verdict.tally, outcomes=Counter([judge(attempt, KnownBugs()).outcome]))

    def _judged(
        self, attempts: list[Attempt[Case]], joint_attempts: list[Attempt[Case]]
    ) -> tuple[list[Verdict[Case]], list[Verdict[Case]]]:
        """A verdict for each case, and those for failures that need several cases together."""
        verdicts = [self._judge(attempt, always_ask_eager=True) for attempt in attempts]
        wrong_together: list[Pack[Case]] = []
        for position, verdict in enumerate(verdicts):
            shared = verdict.attempt.pack
            if verdict.wrong and shared and len(shared.cases) > 1:
                alone = self._judge(self.harness.alone(verdict.case))
                if alone.is_unexplained:
                    verdicts[position] = alone
                else:
                    verdicts[position] = replace(verdict, wrong=None)
                    wrong_together.append(shared)
        whole = (
            Attempt(self.harness.joined(each.cases), True, None, tuple(each.outputs or ()))
            for each in dict.fromkeys(wrong_together)
        )
        return verdicts, [self._judge(attempt) for attempt in (*joint_attempts, *whole)]

    def _judge(self, attempt: Attempt[Case], always_ask_eager: bool = False) -> Verdict[Case]:
        verdict = self._confirmer.judge(attempt, always_ask_eager, names_bugs=not self._is_excused(attempt.case))
        return self._confirmer.by_its_log(verdict, self.teaches_every)

    def _needs_triage(self, verdict: Verdict[Case], tally: Tally) -> bool:
        """Counts those that the baseline spares it."""
        harness, known_bugs = self.harness, self._confirmer.known_bugs
        if not verdict.is_unexplained:
            return is_known_but_regressed(verdict, harness, known_bugs, self.regressed)
        if verdict.outcome is Outcome.UNSUPPORTED:
            return self.steer
        there = harness.baseline and on_baseline(verdict, harness, known_bugs)
        tally.shared += there is Recheck.SAME
        return there is not Recheck.SAME


def _grid_cells(verdict: Verdict[Case]) -> set[tuple[str, str, str]]:
    """Which op failed is only known after triage, so a failure says nothing here."""
    nodes = [node for node in verdict.case.program.all_nodes if node.operands]
    result = {Outcome.PASS: "passing", Outcome.NOT_RUN: "compiled"}.get(verdict.outcome)
    if verdict.outcome is Outcome.UNSUPPORTED:
        configuration = verdict.case.configuration
        refused = profile_of(configuration).refused_formats(configuration)
        nodes, result = [each for each in nodes if getattr(format_of(each), "name", "") in refused], "unsupported"
    return {(node.op.name, own.name, result) for node in nodes if result and (own := format_of(node))}


def _is_slow_to_compile(case: Case) -> bool:
    """An 8-bit accumulator is emulated at every step, which can take a minute. A pack would wait for it."""
    return any(
        node.op.form in (Form.MATMUL, Form.CONV) and node.result.element.width <= 8 for node in case.program.nodes
    )
