"""A Python child process that calls functions for its parent. When it dies, only the one call is lost."""

import contextlib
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
from collections.abc import Callable, Mapping
from typing import IO, Any, TypeVar

from .limits import Finished, Limits, capped_log, die_with_parent, lower_limit

T = TypeVar("T")

# Every core has a worker of its own already.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class ChildDiedError(Exception):
    def __init__(self, finished: Finished) -> None:
        super().__init__(finished)
        self.finished = finished

    def __str__(self) -> str:
        return f"the process {self.finished.ending}\n{self.finished.output}"


class Child:
    """Starts on the first call, and again after it has died. It ends with the thread that started it."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = {**_ONE_THREAD, **(environment or {})}
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None

    def call(self, function: Callable[..., T], *arguments: Any, limits: Limits | None = None) -> T:
        """Raises what the function raises, or ChildDiedError."""
        process, output = self._running or self._start()
        assert process.stdin is not None and process.stdout is not None
        output.truncate(0)
        answered = True
        try:
            pickle.dump((function, arguments, limits), process.stdin)
            process.stdin.flush()
            wall_seconds = limits.cpu_seconds * limits.wall_factor if limits else None
            if not (answered := bool(select.select([process.stdout], [], [], wall_seconds)[0])):
                process.kill()
            succeeded, answer = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            status = process.wait()
            output.seek(0)
            said = capped_log(output.read()).decode(errors="replace")
            self.stop()
            raise ChildDiedError(Finished(status, said, not answered or status == -signal.SIGXCPU)) from None
        if not succeeded:
            raise answer
        return answer

    def kill(self) -> None:
        """Ends the call in progress. Any thread may ask."""
        if running := self._running:
            running[0].kill()

    def stop(self) -> None:
        if self._running:
            (process, output), self._running = self._running, None
            process.kill()
            with output, contextlib.suppress(BrokenPipeError), process:
                pass

    def _start(self) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
        output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        # The child finds modules where we do, and never in the user's current folder.
        path = os.pathsep.join(each for each in sys.path if each)
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as child; child.serve()"],
            env={**os.environ, "PYTHONPATH": path, **self._environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            # Ctrl-C is the coordinator's to handle. Here it would look like a crash.
            start_new_session=True,
        )
        self._running = process, output
        return self._running


def serve() -> None:
    die_with_parent()
    lower_limit(resource.RLIMIT_CORE, 0)
    answers = os.fdopen(os.dup(1), "wb")
    # Whatever libraries print must stay out of the answers.
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        function, arguments, limits = pickle.load(requests)
        if limits:
            lower_limit(resource.RLIMIT_CPU, math.ceil(time.process_time() + limits.cpu_seconds))
            lower_limit(resource.RLIMIT_AS, limits.memory_bytes)
        try:
            answer = True, function(*arguments)
        except Exception as error:
            error.add_note(traceback.format_exc())
            answer = False, error
        pickle.dump(answer, answers)
        answers.flush()
    # Runtimes can call back into Python while it shuts down.
    os._exit(0)
