"""Keeps compiled code in a process of its own, so that a fault or a hang costs one run.

Triage asks for a fresh process often. So each device's process is a fork of a server that never runs compiled code.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

from ...corpus.cases.case import Failure
from ...corpus.cases.outcomes import Outcome
from ..processes.child import ChildDiedError
from ..processes.fork_server import ForkServer, fork_if_safe
from ..processes.limits import Limits
from .device import Call

Answer = TypeVar("Answer")
Invoke = Callable[[bytes, Sequence[Call]], Answer | Failure]

# Devices are plain values that are sent between processes, so they cannot hold the server. Each process has one.
_server = ForkServer(start=fork_if_safe)


def reset(device: Hashable) -> None:
    _server.discard(device)


def stop_all() -> None:
    """For a process that will run nothing more."""
    _server.stop()


def run_isolated(
    device: Hashable, invoke: Invoke[Answer], module: bytes, calls: Sequence[Call], limits: Limits, on_timeout: Outcome
) -> Answer | Failure:
    try:
        answer = _server.call_in_fork(device, invoke, module, calls, limits=limits)
    except ChildDiedError as death:
        outcome = Outcome.UNCHECKED if death.finished.was_stopped else Outcome.RUNTIME
        failure = Failure(on_timeout if death.finished.timed_out else outcome, f"error: {death}")
        if len(calls) == 1 or failure.outcome is Outcome.UNCHECKED:
            return failure
        # A dead process cannot say which call ended it.
        alone = (run_isolated(device, invoke, module, [call], limits, on_timeout) for call in calls)
        return replace(failure, call=next((at for at, result in enumerate(alone) if isinstance(result, Failure)), 0))
    if isinstance(answer, Failure):
        # After a fault, a GPU's context is useless.
        reset(device)
    return answer
