"""`lpfuzz check` and `lpfuzz reduce`."""

import signal
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from ...generators.errors import UserError
from ..checking.arguments import CheckArguments
from ..processes.scratch import using_scratch
from .help_sections import SectionedCommand
from .shared import (
    console,
    db_option,
    device_option,
    iree_option,
    json_option,
    open_store,
    parameters_option,
    print_json,
    print_rich,
    with_options,
)

_OPTIONS = (
    click.argument("file", type=click.Path(exists=True, allow_dash=True)),
    click.option("--target", multiple=True, metavar="T", help="Default: what the flags select, or llvm-cpu."),
    click.option(
        "--input", "inputs", multiple=True, metavar="SPEC", help="As for iree-run-module. Default: generated."
    ),
    parameters_option,
    click.option("--function", metavar="NAME", help="The entry. Default: main, or the only public function."),
    iree_option,
    device_option("none"),
    click.option("--strict", is_flag=True, help="Grant no freedom that skips a rounding or flushes a value."),
    click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", help="For generated inputs."),
    click.option(
        "--timeout", type=click.IntRange(1, 10**6), metavar="S", help="CPU-seconds. Default: by the file's size."
    ),
    click.option("--memory", type=click.IntRange(1, 4096), metavar="GIB", help="Address space. Default: no cap."),
    db_option,
    json_option,
    click.argument("flags", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMPILER FLAGS]"),
)


_options = partial(with_options, _OPTIONS)


def _tell(text: str) -> None:
    click.echo(text, err=True)


@click.command(cls=SectionedCommand)
@click.option("--no-reduce", is_flag=True, help="Store a failure as it is.")
@_options
@using_scratch()
def check(no_reduce: bool, db: Path, as_json: bool, **arguments: Any) -> None:
    """Compile, run and judge your own program.

    FILE is MLIR as text or bytecode, a torch.export archive, a dump of a dispatch or a folder of them, or an
    exported case.json. `-` is standard input. Exits 1 if it fails on any target.
    """
    from ...corpus.cases.outcomes import KINDS
    from ...corpus.database.checks import add_check
    from ...corpus.database.opening import can_be_written
    from ...reports.checks import check_json, check_report
    from ...reports.live import counting
    from ..checking.check import Filing, check_targets
    from ..checking.requests import explained, prepare

    if db.exists() or not db.parent.is_dir():
        # A database that cannot be used is better known of before the work.
        with open_store(db, create=True):
            pass
    request = prepare(CheckArguments(**arguments))
    with explained(request):
        filing = Filing(partial(open_store, db, create=True), not no_reduce)
        answers = check_targets(request, filing, _tell, partial(counting, console(stderr=True), "dispatches"))
    models = [each for each in answers if len(each.dispatches) > 1]
    if models and can_be_written(db):
        with open_store(db) as store, store.transaction():
            for checked in models:
                add_check(store.connection, request.file.name, checked)
    lines = request.file.text.split("\n")
    print_rich(check_report(answers, lines, request.file.origins, db), stderr=as_json)
    if as_json:
        print_json(list(map(check_json, answers)))
    if any(each.outcome in KINDS for each in answers):
        raise SystemExit(1)


@click.command(cls=SectionedCommand)
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="Gets the result.")
@_options
@using_scratch()
def reduce(output: Path, db: Path, as_json: bool, **arguments: Any) -> None:
    """Minimise your own failing program.

    The output always holds the best result so far, so Ctrl-C loses nothing. FILE is never changed.
    """
    from ...reports.checks import reduction_json, reduction_report
    from ..checking.minimising import Output, minimise
    from ..checking.requests import explained, prepare
    from ..processes.signals import on_stop_signal

    given = CheckArguments(**arguments)
    _require_apart(output, [given.file, *(spelling.rpartition("@")[2] for spelling in given.inputs)])
    request, kept = prepare(given), Output(output)
    if len(request.harnesses) > 1:
        raise UserError("`reduce` follows one failure, so it takes one --target.")

    def stop() -> None:
        raise KeyboardInterrupt

    is_interrupted = False
    try:
        with on_stop_signal(stop), explained(request):
            minimise(request, kept, _tell)
    except KeyboardInterrupt:
        if kept.best is None:
            raise
        is_interrupted = True
    assert kept.best is not None
    commands = kept.commands(kept.best, kept.input_files)
    print_rich(reduction_report(kept.best, output, commands, is_interrupted), stderr=as_json)
    if as_json:
        print_json(reduction_json(kept.best, output, kept.input_files, is_interrupted))
    if is_interrupted:
        raise SystemExit(128 + signal.SIGINT)


def _require_apart(output: Path, read: Sequence[str]) -> None:
    if not output.parent.is_dir():
        raise UserError(f"The folder {output.parent} does not exist, so the output cannot go there.")
    if output.exists() and not output.is_file():
        raise UserError(f"{output} is no plain file, and the output is replaced at every step.")
    written = [output, *(each for each in output.parent.iterdir() if each.name.startswith(f"{output.stem}.input_"))]
    for path in map(Path, read):
        if any(_is_same(path, each) for each in written):
            raise UserError(f"The output would replace {path}, which is read. Name another with -o.")


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False
