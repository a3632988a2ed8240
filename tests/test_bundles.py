"""Bundles. The emulator stands where the GPU would."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.command_line import lpfuzz

from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler
from lpfuzz.generators.graph.serialisation import array_from_json, array_to_json

MANIFEST = "lpfuzz-bundle.json"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    options = ["--target", "gfx942", "--dtypes", "f32,f16", "--ops", "arithmetic", "--cases", 8, "--seed", 1]
    options += ["--frontend", "linalg", "--size", "small", "--jobs", 1, "--no-explain"]
    result = lpfuzz("bundle", "-o", folder / "a.bundle", *options, "--no-known", "--db", folder / "db", "--json")
    return folder / "a.bundle", json.loads(result.stdout)


def run_bundle(path, tmp_path):
    return lpfuzz("run-bundle", path, "--device", "emulator", "--db", tmp_path / "db", "--json")


def rewritten(path, tmp_path, name, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "changed", "w") as new:
        for each in old.namelist():
            document = json.loads(old.read(each)) if each == name else None
            new.writestr(each, json.dumps(change(document) or document) if document else old.read(each))
    return tmp_path / "changed"


def test_a_bundle_holds_only_json_and_modules(bundle):
    assert {Path(name).suffix for name in zipfile.ZipFile(bundle[0]).namelist()} == {".json", ".vmfb"}
    assert [each.name for each in bundle[0].parent.glob("a.*")] == ["a.bundle"]


def test_a_bundle_runs_without_the_compiler(bundle, tmp_path):
    path, made = bundle
    # A copy of the environment, by links, that lacks the compiler's package.
    iree = IreeCompiler.load().executable.parents[2]
    (tmp_path / "site" / "iree").mkdir(parents=True)
    (tmp_path / "site" / "lpfuzz").mkdir()
    links = [*(each for each in iree.parent.iterdir() if each != iree), *iree.iterdir()]
    for each in links:
        if "compiler" not in each.name:
            (tmp_path / "site" / each.relative_to(iree.parent)).symlink_to(each)
    for name in ("generators", "oracles", "corpus", "reports", "fuzzer"):
        (tmp_path / "site" / "lpfuzz" / name).symlink_to(Path(__file__).parents[1] / name)

    def without_compiler(*arguments):
        command = [sys.executable, "-S", "-c", "from lpfuzz.fuzzer.cli import main; main()", *arguments]
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert "compiler is not installed" in without_compiler("doctor").stderr
    finished = without_compiler("run-bundle", str(path), "--device", "emulator", "--json", "--fail-on-new")
    assert finished.returncode == 1, finished.stderr
    here, there = made["targets"]["gfx942"], json.loads(finished.stdout)["targets"]["gfx942"]
    assert there["executed"] == here["executed"] == 8 and there["outcomes"] == here["outcomes"]
    assert there["emulator"] == {"compared": 8, "differing": []}
    (finding,) = json.loads(without_compiler("findings", "--json").stdout)
    assert "gives a number in place of NaN" in finding["title"] and not finding["reduced"]
    assert without_compiler("export", "--all", "-o", "out").returncode == 0


def test_a_difference_from_the_emulator_is_reported(bundle, tmp_path):
    def change(pack):
        first = pack["emulated"][2]
        first[0] = array_to_json(array_from_json(first[0]) * 0 + array_from_json(first[0]).dtype.type(123))

    result = run_bundle(rewritten(bundle[0], tmp_path, "packs/0.json", change), tmp_path)
    assert len(json.loads(result.stdout)["targets"]["gfx942"]["emulator"]["differing"]) == 1
    assert "1 of 8 cases differ from the emulator's answers" in result.stderr


def test_an_unknown_wrong_result_is_a_finding(bundle, tmp_path):
    path = rewritten(bundle[0], tmp_path, MANIFEST, lambda manifest: manifest["sections"][0].update(known=[]))
    assert json.loads(run_bundle(path, tmp_path).stdout)["new_findings"] > 0


@pytest.mark.parametrize(
    ("name", "change", "status", "message"),
    [
        (MANIFEST, lambda each: each.update(format=2), 2, "newer lpfuzz"),
        (MANIFEST, lambda each: each["sections"][0]["configuration"].update(version="3.2.0"), 3, "runtime==3.2.0"),
        (MANIFEST, lambda each: each["sections"][0].clear(), 2, "is damaged"),
        ("packs/0.json", lambda each: each["cases"][0]["input_sets"][0].clear(), 2, "is damaged"),
    ],
)
def test_a_bundle_that_cannot_run_says_why(name, change, status, message, bundle, tmp_path):
    result = run_bundle(rewritten(bundle[0], tmp_path, name, change), tmp_path)
    assert result.exit_code == status and message in result.stderr


def test_a_cut_off_bundle_is_refused(bundle, tmp_path):
    (cut := tmp_path / "cut").write_bytes(bundle[0].read_bytes()[:5000])
    result = run_bundle(cut, tmp_path)
    assert result.exit_code == 2 and "not copied whole" in result.stderr


def test_another_file_is_not_overwritten(tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    result = lpfuzz("bundle", "-o", notes, "--target", "sm_80", "--db", tmp_path / "db")
    assert (result.exit_code, notes.read_text()) == (2, "mine")
