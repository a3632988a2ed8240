"""How long a sweep takes from an empty database, and whether it finds each entry that has one elementwise op.

python benchmarks/sweep.py llvm-cpu gfx942
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from campaign import run_lpfuzz

from lpfuzz.corpus.database.store import Store
from lpfuzz.corpus.finding import Finding
from lpfuzz.corpus.known_bugs.catalogue import Catalogue, entries_of


def has_one_elementwise_op(entry: Finding) -> bool:
    program = entry.reproducer.case.program
    return len(program.op_names) == 1 and all(node.op.is_elementwise for node in program.nodes)


def main() -> None:
    entries = map(Catalogue().finding, entries_of("iree"))
    missing = {entry.id: entry for entry in entries if has_one_elementwise_op(entry)}
    wanted = len(missing)
    for target in sys.argv[1:]:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            cells, seconds = run_lpfuzz(["sweep", f"--target={target}"], Path(folder))
            with Store(Path(folder, "lpfuzz.db")) as store:
                found = [finding.known_as for finding in store.findings()]
        outcomes = ", ".join(f"{count} {name}" for name, count in Counter(c["outcome"] for c in cells).most_common())
        print(
            f"{target}: {time.monotonic() - started:.0f} s, {seconds:.0f} CPU-seconds, {len(cells)} cells ({outcomes})"
        )
        print(f"  {len(found)} findings, of which the catalogue lacks {found.count(None)}", flush=True)
        missing = {number: entry for number, entry in missing.items() if number not in found}
    print(f"{wanted - len(missing)} of the {wanted} entries with one elementwise op were found. These were not:")
    for number, entry in sorted(missing.items()):
        print(f"  {number}", entry.reproducer.configuration.label, *entry.reproducer.configuration.flags, entry.title)


if __name__ == "__main__":
    main()
