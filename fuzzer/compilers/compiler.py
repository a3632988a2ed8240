"""What lpfuzz asks of a compiler. Four methods are abstract, and the rest have defaults."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...corpus.cases.case import Failure
from ...corpus.cases.explanation import Cause
from ...corpus.cases.reproducer import Recipe
from ...corpus.code_map import CodeMap
from ...corpus.profile import Profile
from ...generators.building.space import ProgramSpace
from ...generators.choices import Choices
from ...generators.configuration.configuration import Configuration, Frontend
from ...generators.configuration.targets import Target
from ...generators.configuration.tuning import Tuning
from ...generators.errors import MachineError, UserError
from ...generators.printers.languages import Language
from ...generators.printers.source import Source
from ..devices.device import Artifact, Device, NoDevice
from ..processes.limits import Limits
from .experiments import Inquest


class InvalidSourceError(Exception):
    """The compiler's parser or verifier rejects the source. For a generated program, that is our bug."""


@dataclass(frozen=True)
class Tracing:
    """Which of the compiler's own blocks a campaign wants to hear of."""

    build: str
    reached: bytes
    """Those that it does not, packed. Each other is reported the first time that a machine reaches it."""
    every_time: tuple[int, ...] = ()


class Compiler(ABC):
    """One build of a compiler. It travels to the workers, so it is plain data."""

    name: ClassVar[str]
    """That of its folder, and of its row in the table."""
    profile: ClassVar[Profile]
    slowness: ClassVar[float] = 1
    """How many times longer than IREE it takes. Budgets of time grow with it."""
    common_target: ClassVar[Target | None] = None
    """The target on which another family's failure is tried, to see whether it is in code that they share."""
    reference_targets: ClassVar[tuple[Target, ...]] = ()
    """Those on which a wrong result is tried, to tell code generation from what comes before it."""
    releases: ClassVar[tuple[str, ...]] = ()
    """Those that `bisect` searches, the oldest first."""
    executes_source: ClassVar[bool] = False
    makes_bundles: ClassVar[bool] = False
    version: str

    @classmethod
    @abstractmethod
    def load(cls, build: str | None, frontend: Frontend) -> "Compiler":
        """`build` is the value of the option that has its name, such as `--iree`."""

    @abstractmethod
    def compile(self, source: Source, configuration: Configuration, limits: Limits) -> Artifact | Failure: ...

    @abstractmethod
    def device(self, configuration: Configuration, wanted: str) -> Device | NoDevice:
        """`wanted` is the value of `--device`."""

    @abstractmethod
    def recipe(self, configuration: Configuration, limits: Limits, function: str | None = None) -> Recipe:
        """What a person does in the folder of an exported finding. `function` is the one that was run, if any."""

    @classmethod
    def recorded(cls, version: str, build: str, compile_command: tuple[str, ...]) -> "Compiler":
        """One that cannot compile, for a machine that runs its bundles. Raises MachineError if this one cannot."""
        raise UserError(f"The bundle says that it is from --compiler {cls.name}, which makes none.")

    @classmethod
    def anchored(cls, build: str) -> str:
        """The build's name in a form that means the same from any folder."""
        return build

    @classmethod
    def default_languages(cls, build: str | None) -> tuple[Language, ...]:
        return cls.profile.languages[:1]

    @classmethod
    def check_request(cls, targets: Sequence[Target], device: str, flags: Sequence[str] = ()) -> None:
        """Raises UserError if the device or the flags do not go with it."""
        if device not in ("auto", "none"):
            raise UserError(f"--device {device} does not go with --compiler {cls.name}.")

    @property
    def knows_every_op(self) -> bool:
        """Whether this is the build that the printers were written for. It then must parse all that they print."""
        return False

    @property
    def lacking_formats(self) -> Collection[str]:
        return ()

    def configurations(self, target: Target) -> list[Configuration]:
        """The ways in which a campaign compiles for the target."""
        return [Configuration(target, self.name, self.version, self.profile.languages[0].frontend)]

    def known_space(self, space: ProgramSpace, configuration: Configuration) -> ProgramSpace:
        """Without the types and ops that this build does not know."""
        return space

    def unknown_flags(self, flags: Iterable[str]) -> frozenset[str]:
        return frozenset()

    def pack_flags(self, configuration: Configuration) -> tuple[str, ...]:
        """Flags that make a compile cheaper, and change no kernel."""
        return ()

    def tuning_for(
        self, source: Source, configuration: Configuration, limits: Limits, goal: Choices | Tuning
    ) -> Tuning | None:
        """A legal one for a kernel of the source, if it has any: drawn by these choices, or the nearest to this."""
        return None

    def dispatches_of(self, source: Source, configuration: Configuration, limits: Limits) -> str | Failure:
        """The module once it is cut into dispatches, in IREE's `flow` dialect. Empty if it cannot show that."""
        return ""

    def code_map(self) -> CodeMap:
        """Raises MachineError, with the reason, if its coverage cannot be measured."""
        raise MachineError(f"lpfuzz cannot measure the coverage of --compiler {self.name}.")

    def compile_traced(
        self, source: Source, configuration: Configuration, limits: Limits, tracing: Tracing
    ) -> tuple[Artifact | Failure, np.ndarray]:
        """What `compile` gives, and the numbers of the blocks to report. For a compiler that has a `code_map`."""
        raise NotImplementedError

    def cause_of(self, inquest: Inquest) -> Cause:
        """Of a case that is known to fail on this build."""
        return Cause(None, None, f"lpfuzz has no experiments for --compiler {self.name}.")

    def shortcuts(self) -> Sequence["Compiler"]:
        """Itself, stopping early, and each further than the last. Their artifacts cannot run."""
        return ()
