"""The coordinator. It hands units of work to an executor, and is the only writer of the database."""

import contextlib
import math
import queue
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import Any, Protocol

from ...corpus.cases.case import Case
from ...corpus.cases.outcomes import KINDS, Recheck
from ...corpus.cases.reproducer import Reproducer
from ...corpus.database.store import Store
from ...corpus.database.sweeps import add_swept, name_swept
from ...corpus.finding import Discovery, Fault, Finding
from ...corpus.known_bugs.catalogue import entries_of, number_of
from ...corpus.tally import LOST_WORKER, OWN_FAULT, Comparison, Progress, Stage, Tally
from ...generators.errors import MachineError
from ..execution.harness import Harness, Pack
from ..processes.pool import LostWorkerError
from ..triage.confirmer import CatalogueUnit
from ..triage.inquiry import TriageReport
from ..triage.stages import TriageUnit
from ..triage.unconfirmed import Trials, Unconfirmed
from .backlog import Backlog, Suspect
from .fuzzing import FuzzReport, FuzzUnit
from .gauge import Gauge
from .lane import Lane
from .options import CatalogueUse, Options
from .schedule import Schedule

# After the time is up, work in progress and waiting triage get this long. The rest stays pending.
_GRACE_SECONDS = 6
# A reduction stops this much sooner, to hand in how far it has come.
_HANDING_IN_SECONDS = 2
_ENTRIES_PER_UNIT = 8
_SEARCH_SECONDS = 90
_SECONDS_BETWEEN_SAMPLES = 15
_TICK_SECONDS = 0.25

PackKeeper = Callable[[Harness, Sequence[Pack[Case]]], None]


class Observer(Protocol):
    def update(self, progress: Progress) -> None: ...

    def found(self, finding: Finding) -> None: ...


class Scheduler(Protocol):
    """It says which programs go to which target next."""

    def has_more(self, is_time_up: bool) -> bool: ...

    def take(self, jobs: int, seconds_left: float) -> tuple[Lane, FuzzUnit]: ...

    def note(self, lane: Lane, unit: FuzzUnit, report: FuzzReport) -> None: ...


