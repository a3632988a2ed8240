"""A Python child process that calls functions for its parent. When it dies, only the one call is lost."""

import contextlib
import gc
import math
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn, TypeVar

from .cpu_time import cpu_seconds_used, living_children
from .limits import Finished, Limits, capped_log, lower_limit, tie_to_parent
from .watch import Trouble, Watch, resident_bytes_of

T = TypeVar("T")

# Every core has a worker of its own already.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# By default glibc hands the memory of each large array back, and the next must fault its pages in again.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
# A child is ended above the first size. Above the second, it is replaced between calls, in case something leaks.
_MAX_RESIDENT_BYTES = 6 << 30
_WORN_RESIDENT_BYTES = 3 << 29


class ChildDiedError(Exception):
    def __init__(self, finished: Finished) -> None:
        super().__init__(finished)
        self.finished = finished

    def __str__(self) -> str:
        return f"the process {self.finished.ending}\n{self.finished.output}"


def start_python(streams: Sequence[int], variables: Mapping[str, str] | None = None) -> int:
    # The child finds modules where we do, and never in the user's current folder.
    command = [sys.executable, "-P", "-c", f"import {__name__} as child; child.serve()"]
    env = {**os.environ, **_ONE_THREAD, **_KEEP_FREED_MEMORY, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    env |= variables or {}
    stdin, stdout, stderr = streams
    # Ctrl-C is the coordinator's to handle. In the child it would look like a crash.
    process = subprocess.Popen(command, env=env, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
    # The caller waits for it, so Popen must not.
    process.returncode = 0
    return process.pid


class _Process(NamedTuple):
    pid: int
    requests: IO[bytes]
    answers: IO[bytes]
    log: IO[bytes]


class Child:
    """Starts on the first call, and again after it has died. It ends with the thread that started it."""

    def __init__(self, scratch: Path | None = None, start: Callable[[Sequence[int]], int] = start_python) -> None:
        """`scratch` is its temporary folder, by default whichever is ours at each call.

        `start` is given three standard streams, and returns the id of a process that runs `serve` on them.
        """
        self._scratch, self._start = scratch, start
        self._process: _Process | None = None

    def call(self, function: Callable[..., T], *arguments: Any, limits: Limits | None = None) -> T:
        """Raises what the function raises, or ChildDiedError."""
        # Between calls, there is something to read only if it has died.
        if self._process and select.select([self._process.answers], [], [], 0)[0]:
            self.stop()
        scratch = str(self._scratch or tempfile.gettempdir())
        process = self._process = self._process or self._new_process(scratch)
        process.log.truncate(0)
        trouble = None
        try:
            # Nothing is sent unless all of it can be pickled.
            process.requests.writelines([pickle.dumps(scratch), pickle.dumps((function, arguments, limits))])
            process.requests.flush()
            watch = Watch(process.pid, (limits or Limits()).idle_seconds, _MAX_RESIDENT_BYTES)
            if trouble := watch.wait_for(process.answers.fileno()):
                self.kill()
            succeeded, answer, living_children[process.pid] = pickle.load(process.answers)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            process.log.seek(0)
            said = capped_log(process.log.read()).decode(errors="replace")
            status = self.stop()
            timed_out = trouble is Trouble.HUNG or status == -signal.SIGXCPU
            raise ChildDiedError(Finished(status, said, timed_out)) from None
        if resident_bytes_of(process.pid) > _WORN_RESIDENT_BYTES:
            self.stop()
        if not succeeded:
            raise answer
        return answer

    def kill(self) -> None:
        """Ends the call in progress. Any thread may ask."""
        if process := self._process:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)

    def stop(self) -> int:
        """Gives its exit status, or 0 if it had not started. One that was already exiting keeps its own status."""
        if not (process := self._process):
            return 0
        self.kill()
        self._process = None
        living_children.pop(process.pid, None)
        for file in (process.requests, process.answers, process.log):
            with contextlib.suppress(BrokenPipeError):
                file.close()
        return os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])

    def _new_process(self, scratch: str) -> _Process:
        log = tempfile.TemporaryFile("a+b", dir=scratch)  # noqa: SIM115
        (its_input, requests), (answers, its_output) = os.pipe(), os.pipe()
        files = open(requests, "wb"), open(answers, "rb"), log  # noqa: SIM115
        with open(its_input, "rb"), open(its_output, "wb"):
            return _Process(self._start((its_input, its_output, log.fileno())), *files)


def serve() -> NoReturn:
    tie_to_parent()
    living_children.clear()
    # Imports make many objects and little garbage. By default, collecting takes a twentieth of Python's time.
    gc.set_threshold(50_000)
    lower_limit(resource.RLIMIT_CORE, 0)
    # The parent takes a closed pipe for our death, so only exiting may close them.
    requests, answers = os.fdopen(0, "rb", closefd=False), os.fdopen(os.dup(1), "wb", closefd=False)
    # Whatever libraries print must stay out of the answers.
    os.dup2(2, 1)
    while requests.peek(1):
        # It comes first, because reading the call imports modules, which may make temporary files.
        os.environ["TMPDIR"] = tempfile.tempdir = pickle.load(requests)
        function, arguments, limits = pickle.load(requests)
        if limits:
            lower_limit(resource.RLIMIT_CPU, math.ceil(time.process_time() + limits.cpu_seconds))
            lower_limit(resource.RLIMIT_AS, limits.memory_bytes)
        try:
            answer = True, function(*arguments)
        except Exception as error:
            error.add_note(traceback.format_exc())
            answer = False, error
        pickle.dump((*answer, cpu_seconds_used()), answers)
        answers.flush()
    # Runtimes can call back into Python while it shuts down.
    os._exit(0)
