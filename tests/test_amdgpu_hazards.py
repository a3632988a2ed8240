"""Missing waits, races and unwritten bytes, in kernels from the real compiler with an instruction changed."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.exports import exported
from support.graphs import one_op
from support.patching import NOP, patched, without

from lpfuzz.corpus.cases.case import Failure
from lpfuzz.corpus.known_bugs.catalogue import Catalogue
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.corpus.signatures.diagnostics import symptom_of
from lpfuzz.fuzzer.devices.device import Call
from lpfuzz.fuzzer.execution.harness import Pack
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.generators.printers.source import Source

DATA = Path(__file__).parent / "data"
UNWRITTEN_PARTIAL_SUMS = 33
NUMBERS = np.arange(1, 1025, dtype=np.float32)
# The second half of a temporary is never written. A kernel negates all of it, and one half is returned.
HALF_WRITTEN = """
func.func @main(%x: tensor<1024xf32>) -> tensor<1024xf32> {{
  %empty = tensor.empty() : tensor<2048xf32>
  %half = tensor.insert_slice %x into %empty[0] [1024] [1] : tensor<1024xf32> into tensor<2048xf32>
  %kept = util.optimization_barrier %half : tensor<2048xf32>
  %negated = arith.negf %kept : tensor<2048xf32>
  %whole = util.optimization_barrier %negated : tensor<2048xf32>
  %part = tensor.extract_slice %whole[{start}] [1024] [1] : tensor<2048xf32> to tensor<1024xf32>
  %result = arith.addf %part, %part : tensor<1024xf32>
  return %result : tensor<1024xf32>
}}
"""


@pytest.fixture(scope="module")
def harness(harness_for):
    return harness_for("gfx942", device="emulator")


def passing(harness, graph):
    attempt = harness.alone(graph.case(harness.configuration))
    assert judge(attempt, KnownBugs()).outcome == "pass"
    return attempt.pack


def product(m, n, k, of="f16"):
    random = np.random.default_rng(0)
    a, b = ((f"{rows}x{k}x{of}", random.integers(-7, 8, (rows, k))) for rows in (m, n))
    return one_op("matmul", a, b, to=f"{m}x{n}xf32", equation="mk,nk->mn")


@pytest.fixture(scope="module")
def negation(harness):
    return passing(harness, one_op("negf", ("1024xf32", NUMBERS)))


@pytest.fixture(scope="module")
def matmul(harness):
    return passing(harness, product(32, 32, 128))


def with_inputs(pack, change):
    (case,) = pack.cases
    return replace(pack, cases=[case.with_inputs(tuple(map(change, case.input_sets[0])))])


def report(harness, pack):
    """Its heading and its details."""
    verdict = judge(*harness.run(pack), KnownBugs())
    assert verdict.outcome == "runtime"
    heading, details = verdict.attempt.failure.log.splitlines()
    return heading.removeprefix("error: "), details


def run_source(harness, text, *inputs):
    artifact = harness.compiler.compile(Source(text, ".mlir"), harness.configuration, harness.limits)
    return harness.device.run(artifact, [Call(inputs, None)], harness.limits)


@pytest.mark.parametrize(("counter", "load"), [("vmcnt", "buffer_load"), ("lgkmcnt", "s_load")])
def test_a_register_that_is_read_before_its_wait(counter, load, harness, negation):
    heading, details = report(harness, without(negation, f"s_waitcnt {counter}"))
    assert heading == "a register is used before its load is waited for"
    assert re.match(rf"no wait on {counter} covers 0x\w+ `{load}.*` when [sv]\d+ is read, at 0x\w+ `", details)


def test_a_register_that_is_overwritten_before_its_wait(harness, negation):
    listing = harness.device.listing(negation.artifact)
    register = int(re.search(r"buffer_load_\w+ v\[?(\d+)", listing)[1])
    move_zero = (0x7E000280 | register << 17).to_bytes(4, "little")
    _, details = report(harness, patched(negation, "s_waitcnt vmcnt", lambda old: move_zero))
    assert f"v{register} is overwritten" in details


def test_a_wait_that_leaves_one_load_too_many(harness, matmul):
    def one_more(old):
        return (int.from_bytes(old, "little") + 1).to_bytes(4, "little")

    assert "no wait on vmcnt" in report(harness, patched(matmul, r"s_waitcnt vmcnt\(1\)", one_more))[1]


def test_a_missing_barrier(harness, matmul):
    heading, details = report(harness, without(matmul, "s_barrier"))
    assert heading == "waves race on LDS"
    assert re.search(r"byte \d+ of LDS: wave \d .* reads .*`ds_read.*wave \d .* writes .*`ds_write", details)


def test_a_barrier_does_not_order_a_write_that_was_not_waited_for(harness, matmul):
    lines = [line.split("//")[0].strip() for line in harness.device.listing(matmul.artifact).splitlines()]
    waits = (at for at, line in enumerate(lines) if line == "s_waitcnt lgkmcnt(0)")
    is_before_barrier = (lines[at + 1] == "s_barrier" and lines[at - 1].startswith("ds_write") for at in waits)
    pack = patched(matmul, r"s_waitcnt lgkmcnt\(0\)", lambda old: NOP if next(is_before_barrier) else old)
    assert report(harness, pack)[0] == "waves race on LDS"


def test_every_hit_of_a_race_has_one_symptom(harness, matmul):
    packs = matmul, passing(harness, product(64, 32, 64, "bf16"))
    first, second = (harness.run(without(pack, "s_barrier"))[0].failure for pack in packs)
    assert first.log != second.log and symptom_of(first) == symptom_of(second)


def storing_to_the_start(pack):
    """Clears `offen`, so every lane stores to the first bytes of the result."""
    return patched(pack, "buffer_store", lambda old: bytes([old[0], old[1] & ~0x10, *old[2:]]))


def test_workgroups_that_store_different_values_to_one_address(harness, negation):
    heading, details = report(harness, storing_to_the_start(negation))
    assert heading == "workgroups race on global memory"
    assert re.search(r"byte \d of an allocation .* writes 0x.* `buffer_store.* writes 0x.* `buffer_store", details)


def test_workgroups_may_store_the_same_value(harness, negation):
    heading, details = report(harness, with_inputs(storing_to_the_start(negation), np.ones_like))
    assert heading == "an output element is never written" and not details.endswith("from byte 0")


def test_an_output_that_is_never_written(harness, negation):
    assert report(harness, without(negation, "buffer_store")) == (
        "an output element is never written",
        "no kernel or copy has written 4096 of the 4096 bytes of result 0, from byte 0",
    )


def test_an_output_may_equal_the_poison(harness, negation):
    poison = np.frombuffer(b"\x7f" * 4, np.float32)
    pack = with_inputs(negation, lambda array: np.full_like(array, -poison[0]))
    assert judge(*harness.run(pack), KnownBugs()).outcome == "pass"


def test_a_result_that_depends_on_an_unwritten_register(harness, negation):
    heading, details = report(harness, without(negation, "buffer_load"))
    assert heading == "a result depends on an uninitialised register" and re.match(r"v\d+ .* at 0x\w+ `v_", details)


def test_a_result_that_depends_on_unwritten_lds(harness, matmul):
    heading, details = report(harness, without(matmul, "ds_write"))
    assert heading == "a result depends on uninitialised LDS" and re.search(r"byte \d+ of LDS.*`ds_read", details)


def test_garbage_that_a_kernel_discards_is_not_reported(harness, negation):
    # `v_mov_b32 v200, v201` replaces the padding, and the jump over it.
    junk = (0x7E000300 | 200 << 17 | 201).to_bytes(4, "little")
    changed = patched(patched(negation, "s_nop 0", lambda old: junk), "s_branch", lambda old: junk)
    assert judge(*harness.run(changed), KnownBugs()).outcome == "pass"


def test_garbage_is_followed_from_kernel_to_kernel_and_counts_only_in_a_result(harness):
    ((result,),) = run_source(harness, HALF_WRITTEN.format(start=0), NUMBERS)
    assert np.array_equal(result.view(np.float32), -2 * NUMBERS)
    log = run_source(harness, HALF_WRITTEN.format(start=8), NUMBERS).log
    assert "a result depends on uninitialised global memory" in log and "32 of the 4096 bytes" in log


def test_garbage_that_is_discarded_is_not_blamed_for_garbage_that_is_used(harness):
    text = (DATA / "own" / "conv-of-unwritten-input.mlir").read_text()
    log = run_source(harness, text, np.ones((3, 3), np.float32)).log
    assert log.startswith("error: a result depends on uninitialised global memory\n")


def test_irees_topk_races_with_the_fill_of_its_result(harness):
    """One thread fills the result, and all 128 read it, with no barrier between."""
    rows = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float16)
    failure = run_source(harness, (DATA / "own" / "topk-f16-rows.mlir").read_text(), rows)
    assert isinstance(failure, Failure) and failure.log.startswith("error: waves race on global memory\n")


def test_a_long_launch_with_many_suspects_is_reported_within_the_time_limit(harness):
    """Each thread of this attention adds up over a hundred slots of scratch that it never wrote."""
    verdict = judge(harness.alone(Catalogue().finding(UNWRITTEN_PARTIAL_SUMS).reproducer.case), KnownBugs())
    assert verdict.attempt.failure.log.startswith("error: a result depends on uninitialised scratch\n")


def test_an_export_shows_a_race(harness, tmp_path):
    class WithoutBarriers:
        def __getattr__(self, name):
            return getattr(harness.compiler, name)

        def compile(self, *request):
            return without(Pack([], harness.compiler.compile(*request)), "s_barrier").artifact

    folder = exported(replace(harness, compiler=WithoutBarriers()), product(32, 32, 128), tmp_path / "1")
    address = re.search(r"at (0x\w+) `ds_read", (folder / "log.txt").read_text())[1]
    assert re.search(rf"ds_read.*// {address}\n", (folder / "kernels.s").read_text())
    assert "waves race on LDS" in (folder / "report.md").read_text()

    def status():
        path = os.pathsep.join(map(str, (tmp_path, Path(sys.executable).parent, os.environ["PATH"])))
        return subprocess.run([folder / "run.sh"], env={**os.environ, "PATH": path}, capture_output=True).returncode

    assert status() == 0
    module = without(passing(harness, product(32, 32, 128)), "s_barrier").artifact.data
    (tmp_path / "racing.vmfb").write_bytes(module)
    (tmp_path / "iree-compile").write_text(f'#!/bin/sh\ncp "{tmp_path}/racing.vmfb" repro.vmfb\n')
    (tmp_path / "iree-compile").chmod(0o755)
    assert status() == 1
