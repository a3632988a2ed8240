"""Which programs go to which target next."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from ...corpus.cases.case import Case
from ...corpus.kept import read_seeds
from ...corpus.tally import Stage
from ...generators.building.space import ProgramSpace
from ...generators.configuration.configuration import Configuration
from ..execution.harness import Harness
from ..execution.stopwatch import Stopwatch
from .blocks import block_of, configuration_at
from .fuzzing import FuzzReport, FuzzUnit
from .gauge import Gauge
from .guide import Guide
from .lane import MIN_PACK_SIZE, Lane
from .novelty_counts import NoveltyCounts
from .options import Options
from .replays import Replays, first_cases
from .sources import Batch, Variants, built_for
from .track_record import TrackRecord

_FIXED_PACK_SIZE = 16
# A longer unit would still be at work when the time is up, and would learn of new findings late.
_UNIT_SECONDS = 8
# Without steering, the mix must not depend on timing. A kernel costs about as much as this many small programs.
_SMALL_PER_KERNEL = 8
_KERNEL_SECONDS = 3.0
# A known failure that no trigger foresaw breaks a pack. Learning its trigger costs about as much as this many.
_UNFORESEEN_PER_TRIGGER = 4


@dataclass
class _Series:
    """The programs of one size. Each size numbers its own from 0."""

    options: Options
    next_index: int = 0
    seconds: float = 0
    """The CPU time that its units took. Those still at work count with an estimate."""
    records: defaultdict[Configuration, TrackRecord] = field(default_factory=lambda: defaultdict(TrackRecord))

    @property
    def is_kernel(self) -> bool:
        return self.options.space.is_kernel

    @property
    def spent(self) -> float:
        return self.seconds if self.options.steer else self.next_index * (_SMALL_PER_KERNEL if self.is_kernel else 1)


class Schedule:
    """Small programs and kernels get equal shares of the CPU time."""

    def __init__(self, options: Options, lanes: Sequence[Lane], keeps_packs: bool, gauge: Gauge | None = None) -> None:
        self._options, self._keeps_packs, self._gauge = options, keeps_packs, gauge
        by_size, first = options.by_size(lanes[0].harness.configuration), []
        self._series, self._guide = list(map(_Series, by_size)), None
        if gauge and options.guide and options.steer:
            self._guide = Guide(kept := gauge.kept())
            if gauge.is_first_on_build:
                first = first_cases(kept, read_seeds() if options.seeds else (), gauge.aimed_files)
        self._replays = Replays(first, by_size, [lane.harness.configuration for lane in lanes])
        # A target's variants take turns.
        names = dict.fromkeys(lane.name for lane in lanes)
        self._turns = [itertools.cycle([lane for lane in lanes if lane.name == name]) for name in names]
        self._batches: deque[tuple[Lane, Harness, range, Batch]] = deque()
        self._estimates: WeakKeyDictionary[FuzzUnit, float] = WeakKeyDictionary()
        self._novelty_counts = NoveltyCounts()

    @property
    def _planned(self) -> int:
        return sum(series.next_index for series in self._series)

    def has_more(self, is_time_up: bool) -> bool:
        """Programs that went to one target go to the others too, even once the time is up."""
        return bool(self._batches) or not (is_time_up or self._planned == self._options.cases)

    def take(self, jobs: int, seconds_left: float = math.inf) -> tuple[Lane, FuzzUnit]:
        if not self._batches:
            self._plan(jobs, seconds_left)
        options, (lane, harness, indices, batch) = self._options, self._batches.popleft()
        size = self._pack_size(lane)
        size = len(indices) if not options.pack_size and len(indices) < 1.5 * size else size
        series = self._series_of(batch.source.space)
        # A kernel is compiled alone, so it breaks no pack.
        teaches = options.reduce and options.steer and not series.is_kernel
        unit = FuzzUnit(
            *(harness, lane.known_bugs, batch.source, indices, size, options.steer, self._keeps_packs),
            draws_tunings=options.vary_flags and batch.draws_tunings,
            wish=batch.wish,
            record=series.records[lane.harness.configuration],
            unconfirmed=lane.unconfirmed,
            teaches_every=_UNFORESEEN_PER_TRIGGER if teaches else 0,
        )
        self._estimates[unit] = _KERNEL_SECONDS if series.is_kernel else len(indices) * lane.seconds_per_program
        series.seconds += self._estimates[unit]
        return lane, unit

    def note(self, lane: Lane, unit: FuzzUnit, report: FuzzReport) -> None:
        series = self._series_of(unit.source.space)
        series.seconds += report.cpu_seconds - self._estimates.pop(unit, 0)
        series.records[lane.harness.configuration] += report.record
        if not series.is_kernel:
            self._novelty_counts.note(unit.harness.configuration, report.tried, report.timed)
            lane.note_unit(
                len(unit.indices), report.broken_packs, report.cpu_seconds, report.stages.get(Stage.COMPILE, 0)
            )
        if self._gauge:
            rewards = [self._gauge.reward_for(pack.blocks) for pack in report.traced]
            self._gauge.keep(self._guide.note(unit, report, rewards) if self._guide else ())

    def _series_of(self, space: ProgramSpace) -> _Series:
        return next(series for series in self._series if series.is_kernel == space.is_kernel)

    def _plan(self, jobs: int, seconds_left: float) -> None:
        lanes = [next(variants) for variants in self._turns]
        bases = [lane.harness.configuration for lane in lanes]
        if replaying := self._replays.next_options:
            series = self._series_of(replaying.space)
            indices = range(series.next_index, series.next_index + 1)
            batch = self._replays.batch(indices.start, bases)
        else:
            series = min(self._series, key=lambda series: series.spent)
            indices = self._next_indices(series, self._unit_size(lanes, jobs, seconds_left))
            batch = self._batch(series.options, indices, bases)
        options, series.next_index = series.options, indices.stop
        harnesses = list(map(self._harness_for, lanes, batch.configurations))
        self._batches.extend((lane, harness, indices, batch) for lane, harness in zip(lanes, harnesses, strict=True))
        if options.save_cases:
            stem = f"{options.seed}-kernel" if series.is_kernel else options.seed
            for index in indices:
                case = Case(batch.configurations[0], batch.source.candidates(index)[0], ())
                source = harnesses[0].source_of([case])
                (options.save_cases / f"{stem}-{index:06d}{source.suffix}").write_bytes(source.content)

    def _next_indices(self, series: _Series, size: int) -> range:
        start, cases = series.next_index, series.options.cases
        stop = block_of(series.options, start).stop
        # What is left of a block is not worth a compile of its own.
        stop = stop if stop - start < 1.5 * size else start + size
        return range(start, min(stop, start + cases - self._planned) if cases else stop)

    def _batch(self, options: Options, indices: range, bases: Sequence[Configuration]) -> Batch:
        drawn = [configuration_at(options, indices.start, base) for base in bases]
        space = options.space_for(drawn[0])
        novelty = self._novelty_counts.novelty(drawn) if options.steer and not space.is_kernel else None
        built = built_for(space, options.seed, novelty)
        if self._guide:
            return self._guide.batch(options, indices, bases, built)
        return Batch(drawn, Variants(built, options.kernels) if options.kernels else built)

    def _unit_size(self, lanes: Sequence[Lane], jobs: int, seconds_left: float) -> int:
        options, size = self._options, max(map(self._pack_size, lanes))
        if options.pack_size or not options.steer:
            return size
        slowest = max(lane.seconds_per_program / lane.harness.compiler.slowness for lane in lanes)
        size = min(size, math.ceil(min(_UNIT_SECONDS, seconds_left) / slowest))
        if options.cases:
            # The last programs are shared out, so that no core ends early.
            size = min(size, math.ceil((options.cases - self._planned) * len(lanes) / jobs))
        return max(MIN_PACK_SIZE, size)

    def _pack_size(self, lane: Lane) -> int:
        """Without steering, packs must not depend on timing, so that a seed always gives the same outcomes."""
        return self._options.pack_size or (lane.pack_size if self._options.steer else _FIXED_PACK_SIZE)

    def _harness_for(self, lane: Lane, configuration: Configuration) -> Harness:
        # A bundle's cases cannot be compiled again where they run, so each gets the very flags that it names.
        pack_flags = () if self._keeps_packs else lane.harness.compiler.pack_flags(configuration)
        trace = self._gauge and self._gauge.new_trace()
        return replace(
            lane.harness, configuration=configuration, pack_flags=pack_flags, stopwatch=Stopwatch(), trace=trace
        )
