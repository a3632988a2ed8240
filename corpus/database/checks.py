"""The tables of the models that `check` has gone through."""

import json
import sqlite3
import uuid
from dataclasses import dataclass

from ...generators.formats import parse_formats
from ...oracles.headroom import Headroom
from ..cases.checked import Checked, CheckedDispatch, Note
from ..cases.outcomes import KINDS, Outcome
from .schema import now


@dataclass(frozen=True)
class CheckRecord:
    id: int
    time: str
    file: str
    target: str
    outcome: Outcome
    dispatches: int
    failing: int


def add_check(connection: sqlite3.Connection, file: str, checked: Checked) -> None:
    key = uuid.uuid4().hex
    row = [key, now(), file, checked.target, checked.outcome]
    connection.execute("insert into checks (uuid, time, file, target, outcome) values (?, ?, ?, ?, ?)", row)
    for position, each in enumerate(checked.dispatches):
        limits = json.dumps([(own.element.name, own.peak, own.subnormal) for own in each.headroom])
        texts = each.name, each.line, each.outcome, each.remark, each.layer, each.overflow and each.overflow.text
        connection.execute(
            "insert into checked_dispatches values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [key, position, *texts, limits, each.finding_id],
        )


def checks(connection: sqlite3.Connection) -> list[CheckRecord]:
    """The latest first."""
    query = """
        select id, time, file, target, checks.outcome, count(*),
            sum(checked_dispatches.outcome in (select value from json_each(?)))
        from checks join checked_dispatches using (uuid) group by id order by time desc, id desc"""
    rows = connection.execute(query, [json.dumps(KINDS)])
    return [
        CheckRecord(key, time, file, on, Outcome(outcome), *counts) for key, time, file, on, outcome, *counts in rows
    ]


def dispatches_of(connection: sqlite3.Connection, check_id: int) -> list[CheckedDispatch]:
    query = """
        select name, line, checked_dispatches.outcome, remark, layer, overflow, limits, finding_id
        from checked_dispatches join checks using (uuid) where id = ? order by position"""
    return [
        CheckedDispatch(
            name,
            line,
            Outcome(outcome),
            remark,
            overflow=overflow and Note(line, overflow),
            headroom=tuple(Headroom(parse_formats([own])[0], *numbers) for own, *numbers in json.loads(limits)),
            layer=layer,
            finding_id=finding_id,
        )
        for name, line, outcome, remark, layer, overflow, limits, finding_id in connection.execute(query, [check_id])
    ]
