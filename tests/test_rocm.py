"""AMD targets from end to end: the emulator under IREE's runtime, findings, exports and the choice of device."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support.command_line import lpfuzz
from support.graphs import one_op
from support.miscompiles import ties_away_from_zero
from support.names import name_of_case
from support.planted import campaign, tampered

from lpfuzz.corpus.cases.case import Failure
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.compilers.iree.devices import device_for
from lpfuzz.fuzzer.devices import emulator, hardware
from lpfuzz.fuzzer.devices.device import Artifact
from lpfuzz.fuzzer.execution.recording import reproducer_of
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import TARGETS

END_PROGRAM = bytes.fromhex("000081bf")


@pytest.fixture(scope="module")
def gfx942(harness_for):
    return harness_for("gfx942", device="emulator")


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx950"])
def test_generated_programs_run_and_pass(chip, harness_for, tmp_path):
    harness = harness_for(chip, device="emulator")
    progress, findings = campaign(harness, tmp_path / "db", 16, "f32,f16,bf16", "cast,matmul")
    tally = progress.targets[chip].tally
    assert [each.title for each in findings if each.reproducer.recipe.runners] == []
    assert tally.executed == tally.compiled >= 14


def test_a_planted_one_ulp_fault_is_caught(gfx942, tmp_path):
    _, findings = campaign(tampered(gfx942, rewrite=ties_away_from_zero), tmp_path / "db", 6, "f32,f16", "cast", 1)
    assert [each.title for each in findings] == ["[ROCm] truncf from f32 to f16 is one ulp off at a tie"]


def with_last_instruction(harness, word, operand="64xf32"):
    pack = harness.alone(one_op("negf", (operand,)).case(harness.configuration)).pack
    assert END_PROGRAM in pack.artifact.data
    (attempt,) = harness.run(replace(pack, artifact=Artifact(pack.artifact.data.replace(END_PROGRAM, word))))
    return judge(attempt, KnownBugs())


def test_a_kernel_that_never_ends_is_a_runtime_failure(gfx942):
    verdict = with_last_instruction(gfx942, bytes.fromhex("ffff82bf"))  # s_branch to itself
    assert verdict.outcome == "runtime" and "the kernel does not end" in verdict.attempt.failure.log


def test_a_long_loop_over_much_memory_is_not_called_endless(gfx942):
    hurried = replace(gfx942, limits=replace(gfx942.limits, cpu_seconds=4))
    assert with_last_instruction(hurried, bytes.fromhex("ffff82bf"), "65536xf32").outcome == "unchecked"


def test_an_unknown_instruction_leaves_the_case_unchecked_and_is_ranked(gfx942):
    verdict = with_last_instruction(gfx942, bytes.fromhex("0000ffbf"))  # SOPP 127 does not exist
    tally = verdict.tally
    assert (verdict.outcome, verdict.is_unexplained, tally.executed) == ("unchecked", False, 0)
    assert ["the emulator does not model" in reason for reason in tally.unchecked_because] == [True]


def test_the_dropped_nan_is_found_compared_and_exported(tmp_path):
    db = ["--db", tmp_path / "db"]
    targets = ["--target", "gfx942", "--target", "llvm-cpu", "--device", "emulator", "--no-known", "--no-explain"]
    programs = ["--dtypes", "f32,f16", "--ops", "arithmetic", "--frontend", "linalg", "--no-vary-flags"]
    lpfuzz(*targets, *programs, "--cases", 8, "--seed", 1, "--jobs", 1, *db)
    (finding,) = json.loads(lpfuzz("findings", "--kind", "mismatch", "--json", *db).stdout)
    assert finding["ops"] in (["maximumf"], ["minimumf"])
    assert (finding["targets"], finding["execution"], finding["witness"]["reference"]) == (
        ["gfx942"],
        "emulated",
        "nan",
    )
    answers = [(each["target"], each["outcome"], each["value"] == "nan") for each in finding["answers"]]
    assert answers == [("gfx942", "mismatch", False), ("llvm-cpu", "pass", True)]

    lpfuzz("export", finding["id"], "-o", tmp_path, *db)
    folder = tmp_path / str(finding["id"])
    assert "_f32" in (folder / "kernels.s").read_text() and "s_endpgm" in (folder / "kernels.s").read_text()
    report = (folder / "report.md").read_text()
    assert "has not been run on hardware" in report and "| llvm-cpu | run on hardware | pass | nan" in report
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    assert subprocess.run([folder / "run.sh"], env={"PATH": path}).returncode == 1


def test_auto_prefers_a_matching_gpu(tmp_path, monkeypatch):
    (tmp_path / "1").mkdir()
    (tmp_path / "1" / "properties").write_text("simd_count 416\ngfx_target_version 90010\n")
    monkeypatch.setattr("lpfuzz.fuzzer.processes.gpus.KFD_NODES", tmp_path)
    assert [device_for(Configuration(TARGETS[chip])).name for chip in ("gfx90a", "gfx942")] == ["hip", "emulator"]
    assert device_for(Configuration(TARGETS["gfx90a"]), "emulator").name == "emulator"
    assert device_for(Configuration(TARGETS["gfx1100"])).name == "emulator"


@pytest.mark.parametrize(("target", "device"), [("gfx942", "hip"), ("sm_80", "cuda")])
def test_a_gpu_that_is_asked_for_and_missing_is_an_error(target, device, tmp_path):
    if hardware.lack_of_hardware(Configuration(TARGETS[target])) is None:
        pytest.skip("this machine has that GPU")
    result = lpfuzz("--target", target, "--device", device, "--cases", 1, "--db", tmp_path / "db")
    assert result.exit_code == 3 and f"cannot open a {device} device" in result.stderr


@pytest.mark.parametrize(
    ("spelling", "message"),
    [("4x=1", "Spell it like"), ("4xf32=@{}", "has 3 bytes, and 4xf32 takes 16"), ("3xi1=@{}", "no AMD GPU code")],
)
def test_emulate_names_bad_input(spelling, message, tmp_path):
    (file := tmp_path / "three bytes").write_bytes(b"abc")
    result = lpfuzz("emulate", "--module", file, "--input", spelling.format(file))
    assert result.exit_code == 2 and message in result.stderr


def test_a_cast_that_rounds_twice_is_named_as_a_cast(harness_for):
    harness = harness_for("gfx942", device="emulator")
    case = one_op("sitofp", ("i32", 2**24 + 2**16 + 1), to="bf16").case(harness.configuration)
    name = name_of_case(reproducer_of(judge(harness.alone(case), KnownBugs()), harness))
    assert "sitofp from int to bf16" in name.title


def test_a_death_of_the_emulator_counts_only_if_it_repeats(harness_for, monkeypatch):
    harness, real, deaths = harness_for("gfx942"), emulator.run_isolated, []
    monkeypatch.setattr(emulator, "run_isolated", lambda *a, **k: deaths.pop() if deaths else real(*a, **k))
    pack = harness.alone(one_op("negf", ("4xf32",)).case(harness.configuration)).pack
    for count, has_failed in ((1, False), (2, True)):
        deaths += [Failure(Outcome.RUNTIME, "error: the process ended with SIGSEGV\n")] * count
        assert bool(harness.run(pack)[0].failure) == has_failed
