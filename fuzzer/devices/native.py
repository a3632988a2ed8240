"""Runs modules on this machine's own hardware."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from ...corpus.case import Failure
from ...corpus.outcomes import Execution, Outcome
from ...corpus.reproducer import MODULE_FILE
from ...generators.configuration import Configuration
from ...generators.printers.source import ENTRY_POINT
from ..child import Child, ChildDiedError
from ..compilers.compiler import Artifact
from ..limits import Limits
from . import iree_runtime
from .device import Call, Outputs


@dataclass(frozen=True)
class NativeDevice:
    name: str = "cpu"
    driver: str = "local-sync"
    execution: Execution = Execution.HARDWARE

    def command(self, configuration: Configuration) -> tuple[str, ...]:
        return (
            "iree-run-module",
            f"--device={self.driver}",
            f"--module={MODULE_FILE}",
            f"--function={ENTRY_POINT}",
        )

    def run(
        self, artifact: Artifact, calls: Sequence[Call], configuration: Configuration, limits: Limits
    ) -> list[Outputs] | Failure:
        try:
            answer = _process(self).call(iree_runtime.invoke, self.driver, artifact.data, calls, limits=limits)
        except ChildDiedError as death:
            outcome = Outcome.UNCHECKED if death.finished.was_stopped else Outcome.RUNTIME
            failure = Failure(outcome, f"error: {death}")
            # A dead process cannot say which call ended it.
            alone = (self.run(artifact, [call], configuration, limits) for call in calls if len(calls) > 1)
            return replace(failure, call=next((at for at, each in enumerate(alone) if isinstance(each, Failure)), 0))
        if isinstance(answer, Failure):
            self.reset()
        return answer

    def reset(self) -> None:
        _process(self).stop()


@cache
def _process(_device: NativeDevice) -> Child:
    return Child()
