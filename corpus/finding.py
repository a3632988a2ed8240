"""Findings: one for each bug."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .cases.case import Case
from .cases.explanation import Rank
from .cases.outcomes import KINDS, Execution, Outcome, Recheck, Status
from .cases.reproducer import Reproducer


@dataclass(frozen=True)
class Name:
    signature: str
    """Two hits with the same one are one finding."""
    title: str


@dataclass(frozen=True, eq=False)
class Discovery:
    """What triage makes of a failing case."""

    name: Name
    reproducer: Reproducer
    is_reduced: bool
    is_flaky: bool
    """The failure did not come again when the case ran alone in a fresh process."""
    cpu_seconds: float
    on_baseline: tuple[str, Recheck] | None = None
    """The baseline's version and what it makes of the case, if the campaign has one."""

    @property
    def is_regression(self) -> bool:
        return self.on_baseline is not None and self.on_baseline[1] is Recheck.PASSES


@dataclass(frozen=True, eq=False)
class Fault:
    """An error in lpfuzz's own code. It is never a finding."""

    traceback: str
    subject: str
    case: Case | Reproducer | None = None


@dataclass(frozen=True)
class Triage:
    """What people, and `recheck`, have said of a finding."""

    status: Status = Status.NEW
    note: str = ""
    url: str = ""
    duplicate_of: int | None = None
    fixed_in: str = ""
    """The version on which it passed. Seeing it on an older one does not reopen it."""

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Triage":
        return cls(Status(row["status"]), row["note"], row["url"], row["duplicate_of"], row["fixed_in"])


@dataclass(frozen=True, eq=False)
class Finding:
    id: int
    kind: Outcome
    title: str
    triage: Triage
    hits: dict[str, int]
    """By target."""
    is_reduced: bool
    is_flaky: bool
    first_seen: str
    last_seen: str
    reproducer: Reproducer
    first_bad: str | None = None
    first_fixed: str | None = None
    other_ops: tuple[str, ...] = ()
    """Ops that fail in the same way on their own."""
    known_as: int | None = None
    """Its number in the catalogue."""

    @property
    def status(self) -> Status:
        return self.triage.status

    @property
    def execution(self) -> Execution:
        return self.reproducer.execution

    @property
    def rank(self) -> Rank | None:
        return self.reproducer.impact and self.reproducer.impact.rank

    @property
    def is_explained(self) -> bool:
        return self.reproducer.cause is not None and not self.reproducer.cause.is_cut_short


def is_better(candidate: Discovery | Finding, known: Finding) -> bool:
    """A reproducer that repeats beats one that does not. Then the more severe wins, and then the plainer."""

    def rank(found: Discovery | Finding) -> tuple[int, ...]:
        case = found.reproducer
        plainness = (
            not case.probes,
            not case.cause,
            bool(case.python),
            len(case.configuration.flags),
            len(case.source),
        )
        return found.is_flaky, not found.is_reduced, KINDS.index(case.outcome), *plainness

    return rank(candidate) < rank(known)
