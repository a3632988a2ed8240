"""What the stages of triage know of one failure, and the report that they make of it."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...corpus.cases.case import Case
from ...corpus.cases.outcomes import KINDS, Outcome, Recheck
from ...corpus.cases.reproducer import Reproducer
from ...corpus.database.causes import signature_for
from ...corpus.database.store import Store
from ...corpus.finding import Discovery
from ...corpus.known_bugs.known_bugs import KnownBug, KnownBugs
from ...generators.configuration.configuration import Configuration
from ..execution.harness import Harness
from ..execution.recording import reproducer_of
from ..execution.verdict import Verdict
from ..processes.cpu_time import cpu_seconds_used
from ..reduction.driver import Reduction
from ..reduction.graph.reducer import GraphReduction
from .unconfirmed import Trials

# A slow compile is followed at a lower limit and exported at a lower one still, so that it repeats
# when the machine is less busy, and on a faster one.
TIMEOUT_SHARE_FOLLOWED, TIMEOUT_SHARE_EXPORTED = 0.75, 0.5


@dataclass(frozen=True, eq=False)
class TriageReport:
    known: frozenset[str] = frozenset()
    """The signatures of the known findings that the case shows."""
    discovery: Discovery | None = None
    lessons: Sequence[KnownBug] = ()
    others: Sequence[Reproducer] = ()
    """Further failures that need triage."""
    also_holds_for: tuple[Configuration, ...] = ()
    """Other configurations in which the lesson's pattern fails in the same way."""
    cpu_seconds: float = 0
    unfinished: Reproducer | None = None
    """As far as it was reduced, if the campaign's time ran out or it could not be tried again."""
    trials: Trials = field(default_factory=Trials)
    is_shared: bool = False
    """Whether the baseline fails on it too."""

    def joined_in(self, store: Store) -> "TriageReport":
        """Under the signature of a finding that has its cause, if there is one."""
        if not (self.discovery and (signature := signature_for(store, self.discovery.reproducer))):
            return self
        discovery = replace(self.discovery, name=replace(self.discovery.name, signature=signature))
        return replace(self, discovery=discovery, lessons=[replace(each, signature=signature) for each in self.lessons])

    def file_in(self, store: Store, campaign_id: int, original: Reproducer) -> int | None:
        """Returns the id of its finding, if that is new. A refusal teaches a trigger, but is no finding."""
        for configuration in (original.configuration, *self.also_holds_for):
            for lesson in self.lessons:
                store.add_known_bug(configuration, lesson)
        if self.discovery and self.discovery.reproducer.outcome in KINDS:
            return store.add_discovery(campaign_id, self.discovery, original)
        return None


@dataclass(eq=False)
class Inquiry:
    """The first fields say what is asked. The stages fill in the rest."""

    harness: Harness
    known_bugs: KnownBugs
    first: Verdict[Any]
    """The failure as it was met, or as the graph of a user's source shows it."""
    may_reduce: bool = True
    peers: Sequence[Harness] = ()
    """A campaign's other configurations."""
    record: Reproducer | None = None
    """`first` as it was stored, if it was."""
    blamed_line: int | None = None
    """Of a user's source."""
    source_seconds: float | None = None
    """The CPU time for reducing a user's source, if not the default."""
    on_better: Callable[[Verdict[Any]], None] = lambda _verdict: None
    """It gets each smaller source."""
    stop_at: float = math.inf
    """On the monotonic clock."""
    regressed: frozenset[str] = frozenset()
    """The signatures that the campaign has already shown to be regressions."""
    search_seconds: float | None = None
    """The CPU time for leaving out passes. With None, a finding is not explained at all."""

    reduction: Reduction[Any, Any] | None = None
    confirmed: Verdict[Any] | None = None
    is_reduced: bool = False
    is_flaky: bool = False
    is_put_off: bool = False
    """The second try gave no verdict, as when something else ended the compiler. That says nothing of the first."""
    known_as: str | None = None
    """The signature of the known finding that it turns out to be."""
    on_baseline: Recheck | None = None
    discovery: Discovery | None = None
    lessons: list[KnownBug] = field(default_factory=list)
    others: list[Verdict[Any]] = field(default_factory=list)
    also_holds_for: tuple[Configuration, ...] = ()
    started: float = field(default_factory=cpu_seconds_used)

    @property
    def best(self) -> Verdict[Any]:
        return self.reduction.best if self.reduction else self.first

    @property
    def graph(self) -> GraphReduction | None:
        """The reduction, if it is that of a graph whose failure repeats."""
        return self.reduction if isinstance(self.reduction, GraphReduction) else None

    def harness_at(self, timeout_share: float) -> Harness:
        if self.first.outcome is not Outcome.TIMEOUT or not self.graph_is_at_hand:
            return self.harness
        limits = self.harness.limits
        return replace(self.harness, limits=replace(limits, cpu_seconds=limits.cpu_seconds * timeout_share))

    @property
    def graph_is_at_hand(self) -> bool:
        return isinstance(self.first.case, Case)

    def is_called_off(self) -> bool:
        return time.monotonic() > self.stop_at

    @property
    def is_over(self) -> bool:
        """A known bug that the baseline lacks still needs a case that shows so."""
        if self.on_baseline is Recheck.PASSES:
            return self.known_as in self.regressed
        return self.known_as is not None or self.on_baseline is Recheck.SAME

    def go_through(self, stages: Iterable[Callable[["Inquiry"], None]]) -> TriageReport:
        for stage in stages:
            if not self.is_over:
                stage(self)
            if self.is_put_off:
                return TriageReport(cpu_seconds=cpu_seconds_used() - self.started, unfinished=self.record)
            if self.reduction and self.is_called_off() and not self.discovery:
                # A name or a trigger from half a reduction would stay wrong for good.
                best = reproducer_of(self.best, self.harness)
                return TriageReport(cpu_seconds=cpu_seconds_used() - self.started, unfinished=best)
        met = (*(self.graph.others.values() if self.graph else ()), *self.others)
        others = [reproducer_of(verdict, self.harness_at(TIMEOUT_SHARE_FOLLOWED)) for verdict in met]
        signature = self.discovery.name.signature if self.discovery else self.known_as or ""
        lessons = [replace(lesson, signature=signature) for lesson in self.lessons]
        known = frozenset([self.known_as]) if self.known_as and not self.discovery else self.first.known
        seconds = cpu_seconds_used() - self.started
        is_shared = self.on_baseline is Recheck.SAME
        return TriageReport(known, self.discovery, lessons, others, self.also_holds_for, seconds, is_shared=is_shared)
