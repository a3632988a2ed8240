"""Calls a module through IREE's runtime, on the emulator. It takes over HIP for the whole process."""

import contextlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ....corpus.cases.case import Failure, Outputs
from ....corpus.cases.outcomes import Outcome
from ....corpus.cases.reproducer import ElementIndex
from ...emulator.errors import KernelFaultError, UnknownInstructionError
from ...emulator.recorder import Recorder
from .. import iree_runtime
from ..archives import Parameters
from ..device import Call
from ..launch_failures import failure_of_launch
from .api import HipStandIn
from .call_batch import SharedStateError
from .images import chip_in
from .initializers import postpone_initializer, run_postponed_initializers


def invoke(
    module: bytes,
    calls: Sequence[Call],
    imports: Sequence[Any] = (),
    parameters: Parameters = b"",
    packages: Path | None = None,
    is_batched: bool = False,
) -> list[Outputs] | Failure:
    """`packages` holds the runtime, if it is not the installed one. That is settled by a process's first call.

    The failure of a batch says only that something went wrong.
    """
    hip = _stand_in_for(packages)
    hip.problem, hip.chip = None, chip_in(module)

    def check(outputs: Outputs = ()) -> Failure | None:
        marked = hip.copies.take_fault([output.nbytes for output in outputs])
        hip.problem = hip.problem or marked
        match hip.problem:
            case None:
                return None
            case SharedStateError():
                return Failure(Outcome.UNCHECKED, "the calls depend on each other\n")
            case KernelFaultError() | UnknownInstructionError():
                return failure_of_launch(hip.problem)
            case _:
                raise hip.problem

    batching = hip if is_batched else None
    answer = iree_runtime.invoke("hip", postpone_initializer(module), calls, check, imports, parameters, batching)
    # A problem of ours, such as a code object that we cannot load, can make the runtime fail as well.
    return replace(check() or answer, call=answer.call) if isinstance(answer, Failure) else answer


def makers_of(module: bytes, calls: Sequence[Call], place: ElementIndex, **details: Any) -> str:
    """The instructions that computed and stored an element of the one call's results. Empty if a copy or a fill did."""
    hip = _stand_in_for(details.get("packages"))
    hip.recorder = recorder = Recorder()
    hip.copies.sources.clear()
    try:
        # Without the checks for hazards, every byte stays marked as unwritten. So the answer is a failure.
        invoke(module, calls, **details)
    finally:
        hip.recorder = None
    if len(hip.copies.sources) < len(results := calls[0].results or ()):
        return ""
    result = results[place.result]
    number = int(np.ravel_multi_index(place.index, result.sized({}))) if place.index else 0
    return recorder.makers_of(hip.copies.sources[place.result - len(results)] + number * result.element.dtype.itemsize)


def _stand_in_for(packages: Path | None) -> HipStandIn:
    if packages and str(packages) not in sys.path:
        sys.path.insert(0, str(packages))
    return stand_in()


@cache
def stand_in() -> HipStandIn:
    from iree import runtime
    from iree.runtime import flags

    # A cached buffer keeps its old contents and may be too large, which would hide faults.
    # Early releases have no such cache, and no flag.
    with contextlib.suppress(ValueError):
        flags.parse_flags("--hip_async_caching=false")
    hip = HipStandIn()
    hip.load(lambda: iree_runtime.open_driver("hip"))
    run_postponed_initializers(runtime)
    return hip
