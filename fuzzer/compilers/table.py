"""The compilers that lpfuzz can test. A row names a folder here, whose `compiler.py` defines `COMPILER`.

The command line reads this table for `--help`, so a folder is only imported once it is needed.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from ...generators.configuration.configuration import Configuration, Frontend
from ...generators.errors import unknown_name

if TYPE_CHECKING:
    from ...corpus.cases.case import Case
    from ...corpus.profile import Profile
    from ...oracles.contracts import Contract
    from .compiler import Compiler


@dataclass(frozen=True)
class CompilerRow:
    name: str
    build_help: str = ""
    """For the option that has the compiler's name, and chooses a build. Without help there is no such option."""
    build_metavar: str = "X"
    takes_format: bool = False
    """Whether `--format` says what it reads."""


COMPILERS = (
    CompilerRow("iree", "A release, installed into a cache on first use, or a folder that holds iree-compile."),
    CompilerRow("triton", "A Triton release, installed into a cache on first use, or a checkout that is built."),
    CompilerRow("inductor"),
    CompilerRow("flydsl", "A FlyDSL release, installed into a cache on first use."),
    CompilerRow("command", "A command line to test, with {} for the file. No shell reads it.", "LINE", True),
)
DEFAULT_COMPILER = COMPILERS[0]


def compiler_named(name: str) -> type["Compiler"]:
    if name not in (names := [row.name for row in COMPILERS]):
        raise unknown_name("compiler", name, names)
    return import_module(f".{name}.compiler", __package__).COMPILER


def profile_of(configuration: Configuration) -> "Profile":
    return compiler_named(configuration.compiler).profile


def contract_of(configuration: Configuration) -> "Contract":
    return profile_of(configuration).contract(configuration)


def is_refused(case: "Case") -> bool:
    """Whether it has a type that its compiler declines for that target."""
    refused = profile_of(case.configuration).refused_formats(case.configuration)
    return any(
        value.element.name in refused for node in case.program.all_nodes for value in (*node.operands, node.result)
    )


@dataclass(frozen=True)
class CompilerChoice:
    """A compiler as the user named it. Each machine of a cluster loads its own from this."""

    name: str = DEFAULT_COMPILER.name
    build: str | None = None
    frontend: Frontend = Frontend.LINALG

    @property
    def compiler(self) -> type["Compiler"]:
        return compiler_named(self.name)

    def load(self) -> "Compiler":
        return self.compiler.load(self.build, self.frontend)
