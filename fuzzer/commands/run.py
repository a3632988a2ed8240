"""`lpfuzz run`."""

from typing import Any

import click

from .campaigns import campaign_options, conclude, device_option, parse_campaign, run_campaign


@click.command()
@device_option("none")
@campaign_options
def run(device: str, **given: Any) -> None:
    """Run a campaign. This is the default command."""
    from ...corpus.store import Store
    from ..devices.selection import check_device_fits

    targets, options = parse_campaign(given)
    check_device_fits(device, targets)
    with Store(given["db"], create=True) as store:
        conclude(run_campaign(dict.fromkeys(targets, device), options, store, given), store, given)
