"""Takes another database into this one. Doing so again changes nothing, in whatever order databases are merged."""

import json
import sqlite3
import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any

from ...generators.errors import UserError
from ..cases.documents import reproducer_from_json
from ..finding import Triage, is_better
from ..known_bugs.documents import known_bug_from_json
from .causes import join_by_cause
from .history import is_web_link
from .reach import keep, kept_cases
from .store import Store

Row = dict[str, Any]

# Only the campaign itself writes these, so the copy that has come further holds all that the other does.
_OWN_TABLES = ("tallies", "samples", "coverage", "faults", "reached", "reach_samples")
_OF_REDUCED_CASE = (
    *("kind", "title", "ops", "types", "version", "reduced", "flaky", "reduction_seconds"),
    *("impact", "harm", "cause", "place"),
)


@dataclass(frozen=True)
class Merged:
    campaigns: int
    """Those that are new here, or have come further."""
    new_findings: list[int]
    known_findings: int
    pending: int


def merge(source: Store, into: Store) -> Merged:
    """It writes, so it belongs inside a transaction of `into`."""
    try:
        with source.snapshot():
            return _Merger(source, into).run()
    except UserError:
        raise
    except (LookupError, TypeError, ValueError, StopIteration, zlib.error, sqlite3.IntegrityError) as error:
        raise _damaged(source, error) from None


