"""What code that starts no process needs to know of a compiler. Each compiler's folder holds one profile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..generators.configuration.configuration import Configuration, Frontend
from ..generators.configuration.flags import Variation
from ..generators.configuration.targets import Target
from ..generators.formats import FloatFormat
from ..generators.graph.ops import Op
from ..generators.graph.program import Program
from ..generators.printers.languages import Language
from ..generators.printers.source import Source
from ..oracles.budgets import OPENCL_BUDGETS, Budget
from ..oracles.contracts import Contract, Grant
from ..oracles.matrix_units import MatrixUse


@dataclass(frozen=True, eq=False)
class Profile:
    title: str
    targets: tuple[Target, ...]
    """The first is the default."""
    languages: tuple[Language, ...]
    """The first gets most of the programs."""
    grants: tuple[Grant, ...] = ()
    budgets: Callable[[Configuration], Mapping[Op, Budget]] = lambda _configuration: OPENCL_BUDGETS
    variations: tuple[Variation, ...] = ()
    refusals: tuple[str, ...] = ()
    """Patterns of the messages with which it declines a program on purpose."""
    emulation_flag: str = ""
    """If it has such a flag, it declines the types that a chip lacks unless that is given."""
    lowers_to_linalg: bool = False
    """Whether it turns its other languages into linalg, so that a bug there can show through them all."""
    text_for: Callable[[str, str], str] = lambda _version, text: text
    """Rewrites today's source for another version. Every line keeps its number."""
    tag: Callable[[Configuration], str] | None = None
    """What a finding's title starts with, if not the compiler's name."""
    runs_programs: bool = True
    python_module: str = ""
    """What its exported scripts must be able to import."""
    matrix_use: Callable[[Configuration], MatrixUse] = lambda _configuration: MatrixUse()
    unsupported_formats: Mapping[str, tuple[FloatFormat, ...]] = field(default_factory=dict)
    """By target, those that no flag gives it."""

    def title_of(self, configuration: Configuration) -> str:
        return configuration.tool or self.title

    def tag_of(self, configuration: Configuration) -> str:
        return self.tag(configuration) if self.tag else f"[{self.title_of(configuration)}]"

    def language(self, frontend: Frontend) -> Language:
        return next(language for language in self.languages if language.frontend is frontend)

    def print(self, configuration: Configuration, programs: Sequence[Program]) -> Source:
        source = self.language(configuration.frontend).print(programs)
        return replace(source, text=self.text_for(configuration.version, source.text))

    def contract(self, configuration: Configuration) -> Contract:
        own = [grant.freedom for grant in self.grants if grant.applies(configuration)]
        withheld = tuple(freedom for freedom in own if configuration.strict and not freedom.survives_strict)
        granted = tuple(freedom for freedom in own if freedom not in withheld)
        use, budgets = self.matrix_use(configuration), self.budgets(configuration)
        return Contract(granted, configuration.frontend, budgets=budgets, withheld=withheld, matrix_use=use)

    def refused_formats(self, configuration: Configuration) -> tuple[str, ...]:
        is_refusing = self.emulation_flag and not configuration.has_flag(self.emulation_flag)
        return configuration.target.lacks_formats if is_refusing else ()

    def in_linalg(self, configuration: Configuration) -> Configuration | None:
        return replace(configuration, frontend=Frontend.LINALG) if self.lowers_to_linalg else None


Profiles = Callable[[Configuration], Profile]
"""Gives the profile of a configuration's compiler."""
