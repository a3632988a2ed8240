"""Writes the catalogue, corpus/known/, and its page from a database whose findings have been read.

    python benchmarks/catalogue.py lpfuzz.db --releases 3.2.0 3.11.0
    python benchmarks/catalogue.py --explain [NUMBER...]

A finding that is marked confirmed becomes an entry, with its note as the cause. Those that are marked as its
duplicates add their signatures and targets. An entry keeps its number, and entries that the database lacks stay.
Every export is run, and one that does not show its bug is left out. `--explain` finds the cause and the impact of
entries again, by default of all, and prints what share it could explain.
"""

import argparse
import functools
import json
import lzma
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from catalogue_page import write_page

from lpfuzz.corpus.cases.documents import reproducer_to_json
from lpfuzz.corpus.cases.outcomes import Outcome, Recheck, Status
from lpfuzz.corpus.cases.reproducer import Reproducer
from lpfuzz.corpus.database.renaming import FORMERLY
from lpfuzz.corpus.database.store import Store
from lpfuzz.corpus.finding import Finding
from lpfuzz.corpus.known_bugs import catalogue
from lpfuzz.corpus.known_bugs.catalogue_lessons import catalogued_besides
from lpfuzz.fuzzer.commands.shared import open_store
from lpfuzz.fuzzer.compilers.compiler import Compiler
from lpfuzz.fuzzer.compilers.table import CompilerChoice, profile_of
from lpfuzz.fuzzer.processes.cpu_time import cpu_seconds_used
from lpfuzz.fuzzer.processes.scratch import using_scratch
from lpfuzz.fuzzer.triage.explaining import explained
from lpfuzz.fuzzer.triage.rechecking import harness_to_repeat, recheck
from lpfuzz.generators.graph.serialisation import Json
from lpfuzz.reports.export import export_finding

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "corpus" / "known"
# An unrolled kernel can be a megabyte of text, so it is stored compressed.
MAX_LISTING = 100_000


@functools.cache
def loaded(name: str, release: str | None = None) -> Compiler:
    return CompilerChoice(name, release).load()


def shows_its_bug(finding: Finding) -> bool:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        export_finding(finding, profile_of, Path(folder))
        script = subprocess.run([Path(folder, "run.sh")], env={**os.environ, "PATH": path}, capture_output=True)
    return script.returncode == 1


def entry_for(finding: Finding, store: Store, known: dict[int, Json]) -> Json:
    alike = [finding, *(each for each in store.findings() if each.triage.duplicate_of == finding.id)]
    query = "select signature from findings where id = ?"
    stored = (store.connection.execute(query, [same.id]).fetchone()[0] for same in alike)
    signatures = [signature.partition(FORMERLY)[0] for signature in stored]
    before = next((entry for entry in known.values() if {*signatures} & {*entry.get("signatures", ())}), {})
    case = finding.reproducer
    return {
        "number": before.get("number") or max(known, default=0) + 1,
        "kind": finding.kind,
        "title": finding.title,
        "cause": finding.triage.note,
        "signatures": list(dict.fromkeys([*before.get("signatures", ()), *signatures])),
        **{key: before[key] for key in ("covers", "former_signatures", "causes", "url") if key in before},
        "hits": dict(sum((Counter(each.hits) for each in alike), Counter())),
        "other_ops": sorted({op for each in alike for op in each.other_ops} - {*case.ops}),
        "found": finding.first_seen,
        "execution": case.execution,
        "releases": {**before.get("releases", {}), case.configuration.version: Recheck.SAME},
    }


def write(known: dict[int, Json]) -> None:
    index = {"format": catalogue.CATALOGUE_FORMAT, "entries": list(known.values())}
    (FOLDER / "index.json").write_text(json.dumps(index, indent=1) + "\n")
    catalogue.every_entry.cache_clear()
    catalogue.entries.cache_clear()
    write_page()


def save_case(entry: Json, case: Reproducer) -> None:
    entry["causes"] = list(dict.fromkeys([*entry.get("causes", ()), *filter(None, [case.identity])]))
    if len(case.listing) > MAX_LISTING:
        (FOLDER / f"{entry['number']}.s.xz").write_bytes(lzma.compress(case.listing.encode()))
        case = replace(case, listing="")
    (FOLDER / f"{entry['number']}.json").write_text(json.dumps(reproducer_to_json(case)) + "\n")


def take_in(database: Path, releases: list[str], known: dict[int, Json]) -> None:
    with open_store(database) as store:
        for finding in store.findings(status=Status.CONFIRMED):
            if not shows_its_bug(finding):
                print(f"Finding {finding.id} is left out: its export does not show it.", file=sys.stderr)
                continue
            entry = entry_for(finding, store, known)
            for release in (release for release in releases if release not in entry["releases"]):
                compiler = loaded(finding.reproducer.configuration.compiler, release)
                entry["releases"][release] = recheck(finding.reproducer, compiler).result
            known[entry["number"]] = entry
            save_case(entry, finding.reproducer)


@using_scratch()
def explain(numbers: list[int], known: dict[int, Json]) -> None:
    seconds = []
    for finding in map(catalogue.Catalogue().finding, numbers or catalogue.entries()):
        compiler = loaded(finding.reproducer.configuration.compiler)
        started, harness = cpu_seconds_used(), harness_to_repeat(finding.reproducer, compiler)
        case = explained(finding.reproducer, harness, catalogued_besides(finding))
        seconds.append(cpu_seconds_used() - started)
        print(f"{finding.id}: {seconds[-1]:.0f} s, {case.impact and case.impact.rank}, {case.cause}", flush=True)
        if finding.reproducer.identity in known[finding.id].get("causes", ()):
            known[finding.id]["causes"].remove(finding.reproducer.identity)
        save_case(known[finding.id], case)
    print(f"The median is {statistics.median(seconds):.1f} CPU-seconds, and the most {max(seconds):.0f}.")


def show_shares() -> None:
    cases = [finding.reproducer for finding in catalogue.Catalogue().findings()]
    failures = [case.cause for case in cases if case.outcome in (Outcome.CRASH, Outcome.ERROR)]
    wrong = [case.cause for case in cases if case.wrong]
    print(f"{len(cases)} entries:", dict(Counter(str(case.impact and case.impact.rank) for case in cases)))
    print(f"{sum(bool(each and each.reproducer) for each in failures)} of {len(failures)} failures have a reproducer.")
    stages, passes = (sum(bool(each and getattr(each, name)) for each in wrong) for name in ("stage", "pass_name"))
    print(f"Of {len(wrong)} wrong results, {stages} have a stage and {passes} a pass.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database", type=Path, nargs="?")
    parser.add_argument("--releases", nargs="*", default=[], help="older releases to try each entry on")
    parser.add_argument("--explain", nargs="*", type=int, metavar="NUMBER")
    given, known = parser.parse_args(), dict(catalogue.every_entry())
    if given.database:
        take_in(given.database, given.releases, known)
    if given.explain is not None:
        explain(given.explain, known)
    write(known)
    show_shares()


if __name__ == "__main__":
    main()
