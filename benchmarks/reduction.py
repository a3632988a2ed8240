"""How long `lpfuzz reduce` takes to dig a real failure out of a large module, beside IREE's own dispatch dump.

    python benchmarks/reduction.py --ops 120
    python benchmarks/reduction.py --ops 20000

The module is a chain of f16 layers, each a matmul, a bias, a gate and a residual. Two thirds of the way down, one layer
casts to fp8 and back, which IREE 3.14.0 cannot compile for a CPU.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

from campaign import run_lpfuzz
from descendants import descendants_cpu_seconds

from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler
from lpfuzz.fuzzer.compilers.iree.flags import target_flags
from lpfuzz.fuzzer.reduction.mlir.edits import count_ops
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import TARGETS
from lpfuzz.generators.formats import F8E4M3FN, F16
from lpfuzz.generators.graph import ops
from lpfuzz.generators.graph.nodes import Spelling, TensorType
from lpfuzz.generators.graph.program import Program
from lpfuzz.generators.graph.sketch import Sketch
from lpfuzz.generators.printers.mlir import print_mlir

OPS_PER_LAYER = 8
WIDTH = 128


def model(op_count: int) -> str:
    sketch, layers = Sketch(Spelling.GENERIC), -(-op_count // OPS_PER_LAYER)
    x = sketch.input(TensorType((32, WIDTH), F16))
    weights = [sketch.input(TensorType((WIDTH, WIDTH), F16)) for _ in range(4)]
    bias = sketch.input(TensorType((WIDTH,), F16))
    for layer in range(layers):
        product = sketch.add(ops.MATMUL, [x, weights[layer % len(weights)]], x.type, equation="mk,kn->mn")
        hidden = sketch.apply(ops.ADDF, product, sketch.spread(bias, x.shape))
        if layer == 2 * layers // 3:
            hidden = sketch.cast(sketch.cast(hidden, F8E4M3FN), F16)
        gate = sketch.apply(ops.TANH, sketch.apply(ops.MULF, hidden, hidden))
        x = sketch.apply(ops.ADDF, x, sketch.apply(ops.NEGF, sketch.apply(ops.MULF, gate, hidden)))
    return print_mlir([Program(tuple(sketch.inputs), tuple(sketch.nodes), (x,))]).text


def dispatch_dump(source: Path) -> str:
    """What people do by hand: dump every dispatch, and compile each to find the one that fails."""
    started, folder = descendants_cpu_seconds(), source.with_name("dispatches")
    command = [
        IreeCompiler.load().executable,
        *target_flags(Configuration(TARGETS["llvm-cpu"])),
        "-o",
        "/dev/null",
    ]
    dump = [f"--iree-hal-dump-executable-sources-to={folder}", "--compile-to=executable-configurations"]
    subprocess.run([*command, source, *dump], check=True)
    files = sorted(folder.iterdir())
    alone = ([*command, "--compile-mode=hal-executable", each] for each in files)
    failing = next(each[-1] for each in alone if subprocess.run(each, capture_output=True, check=False).returncode)
    text = Path(failing).read_text()
    inside = len(re.findall(r"= (?:arith\.\w+f|math\.)", text))
    seconds = descendants_cpu_seconds() - started
    return f"{seconds:.0f} CPU-seconds, 1 of {len(files)} dispatches, with {inside} float ops"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=120)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        source, output = Path(name, "model.mlir"), Path(name, "reduced.mlir")
        source.write_text(text := model(given.ops))
        print(f"module: {count_ops(text):,} ops in {len(text.splitlines()):,} lines", flush=True)
        result, seconds = run_lpfuzz(["reduce", str(source), "-o", str(output)], Path(name))
        lines = len(output.read_text().strip().splitlines())
        print(f"lpfuzz reduce: {seconds:.0f} CPU-seconds, {', '.join(result['ops'])} in {lines} lines", flush=True)
        print(f"dispatch dump: {dispatch_dump(source)}")


if __name__ == "__main__":
    main()
