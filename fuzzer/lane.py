"""One configuration's share of a campaign."""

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


def lanes_for(compiler: Compiler, target: Target, device: str, strict: bool, limits: Limits) -> list[Lane]:
    """One for each variant of the target. They share their counts."""
    harnesses, reasons = [], []
    for variant in target.variants:
        configuration = Configuration(
            target, compiler.name, compiler.version, features=variant.features, flags=variant.flags, strict=strict
        )
        # A set-up that has failed once is not tried again for each variant.
        chosen = reasons[0] if len(reasons) == len(harnesses) > 0 else device_for(configuration, device)
        if isinstance(chosen, NoDevice):
            reasons.append(chosen)
        harnesses.append(Harness(configuration, compiler, None if isinstance(chosen, NoDevice) else chosen, limits))
    names = dict.fromkeys(each.device.name if each.device else "none" for each in harnesses)
    progress = TargetProgress("+".join(names), reasons[0].reason if reasons else "")
    return [Lane(each, progress) for each in harnesses]
