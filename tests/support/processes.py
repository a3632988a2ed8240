"""Runs lpfuzz as a process of its own, to do things to it while it works."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil

from lpfuzz.corpus.database.store import Store

BIN = Path(sys.executable).parent
QUICK = ["--no-explain", "--frontend", "linalg", "--no-vary-flags", "--seed", "2"]
FAILING = [*QUICK, "--dtypes", "f32,f16,f8E4M3FNUZ", "--ops", "cast", "--no-known"]
# For tests that only need some finding to have been reported.
FAILING_SOON = [*FAILING, "--no-reduce", "--pack", "2", "--jobs", "1"]
PASSING = [*QUICK, "--dtypes", "f32,f16", "--ops", "cast"]


def until(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(0.05)
    return result


def are_gone(processes):
    def is_gone(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(is_gone, processes))


def compilers_under(process):
    found = []
    for each in process.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [each] * (each.name() == "iree-compile")
    return found


class Running(contextlib.AbstractContextManager):
    """Its database, log and temporary files are in `folder`."""

    def __init__(self, folder, *arguments, before=()):
        self.folder, self.scratch = folder, folder / "tmp"
        self.scratch.mkdir(exist_ok=True)
        with (folder / "log").open("w") as log:
            self.process = psutil.Popen(
                [*before, BIN / "lpfuzz", *map(str, arguments), "--json"],
                cwd=folder,
                env={**os.environ, "TMPDIR": str(self.scratch)},
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def __exit__(self, *_exception):
        with contextlib.suppress(psutil.NoSuchProcess), self.process:
            self.process.kill()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait_for(self, text, times=1):
        until(lambda: self.log.count(text) >= times or self.process.poll() is not None, text)
        assert self.log.count(text) >= times, self.log

    def summary(self):
        output = self.process.communicate(timeout=300)[0]
        assert self.process.returncode == 0 and "Traceback" not in self.log, self.log
        return json.loads(output)

    def assert_nothing_reported_is_lost(self, database=None):
        reported = {int(each) for each in re.findall(r"^Finding (\d+)", self.log, re.M)}
        with Store(database or self.folder / "lpfuzz.db") as store:
            assert store.connection.execute("pragma integrity_check").fetchall() == [("ok",)]
            assert reported and reported <= {each.id for each in store.findings()}
