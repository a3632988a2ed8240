"""The compiler seam."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ...corpus.case import Failure
from ...generators.configuration import Configuration
from ...generators.printers.source import Source
from ..limits import Limits


@dataclass(frozen=True)
class Artifact:
    data: bytes


class InvalidSourceError(Exception):
    """The compiler's parser or verifier rejects the source. For a generated program, that is our bug."""


class Compiler(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    def describe(self, configuration: Configuration) -> str:
        """The exact build, for a bug report."""
        ...

    def command(self, configuration: Configuration) -> tuple[str, ...]:
        """What a person types to compile an exported finding, in its folder."""
        ...

    def shortcuts(self) -> Sequence["Compiler"]:
        """Itself, stopping early. The first only parses, and each goes further. Their artifacts cannot run."""
        ...

    def compile(self, source: Source, configuration: Configuration, limits: Limits) -> Artifact | Failure: ...
