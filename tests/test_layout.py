import ast
import graphlib
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lpfuzz.fuzzer.compilers.table import COMPILERS, compiler_named

ROOT = Path(__file__).parents[1]
LAYERS = ["generators", "oracles", "corpus", "reports", "fuzzer"]


def imports_of(layer):
    """The first part of every imported name, with lpfuzz's own resolved to their folder."""
    for path in (ROOT / layer).rglob("*.py"):
        package = path.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else ()
                yield (*base, *(node.module or node.names[0].name).split("."))[0]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_before_it(layer):
    forbidden = {"lpfuzz", *LAYERS[LAYERS.index(layer) + 1 :]}
    assert not forbidden & set(imports_of(layer))


@pytest.mark.parametrize("layer", LAYERS[:2])
def test_pure_folders_start_no_process(layer):
    assert not {"subprocess", "multiprocessing", "concurrent", "os"} & set(imports_of(layer))


STAGES = {
    "fuzzer": [
        *("processes", "emulator", "devices", "compilers", "execution", "reduction", "triage", "campaign"),
        *("checking", "bundles", "commands", "cli"),
    ],
    "corpus": [
        *("profile", "cases", "code_map", "kept", "tally", "finding", "signatures", "known_bugs", "naming"),
        *("summary", "database"),
    ],
}
# A released name stays importable from where it was.
FORWARDING = {"fuzzer.devices.flydsl_host"}


def own_imports():
    """For each module, lpfuzz's modules that it imports anywhere but under TYPE_CHECKING."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for layer in LAYERS
        for path in (ROOT / layer).rglob("*.py")
    }

    def imported(node, package):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = ".".join([*package[: len(package) - node.level + 1], *filter(None, [node.module])])
            yield from {base, *(f"{base}.{alias.name}" for alias in node.names)} & paths.keys()
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            for child in ast.iter_child_nodes(node):
                yield from imported(child, package)

    return {name: set(imported(ast.parse(path.read_text()), name.split(".")[:-1])) for name, path in paths.items()}


def test_no_modules_import_each_other_in_a_circle():
    assert list(graphlib.TopologicalSorter(own_imports()).static_order())


@pytest.mark.parametrize("layer", STAGES)
def test_a_stage_imports_only_from_those_before_it(layer):
    def rank(module):
        folder, stage, *_ = module.split(".")
        return STAGES[layer].index(stage) if folder == layer and stage != "__init__" else -1

    backwards = {
        (module, imported)
        for module, imports in own_imports().items()
        for imported in imports
        if 0 <= rank(module) < rank(imported) and module not in FORWARDING
    }
    assert not backwards


def test_no_code_outside_a_compilers_folder_names_it():
    """Only the table does, and the default of a configuration."""
    names = {row.name for row in COMPILERS} - {"command"}
    for path in (
        path for layer in LAYERS for path in (ROOT / layer).rglob("*.py") if "compilers" not in path.parent.parts[-2:]
    ):
        compared = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Compare))
        assert not [text for text in map(ast.unparse, compared) if any(repr(name) in text for name in names)], path


def test_no_test_file_imports_another():
    for path in (ROOT / "tests").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) (tests\.)?test_", path.read_text(), re.M), path


def test_a_campaign_and_a_bundle_need_no_mlir_bindings():
    code = "import sys, lpfuzz.fuzzer.campaign.launch, lpfuzz.fuzzer.bundles.running; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "iree.compiler" not in loaded


def test_every_language_can_travel_to_a_worker():
    languages = [language for row in COMPILERS for language in compiler_named(row.name).profile.languages]
    assert pickle.loads(pickle.dumps(languages)) == languages


def test_help_loads_nothing_heavy():
    code = "import sys, lpfuzz.fuzzer.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "rich", "sqlite_utils", "iree", "hypothesis"} & set(loaded)
