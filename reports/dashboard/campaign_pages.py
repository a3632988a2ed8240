"""Campaigns, and the grid of what they have tried."""

from collections import Counter

from flask import Blueprint, abort, render_template

from ...corpus.database import campaign_records as records
from ...corpus.database.grid import GRID_OPS, RESULTS, Cell, grid_of, grid_targets
from ...corpus.database.queries import OPEN, Selection, selected_ids
from ...generators.formats import ALL_FORMATS
from ..sweep import ulps_text
from .charts import findings_chart, throughput_chart
from .context import reading

pages = Blueprint("campaigns", __name__)

_OPS_IN_TABLE = 24


@pages.get("/campaigns")
@pages.get("/campaigns/<int:number>")
def campaign(number: int | None = None) -> str:
    """By default the latest."""
    with reading() as (_, connection):
        campaigns = records.campaigns(connection)
        shown = next((each for each in campaigns if number in (None, each.id)), None)
        if shown is None and number is not None:
            abort(404, f"There is no campaign {number}.")
        if shown is None:
            return render_template("no_campaign.html", section="campaigns")
        samples = records.samples_of(connection, shown)
        return render_template(
            "campaign.html",
            campaign=shown,
            campaigns=campaigns,
            targets=records.targets_of(connection, shown.id),
            pending=records.count_pending(connection, shown.id),
            faults=records.count_faults(connection, shown.id),
            findings_chart=findings_chart(samples),
            throughput_chart=throughput_chart(samples),
        )


@pages.get("/grid")
@pages.get("/grid/<target>")
def grid(target: str | None = None) -> str:
    with reading() as (_, connection):
        targets = grid_targets(connection)
        if target is not None and target not in targets:
            abort(404, f"No campaign has tried the target {target}.")
        if not targets:
            return render_template("no_campaign.html", section="grid")
        target = target or targets[0]
        cells = grid_of(connection, target)
        hit_here = selected_ids(connection, Selection(target=target, status=OPEN))
    placed = {number for cell in cells.values() for number in cell.findings}
    # The database may know names that this release does not.
    ops = list(dict.fromkeys([*GRID_OPS, *(op for op, _ in cells)]))
    types = list(dict.fromkeys([*(each.name for each in ALL_FORMATS), *(name for _, name in cells)]))
    rows = [(op, [cells.get((op, each)) or Cell() for each in types]) for op in ops]
    counts = Counter(cell.result for _, row in rows for cell in row)
    return render_template(
        "grid.html",
        target=target,
        targets=targets,
        types=types,
        unplaced=[number for number in hit_here if number not in placed],
        ulps_text=ulps_text,
        tables=[rows[start : start + _OPS_IN_TABLE] for start in range(0, len(rows), _OPS_IN_TABLE)],
        counts={each: counts[each] for each in RESULTS},
    )
