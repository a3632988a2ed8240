"""aarch64 under qemu, and what happens without it."""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.exports import exported
from support.graphs import one_op
from support.miscompiles import ties_away_from_zero
from support.planted import campaign, tampered

from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.compilers.iree.devices import device_for
from lpfuzz.fuzzer.devices import hardware
from lpfuzz.fuzzer.devices.device import Artifact, NoDevice
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import TARGETS
from lpfuzz.generators.errors import MachineError

AARCH64 = TARGETS["aarch64"]
not_on_aarch64 = pytest.mark.skipif(platform.machine() == "aarch64", reason="this machine needs no qemu")


@pytest.fixture(scope="module")
def arm(harness_for):
    harness = harness_for("aarch64")
    if harness.device is None:
        pytest.skip(device_for(harness.configuration).reason)
    return harness


@pytest.mark.usefixtures("arm")
@pytest.mark.parametrize("variant", range(len(AARCH64.variants)), ids=[each.name for each in AARCH64.variants])
def test_each_variant_runs_and_is_judged(variant, harness_for):
    harness = harness_for("aarch64", variant=variant)
    graphs = [
        one_op("mulf", ("nx5xf16", [1.5, 3e-5, -2]), ("nx5xf16", [3, 2])),
        one_op("cmpf", ("bf16", 1), ("bf16", 2), to="i1", predicate="olt"),
        one_op("extf", ("7xf8E5M2FNUZ", [1, -3]), to="f32"),
    ]
    attempts, _ = harness.packed([each.case(harness.configuration) for each in graphs])
    assert [judge(each, KnownBugs()).outcome for each in attempts] == ["pass"] * 3


def test_only_variants_with_f16_arithmetic_may_flush_it(arm):
    attempt = arm.alone(one_op("addf", ("4xf16", 3e-5), ("4xf16", 0)).case(arm.configuration))
    flushed = replace(attempt, outputs=((np.zeros(4, np.float16),),))

    def outcome(variant):
        case = replace(attempt.case, configuration=replace(arm.configuration, features=variant.features))
        return judge(replace(flushed, case=case), KnownBugs()).outcome

    assert [outcome(each) for each in AARCH64.variants] == ["mismatch", "pass", "pass", "pass"]


def test_a_planted_one_ulp_fault_is_caught(arm, tmp_path):
    _, findings = campaign(tampered(arm, rewrite=ties_away_from_zero), tmp_path / "db", 6, "f32,f16", "cast", 1)
    assert [each.title for each in findings] == ["[CPU] truncf from f32 to f16 is one ulp off at a tie"]


def test_a_module_that_does_not_load_is_a_runtime_failure(arm):
    pack = arm.alone(one_op("negf", ("4xf32",)).case(arm.configuration)).pack
    (attempt,) = arm.run(replace(pack, artifact=Artifact(pack.artifact.data[:200])))
    assert attempt.failure.outcome == "runtime"


@not_on_aarch64
def test_an_export_reproduces_under_qemu(arm, tmp_path):
    folder = exported(arm, one_op("truncf", ("4xf32", 0.0155), to="f8E4M3FN"), tmp_path / "1")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    finished = subprocess.run([folder / "run.sh"], env=environment, capture_output=True, text=True)
    assert finished.returncode == 1 and "on an emulator" in finished.stdout
    assert "seen on qemu, and has not been run on hardware" in (folder / "report.md").read_text()
    assert subprocess.run([folder / "run.sh"], env={**environment, "XDG_CACHE_HOME": str(tmp_path)}).returncode == 125


@not_on_aarch64
def test_without_qemu_or_apt_it_only_compiles_and_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    configuration = Configuration(AARCH64, version="3.14.0")
    chosen = device_for(configuration)
    assert isinstance(chosen, NoDevice) and "apt install qemu-user" in chosen.reason
    with pytest.raises(MachineError, match="qemu"):
        device_for(configuration, "emulator")


def test_an_aarch64_host_runs_the_variants_that_it_has(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(hardware, "_text", lambda _path: "Features : fp asimd fphp asimdhp")
    lacks = [hardware.lack_of_hardware(Configuration(AARCH64, features=each.features)) for each in AARCH64.variants]
    assert lacks == [None, None, "this CPU lacks asimddp, asimdfhm, bf16, i8mm", "this CPU lacks sve2"]
    assert device_for(Configuration(AARCH64)).execution == "run on hardware"
