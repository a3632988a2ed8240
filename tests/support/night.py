"""The database of a small real campaign, of which each test gets a copy."""

import fcntl
import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.database.store import Store

from .command_line import lpfuzz


@dataclass
class Night:
    path: Path
    mismatch: int
    error: int
    """The ids of a finding of each kind."""

    def execute(self, statement, *parameters):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    def triage(self, finding_id):
        with Store(self.path) as store:
            return store.history.triage(finding_id)

    def mark(self, finding_id, **changes):
        with Store(self.path) as store, store.transaction():
            store.history.mark([finding_id], **changes)

    def add_campaign(self):
        """A second one, a day after the first, which found nothing."""
        self.execute(
            """insert into campaigns select 2, strftime('%Y-%m-%dT%H:%M:%S+00:00', started, '1 day'), seed, version,
                options, seconds, programs, ended, 'second' from campaigns"""
        )
        [row] = self.execute("select * from tallies")
        self.execute(f"insert into tallies values (2{', ?' * len(row[1:])})", *row[1:])

    def add_copies(self, count):
        """Of the error, titled `copy 1` and so on."""
        self.execute(
            """with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < ?)
            insert into findings (signature, kind, title, ops, types, version, reduced, flaky, reduction_seconds,
                campaign_id, first_seen, last_seen)
            select n, kind, 'copy ' || n, ops, types, version, 1, 0, 0, 1, first_seen, last_seen
            from numbers, findings where id = ?""",
            count,
            self.error,
        )
        self.execute(
            """insert into cases (role, finding_id, campaign_id, target, outcome, document)
            select role, findings.id, 1, target, outcome, document from findings, cases
            where title like 'copy %' and finding_id = ?""",
            self.error,
        )


def campaign_in(folder):
    """The first test process to ask runs it, and the others wait for that."""
    path, done = folder / "dashboard.db", folder / "dashboard.done"
    options = ["--dtypes", "f32,f16,f8E4M3FNUZ", "--ops", "cast", "--frontend", "linalg", "--cases", 12, "--seed", 2]
    with (folder / "dashboard.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not done.exists():
            assert lpfuzz(*options, "--no-known", "--jobs", 1, "--db", path).exit_code == 0
            done.touch()
    return path


def copy_of_night(tmp_path_factory):
    path = tmp_path_factory.mktemp("night") / "night.db"
    own = tmp_path_factory.getbasetemp()
    with closing(sqlite3.connect(campaign_in(own.parent if "PYTEST_XDIST_WORKER" in os.environ else own))) as source:
        source.execute("vacuum into ?", [str(path)])
    with Store(path) as store:
        night = Night(path, *(store.findings(kind)[0].id for kind in (Outcome.MISMATCH, Outcome.ERROR)))
    night.execute("pragma journal_mode = wal")
    # The tests count on these two alone, whatever else a later generator finds.
    night.execute("delete from findings where id not in (?, ?)", night.mismatch, night.error)
    return night
