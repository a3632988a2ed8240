"""The coordinator. It hands units of work to an executor, and is the only writer of the database."""

import itertools
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ..corpus.case import Case
from ..corpus.finding import Finding
from ..corpus.outcomes import KINDS, Outcome
from ..corpus.reproducer import Reproducer
from ..corpus.store import Store
from ..corpus.tally import OWN_FAULT, Progress, Tally
from ..generators.errors import MachineError
from ..generators.interest import Interest, candidates
from .blocks import block_of, configuration_at, space_at
from .experience import Experience
from .fuzzing import Fault, FuzzReport, FuzzUnit
from .harness import Harness, Pack, source_of
from .lane import Lane
from .options import Options
from .triage import TriageReport, TriageUnit

# After the time is up, work in progress and waiting triage get this long. The rest stays pending.
_GRACE_SECONDS = 20
# Triage may take this share of the workers' time, and get this far ahead of it for each worker.
_TRIAGE_SHARE = 0.75
_TRIAGE_LEAD_SECONDS = 5
# With more failing cases than this waiting for each worker, finding more would only fill the database.
_MAX_BACKLOG_PER_JOB = 50
_SECONDS_BETWEEN_SAMPLES = 15
_FIXED_PACK_SIZE = 16
_TICK_SECONDS = 0.25

PackKeeper = Callable[[Harness, Sequence[Pack]], None]


class Observer(Protocol):
    def update(self, progress: Progress) -> None: ...

    def found(self, finding: Finding) -> None: ...


@dataclass(frozen=True)
class _Suspect:
    case_id: int
    lane: Lane
    reproducer: Reproducer
    counted: frozenset[str] = frozenset()
    """The findings that already have a hit for the case that this came from."""
    may_reduce: bool = True
    is_by_catch: bool = False
    """Met while another case was reduced, and so not one of the campaign's programs."""


