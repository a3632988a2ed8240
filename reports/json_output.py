"""The documents that `--json` prints. Scripts depend on their keys."""

import math
from collections.abc import Sequence
from dataclasses import asdict

from ..corpus.cases.documents import tuning_to_json
from ..corpus.cases.explanation import Cause
from ..corpus.cases.witness import Witness, witness_of
from ..corpus.finding import Finding
from ..corpus.signatures.diagnostics import diagnose
from ..corpus.tally import Progress, Stage, TargetProgress
from ..generators.graph.serialisation import Json
from .facts import experimental_flags
from .numbers import json_numbers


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
    reproducer = finding.reproducer
    witness = witness_of(reproducer)
    return {
        "id": finding.id,
        "kind": finding.kind,
        "title": finding.title,
        "compiler": reproducer.configuration.compiler,
        "version": reproducer.configuration.version,
        "targets": list(finding.hits),
        "hits": sum(finding.hits.values()),
        "ops": reproducer.ops,
        "source": reproducer.source,
        "flags": reproducer.recipe.flags,
        "experimental_flags": experimental_flags(reproducer),
        "tuning": reproducer.configuration.tuning and tuning_to_json(reproducer.configuration.tuning),
        "log": reproducer.log,
        "witness": witness and witness_json(witness),
        "execution": reproducer.execution,
        "answers": [
            {
                "target": each.label,
                "execution": each.execution,
                "outcome": each.outcome,
                "value": None if each.value is None else json_numbers(each.value),
            }
            for each in reproducer.answers
        ],
        "frontend": reproducer.configuration.frontend,
        "python": reproducer.python or None,
        "blame": reproducer.blame and {"op": reproducer.blame.op, "lines": reproducer.blame.lines},
        "pass": diagnose(reproducer.outcome, reproducer.log).pass_name or None,
        "impact": finding.rank,
        "effect": reproducer.impact and reproducer.impact.effect,
        "cause": reproducer.cause and _cause_json(reproducer.cause),
        "other_ops": finding.other_ops,
        "known": finding.known_as,
        "affects": list(map(asdict, reproducer.probes)),
        **{key: each or None for key, each in asdict(finding.triage).items()},
        "first_bad": finding.first_bad,
        "first_fixed": finding.first_fixed,
        "reduced": finding.is_reduced,
        "flaky": finding.is_flaky,
        "first_seen": finding.first_seen,
        "last_seen": finding.last_seen,
    }


def _cause_json(cause: Cause) -> Json:
    shown = {name: getattr(cause, name) or None for name in ("reproducer", "before", "after", "instructions")}
    return {"stage": cause.stage, "pass": cause.pass_name, "evidence": cause.evidence, **shown}


def witness_json(witness: Witness) -> Json:
    ranges = witness.ranges or [(math.nan, math.nan)]
    return {
        "inputs": [json_numbers(each) for each in witness.inputs],
        "actual": json_numbers(witness.actual),
        "reference": json_numbers(witness.reference),
        "low": json_numbers(ranges[0][0]),
        "high": json_numbers(ranges[-1][1]),
        "ranges": [[json_numbers(low), json_numbers(high)] for low, high in witness.ranges],
        "allows_nan": witness.allows_nan,
    }
