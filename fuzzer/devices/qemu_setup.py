"""Gathers what it takes to run aarch64 modules into the user's cache, without root.

That is qemu-user, an aarch64 C and C++ library, and the `iree-run-module` of IREE's aarch64 wheel.
"""

import fcntl
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

import platformdirs

from ...generators.errors import MachineError

LAUNCHER = "iree-run-module-aarch64"

_QEMU_NAMES = ("qemu-aarch64-static", "qemu-aarch64")
# Newer releases link qemu-user statically, and keep the first package only for its name.
_QEMU_PACKAGES = ("qemu-user-static", "qemu-user")
_LIBRARY_PACKAGES = ("libc6-arm64-cross", "libstdc++6-arm64-cross", "libgcc-s1-arm64-cross")
_LIBRARY_ROOT = Path("usr/aarch64-linux-gnu")
_RUNNER = "iree/_runtime_libs/iree-run-module"
# Every feature, and vectors longer than NEON's, so that code which assumes 128 bits goes wrong.
_CPU = "max,sve-default-vector-length=32"
_DOWNLOAD_SECONDS = 600
_ADVICE = (
    "Put qemu-aarch64 on PATH, and an aarch64 C and C++ library in /usr/aarch64-linux-gnu. "
    f"On Debian and Ubuntu: apt install qemu-user {' '.join(_LIBRARY_PACKAGES)}"
)


def runtime_release(version: str) -> str:
    """A local build has no aarch64 runtime of its own, so it gets the installed release's."""
    return metadata.version("iree-base-runtime") if "+" in version else version


def folder_in_shell(version: str) -> str:
    return f"${{XDG_CACHE_HOME:-$HOME/.cache}}/lpfuzz/aarch64-{runtime_release(version)}"


def launcher_for(version: str) -> Path:
    """A script that stands for `iree-run-module` of this release. Raises MachineError if it cannot be had."""
    folder = platformdirs.user_cache_path("lpfuzz") / f"aarch64-{version}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return _complete(folder, version)
    except OSError as error:
        raise MachineError(f"qemu cannot be set up in {folder}: {error.strerror}") from None


def _complete(folder: Path, version: str) -> Path:
    """Each part is moved into place whole, so an interrupted set-up is simply continued."""
    qemu = Path(next(filter(None, map(shutil.which, _QEMU_NAMES)), folder / "qemu-aarch64"))
    installed = Path("/", _LIBRARY_ROOT)
    libraries = installed if (installed / "lib/libstdc++.so.6").exists() else folder / "libraries"
    runner = folder / "iree-run-module.elf"
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        if not qemu.exists() or not libraries.exists():
            root = _unpack_debian(scratch, needs_qemu=not qemu.exists())
            if not qemu.exists():
                _qemu_in(root).rename(qemu)
            if not libraries.exists():
                (root / _LIBRARY_ROOT).rename(libraries)
        if not runner.exists():
            _download_runner(scratch, version).rename(runner)
        script = scratch / LAUNCHER
        command = shlex.join([str(qemu.absolute()), "-cpu", _CPU, "-L", str(libraries), str(runner)])
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o755)
        return script.replace(folder / LAUNCHER)


def _unpack_debian(scratch: Path, needs_qemu: bool) -> Path:
    if not shutil.which("apt-get") or not shutil.which("dpkg-deb"):
        raise MachineError(f"qemu or its libraries are missing. {_ADVICE}")
    print("Fetching qemu and its libraries for aarch64, once.", file=sys.stderr)
    # With package lists of our own, apt needs no root.
    (scratch / "lists/partial").mkdir(parents=True)
    settings = {"Dir::State::Lists": scratch / "lists", "Dir::Cache": scratch, "Debug::NoLocking": 1}
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    root = scratch / "root"

    def unpack(*packages: str) -> None:
        _run([*apt, "download", *packages], scratch)
        for archive in scratch.glob("*.deb"):
            _run(["dpkg-deb", "--extract", archive.name, str(root)], scratch)
            archive.unlink()

    # A source that cannot be reached fails the update, though the others may be enough.
    _run([*apt, "update"], scratch, must_succeed=False)
    unpack(*_LIBRARY_PACKAGES)
    for package in _QEMU_PACKAGES if needs_qemu else ():
        if not _qemu_in(root).is_file():
            unpack(package)
    return root


def _qemu_in(root: Path) -> Path:
    paths = [root / "usr/bin" / name for name in _QEMU_NAMES]
    return next((each for each in paths if each.is_file() and not each.is_symlink()), paths[-1])


def _download_runner(scratch: Path, version: str) -> Path:
    wanted = ["--only-binary=:all:", "--platform=manylinux_2_28_aarch64", "--python-version=3.11"]
    _run(
        [sys.executable, "-m", "pip", "download", "-q", "--no-deps", *wanted, f"iree-base-runtime=={version}"], scratch
    )
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
        runner = Path(wheel.extract(_RUNNER, scratch))
    runner.chmod(0o755)
    return runner


def _run(command: list[str], folder: Path, must_succeed: bool = True) -> None:
    try:
        subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=_DOWNLOAD_SECONDS, check=must_succeed
        )
    except subprocess.SubprocessError as error:
        said = (
            error.stderr.strip().rpartition("\n")[2]
            if isinstance(error, subprocess.CalledProcessError)
            else "timed out"
        )
        tool = "pip" if command[0] == sys.executable else command[0]
        raise MachineError(
            f"setting up qemu failed in {tool} ({said}). {_ADVICE * (tool != 'pip')}".strip(". ")
        ) from None
