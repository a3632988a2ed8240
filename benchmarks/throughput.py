"""Programs per CPU-second: lpfuzz beside a script that only compiles the same programs, one process each.

    python benchmarks/throughput.py --target llvm-cpu --cases 600

lpfuzz starts from an empty database, and all its work is counted, learning and reduction included.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from lpfuzz.fuzzer.compilers.iree import IreeCompiler
from lpfuzz.fuzzer.compilers.iree_flags import target_flags
from lpfuzz.fuzzer.limits import Limits, cpu_seconds_used, run_limited
from lpfuzz.generators.builder import generate_program
from lpfuzz.generators.configuration import Configuration
from lpfuzz.generators.space import ProgramSpace
from lpfuzz.generators.targets import target_named


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="llvm-cpu")
    parser.add_argument("--cases", type=int, default=600)
    parser.add_argument("--baseline-every", type=int, default=1, help="compile only every nth program for the baseline")
    parser.add_argument("--dtypes", default="f32,f16,bf16")
    parser.add_argument("--ops", default="arithmetic,cast,compare,reduce")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = [f"--{each}={getattr(given, each)}" for each in ("target", "cases", "dtypes", "ops", "seed")]
        command = [
            Path(sys.executable).with_name("lpfuzz"),
            *options,
            "--frontend=linalg",
            "--no-vary-flags",
            "--save-cases=cases",
            "--json",
        ]
        start = cpu_seconds_used()
        summary = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)
        ours = given.cases / (cpu_seconds_used() - start)

        sources = sorted((folder / "cases").iterdir())[:: given.baseline_every]
        flags = [*target_flags(Configuration(target_named(given.target))), "--mlir-disable-threading"]
        start = cpu_seconds_used()
        for source in sources:
            run_limited([str(IreeCompiler.installed().executable), str(source), *flags, "-o", "out"], folder, Limits())
        baseline = len(sources) / (cpu_seconds_used() - start)

    space = ProgramSpace.parse(given.dtypes, given.ops)
    ops = sum(len(generate_program(space, given.seed, index).op_names) for index in range(given.cases))
    elements = summary["targets"][given.target]["elements"]
    print(f"programs: {given.cases}, with {ops / given.cases:.1f} ops and {elements // given.cases} elements each")
    print(f"lpfuzz:   {ours:.2f} programs per CPU-second")
    print(f"baseline: {baseline:.2f} programs per CPU-second, over {len(sources)} of them")
    print(f"ratio:    {ours / baseline:.2f}")


if __name__ == "__main__":
    main()
