"""The CPU time that a campaign takes to find bugs that others have reported or seen, on the releases that have them.

    python benchmarks/recall.py --minutes 3 --seeds 1 2 3

Each campaign has one job and an empty database. With --cold it does not use the catalogue. With --focus it is
narrowed, as by an engineer who works on one area. It stops once all its bugs are findings.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from descendants import descendants_cpu_seconds

from lpfuzz.corpus.database.store import Store
from lpfuzz.generators.errors import UserError


@dataclass(frozen=True)
class Hunt:
    options: str
    focus: str
    bugs: dict[str, str]
    """For each, a pattern that its title, source and log match when they are joined."""


HUNTS = {
    "cpu-casts": Hunt(
        "--target llvm-cpu",
        "--ops cast",
        {
            "fp8 `truncf` gives 0 for the smallest normal value": r"\A.*truncf from f32 to fp8 gives zero",
            "A cast between fp8 and f16 fails": r"\A.*(fp8 to b?f16|b?f16 to fp8).*failed to legalize",
        },
    ),
    "cpu-loops": Hunt(
        "--target x86-64",
        "--ops loop",
        {"`scf.while` with uneven carries crashes": r"\A.*while.*crashes(?s:.*)(Stream|Explorer)::"},
    ),
    "rocm": Hunt(
        "--target gfx942",
        "--ops arithmetic,reduce,norm --dtypes bf16",
        {
            "`maximumf` loses NaN": r"\A.*(max|min)imumf gives a number in place of NaN",
            "RMSNorm fails to distribute": r"\A.*(reduce|norm).*failed to distribute",
        },
    ),
    "rocm-fp8": Hunt(
        "--target gfx942 --iree 3.2.0",
        "--ops arithmetic,cast,movement --dtypes f32,f8E4M3FNUZ",
        {
            "A rank-0 fp8 `extf` crashes": r"\A.*crashes(?s:.*)tensor<f8(?s:.*)VectorExtractElementOp",
            "fp8 `negf` reaches LLVM as i8": r"'llvm\.fneg' op|\A.*fp8.*'llvm\.(?s:.*)other op negf",
        },
    ),
    "aarch64": Hunt(
        "--target aarch64 --iree 20230524.529",
        "--ops softmax --dtypes f16",
        {"An f16 softmax cannot be scalarized": r"Do not know how to scalarize this operator's operand"},
    ),
    "triton-zeros": Hunt(
        "--triton 3.2.0",
        "--ops arithmetic --dtypes f32,bf16 --size small",
        {"`-x` is `0 - x`": r"\A.*negf gives the wrong sign", "A literal -0.0 is +0.0": r"\A.*literal -0\.0"},
    ),
    "triton-widening": Hunt(
        "--compiler triton",
        "--ops cast --dtypes bf16,f8E4M3FN,f8E5M2 --size small",
        {"A cast from fp8 to bf16 loses NaN and infinity": r"\A.*extf from fp8 to bf16 .*(NaN|infinite) operand"},
    ),
    "triton-clamping": Hunt(
        "--triton 3.4.0 --target gfx950",
        "--ops cast --dtypes f32,f8E4M3FN,f8E5M2 --size small",
        {"A cast from f32 to fp8 does not saturate": r"\A.*cast to fp8 does not saturate"},
    ),
    "triton-splat": Hunt(
        "--triton 3.2.0", "--dtypes bf16,f32 --ops norm,arithmetic", {"A bf16 splat fails": "Wrong operand type"}
    ),
    "flydsl": Hunt("--flydsl 0.1.8", "--ops loop", {"`scf.while` fails verification": r"\A.*'scf\.while' op"}),
}


def descriptions(database: Path) -> list[str]:
    try:
        with Store(database) as store:
            found = store.findings()
    except UserError:
        # The campaign has not made it yet.
        return []
    return [
        "\n".join((e.title, e.reproducer.source, e.reproducer.log, *(f"other op {op}" for op in e.other_ops)))
        for e in found
    ]


def seconds_to_find(hunt: Hunt, options: list[str], database: Path) -> dict[str, float]:
    command = [Path(sys.executable).with_name("lpfuzz"), "--jobs=1", "--db", database, *options]
    started, found = descendants_cpu_seconds(), {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as campaign:
        is_running = True
        while is_running and len(found) < len(hunt.bugs):
            time.sleep(2)
            is_running, texts = campaign.poll() is None, descriptions(database)
            for bug, pattern in hunt.bugs.items():
                if any(re.search(pattern, each) for each in texts):
                    found.setdefault(bug, descendants_cpu_seconds() - started)
        campaign.terminate()
    if campaign.returncode > 0:
        sys.exit(f"lpfuzz {' '.join(options)} failed")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--hunts", nargs="+", choices=HUNTS, default=list(HUNTS))
    parser.add_argument("--focus", action="store_true")
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the databases")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        for name in given.hunts:
            hunt, runs = HUNTS[name], []
            options = f"{hunt.options} {hunt.focus * given.focus} {'--no-known' * given.cold}".split()
            for seed in given.seeds:
                database = Path(given.keep or folder, f"{name}-{seed}{'-focus' * given.focus}.db")
                runs.append(seconds_to_find(hunt, [*options, f"--minutes={given.minutes}", f"--seed={seed}"], database))
            for bug in hunt.bugs:
                times = (f"{each[bug]:.0f}" if bug in each else "-" for each in runs)
                print(f"| {bug} | `{' '.join(options)}` | {', '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
