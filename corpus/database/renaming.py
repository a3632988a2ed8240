"""Names the stored findings again from their cases and raw logs, once the rules or the catalogue have changed."""

from dataclasses import replace

from ..cases.outcomes import Status
from ..finding import Finding
from ..known_bugs.catalogue import current, naming_version, number_of
from ..naming import name_of
from ..profile import Profiles
from ..signatures.signature import family_in
from .opening import has_current_names
from .store import Store

# Two findings that get one name both stay. The signature of the second is made unique with its former one.
FORMERLY = " | formerly "


def rename_findings(store: Store, profiles: Profiles) -> None:
    """Ids, titles, marks, notes and hits stay as they are."""
    connection = store.connection
    if has_current_names(connection):
        return
    # A read-only file is renamed in its copy in memory.
    (is_read_only,) = connection.execute("pragma query_only").fetchone()
    connection.execute("pragma query_only = off")
    with store.transaction():
        # Another process may have been first.
        if not has_current_names(connection):
            _rename(store, profiles)
            # A summary holds what the rules read from the log.
            connection.execute("delete from summaries")
            connection.execute("delete from naming")
            connection.execute("insert into naming values (?)", [naming_version()])
    connection.execute(f"pragma query_only = {is_read_only}")


def _rename(store: Store, profiles: Profiles) -> None:
    connection = store.connection
    former = dict(connection.execute("select id, signature from findings"))
    # Signatures are unique, and one may pass from one finding to another.
    for table in ("findings", "lessons"):
        connection.execute(f"update {table} set signature = ? || signature", [FORMERLY])
    holders: dict[str, Finding] = {}
    closed = (Status.DUPLICATE, Status.FIXED)
    for finding in sorted(store.findings(), key=lambda finding: (finding.status in closed, finding.id)):
        before = former[finding.id]
        signature = _signature_now(finding, before, profiles)
        holder = holders.setdefault(signature, finding)
        if holder is not finding:
            signature += FORMERLY + before.rpartition(FORMERLY)[2]
            if finding.status is Status.NEW:
                joined = replace(finding.triage, status=Status.DUPLICATE, duplicate_of=holder.id)
                store.history.record(finding.id, joined, "joined by a new signature")
        for table in ("findings", "lessons"):
            connection.execute(f"update {table} set signature = ? where signature = ?", [signature, FORMERLY + before])
    # The lessons of a refusal have no finding, and keep their text.
    restore = (
        "update or replace lessons set signature = substr(signature, length(?1) + 1) where instr(signature, ?1) = 1"
    )
    connection.execute(restore, [FORMERLY])


def _signature_now(finding: Finding, before: str, profiles: Profiles) -> str:
    if not finding.is_reduced and number_of(before):
        # It got its name from a known bug. Its own case says less.
        return current(before)
    case = finding.reproducer
    # That another family shares the bug is known only from the signature.
    return name_of(case, profiles(case.configuration), finding.is_reduced, family_in(before)).signature
