"""`lpfuzz bundle` and `lpfuzz run-bundle`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ...generators.errors import UserError
from ..processes.scratch import using_scratch
from .campaign_options import CampaignArguments, campaign_options, fail_on_new_option
from .campaigns import conclude, run_campaign
from .help_sections import SectionedCommand
from .shared import console, db_option, device_option, json_option, open_store


@click.command(cls=SectionedCommand)
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The bundle.")
@campaign_options
@using_scratch()
def bundle(output: Path, **arguments: Any) -> None:
    """Compile cases here, to run them on a machine with a GPU.

    Failures to compile become findings here, as in any campaign. Ctrl-C ends the bundle early, and keeps it.
    """
    from ...reports.numbers import counted
    from ..bundles.archive import BundleWriter

    given = CampaignArguments(**arguments)
    if not given.choice.compiler.makes_bundles:
        raise UserError("A bundle holds code from IREE or Triton, so it goes with no other compiler.")
    if not given.target:
        raise click.UsageError("Name the GPU that will run the bundle, such as --target gfx942 or --target sm_80.")
    if "torch" in given.frontend:
        raise UserError("A bundle holds linalg programs: a torch finding needs IREE's importer, beside the GPU too.")
    first = given.choice.compiler.profile.languages[0]
    targets, options = given.targets, replace(given, frontend=[first.frontend]).options()
    if any(target.chip == "host" for target in targets):
        raise UserError("llvm-cpu is this machine's own CPU, so its code may not run on another. Use x86-64.")
    if output.resolve() == given.db.resolve():
        raise UserError("The bundle and the database must be two files.")
    devices = {target: "emulator" if target.is_emulated_gpu else "none" for target in targets}
    with BundleWriter(output) as writer, open_store(given.db, create=True) as store:
        progress = run_campaign(devices, options, store, given, writer.add)
        for target in progress.targets.values():
            target.note = target.note and "that is for `run-bundle` to see"
        closing = "No case compiled, so no bundle was written."
        if writer.cases:
            writer.finish(options.seed, store)
            size = f"{counted(writer.cases, 'case')}, {output.stat().st_size / 1e6:.1f} MB"
            closing = f"Wrote {output} ({size}). On the other machine:\n  lpfuzz run-bundle {shlex.quote(output.name)}"
        conclude(progress, store, given.as_json, given.fail_on_new, closing)


@click.command("run-bundle")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@device_option()
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Default: every usable core, up to 8.")
@fail_on_new_option
@db_option
@json_option
@using_scratch()
def run_bundle(file: Path, device: str, jobs: int | None, fail_on_new: bool, db: Path, as_json: bool) -> None:
    """Run and judge a bundle. It needs no compiler and no network."""
    from ...reports.live import CampaignView
    from ..bundles import archive, running
    from ..campaign.options import usable_cores

    seed, sections = archive.read_manifest(file)
    harnesses = running.harnesses_for(sections, device)
    errors = console(stderr=True)
    names = dict.fromkeys(f"{each.configuration.target.name} ({each.execution})" for each in harnesses)
    errors.print(f"Running {file} for {', '.join(names)}.", soft_wrap=True)
    with open_store(db, create=True) as store:
        with CampaignView(errors, None, None) as view:
            # Each job holds a context on the GPU, which takes hundreds of megabytes of its memory.
            jobs = jobs or min(usable_cores(), 8)
            progress = running.run_bundle(file, seed, list(zip(sections, harnesses, strict=True)), jobs, store, view)
        conclude(progress, store, as_json, fail_on_new)
