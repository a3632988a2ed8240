"""How many kernels show a miscompile that is planted in them?

    python benchmarks/planted_kernels.py --each 30

The kernel with the plant is compiled and run, and its results are judged as those of the kernel without it. A kernel
counts only if it passes without the plant, and runs with it. Exits 1 if a kind is never caught.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace

from kernel_plants import PLANTS, Plant

from lpfuzz.corpus.cases.case import Case
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.campaign.lane import lanes_for
from lpfuzz.fuzzer.campaign.sources import BuiltKernels
from lpfuzz.fuzzer.compilers.table import CompilerChoice
from lpfuzz.fuzzer.execution.harness import Harness
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.fuzzer.processes.limits import Limits
from lpfuzz.generators.building.space import ProgramSpace
from lpfuzz.generators.configuration.targets import target_named


def trials(plant: Plant, harness: Harness, seed: int) -> Iterator[tuple[Case, bool]]:
    """Each kernel that takes the plant, and whether the oracle objects."""
    language = harness.compiler.profile.languages[0]
    source = BuiltKernels(replace(ProgramSpace.parse(ops=plant.groups), is_kernel=True, language=language), seed)
    for index in itertools.count():
        program = source.candidates(index)[0]
        if (broken := plant.put_into(program)) is None:
            continue
        case = Case(harness.configuration, program, source.inputs(program, index))
        if judge(harness.alone(case), KnownBugs()).outcome is not Outcome.PASS:
            continue
        if (attempt := harness.alone(replace(case, program=broken))).outputs:
            yield case, judge(replace(attempt, case=case), KnownBugs()).wrong is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=30, help="kernels for each plant")
    parser.add_argument("--compiler", default="iree")
    parser.add_argument("--target", type=target_named, default="llvm-cpu")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()

    harness = lanes_for(CompilerChoice(given.compiler).load(), given.target, "auto", False, Limits())[0].harness
    counts = []
    for name, plant in PLANTS.items():
        tried = list(itertools.islice(trials(plant, harness, given.seed), given.each))
        counts.append(sum(is_caught for _, is_caught in tried))
        print(f"| {name} | {counts[-1]} of {len(tried)} |", flush=True)
        for case in (case for case, is_caught in tried if not is_caught):
            print("  missed:", *case.op_names, "on", *(value.type for value in case.program.inputs), file=sys.stderr)
    return int(not all(counts))


if __name__ == "__main__":
    sys.exit(main())
