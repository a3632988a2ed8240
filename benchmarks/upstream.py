"""Runs IREE's own tests/e2e on the emulator, with their own expectations, and lists what fails or cannot run.

    python benchmarks/upstream.py IREE_CHECKOUT --cache FOLDER

A test is a public function of a file with `check` ops. Exits 1 if one fails that IREE's build runs on AMD GPUs, or if
less than 95% of those that compile can run.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from upstream_checks import TestRun, run_test
from upstream_files import CachingCompiler, TestFile, files_in

from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler
from lpfuzz.fuzzer.emulator.chips import Chip
from lpfuzz.fuzzer.processes.child import Child, ChildDiedError
from lpfuzz.fuzzer.processes.limits import ANY_ADDRESS_SPACE, Limits
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import target_named

GOAL = 0.95
_LINE_WIDTH = 240


class Status(StrEnum):
    PASSES = "passes"
    FAILS = "fails"
    CANNOT_RUN = "cannot run"
    DOES_NOT_COMPILE = "does not compile"


@dataclass(frozen=True)
class Result:
    file: TestFile
    test: str
    status: Status
    reason: str = ""
    launches: int = 0

    def __str__(self) -> str:
        note = "" if self.file.is_run_on_rocm else " (not run on ROCm upstream)"
        return f"{self.status}: {self.file.name} @{self.test}{note}\n    {self.reason[:_LINE_WIDTH]}"


def results_of(file: TestFile, compiler: CachingCompiler, child: Child, limits: Limits) -> Iterator[Result]:
    for test, module in compiler.modules_of(file).items():
        if isinstance(module, str):
            yield Result(file, test, Status.DOES_NOT_COMPILE, re.findall(r"(?:error|ERROR): (.*)", module)[0])
            continue
        try:
            run = child.call(run_test, module, test, limits=limits)
        except ChildDiedError as death:
            is_ours = death.finished.timed_out or death.finished.was_stopped
            yield Result(file, test, Status.CANNOT_RUN if is_ours else Status.FAILS, _one_line(str(death)))
            continue
        if run.failure:
            # After a fault, the runtime's device is useless.
            child.stop()
        yield Result(file, test, *_verdict(run), run.launches)


def _verdict(run: TestRun) -> tuple[Status, str]:
    if run.failure:
        # No kernel runs after a failure, so the checks that follow it mean nothing.
        status = Status.CANNOT_RUN if run.failure.outcome is Outcome.UNCHECKED else Status.FAILS
        return status, _one_line(run.failure.log)
    return (Status.FAILS, "; ".join(run.complaints)) if run.complaints else (Status.PASSES, "")


def _one_line(log: str) -> str:
    return ": ".join(log.removeprefix("error: ").strip().splitlines())


def summarise(results: Sequence[Result]) -> bool:
    """Prints the totals, and says whether the emulator did well enough."""
    counts = Counter(result.status for result in results)
    ran = counts[Status.PASSES] + counts[Status.FAILS]
    compiled = ran + counts[Status.CANNOT_RUN]
    share = ran / max(compiled, 1)
    with_kernels = sum(result.status is Status.PASSES and result.launches > 0 for result in results)
    surprises = sum(result.status is Status.FAILS and result.file.is_run_on_rocm for result in results)
    print(f"{len(results)} tests in {len({result.file.name for result in results})} files, of which {compiled} compile")
    print(f"{ran} run ({share:.1%}), and {counts[Status.CANNOT_RUN]} cannot")
    print(f"{counts[Status.PASSES]} pass, of which {with_kernels} launch a kernel")
    print(f"{counts[Status.FAILS]} fail, of which upstream runs {surprises} on ROCm")
    return share >= GOAL and not surprises


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, metavar="IREE_CHECKOUT")
    parser.add_argument("--cache", type=Path, help="a folder that keeps compiled modules for the next run")
    parser.add_argument("--target", choices=[chip.name.lower() for chip in Chip], default="gfx942")
    parser.add_argument("--only", default="", metavar="TEXT", help="the files whose path below tests/e2e has this")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time for one test's run (default: 60)")
    given = parser.parse_args(arguments)

    folder = given.checkout / "tests" / "e2e"
    if not (files := [file for file in files_in(folder) if given.only in file.name]):
        parser.error(f"{folder} has no file with check ops" + f" and {given.only} in its path" * bool(given.only))
    results: list[Result] = []
    child, limits = Child(), Limits(given.seconds, ANY_ADDRESS_SPACE)
    with tempfile.TemporaryDirectory(prefix="lpfuzz-") as scratch:
        (cache := given.cache or Path(scratch)).mkdir(parents=True, exist_ok=True)
        compiler = CachingCompiler(IreeCompiler.load(), Configuration(target_named(given.target)), cache)
        for result in (result for file in files for result in results_of(file, compiler, child, limits)):
            results.append(result)
            if result.status is not Status.PASSES:
                print(result, flush=True)
    child.stop()
    print(f"IREE {compiler.compiler.version}, {given.target}")
    return int(not summarise(results))


if __name__ == "__main__":
    sys.exit(main())
