"""Lists of findings: filtered, searched, sorted and paged in SQL, without reading a case's document."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from ...generators.configuration.releases import age_key
from ...generators.formats import TYPE_FAMILIES
from ..cases.explanation import RANK_ORDER, Rank
from ..cases.outcomes import KINDS, OPEN_STATUSES, Execution, Outcome, Status
from ..finding import Triage
from ..known_bugs.catalogue import known_signatures, number_of
from .search import search_for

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
_HIT = "id in (select finding_id from hits where :target in ('', target) and :hit_in in ('', campaign_id || ''))"
_HAS_TYPE = "exists (select 1 from json_each(types) where value in (select value from json_each({})))"
_MATCHES = "id in (select rowid from search where search match {})"
_IS_NAMED = "id in (select value from json_each(:numbers))"
_CATALOGUED = "select id from findings where signature in (select value from json_each(:catalogued))"
_CONDITIONS = {
    "kind": "kind = :kind",
    "impact": "impact = :impact",
    "status": "status in (select value from json_each(:statuses))",
    "target": _HIT,
    "hit_in": _HIT,
    "type": _HAS_TYPE.format(":types"),
    "op": "instr(ops, json_quote(:op))",
    "release": "id in (select finding_id from finding_releases where release = :release)",
    "campaign": "campaign_id = :campaign",
    "known": f"(id in ({_CATALOGUED}) or coalesce(duplicate_of, id) in ({_CATALOGUED})) = (:known = 'yes')",
    "ids": "instr(',' || :ids || ',', ',' || id || ',')",
}


@dataclass(frozen=True)
class Selection:
    """An empty field selects everything."""

    q: str = ""
    """Words or "quoted phrases" that must all occur, a line of a log, or a finding's id."""
    kind: str = ""
    status: str = ""
    target: str = ""
    type: str = ""
    """Or a family of types."""
    op: str = ""
    release: str = ""
    campaign: str = ""
    """The one that first found it."""
    known: str = ""
    """`yes` or `no`: whether the catalogue has it, or the finding that it duplicates."""
    sort: Order = Order.SEVERITY
    impact: str = ""
    hit_in: str = ""
    """A campaign that met it."""
    ids: str = ""
    """With commas between."""


@dataclass(frozen=True)
class Row:
    """A finding without its case. The fields that `Finding` has too mean the same."""

    id: int
    kind: Outcome
    triage: Triage
    hits: dict[str, int]
    ops: list[str]
    types: list[str]
    execution: Execution
    rank: Rank | None
    is_flaky: bool
    is_reduced: bool
    title: str
    campaign_id: int
    first_seen: str
    last_seen: str
    first_bad: str | None
    first_fixed: str | None
    signature: str
    place: str
    """Its cause's pass and stage, if known."""
    signature_of_original: str | None

    @property
    def status(self) -> Status:
        return self.triage.status

    @property
    def known_as(self) -> int | None:
        return number_of(self.signature) or number_of(self.signature_of_original or "")

    @property
    def families(self) -> list[str]:
        return _families_of(self.types)


def selected_ids(connection: sqlite3.Connection, selection: Selection, including: int | None = None) -> list[int]:
    """`including` keeps a finding in its place after triage has taken it out of the selection."""
    condition, parameters = _where(selection)
    order = _ORDERS[selection.sort]
    if selection.q and selection.sort is Order.SEVERITY:
        better = {f"better{at}": each for at, each in enumerate(search_for(selection.q).better)}
        order = ", ".join([f"{_IS_NAMED} desc", *(f"{_MATCHES.format(f':{name}')} desc" for name in better), order])
        parameters |= better
    query = f"select id from findings where ({condition}) or id = :including order by {order}"
    return [each for (each,) in connection.execute(query, {**parameters, "including": including})]


def status_counts(connection: sqlite3.Connection, selection: Selection) -> Counter[str]:
    """How many findings each status would give, with the rest of the selection as it is."""
    condition, parameters = _where(replace(selection, status=""))
    query = f"select status, count(*) from findings where {condition} group by status"
    return Counter(dict(connection.execute(query, parameters)))


