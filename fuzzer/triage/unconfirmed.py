"""Which parts of the catalogue a campaign has yet to confirm, and what its workers report of them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ...corpus.finding import Discovery
from ...corpus.known_bugs.catalogue import entries_of
from ...corpus.known_bugs.catalogue_lessons import catalogue_lessons, lessons_for
from ...corpus.known_bugs.known_bugs import KnownBug, KnownBugs
from ...generators.configuration.configuration import Configuration, Frontend
from ...generators.configuration.targets import target_named


@dataclass(eq=False)
class Trials:
    """What a worker has found out about the catalogue."""

    tried: set[int] = field(default_factory=set)
    """Lessons, by their position in the catalogue."""
    shown: dict[int, bool] = field(default_factory=dict)
    """For each entry that was tried, whether its case fails."""
    unforeseen: Counter[int] = field(default_factory=Counter)
    """By entry: failures that only their log showed to be known."""
    lessons: list[KnownBug] = field(default_factory=list)
    discoveries: list[Discovery] = field(default_factory=list)


@dataclass(frozen=True)
class Unconfirmed:
    """What a campaign has yet to confirm for one configuration. Workers get it with each unit of work."""

    configuration: Configuration
    frontends: tuple[Frontend, ...]
    lessons: frozenset[int]
    shown: Mapping[int, bool] = field(default_factory=dict)
    unforeseen: Counter[int] = field(default_factory=Counter)

    @classmethod
    def besides(
        cls, known_bugs: KnownBugs, configuration: Configuration, frontends: tuple[Frontend, ...], whole_family: bool
    ) -> "Unconfirmed":
        offered = {lesson for lesson in lessons_for(configuration, whole_family) if lesson.bug not in known_bugs}
        return cls(configuration, frontends, frozenset(at for at, e in enumerate(catalogue_lessons()) if e in offered))

    def after(self, trials: Trials) -> "Unconfirmed":
        shown, unforeseen = {**self.shown, **trials.shown}, self.unforeseen + trials.unforeseen
        return replace(self, lessons=self.lessons - trials.tried, shown=shown, unforeseen=unforeseen)

    @property
    def entries(self) -> list[int]:
        """Those that were met on its kind of target."""
        family, own = self.configuration.target.family, entries_of(self.configuration.owner)
        hit = {number for number, entry in own.items() if family in {target_named(e).family for e in entry["hits"]}}
        return sorted(hit.union(filter(None, (catalogue_lessons()[at].entry for at in self.lessons))))
