"""What triage found out about a case, as rows and phrases."""

from ..corpus.cases.explanation import RANK_MEANINGS
from ..corpus.cases.reproducer import Reproducer
from ..corpus.signatures.diagnostics import diagnose
from .numbers import with_bits


def answer_rows(reproducer: Reproducer) -> list[tuple[str, str, str, str]]:
    """For each target: its name, how it was run, the outcome, and its value at the witness element."""
    return [
        (each.label, each.execution, each.outcome, "" if each.value is None else with_bits(each.value))
        for each in reproducer.answers
    ]


def explanation_rows(case: Reproducer) -> list[tuple[str, str]]:
    impact, cause = case.impact, case.cause
    rows = [("Impact", f"{impact.rank}: {RANK_MEANINGS[impact.rank]}"), ("Effect", impact.effect)] if impact else []
    return rows + ([("Cause", str(cause)), ("Evidence", cause.evidence)] if cause else [])


def cause_listings(case: Reproducer) -> list[tuple[str, str, str]]:
    """Each has a heading, a language and its text."""
    if (cause := case.cause) is None:
        return []
    listings = [
        ("What the pass takes out", "mlir", cause.before),
        ("What it puts in", "mlir", cause.after),
        ("The instructions that compute the wrong element and store it", "asm", cause.instructions),
    ]
    return [listing for listing in listings if listing[2]]


def affected_rows(reproducer: Reproducer) -> list[tuple[str, str]]:
    """Which types, flags and tuning matter, as a label and a list."""
    labels = {
        ("type", "same"): "Fails in",
        ("type", "passes"): "Passes in",
        ("type", "different"): "Fails in another way in",
        ("without flag", "same"): "Also fails without",
        ("without flag", "passes"): "Passes without",
        ("without flag", "different"): "Fails in another way without",
    }
    # The case's own type alone would read as the only one that fails.
    is_typed = sum(probe.aspect == "type" for probe in reproducer.probes) > 1
    probes = [probe for probe in reproducer.probes if is_typed or probe.aspect != "type"]
    rows = ((label, [e.name for e in probes if (e.aspect, e.result) == key]) for key, label in labels.items())
    # Only a case that was reduced has probes. Any other may have flags that it does not need.
    warning = "Needs the experimental" if reproducer.probes else "Compiled with the experimental"
    tuning = reproducer.configuration.tuning
    needs = ((warning, reproducer.experimental_flags), ("Tuning", [tuning.summary] if tuning else []))
    return [(label, ", ".join(names)) for label, names in (*rows, *needs) if names]


def blame_text(reproducer: Reproducer) -> str:
    """The op, and for a failure to compile the pass."""
    blame, parts = reproducer.blame, []
    if blame and blame.is_certain:
        where = f" (line {blame.lines[-1] if reproducer.python else blame.lines[0]})" if blame.lines else ""
        parts.append(f"{blame.op}{where}")
    if failed := diagnose(reproducer.outcome, reproducer.log).pass_name:
        parts.append(f"the pass {failed}")
    return ", in ".join(parts)
