"""Findings: one for each bug."""

from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class Finding:
    id: int
    kind: Outcome
    title: str
    status: Status
    hits: dict[str, int]
    """By target."""
    is_reduced: bool
    is_flaky: bool
    first_seen: str
    last_seen: str
    reproducer: Reproducer
