"""Distils the seeds that come with lpfuzz from the kept cases of long campaigns.

    lpfuzz --coverage --no-seeds --target gfx942 --hours 1 --device none --no-reduce --pack 4 --db gpu.db
    lpfuzz --coverage --no-seeds --target llvm-cpu --minutes 10 --device none --no-reduce --pack 4 --db cpu.db
    python benchmarks/seeds.py gpu.db cpu.db

With --pack 4, every program of a pack that reaches new blocks is kept. Each candidate is compiled alone, with a
breakpoint on every block that is not common. The seeds are then chosen greedily, by new blocks for their time.
"""

import argparse
import json
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lpfuzz.corpus.cases.case import Failure
from lpfuzz.corpus.code_map import CodeMap, Reached, packed
from lpfuzz.corpus.database.store import Store
from lpfuzz.corpus.kept import Kept, Seed, write_seeds
from lpfuzz.fuzzer.compilers.compiler import Tracing
from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler
from lpfuzz.fuzzer.processes.cpu_time import cpu_seconds_used
from lpfuzz.fuzzer.processes.limits import Limits
from lpfuzz.fuzzer.processes.scratch import using_scratch

# The blocks that these first cases of a campaign reach are common: any campaign soon has them.
FIRST = 12
# What running and judging a kernel adds to its compile.
KERNEL_SECONDS = 1.5
# A fresh program of a young campaign earns about this much.
LEAST_BLOCKS_A_SECOND = 8


@dataclass(frozen=True, eq=False)
class Traced:
    case: Kept
    blocks: np.ndarray
    seconds: float


def candidates_in(database: Path, share: float) -> list[Kept]:
    """The first cases, and then the best. A block that came late is rare, so it counts for more."""
    with Store(database) as store:
        rows = store.connection.execute("select document, reward from kept order by rowid").fetchall()
    cases = [Kept.from_json(json.loads(document), reward) for document, reward in rows]
    ranked = sorted(range(FIRST, len(cases)), key=lambda at: -(cases[at].reward ** 2) * at)
    return [*cases[:FIRST], *(cases[at] for at in ranked[: round(share * len(cases))])]


def traced(tracing: Tracing, case: Kept) -> Traced:
    """One that fails would cost every campaign a triage, so it reaches nothing."""
    compiler, started = IreeCompiler.load(), cpu_seconds_used()
    source = compiler.profile.print(case.configuration, [case.program])
    answer, blocks = compiler.compile_traced(source, case.configuration, Limits(8), tracing)
    seconds = cpu_seconds_used() - started + KERNEL_SECONDS * case.is_kernel
    return Traced(case, blocks[:0] if isinstance(answer, Failure) else blocks, seconds)


def all_traced(tracing: Tracing, cases: list[Kept]) -> list[Traced]:
    with using_scratch(), ProcessPoolExecutor() as pool:
        return list(pool.map(partial(traced, tracing), cases))


def chosen_from(candidates: list[Traced], reached: Reached) -> list[Traced]:
    def rate(candidate: Traced) -> float:
        return np.count_nonzero(~reached[candidate.blocks]) / candidate.seconds

    chosen = []
    while rate(best := max(candidates, key=rate)) >= LEAST_BLOCKS_A_SECOND:
        chosen.append(best)
        reached[best.blocks] = True
    return chosen


def seed_of(code_map: CodeMap, chosen: Traced) -> Seed:
    functions = np.searchsorted(code_map.entries, chosen.blocks, "right") - 1
    return Seed(chosen.case, Counter(code_map.files[function] for function in functions.tolist()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("databases", nargs="+", type=Path)
    parser.add_argument("--share", type=float, default=0.4, help="of the kept cases, those that are candidates")
    given = parser.parse_args()
    code_map = IreeCompiler.load().code_map()
    each_ones = [candidates_in(database, given.share) for database in given.databases]
    reached = code_map.nothing()
    first = [case for own in each_ones for case in own[:FIRST]]
    for each in all_traced(Tracing(code_map.build, packed(reached)), first):
        reached[each.blocks] = True
    print(f"{reached.sum():,} blocks are common.", flush=True)
    tracing = Tracing(code_map.build, packed(reached), tuple(np.flatnonzero(~reached).tolist()))
    candidates = all_traced(tracing, [case for own in each_ones for case in own[FIRST:]])
    chosen = chosen_from(candidates, reached)
    write_seeds(seed_of(code_map, each) for each in chosen)
    seconds = sum(each.seconds for each in chosen)
    print(f"{len(chosen)} seeds of {len(candidates)} candidates reach {reached.sum():,} blocks in {seconds:.0f} s.")


if __name__ == "__main__":
    main()
