"""`lpfuzz findings`, `show` and `export`: the commands that read findings."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...corpus.cases.explanation import Rank
from ...corpus.cases.outcomes import KINDS, Outcome, Status
from ..compilers.table import profile_of
from .shared import console, db_option, findings_in, json_option, known_option, print_json, print_json_list, print_rich

if TYPE_CHECKING:
    from ...corpus.database.queries import Row, Selection
    from ...corpus.database.store import Store
    from ...corpus.finding import Finding
    from ...corpus.known_bugs.catalogue import Catalogue

_MOST_IN_COLOUR = 300


@click.command()
@click.option("--kind", type=click.Choice([each.value for each in KINDS], case_sensitive=False), help="Only this kind.")
@click.option(
    "--status",
    type=click.Choice([each.value for each in Status], case_sensitive=False),
    help="Only this status.",
)
@click.option(
    "--impact", type=click.Choice([rank.value for rank in Rank], case_sensitive=False), help="Only this impact."
)
@click.option(
    "--only-known/--no-known", "is_known", default=None, help="Only those that the catalogue has, or that it lacks."
)
@known_option
@db_option
@json_option
def findings(
    kind: str | None,
    status: str | None,
    impact: str | None,
    is_known: bool | None,
    known: bool,
    db: Path,
    as_json: bool,
) -> None:
    """List findings, with what matters most first."""
    from ...corpus.database.queries import Selection
    from ...corpus.database.store import Store

    catalogued = {None: "", True: "yes", False: "no"}[is_known]
    selection = Selection(kind=kind or "", status=status or "", impact=impact or "", known=catalogued)
    none = f"{db} has no findings yet." if selection == Selection() else "No finding matches."
    with findings_in(db, known) as source:
        if isinstance(source, Store):
            _list_stored(source, selection, as_json, none)
        else:
            _list_catalogued(source, selection, as_json, none)


def _list_stored(store: "Store", selection: "Selection", as_json: bool, none: str) -> None:
    from ...corpus.database.opening import can_be_written
    from ...corpus.database.queries import rows_of, selected_ids
    from ...corpus.database.summaries import complete_summaries
    from ...reports.json_output import listed_json

    if as_json and can_be_written(store.path):
        complete_summaries(store.connection)
    with store.snapshot() as connection:
        rows = rows_of(connection, selected_ids(connection, selection))
        if as_json:
            print_json_list(listed_json(store, rows))
        else:
            _print_table(rows, none)


def _list_catalogued(catalogue: "Catalogue", selection: "Selection", as_json: bool, none: str) -> None:
    from ...reports.json_output import finding_json

    kind, status = selection.kind, selection.status
    found = catalogue.findings(Outcome(kind) if kind else None, Status(status) if status else None)
    found = [each for each in found if selection.impact in ("", each.rank) and selection.known != "no"]
    if as_json:
        print_json(list(map(finding_json, found)))
    else:
        _print_table(found, none)


def _print_table(found: Sequence["Finding | Row"], none: str) -> None:
    from ...reports.findings import findings_table, plain_findings_table

    if 0 < len(found) <= _MOST_IN_COLOUR:
        print_rich(findings_table(found))
    else:
        click.echo(plain_findings_table(found) if found else none)


@click.command()
@click.argument("finding_id", metavar="ID", type=int)
@known_option
@db_option
@json_option
def show(finding_id: int, known: bool, db: Path, as_json: bool) -> None:
    """Show one finding."""
    from ...reports.findings import finding_details
    from ...reports.json_output import finding_json

    with findings_in(db, known) as store:
        finding = store.finding(finding_id)
    if as_json:
        print_json(finding_json(finding))
    else:
        console().print(finding_details(finding), soft_wrap=True)


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1, type=int)
@click.option("--all", "everything", is_flag=True, help="Export every finding.")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Gets a folder for each finding.",
)
@known_option
@db_option
@json_option
def export(ids: tuple[int, ...], everything: bool, output: Path, known: bool, db: Path, as_json: bool) -> None:
    """Write reproducers that are ready to file."""
    from ...reports.export import export_finding

    if bool(ids) == everything:
        raise click.UsageError("Name the findings to export, or give --all, but not both.")
    written = []
    with findings_in(db, known) as store:
        for finding in store.every_finding() if everything else [store.finding(each) for each in dict.fromkeys(ids)]:
            export_finding(finding, profile_of, folder := output / str(finding.id))
            written.append((finding.id, folder, finding.title))
    if as_json:
        print_json([{"id": number, "folder": str(folder)} for number, folder, _ in written])
    else:
        click.echo("\n".join(f"{folder}  {title}" for _, folder, title in written) or f"{db} has no findings yet.")