class _Merger:
    def __init__(self, source: Store, into: Store) -> None:
        self._source, self._into = source, into
        self._campaign_ids: dict[int, int] = {}
        self._finding_ids: dict[int, int] = {}

    def run(self) -> Merged:
        for row in self._theirs("builds"):
            self._insert("builds", row, "do nothing")
        keep(self._into.connection, kept_cases(self._source.connection))
        advanced = [row["id"] for row in self._theirs("campaigns", order="started, id") if self._take_campaign(row)]
        pending = sum(map(self._take_pending, advanced))
        rows = self._theirs("findings")
        before = {row["signature"]: self._ours("findings", "signature", row) for row in rows}
        for row in rows:
            self._take_finding(row, before[row["signature"]])
        for row in rows:
            self._take_triage(row, before[row["signature"]])
        self._take_counts_and_lessons()
        join_by_cause(self._into)
        new = [self._finding_ids[row["id"]] for row in rows if before[row["signature"]] is None]
        return Merged(len(advanced), new, len(rows) - len(new), pending)

    def _take_campaign(self, row: Row) -> bool:
        """Whether it brought anything."""
        ours = self._ours("campaigns", "uuid", row)
        if ours is None:
            own_id = self._insert("campaigns", row)
        elif (bool(row["ended"]), row["seconds"]) > (bool(ours["ended"]), ours["seconds"]):
            self._update("campaigns", own_id := ours["id"], row, ("seconds", "programs", "ended"))
        else:
            self._campaign_ids[row["id"]] = ours["id"]
            return False
        self._campaign_ids[row["id"]] = own_id
        for table in _OWN_TABLES:
            self._into.connection.execute(f"delete from {table} where campaign_id = ?", [own_id])
            for each in self._theirs(table, "campaign_id = ?", row["id"]):
                self._insert(table, each)
        return True

    def _take_pending(self, campaign_id: int) -> int:
        waiting = "role = 'pending' and campaign_id = ?"
        ours = {each["document"] for each in _rows(self._into, "cases", waiting, self._campaign_ids[campaign_id])}
        new = [each for each in self._theirs("cases", waiting, campaign_id) if each["document"] not in ours]
        for case in new:
            self._take_case(case)
        return len(new)

    def _take_finding(self, row: Row, ours: Row | None) -> None:
        cases = self._theirs("cases", "finding_id = ?", row["id"])
        theirs = self._source.finding(row["id"])
        if ours is None:
            self._finding_ids[row["id"]] = self._insert("findings", row | asdict(Triage()))
            for case in cases:
                self._take_case(case)
            return
        own_id = self._finding_ids[row["id"]] = ours["id"]
        changed = [each for each in ("first_bad", "first_fixed") if row[each] and not ours[each]]
        changed += ["first_seen", "campaign_id"] * (row["first_seen"] < ours["first_seen"])
        changed += ["last_seen"] * (row["last_seen"] > ours["last_seen"])
        if is_better(theirs, self._into.finding(own_id)):
            changed += _OF_REDUCED_CASE
            self._into.connection.execute("delete from cases where finding_id = ? and role = 'reduced'", [own_id])
            self._take_case(next(each for each in cases if each["role"] == "reduced"))
        self._update("findings", own_id, row, tuple(changed))

    def _take_case(self, row: Row) -> None:
        # A case that cannot be read would stop every later command.
        reproducer_from_json(json.loads(row["document"]))
        self._insert("cases", row)

    def _take_triage(self, row: Row, before: Row | None) -> None:
        """The later mark wins, but a note or link is never replaced by none."""
        own_id, history = self._finding_ids[row["id"]], self._into.history
        ours, our_events = history.triage(own_id), history.of(own_id)
        our_time = max((each.time for each in our_events), default="")
        their_time = max((each.time for each in self._source.history.of(row["id"])), default="")
        theirs = Triage.of(self._with_own_ids(row) | {"url": row["url"] if is_web_link(row["url"]) else ""})
        had = [state for each in our_events for state in (each.before, each.after)]
        if their_time > our_time or before is None:
            merged = replace(theirs, note=theirs.note or ours.note, url=theirs.url or ours.url)
        else:
            # One that was here once has been removed on purpose.
            note = ours.note or ("" if theirs.note in (each.note for each in had) else theirs.note)
            url = ours.url or ("" if theirs.url in (each.url for each in had) else theirs.url)
            merged = replace(ours, note=note, url=url)
        # Two people may each have called the other's finding the duplicate.
        if not history.leads_to(merged.duplicate_of, own_id):
            history.record(own_id, merged, f"merged from {self._source.path.name}", time=max(our_time, their_time))
        if before and row["last_seen"] > max(before["last_seen"], our_time, their_time):
            self._into.reopen(own_id, row["version"])

    def _take_counts_and_lessons(self) -> None:
        for row in self._theirs("hits"):
            self._insert("hits", row, "do update set count = excluded.count where excluded.count > count")
        for row in self._theirs("rechecks"):
            later = "time = excluded.time, result = excluded.result, detail = excluded.detail"
            self._insert("rechecks", row, f"do update set {later} where excluded.time > time")
        for row in self._theirs("swept"):
            # A pending case gets another id here, so its cell waits for a later merge to name its finding.
            named = "do update set finding_id = coalesce(finding_id, excluded.finding_id)"
            self._insert("swept", row | {"pending": None}, named)
        for table in ("checks", "checked_dispatches"):
            for row in self._theirs(table):
                self._insert(table, row, "do nothing")
        for row in self._theirs("lessons"):
            known_bug_from_json(row["signature"], json.loads(row["document"]))
            self._insert("lessons", row, "do nothing")

    def _theirs(self, table: str, condition: str = "true", *values: object, order: str = "rowid") -> list[Row]:
        return _rows(self._source, table, condition, *values, order=order)

    def _ours(self, table: str, key: str, theirs: Row) -> Row | None:
        return next(iter(_rows(self._into, table, f"{key} = ?", theirs[key])), None)

    def _with_own_ids(self, row: Row) -> Row:
        ids = {"campaign_id": self._campaign_ids, "finding_id": self._finding_ids, "duplicate_of": self._finding_ids}
        return row | {key: own[row[key]] for key, own in ids.items() if row.get(key) is not None}

    def _insert(self, table: str, row: Row, on_conflict: str = "") -> int:
        # The columns are this database's own, so no text of the other file becomes SQL.
        columns = [each for each in self._columns(table) if each != "id"]
        statement = f"insert into {table} ({', '.join(columns)}) values ({', '.join(f':{each}' for each in columns)})"
        own = self._with_own_ids(row)
        values = {each: own[each] for each in columns}
        conflict = f" on conflict {on_conflict}" if on_conflict else ""
        return self._into.connection.execute(statement + conflict, values).lastrowid or 0

    def _update(self, table: str, own_id: int, row: Row, columns: tuple[str, ...]) -> None:
        if columns:
            values = self._with_own_ids({column: row[column] for column in columns}) | {"id": own_id}
            assignments = ", ".join(f"{column} = :{column}" for column in columns)
            self._into.connection.execute(f"update {table} set {assignments} where id = :id", values)

    def _columns(self, table: str) -> list[str]:
        return [each[0] for each in self._into.connection.execute(f"select * from {table} limit 0").description]


def _rows(store: Store, table: str, condition: str, *values: object, order: str = "rowid") -> list[Row]:
    try:
        cursor = store.connection.execute(f"select * from {table} where {condition} order by {order}", values)
        return [dict(zip((each[0] for each in cursor.description), row, strict=True)) for row in cursor]
    except sqlite3.DatabaseError as error:
        raise _damaged(store, error) from None


def _damaged(store: Store, error: Exception) -> UserError:
    return UserError(f"{store.path} is damaged ({type(error).__name__}: {error}), so nothing was merged.")
