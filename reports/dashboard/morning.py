"""The top of the front page: what is new, what matters most, what has regressed, and whether coverage still grows."""

from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

from ...corpus.cases.explanation import Rank
from ...corpus.database.campaign_records import CampaignRecord
from ...corpus.database.checks import CheckRecord, checks
from ...corpus.database.overview import Growth, growth_of, regressions
from ...corpus.database.queries import OPEN, Row, Selection, rows_of, selected_ids

_SHOWN = 3


@dataclass(frozen=True)
class Morning:
    uncatalogued: list[int]
    """Of the findings that the latest campaign was the first to meet."""
    new: list[Row]
    by_rank: dict[Rank, int]
    """Open findings."""
    worst: list[Row]
    regressions: dict[int, str]
    regressed: list[Row]
    growth: Growth
    checks: list[CheckRecord]


def morning(connection: Connection, latest: CampaignRecord) -> Morning:
    def ids(**fields: Any) -> list[int]:
        return selected_ids(connection, Selection(**fields))

    def first(numbers: list[int]) -> list[Row]:
        return rows_of(connection, numbers[:_SHOWN])

    still_open, reasons = ids(status=OPEN), regressions(connection)
    regressed = {number: reasons[number] for number in still_open if number in reasons}
    uncatalogued = ids(campaign=str(latest.id), known="no")
    return Morning(
        uncatalogued,
        first(uncatalogued or ids(campaign=str(latest.id))),
        {rank: len(ids(status=OPEN, impact=rank)) for rank in (Rank.SILENT, Rank.BLOCKS)},
        first(still_open),
        regressed,
        first(list(regressed)),
        growth_of(connection, latest),
        checks(connection)[:_SHOWN],
    )
