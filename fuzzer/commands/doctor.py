"""`lpfuzz doctor`."""

import click

from ...generators.errors import MachineError
from ..compilers.table import COMPILERS, CompilerChoice, compiler_named
from ..processes.scratch import using_scratch
from .shared import db_option, json_option, print_json, print_rich


@click.command()
@db_option
@json_option
@using_scratch()
def doctor(as_json: bool, **_unused: object) -> None:
    """Say what each target can do here, and how to get the rest."""
    from ...reports.tables import plain_table
    from ..campaign.lane import lanes_for
    from ..campaign.options import usable_cores
    from ..execution.canary import what_is_broken
    from ..processes.limits import Limits
    from ..processes.pool import LocalPool

    compiler = CompilerChoice().load()
    lanes = [lanes_for(compiler, target, "auto", False, Limits())[0] for target in compiler.profile.targets]
    with LocalPool(min(usable_cores(), len(lanes))) as pool:
        problems = list(pool.map(what_is_broken, (lane.harness for lane in lanes)))
    targets = {}
    for lane, problem in zip(lanes, problems, strict=True):
        targets[lane.name] = {
            "works": problem is None,
            "device": lane.progress.device,
            "execution": lane.harness.execution,
            "note": problem or lane.progress.note,
        }
    others = {row.name: _installed(row.name) for row in COMPILERS[1:] if compiler_named(row.name).profile.runs_programs}
    if as_json:
        print_json({"compiler": compiler.name, "version": compiler.version, "targets": targets, "others": others})
    else:
        click.echo(f"{compiler.profile.title} {compiler.version}. Each target was tried with a small f32 program.\n")
        rows = [
            (name, each["execution"] if each["works"] else "broken", each["note"]) for name, each in targets.items()
        ]
        print_rich(plain_table(("Target", "Cases are", "Note"), rows))
        click.echo("".join(f"\n--compiler {name}: {each['version'] or each['note']}" for name, each in others.items()))
    if not all(each["works"] for each in targets.values()):
        raise SystemExit(3)


def _installed(name: str) -> dict[str, str | None]:
    try:
        return {"version": CompilerChoice(name).load().version, "note": ""}
    except MachineError as error:
        return {"version": None, "note": str(error)}
