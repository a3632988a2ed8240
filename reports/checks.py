"""What `check` and `reduce` print."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from ..corpus.cases.checked import Checked
from ..corpus.cases.outcomes import KINDS
from ..corpus.cases.reproducer import Reproducer
from ..corpus.cases.witness import witness_of
from ..corpus.summary import witness_json
from ..generators.graph.serialisation import Json
from ..oracles.expectation import Coverage
from .default_database import db_argument
from .dispatches import dispatch_json, dispatch_report, dispatches_text, outcome_text
from .logs import excerpt
from .numbers import counted, witness_rows

_SHOWN_COLUMNS = 160
_SHOWN_LINES = 40


def check_json(checked: Checked) -> Json:
    steps = checked.steps
    return {
        "target": checked.target,
        "outcome": checked.outcome,
        "title": checked.title or None,
        "log": checked.log,
        "witness": checked.witness and witness_json(checked.witness),
        "notes": list(map(asdict, checked.notes)),
        "finding": checked.finding_id,
        "execution": checked.execution,
        **_coverage_json(checked.coverage),
        "steps": steps and {"values": steps.values, **_coverage_json(steps.coverage)},
        "compared_with": checked.compared_with or None,
        "dispatches": list(map(dispatch_json, checked.dispatches)),
    }


def _coverage_json(coverage: Coverage) -> Json:
    return {"elements": coverage.elements, "elements_checked": coverage.checked, "elements_pinned": coverage.pinned}


def coverage_text(coverage: Coverage) -> str:
    shares = f"{coverage.checked / coverage.elements:.1%} checked, {coverage.pinned / coverage.elements:.1%} pinned"
    return f"{counted(coverage.elements, 'element')}, {shares}"


def check_report(answers: Sequence[Checked], lines: Sequence[str], origins: Mapping[int, str], db: Path) -> Group:
    parts: list[RenderableType] = []
    for checked in answers:
        parts += dispatch_report(checked.target, checked.dispatches)
        parts.append(Text("\n").join(_answer(checked, lines, origins)))
    numbers = (each.finding_id for checked in answers for each in (checked, *checked.dispatches))
    if ids := list(dict.fromkeys(map(str, filter(None, numbers)))):
        where = db_argument(db)
        parts.append(Text(f"Next:\n  lpfuzz show {ids[0]}{where}\n  lpfuzz export {' '.join(ids)} -o findings{where}"))
    return Group(*[spaced for part in parts for spaced in (part, "")][:-1])


def _answer(checked: Checked, lines: Sequence[str], origins: Mapping[int, str]) -> Iterator[Text]:
    coverage, details = checked.coverage, [str(checked.execution)]
    if len(checked.dispatches) > 1:
        details.append(dispatches_text(checked.dispatches))
    # A model's own results are not judged. Its dispatches' are.
    if coverage.elements and (coverage.checked or not checked.dispatches[1:]) and checked.outcome not in KINDS:
        details.append(coverage_text(coverage))
    yield Text.assemble(f"{checked.target}: ", outcome_text(checked.outcome), f" ({'; '.join(details)})")
    if checked.title:
        yield Text(f"  Finding {checked.finding_id}: {checked.title}")
    rows = [f"{label}: {text}" for label, text in witness_rows(checked.witness)] if checked.witness else []
    yield from (Text(f"  {each}") for each in (*rows, *excerpt(checked.log).splitlines()))
    for note in checked.notes:
        if note.line is None or not 0 < note.line <= len(lines):
            yield Text(f"  {note.text}")
            continue
        origin = f" ({origins[note.line]})" if note.line in origins else ""
        yield Text(f"  Line {note.line}{origin}: {note.text}")
        yield Text(f"    {lines[note.line - 1].strip()[:_SHOWN_COLUMNS]}", "cyan")


def reduction_json(best: Reproducer, output: Path, input_files: Sequence[Path], is_interrupted: bool) -> Json:
    witness = witness_of(best)
    return {
        "output": str(output),
        "inputs": list(map(str, input_files)),
        "target": best.configuration.target.name,
        "outcome": best.outcome,
        "ops": best.ops,
        "flags": best.recipe.flags,
        "log": best.log,
        "witness": witness and witness_json(witness),
        "interrupted": is_interrupted,
    }


def reduction_report(best: Reproducer, output: Path, commands: Sequence[str], is_interrupted: bool) -> Text:
    lines, witness = best.source.strip().splitlines(), witness_of(best)
    source = "\n".join(each[: 2 * _SHOWN_COLUMNS] for each in lines) if len(lines) <= _SHOWN_LINES else ""
    rows = "\n".join(f"{label}: {text}" for label, text in witness_rows(witness)) if witness else excerpt(best.log)
    ending = "Interrupted. The best result so far is in" if is_interrupted else "Wrote"
    closing = f"{ending} {output}. In its folder, this gives `{best.outcome}`:" + "".join(f"\n  {e}" for e in commands)
    return Text("\n\n").join(each for each in (Text(source, "cyan"), Text(rows), Text(closing)) if each)
