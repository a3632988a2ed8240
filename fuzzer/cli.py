"""The `lpfuzz` command."""

import errno
import signal
import sqlite3
from typing import Any

import click

from ..generators.errors import MachineError, UserError, unknown_name
from .commands.bundles import bundle, run_bundle
from .commands.coverage import coverage
from .commands.dashboard import dashboard
from .commands.doctor import doctor
from .commands.emulate import emulate
from .commands.explain import explain
from .commands.findings import export, findings, show
from .commands.merge import merge
from .commands.own_programs import check, reduce
from .commands.rechecks import bisect, recheck
from .commands.run import run
from .commands.sweep import sweep
from .commands.triage import mark, undo
from .processes.signals import exiting_on_signals

# Options that may stand before the command, with how many words each takes.
_SHARED_OPTIONS = {"--db": 2, "--json": 1}


class _BadInput(click.ClickException):
    exit_code = 2


class _MachineLacks(click.ClickException):
    exit_code = 3


class _Commands(click.Group):
    """`run` is the default command, and errors that are the user's to fix come without a traceback."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        shared = 0
        while shared < len(args) and args[shared].partition("=")[0] in _SHARED_OPTIONS:
            shared += _SHARED_OPTIONS.get(args[shared], 1)
        first = args[shared] if shared < len(args) else "-"
        if not first.startswith("-"):
            if first not in self.commands:
                raise click.UsageError(str(unknown_name("command", first, self.commands)), ctx)
            args = [first, *args[:shared], *args[shared + 1 :]]
        elif shared or first not in ("-h", "--help", "--version"):
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_options(ctx, formatter)
        run.format_options(ctx, formatter)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with exiting_on_signals():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            # Click would exit 1, which means a new finding.
            raise SystemExit(128 + signal.SIGINT) from None
        except UserError as error:
            raise _BadInput(str(error)) from None
        except MachineError as error:
            raise _MachineLacks(str(error)) from None
        except sqlite3.DatabaseError as error:
            raise _MachineLacks(f"The database cannot be used: {error}.") from None
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            is_bad_path = error.filename and error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.EFBIG)
            message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
            raise (_BadInput if is_bad_path else _MachineLacks)(message) from None


@click.group(
    cls=_Commands,
    commands=[
        *(run, sweep, coverage, findings, show, explain, mark, undo, export, dashboard, recheck, bisect, merge),
        *(check, reduce, doctor, bundle, run_bundle, emulate),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="lpfuzz")
def main() -> None:
    """Finds fp8, bf16 and f16 bugs in compilers. Without a command, it runs a campaign:

    \b
      lpfuzz --target llvm-cpu --target gfx942 --hours 4
    """
