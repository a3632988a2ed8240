"""Runs a whole bundle, and stores what it finds."""

import threading
import time
import traceback
from concurrent.futures import FIRST_COMPLETED, wait
from pathlib import Path

from ...corpus.database.store import Store
from ...corpus.finding import Fault
from ...corpus.tally import Progress, TargetProgress
from ...generators.errors import MachineError, UserError
from ..campaign.coordinator import Observer
from ..compilers.table import compiler_named
from ..devices.device import NoDevice
from ..execution.canary import canary_case, require_working
from ..execution.harness import Harness, Pack
from ..processes.pool import local_workers
from .archive import Section
from .replay import RecordedHarness, ReplayUnit

_TICK_SECONDS = 0.25


def harnesses_for(sections: list[Section], device: str) -> list[Harness]:
    harnesses: list[Harness] = []
    for section in sections:
        configuration, kind = section.configuration, compiler_named(section.configuration.compiler)
        kind.check_request([each.configuration.target for each in sections], device)
        compiler = kind.recorded(configuration.version, section.build, section.compile_command)
        if isinstance(chosen := compiler.device(configuration, device), NoDevice):
            raise MachineError(f"This machine cannot run the bundle's {configuration.label} code: {chosen.reason}.")
        # Each set of flags has a section, and a GPU takes a second to start.
        if all(each.configuration.label != configuration.label for each in harnesses):
            canary = Pack([canary_case(configuration)], section.canary)
            require_working(RecordedHarness(configuration, compiler, chosen, pack=canary))
        harnesses.append(Harness(configuration, compiler, chosen))
    return harnesses


def run_bundle(
    path: Path, seed: int, sections: list[tuple[Section, Harness]], jobs: int, store: Store, observer: Observer
) -> Progress:
    targets = {h.configuration.target.name: TargetProgress(h.device.name) for _, h in sections if h.device}
    progress, started = Progress(seed, targets), time.monotonic()
    campaign_id = store.start_campaign(
        seed, sections[0][0].configuration.version if sections else "", {"targets": list(targets), "bundle": path.name}
    )
    stop = threading.Event()
    with local_workers(jobs, stop.set) as pool:
        units = (
            ReplayUnit(path, section, number, harness) for section, harness in sections for number in section.packs
        )
        running = {pool.submit(unit): unit for unit in units}
        while running and not stop.is_set():
            known = len(progress.new_findings)
            done = wait(running, _TICK_SECONDS, FIRST_COMPLETED).done
            with store.transaction():
                for future in done:
                    unit = running.pop(future)
                    try:
                        report = future.result()
                    except (MachineError, UserError, OSError):
                        raise
                    except Exception:
                        progress.faults += 1
                        store.add_fault(campaign_id, Fault(traceback.format_exc(), f"{path.name}, pack {unit.number}"))
                        continue
                    targets[unit.section.configuration.target.name].tally.add(report.tally)
                    added = (
                        found.file_in(store, campaign_id, found.discovery.reproducer)
                        for found in report.triaged
                        if found.discovery
                    )
                    progress.new_findings += filter(None, added)
                progress.seconds, progress.findings = time.monotonic() - started, store.count_findings()
                store.save_progress(campaign_id, progress, ended=not running or stop.is_set())
            for finding_id in progress.new_findings[known:]:
                observer.found(store.finding(finding_id))
            observer.update(progress)
    return progress
