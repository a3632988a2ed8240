"""`lpfuzz recheck` and `bisect`: the commands that run findings again."""

from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...corpus.cases.outcomes import Recheck
from ...generators.errors import MachineError, UserError
from ..compilers.table import CompilerChoice, compiler_named
from ..processes.scratch import using_scratch
from .compilers import Builds, build_of, build_options
from .shared import db_option, device_option, findings_in, json_option, known_option, open_store, print_json

if TYPE_CHECKING:
    from ...corpus.cases.reproducer import Reproducer
    from ..compilers.compiler import Compiler
    from ..triage.rechecking import Rechecked


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1, type=int)
@build_options
@device_option()
@known_option
@db_option
@json_option
@using_scratch()
def recheck(ids: tuple[int, ...], device: str, known: bool, db: Path, as_json: bool, builds: Builds) -> None:
    """Run findings again: same, different, passes or could-not-run.

    One that passes on a compiler that is no older than its own becomes fixed. A fixed one that fails again is reopened.
    """
    from ...corpus.database.store import Store

    results = []
    with findings_in(db, known) as store:
        chosen = [store.finding(each) for each in dict.fromkeys(ids)] or [
            # The catalogue is a regression suite for the build that is named.
            finding
            for finding in store.findings()
            if not (known and builds) or finding.reproducer.configuration.compiler in builds
        ]
        for finding in chosen:
            found = _rechecked(finding.reproducer, builds, device)
            # Another command line passing is no fix, unless the user names the finding.
            status, is_comparable = finding.status, bool(ids) or not finding.reproducer.configuration.tool
            if isinstance(store, Store) and found.version:
                with store.transaction():
                    store.add_recheck(finding, found.version, found.result, found.detail, is_comparable)
                    status = store.history.triage(finding.id).status
            results.append({"id": finding.id, "result": found.result, "detail": found.detail, "status": status})
            remarks = [f"now {status}"] * (status is not finding.status) + [found.detail[:160]] * bool(found.detail)
            line = f"{finding.id:>4}  {found.result:<13}  {finding.title}" + "".join(f" ({each})" for each in remarks)
            click.echo(line, err=as_json)
    if as_json:
        print_json(results)
    elif not results:
        click.echo(f"{db} has no findings yet.")
    elif len(results) > 1:
        click.echo(", ".join(f"{n} {each}" for each, n in Counter(each["result"] for each in results).most_common()))


def _rechecked(case: "Reproducer", builds: Builds, device: str) -> "Rechecked":
    from ..triage import rechecking

    compiler = compiler_for(case, builds)
    return compiler if isinstance(compiler, rechecking.Rechecked) else rechecking.recheck(case, compiler, device)


def compiler_for(case: "Reproducer", builds: Builds, is_own_release: bool = False) -> "Compiler | Rechecked":
    """Or why there is none. Unless the user names a build, it is the installed one, or else the case's own release."""
    from ..triage.rechecking import Rechecked

    own = case.configuration
    # A database may come from anywhere, so a command line in it is never run.
    if own.tool and own.compiler not in builds:
        return Rechecked("", Recheck.COULD_NOT_RUN, "give its command line with --command")
    try:
        choice = build_of(own.compiler, builds, own.frontend)
        compiler = _loaded(choice)
        is_older = own.version != compiler.version and own.version in compiler.releases and own.compiler not in builds
        return _loaded(replace(choice, build=own.version)) if is_own_release and is_older else compiler
    except MachineError as error:
        if own.compiler in builds:
            raise
        return Rechecked("", Recheck.COULD_NOT_RUN, str(error))


@cache
def _loaded(choice: CompilerChoice) -> "Compiler":
    return choice.load()


@click.command()
@click.argument("finding_id", metavar="ID", type=int)
@db_option
@json_option
@using_scratch()
def bisect(finding_id: int, db: Path, as_json: bool) -> None:
    """Find the first bad and the first fixed release of IREE or Triton.

    Each release that it tries is installed into the cache, which takes up to 1 GB.
    """
    from ..triage import rechecking

    with open_store(db) as store:
        finding = store.finding(finding_id)
        own = finding.reproducer.configuration
        compiler = compiler_named(own.compiler)
        if not compiler.releases:
            title = compiler.profile.title_of(own)
            raise UserError(f"bisect knows the releases of IREE and Triton, and finding {finding_id} is in {title}.")

        def result_in(release: str) -> Recheck:
            found = rechecking.recheck(finding.reproducer, compiler.load(release, own.frontend))
            with store.transaction():
                store.add_recheck(finding, found.version, found.result, found.detail, may_change_status=False)
            click.echo(f"{release}: {found.result}" + f" ({found.detail[:160]})" * bool(found.detail), err=True)
            return found.result

        first_bad, first_fixed = rechecking.bisect(compiler.releases, own.version, result_in)
        with store.transaction():
            store.set_releases(finding_id, first_bad, first_fixed)
    if as_json:
        print_json({"first_bad": first_bad, "first_fixed": first_fixed})
    else:
        click.echo(f"First bad: {first_bad or 'no release shows it'}\nFirst fixed: {first_fixed or 'none'}")
