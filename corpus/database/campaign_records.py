"""What the database says of campaigns, those that still run included."""

import json
import sqlite3
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from ...generators.graph.serialisation import Json
from ..cases.outcomes import Outcome

# A campaign saves its progress after each unit of work, and none takes this long.
_SILENT_SECONDS = 300
_MAX_SAMPLES = 240


class State(StrEnum):
    RUNNING = "running"
    ENDED = "ended"
    SILENT = "silent"
    """It never ended, and writes no more. It was probably killed."""


@dataclass(frozen=True)
class CampaignRecord:
    id: int
    started: str
    ended: str | None
    seed: int
    version: str
    seconds: float
    programs: int
    findings: int
    """Those that it was the first to meet."""
    options: Json

    @property
    def state(self) -> State:
        if self.ended:
            return State.ENDED
        age = (datetime.now(UTC) - datetime.fromisoformat(self.started)).total_seconds()
        return State.RUNNING if age - self.seconds < _SILENT_SECONDS else State.SILENT

    @property
    def rate(self) -> float:
        """Programs a second."""
        return self.programs / self.seconds if self.seconds else 0.0

    @property
    def share_done(self) -> float | None:
        """Of its budget, if it has one."""
        spent = {"seconds": self.seconds, "cases": self.programs}
        shares = [min(1.0, used / self.options[name]) for name, used in spent.items() if self.options.get(name)]
        return max(shares, default=None)


@dataclass(frozen=True)
class TargetRecord:
    name: str
    device: str
    cases: int
    executed: int
    elements: int
    checked: int
    pinned: int
    outcomes: dict[Outcome, int]
    unchecked_because: dict[str, int]


@dataclass(frozen=True)
class Sample:
    """Totals since the campaign's start."""

    seconds: float
    programs: int
    findings: int


def campaigns(connection: sqlite3.Connection) -> list[CampaignRecord]:
    """The latest first."""
    query = """
        select options, id, started, ended, seed, version, seconds, programs,
            (select count(*) from findings where campaign_id = campaigns.id)
        from campaigns order by started desc, id desc"""
    return [CampaignRecord(*row, options=json.loads(options)) for options, *row in connection.execute(query)]


def latest_campaign(connection: sqlite3.Connection) -> CampaignRecord | None:
    """`check` stores a failure as a campaign of one case, which does not count while there is another."""
    found = campaigns(connection)
    return next((each for each in found if "check" not in each.options), next(iter(found), None))


def targets_of(connection: sqlite3.Connection, campaign_id: int) -> list[TargetRecord]:
    query = """
        select outcomes, unchecked_because, target, device, cases, executed, elements, elements_checked, elements_pinned
        from tallies where campaign_id = ? order by target"""
    return [
        TargetRecord(
            *row,
            outcomes={Outcome(name): count for name, count in json.loads(outcomes).items()},
            unchecked_because=json.loads(reasons),
        )
        for outcomes, reasons, *row in connection.execute(query, [campaign_id])
    ]


def samples_of(connection: sqlite3.Connection, campaign: CampaignRecord) -> list[Sample]:
    """From its start to its latest state, and thinned to what a chart can show."""
    query = """
        select max(seconds), programs, findings from samples where campaign_id = :id and seconds < :end
        group by cast(seconds * :count / :end as integer) order by 1"""
    rows = connection.execute(query, {"id": campaign.id, "end": campaign.seconds, "count": _MAX_SAMPLES})
    samples = [Sample(0.0, 0, 0), *(Sample(*row) for row in rows)]
    # Samples also count the fixed findings that returned.
    return [*samples, Sample(campaign.seconds, campaign.programs, max(campaign.findings, samples[-1].findings))]


def count_pending(connection: sqlite3.Connection, campaign_id: int) -> int:
    """Failing cases that are not yet confirmed and reduced."""
    query = "select count(*) from cases where role = 'pending' and campaign_id = ? and outcome != 'unsupported'"
    return connection.execute(query, [campaign_id]).fetchone()[0]


def count_faults(connection: sqlite3.Connection, campaign_id: int) -> int:
    return connection.execute("select count(*) from faults where campaign_id = ?", [campaign_id]).fetchone()[0]
