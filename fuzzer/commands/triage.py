"""`lpfuzz mark` and `undo`."""

from pathlib import Path

import click

from ...corpus.cases.outcomes import Status
from .shared import db_option, json_option, open_store, print_json


@click.command()
@click.argument("finding_id", metavar="ID", type=int)
@click.argument("status", type=click.Choice([each.value for each in Status], case_sensitive=False), metavar="STATUS")
@click.option("--note", metavar="TEXT", help="Replaces the note. An empty one removes it.")
@click.option("--url", metavar="URL", help="The upstream issue.")
@click.option("--duplicate-of", type=int, metavar="ID", help="For the status `duplicate`.")
@db_option
@json_option
def mark(
    finding_id: int, status: str, note: str | None, url: str | None, duplicate_of: int | None, db: Path, as_json: bool
) -> None:
    """Triage a finding: new, confirmed, reported, duplicate, ignored or fixed."""
    from ...reports.json_output import finding_json

    # Bytes that are no UTF-8 reach us as surrogates, which SQLite refuses.
    note = note and note.encode(errors="surrogateescape").decode(errors="replace")
    with open_store(db) as store:
        with store.transaction():
            change = store.history.mark([finding_id], Status(status), note, url, duplicate_of)
        finding = store.finding(finding_id)
    if finding.status is Status.DUPLICATE and finding.triage.duplicate_of is None:
        click.echo("It does not say of which finding. Give that with --duplicate-of.", err=True)
    if as_json:
        print_json(finding_json(finding))
    else:
        click.echo(f"Finding {finding_id} is {status}." + " `lpfuzz undo` takes that back." * (change is not None))


@click.command()
@db_option
@json_option
def undo(db: Path, as_json: bool) -> None:
    """Take back the latest `mark`. Repeat it to go further back."""

    with open_store(db) as store, store.transaction():
        events = store.history.standing(store.history.undo())
    restored = [{"id": each.finding_id, "status": each.after.status} for each in events]
    if as_json:
        print_json(restored)
    else:
        click.echo("\n".join(f"Finding {each['id']} is {each['status']} again." for each in restored))
