"""The device seam."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ...corpus.cases.case import Archive, Failure, Outputs
from ...corpus.cases.outcomes import Execution
from ...generators.graph.nodes import TensorType
from ...generators.graph.program import InputSet
from ...generators.printers.source import ENTRY_POINT
from ..processes.limits import Limits


@dataclass(frozen=True)
class Artifact:
    """What a compiler makes, and a device runs."""

    data: bytes
    parameters: bytes = b""
    """An IREE parameter archive, if the module loads its weights from one."""
    log: str = field(default="", compare=False)
    """The compiler's, if it printed an error and yet succeeded."""
    archives: tuple[Archive, ...] = ()
    """The user's files of weights."""

    @property
    def weights(self) -> tuple[Archive, ...] | bytes:
        return self.archives or self.parameters


@dataclass(frozen=True)
class Call:
    inputs: InputSet
    results: tuple[TensorType, ...] | None
    """With the sizes that these inputs give. One whose sizes are not known comes flat. None asks a GPU's device for
    whatever comes, as bytes."""
    function: str = ENTRY_POINT


@dataclass(frozen=True)
class NoDevice:
    reason: str


class Device(Protocol):
    """A device travels to the workers, so it is plain data. Its process belongs to the worker."""

    @property
    def name(self) -> str: ...

    @property
    def execution(self) -> Execution: ...

    def run(self, artifact: Artifact, calls: Sequence[Call], limits: Limits) -> list[Outputs] | Failure: ...

    def listing(self, artifact: Artifact) -> str:
        """The instructions that it runs, if it decodes them itself."""
        ...

    def reset(self) -> None:
        """Makes the next run start in a fresh process."""
        ...
