"""Runs a command under caps on CPU time and memory. It dies with its parent."""

import contextlib
import ctypes
import math
import os
import re
import resource
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...generators.errors import MachineError
from .scratch import require_room
from .watch import Trouble, Watch

MAX_LOG_BYTES = 48 * 1024
# For emulators and GPU drivers, which reserve far more address space than they use.
ANY_ADDRESS_SPACE = 1 << 62

_FAILED_PASS = re.compile(rb"IR Dump After \w+ Failed")
_HEADING_BYTES = 200
_ERROR_LINE = re.compile(rb"^.{0,1000}?\berror: .{0,1000}", re.M)
# A few ticks, which a busy machine may count for another process.
_CLOCK_SLACK_SECONDS = 0.1
_OOM_SCORE = Path("/proc/self/oom_score_adj")
_OOM_SCORE_STEP = 300
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


@dataclass(frozen=True)
class Limits:
    cpu_seconds: float = 20
    """CPU time, so that a loaded machine makes no false finding."""
    memory_bytes: int = 4 << 30
    """Of address space."""
    idle_seconds: float = 60
    """A process that neither computes nor waits for a core for this long has hung."""

    @property
    def for_overseer(self) -> "Limits":
        """Of a process that only waits for one with these limits, and so must be the more patient."""
        return Limits(1e6, ANY_ADDRESS_SPACE, 2 * self.idle_seconds)


@dataclass(frozen=True)
class Finished:
    status: int
    """Negative for a signal."""
    output: str
    timed_out: bool

    @property
    def ending(self) -> str:
        if self.timed_out:
            return "did not finish in time"
        return f"ended with {signal.Signals(-self.status).name if self.status < 0 else f'status {self.status}'}"

    @property
    def was_stopped(self) -> bool:
        """Whether somebody else ended it, such as the kernel when the machine ran out of memory."""
        return not self.timed_out and -self.status in (
            signal.SIGKILL,
            signal.SIGTERM,
            signal.SIGINT,
            signal.SIGHUP,
        )


def tie_to_parent() -> None:
    """This process dies with its parent. When memory runs out, the kernel ends it before its parent."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    with contextlib.suppress(OSError):
        _OOM_SCORE.write_text(str(min(1000, int(_OOM_SCORE.read_text()) + _OOM_SCORE_STEP)))


def lower_limit(kind: int, soft: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (soft if hard == resource.RLIM_INFINITY else min(soft, hard), hard))


def confine(limits: Limits) -> None:
    """For a new process, before it starts its work."""
    tie_to_parent()
    lower_limit(resource.RLIMIT_CORE, 0)
    lower_limit(resource.RLIMIT_AS, limits.memory_bytes)
    lower_limit(resource.RLIMIT_CPU, math.ceil(limits.cpu_seconds))
    # LLVM catches the soft limit's signal, so only the hard limit is sure to end it.
    soft = resource.getrlimit(resource.RLIMIT_CPU)[0]
    resource.setrlimit(resource.RLIMIT_CPU, (soft, soft))


def run_limited(
    command: Sequence[str], folder: Path, limits: Limits, environment: Mapping[str, str] | None = None
) -> Finished:
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, "TMPDIR": str(folder), **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: confine(limits),
        process_group=0,
    ) as process:
        assert process.stdout is not None
        finished = await_end(process.pid, process.stdout.fileno(), limits)
        process.returncode = finished.status
    require_room(folder)
    if finished.status == -signal.SIGXFSZ:
        raise MachineError(f"{Path(command[0]).name} cannot write its files: the limit on a file's size is too low.")
    return finished


def await_end(pid: int, pipe: int, limits: Limits) -> Finished:
    """Of a confined child that leads a process group."""
    trouble: Trouble | None = Trouble.SUSPENDED
    try:
        output, trouble = _read_output(pipe, Watch(pid, limits.idle_seconds))
    finally:
        if trouble:
            os.killpg(pid, signal.SIGKILL)
    _, ending, usage = os.wait4(pid, 0)
    status = os.waitstatus_to_exitcode(ending)
    # The kernel checks the limit against a coarser clock than the one it reports. The limit may have ended a child
    # of the process, and then the process itself only fails.
    least = (0.9 if status < 0 else 0.99) * limits.cpu_seconds - _CLOCK_SLACK_SECONDS
    used_up = status != 0 and usage.ru_utime + usage.ru_stime >= least
    return Finished(status, output, timed_out=used_up or trouble is Trouble.HUNG)


def capped_log(log: bytes) -> bytes:
    """Keeps both ends. Wherever they are, it also keeps what names a failure: the first error, and the failed pass."""
    if len(log) <= MAX_LOG_BYTES:
        return log
    half, error = MAX_LOG_BYTES // 2, _ERROR_LINE.search(log)
    parts = [log[:half]]
    if error and error.start() < half:
        parts = [log[: max(half, error.end())]]
    elif error and error.start() < len(log) - half:
        parts.append(error[0])
    # The search overlaps both ends, which may have cut a heading in two.
    if heading := _FAILED_PASS.search(log, half - _HEADING_BYTES, len(log) - half + _HEADING_BYTES):
        parts.append(heading[0])
    return b"\n[...]\n".join([*parts, log[-half:]])


def _read_output(pipe: int, watch: Watch) -> tuple[str, Trouble | None]:
    output = b""
    while not (trouble := watch.wait_for(pipe)) and (chunk := os.read(pipe, 1 << 16)):
        output = capped_log(output + chunk)
    return output.decode(errors="replace"), trouble
