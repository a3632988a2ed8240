"""The database's schema and migrations, and how a file is opened without harming it."""

import os
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from sqlite_utils import Database

from ...generators.errors import UserError
from ..known_bugs.catalogue import naming_version

APPLICATION_ID = 0x4C50465A  # "LPFZ"
_LOCK_WAIT_SECONDS = 30

# Script number n takes a database from format n to n + 1. A released script is never changed.
MIGRATIONS = (
    """
    create table campaigns (
        id integer primary key,
        started text not null,
        seed integer not null,
        version text not null,
        options text not null,
        seconds real not null default 0,
        programs integer not null default 0,
        ended text,
        uuid text not null unique default (lower(hex(randomblob(16))))
    );
    create table tallies (
        campaign_id integer not null references campaigns(id),
        target text not null,
        device text not null,
        cases integer not null,
        compiled integer not null,
        executed integer not null,
        steered integer not null,
        witnessed integer not null,
        excused integer not null,
        known_hits integer not null,
        outcomes text not null,
        unchecked_because text not null,
        elements integer not null,
        elements_checked integer not null,
        elements_pinned integer not null,
        primary key (campaign_id, target)
    );
    create table samples (
        campaign_id integer not null references campaigns(id),
        seconds real not null,
        programs integer not null,
        findings integer not null,
        known_hits integer not null,
        primary key (campaign_id, seconds)
    );
    create table coverage (
        campaign_id integer not null references campaigns(id),
        target text not null,
        op text not null,
        type text not null,
        result text not null check (result in ('passing', 'failing', 'unsupported', 'compiled')),
        cases integer not null,
        primary key (campaign_id, target, op, type, result)
    );
    create table findings (
        id integer primary key autoincrement,
        signature text not null unique,
        kind text not null,
        title text not null,
        ops text not null,
        types text not null,
        version text not null,
        status text not null default 'new',
        note text not null default '',
        url text not null default '',
        duplicate_of integer references findings(id),
        fixed_in text not null default '',
        first_bad text,
        first_fixed text,
        reduced integer not null,
        flaky integer not null,
        reduction_seconds real not null,
        campaign_id integer not null references campaigns(id),
        first_seen text not null,
        last_seen text not null
    );
    create table hits (
        finding_id integer not null references findings(id),
        target text not null,
        count integer not null,
        campaign_id integer not null references campaigns(id),
        primary key (finding_id, target, campaign_id)
    );
    create table history (
        id integer primary key,
        change integer not null,
        finding_id integer not null references findings(id),
        time text not null,
        cause text not null,
        before text not null,
        after text not null,
        undone integer not null default 0
    );
    create index history_by_finding on history (finding_id);
    create table rechecks (
        finding_id integer not null references findings(id),
        version text not null,
        time text not null,
        result text not null,
        detail text not null,
        primary key (finding_id, version)
    );
    create table cases (
        id integer primary key autoincrement,
        role text not null check (role in ('pending', 'original', 'reduced')),
        finding_id integer references findings(id),
        campaign_id integer not null references campaigns(id),
        target text not null,
        outcome text not null,
        document text not null
    );
    create index cases_by_finding on cases (finding_id, role);
    create table lessons (
        id integer primary key,
        signature text not null,
        scope text not null,
        document text not null,
        unique (signature, scope, document)
    );
    create table faults (
        id integer primary key,
        campaign_id integer not null references campaigns(id),
        seen text not null,
        traceback text not null,
        subject text not null,
        document text
    );

    -- A document is large. This index answers for the few parts of it that lists need.
    create index reduced_cases_in_brief on cases (
        finding_id,
        json_extract(document, '$.execution'),
        json_extract(document, '$.blame.op'),
        json_extract(document, '$.probes')
    ) where role = 'reduced';
    create index pending_cases on cases (campaign_id, outcome) where role = 'pending';
    create index findings_by_campaign on findings (campaign_id);
    create index findings_by_original on findings (duplicate_of);
    create index history_by_change on history (change);

    create view finding_list as
        select findings.id, kind, status, title,
            (select coalesce(sum(count), 0) from hits where hits.finding_id = findings.id) as hits,
            (select json_group_array(distinct target) from hits where hits.finding_id = findings.id) as targets,
            ops, types, version, json_extract(document, '$.execution') as execution,
            json_extract(document, '$.blame.op') as blamed_op, flaky, reduced, note, url, duplicate_of,
            findings.campaign_id, first_seen, last_seen
        from findings left join cases indexed by reduced_cases_in_brief
            on cases.finding_id = findings.id and role = 'reduced';
    create view finding_ops as
        select distinct findings.id as finding_id, value as op from findings, json_each(ops);
    create view finding_types as
        select findings.id as finding_id, value as type from findings, json_each(types);
    create view finding_releases as
        select id as finding_id, version as release from findings
        union select id, first_bad from findings where first_bad is not null
        union select finding_id, version from rechecks where result = 'same';
    create view finding_texts as
        select findings.id, title, note, url, signature, ops, types,
            json_extract(document, '$.source') as source,
            json_extract(document, '$.python') as python,
            json_extract(document, '$.log') as log
        from findings left join cases on cases.finding_id = findings.id and role = 'reduced';
    create view campaign_outcomes as
        select campaign_id, target, each.key as outcome, each.value as cases
        from tallies, json_each(outcomes) as each;

    create virtual table search using fts5 (title, note, details, program, log);
    -- A log is indexed up to its IR dump, in which nearly every word would be found.
    create view search_rows as
        select id, title, note, url || ' ' || signature || ' ' || ops || ' ' || types as details,
            source || python as program, substr(log, 1, min(8000, instr(log || 'IR Dump', 'IR Dump') - 1)) as log
        from finding_texts;
    create trigger search_new_finding after insert on findings begin
        insert into search (rowid, title, note, details, program, log) select * from search_rows where id = new.id;
    end;
    create trigger search_changed_finding after update of title, note, url, signature, ops, types on findings begin
        delete from search where rowid = old.id;
        insert into search (rowid, title, note, details, program, log) select * from search_rows where id = new.id;
    end;
    create trigger search_deleted_finding after delete on findings begin
        delete from search where rowid = old.id;
    end;
    create trigger search_new_case after insert on cases when new.role = 'reduced' begin
        delete from search where rowid = new.finding_id;
        insert into search (rowid, title, note, details, program, log)
            select * from search_rows where id = new.finding_id;
    end;
    """,
    """
    -- The rules that named the findings. No row means those of format 1.
    create table naming (version text not null);
    """,
    """
    create table swept (
        campaign_id integer not null references campaigns(id),
        target text not null,
        op text not null,
        types text not null,
        way text not null,
        outcome text not null,
        max_ulps integer,
        finding_id integer references findings(id),
        pending integer,
        primary key (target, op, types, campaign_id, way)
    );
    create index swept_by_pending on swept (pending) where pending is not null;
    """,
    """
    create table builds (
        build text primary key,
        version text not null,
        trivial integer not null,
        code_map blob not null
    );
    create table reached (
        campaign_id integer primary key references campaigns(id),
        build text not null references builds(build),
        blocks blob not null
    );
    create table reach_samples (
        campaign_id integer not null references campaigns(id),
        seconds real not null,
        blocks integer not null,
        primary key (campaign_id, seconds)
    );
    create table kept (document text not null unique, reward real not null);
    """,
    """
    -- From the reduced case. `cause` is the same for all findings with one cause, and `place` is where that is.
    alter table findings add column impact text not null default '';
    alter table findings add column harm real not null default 0;
    alter table findings add column cause text not null default '';
    alter table findings add column place text not null default '';
    create index findings_by_cause on findings (cause);
    """,
    """
    drop index reduced_cases_in_brief;
    create index reduced_cases_in_brief on cases (
        finding_id,
        json_extract(document, '$.execution'),
        json_extract(document, '$.blame.op'),
        json_extract(document, '$.probes'),
        json_extract(document, '$.answers')
    ) where role = 'reduced';
    create table summaries (case_id integer primary key, summary text not null);
    create trigger summary_changed_case after update of document on cases begin
        delete from summaries where case_id = old.id;
    end;
    create trigger summary_deleted_case after delete on cases begin
        delete from summaries where case_id = old.id;
    end;
    create table checks (
        id integer primary key,
        uuid text not null unique,
        time text not null,
        file text not null,
        target text not null,
        outcome text not null
    );
    create table checked_dispatches (
        uuid text not null references checks(uuid),
        position integer not null,
        name text not null,
        line integer,
        outcome text not null,
        remark text not null,
        layer text not null,
        overflow text,
        limits text not null,
        finding_id integer references findings(id),
        primary key (uuid, position)
    );
    """,
)
FORMAT_VERSION = len(MIGRATIONS)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def open_database(path: Path, create: bool, only_reads: bool = False) -> Database:
    """A file that is not ours, or is from a newer lpfuzz, is refused and left as it is.

    An outdated file that may not be written is read through a copy in memory.
    """
    if not create and not path.exists():
        raise UserError(f"There is no database at {path}. Start a campaign with `lpfuzz`, or name one with --db.")
    if not path.parent.is_dir():
        raise UserError(f"The folder {path.parent} does not exist, so the database cannot go there.")
    connection = None
    try:
        is_writable = not path.exists() or can_be_written(path)
        connection = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS) if is_writable else _connect_to_read(path)
        database = Database(connection)
        is_old = _format_of(database, path, create) < FORMAT_VERSION
        if (only_reads or not is_writable) and (is_old or not has_current_names(connection)):
            database = _migrated_in_memory(database)
        elif is_old:
            _migrate(database)
        database.execute("pragma foreign_keys = on")
        return database
    except (sqlite3.DatabaseError, UserError) as error:
        if connection:
            connection.close()
        if isinstance(error, UserError):
            raise
        raise UserError(f"Cannot open {path} as an lpfuzz database: {error}.") from None


