"""Reads and writes the database."""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from ...generators.configuration.configuration import Configuration
from ...generators.configuration.releases import age_key
from ...generators.errors import MachineError, UserError
from ...generators.formats import ALL_FORMATS, FloatFormat
from ..cases.case import Case
from ..cases.documents import case_to_json, configuration_to_json, reproducer_from_json, reproducer_to_json
from ..cases.outcomes import OPEN_STATUSES, Outcome, Recheck, Status
from ..cases.reproducer import Reproducer
from ..finding import Discovery, Fault, Finding, Triage, is_better
from ..known_bugs.catalogue import number_of
from ..known_bugs.deviations import UngrantedFreedom
from ..known_bugs.documents import known_bug_from_json, known_bug_to_json
from ..known_bugs.known_bugs import KnownBug, KnownBugs
from ..known_bugs.triggers import Trigger
from ..tally import Progress
from .history import History
from .opening import open_database
from .queries import Selection, selected_ids
from .schema import now
from .summaries import keep_summary

# Faults repeat, and the first ones say it all.
_FAULTS_PER_CAMPAIGN = 50
_CAUSES = {
    sqlite3.SQLITE_BUSY: " Another program has kept a write lock on it.",
    sqlite3.SQLITE_IOERR: " Its disk may be full, or a quota used up.",
}


