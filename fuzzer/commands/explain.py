"""`lpfuzz explain`."""

from dataclasses import replace
from pathlib import Path

import click

from ...corpus.cases.outcomes import Recheck
from ..processes.scratch import using_scratch
from .compilers import Builds, build_options
from .rechecks import compiler_for
from .shared import console, db_option, device_option, findings_in, json_option, known_option, print_json


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1, type=int)
@build_options
@device_option()
@known_option
@db_option
@json_option
@using_scratch()
def explain(ids: tuple[int, ...], device: str, known: bool, db: Path, as_json: bool, builds: Builds) -> None:
    """Find each finding's cause and impact by experiment, and store them.

    Without an ID, it takes the findings that a campaign had no time for. Those that turn out to share one are joined.
    """
    from ...corpus.database.causes import join_by_cause
    from ...corpus.database.store import Store
    from ...corpus.known_bugs.catalogue_lessons import catalogued_besides
    from ...reports.findings import explanation
    from ...reports.json_output import finding_json
    from ..triage.explaining import explained
    from ..triage.rechecking import Rechecked, harness_to_repeat, recheck

    results = []
    with findings_in(db, known) as store:
        chosen = [store.finding(each) for each in dict.fromkeys(ids)]
        for finding in chosen or [each for each in store.findings() if known or not each.is_explained]:
            case, compiler = finding.reproducer, compiler_for(finding.reproducer, builds, is_own_release=True)
            found = compiler if isinstance(compiler, Rechecked) else recheck(case, compiler, device)
            if isinstance(compiler, Rechecked) or found.result is not Recheck.SAME:
                reason = found.detail or f"`recheck` says {found.result} on {found.version}"
                click.echo(f"Finding {finding.id} is not explained, since it does not repeat here: {reason}.", err=True)
                results.append(finding)
                continue
            others = store.known_bugs_besides(finding) if isinstance(store, Store) else catalogued_besides(finding)
            case = explained(case, harness_to_repeat(case, compiler, device), others)
            if isinstance(store, Store):
                with store.transaction():
                    store.replace_case(finding.id, case)
                    join_by_cause(store)
            results.append(store.finding(finding.id) if isinstance(store, Store) else replace(finding, reproducer=case))
            if not as_json:
                console().print(explanation(results[-1]), soft_wrap=True, end="\n\n")
    if as_json:
        print_json([finding_json(each) for each in results])
    elif not results:
        click.echo(f"{db} has no finding left to explain.")
