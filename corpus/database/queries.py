"""Lists of findings: filtered, searched, sorted and paged in SQL, without reading a case's document."""

import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from ...generators.configuration.releases import age_key
from ..cases.explanation import RANK_ORDER, Rank
from ..cases.outcomes import KINDS, OPEN_STATUSES, Outcome, Status
from ..known_bugs.catalogue import known_signatures, number_of

OPEN = "open"
"""As a status to filter by, it stands for all that are open."""


class Order(StrEnum):
    SEVERITY = "severity"
    NEWEST = "newest"
    OLDEST = "oldest"
    LAST_SEEN = "last-seen"
    HITS = "hits"
    TITLE = "title"


_SEVERITY = "case kind " + " ".join(f"when '{kind}' then {rank}" for rank, kind in enumerate(KINDS)) + " end"
_RANK = "case impact " + " ".join(f"when '{rank or ''}' then {at}" for at, rank in enumerate(RANK_ORDER)) + " end"
_ORDERS = {
    Order.SEVERITY: f"flaky, {_RANK}, harm desc, {_SEVERITY}, id",
    Order.NEWEST: "first_seen desc, id desc",
    Order.OLDEST: "first_seen, id",
    Order.LAST_SEEN: "last_seen desc, id desc",
    Order.HITS: "(select sum(count) from hits where finding_id = findings.id) desc, id",
    Order.TITLE: "title collate nocase, id",
}
_CONDITIONS = {
    "kind": "kind = :kind",
    "impact": "impact = :impact",
    "status": "status in (select value from json_each(:statuses))",
    "target": "id in (select finding_id from hits where target = :target)",
    "type": "instr(types, json_quote(:type))",
    "op": "instr(ops, json_quote(:op))",
    "release": "id in (select finding_id from finding_releases where release = :release)",
    "campaign": "campaign_id = :campaign",
    "known": "(signature in (select value from json_each(:catalogued))) = (:known = 'yes')",
    "q": "(id in (select rowid from search where search match :match) or id = ltrim(:q, '#'))",
}


@dataclass(frozen=True)
class Selection:
    """An empty field selects everything."""

    q: str = ""
    """Words or "quoted phrases" that must all occur, or a finding's id."""
    kind: str = ""
    status: str = ""
    target: str = ""
    type: str = ""
    op: str = ""
    release: str = ""
    campaign: str = ""
    """The one that first found it."""
    known: str = ""
    """`yes` or `no`: whether the catalogue has it."""
    sort: Order = Order.SEVERITY
    impact: str = ""


@dataclass(frozen=True)
class Row:
    """What a list shows of a finding."""

    id: int
    kind: Outcome
    status: Status
    title: str
    hits: int
    targets: list[str]
    ops: list[str]
    types: list[str]
    execution: str
    is_flaky: bool
    is_reduced: bool
    note: str
    url: str
    duplicate_of: int | None
    campaign_id: int
    first_seen: str
    last_seen: str
    signature: str
    impact: str
    place: str
    """Its cause's pass and stage, if known."""

    @property
    def known_as(self) -> int | None:
        return number_of(self.signature)


def selected_ids(connection: sqlite3.Connection, selection: Selection, including: int | None = None) -> list[int]:
    """`including` keeps a finding in its place after triage has taken it out of the selection."""
    condition, parameters = _where(selection)
    query = f"select id from findings where ({condition}) or id = :including order by {_ORDERS[selection.sort]}"
    return [each for (each,) in connection.execute(query, {**parameters, "including": including})]


def status_counts(connection: sqlite3.Connection, selection: Selection) -> Counter[str]:
    """How many findings each status would give, with the rest of the selection as it is."""
    condition, parameters = _where(replace(selection, status=""))
    query = f"select status, count(*) from findings where {condition} group by status"
    return Counter(dict(connection.execute(query, parameters)))


def rows_of(connection: sqlite3.Connection, ids: Sequence[int]) -> list[Row]:
    """In the order given."""
    query = """
        select id, kind, status, title, hits, targets, ops, types, execution, flaky, reduced,
            note, url, duplicate_of, campaign_id, first_seen, last_seen, signature, impact, place
        from finding_list join (select id, signature, impact, place from findings) using (id)
        where id in (select value from json_each(?))"""
    rows = {}
    for number, kind, status, title, hits, targets, ops, types, how, flaky, reduced, *rest in connection.execute(
        query, [json.dumps(list(ids))]
    ):
        lists = json.loads(targets), json.loads(ops), json.loads(types)
        rows[number] = Row(
            number, Outcome(kind), Status(status), title, hits, *lists, how, bool(flaky), bool(reduced), *rest
        )
    return [rows[each] for each in ids]


def choices(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """For each field of a selection, the values that some finding has."""

    def values(query: str) -> list[str]:
        return [str(each) for (each,) in connection.execute(f"select distinct {query}")]

    kinds, ranks = values("kind from findings"), values("impact from findings")
    return {
        "impact": [rank.value for rank in Rank if rank in ranks],
        "kind": [each.value for each in KINDS if each in kinds],
        "target": values("target from hits order by 1"),
        "type": values("value from (select distinct types from findings), json_each(types) order by 1"),
        "op": values("value from (select distinct ops from findings), json_each(ops) order by 1"),
        "release": sorted(values("release from finding_releases"), key=age_key, reverse=True),
        "campaign": values("campaign_id from findings order by 1 desc"),
    }


def releases(connection: sqlite3.Connection) -> dict[int, list[str]]:
    """For each finding, those on which it was seen."""
    found = defaultdict(list)
    for finding_id, release in connection.execute("select finding_id, release from finding_releases"):
        found[finding_id].append(release)
    return found


def duplicates_of(connection: sqlite3.Connection, finding_id: int) -> list[int]:
    return [each for (each,) in connection.execute("select id from findings where duplicate_of = ?", [finding_id])]


def _where(selection: Selection) -> tuple[str, dict[str, str]]:
    given = {name: value for name in _CONDITIONS if (value := getattr(selection, name))}
    statuses = OPEN_STATUSES if selection.status == OPEN else [selection.status]
    parameters = {**given, "statuses": json.dumps(statuses), "match": _full_text_query(selection.q)}
    parameters["catalogued"] = json.dumps(known_signatures() if selection.known else [])
    return " and ".join(_CONDITIONS[name] for name in given) or "true", parameters


def _full_text_query(text: str) -> str:
    """Only letters and digits reach FTS5, so nothing that is typed is an operator. A term may be a word's start."""
    phrases = (" ".join(re.findall(r"[^\W_]+", term)) for term in re.findall(r'"[^"]*"|\S+', text))
    return " ".join(f'"{each}"*' for each in phrases if each) or '""'
