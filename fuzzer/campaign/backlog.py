"""The failing cases that await triage, and when triage should have a worker."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from ...corpus.cases.outcomes import KINDS, OVER_A_CAP, Outcome
from .lane import Lane

# While there are programs to run, triage may take this share of the workers' time.
_TRIAGE_SHARE = 1 / 3
# For each worker. A short campaign must still turn its first failures into findings.
_HEAD_START_SECONDS = 10
# With more failing cases than this waiting for each worker, finding more would only fill the database.
_MAX_PER_JOB = 200
# Severe cases can use up the share for hours, and then nobody would look at the others.
_MAX_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Suspect:
    """The case itself stays in the database."""

    case_id: int
    lane: Lane
    outcome: Outcome
    counted: frozenset[str] = frozenset()
    """The findings that already have a hit for the case that this came from."""
    may_reduce: bool = True
    is_by_catch: bool = False
    """Met while another case was reduced, and so not one of the campaign's programs."""
    has_lost_a_worker: bool = False

    @property
    def likeness(self) -> tuple[str, Outcome]:
        return self.lane.name, self.outcome


class Backlog:
    def __init__(self) -> None:
        self._waiting: defaultdict[tuple[str, Outcome], deque[Suspect]] = defaultdict(deque)
        self._seconds_beyond_share = 0.0
        self._now = 0.0
        self._arrivals: dict[int, float] = {}
        """By case, the earliest first."""

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    @property
    def failures(self) -> int:
        """A refusal waits here too, but will be no finding."""
        return sum(len(queue) for (_, outcome), queue in self._waiting.items() if outcome in KINDS)

    def add(self, suspect: Suspect) -> None:
        self._waiting[suspect.likeness].append(suspect)
        self._arrivals[suspect.case_id] = self._now

    def take(self, in_triage: Iterable[Suspect]) -> Suspect:
        """The most severe, but slow compiles last. Cases that end alike are often one bug, so they take turns."""
        busy = Counter(suspect.likeness for suspect in in_triage)

        def rank(suspect: Suspect) -> tuple[int, ...]:
            severity = list(Outcome).index(suspect.outcome)
            return busy[suspect.likeness], suspect.outcome in OVER_A_CAP, severity, suspect.case_id

        first = min((queue[0] for queue in self._waiting.values() if queue), key=rank)
        del self._arrivals[first.case_id]
        return self._waiting[first.likeness].popleft()

    def is_due(self, jobs: int, triaging: int) -> bool:
        """Each lesson makes fuzzing cheaper, so triage does not wait while it is within its share."""
        has_room = triaging < max(1, jobs // 2) and self._seconds_beyond_share <= _HEAD_START_SECONDS * jobs
        return self._is_overdue or len(self) > (0 if has_room else _MAX_PER_JOB * jobs)

    def note_time(self, seconds: float, triaging: int, fuzzing: int) -> None:
        self._now += seconds
        # Catching up leaves no debt, which the next severe case would have to wait for.
        if not self._is_overdue:
            self._seconds_beyond_share += seconds * (triaging - _TRIAGE_SHARE * (triaging + fuzzing))

    @property
    def _is_overdue(self) -> bool:
        return self._now - next(iter(self._arrivals.values()), self._now) > _MAX_WAIT_SECONDS
