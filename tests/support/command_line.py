"""Runs the command line, mostly in this process."""

import os
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from lpfuzz.fuzzer.cli import main

COMMAND = (sys.executable, "-c", "from lpfuzz.fuzzer.cli import main; main()")


def lpfuzz_unable_to_write(path, *arguments):
    """In a process of its own, since root would write to it regardless."""
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 and shutil.which("setpriv") else []
    if subprocess.run([*unprivileged, "test", "!", "-w", path]).returncode:
        pytest.skip("this user can write to a read-only file")
    return subprocess.run([*unprivileged, *COMMAND, *map(str, arguments)], capture_output=True, text=True)


def lpfuzz(*arguments, stdin=None):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], input=stdin, catch_exceptions=False)
