"""The local executor. Unlike ProcessPoolExecutor, it outlives a worker's death, and can stop at once."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .child import Child, ChildDiedError, start_python
from .gpus import gpu_variables
from .limits import ANY_ADDRESS_SPACE, Limits
from .scratch import scratch_folder
from .signals import on_stop_signal

T = TypeVar("T")

# Of a worker's own Python, for one unit of work. The largest pack takes a few minutes. The children of a worker
# have shorter limits, so that one that hangs is noticed first.
WORKER_LIMITS = Limits(cpu_seconds=900, memory_bytes=ANY_ADDRESS_SPACE, idle_seconds=150)


class LostWorkerError(Exception):
    """Something outside lpfuzz ended a worker, such as a person or the kernel."""


class LocalPool(Executor):
    def __init__(self, jobs: int, limits: Limits = WORKER_LIMITS, scratch: Path | None = None) -> None:
        self._threads = ThreadPoolExecutor(jobs)
        self._limits, self._scratch = limits, scratch
        self._own, self._job_numbers = threading.local(), itertools.count()
        self._children: list[Child] = []
        self._unfinished: set[Future[Any]] = set()
        self._stopping = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = self._threads.submit(self._call, partial(fn, *args, **kwargs))
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `cancel_futures`, work in progress is ended too."""
        if cancel_futures:
            self._abandon_work()
        self._threads.shutdown()
        for child in self._children:
            child.stop()

    def _abandon_work(self) -> None:
        self._stopping = True
        # A thread may be just starting its child, so one round is not enough.
        while wait(self._unfinished.copy(), timeout=0.02).not_done:
            for child in self._children:
                child.kill()

    def _call(self, work: Callable[[], T]) -> T:
        if self._stopping:
            raise CancelledError
        if not hasattr(self._own, "child"):
            own_gpu = gpu_variables(next(self._job_numbers))
            self._own.child = Child(self._scratch, partial(start_python, variables=own_gpu))
            self._children.append(self._own.child)
        try:
            return self._own.child.call(work, limits=self._limits)
        except ChildDiedError as death:
            if death.finished.was_stopped:
                raise LostWorkerError(str(death)) from None
            raise


@contextmanager
def local_workers(jobs: int, stop: Callable[[], None]) -> Iterator[LocalPool]:
    """Ctrl-C calls `stop`."""
    # Workers are killed where they stand, so their temporary files go in one folder that we remove.
    with scratch_folder() as scratch, on_stop_signal(stop):
        pool = LocalPool(jobs, scratch=scratch)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
