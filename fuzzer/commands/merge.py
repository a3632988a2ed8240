"""`lpfuzz merge`."""

from contextlib import ExitStack
from pathlib import Path

import click

from ...generators.errors import UserError
from .shared import db_option, json_option, open_store, print_json


@click.command()
@click.argument("others", metavar="DB...", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@db_option
@json_option
def merge(others: tuple[Path, ...], db: Path, as_json: bool) -> None:
    """Merge other databases into this one. Merging twice changes nothing."""
    from ...corpus.database import merging
    from ...reports.numbers import counted

    for path in others:
        if not path.exists():
            raise UserError(f"There is no database at {path}.")
        if db.exists() and path.samefile(db):
            raise UserError(f"{path} is the database that would be merged into. Name another with --db.")
    with ExitStack() as stack:
        sources = [stack.enter_context(open_store(path, only_reads=True)) for path in others]
        store = stack.enter_context(open_store(db, create=True))
        with store.transaction():
            results = [merging.merge(each, store) for each in sources]
        total = store.count_findings()
    for path, each in zip(others, results, strict=True):
        parts = [counted(each.campaigns, "campaign"), counted(len(each.new_findings), "new finding")]
        parts += [f"{each.known_findings:,} already known"] * bool(each.known_findings)
        parts += [f"{counted(each.pending, 'case')} for the next run to confirm"] * bool(each.pending)
        click.echo(f"{path}: {', '.join(parts)}.", err=as_json)
    click.echo(f"{db} holds {counted(total, 'finding')}.", err=as_json)
    if as_json:
        print_json(
            {
                "findings": total,
                "new_findings": sum(len(each.new_findings) for each in results),
                "campaigns": sum(each.campaigns for each in results),
                "pending": sum(each.pending for each in results),
            }
        )
