"""Runs a campaign, and prints the coordinator's memory and the database's size as it goes.

    python benchmarks/overnight.py --hours 1 --target llvm-cpu --target gfx942

All arguments go to lpfuzz. Its database is the lpfuzz.db of the current folder.
"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import psutil

SECONDS_BETWEEN_ROWS = 300


def main() -> int:
    started, next_row, peak = time.monotonic(), 60, 0
    process = psutil.Popen([Path(sys.executable).with_name("lpfuzz"), *sys.argv[1:]], stdout=sys.stderr)
    print("minutes  coordinator MB  all processes MB  database MB")
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
            peak = max(peak, own := process.memory_info().rss)
            if (seconds := time.monotonic() - started) >= next_row:
                family = own + sum(each.memory_info().rss for each in process.children(recursive=True))
                stored = sum(each.stat().st_size for each in Path().glob("lpfuzz.db*"))
                print(f"{seconds / 60:7.0f}  {own / 1e6:14.0f}  {family / 1e6:16.0f}  {stored / 1e6:11.1f}", flush=True)
                next_row = (seconds // SECONDS_BETWEEN_ROWS + 1) * SECONDS_BETWEEN_ROWS
        with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            process.wait(1)
    print(f"It ended after {time.monotonic() - started:.0f} s. The coordinator's peak was {peak / 1e6:.0f} MB.")
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
