"""Tables for a terminal. Cells go in as `Text`, so they are never markup."""

from collections.abc import Sequence

from rich.table import Column, Table
from rich.text import Text


def plain_table(headers: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> Table:
    table = empty_table(*headers)
    for row in rows:
        table.add_row(*map(Text.assemble, row))
    return table


def empty_table(*headers: str) -> Table:
    columns = (Column(header, overflow="fold") for header in headers)
    return Table(*columns, box=None, pad_edge=False, header_style="dim")
