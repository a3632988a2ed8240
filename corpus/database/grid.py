"""What is known of each op in each type on one target, over all campaigns."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from ...generators.building.novelty import format_of
from ...generators.configuration.targets import TARGETS
from ...generators.formats import ALL_FORMATS
from ...generators.graph.ops import CONSTANT, OPS, UNFOLD
from ...generators.graph.serialisation import program_from_json
from .sweeps import swept_cells

RESULTS = ("failing", "mixed", "passing", "closed", "probed", "compiled", "unsupported", "untried")
"""A cell is the first of these that holds for it. `mixed` has both a finding and passing cases."""

GRID_OPS = tuple(name for name, op in OPS.items() if op not in (CONSTANT, UNFOLD))
"""Those that programs are given as ops of their own."""

_WIDTHS = {each.name: each.width for each in ALL_FORMATS}
_FAILS = "fails"
_PROBED = {"pass": "passing", "not-run": "compiled"}

_Sighting = tuple[int, str, str, str]
"""A finding, an op and a type. Then `_FAILS` if the finding shows there, or else what became of the case."""


@dataclass
class Cell:
    cases: Counter[str] = field(default_factory=Counter)
    """By result."""
    findings: list[int] = field(default_factory=list)
    closed: list[int] = field(default_factory=list)
    """Findings that are fixed or ignored."""
    is_refused: bool = False
    """The target is known to refuse the type, so campaigns mostly do not try it."""
    max_ulps: int | None = None
    """The worst error that the latest sweep measured."""

    @property
    def result(self) -> str:
        if self.findings:
            return "mixed" if self.cases["passing"] else "failing"
        holds = {*self.cases, *["closed"] * bool(self.closed), *["unsupported"] * self.is_refused, "untried"}
        return next(each for each in RESULTS if each in holds)


def grid_targets(connection: sqlite3.Connection) -> list[str]:
    """The most fuzzed first. One that only `check` has tried, or that only has hits, comes last."""
    query = """
        select target from (
            select target, iif(json_extract(options, '$.check') is null, cases, 0) as cases
            from tallies join campaigns on id = campaign_id
            union all select distinct target, 0 from hits)
        group by target order by sum(cases) desc, target"""
    return [each for (each,) in connection.execute(query)]


def grid_of(connection: sqlite3.Connection, target: str) -> dict[tuple[str, str], Cell]:
    """By op and type. Only what was seen on this very target counts."""
    cells: defaultdict[tuple[str, str], Cell] = defaultdict(Cell)
    counted = "select op, type, result, sum(cases) from coverage where target = ? group by op, type, result"
    for op, type_name, result, cases in connection.execute(counted, [target]):
        cells[op, type_name].cases[result] = cases
    sightings = [*_reduced_here(connection, target), *_answered_here(connection, target)]
    sightings += _triggered(connection, target)
    for swept in swept_cells(connection, target):
        key = swept.op, min((name for name in swept.types[::-1] if name in _WIDTHS), key=_WIDTHS.__getitem__)
        errors = (ulps for ulps in (cells[key].max_ulps, swept.max_ulps) if ulps is not None)
        cells[key].max_ulps = max(errors, default=None)
        sightings += ((way.finding, *key, _FAILS) for way in swept.ways if way.finding)
    closed = {each for (each,) in connection.execute("select id from findings where status in ('fixed', 'ignored')")}
    for finding_id, op, type_name, result in dict.fromkeys(sightings):
        cell = cells[op, type_name]
        if result == _FAILS:
            (cell.closed if finding_id in closed else cell.findings).append(finding_id)
        else:
            cell.cases[result] += 1
    for type_name in TARGETS[target].lacks_formats if target in TARGETS else ():
        for op in GRID_OPS:
            cells[op, type_name].is_refused = True
    return dict(cells)


def _reduced_here(connection: sqlite3.Connection, target: str) -> Iterator[_Sighting]:
    """With the other types that each case was probed in."""
    query = """
        select findings.id, ops, json_extract(document, '$.blame.op'), types, json_extract(document, '$.probes')
        from findings join cases indexed by reduced_cases_in_brief on cases.finding_id = findings.id
        where role = 'reduced' and reduced and target = ?"""
    results = cache(_results_by_type)
    for finding_id, ops, blamed, types, probes in connection.execute(query, [target]):
        for op in _failing_ops(json.loads(ops), blamed):
            yield from ((finding_id, op, *each) for each in results(types, probes))


def _answered_here(connection: sqlite3.Connection, target: str) -> Iterator[_Sighting]:
    """Another target's case that was run here as well. Its probes were not."""
    query = """
        select findings.id, ops, json_extract(document, '$.blame.op'), types, json_extract(document, '$.probes')
        from findings join cases indexed by reduced_cases_in_brief on cases.finding_id = findings.id
        where role = 'reduced' and reduced and target != :target
            and findings.id in (select finding_id from hits where hits.target = :target)
            and exists (select 1 from json_each(json_extract(document, '$.answers'))
                where json_extract(value, '$.outcome') = outcome
                    and instr(json_extract(value, '$.label') || ' ', :target || ' ') = 1)"""
    for finding_id, ops, blamed, types, probes in connection.execute(query, {"target": target}):
        for op in _failing_ops(json.loads(ops), blamed):
            yield from ((finding_id, op, *own) for own in _results_by_type(types, probes)[:1])


def _triggered(connection: sqlite3.Connection, target: str) -> Iterator[_Sighting]:
    """Campaigns steer away from an op that fails on its own, so no case would tell."""
    query = """
        select findings.id, json_extract(document, '$.pattern'), json_extract(document, '$.siblings')
        from lessons join findings using (signature)
        where instr(scope || ' ', ' ' || ? || ' ')
            and json_extract(document, '$.kind') = 'trigger' and json_array_length(document, '$.pattern.nodes') = 1"""
    for finding_id, pattern, siblings in connection.execute(query, [target]):
        (node,) = program_from_json(json.loads(pattern)).nodes
        if node.operands and (own := format_of(node)):
            for type_name in (own.name, *json.loads(siblings).get(own.name, ())):
                yield finding_id, node.op.name, type_name, _FAILS


def _failing_ops(ops: list[str], blamed: str | None) -> set[str]:
    """Without blame, a loop or a contraction is a likelier cause than the elementwise ops around it."""
    if blamed in ops:
        return {blamed}
    return {each for each in ops if each in OPS and not OPS[each].is_elementwise} or set(ops)


def _results_by_type(types: str, probes: str) -> list[tuple[str, str]]:
    """The case's own comes first. As in the `coverage` table, that is its narrowest."""
    probed = [
        (each["name"], _FAILS if each["result"] == "same" else _PROBED.get(each["outcome"], "probed"))
        for each in json.loads(probes)
        if each["aspect"] == "type"
    ]
    return probed or [(own, _FAILS) for own in sorted(json.loads(types), key=lambda name: _WIDTHS.get(name, 64))[:1]]
