"""What a plan of launches asks of a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class PlannedLaunch:
    kernel: str
    workgroups: int
    lanes: int
    shared_bytes: int
    arguments: Sequence[bytes]
    """Without the pointers to scratch memory that follow them. Those are null."""


class Gpu(Protocol):
    """Its methods raise KernelFaultError and UnknownInstructionError."""

    def allocate(self, size: int, content: bytes | None) -> int: ...

    def launch(self, launches: Sequence[PlannedLaunch]) -> None:
        """They are of one kernel, and do not depend on each other."""

    def read(self, address: int, size: int, name: str) -> bytes: ...

    def close(self) -> None: ...
