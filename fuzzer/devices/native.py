"""Runs modules on this machine's own CPU or GPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...corpus.cases.case import Failure, Outputs
from ...corpus.cases.outcomes import Execution, Outcome
from ..processes.limits import ANY_ADDRESS_SPACE, Limits
from . import iree_runtime
from .device import Artifact, Call
from .isolation import reset, run_isolated


@dataclass(frozen=True)
class NativeDevice:
    driver: str
    execution: Execution = Execution.HARDWARE

    @property
    def name(self) -> str:
        return "cpu" if self.driver.startswith("local") else self.driver

    def run(self, artifact: Artifact, calls: Sequence[Call], limits: Limits) -> list[Outputs] | Failure:
        if self.name != "cpu":
            limits = replace(limits, memory_bytes=ANY_ADDRESS_SPACE)
        invoke = partial(iree_runtime.invoke, self.driver, parameters=artifact.weights)
        return run_isolated(self, invoke, artifact.data, calls, limits, on_timeout=Outcome.RUNTIME)

    def listing(self, artifact: Artifact) -> str:
        return ""

    def reset(self) -> None:
        reset(self)
