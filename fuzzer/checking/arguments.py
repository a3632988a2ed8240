"""The options of `check` and `reduce`, as they were given."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class CheckArguments:
    file: str
    target: Sequence[str] = ()
    inputs: Sequence[str] = ()
    parameters: Sequence[str] = ()
    function: str | None = None
    iree: str | None = None
    device: str = "auto"
    strict: bool = False
    seed: int = 0
    timeout: int | None = None
    memory: int | None = None
    flags: Sequence[str] = ()