class Store:
    def __init__(self, path: Path | str, create: bool = False, only_reads: bool = False) -> None:
        self.path = Path(path)
        self._db = open_database(self.path, create, only_reads)
        self.connection = self._db.conn
        self.history = History(self._db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything written inside is kept, or nothing."""
        # The lock is taken at once. Taken later, it fails without waiting if another campaign has written.
        try:
            self._db.execute("begin immediate")
            with self._db.conn:
                yield
        except sqlite3.OperationalError as error:
            cause = _CAUSES.get(error.sqlite_errorcode & 0xFF, "")
            raise MachineError(f"Cannot write to {self.path}: {error}.{cause} What it held is safe.") from None

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Everything read inside is of one moment, whatever a campaign writes meanwhile. Nothing is kept."""
        self._db.conn.execute("begin")
        try:
            yield self._db.conn
        finally:
            self._db.conn.rollback()

    def every_finding(self) -> Iterator[Finding]:
        return self.selected(Selection())

    def findings(self, kind: Outcome | None = None, status: Status | None = None) -> list[Finding]:
        """What matters most comes first."""
        return list(self.selected(Selection(kind=kind or "", status=status or "")))

    def selected(self, selection: Selection) -> Iterator[Finding]:
        """One at a time, since their cases can be large."""
        return map(self.finding, selected_ids(self.connection, selection))

    def finding(self, finding_id: int) -> Finding:
        rows = list(self._db.table("findings").rows_where("id = ?", [str(finding_id)]))
        if not rows:
            raise UserError(f"{self.path} has no finding {finding_id}. `lpfuzz findings` lists them.")
        return self._finding(rows[0])

    def id_of(self, signature: str) -> int:
        return self._db.execute("select id from findings where signature = ?", [signature]).fetchone()[0]

    def count_findings(self) -> int:
        return self._db.table("findings").count

    def original(self, finding_id: int) -> Reproducer:
        """The case as it was first met."""
        return self._case_of(finding_id, "original")

    def pending(self) -> Iterator[tuple[int, Reproducer]]:
        """Failing cases that await triage, with their ids."""
        rows = self._db.table("cases").rows_where("role = 'pending'", order_by="id")
        return ((row["id"], reproducer_from_json(json.loads(row["document"]))) for row in rows)

    def pending_case(self, case_id: int) -> Reproducer | None:
        row = self._db.execute("select document from cases where id = ? and role = 'pending'", [case_id]).fetchone()
        return row and reproducer_from_json(json.loads(row[0]))

    def known_bugs(self, configuration: Configuration) -> KnownBugs:
        """A fixed finding excuses nothing, so that its return is noticed. On a version before its fix it still does."""
        fixed = self._db.execute("select signature, fixed_in from findings where status = 'fixed'").fetchall()
        gone = {each for each, version in fixed if not version or age_key(configuration.version) >= age_key(version)}
        rows = self._db.table("lessons").rows_where("scope in (?, ?)", scopes_of(configuration), order_by="id")
        lessons = [_lesson(row["signature"], row["document"]) for row in rows if row["signature"] not in gone]
        return KnownBugs().with_bugs(lessons)

    def known_bugs_besides(self, finding: Finding) -> KnownBugs:
        query = "select signature from findings where ? in (id, duplicate_of) or id = ?"
        own = {signature for (signature,) in self._db.execute(query, [finding.id, finding.triage.duplicate_of])}
        return self.known_bugs(finding.reproducer.configuration).without(own)

    def start_campaign(self, seed: int, version: str, options: Mapping[str, Any]) -> int:
        with self.transaction():
            return self._insert("campaigns", started=now(), seed=seed, version=version, options=json.dumps(options))

    def end_campaign(self, campaign_id: int) -> None:
        """After an error. It tries once, since the database itself may be the trouble."""
        self.connection.execute("pragma busy_timeout = 0")
        with suppress(MachineError), self.transaction():
            self.connection.execute("update campaigns set ended = ? where id = ?", [now(), campaign_id])

    def save_progress(self, campaign_id: int, progress: Progress, ended: bool = False) -> None:
        changes = {
            "seconds": progress.seconds,
            "programs": progress.programs,
            "ended": now() if ended else None,
        }
        self._db.table("campaigns").update(campaign_id, changes)
        rows = [
            {"campaign_id": campaign_id, "target": name, **target.to_json()}
            for name, target in progress.targets.items()
        ]
        self._db.table("tallies").insert_all(rows, replace=True)

    def add_sample(self, campaign_id: int, progress: Progress) -> None:
        known_hits = sum(each.tally.known_hits for each in progress.targets.values())
        counts = {"programs": progress.programs, "findings": len(progress.new_findings), "known_hits": known_hits}
        self._db.table("samples").insert(
            {"campaign_id": campaign_id, "seconds": progress.seconds, **counts}, ignore=True
        )

    def add_coverage(self, campaign_id: int, cases: Mapping[tuple[str, str, str, str], int]) -> None:
        """`cases` is by target, op, type and result."""
        self._db.conn.executemany(
            "insert into coverage values (?, ?, ?, ?, ?, ?) on conflict do update set cases = cases + excluded.cases",
            ((campaign_id, *key, count) for key, count in cases.items()),
        )

    def add_recheck(
        self, finding: Finding, version: str, result: Recheck, detail: str, may_change_status: bool = True
    ) -> None:
        row = {"finding_id": finding.id, "version": version, "time": now(), "result": result, "detail": detail}
        self._db.table("rechecks").insert(row, replace=True)
        triage = self.history.triage(finding.id)
        is_current = age_key(version) >= age_key(finding.reproducer.configuration.version)
        # A flaky finding passes now and then without being fixed. A duplicate or an ignored one stays what it is.
        is_open = triage.status in OPEN_STATUSES and not finding.is_flaky
        if may_change_status and result is Recheck.PASSES and is_current and is_open:
            self.history.record(
                finding.id, replace(triage, status=Status.FIXED, fixed_in=version), f"passes on {version}"
            )
        elif may_change_status and result is Recheck.SAME:
            self.reopen(finding.id, version)

    def rechecks(self, finding_id: int) -> dict[str, Recheck]:
        """By version, the oldest first."""
        rows = self._db.execute("select version, result from rechecks where finding_id = ?", [finding_id]).fetchall()
        return {version: Recheck(result) for version, result in sorted(rows, key=lambda row: age_key(row[0]))}

    def set_releases(self, finding_id: int, first_bad: str | None, first_fixed: str | None) -> None:
        self._db.table("findings").update(finding_id, {"first_bad": first_bad, "first_fixed": first_fixed})

    def reopen(self, finding_id: int, version: str) -> None:
        """If it is fixed, and was seen on a version that should have the fix."""
        triage = self.history.triage(finding_id)
        if triage.status is Status.FIXED and (not triage.fixed_in or age_key(version) >= age_key(triage.fixed_in)):
            self.history.record(finding_id, replace(triage, status=Status.NEW, fixed_in=""), f"returned in {version}")

    def add_pending(self, campaign_id: int, reproducer: Reproducer) -> int:
        return self._add_case("pending", None, campaign_id, reproducer)

    def replace_pending(self, case_id: int, reproducer: Reproducer) -> None:
        self._db.table("cases").update(case_id, {"document": json.dumps(reproducer_to_json(reproducer))})

    def drop_pending(self, case_id: int) -> None:
        self._db.table("cases").delete_where("id = ? and role = 'pending'", [case_id])

    def add_hits(self, campaign_id: int, signature: str, target: str, count: int = 1) -> None:
        """A signature without a finding is a deliberate refusal, and has no hits."""
        self._db.execute(
            "insert into hits select id, ?, ?, ? from findings where signature = ?"
            " on conflict do update set count = count + excluded.count",
            [target, count, campaign_id, signature],
        )
        self._db.execute("update findings set last_seen = ? where signature = ?", [now(), signature])

    def add_discovery(self, campaign_id: int, discovery: Discovery, original: Reproducer) -> int | None:
        """Counts a hit, and returns the finding's id if it is new, or was fixed and has returned."""
        findings = self._db.table("findings")
        known = next(iter(findings.rows_where("signature = ?", [discovery.name.signature])), None)
        details = {
            "kind": discovery.reproducer.outcome.value,
            "title": discovery.name.title,
            "ops": json.dumps(discovery.reproducer.ops),
            "types": json.dumps(_types_of(discovery.reproducer)),
            "version": discovery.reproducer.configuration.version,
            "reduced": discovery.is_reduced,
            "flaky": discovery.is_flaky,
            "reduction_seconds": discovery.cpu_seconds,
            **_explanation_columns(discovery.reproducer),
        }
        takes_its_case = known is None or self._prefers(discovery, self._finding(known))
        if known is None:
            identity = {"signature": discovery.name.signature}
            times = {"first_seen": now(), "last_seen": now()}
            finding_id = self._insert("findings", campaign_id=campaign_id, **identity, **details, **times)
            self._add_case("original", finding_id, campaign_id, original)
            self._add_case("reduced", finding_id, campaign_id, discovery.reproducer)
        elif takes_its_case:
            finding_id = known["id"]
            findings.update(finding_id, details)
            self.replace_case(finding_id, discovery.reproducer, campaign_id)
        else:
            finding_id = known["id"]
        if takes_its_case and discovery.on_baseline:
            self.add_recheck(self.finding(finding_id), *discovery.on_baseline, "", may_change_status=False)
        self.add_hits(campaign_id, discovery.name.signature, original.configuration.target.name)
        self.reopen(finding_id, original.configuration.version)
        return finding_id if known is None or self.history.triage(finding_id) != Triage.of(known) else None

    def replace_case(self, finding_id: int, case: Reproducer, campaign_id: int | None = None) -> None:
        """The reduced one."""
        own = "from cases where finding_id = ? and role = 'reduced'"
        (found_by,) = self._db.execute(f"select campaign_id {own}", [finding_id]).fetchone()
        self._db.execute(f"delete {own}", [finding_id])
        self._add_case("reduced", finding_id, campaign_id or found_by, case)
        self._db.table("findings").update(finding_id, _explanation_columns(case))

    def _prefers(self, discovery: Discovery, known: Finding) -> bool:
        """A regression's case must be one that the baseline passes, or its reader could not see the difference."""
        was_regression = discovery.on_baseline and self.rechecks(known.id).get(discovery.on_baseline[0])
        return discovery.is_regression or (was_regression is not Recheck.PASSES and is_better(discovery, known))

    def add_known_bug(self, configuration: Configuration, lesson: KnownBug) -> None:
        narrow, wide = scopes_of(configuration)
        row = {"signature": lesson.signature, "document": json.dumps(known_bug_to_json(lesson))}
        self._db.table("lessons").insert({**row, "scope": narrow if isinstance(lesson, Trigger) else wide}, ignore=True)

    def titles(self) -> dict[str, str]:
        """By signature."""
        return dict(self._db.execute("select signature, title from findings").fetchall())

    def add_fault(self, campaign_id: int, fault: Fault) -> None:
        if self._db.table("faults").count_where("campaign_id = ?", [campaign_id]) >= _FAULTS_PER_CAMPAIGN:
            return
        if isinstance(case := fault.case, Case):
            document = {"configuration": configuration_to_json(case.configuration), **case_to_json(case)}
        else:
            document = case and reproducer_to_json(case)
        texts = {"traceback": fault.traceback, "subject": fault.subject, "document": document and json.dumps(document)}
        self._insert("faults", campaign_id=campaign_id, seen=now(), **texts)

    def _finding(self, row: Mapping[str, Any]) -> Finding:
        hits = "select target, sum(count) from hits where finding_id = ? group by target order by 2 desc, target"
        return Finding(
            row["id"],
            Outcome(row["kind"]),
            row["title"],
            Triage.of(row),
            dict(self._db.execute(hits, [row["id"]]).fetchall()),
            bool(row["reduced"]),
            bool(row["flaky"]),
            row["first_seen"],
            row["last_seen"],
            self._case_of(row["id"], "reduced"),
            row["first_bad"],
            row["first_fixed"],
            self.other_ops(row["signature"], json.loads(row["ops"])),
            number_of(row["signature"]) or self._entry_of(row["duplicate_of"]),
        )

    def _entry_of(self, finding_id: int | None) -> int | None:
        row = self.connection.execute("select signature from findings where id = ?", [finding_id]).fetchone()
        return row and number_of(row[0])

    def other_ops(self, signature: str, own: list[str]) -> tuple[str, ...]:
        """Those that fail in the same way on their own."""
        rows = self.connection.execute("select document from lessons where signature = ?", [signature])
        lessons = (_lesson(signature, document) for (document,) in rows)
        patterns = (each.pattern.op_names for each in lessons if not isinstance(each, UngrantedFreedom))
        return tuple(sorted({names[0] for names in patterns if len(names) == 1} - {*own}))

    def _case_of(self, finding_id: int, role: str) -> Reproducer:
        row = next(iter(self._db.table("cases").rows_where("finding_id = ? and role = ?", [finding_id, role])))
        return reproducer_from_json(json.loads(row["document"]))

    def _add_case(self, role: str, finding_id: int | None, campaign_id: int, reproducer: Reproducer) -> int:
        case_id = self._insert(
            "cases",
            role=role,
            finding_id=finding_id,
            campaign_id=campaign_id,
            target=reproducer.configuration.target.name,
            outcome=reproducer.outcome.value,
            document=json.dumps(reproducer_to_json(reproducer)),
        )
        if role == "reduced":
            keep_summary(self.connection, case_id, reproducer)
        return case_id

    def _insert(self, table: str, **row: Any) -> int:
        row_id = self._db.table(table).insert(row).last_rowid
        assert row_id is not None
        return row_id


@lru_cache(maxsize=8192)
def _lesson(signature: str, document: str) -> KnownBug:
    """Every new lesson has all of them read again."""
    return known_bug_from_json(signature, json.loads(document))


def _explanation_columns(case: Reproducer) -> dict[str, object]:
    impact, cause = case.impact, case.cause
    place = str(cause) if cause and (cause.stage or cause.pass_name) else ""
    return {
        "impact": impact.rank.value if impact else "",
        "harm": impact.harm if impact else 0,
        "cause": case.identity,
        "place": place,
    }


def _types_of(reproducer: Reproducer) -> list[str]:
    """Those in the program, and those that were seen to fail in their place."""
    written = (each for each in ALL_FORMATS if re.search(rf"[x<,]{each.name}>", reproducer.source))
    own = (value.element for value in reproducer.program.values) if reproducer.program else written
    alike = (each.name for each in reproducer.probes if (each.aspect, each.result) == ("type", "same"))
    return list(dict.fromkeys([*(each.name for each in own if isinstance(each, FloatFormat)), *alike]))


def scopes_of(configuration: Configuration) -> list[str]:
    """Where a trigger holds, and where a deviation does.

    A trigger keeps code from being tried, so it holds only where it was seen. A deviation only explains
    results that are wrong anyway, so it holds for the whole family and every version.
    """
    compiler, target = configuration.owner, configuration.target
    narrow = (compiler, configuration.version, target.name, *configuration.features)
    return [" ".join(narrow), f"{compiler} {target.family}"]
