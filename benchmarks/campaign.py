"""What one campaign from an empty database judges, and where its CPU time goes.

    python benchmarks/campaign.py --target gfx942 --size small --minutes 2

All arguments go to lpfuzz. Every process that it starts is counted.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from descendants import descendants_cpu_seconds

from lpfuzz.generators.graph.serialisation import Json


def run_lpfuzz(arguments: list[str], folder: Path) -> tuple[Any, float]:
    """Its JSON and its CPU time."""
    command, start = [Path(sys.executable).with_name("lpfuzz"), *arguments, "--json"], descendants_cpu_seconds()
    document = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)
    return document, descendants_cpu_seconds() - start


def shares_of(summary: Json, total: float) -> str:
    stages = {**summary["cpu_seconds"], "the rest": total - sum(summary["cpu_seconds"].values())}
    return ", ".join(f"{stage} {seconds / total:.1%}" for stage, seconds in stages.items())


def main() -> None:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        summary, total = run_lpfuzz(sys.argv[1:], Path(folder))
    print(f"It ended after {time.monotonic() - started:.0f} s and {total:.0f} CPU-seconds: {shares_of(summary, total)}")
    print(f"{summary['programs']} programs, {60 * summary['programs'] / total:.1f} a CPU-minute")
    print(f"{summary['new_findings']} findings, {summary['known']} of them known; {summary['pending']} cases pending")
    for name, own in summary["targets"].items():
        checked = own["elements_checked"] / max(own["elements"], 1)
        print(f"{name}: {own['compiled']} compiled, {own['executed']} judged, {checked:.1%} of elements checked")


if __name__ == "__main__":
    main()
