"""Findings: one for each bug."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .outcomes import Outcome, Status
from .reproducer import Reproducer
from .signatures import Name


@dataclass(frozen=True, eq=False)
class Discovery:
    """What triage makes of a failing case."""

    name: Name
    reproducer: Reproducer
    is_reduced: bool
    is_flaky: bool
    """The failure did not come again when the case ran alone in a fresh process."""
    cpu_seconds: float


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

    @property
    def status(self) -> Status:
        return self.triage.status
