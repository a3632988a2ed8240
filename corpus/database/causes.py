"""Findings with one cause are one finding."""

from dataclasses import replace

from ..cases.outcomes import Status
from ..cases.reproducer import Reproducer
from .store import Store

# Of those with one cause, a finding that someone has triaged stands for the others.
_WITH_CAUSE = "select id, signature from findings where cause = ? and duplicate_of is null order by status = 'new', id"


def signature_for(store: Store, case: Reproducer) -> str | None:
    """That of the finding which has the case's cause."""
    row = case.identity and store.connection.execute(_WITH_CAUSE, [case.identity]).fetchone()
    return row[1] if row else None


def join_by_cause(store: Store) -> None:
    """Each keeps its case. One that has ever been marked is left as it was marked."""
    shared = "select cause from findings where cause != '' group by cause having count(*) > 1"
    for (identity,) in store.connection.execute(shared).fetchall():
        ids = [finding_id for finding_id, _ in store.connection.execute(_WITH_CAUSE, [identity])]
        for other in (each for each in ids[1:] if not store.history.of(each)):
            joined = replace(store.history.triage(other), status=Status.DUPLICATE, duplicate_of=ids[0])
            store.history.record(other, joined, "joined by its cause")
