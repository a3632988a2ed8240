"""`lpfuzz findings`, `show` and `export`: the commands that read findings."""

from pathlib import Path

import click

from ...corpus.cases.explanation import Rank
from ...corpus.cases.outcomes import KINDS, Outcome, Status
from ..compilers.table import profile_of
from .shared import console, db_option, findings_in, json_option, known_option, print_json, print_rich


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
    from ...reports.json_output import finding_json
    from ...reports.terminal import findings_table

    with findings_in(db, known) as store:
        found = store.findings(Outcome(kind) if kind else None, Status(status) if status else None)
    found = [finding for finding in found if is_known in (None, finding.known_as is not None)]
    found = [finding for finding in found if impact in (None, finding.rank)]
    if as_json:
        print_json([finding_json(each) for each in found])
    elif found:
        print_rich(findings_table(found))
    else:
        click.echo(
            "No finding matches." if kind or status or impact or is_known is not None else f"{db} has no findings yet."
        )


@click.command()
@click.argument("finding_id", metavar="ID", type=int)
@known_option
@db_option
@json_option
def show(finding_id: int, known: bool, db: Path, as_json: bool) -> None:
    """Show one finding."""
    from ...reports.json_output import finding_json
    from ...reports.terminal import finding_details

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
    with findings_in(db, known) as store:
        chosen = store.findings() if everything else [store.finding(each) for each in dict.fromkeys(ids)]
    for finding in chosen:
        export_finding(finding, profile_of, output / str(finding.id))
    if as_json:
        print_json([{"id": each.id, "folder": str(output / str(each.id))} for each in chosen])
    else:
        click.echo(
            "\n".join(f"{output / str(each.id)}  {each.title}" for each in chosen) or f"{db} has no findings yet."
        )
