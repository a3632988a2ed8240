"""One target's share of a campaign."""

from dataclasses import dataclass, field

from ..corpus.knowledge import Knowledge
from ..corpus.tally import TargetProgress
from ..generators.configuration import Configuration
from ..generators.targets import Target
from .compilers.compiler import Compiler
from .devices.selection import NoDevice, device_for
from .harness import Harness
from .limits import Limits

# Beyond this a compile gets no cheaper for each program, and a failure costs more.
_MAX_PACK_SIZE = 32
_MIN_PACK_SIZE = 4
# How much of the failure rate each new program replaces.
_FORGETTING = 1 / 50


@dataclass
class Lane:
    harness: Harness
    progress: TargetProgress
    knowledge: Knowledge = field(default_factory=Knowledge)
    failure_rate: float = 0.1
    """The recent share of packed programs that broke their pack."""

    @classmethod
    def set_up(cls, compiler: Compiler, target: Target, device: str, strict: bool, limits: Limits) -> "Lane":
        configuration = Configuration(target, compiler.name, compiler.version, strict=strict)
        chosen = device_for(target, device)
        if isinstance(chosen, NoDevice):
            return cls(Harness(configuration, compiler, None, limits), TargetProgress("none", chosen.reason))
        return cls(Harness(configuration, compiler, chosen, limits), TargetProgress(chosen.name))

    @property
    def name(self) -> str:
        return self.harness.configuration.target.name

    @property
    def pack_size(self) -> int:
        """Starting a compile costs about four programs, and a failure about half its pack. This evens them out."""
        best = round((8 / max(self.failure_rate, 1e-3)) ** 0.5)
        return max(_MIN_PACK_SIZE, min(_MAX_PACK_SIZE, best))

    def note_failures(self, failures: int, programs: int) -> None:
        kept = (1 - _FORGETTING) ** programs
        self.failure_rate = self.failure_rate * kept + failures / programs * (1 - kept)
