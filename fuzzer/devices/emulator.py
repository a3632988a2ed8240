"""Runs AMD GPU modules on the emulator, under the real IREE runtime."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...corpus.cases.case import Failure, Outputs
from ...corpus.cases.outcomes import Execution, Outcome
from ...corpus.cases.reproducer import ElementIndex
from ..processes.limits import ANY_ADDRESS_SPACE, Limits
from .device import Artifact, Call
from .hip_standin.images import images_in
from .isolation import reset, run_isolated

_DEATH = "error: the process "
# Their buffers are set far apart, and more would not fit in the device's memory.
_MAX_BATCHED_CALLS = 16


@dataclass(frozen=True)
class EmulatorDevice:
    name: str = "emulator"
    execution: Execution = Execution.EMULATED
    runtime: Path | None = None
    """The folder of another release's Python packages. A runtime loads only modules of about its own age."""

    def run(self, artifact: Artifact, calls: Sequence[Call], limits: Limits) -> list[Outputs] | Failure:
        from .hip_standin import emulation

        limits = replace(limits, memory_bytes=ANY_ADDRESS_SPACE)
        invoke = partial(emulation.invoke, parameters=artifact.weights, packages=self.runtime)
        # The emulator counts steps to find a kernel that never ends. Being slow is our own failing.
        run = partial(
            run_isolated, self, module=artifact.data, calls=calls, limits=limits, on_timeout=Outcome.UNCHECKED
        )
        if 1 < len(calls) <= _MAX_BATCHED_CALLS:
            answer = run(partial(invoke, is_batched=True))
            # After any other failure the process is a fresh one, and the calls are made one at a time.
            if not isinstance(answer, Failure) or _has_died(answer, Outcome.UNCHECKED):
                return answer
        answer = run(invoke)
        # No kernel can end the process. A death that does not repeat may be the stand-in's, and is no finding.
        return run(invoke) if _has_died(answer, Outcome.RUNTIME) else answer

    def makers_of(self, artifact: Artifact, call: Call, place: ElementIndex, limits: Limits) -> str:
        """The instructions that computed and stored one element of the results."""
        from .hip_standin import emulation

        invoke = partial(emulation.makers_of, place=place, parameters=artifact.weights, packages=self.runtime)
        limits = replace(limits, memory_bytes=ANY_ADDRESS_SPACE)
        answer = run_isolated(self, invoke, artifact.data, [call], limits, Outcome.UNCHECKED)
        return "" if isinstance(answer, Failure) else answer

    def listing(self, artifact: Artifact) -> str:
        from ..emulator.listing import disassemble

        return "\n".join(map(disassemble, images_in(artifact.data)))

    def reset(self) -> None:
        reset(self)


def _has_died(answer: list[Outputs] | Failure, outcome: Outcome) -> bool:
    return isinstance(answer, Failure) and answer.outcome is outcome and answer.log.startswith(_DEATH)
