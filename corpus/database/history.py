"""Triage: every change to a finding's status, note and links is recorded, and can be undone."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from urllib.parse import urlsplit

from sqlite_utils import Database

from ...generators.errors import UserError
from ..cases.outcomes import Status
from ..finding import Triage
from .schema import now


@dataclass(frozen=True)
class Event:
    finding_id: int
    time: str
    cause: str
    """Such as `marked`, `undone`, `passes on 3.3.0` or `returned in 3.14.0`."""
    before: Triage
    after: Triage
    is_undone: bool


class History:
    """Its methods write, so they belong inside a transaction. Findings that were marked together share a change."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def triage(self, finding_id: int) -> Triage:
        rows = list(self._db.table("findings").rows_where("id = ?", [str(finding_id)]))
        if not rows:
            raise UserError(f"There is no finding {finding_id}. `lpfuzz findings` lists them.")
        return Triage.of(rows[0])

    def mark(
        self,
        finding_ids: Iterable[int],
        status: Status | None = None,
        note: str | None = None,
        url: str | None = None,
        duplicate_of: int | None = None,
        adds_to_note: bool = False,
    ) -> int | None:
        """What is None stays as it is, and an empty note or link is removed. Returns the change, if there was one."""
        if url and not is_web_link(url):
            raise UserError(f"{url!r} is no http or https link.")
        status = status or (Status.DUPLICATE if duplicate_of is not None else None)
        if duplicate_of is not None and status is not Status.DUPLICATE:
            raise UserError(f"Only a duplicate can be the duplicate of a finding, and this would be {status}.")
        given = {"status": status, "note": note, "url": url, "duplicate_of": duplicate_of}
        change, is_changed = self._next_change(), False
        for finding_id in dict.fromkeys(finding_ids):
            before = self.triage(finding_id)
            after = replace(before, **{key: each for key, each in given.items() if each is not None})
            if adds_to_note and note and before.note:
                after = replace(after, note=f"{before.note}\n{note}")
            if after.status is not Status.DUPLICATE:
                after = replace(after, duplicate_of=None)
            if after.status is not Status.FIXED:
                after = replace(after, fixed_in="")
            is_changed |= self.record(finding_id, after, "marked", change)
        return change if is_changed else None

    def undo(self, change: int | None = None) -> int:
        """Takes back a change, by default the latest mark that stands. Returns the change that this makes."""
        if change is None:
            change = self._db.execute(
                "select max(change) from history where cause = 'marked' and not undone"
            ).fetchone()[0]
        events = self.standing(change)
        if not events:
            raise UserError("There is nothing to undo.")
        undoing = self._next_change()
        for event in events:
            if self.triage(event.finding_id) != event.after:
                raise UserError(
                    f"Finding {event.finding_id} has changed since, so that cannot be undone. Mark it anew."
                )
            self.record(event.finding_id, event.before, "undone", undoing)
        self._db.execute("update history set undone = 1 where change = ?", [change])
        return undoing

    def record(self, finding_id: int, after: Triage, cause: str, change: int | None = None, time: str = "") -> bool:
        before = self.triage(finding_id)
        if after == before:
            return False
        if self.leads_to(after.duplicate_of, finding_id):
            raise UserError(f"Finding {finding_id} would be a duplicate of itself.")
        self._db.table("findings").update(finding_id, asdict(after))
        states = {"before": json.dumps(asdict(before)), "after": json.dumps(asdict(after))}
        row = {"change": change or self._next_change(), "finding_id": finding_id, "cause": cause}
        self._db.table("history").insert(row | states | {"time": time or now()})
        return True

    def leads_to(self, start: int | None, finding_id: int) -> bool:
        """Whether `start` is that finding, or by any number of steps its duplicate."""
        while start is not None and start != finding_id:
            start = self.triage(start).duplicate_of
        return start is not None

    def of(self, finding_id: int) -> list[Event]:
        """Oldest first."""
        return self._events("finding_id = ?", finding_id)

    def standing(self, change: int | None) -> list[Event]:
        """The events of a change, unless it has been undone."""
        return self._events("change = ? and not undone", change)

    def _events(self, condition: str, key: int | None) -> list[Event]:
        return [
            Event(
                row["finding_id"],
                row["time"],
                row["cause"],
                Triage.of(json.loads(row["before"])),
                Triage.of(json.loads(row["after"])),
                bool(row["undone"]),
            )
            for row in self._db.table("history").rows_where(condition, [str(key)], order_by="id")
        ]

    def _next_change(self) -> int:
        return self._db.execute("select coalesce(max(change), 0) + 1 from history").fetchone()[0]


def is_web_link(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and url.isprintable() and " " not in url
