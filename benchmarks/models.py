"""What `check` makes of real models, and what that costs.

    python benchmarks/models.py --target llvm-cpu --target gfx942
    python benchmarks/models.py --target llvm-cpu --model minilm --dtype f16 --plant encoder.layer.3.intermediate.dense

With --plant, the compiler starts that layer's sums at 1/16, and the table should name the layer and no other.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
import torch
from descendants import descendants_cpu_seconds
from hub_models import MODELS, export

from lpfuzz.fuzzer.checking.arguments import CheckArguments
from lpfuzz.fuzzer.checking.check import check_targets
from lpfuzz.fuzzer.checking.dispatches.kernels import Kernels
from lpfuzz.fuzzer.checking.requests import prepare
from lpfuzz.fuzzer.execution.user_source import Sample
from lpfuzz.fuzzer.processes.scratch import using_scratch

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16}


def measured(path: Path, target: str) -> str:
    """Memory is that of all its processes together, without the pages that they share."""
    command = [Path(sys.executable).with_name("lpfuzz"), "check", path, "--target", target, "--json"]
    started, peak = descendants_cpu_seconds(), 0
    with tempfile.TemporaryFile() as output, path.with_suffix(f".{target}.txt").open("w") as table:
        process = psutil.Popen([*command, "--db", path.with_suffix(f".{target}.db")], stdout=output, stderr=table)
        while process.poll() is None:
            try:
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
            except psutil.Error:
                continue
            time.sleep(0.5)
        output.seek(0)
        (answer,) = json.load(output)
    outcomes = Counter(row["outcome"] for row in answer["dispatches"] if "dispatch" in row["name"])
    eager = [note["text"] for note in answer["notes"] if "eager torch" in note["text"]]
    seconds = descendants_cpu_seconds() - started
    return f"{answer['outcome']}, {dict(outcomes)}, {seconds:.0f} CPU-seconds, {peak / 1e9:.1f} GB. {eager}"


def planted(path: Path, target: str, layer: str) -> str:
    run = Kernels.run

    def with_fault(kernels: Kernels, sample: Sample, name: str, line: int | None) -> Any:
        if request.file.layer_at(line) == layer:
            sample = replace(sample, text=sample.text.replace("constant 0.000000e+00 : f32", "constant 0.0625 : f32"))
        return run(kernels, sample, name, line)

    Kernels.run = with_fault  # type: ignore[method-assign]
    with using_scratch():
        (answer,) = check_targets(request := prepare(CheckArguments(str(path), [target])))
    Kernels.run = run
    return f"wrong in {[row.layer for row in answer.dispatches if row.witness and not row.is_departure]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", action="append", required=True)
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--dtype", action="append", choices=DTYPES)
    parser.add_argument("--plant", metavar="LAYER")
    parser.add_argument("--keep", type=Path, help="a folder that gets the exports, the tables and the databases")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, dtype, target in itertools.product(given.model or MODELS, given.dtype or DTYPES, given.target):
            if not (path := Path(given.keep or folder, f"{name}-{dtype}.pt2")).exists():
                export(name, DTYPES[dtype], path)
            said = planted(path, target, given.plant) if given.plant else measured(path, target)
            print(f"{name} in {dtype} on {target}: {said}", flush=True)


if __name__ == "__main__":
    main()
