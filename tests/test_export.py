"""Exported folders, run with IREE's own tools."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.exports import exported
from support.graphs import one_op

from lpfuzz.corpus.cases.documents import reproducer_from_json, reproducer_to_json
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.reports.logs import excerpt
from lpfuzz.reports.numbers import listed

COMPILER = IreeCompiler.load().executable
RUNNER = COMPILER.parents[2] / "_runtime_libs" / "iree-run-module"
POSIX_TOOLS = ("sh", "awk", "od", "grep", "head", "cut", "cp", "rm", "mkdir", "chmod", "dirname", "sed", "wc", "uname")


@pytest.fixture(scope="module")
def wrong_result(cpu, tmp_path_factory):
    graph = one_op("truncf", ("4xf32", [0.0155, -0.0, float("nan"), -3]), to="f8E4M3FN")
    return exported(cpu, graph, tmp_path_factory.mktemp("a folder's name") / "1")


@pytest.fixture(scope="module")
def compile_error(cpu, tmp_path_factory):
    return exported(cpu, one_op("extf", ("8xf8E4M3FNUZ",), to="f16"), tmp_path_factory.mktemp("export") / "2")


def run_script(folder, tmp_path, compiler=f'exec "{COMPILER}" "$@"'):
    """From another folder, with a relative PATH that has no Python."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in POSIX_TOOLS:
        (tools / name).symlink_to(shutil.which(name))
    (tools / "iree-run-module").symlink_to(RUNNER)
    if compiler:
        (tools / "iree-compile").write_text(f"#!/bin/sh\n{compiler}\n")
        (tools / "iree-compile").chmod(0o755)
    return subprocess.run([folder / "run.sh"], cwd=tmp_path, env={"PATH": "tools"}, capture_output=True, text=True)


def compiling_instead(edit):
    """Stands for a later compiler, in which the bug is fixed or has changed."""
    return f"""sed '{edit}' repro.mlir >fixed.mlir; shift; exec "{COMPILER}" fixed.mlir "$@" """


def test_a_wrong_result_shows(wrong_result, tmp_path):
    finished = run_script(wrong_result, tmp_path)
    assert finished.returncode == 1, finished.stderr
    assert finished.stdout.count("element") == 1 and "element 0" in finished.stdout


def test_a_compile_error_shows(compile_error, tmp_path):
    assert run_script(compile_error, tmp_path).returncode == 1


def test_the_script_works_with_the_wheels_own_commands(wrong_result):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    assert subprocess.run(["sh", "run.sh"], cwd=wrong_result, env={"PATH": path}, capture_output=True).returncode == 1


def test_a_fixed_wrong_result_exits_0_with_any_allowed_nan(wrong_result, tmp_path):
    # The reference's NaN is 0x7F.
    right = "s/arith.truncf .* to/arith.constant dense<[0.015625, -0.0, 0xFF, -3.0]> :/"
    finished = run_script(wrong_result, tmp_path, compiling_instead(right))
    assert (finished.returncode, finished.stdout) == (0, "The bug is gone.\n"), finished.stderr


def test_the_script_tells_the_zeros_apart(wrong_result, tmp_path):
    nearly = "s/arith.truncf .* to/arith.constant dense<[0.015625, 0.0, 0xFF, -3.0]> :/"
    assert run_script(wrong_result, tmp_path, compiling_instead(nearly)).returncode == 1


def test_a_fixed_compile_error_exits_0(compile_error, tmp_path):
    assert run_script(compile_error, tmp_path, compiling_instead("s/f16/f32/g")).returncode == 0


@pytest.mark.parametrize("compiler", [None, "echo 'error: something else'; exit 1", "kill -SEGV $$"])
@pytest.mark.parametrize("finding", ["wrong_result", "compile_error"])
def test_the_script_exits_125_when_it_cannot_tell(finding, compiler, request, tmp_path):
    assert run_script(request.getfixturevalue(finding), tmp_path, compiler).returncode == 125


def test_a_result_of_another_size_cannot_be_judged(wrong_result, tmp_path):
    shorter = "s/arith.truncf .* to/arith.constant dense<0.015625> :/; s/4xf8/1xf8/"
    assert run_script(wrong_result, tmp_path, compiling_instead(shorter)).returncode == 125


def test_the_folder_is_complete_and_names_no_path(wrong_result, compile_error):
    names = {"repro.mlir", "input_0.bin", "log.txt", "case.json", "report.md", "run.sh"}
    assert {each.name for each in compile_error.iterdir()} == names
    assert {each.name for each in wrong_result.iterdir()} == names | {"expected_0.bin", "actual_0.bin", "allowed_0.txt"}
    assert (wrong_result / "expected_0.bin").read_bytes() == bytes([0x08, 0x80, 0x7F, 0xC4])
    for path in (*wrong_result.iterdir(), *compile_error.iterdir()):
        assert sys.prefix.encode() not in path.read_bytes() and b"/lpfuzz-" not in path.read_bytes().replace(
            b"/lpfuzz-repro", b""
        )


def test_the_report_shows_the_witness(wrong_result):
    report = (wrong_result / "report.md").read_text()
    assert "| Input 0 (f32) | 0.0155 (0x3c7df3b6) |" in report
    assert "| Actual (f8E4M3FN) | 0.0 (0x00) |" in report and "| Allowed | 0.015625 |" in report


def test_a_stored_case_replays(wrong_result, cpu):
    document = json.loads((wrong_result / "case.json").read_text())
    reproducer = reproducer_from_json(document)
    assert json.loads(json.dumps(reproducer_to_json(reproducer))) == document
    assert judge(cpu.alone(reproducer.case), KnownBugs()).wrong == reproducer.wrong


def test_integers_are_listed_exactly():
    assert listed(np.array([16777217, 3], np.int32)) == "[16777217, 3]"


def test_a_log_that_opens_with_ir_is_shown_from_its_diagnostic():
    dump = "// -----// IR Dump After SilentPass Failed: silent //----- //\nmodule {\n  func.func @f() {\n  }\n}\n\n"
    diagnostic = "repro.mlir:3:8: error: failed to run translation\n  %1 = tensor.pad"
    assert excerpt(f"{dump}{dump}{diagnostic}\n{dump}") == diagnostic
