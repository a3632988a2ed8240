"""`lpfuzz run`."""

import math
import secrets
import shlex
from pathlib import Path
from typing import Any

import click

from ...generators.targets import TARGETS, target_named
from .shared import DEFAULT_DB, console, db_option, json_option, print_json, print_rich

_MAX_SEED = 2**63 - 1


class _Positive(click.FloatRange):
    def __init__(self) -> None:
        super().__init__(min=0, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


@click.command()
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="T",
    help=f"Repeatable: {', '.join(TARGETS)}. Default: llvm-cpu.",
)
@click.option("--hours", type=_Positive(), metavar="H", help="The budget. With none, it runs until interrupted.")
@click.option("--minutes", type=_Positive(), metavar="M", help="The budget, added to --hours.")
@click.option("--cases", type=click.IntRange(min=1), metavar="N", help="The budget, in programs.")
@click.option("--seed", type=click.IntRange(0, _MAX_SEED), metavar="N", help="Default: a random one, which is printed.")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Default: every usable core.")
@click.option(
    "--dtypes",
    multiple=True,
    metavar="A,B",
    help="Types, by MLIR, numpy or torch name, or fp8. Default: all.",
)
@click.option(
    "--ops",
    multiple=True,
    metavar="A,B",
    help="Op groups: arithmetic, cast, compare, reduce, matmul. Default: all.",
)
@click.option("--frontend", type=click.Choice(["linalg"]), default="linalg", help="How programs are written.")
@click.option("--compiler", type=click.Choice(["iree"]), default="iree", help="The compiler under test.")
@click.option("--device", type=click.Choice(["auto", "none"]), default="auto", help="`none` only compiles.")
@click.option("--strict", is_flag=True, help="Grant no freedom that skips a rounding or flushes a value.")
@click.option(
    "--timeout",
    type=click.IntRange(2, 86400),
    default=20,
    show_default=True,
    metavar="S",
    help="CPU-seconds for one program's compile.",
)
@click.option(
    "--memory",
    type=click.IntRange(1, 4096),
    default=4,
    show_default=True,
    metavar="GIB",
    help="Address space for one compile.",
)
@click.option(
    "--save-cases",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write each program here, as a .mlir file.",
)
@click.option("--no-reduce", is_flag=True, help="Store failing cases as they are.")
@click.option("--no-steer", is_flag=True, help="Leave known failures in the programs.")
@click.option(
    "--pack",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Programs in one compile. Default: by the rate of failures.",
)
@click.option("--fail-on-new", is_flag=True, help="Exit 1 if the campaign made a new finding.")
@db_option
@json_option
def run(db: Path, as_json: bool, fail_on_new: bool, **given: Any) -> None:
    """Run a campaign. This is the default command."""
    from ...corpus.store import Store
    from ...generators.space import ProgramSpace
    from ...reports.json_output import progress_json
    from ...reports.live import CampaignView
    from ...reports.terminal import counted, summary
    from ..launch import prepare_lanes, run_locally
    from ..limits import Limits
    from ..options import Options, usable_cores

    targets = list(
        dict.fromkeys(target_named(name) for each in given["targets"] or ["llvm-cpu"] for name in each.split(","))
    )
    options = Options(
        seed=secrets.randbelow(10**9) if given["seed"] is None else given["seed"],
        space=ProgramSpace.parse(given["dtypes"] or None, given["ops"] or None),
        seconds=3600 * (given["hours"] or 0) + 60 * (given["minutes"] or 0) or None,
        cases=given["cases"],
        jobs=given["jobs"] or usable_cores(),
        pack_size=given["pack"],
        reduce=not given["no_reduce"],
        steer=not given["no_steer"],
        save_cases=given["save_cases"],
    )
    if options.save_cases:
        options.save_cases.mkdir(parents=True, exist_ok=True)
    errors = console(stderr=True)
    with Store(db, create=True) as store:
        lanes = prepare_lanes(
            targets, given["device"], given["strict"], Limits(given["timeout"], given["memory"] << 30)
        )
        version = lanes[0].harness.configuration.version
        names = ", ".join(lane.name + " (compile only)" * (lane.harness.device is None) for lane in lanes)
        errors.print(
            f"Fuzzing IREE {version} for {names}. Seed {options.seed}, {counted(options.jobs, 'job')}."
            " Ctrl-C stops and keeps everything.",
            soft_wrap=True,
        )
        with CampaignView(errors, options.seconds, options.cases) as view:
            progress = run_locally(options, lanes, store, view)
        new_findings = [each for each in store.findings() if each.id in progress.new_findings]
    errors.print()
    print_rich(
        summary(progress, new_findings, "" if db == DEFAULT_DB else f" --db {shlex.quote(str(db))}"),
        stderr=as_json,
    )
    if as_json:
        print_json(progress_json(progress))
    if fail_on_new and new_findings:
        raise SystemExit(1)
