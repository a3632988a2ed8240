"""What the experiments need of a build of IREE."""

from pathlib import Path
from typing import Protocol

from .....generators.configuration.configuration import Configuration
from ....processes.limits import Finished, Limits


class Tool(Protocol):
    @property
    def executable(self) -> Path: ...

    @property
    def launcher(self) -> tuple[str, ...]: ...

    def command(self, configuration: Configuration) -> tuple[str, ...]: ...

    def invoke(
        self, text: str, configuration: Configuration, limits: Limits, *flags: str
    ) -> tuple[Finished, bytes]: ...

    def started_by(self, *launcher: str) -> "Tool": ...
