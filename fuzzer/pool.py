"""The local executor. Unlike ProcessPoolExecutor, it outlives a worker's death, and can stop at once."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

from .child import Child

T = TypeVar("T")


class LocalPool(Executor):
    def __init__(self, jobs: int, environment: Mapping[str, str] | None = None) -> None:
        self._threads = ThreadPoolExecutor(jobs)
        self._environment = environment
        self._own = threading.local()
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
            self._own.child = Child(self._environment)
            self._children.append(self._own.child)
        return self._own.child.call(work)
