"""How long the dashboard's pages and `lpfuzz findings` take with a large database.

The goals are 300 ms for a page, and 2 CPU-seconds and 200 MB for the list.

    python benchmarks/dashboard.py [--like lpfuzz.db] [--chromium chromium]

The findings and cases are copies of a real campaign's, so documents have their true size, and the database takes
about a gigabyte in the temporary folder. Without --like, a campaign of a minute makes the model.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from lpfuzz.corpus.cases.outcomes import Status
from lpfuzz.corpus.database.store import Store
from lpfuzz.generators.configuration.targets import TARGETS
from lpfuzz.generators.formats import FLOATS
from lpfuzz.generators.graph.ops import OPS

LPFUZZ = Path(sys.executable).with_name("lpfuzz")
GOAL_MILLISECONDS, GOAL_SECONDS, GOAL_MEGABYTES = 300, 2, 200
CAMPAIGNS = 20
WEEK = 7 * 24 * 3600
PAGES = (
    "/",
    "/?page=100",
    "/?sort=hits",
    "/?q=cpu",
    "/?q=failed+to+legalize&sort=last-seen",
    "/?kind=mismatch&status=open&target=gfx942&type=f32&op=truncf&release=3.14.0",
    "/campaigns",
    "/?q=fp8",
    "/grid/llvm-cpu",
    "/grid/gfx942",
)


def inflate(model: Path, path: Path, findings: int, cases: int) -> int:
    """Returns how many findings the model has. The copies take turns, so the first ones are one of each."""
    chance = random.Random(0)
    with Store(path, create=True), closing(sqlite3.connect(path)) as db, db:
        db.execute("attach ? as model", [str(model)])
        models = [each for (each,) in db.execute("select id from model.findings")]
        if not models:
            sys.exit(f"{model} has no findings to copy.")
        for campaign in range(1, CAMPAIGNS + 1):
            add_campaign(db, campaign)
        for number, like in zip(range(1, findings + 1), itertools.cycle(models)):
            values = {"id": number, "like": like, "status": chance.choice(list(Status))}
            db.execute(
                f"""insert into findings (id, signature, kind, title, ops, types, version, status, reduced, flaky,
                    reduction_seconds, campaign_id, first_seen, last_seen, impact, harm, place)
                select :id, signature || :id, kind, title || ' ' || :id, ops, types, version, :status, reduced, flaky,
                    0, 1 + :id % {CAMPAIGNS}, first_seen, last_seen, impact, harm, place
                from model.findings where id = :like""",
                values,
            )
            db.execute(
                """insert into cases (role, finding_id, campaign_id, target, outcome, document)
                select role, :id, 1, target, outcome, document from model.cases where finding_id = :like""",
                values,
            )
            for target in {"llvm-cpu", *chance.sample(list(TARGETS), 3)}:
                db.execute("insert into hits values (?, ?, ?, 1)", [number, target, chance.randint(1, 500)])
        # A finding keeps two cases, so the others can only be waiting for triage.
        db.executemany(
            f"""insert into cases (role, campaign_id, target, outcome, document)
            select 'pending', {CAMPAIGNS}, target, outcome, document from model.cases
            where finding_id = ? and role = 'reduced'""",
            ([each] for each in itertools.islice(itertools.cycle(models), max(0, cases - 2 * findings))),
        )
    return len(models)


def add_campaign(db: sqlite3.Connection, campaign: int) -> None:
    """Each has tried every op in every type on every target. The last ran for a week."""
    seconds = WEEK if campaign == CAMPAIGNS else 3600
    db.execute(
        "insert into campaigns"
        " select ?1, started, seed, version, options, ?2, ?3, ended, ?1 from model.campaigns limit 1",
        [campaign, seconds, 3 * seconds],
    )
    samples = ((campaign, each, 3 * each, int(each**0.4), 0) for each in range(15, seconds, 15))
    db.executemany("insert into samples values (?, ?, ?, ?, ?)", samples)
    counts = db.execute("select * from model.tallies").fetchone()[2:]
    for target in TARGETS:
        db.execute(f"insert into tallies values (?, ?{', ?' * len(counts)})", [campaign, target, *counts])
        cells = ((campaign, target, op, each.name) for op in OPS for each in FLOATS)
        db.executemany("insert into coverage values (?, ?, ?, ?, 'passing', 10)", cells)


@contextmanager
def serving(database: Path) -> Iterator[str]:
    command = [LPFUZZ, "dashboard", "--db", database, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            yield json.loads("".join(itertools.islice(server.stdout, 3)))["url"].rstrip("/")
        finally:
            server.terminate()


def fetched(url: str) -> float:
    start = time.perf_counter()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        response.read()
    return 1000 * (time.perf_counter() - start)


@contextmanager
def browsing(chromium: str) -> Iterator[Callable[[str], float]]:
    """Times a page from the start of navigation to the end of its load event."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which(chromium) or chromium).new_page()
        # A browser that has just started is busy with itself.
        page.wait_for_timeout(20_000)

        def loaded(url: str) -> float:
            page.goto(url)
            return page.evaluate("performance.getEntriesByType('navigation')[0].duration")

        yield loaded


