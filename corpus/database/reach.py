"""Which of a compiler's blocks campaigns have reached, and the cases that reached them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from sqlite3 import Connection

from ..code_map import CodeMap, Reached, packed, unpacked
from ..kept import Kept

MAX_KEPT = 2000


@dataclass(frozen=True, eq=False)
class Reach:
    """Of all the database's campaigns on one build."""

    code_map: CodeMap
    version: str
    reached: Reached
    trivial: int
    """The blocks that adding two vectors reached."""
    course: list[tuple[float, int]]
    """Seconds of those campaigns, one after another, and the blocks by then."""

    @cached_property
    def blocks(self) -> int:
        return int(self.reached.sum())


def add_build(connection: Connection, code_map: CodeMap, version: str, trivial: int) -> None:
    if not connection.execute("select 1 from builds where build = ?", [code_map.build]).fetchone():
        connection.execute(
            "insert into builds values (?, ?, ?, ?)", [code_map.build, version, trivial, code_map.to_bytes()]
        )


def save_reached(connection: Connection, campaign_id: int, build: str, reached: Reached, seconds: float) -> None:
    """With those that the campaign started from."""
    connection.execute("replace into reached values (?, ?, ?)", [campaign_id, build, packed(reached)])
    connection.execute("replace into reach_samples values (?, ?, ?)", [campaign_id, seconds, int(reached.sum())])


def reached_on(connection: Connection, code_map: CodeMap) -> Reached:
    reached = code_map.nothing()
    for (blocks,) in connection.execute("select blocks from reached where build = ?", [code_map.build]):
        reached |= unpacked(blocks, code_map.total)
    return reached


def latest_reach(connection: Connection) -> Reach | None:
    """On the build that was measured last."""
    query = """
        select build, builds.version, trivial, code_map from builds join reached using (build)
        join campaigns on campaigns.id = campaign_id order by started desc, campaigns.id desc limit 1"""
    if (row := connection.execute(query).fetchone()) is None:
        return None
    build, version, trivial, stored = row
    code_map = CodeMap.from_bytes(build, stored)
    return Reach(code_map, version, reached_on(connection, code_map), trivial, _course(connection, build))


def _course(connection: Connection, build: str) -> list[tuple[float, int]]:
    query = """
        select campaign_id, reach_samples.seconds, reach_samples.blocks from reach_samples
        join reached using (campaign_id) join campaigns on campaigns.id = campaign_id
        where build = ? order by started, campaign_id, 2"""
    course, starts = [(0.0, 0)], {}
    for campaign_id, seconds, blocks in connection.execute(query, [build]):
        # A campaign that was merged in did not start from the others' blocks.
        course.append((starts.setdefault(campaign_id, course[-1][0]) + seconds, max(blocks, course[-1][1])))
    return course


def keep(connection: Connection, cases: Iterable[Kept]) -> None:
    """The least rewarding go, beyond MAX_KEPT."""
    for case in cases:
        statement = "insert into kept values (?, ?) on conflict do update set reward = max(reward, excluded.reward)"
        connection.execute(statement, [json.dumps(case.to_json()), case.reward])
    surplus = "select rowid from kept order by reward desc, document limit -1 offset ?"
    connection.execute(f"delete from kept where rowid in ({surplus})", [MAX_KEPT])


def kept_cases(connection: Connection) -> list[Kept]:
    """The most rewarding first."""
    rows = connection.execute("select document, reward from kept order by reward desc")
    return [Kept.from_json(json.loads(text), reward) for text, reward in rows]
