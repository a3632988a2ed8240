"""Starts the campaign of a command, and prints its summary."""

import sys
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ...generators.configuration.targets import Target
from ...generators.errors import MachineError
from ...reports.default_database import db_argument
from .campaign_options import CampaignArguments
from .shared import console, print_json, print_rich

if TYPE_CHECKING:
    from ...corpus.database.store import Store
    from ...corpus.finding import Finding
    from ...corpus.tally import Progress
    from ..campaign.coordinator import PackKeeper, Scheduler
    from ..campaign.lane import Lane
    from ..campaign.options import Options

# Setting up counts against the budget up to this share of it. A download on first use must not eat a short one.
_SET_UP_SHARE = 0.1


def run_campaign(
    devices: dict[Target, str],
    options: "Options",
    store: "Store",
    given: CampaignArguments,
    keep: "PackKeeper | None" = None,
    scheduler: str | None = None,
    plan: "Callable[[Options, Sequence[Lane]], Scheduler] | None" = None,
) -> "Progress":
    """`scheduler` is the address of a cluster. `plan` gives the programs, if they are not drawn."""
    from ...reports.live import CampaignView
    from ...reports.numbers import counted
    from ..campaign.coordinator import Campaign
    from ..campaign.gauge import Gauge
    from ..campaign.launch import prepare_lanes, run_locally
    from ..processes.limits import Limits
    from ..processes.signals import on_stop_signal

    if options.save_cases:
        options.save_cases.mkdir(parents=True, exist_ok=True)
    choice, baseline = given.choice, given.baseline_choice
    compiler, limits = choice.load(), Limits(given.timeout, given.memory << 30)
    errors = console(stderr=True)
    tell = partial(errors.print, soft_wrap=True)

    def announced(lanes: Sequence["Lane"], workers: str) -> CampaignView:
        names = ", ".join(dict.fromkeys(f"{lane.name} ({lane.harness.execution})" for lane in lanes))
        is_tool = lanes[0].harness.configuration.tool
        subject = choice.build if is_tool else f"{compiler.profile.title} {compiler.version} for {names}"
        if theirs := lanes[0].harness.baseline:
            subject = f"{subject}, against {theirs.configuration.version}"
        tell(
            f"Fuzzing {subject}. Programs in {' and '.join(options.frontends)},"
            f" seed {options.seed}, {workers}. Ctrl-C stops and keeps everything."
        )
        return CampaignView(errors, options.seconds, options.cases)

    def gauge_of(lanes: Sequence["Lane"]) -> Gauge | None:
        harness = replace(lanes[0].harness, compiler=compiler)
        return Gauge(harness, store, given.aim) if given.coverage or given.aim else None

    if scheduler is None:
        started = time.monotonic()
        lanes = prepare_lanes(compiler, devices, given.strict, limits, given.flags, baseline and baseline.load())
        gauge = gauge_of(lanes)
        with announced(lanes, counted(options.jobs, "job")) as view:
            fitted = options.fitted_to(*(lane.harness for lane in lanes))
            spent = min(time.monotonic() - started, _SET_UP_SHARE * (options.seconds or 0))
            schedule = plan and plan(fitted, lanes)
            return run_locally(Campaign(fitted, lanes, store, view, keep, spent, schedule, gauge), options.jobs)

    from ..campaign.cluster.admission import Setup
    from ..campaign.cluster.joining import joined_cluster

    wanted = tuple((target.name, device) for target, device in devices.items())
    setup = Setup(choice, wanted, given.strict, limits, given.flags, options.frontends, baseline)
    started = time.monotonic()
    with joined_cluster(scheduler, setup, options.seconds, tell) as pool:
        lanes = pool.first_offer.result().lanes
        gauge = gauge_of(lanes)
        with announced(lanes, f"on {scheduler}") as view:
            fitted = options.fitted_to(*(lane.harness for lane in lanes))
            campaign = Campaign(fitted, lanes, store, view, seconds_spent=time.monotonic() - started, gauge=gauge)
            with on_stop_signal(campaign.stop):
                return campaign.run(pool, lambda: min(pool.capacity(), given.jobs or sys.maxsize))


def conclude(
    progress: "Progress", store: "Store", as_json: bool, fail_on_new: bool, closing: str = "", document: Any = None
) -> None:
    """`document` is printed in place of the JSON of the progress."""
    from ...corpus.cases.outcomes import Status
    from ...reports.campaign_summary import summary
    from ...reports.json_output import progress_json

    new_findings = _findings_among(store, progress.new_findings)
    regressions = _findings_among(store, progress.comparison.regressions.values() if progress.comparison else ())
    db = db_argument(store.path)
    click.echo(err=True)
    print_rich(summary(progress, new_findings, db, regressions), stderr=as_json)
    if closing:
        click.echo(f"\n{closing}", err=as_json)
    if as_json:
        print_json(progress_json(progress, new_findings) if document is None else document)
    news = [each for each in regressions if each.status is not Status.IGNORED] if progress.comparison else new_findings
    if fail_on_new and news:
        raise SystemExit(1)
    if fail_on_new and not progress.programs:
        raise MachineError("No program was finished in time, so nothing was tested. Give a longer budget.")


def _findings_among(store: "Store", ids: Collection[int]) -> list["Finding"]:
    from ...corpus.database.queries import Selection

    return list(store.selected(Selection(ids=",".join(map(str, ids))))) if ids else []
