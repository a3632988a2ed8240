"""How many of the compiler's basic blocks does each source of programs reach?

    python benchmarks/coverage.py guidance --target gfx942 --target llvm-cpu --minutes 20 --seeds 1 2 3
    python benchmarks/coverage.py overhead --target gfx942 --cases 150
    python benchmarks/coverage.py aim --target gfx942 --minutes 5 GPUPipelining DecomposeSoftmax
    python benchmarks/coverage.py peers --target gfx942 --minutes 12 --e2e IREE_CHECKOUT --nnsmith

Each campaign has one job and an empty database. For `peers`, `--db` gives a finished one in its place.
NNSmith needs: pip install nnsmith==0.1.0
"""

import argparse
import contextlib
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from campaign import run_lpfuzz
from upstream_files import files_in

from lpfuzz.corpus.code_map import CodeMap, Reached, packed
from lpfuzz.corpus.database.reach import reached_on
from lpfuzz.corpus.database.store import Store
from lpfuzz.fuzzer.compilers.compiler import InvalidSourceError, Tracing
from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler
from lpfuzz.fuzzer.processes.cpu_time import cpu_seconds_used
from lpfuzz.fuzzer.processes.limits import Limits
from lpfuzz.fuzzer.processes.scratch import using_scratch
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import target_named
from lpfuzz.generators.printers.source import Source

Flagged = tuple[str, tuple[str, ...]]
"""A module's text, and its flags."""


def show(name: str, code_map: CodeMap, reached: Reached, seconds: float) -> None:
    areas = ", ".join(f"{part.name} {part.blocks:,}" for part in code_map.parts(reached, code_map.areas))
    print(f"{name}: {reached.sum():,} blocks in {seconds:.0f} CPU-seconds ({areas})", flush=True)


def reached_in(database: Path, code_map: CodeMap) -> Reached:
    with Store(database) as store:
        return reached_on(store.connection, code_map)


def targets_of(given: argparse.Namespace) -> list[str]:
    return [f"--target={target}" for target in given.target]


def by_campaign(code_map: CodeMap, given: argparse.Namespace, seed: int, *options: str) -> Reached:
    arguments = [*targets_of(given), f"--minutes={given.minutes}", f"--seed={seed}", "--jobs=1", *options]
    with tempfile.TemporaryDirectory() as folder:
        summary, seconds = run_lpfuzz(arguments, Path(folder))
        reached = reached_in(Path(folder, "lpfuzz.db"), code_map)
        if given.keep:
            shutil.copytree(folder, given.keep / f"{seed}{options[-1]}")
    show(f"lpfuzz {' '.join(options)}, seed {seed}, {summary['programs']} programs", code_map, reached, seconds)
    return reached


def by_modules(name: str, code_map: CodeMap, given: argparse.Namespace, modules: Iterable[Flagged]) -> Reached:
    """They are only compiled."""
    compiler, configuration = IreeCompiler.load(), Configuration(target_named(given.target[0]))
    reached, started = code_map.nothing(), cpu_seconds_used()
    tracing = Tracing(code_map.build, packed(reached))
    with using_scratch():
        for text, flags in itertools.takewhile(lambda _: cpu_seconds_used() - started < 60 * given.minutes, modules):
            with contextlib.suppress(InvalidSourceError):
                own = replace(configuration, flags=flags)
                reached[compiler.compile_traced(Source(text, ".mlir"), own, Limits(60), tracing)[1]] = True
    show(name, code_map, reached, cpu_seconds_used() - started)
    return reached


def of_nnsmith() -> Iterator[Flagged]:
    from nnsmith_programs import CONFIGURATION, generated

    for seed in itertools.count():
        # Some of its programs cannot be exported.
        with contextlib.suppress(Exception):
            yield generated(seed), CONFIGURATION.flags


def compare_guidance(code_map: CodeMap, given: argparse.Namespace) -> None:
    for seed in given.seeds:
        guided, unguided = (by_campaign(code_map, given, seed, "--coverage", *more) for more in ((), ["--no-guide"]))
        print(f"Seed {seed}: guidance reaches {guided.sum() / unguided.sum() - 1:+.1%}")


def compare_cost(_code_map: CodeMap, given: argparse.Namespace) -> None:
    """Without steering, both campaigns compile the same packs."""
    same = [*targets_of(given), f"--cases={given.cases}", f"--seed={given.seeds[0]}", "--jobs=1"]
    seconds = []
    for option in ("--coverage", "--no-coverage"):
        with tempfile.TemporaryDirectory() as folder:
            seconds.append(run_lpfuzz([*same, "--no-steer", "--no-reduce", "--no-known", option], Path(folder))[1])
    print(
        f"{seconds[0]:.0f} CPU-seconds with coverage and {seconds[1]:.0f} without: {seconds[0] / seconds[1] - 1:+.1%}"
    )


def compare_aims(code_map: CodeMap, given: argparse.Namespace) -> None:
    plain = by_campaign(code_map, given, given.seeds[0], "--coverage")
    for pattern in given.patterns:
        blocks = code_map.blocks_of(code_map.matching(re.compile(pattern)))
        aimed = by_campaign(code_map, given, given.seeds[0], f"--aim={pattern}")
        print(f"{pattern}: {aimed[blocks].sum():,} with --aim and {plain[blocks].sum():,} without, of {blocks.sum():,}")


def compare_peers(code_map: CodeMap, given: argparse.Namespace) -> None:
    own = reached_in(given.db, code_map) if given.db else by_campaign(code_map, given, given.seeds[0], "--coverage")
    peers = {"NNSmith": of_nnsmith()} if given.nnsmith else {}
    if given.e2e:
        peers["tests/e2e"] = ((file.text, file.flags) for file in files_in(given.e2e / "tests" / "e2e"))
    for name, modules in peers.items():
        theirs = by_modules(name, code_map, given, modules) & ~own
        files = sorted(code_map.parts(theirs, code_map.files), key=lambda part: -part.blocks)[:15]
        print(f"  {theirs.sum():,} that lpfuzz lacks:", ", ".join(f"{part.name} {part.blocks:,}" for part in files))


def main() -> None:
    comparisons = {"guidance": compare_guidance, "overhead": compare_cost, "aim": compare_aims, "peers": compare_peers}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("comparison", choices=comparisons)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--target", action="append", required=True)
    parser.add_argument("--cases", type=int, default=150)
    parser.add_argument("--db", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder that gets the databases")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--e2e", type=Path, help="a checkout of IREE")
    parser.add_argument("--nnsmith", action="store_true")
    given = parser.parse_intermixed_args()
    comparisons[given.comparison](IreeCompiler.load().code_map(), given)


if __name__ == "__main__":
    main()
