"""What `--json` says of a finding's case. Scripts depend on its keys.

The database keeps it beside the case, which is slow to read. So a new key needs a migration that empties `summaries`.
"""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from ..generators.formats import to_f64
from ..generators.graph.serialisation import Json
from .cases.documents import tuning_to_json
from .cases.explanation import Cause
from .cases.reproducer import Reproducer
from .cases.witness import Witness, witness_of
from .signatures.diagnostics import diagnose


def summary_of(case: Reproducer) -> Json:
    configuration, witness = case.configuration, witness_of(case)
    return {
        "compiler": configuration.compiler,
        "version": configuration.version,
        "ops": case.ops,
        "source": case.source,
        "flags": case.recipe.flags,
        "experimental_flags": case.experimental_flags,
        "tuning": configuration.tuning and tuning_to_json(configuration.tuning),
        "log": case.log,
        "witness": witness and witness_json(witness),
        "execution": case.execution,
        "answers": [
            {
                "target": each.label,
                "execution": each.execution,
                "outcome": each.outcome,
                "value": None if each.value is None else json_numbers(each.value),
            }
            for each in case.answers
        ],
        "frontend": configuration.frontend,
        "python": case.python or None,
        "blame": case.blame and {"op": case.blame.op, "lines": case.blame.lines},
        "pass": diagnose(case.outcome, case.log).pass_name or None,
        "impact": case.impact and case.impact.rank,
        "effect": case.impact and case.impact.effect,
        "cause": case.cause and _cause_json(case.cause),
        "affects": list(map(asdict, case.probes)),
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


def json_numbers(values: np.ndarray | float) -> Any:
    """A number, or nested lists of them. JSON has no NaN or infinity, so these are strings."""

    def convert(each: Any) -> Any:
        if isinstance(each, list):
            return [convert(inner) for inner in each]
        return each if math.isfinite(each) else str(each)

    return convert(to_f64(np.asarray(values)).tolist())
