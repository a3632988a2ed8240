"""Measures how much of the compiler a campaign reaches."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...corpus.code_map import packed
from ...corpus.database import reach
from ...corpus.database.store import Store
from ...corpus.kept import Kept
from ...corpus.tally import BlockCount, Progress
from ...generators.errors import MachineError, UserError
from ..compilers.compiler import Tracing
from ..execution.canary import what_is_broken
from ..execution.harness import Harness
from ..execution.trace import Trace

# The entry of each costs a trap in every compile that enters it.
_MAX_AIMED_FUNCTIONS = 5000
# With an aim: what other new blocks count for, and what the first entry into an aimed function does.
_OTHER_BLOCK, _ENTRY = 0.002, 3.0


class Gauge:
    def __init__(self, harness: Harness, store: Store, aim: re.Pattern[str] | None = None) -> None:
        """Raises MachineError if it cannot work here."""
        self._store, self._map, self._aim = store, harness.compiler.code_map(), aim
        self._reached = reach.reached_on(store.connection, self._map)
        self._unsaved: list[Kept] = []
        self.is_first_on_build = not self._reached.any()
        self._aimed = self._functions_of(aim) if aim else np.zeros(len(self._map.names), bool)
        self._aimed_blocks, self._entered = self._map.blocks_of(self._aimed), Counter[int]()
        self._entries = frozenset(self._map.entries[self._aimed].tolist())
        self._tracing = Tracing(self._map.build, packed(self._reached), tuple(self._entries))
        if problem := what_is_broken(replace(harness, device=None, trace=(trace := self.new_trace()))):
            raise MachineError(problem)
        self._reached[trace.take()] = True
        with store.transaction():
            reach.add_build(store.connection, self._map, harness.configuration.version, int(self._reached.sum()))

    def _functions_of(self, aim: re.Pattern[str]) -> np.ndarray:
        aimed = self._map.matching(aim)
        if not aimed.any():
            raise UserError(f"--aim {aim.pattern} matches no function and no source file whose coverage is measured.")
        if aimed.sum() > _MAX_AIMED_FUNCTIONS:
            raise UserError(
                f"--aim {aim.pattern} matches {aimed.sum():,} functions. The limit is {_MAX_AIMED_FUNCTIONS:,}."
            )
        return aimed

    def new_trace(self) -> Trace:
        return Trace(self._tracing)

    def reward_for(self, blocks: np.ndarray) -> float:
        """Takes in what one pack reached. The root keeps a pack that opens a whole pipeline from outweighing all."""
        new = blocks[~self._reached[blocks]]
        self._reached[new] = True
        if not self._aim:
            return len(new) ** 0.5
        entered = self._entries.intersection(blocks.tolist())
        self._entered.update(entered)
        # A function that every program enters soon counts for nothing.
        rarity = sum(1 / self._entered[each] for each in entered)
        return float(self._aimed_blocks[new].sum() + _OTHER_BLOCK * len(new) + _ENTRY * rarity) ** 0.5

    @property
    def aimed_files(self) -> set[str] | None:
        return {self._map.files[at] for at in np.flatnonzero(self._aimed).tolist()} if self._aim else None

    def kept(self) -> list[Kept]:
        return reach.kept_cases(self._store.connection)

    def keep(self, cases: Iterable[Kept]) -> None:
        self._unsaved += cases

    def save(self, progress: Progress) -> None:
        """It writes, so it belongs inside a transaction."""
        reached, code_map = self._reached, self._map
        reach.save_reached(self._store.connection, progress.campaign_id, code_map.build, reached, progress.seconds)
        reach.keep(self._store.connection, self._unsaved)
        self._unsaved.clear()
        progress.coverage = BlockCount(int(reached.sum()), code_map.total)
        if self._aim:
            progress.aimed = code_map.parts(reached, code_map.files, self._aimed)
