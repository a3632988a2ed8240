"""What a compiler is given to find the cause of a bug with. It makes no verdict itself."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ...corpus.cases.outcomes import Recheck
from ...corpus.cases.reproducer import Reproducer
from ...generators.configuration.configuration import Configuration
from ..processes.limits import Limits


@dataclass(frozen=True, eq=False)
class Inquest:
    case: Reproducer
    configuration: Configuration
    """The case's, on the build that is asked."""
    limits: Limits
    result_with: Callable[[Any, tuple[str, ...]], Recheck]
    """Compiles the case with a changed compiler and further flags, runs it and judges it."""
    right_on: Callable[[], Iterable[Configuration]]
    """Other targets, on which the case passes."""
    has_time: Callable[[], bool]