class Campaign:
    def __init__(
        self, options: Options, lanes: Sequence[Lane], store: Store, observer: Observer, keep: PackKeeper | None = None
    ) -> None:
        """`keep` gets every pack that compiled."""
        self._keep = keep
        self._options, self._lanes, self._store, self._observer = options, lanes, store, observer
        self.progress = Progress(options.seed, {lane.name: lane.progress for lane in lanes})
        self._id = store.start_campaign(
            options.seed,
            lanes[0].harness.configuration.version,
            {"targets": list(self.progress.targets), **options.to_json()},
        )
        self._started = time.monotonic()
        self._stop_requested = False
        self._next_index = 0
        # A target's variants take turns.
        self._turns = [itertools.cycle([lane for lane in lanes if lane.name == name]) for name in self.progress.targets]
        self._batches: deque[tuple[Lane, range, Interest | None]] = deque()
        self._experience = Experience()
        self._triage_lead = self._next_sample = 0.0
        self._fuzzing: dict[Future[FuzzReport], tuple[Lane, FuzzUnit]] = {}
        self._triaging: dict[Future[TriageReport], _Suspect] = {}
        self._suspects: deque[_Suspect] = deque()
        self._stuck: list[_Suspect] = []
        self._load_knowledge()
        for case_id, reproducer in store.pending():
            lane = next((each for each in lanes if each.takes(reproducer.configuration)), None)
            if lane and (lane.harness.device or not reproducer.recipe.runners):
                self._suspects.append(_Suspect(case_id, lane, reproducer))

    def stop(self) -> None:
        """Ends the campaign at the next tick. A signal handler may call it."""
        self._stop_requested = True

    def run(self, executor: Executor) -> Progress:
        while not self._stop_requested and not self._is_past(_GRACE_SECONDS):
            self._submit_work(executor)
            running: list[Future[Any]] = [*self._fuzzing, *self._triaging]
            if not running:
                break
            before = time.monotonic()
            done = wait(running, _TICK_SECONDS, FIRST_COMPLETED).done
            self._note_time(time.monotonic() - before)
            for future in done:
                self._absorb(future)
            self._observer.update(self._refreshed())
        self._store.save_progress(self._id, self._refreshed(), ended=True)
        return self.progress

    def _is_past(self, extra_seconds: float) -> bool:
        budget = self._options.seconds
        return budget is not None and time.monotonic() - self._started >= budget + extra_seconds

    def _refreshed(self) -> Progress:
        self.progress.seconds = time.monotonic() - self._started
        self.progress.findings = self._store.count_findings()
        waiting = (*self._suspects, *self._triaging.values(), *self._stuck)
        self.progress.pending = sum(each.reproducer.outcome in KINDS for each in waiting)
        return self.progress

    def _submit_work(self, executor: Executor) -> None:
        while len(self._fuzzing) + len(self._triaging) < self._options.jobs:
            if not self._is_triage_due() and (unit := self._next_unit()):
                self._fuzzing[executor.submit(unit[1])] = unit
            elif self._suspects:
                suspect = self._take_suspect()
                lane = suspect.lane
                reduce = self._options.reduce and suspect.may_reduce
                peers = tuple(each.harness for each in self._lanes if each is not lane)
                triage = TriageUnit(lane.harness, lane.knowledge, suspect.reproducer, reduce, peers)
                self._triaging[executor.submit(triage)] = suspect
            else:
                return

    def _is_triage_due(self) -> bool:
        """Each lesson makes fuzzing cheaper, so triage goes first. But fuzzing always keeps its share of the time."""
        if len(self._suspects) > _MAX_BACKLOG_PER_JOB * self._options.jobs:
            return True
        return bool(self._suspects) and self._triage_lead <= _TRIAGE_LEAD_SECONDS * self._options.jobs

    def _note_time(self, seconds: float) -> None:
        gained = len(self._triaging) * (1 - _TRIAGE_SHARE) - len(self._fuzzing) * _TRIAGE_SHARE
        self._triage_lead = max(0.0, self._triage_lead + gained * seconds)

    def _harness_for(self, lane: Lane, indices: range) -> Harness:
        configuration = configuration_at(self._options, indices.start, lane.harness.configuration)
        return replace(lane.harness, configuration=configuration)

    def _pack_size(self, lane: Lane) -> int:
        """Without steering, packs must not depend on timing, so that a seed always gives the same outcomes."""
        return self._options.pack_size or (lane.pack_size if self._options.steer else _FIXED_PACK_SIZE)

    def _take_suspect(self) -> _Suspect:
        """Slow compiles go last. Cases that end alike are often one bug, so each waits for the one before it."""
        busy = {(each.lane.name, each.reproducer.outcome) for each in self._triaging.values()}

        def delay(suspect: _Suspect) -> tuple[bool, bool]:
            outcome = suspect.reproducer.outcome
            return (suspect.lane.name, outcome) in busy, outcome in (Outcome.TIMEOUT, Outcome.MEMORY)

        suspect = min(self._suspects, key=delay)
        self._suspects.remove(suspect)
        return suspect

    def _next_unit(self) -> tuple[Lane, FuzzUnit] | None:
        """Programs that went to one target go to the others too, even once the time is up."""
        options, start = self._options, self._next_index
        if not self._batches and not self._is_past(0) and start != options.cases:
            lanes = [next(variants) for variants in self._turns]
            size, stop = max(map(self._pack_size, lanes)), block_of(options, start).stop
            # What is left of a block is not worth a compile of its own.
            stop = stop if stop - start < 1.5 * size else start + size
            self._next_index = min(stop, options.cases or stop)
            indices = range(start, self._next_index)
            configurations = (self._harness_for(lane, indices).configuration for lane in lanes)
            interest = self._experience.interest(configurations) if options.steer else None
            self._batches.extend((lane, indices, interest) for lane in lanes)
            self._save_programs(indices, interest)
        if not self._batches:
            return None
        lane, indices, interest = self._batches.popleft()
        size = self._pack_size(lane)
        size = len(indices) if not options.pack_size and len(indices) < 1.5 * size else size
        harness, space = self._harness_for(lane, indices), space_at(options, indices.start)
        keeps = bool(self._keep)
        return lane, FuzzUnit(
            harness, lane.knowledge, space, options.seed, indices, size, options.steer, keeps, interest
        )

    def _save_programs(self, indices: range, interest: Interest | None) -> None:
        options = self._options
        if options.save_cases is None:
            return
        space, configuration = (
            space_at(options, indices.start),
            self._harness_for(self._lanes[0], indices).configuration,
        )
        for index in indices:
            source = source_of([Case(configuration, candidates(space, options.seed, index, interest)[0], ())])
            (options.save_cases / f"{options.seed}-{index:06d}{source.suffix}").write_text(source.text)

    def _absorb(self, future: Future[Any]) -> None:
        known = len(self.progress.new_findings)
        with self._store.transaction():
            if future in self._fuzzing:
                self._absorb_fuzzing(future, *self._fuzzing.pop(future))
            else:
                self._absorb_triage(future, self._triaging.pop(future))
            self._store.save_progress(self._id, self._refreshed())
            if self.progress.seconds >= self._next_sample:
                self._next_sample = self.progress.seconds + _SECONDS_BETWEEN_SAMPLES
                self._store.add_sample(self._id, self.progress)
        # Only what is safely stored is reported.
        for finding_id in self.progress.new_findings[known:]:
            self._observer.found(self._store.finding(finding_id))

    def _absorb_fuzzing(self, future: Future[FuzzReport], lane: Lane, unit: FuzzUnit) -> None:
        indices = unit.indices
        subject = f"{lane.name}, seed {self._options.seed}, programs {indices.start} to {indices.stop - 1}"
        report = self._result_of(future.result, subject)
        if report is None:
            lane.progress.tally.add(Tally.unchecked(len(indices), OWN_FAULT))
            return
        lane.progress.tally.add(report.tally)
        if self._keep:
            self._keep(unit.harness, report.packs)
        self._experience.note(unit.harness.configuration, report.tried, report.timed)
        self._store.add_coverage(self._id, lane.name, report.grid)
        lane.note_failures(report.broken_packs, len(indices))
        for signature, count in report.hits.items():
            self._store.add_hits(signature, lane.name, count)
        self._add_suspects(lane, report.suspects)
        for fault in report.faults:
            self._add_fault(fault)

    def _absorb_triage(self, future: Future[TriageReport], suspect: _Suspect) -> None:
        report = self._result_of(future.result, suspect.reproducer.source)
        if report is None:
            # The failure is real, whatever went wrong with us. If even this fails, it stays pending.
            if suspect.may_reduce:
                self._suspects.append(replace(suspect, may_reduce=False))
            else:
                self._stuck.append(suspect)
            return
        self._store.drop_pending(suspect.case_id)
        for signature in report.known - suspect.counted:
            self._store.add_hits(signature, suspect.lane.name)
        discovery, findings_before = report.discovery, len(self.progress.new_findings)
        if discovery and discovery.reproducer.outcome in KINDS:
            finding_id = self._store.add_discovery(self._id, discovery, suspect.reproducer)
            if finding_id is not None:
                self.progress.new_findings.append(finding_id)
        is_known = suspect.reproducer.outcome in KINDS and len(self.progress.new_findings) == findings_before
        suspect.lane.progress.tally.known_hits += is_known and not suspect.is_by_catch
        if report.lessons:
            for configuration in (suspect.lane.harness.configuration, *report.also_holds_for):
                for lesson in report.lessons:
                    self._store.add_lesson(configuration, lesson)
            self._load_knowledge()
        counted = suspect.counted | report.known | {each.name.signature for each in [discovery] if each}
        self._add_suspects(suspect.lane, report.others, counted, is_by_catch=True)

    def _result_of(self, result: Callable[[], Any], subject: str) -> Any:
        try:
            return result()
        except (MachineError, OSError):
            raise
        except Exception:
            self._add_fault(Fault(traceback.format_exc(), subject))
            return None

    def _add_suspects(
        self, lane: Lane, cases: Sequence[Reproducer], counted: frozenset[str] = frozenset(), is_by_catch: bool = False
    ) -> None:
        for case in cases:
            case_id = self._store.add_pending(self._id, case)
            self._suspects.append(_Suspect(case_id, lane, case, counted, is_by_catch=is_by_catch))

    def _add_fault(self, fault: Fault) -> None:
        self.progress.faults += 1
        self._store.add_fault(self._id, fault.traceback, fault.subject)

    def _load_knowledge(self) -> None:
        for lane in self._lanes:
            lane.knowledge = self._store.knowledge(lane.harness.configuration)