class Campaign:
    def __init__(
        self,
        options: Options,
        lanes: Sequence[Lane],
        store: Store,
        observer: Observer,
        keep: PackKeeper | None = None,
        seconds_spent: float = 0,
        schedule: Scheduler | None = None,
        gauge: Gauge | None = None,
    ) -> None:
        """`keep` gets every pack that compiled. `seconds_spent` is the part of the budget that has gone already."""
        self._keep, self._gauge = keep, gauge
        self._options, self._lanes, self._store, self._observer = options, lanes, store, observer
        self.progress = Progress(options.seed, {lane.name: lane.progress for lane in lanes})
        if baseline := lanes[0].harness.baseline:
            self.progress.comparison = Comparison(baseline.configuration.version)
        self._id = store.start_campaign(
            options.seed,
            lanes[0].harness.configuration.version,
            {"targets": list(self.progress.targets), **options.to_json()}
            | ({"baseline": baseline.configuration.version} if baseline else {}),
        )
        self.progress.campaign_id = self._id
        self._started = time.monotonic() - seconds_spent
        self._stop_requested = self._has_learnt = False
        self._next_sample = 0.0
        self._schedule, self._backlog = schedule or Schedule(options, lanes, bool(keep), gauge), Backlog()
        self._fuzzing: dict[Future[FuzzReport], tuple[Lane, FuzzUnit]] = {}
        self._triaging: dict[Future[TriageReport], Suspect] = {}
        self._done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._stuck: list[Suspect] = []
        # Written once for all the units of a transaction.
        self._coverage: Counter[tuple[str, str, str, str]] = Counter()
        self._hits: Counter[tuple[str, str]] = Counter()
        self._load_known_bugs()
        self._confirming: dict[Future[tuple[Trials, float]], Lane] = {}
        self._to_confirm: deque[tuple[Lane, Sequence[int | None]]] = deque()
        for lane in lanes if options.catalogue is not CatalogueUse.NONE else ():
            self._offer_catalogue(lane, is_whole=options.catalogue is CatalogueUse.WHOLE)
        for case_id, reproducer in store.pending():
            lane = next((each for each in lanes if each.takes(reproducer.configuration)), None)
            if lane and (lane.harness.device or not reproducer.recipe.runners):
                self._backlog.add(Suspect(case_id, lane, reproducer.outcome))

    def _offer_catalogue(self, lane: Lane, is_whole: bool) -> None:
        configuration = lane.harness.configuration
        if not entries_of(configuration.owner):
            return
        lane.unconfirmed = Unconfirmed.besides(lane.known_bugs, configuration, self._options.frontends, is_whole)
        numbers = [*lane.unconfirmed.entries, None] if is_whole else []
        starts = range(0, len(numbers), _ENTRIES_PER_UNIT)
        self._to_confirm.extend((lane, numbers[start : start + _ENTRIES_PER_UNIT]) for start in starts)

    def stop(self) -> None:
        """Ends the campaign at the next tick. A signal handler may call it."""
        self._stop_requested = True

    def run(self, executor: Executor, capacity: Callable[[], int] | None = None) -> Progress:
        """`capacity` says how many units the executor can work on now, if that changes."""
        try:
            while not self._stop_requested and not self._is_past(_GRACE_SECONDS):
                self._submit_work(executor, capacity() if capacity else self._options.jobs)
                if not (self._at_work or self._backlog or self._has_more_programs()):
                    break
                before = time.monotonic()
                done = list(self._finished())
                self._backlog.note_time(time.monotonic() - before, len(self._triaging), len(self._fuzzing))
                if done or self.progress.seconds >= self._next_sample:
                    self._absorb(done)
                self._observer.update(self._refreshed())
        except (MachineError, OSError):
            self._store.end_campaign(self._id)
            raise
        with self._store.transaction():
            self._store.save_progress(self._id, self._refreshed(), ended=True)
            if self._gauge:
                self._gauge.save(self.progress)
        return self.progress

    @property
    def _at_work(self) -> int:
        return len(self._fuzzing) + len(self._triaging) + len(self._confirming)

    @property
    def _seconds_left(self) -> float:
        return (self._options.seconds or math.inf) - (time.monotonic() - self._started)

    @property
    def _regressed(self) -> frozenset[str]:
        return frozenset(self.progress.comparison.regressions if self.progress.comparison else ())

    @property
    def _news(self) -> list[int]:
        """The findings to announce. With a baseline, a bug of both builds is no news."""
        comparison = self.progress.comparison
        return list(comparison.regressions.values()) if comparison else self.progress.new_findings

    @property
    def _search_seconds(self) -> float | None:
        """A long search for a pass must not keep other failures waiting."""
        return (0 if self._backlog else _SEARCH_SECONDS) if self._options.explain else None

    def _is_past(self, extra_seconds: float) -> bool:
        return self._seconds_left + extra_seconds <= 0

    def _has_more_programs(self) -> bool:
        return self._schedule.has_more(is_time_up=self._is_past(0))

    def _refreshed(self) -> Progress:
        self.progress.seconds = time.monotonic() - self._started
        self.progress.findings = self._store.count_findings()
        taken = sum(each.outcome in KINDS for each in (*self._triaging.values(), *self._stuck))
        self.progress.pending = self._backlog.failures + taken
        return self.progress

    def _finished(self) -> Iterator[Future[Any]]:
        with contextlib.suppress(queue.Empty):
            yield self._done.get(timeout=_TICK_SECONDS)
            while True:
                yield self._done.get_nowait()

    def _submit_work(self, executor: Executor, jobs: int) -> None:
        while self._at_work < jobs:
            future: Future[Any]
            if self._to_confirm and not self._is_past(0):
                lane, numbers = self._to_confirm.popleft()
                assert lane.unconfirmed is not None
                future = executor.submit(CatalogueUnit(lane.harness, lane.known_bugs, lane.unconfirmed, numbers))
                self._confirming[future] = lane
            elif not self._backlog.is_due(jobs, len(self._triaging)) and self._has_more_programs():
                lane, unit = self._schedule.take(jobs, self._seconds_left)
                self._fuzzing[future := executor.submit(replace(unit, regressed=self._regressed))] = lane, unit
            elif self._backlog:
                suspect = self._backlog.take(self._triaging.values())
                # Another campaign on this database may have dealt with it.
                if (case := self._store.pending_case(suspect.case_id)) is None:
                    continue
                lane, reduce = suspect.lane, self._options.reduce and suspect.may_reduce
                peers = tuple(each.harness for each in self._lanes if each is not lane)
                seconds = self._seconds_left + _GRACE_SECONDS - _HANDING_IN_SECONDS
                triage = TriageUnit(lane.harness, lane.known_bugs, case, reduce, peers, lane.unconfirmed, seconds)
                triage = replace(triage, regressed=self._regressed, search_seconds=self._search_seconds)
                self._triaging[future := executor.submit(triage)] = suspect
            else:
                return
            future.add_done_callback(self._done.put)

    def _absorb(self, done: Sequence[Future[Any]]) -> None:
        known = len(self._news)
        # One worker's full disk must not roll back what the others have found.
        fatal = {each: error for each in done if isinstance(error := each.exception(), MachineError | OSError)}
        with self._store.transaction():
            for future in (each for each in done if each not in fatal):
                if future in self._fuzzing:
                    self._absorb_fuzzing(future, *self._fuzzing.pop(future))
                elif future in self._confirming:
                    self._absorb_confirming(future, self._confirming.pop(future))
                else:
                    self._absorb_triage(future, self._triaging.pop(future))
            self._save_counts()
        if self._has_learnt:
            self._load_known_bugs()
        # Only what is safely stored is reported.
        for finding_id in self._news[known:]:
            self._observer.found(self._store.finding(finding_id))
        for error in fatal.values():
            raise error

    def _save_counts(self) -> None:
        self._store.add_coverage(self._id, self._coverage)
        for (signature, target), count in self._hits.items():
            self._store.add_hits(self._id, signature, target, count)
        self._coverage.clear()
        self._hits.clear()
        self._store.save_progress(self._id, self._refreshed())
        if self.progress.seconds >= self._next_sample:
            self._next_sample = self.progress.seconds + _SECONDS_BETWEEN_SAMPLES
            self._store.add_sample(self._id, self.progress)
            if self._gauge:
                self._gauge.save(self.progress)

    def _absorb_confirming(self, future: Future[tuple[Trials, float]], lane: Lane) -> None:
        """Entries that are lost here are still confirmed when a case needs them."""
        if (error := future.exception()) is None:
            trials, seconds = future.result()
            self.progress.cpu_seconds.update({Stage.TRIAGE: seconds})
            self._absorb_trials(trials, lane)
        elif not isinstance(error, LostWorkerError):
            self._add_fault(Fault("".join(traceback.format_exception(error)), f"the catalogue on {lane.name}"))

    def _absorb_trials(self, trials: Trials, lane: Lane) -> None:
        if lane.unconfirmed is None:
            return
        for lesson in trials.lessons:
            self._store.add_known_bug(lane.harness.configuration, lesson)
        for found in trials.discoveries:
            # Two workers may have confirmed one entry at once.
            if not lane.unconfirmed.shown.get(number_of(found.name.signature) or 0):
                finding_id = self._store.add_discovery(self._id, found, found.reproducer)
                self.progress.new_findings += filter(None, [finding_id])
                # Steering will avoid it from now on, so this may be its only case to try on the baseline.
                if lane.harness.baseline:
                    self._add_suspects(lane, [found.reproducer], frozenset([found.name.signature]), is_by_catch=True)
        lane.unconfirmed = lane.unconfirmed.after(trials)
        self._has_learnt |= bool(trials.lessons)

    def _absorb_fuzzing(self, future: Future[FuzzReport], lane: Lane, unit: FuzzUnit) -> None:
        indices = unit.indices
        if error := future.exception():
            is_lost = isinstance(error, LostWorkerError)
            lane.progress.tally.add(Tally.unchecked(len(indices), LOST_WORKER if is_lost else OWN_FAULT))
            if not is_lost:
                subject = f"{lane.name}, seed {self._options.seed}, programs {indices[0]} to {indices[-1]}"
                self._add_fault(Fault("".join(traceback.format_exception(error)), subject))
            return
        report = future.result()
        self._absorb_trials(report.trials, lane)
        lane.progress.tally.add(report.tally)
        self.progress.cpu_seconds.update(report.stages)
        if self._keep:
            self._keep(unit.harness, report.packs)
        self._schedule.note(lane, unit, report)
        self._coverage.update({(lane.name, *cell): count for cell, count in report.grid.items()})
        self._hits.update({(signature, lane.name): count for signature, count in report.hits.items()})
        ids = dict(zip(report.suspects, self._add_suspects(lane, report.suspects), strict=True))
        for swept, suspect in report.swept:
            add_swept(self._store.connection, self._id, lane.name, swept, suspect and ids[suspect])
        for fault in report.faults:
            self._add_fault(fault)

    def _absorb_triage(self, future: Future[TriageReport], suspect: Suspect) -> None:
        if (case := self._store.pending_case(suspect.case_id)) is None:
            return
        if error := future.exception():
            self._retry(suspect, case, error)
            return
        report, lane = future.result().joined_in(self._store), suspect.lane
        self.progress.cpu_seconds.update({Stage.TRIAGE: report.cpu_seconds})
        self._absorb_trials(report.trials, lane)
        if report.unfinished:
            self._store.replace_pending(suspect.case_id, report.unfinished)
            self._stuck.append(suspect)
            return
        self._store.drop_pending(suspect.case_id)
        self._hits.update((signature, lane.name) for signature in report.known - suspect.counted)
        finding_id = report.file_in(self._store, self._id, case)
        self.progress.new_findings += filter(None, [finding_id])
        if suspect.outcome in KINDS and finding_id is None and not suspect.is_by_catch:
            lane.progress.tally.add(Tally(shared=1) if report.is_shared else Tally(known_hits=1))
        if report.discovery:
            self._note_comparison(report.discovery)
        self._has_learnt |= bool(report.lessons)
        signature = report.discovery.name.signature if report.discovery else min(report.known, default=None)
        name_swept(self._store.connection, suspect.case_id, signature)
        counted = suspect.counted | report.known | {*filter(None, [signature])}
        self._add_suspects(lane, report.others, counted, is_by_catch=True)

    def _note_comparison(self, discovery: Discovery) -> None:
        if (comparison := self.progress.comparison) and discovery.on_baseline:
            finding_id = self._store.id_of(discovery.name.signature)
            if discovery.is_regression:
                comparison.regressions[discovery.name.signature] = finding_id
            elif discovery.on_baseline[1] is Recheck.COULD_NOT_RUN:
                comparison.undecided.add(finding_id)

    def _retry(self, suspect: Suspect, case: Reproducer, error: BaseException) -> None:
        """The failure is real, whatever went wrong with us. If even naming it unreduced fails, it stays pending."""
        if isinstance(error, LostWorkerError) and not suspect.has_lost_a_worker:
            self._backlog.add(replace(suspect, has_lost_a_worker=True))
            return
        self._add_fault(Fault("".join(traceback.format_exception(error)), case.source, case))
        if suspect.may_reduce:
            self._backlog.add(replace(suspect, may_reduce=False))
        else:
            self._stuck.append(suspect)

    def _add_suspects(
        self, lane: Lane, cases: Sequence[Reproducer], counted: frozenset[str] = frozenset(), is_by_catch: bool = False
    ) -> list[int]:
        ids = [self._store.add_pending(self._id, case) for case in cases]
        for case_id, case in zip(ids, cases, strict=True):
            self._backlog.add(Suspect(case_id, lane, case.outcome, counted, is_by_catch=is_by_catch))
        return ids

    def _add_fault(self, fault: Fault) -> None:
        self.progress.faults += 1
        self._store.add_fault(self._id, fault)

    def _load_known_bugs(self) -> None:
        self._has_learnt = False
        for lane in self._lanes:
            lane.known_bugs = self._store.known_bugs(lane.harness.configuration)
