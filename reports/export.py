"""Writes a finding as a folder that is ready to file."""

import json
import re
import shlex
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..corpus.cases.documents import reproducer_to_json
from ..corpus.cases.outcomes import Execution, Outcome
from ..corpus.cases.reproducer import (
    ORDINARY_FILE,
    PASS_FILE,
    SCRIPT_FILE,
    SOURCE_STEM,
    TUNING_FILE,
    Reproducer,
    Runner,
    file_arguments,
)
from ..corpus.cases.witness import witness_of
from ..corpus.finding import Finding
from ..corpus.profile import Profile, Profiles
from ..corpus.signatures.diagnostics import OUT_OF_MEMORY, diagnose
from ..oracles.expectation import Expectation
from .facts import affected_rows, answer_rows, blame_text, cause_listings
from .logs import excerpt
from .numbers import inline_inputs, witness_rows

# What an earlier export of the finding may have left, which would mislead beside a smaller case.
_OPTIONAL_FILE = re.compile(
    r"(input|expected|actual|allowed)_\d+\.(bin|txt)|kernels\.s|repro\.py|(tuning|pass|ordinary)\.mlir"
)

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(quote=shlex.quote, command=shlex.join, excerpt=excerpt, literal=repr)


def export_finding(finding: Finding, profiles: Profiles, folder: Path) -> None:
    files = export_files(finding, profiles)
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.iterdir():
        if _OPTIONAL_FILE.fullmatch(stale.name) and stale.name not in files:
            stale.unlink()
    for name, content in files.items():
        write_file(folder / name, content)
    (folder / "run.sh").chmod(0o755)


def write_file(path: Path, content: bytes) -> None:
    """An error of the write itself, such as a full disk, would not name the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.write_bytes(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def export_files(finding: Finding, profiles: Profiles) -> dict[str, bytes]:
    reproducer = finding.reproducer
    profile = profiles(reproducer.configuration)
    source_file = SOURCE_STEM + reproducer.suffix
    witness = witness_of(reproducer)
    rows = witness_rows(witness) if witness else []
    context = {
        "finding": finding,
        "case": reproducer,
        "source_file": source_file,
        "tuning_file": TUNING_FILE,
        "runners": _runners(reproducer),
        "files": file_arguments(reproducer.inputs, len(reproducer.results)),
        "answer_rows": answer_rows(reproducer),
        "affected_rows": affected_rows(reproducer)
        + [("Other ops", ", ".join(finding.other_ops))] * bool(finding.other_ops),
        "blame": blame_text(reproducer),
        "marker": diagnose(reproducer.outcome, reproducer.log).marker,
        "out_of_memory": OUT_OF_MEMORY,
        "witness": witness,
        "witness_rows": witness_rows(witness, reproducer.inputs) if witness else [],
        "inline": inline_inputs(reproducer.inputs),
        "listings": cause_listings(reproducer),
        "pass_file": PASS_FILE,
        "ordinary_file": ORDINARY_FILE,
        "freedoms": profile.contract(reproducer.configuration).freedoms,
        "python_module": profile.python_module,
    }
    # A script holds its own inputs and checks.
    is_script = bool(reproducer.recipe.driver)
    templates = {SCRIPT_FILE: SCRIPT_FILE, "run.sh": "run-script.sh"} if is_script else {"run.sh": "run.sh"}
    templates["report.md"] = "report.md"
    texts = {name: _TEMPLATES.get_template(f"{each}.jinja").render(context) for name, each in templates.items()}
    texts |= {"kernels.s": reproducer.listing} if reproducer.listing else {}
    texts |= {TUNING_FILE: tuning.text} if (tuning := reproducer.configuration.tuning) else {}
    texts |= {PASS_FILE: cause.reproducer} if (cause := reproducer.cause) and cause.reproducer else {}
    texts |= {ORDINARY_FILE: impact.source} if (impact := reproducer.impact) and impact.source else {}
    texts["log.txt"] = reproducer.compile_log + (
        reproducer.log or "".join(f"{label}: {text}\n" for label, text in rows)
    )
    texts["case.json"] = json.dumps(reproducer_to_json(reproducer), indent=1) + "\n"
    return ({} if is_script else _data_files(reproducer, profile)) | {
        name: text.encode() for name, text in texts.items()
    }


def _data_files(reproducer: Reproducer, profile: Profile) -> dict[str, bytes]:
    data = {SOURCE_STEM + reproducer.suffix: reproducer.binary or reproducer.source.encode()}
    for position, array in enumerate(reproducer.inputs if profile.runs_programs else ()):
        data[f"input_{position}.bin"] = array.tobytes()
    for position, result in enumerate(reproducer.results):
        data[f"expected_{position}.bin"] = result.reference.tobytes()
        data[f"allowed_{position}.txt"] = _allowed_patterns(result.expected).encode()
        if result.actual is not None:
            data[f"actual_{position}.bin"] = result.actual.tobytes()
    return data | ({SCRIPT_FILE: reproducer.python.encode()} if reproducer.python else {})


def _runners(reproducer: Reproducer) -> list[Runner]:
    """Hardware seldom shows a stray access or a race, so a fault that an emulator saw is best shown by it."""
    runners = list(reproducer.recipe.runners)
    if reproducer.outcome is Outcome.RUNTIME and reproducer.execution is Execution.EMULATED:
        runners.sort(key=lambda each: not each.is_emulated)
    return runners


def _allowed_patterns(expected: Expectation) -> str:
    return "".join(" ".join(f"{low} {high}" for low, high in ranges) + "\n" for ranges in expected.bit_ranges())