def rows_of(connection: sqlite3.Connection, ids: Sequence[int]) -> list[Row]:
    """In the order given."""
    wanted, hits, rows = [json.dumps(list(ids))], defaultdict(dict), {}
    query = """
        select finding_id, target, sum(count) from hits where finding_id in (select value from json_each(?))
        group by 1, 2 order by 3 desc, 2"""
    for number, target, count in connection.execute(query, wanted):
        hits[number][target] = count
    query = """
        select id, kind, status, note, url, duplicate_of, fixed_in, ops, types, execution, impact, flaky, reduced,
            title, campaign_id, first_seen, last_seen, first_bad, first_fixed, signature, place,
            (select signature from findings as original where original.id = findings.duplicate_of)
        from findings join (select id, execution from finding_list) using (id)
        where id in (select value from json_each(?))"""
    for number, kind, status, *rest in connection.execute(query, wanted):
        triage, (ops, types, how, impact, flaky, reduced) = Triage(Status(status), *rest[:4]), rest[4:10]
        of_case = json.loads(ops), json.loads(types), Execution(how), Rank(impact) if impact else None
        rows[number] = Row(number, Outcome(kind), triage, hits[number], *of_case, flaky == 1, reduced == 1, *rest[10:])
    return [rows[each] for each in ids]


def choices(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """For each field of a selection, the values that some finding has."""

    def values(query: str) -> list[str]:
        return [str(each) for (each,) in connection.execute(f"select distinct {query}")]

    kinds, ranks = values("kind from findings"), values("impact from findings")
    types = values("value from (select distinct types from findings), json_each(types) order by 1")
    return {
        "impact": [rank.value for rank in Rank if rank in ranks],
        "kind": [each.value for each in KINDS if each in kinds],
        "target": values("target from hits order by 1"),
        "type": [*_families_of(types), *types],
        "op": values("value from (select distinct ops from findings), json_each(ops) order by 1"),
        "release": sorted(values("release from finding_releases"), key=age_key, reverse=True),
        "campaign": values("campaign_id from findings order by 1 desc"),
    }


def releases(connection: sqlite3.Connection) -> dict[int, list[str]]:
    """For each finding, those on which it was seen."""
    return _by_finding(connection, "select finding_id, release from finding_releases")


def places_hit(connection: sqlite3.Connection) -> dict[int, list[str]]:
    """For each finding, each campaign that met it and the target, with a space between."""
    return _by_finding(connection, "select finding_id, campaign_id || ' ' || target from hits")


def duplicates_of(connection: sqlite3.Connection, finding_id: int) -> list[int]:
    return [each for (each,) in connection.execute("select id from findings where duplicate_of = ?", [finding_id])]


def _by_finding(connection: sqlite3.Connection, query: str) -> dict[int, list[str]]:
    found = defaultdict(list)
    for finding_id, value in connection.execute(query):
        found[finding_id].append(value)
    return found


def _families_of(types: list[str]) -> list[str]:
    return [family for family, members in TYPE_FAMILIES.items() if not {*members}.isdisjoint(types)]


def _where(selection: Selection) -> tuple[str, dict[str, object]]:
    parameters: dict[str, object] = {name: getattr(selection, name) for name in _CONDITIONS}
    conditions = {condition for name, condition in _CONDITIONS.items() if parameters[name]}
    parameters["statuses"] = json.dumps(OPEN_STATUSES if selection.status == OPEN else [selection.status])
    parameters["types"] = json.dumps(TYPE_FAMILIES.get(selection.type, [selection.type]))
    parameters["catalogued"] = json.dumps(known_signatures() if selection.known else [])
    if selection.q:
        search = search_for(selection.q)
        parts = [_MATCHES.format(":match")] * bool(search.match)
        for family in search.families:
            written = _MATCHES.format(f"'{{title note}}: {family}'")
            parts.append(f"({_HAS_TYPE.format(f':{family}')} or {written})")
            parameters[family] = json.dumps(TYPE_FAMILIES[family])
        conditions.add(f"({_IS_NAMED} or {' and '.join(parts)})")
        parameters |= {"match": search.match, "numbers": json.dumps(search.numbers)}
    return " and ".join(sorted(conditions)) or "true", parameters
