"""The coordinator. It hands units of work to an executor, and is the only writer of the database."""

import itertools
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ..corpus.finding import Finding
from ..corpus.outcomes import KINDS
from ..corpus.reproducer import Reproducer
from ..corpus.store import Store
from ..corpus.tally import OWN_FAULT, Progress, Tally
from ..generators.builder import generate_program
from ..generators.errors import MachineError
from ..generators.printers.frontends import PRINTERS
from .blocks import block_of, configuration_at, space_at
from .fuzzing import Fault, FuzzReport, FuzzUnit
from .harness import Harness, Pack
from .lane import Lane
from .options import Options
from .triage import TriageReport, TriageUnit

# After the time is up, work in progress and waiting triage get this long. The rest stays pending.
_GRACE_SECONDS = 20
# Triage leaves half the workers to fuzzing, unless more cases than this wait for each worker.
_BACKLOG_PER_JOB = 3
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


class Campaign:
    def __init__(
        self, options: Options, lanes: Sequence[Lane], store: Store, observer: Observer, keep: PackKeeper | None = None
    ) -> None:
        """`keep` gets every pack that compiled."""
        self._keep = keep
        self._options, self._lanes, self._store, self._observer = options, lanes, store, observer
        self.progress = Progress(options.seed, {lane.name: lane.progress for lane in lanes})
        self._id = store.start_campaign(options.seed, {"targets": list(self.progress.targets), **options.to_json()})
        self._started = time.monotonic()
        self._stop_requested = False
        self._next_index = 0
        # A target's variants take turns.
        self._turns = [itertools.cycle([lane for lane in lanes if lane.name == name]) for name in self.progress.targets]
        self._batches: deque[tuple[Lane, range]] = deque()
        self._fuzzing: dict[Future[FuzzReport], tuple[Lane, range]] = {}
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
            for future in wait(running, _TICK_SECONDS, FIRST_COMPLETED).done:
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
        options = self._options
        while len(self._fuzzing) + len(self._triaging) < options.jobs:
            is_behind = len(self._suspects) > _BACKLOG_PER_JOB * options.jobs
            triage_first = self._suspects and (is_behind or 2 * len(self._triaging) < options.jobs)
            if not triage_first and (batch := self._next_batch()):
                lane, indices = batch
                size = self._pack_size(lane)
                size = len(indices) if not options.pack_size and len(indices) < 1.5 * size else size
                unit = FuzzUnit(
                    self._harness_for(lane, indices),
                    lane.knowledge,
                    space_at(options, indices.start),
                    options.seed,
                    indices,
                    size,
                    options.steer,
                    bool(self._keep),
                )
                self._fuzzing[executor.submit(unit)] = batch
            elif self._suspects:
                suspect = self._take_suspect()
                lane = suspect.lane
                reduce = options.reduce and suspect.may_reduce
                peers = tuple(each.harness for each in self._lanes if each is not lane)
                triage = TriageUnit(lane.harness, lane.knowledge, suspect.reproducer, reduce, peers)
                self._triaging[executor.submit(triage)] = suspect
            else:
                return

    def _harness_for(self, lane: Lane, indices: range) -> Harness:
        configuration = configuration_at(self._options, indices.start, lane.harness.configuration)
        return replace(lane.harness, configuration=configuration)

    def _pack_size(self, lane: Lane) -> int:
        """Without steering, packs must not depend on timing, so that a seed always gives the same outcomes."""
        return self._options.pack_size or (lane.pack_size if self._options.steer else _FIXED_PACK_SIZE)

    def _take_suspect(self) -> _Suspect:
        """Cases that end alike are often one bug, so each waits for what the one before it teaches."""
        busy = {(each.lane.name, each.reproducer.outcome) for each in self._triaging.values()}
        free = (each for each in self._suspects if (each.lane.name, each.reproducer.outcome) not in busy)
        suspect = next(free, self._suspects[0])
        self._suspects.remove(suspect)
        return suspect

    def _next_batch(self) -> tuple[Lane, range] | None:
        """Programs that went to one target go to the others too, even once the time is up."""
        options, start = self._options, self._next_index
        if not self._batches and not self._is_past(0) and start != options.cases:
            lanes = [next(variants) for variants in self._turns]
            size = max(map(self._pack_size, lanes))
            stop = block_of(options, start).stop
            # What is left of a block is not worth a compile of its own.
            stop = stop if stop - start < 1.5 * size else start + size
            self._next_index = min(stop, options.cases or stop)
            self._batches.extend((lane, range(start, self._next_index)) for lane in lanes)
            self._save_programs(range(start, self._next_index))
        return self._batches.popleft() if self._batches else None

    def _save_programs(self, indices: range) -> None:
        options = self._options
        if options.save_cases is None:
            return
        for index in indices:
            space = space_at(options, index)
            source = PRINTERS[space.frontend]([generate_program(space, options.seed, index)])
            (options.save_cases / f"{options.seed}-{index:06d}{source.suffix}").write_text(source.text)

    def _absorb(self, future: Future[Any]) -> None:
        known = len(self.progress.new_findings)
        with self._store.transaction():
            if future in self._fuzzing:
                self._absorb_fuzzing(future, *self._fuzzing.pop(future))
            else:
                self._absorb_triage(future, self._triaging.pop(future))
            self._store.save_progress(self._id, self._refreshed())
        # Only what is safely stored is reported.
        for finding_id in self.progress.new_findings[known:]:
            self._observer.found(self._store.finding(finding_id))

    def _absorb_fuzzing(self, future: Future[FuzzReport], lane: Lane, indices: range) -> None:
        subject = f"{lane.name}, seed {self._options.seed}, programs {indices.start} to {indices.stop - 1}"
        report = self._result_of(future.result, subject)
        if report is None:
            lane.progress.tally.add(Tally.unchecked(len(indices), OWN_FAULT))
            return
        lane.progress.tally.add(report.tally)
        if self._keep:
            self._keep(self._harness_for(lane, indices), report.packs)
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
        discovery = report.discovery
        if discovery and discovery.reproducer.outcome in KINDS:
            finding_id = self._store.add_discovery(self._id, discovery, suspect.reproducer)
            if finding_id is not None:
                self.progress.new_findings.append(finding_id)
        if report.lessons:
            holds_for = (suspect.lane.harness.configuration, *report.also_holds_for)
            for configuration, lesson in itertools.product(holds_for, report.lessons):
                self._store.add_lesson(configuration, lesson)
            self._load_knowledge()
        counted = suspect.counted | report.known | {each.name.signature for each in [discovery] if each}
        self._add_suspects(suspect.lane, report.others, counted)

    def _result_of(self, result: Callable[[], Any], subject: str) -> Any:
        try:
            return result()
        except (MachineError, OSError):
            raise
        except Exception:
            self._add_fault(Fault(traceback.format_exc(), subject))
            return None

    def _add_suspects(self, lane: Lane, cases: Sequence[Reproducer], counted: frozenset[str] = frozenset()) -> None:
        self._suspects.extend(_Suspect(self._store.add_pending(self._id, each), lane, each, counted) for each in cases)

    def _add_fault(self, fault: Fault) -> None:
        self.progress.faults += 1
        self._store.add_fault(self._id, fault.traceback, fault.subject)

    def _load_knowledge(self) -> None:
        for lane in self._lanes:
            lane.knowledge = self._store.knowledge(lane.harness.configuration)
