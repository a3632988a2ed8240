"""Keeps compiled code in a process of its own, so that a fault or a hang costs one run."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache

from ...corpus.case import Failure
from ...corpus.outcomes import Outcome
from ..child import Child, ChildDiedError
from ..limits import Limits
from .device import Call, Outputs

Invoke = Callable[[bytes, Sequence[Call]], list[Outputs] | Failure]


@cache
def process_of(_device: Hashable) -> Child:
    return Child()


def run_isolated(
    device: Hashable, invoke: Invoke, module: bytes, calls: Sequence[Call], limits: Limits, on_timeout: Outcome
) -> list[Outputs] | Failure:
    try:
        answer = process_of(device).call(invoke, module, calls, limits=limits)
    except ChildDiedError as death:
        outcome = Outcome.UNCHECKED if death.finished.was_stopped else Outcome.RUNTIME
        failure = Failure(on_timeout if death.finished.timed_out else outcome, f"error: {death}")
        if len(calls) == 1 or failure.outcome is Outcome.UNCHECKED:
            return failure
        # A dead process cannot say which call ended it.
        alone = (run_isolated(device, invoke, module, [call], limits, on_timeout) for call in calls)
        return replace(failure, call=next((at for at, each in enumerate(alone) if isinstance(each, Failure)), 0))
    if isinstance(answer, Failure):
        # After a fault, a GPU's context is useless.
        process_of(device).stop()
    return answer
