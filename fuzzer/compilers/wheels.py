"""Releases of a compiler: the installed one, and others in lpfuzz's cache."""

import fcntl
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import platformdirs

from ...generators.errors import MachineError

_INSTALL_SECONDS = 1800


def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def cached_release(title: str, version: str, packages: Sequence[str], python: str | None = None) -> Path:
    """The folder of its packages, for our Python unless one is named. An interrupted install leaves nothing."""
    cache = platformdirs.user_cache_path("lpfuzz")
    name = f"{title.lower()}-{version}" + ("" if python else f"-{sys.implementation.cache_tag}")
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / name).exists():
            print(f"Installing {title} {version} into {cache / name}, once.", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                wanted = [*[f"--python-version={python}"] * bool(python), *(f"{each}=={version}" for each in packages)]
                _install(f"{title} {version}", wanted, Path(scratch, "release"))
                Path(scratch, "release").rename(cache / name)
    return cache / name


def _install(title: str, arguments: Sequence[str], folder: Path) -> None:
    options = ["-q", "--no-deps", "--no-compile", "--only-binary=:all:", f"--target={folder}"]
    command = [sys.executable, "-m", "pip", "install", *options, *arguments]
    try:
        subprocess.run(command, capture_output=True, text=True, timeout=_INSTALL_SECONDS, check=True)
    except subprocess.TimeoutExpired:
        raise MachineError(f"Installing {title} timed out.") from None
    except subprocess.CalledProcessError as error:
        said = [each for each in error.stderr.splitlines() if each.strip() and not each.startswith("[notice]")]
        raise MachineError(f"pip cannot install {title}: {''.join(said[-1:])}") from None
