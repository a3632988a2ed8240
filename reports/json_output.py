"""The documents that `--json` prints. Scripts depend on their keys."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from ..corpus.database.queries import Row
from ..corpus.database.store import Store
from ..corpus.database.summaries import summaries_of
from ..corpus.finding import Finding
from ..corpus.summary import summary_of
from ..corpus.tally import Progress, Stage, TargetProgress
from ..generators.graph.serialisation import Json


def progress_json(progress: Progress, new_findings: Sequence[Finding]) -> Json:
    return {
        "seed": progress.seed,
        "programs": progress.programs,
        "seconds": round(progress.seconds, 2),
        "findings": progress.findings,
        "new_findings": len(progress.new_findings),
        "known": sum(finding.known_as is not None for finding in new_findings),
        "regressions": progress.comparison and sorted(progress.comparison.regressions.values()),
        "coverage": progress.coverage and asdict(progress.coverage),
        "aimed": list(map(asdict, progress.aimed)),
        "pending": progress.pending,
        "faults": progress.faults,
        "cpu_seconds": {stage.value: round(progress.cpu_seconds[stage], 2) for stage in Stage},
        "targets": {name: _target_json(target) for name, target in progress.targets.items()},
    }


def _target_json(target: TargetProgress) -> Json:
    tally = target.tally
    emulator = {"emulator": {"compared": tally.compared, "differing": tally.unlike_emulator}}
    return target.to_json() | {"ops": tally.ops, "shared": tally.shared} | (emulator if tally.compared else {})


def finding_json(finding: Finding) -> Json:
    return _without_case(finding, finding.other_ops) | summary_of(finding.reproducer)


def listed_json(store: Store, rows: Sequence[Row]) -> Iterator[str]:
    """As `finding_json`, but as text and one at a time."""
    summaries = summaries_of(store.connection, [row.id for row in rows])
    for row, summary in zip(rows, summaries, strict=True):
        head = json.dumps(_without_case(row, store.other_ops(row.signature, row.ops)))
        yield f"{head.removesuffix('}')}, {summary.removeprefix('{')}"


def _without_case(finding: Finding | Row, other_ops: Sequence[str]) -> Json:
    return {
        "id": finding.id,
        "kind": finding.kind,
        "title": finding.title,
        "targets": list(finding.hits),
        "hits": sum(finding.hits.values()),
        "other_ops": other_ops,
        "known": finding.known_as,
        **{key: each or None for key, each in vars(finding.triage).items()},
        "first_bad": finding.first_bad,
        "first_fixed": finding.first_fixed,
        "reduced": finding.is_reduced,
        "flaky": finding.is_flaky,
        "first_seen": finding.first_seen,
        "last_seen": finding.last_seen,
    }