def report(title: str, timer: Callable[[str], float], base: str, paths: list[str], repeats: int) -> bool:
    print(f"\n{title}, in ms\nmedian  slowest")
    medians = []
    for path in paths:
        times = [timer(base + path) for _ in range(repeats)]
        medians.append(statistics.median(times))
        print(f"{medians[-1]:6.0f}  {max(times):7.0f}  {path}")
    is_met = max(medians) < GOAL_MILLISECONDS
    print(f"The goal of {GOAL_MILLISECONDS} ms is {'met' if is_met else 'missed'}.")
    return is_met


def report_listing(database: Path) -> bool:
    """The copies lack the summaries that a campaign stores, so the first run makes them, as after an upgrade."""
    print("\nCPU-seconds    MB")
    costs = []
    for label, options in (("--json, the first time", ["--json"]), ("--json", ["--json"]), ("", [])):
        process = subprocess.Popen([LPFUZZ, "findings", "--db", database, *options], stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        costs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
        print("{:11.1f}  {:4.0f}  findings".format(*costs[-1]), label)
    return all(seconds <= GOAL_SECONDS and size <= GOAL_MEGABYTES for seconds, size in costs[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--like", type=Path, help="the database whose findings are copied")
    parser.add_argument("--chromium", help="also time the pages in this browser")
    parser.add_argument("--findings", type=int, default=10_600)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=7)
    given = parser.parse_args()
    if given.like and not given.like.is_file():
        parser.error(f"there is no database at {given.like}")

    with tempfile.TemporaryDirectory() as name:
        model, large = given.like or Path(name, "model.db"), Path(name, "large.db")
        if not given.like:
            subprocess.run([LPFUZZ, "--minutes=1", "--seed=1", "--db", model], stdout=subprocess.DEVNULL, check=True)
        distinct = min(inflate(model, large, given.findings, given.cases), given.findings)
        print(f"{given.findings:,} findings, {given.cases:,} cases, {large.stat().st_size / 2**20:,.0f} MiB")
        with serving(large) as base:
            ranked = sorted((f"/findings/{each + 1}" for each in range(distinct)), key=lambda e: fetched(base + e))
            print(f"Of {distinct} distinct findings, the page of the median one and of the two slowest are timed.")
            paths = [*PAGES, ranked[len(ranked) // 2], *ranked[-2:]]
            is_met = report("Request to last byte", fetched, base, paths, given.repeats)
            is_met &= report_listing(large)
            if given.chromium:
                with browsing(given.chromium) as loaded:
                    is_met &= report("Loaded in Chromium", loaded, base, paths, given.repeats)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
