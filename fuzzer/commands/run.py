"""`lpfuzz run`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ...generators.errors import UserError
from ..processes.scratch import using_scratch
from .campaign_options import CampaignArguments, campaign_options
from .campaigns import conclude, run_campaign
from .help_sections import SectionedCommand
from .shared import RegularExpression, device_option, open_store, parameters_option

if TYPE_CHECKING:
    from ..campaign.options import Options


@click.command(cls=SectionedCommand)
@device_option("none")
@click.option("--scheduler", metavar="ADDRESS", help="Work on a Dask cluster, such as tcp://HOST:8786.")
@click.option("--baseline", metavar="X", help="A build, as for --iree. Failures that it lacks are regressions.")
@click.option("--coverage/--no-coverage", default=None, help="Measure the compiler's own coverage, and steer by it.")
@click.option("--no-guide", is_flag=True, help="With --coverage, only measure it.")
@click.option("--no-seeds", is_flag=True, help="With --coverage, do not start from the programs that come with lpfuzz.")
@click.option("--aim", type=RegularExpression(), help="Favour the compiler's functions and source files that match.")
@click.option(
    "--from", "model", type=click.Path(exists=True), metavar="FILE", help="Vary the dispatches of this model."
)
@parameters_option
@campaign_options
@using_scratch()
def run(device: str, scheduler: str | None, model: str | None, parameters: Sequence[str], **arguments: Any) -> None:
    """Run a campaign. This is the default command."""
    given = CampaignArguments(**arguments)
    options = given.options()
    given.choice.compiler.check_request(given.targets, device, given.flags)
    if model:
        options = _around(model, parameters, given, options)
    elif parameters:
        raise UserError("--parameters gives the weights of the model that --from names.")
    with open_store(given.db, create=True) as store:
        progress = run_campaign(dict.fromkeys(given.targets, device), options, store, given, scheduler=scheduler)
        conclude(progress, store, given.as_json, given.fail_on_new)


def _around(model: str, parameters: Sequence[str], given: CampaignArguments, options: "Options") -> "Options":
    from ...reports.numbers import counted
    from ..checking.arguments import CheckArguments
    from ..checking.model_kernels import kernels_of
    from ..compilers.table import DEFAULT_COMPILER

    others = {"--ops": given.ops, "--size small": given.size == "small", "--frontend torch": "torch" in given.frontend}
    others |= {"--aim": given.aim, f"--compiler {given.choice.name}": given.choice.name != DEFAULT_COMPILER.name}
    if option := next((name for name, is_given in others.items() if is_given), None):
        raise UserError(
            f"--from takes its programs from IREE's dispatches of the model, so it does not go with {option}."
        )
    # The installed IREE forms them, whichever is under test.
    asked = CheckArguments(model, [given.targets[0].name], parameters=parameters, device="none")
    options = options.around(kernels_of(asked))
    click.echo(f"{model} has {counted(len(options.kernels), 'distinct kernel')} to vary.", err=True)
    return options
