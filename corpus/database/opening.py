"""Opens a database without harming it, and upgrades it where it may."""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from sqlite_utils import Database

from ...generators.errors import UserError
from ..known_bugs.catalogue import naming_version
from .schema import APPLICATION_ID, FORMAT_VERSION, MIGRATIONS

_LOCK_WAIT_SECONDS = 30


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