def can_be_written(path: Path) -> bool:
    return all(os.access(each, os.W_OK) for each in (path, path.resolve().parent))


def has_current_names(connection: sqlite3.Connection) -> bool:
    return connection.execute("select version from naming").fetchone() == (naming_version(),)


def _connect_to_read(path: Path) -> sqlite3.Connection:
    """WAL needs two files beside the database, which cannot be made here. A writer would have made both."""
    has_log, has_index = (Path(f"{path.resolve()}-{suffix}").exists() for suffix in ("wal", "shm"))
    options = "&immutable=1" if not has_log else "" if has_index else "&vfs=unix-none"
    connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro{options}", timeout=_LOCK_WAIT_SECONDS, uri=True)
    if not has_index:
        # This keeps the log's index in memory.
        connection.execute("pragma locking_mode = exclusive")
    return connection


def _format_of(database: Database, path: Path, create: bool) -> int:
    application, version = (
        database.execute(f"pragma {name}").fetchone()[0] for name in ("application_id", "user_version")
    )
    is_blank = create and application == version == 0 and not database.table_names()
    if application != APPLICATION_ID and not is_blank:
        raise UserError(f"{path} is not an lpfuzz database. It was left untouched; name another file with --db.")
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format {version}, from a newer lpfuzz. Upgrade lpfuzz to open it.")
    return version


def _migrated_in_memory(database: Database) -> Database:
    """The copy is read-only, or what was written to it would be lost in silence."""
    copy = Database(memory=True)
    database.conn.backup(copy.conn)
    database.close()
    _migrate(copy)
    copy.execute("pragma query_only = on")
    return copy


def _migrate(database: Database) -> None:
    # Readers, such as `lpfuzz findings`, then never block a campaign.
    database.enable_wal()
    # The version is read again under the lock, since two campaigns may start at once.
    database.conn.execute("begin immediate")
    version = database.execute("pragma user_version").fetchone()[0]
    for script in MIGRATIONS[version:]:
        for statement in _statements(script):
            database.conn.execute(statement)
    if version == 0:
        database.conn.execute("insert into naming values (?)", [naming_version()])
    database.conn.execute(f"pragma application_id = {APPLICATION_ID}")
    database.conn.execute(f"pragma user_version = {FORMAT_VERSION}")
    database.conn.commit()


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit, and a trigger has semicolons inside it."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
