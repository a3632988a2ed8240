"""The options that every command has, and where output goes."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...reports.default_database import DEFAULT_DB
from ..compilers.table import DEFAULT_COMPILER, profile_of

if TYPE_CHECKING:
    from rich.console import Console

    from ...corpus.database.store import Store
    from ...corpus.known_bugs.catalogue import Catalogue

# Wide enough that a table in a file or a pipe keeps each row on one line.
_WIDTH_WITHOUT_TERMINAL = 400

db_option = click.option(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    default=DEFAULT_DB,
    show_default=True,
    help="The database.",
)
iree_option = click.option("--iree", metavar="X", help=DEFAULT_COMPILER.build_help)
known_option = click.option("--known", is_flag=True, help="Use the catalogue of known bugs in place of the database.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on standard output.")


def device_option(*more: str) -> Callable[..., Any]:
    choices = click.Choice(["auto", "emulator", "hip", "cuda", *more])
    return click.option("--device", type=choices, default="auto", help="`auto` prefers hardware to an emulator.")


def with_options(options: Sequence[Callable[..., Any]], command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(options):
        command = option(command)
    return command


def open_store(db: Path, create: bool = False, only_reads: bool = False) -> "Store":
    """With its findings named by today's rules."""
    from ...corpus.database.renaming import rename_findings
    from ...corpus.database.store import Store

    store = Store(db, create, only_reads)
    rename_findings(store, profile_of)
    return store


@contextmanager
def findings_in(db: Path, known: bool) -> Iterator["Store | Catalogue"]:
    from ...corpus.known_bugs.catalogue import Catalogue

    with nullcontext(Catalogue()) if known else open_store(db) as source:
        yield source


parameters_option = click.option(
    "--parameters",
    multiple=True,
    metavar="[SCOPE=]FILE",
    help="Weights: .irpa, .safetensors or .gguf, or a folder of them. Default: generated.",
)


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def print_json_list(texts: Iterable[str]) -> None:
    """Each item as it comes, on a line of its own."""
    opening = "["
    for text in texts:
        sys.stdout.write(f"{opening}\n{text}")
        opening = ","
    click.echo("[]" if opening == "[" else "\n]")


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, highlight=False, markup=False, width=None if is_terminal else _WIDTH_WITHOUT_TERMINAL)


def print_rich(renderable: Any, stderr: bool = False) -> None:
    """Without the spaces that pad a table's last column."""
    output = console(stderr)
    with output.capture() as captured:
        output.print(renderable)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), err=stderr)


class RegularExpression(click.ParamType):
    name = "pattern"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> re.Pattern[str]:
        try:
            return re.compile(value)
        except re.error as error:
            self.fail(f"{value} is no regular expression: {error}.", param, ctx)
