"""`lpfuzz sweep`."""

from typing import Any

import click

from ...generators.errors import UserError
from ..processes.scratch import using_scratch
from .campaign_options import CampaignArguments, shared_options
from .campaigns import conclude, run_campaign
from .help_sections import SectionedCommand
from .shared import device_option, open_store, print_rich


@click.command(cls=SectionedCommand)
@device_option("none")
@shared_options
@using_scratch()
def sweep(device: str, **arguments: Any) -> None:
    """Try every elementwise op in every type: what works, and how accurately."""
    from ...corpus.database.sweeps import swept_cells
    from ...generators.building.sweep import SWEPT_GROUPS
    from ...reports.sweep import cell_json, matrix
    from ..campaign.sweeping import SweepSchedule

    given = CampaignArguments(**arguments)
    options = given.options()
    if not set(options.space.groups) & set(SWEPT_GROUPS):
        raise UserError(f"A sweep tries elementwise ops, which are in these groups: {', '.join(SWEPT_GROUPS)}.")
    given.choice.compiler.check_request(given.targets, device, given.flags)
    with open_store(given.db, create=True) as store:
        progress = run_campaign(dict.fromkeys(given.targets, device), options, store, given, plan=SweepSchedule)
        cells = [
            cell for name in progress.targets for cell in swept_cells(store.connection, name, progress.campaign_id)
        ]
        print_rich(matrix(cells), stderr=given.as_json)
        conclude(progress, store, given.as_json, given.fail_on_new, document=list(map(cell_json, cells)))
