"""The summaries of reduced cases. They are kept, so that a list need not read the cases."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..cases.documents import reproducer_from_json
from ..cases.reproducer import Reproducer
from ..summary import summary_of

_BATCH = 200


def keep_summary(connection: sqlite3.Connection, case_id: int, case: Reproducer) -> None:
    connection.execute("insert into summaries values (?, ?)", [case_id, _text(case)])


def complete_summaries(connection: sqlite3.Connection) -> None:
    """A merge, a renaming and an older release leave some out. Small batches keep no campaign waiting."""
    missing = "select id from cases where role = 'reduced' and id not in (select case_id from summaries)"
    ids = [each for (each,) in connection.execute(missing)]
    # Another program may keep the lock. What is not kept is made again when it is read.
    with suppress(sqlite3.OperationalError):
        for start in range(0, len(ids), _BATCH):
            texts = [(_made(connection, each), each) for each in ids[start : start + _BATCH]]
            with connection:
                connection.executemany("replace into summaries select id, ? from cases where id = ?", texts)


def summaries_of(connection: sqlite3.Connection, finding_ids: Sequence[int]) -> Iterator[str]:
    """As JSON text, one at a time."""
    query = (
        "select id, summary from cases left join summaries on case_id = id where finding_id = ? and role = 'reduced'"
    )
    for finding_id in finding_ids:
        case_id, text = connection.execute(query, [finding_id]).fetchone()
        yield text or _made(connection, case_id)


def _made(connection: sqlite3.Connection, case_id: int) -> str:
    """Empty if a campaign has replaced the case meanwhile."""
    row = connection.execute("select document from cases where id = ?", [case_id]).fetchone()
    return _text(reproducer_from_json(json.loads(row[0]))) if row else ""


def _text(case: Reproducer) -> str:
    return json.dumps(summary_of(case), allow_nan=False)
