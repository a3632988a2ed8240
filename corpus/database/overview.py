"""What has changed overnight: what is new, what has regressed, and whether campaigns still get further."""

import sqlite3
from dataclasses import dataclass

from ...generators.configuration.releases import age_key
from .campaign_records import CampaignRecord, samples_of

# The end of a campaign, in which growth still counts as going on.
_RECENT_SHARE = 0.25


@dataclass(frozen=True)
class Growth:
    """Of one campaign."""

    new_pairs: int
    """Of an op and a type on a target, which no earlier campaign had tried."""
    recent_seconds: float
    recent_findings: int
    blocks: int | None
    """Of the compiler, if it measured them."""
    recent_blocks: int


def regressions(connection: sqlite3.Connection) -> dict[int, str]:
    """The findings that an earlier build lacks, or that were fixed and have returned. Each has how that is known."""
    query = """
        select id, rechecks.version, findings.version from findings join rechecks on finding_id = id
        where result = 'passes' and not flaky and rechecks.version != findings.version"""
    passing = sorted(connection.execute(query), key=lambda row: age_key(row[1]))
    found = {number: f"passes on {older}" for number, older, own in passing if age_key(older) <= age_key(own)}
    query = "select finding_id, cause from history where cause like 'returned in %' order by id"
    return found | dict(connection.execute(query))


def growth_of(connection: sqlite3.Connection, campaign: CampaignRecord) -> Growth:
    query = """
        select count(*) from (select target, op, type from coverage where campaign_id = :id
            except select target, op, type from coverage
            where campaign_id in (select id from campaigns where (started, id) < (:started, :id)))"""
    (pairs,) = connection.execute(query, {"id": campaign.id, "started": campaign.started}).fetchone()
    recent = campaign.seconds * _RECENT_SHARE
    findings = [(each.seconds, each.findings) for each in samples_of(connection, campaign)]
    query = "select seconds, blocks from reach_samples where campaign_id = ? order by seconds"
    blocks = connection.execute(query, [campaign.id]).fetchall()
    return Growth(pairs, recent, _gain(findings, recent), blocks[-1][1] if blocks else None, _gain(blocks, recent))


def _gain(course: list[tuple[float, int]], recent: float) -> int:
    """In its last `recent` seconds."""
    before = [count for seconds, count in course if seconds <= course[-1][0] - recent]
    return course[-1][1] - (before[-1] if before else course[0][1]) if course else 0
