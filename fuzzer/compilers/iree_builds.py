"""Finds the IREE that `--iree` names: the installed one, a release in the cache, or a local build."""

import fcntl
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import platformdirs

from ...generators.errors import MachineError, UserError
from ...generators.releases import packages_of, release_named
from ..limits import Limits, run_limited
from .iree import IreeCompiler

_INSTALL_SECONDS = 1800
_COMPILER = Path("iree/compiler/_mlir_libs/iree-compile")


def iree_named(name: str | None) -> IreeCompiler:
    if name is None:
        return IreeCompiler.installed()
    if Path(name).is_dir() or os.sep in name:
        return _local_build(Path(name).absolute())
    version = release_named(name)
    if version == _installed_version():
        return IreeCompiler.installed()
    folder = _cached_release(version)
    return IreeCompiler(folder / _COMPILER, version, runner=folder / "iree/_runtime_libs/iree-run-module")


def _installed_version() -> str | None:
    try:
        return metadata.version("iree-base-compiler")
    except metadata.PackageNotFoundError:
        return None


def _local_build(folder: Path) -> IreeCompiler:
    """Each build is a version of its own, so that what failed in one is tried again in the next."""
    executable = next(
        (each for each in (folder / "iree-compile", folder / "tools/iree-compile") if each.is_file()), None
    )
    if executable is None or not os.access(executable, os.X_OK):
        raise UserError(
            f"{folder} holds no iree-compile that can run. --iree takes a build's tools folder, or a release."
        )
    with tempfile.TemporaryDirectory(prefix="lpfuzz-") as scratch:
        finished = run_limited([str(executable), "--version"], Path(scratch), Limits())
    if finished.status:
        raise MachineError(f"{executable} --version {finished.ending}:\n{finished.output.strip()}")
    parts = [executable, *executable.parent.parent.glob("lib/libIREECompiler.so"), *executable.parent.glob("libIREE*")]
    digest = hashlib.sha256(str([(each.stat().st_size, int(each.stat().st_mtime)) for each in parts]).encode())
    number = re.search(r"IREE compiler version (\d+\.\d+(\.\d+)?)", finished.output)
    version = f"{number[1] if number else 'local'}+{digest.hexdigest()[:8]}"
    runner = executable.with_name("iree-run-module")
    return IreeCompiler(executable, version, runner=runner if runner.is_file() else None)


def _cached_release(version: str) -> Path:
    """It is moved into place whole, so an interrupted install leaves nothing."""
    cache = platformdirs.user_cache_path("lpfuzz")
    folder = cache / f"iree-{version}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"iree-{version}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / _COMPILER).exists():
            print(f"Installing IREE {version} into {folder}, once.", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _install(version, Path(scratch, "release"))
                Path(scratch, "release").rename(folder)
    return folder


def _install(version: str, folder: Path) -> None:
    # Only its native tools are used, so any Python's wheels will do. Every release has them for this one.
    wheels = ["--no-deps", "--no-compile", "--only-binary=:all:", "--python-version=3.11", f"--target={folder}"]
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        *wheels,
        *(f"{e}=={version}" for e in packages_of(version)),
    ]
    try:
        subprocess.run(command, capture_output=True, text=True, timeout=_INSTALL_SECONDS, check=True)
    except subprocess.TimeoutExpired:
        raise MachineError(f"Installing IREE {version} timed out.") from None
    except subprocess.CalledProcessError as error:
        said = error.stderr.strip().rpartition("\n")[2]
        raise MachineError(f"pip cannot install IREE {version}: {said}") from None
