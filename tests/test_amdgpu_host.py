"""Host code that does more than launch kernels, through the HIP stand-in."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from lpfuzz.fuzzer.devices.device import Artifact, Call
from lpfuzz.fuzzer.devices.hip_standin import call_batch, emulation
from lpfuzz.fuzzer.devices.isolation import reset, run_isolated
from lpfuzz.fuzzer.processes.limits import ANY_ADDRESS_SPACE
from lpfuzz.generators.printers.source import Source

TABLE = np.arange(256, dtype=np.float32)
# Adds the table until the first element is 10, and then negates if the second is above 10.
SOURCE = f"""
func.func @main(%start: tensor<256xf32>) -> tensor<256xf32> {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %limit = arith.constant 10.0 : f32
  %table = arith.constant dense<{(TABLE + 2).tolist()}> : tensor<256xf32>
  %sum = scf.while (%x = %start) : (tensor<256xf32>) -> tensor<256xf32> {{
    %first = tensor.extract %x[%c0] : tensor<256xf32>
    %goes_on = arith.cmpf one, %first, %limit : f32
    scf.condition(%goes_on) %x : tensor<256xf32>
  }} do {{
  ^bb0(%x: tensor<256xf32>):
    %y = arith.addf %x, %table : tensor<256xf32>
    scf.yield %y : tensor<256xf32>
  }}
  %second = tensor.extract %sum[%c1] : tensor<256xf32>
  %is_above = arith.cmpf ogt, %second, %limit : f32
  %result = scf.if %is_above -> tensor<256xf32> {{
    %negated = arith.negf %sum : tensor<256xf32>
    scf.yield %negated : tensor<256xf32>
  }} else {{
    scf.yield %sum : tensor<256xf32>
  }}
  return %result : tensor<256xf32>
}}
"""


@pytest.fixture(scope="module")
def compiled(harness_for):
    harness = harness_for("gfx942", device="emulator")
    artifact = harness.compiler.compile(Source(SOURCE, "mlir"), harness.configuration, harness.limits)
    # A deadlock uses no CPU time.
    return replace(harness, limits=replace(harness.limits, cpu_seconds=10, idle_seconds=20)), artifact


def test_constants_loops_and_conditionals_run(compiled):
    harness, artifact = compiled
    calls = [Call((start,), None) for start in (TABLE, -99 * TABLE + 6)]
    outputs = [each.view(np.float32).tolist() for (each,) in harness.device.run(artifact, calls, harness.limits)]
    assert outputs == [(-6 * TABLE - 10).tolist(), (-97 * TABLE + 10).tolist()]


@pytest.mark.parametrize("calls", [1, 2])
def test_a_fault_ends_a_loop_on_the_host(compiled, calls):
    harness, artifact = compiled
    end_program, trap = bytes.fromhex("000081bf"), bytes.fromhex("020092bf")
    failure = harness.device.run(
        Artifact(artifact.data.replace(end_program, trap)), [Call((TABLE,), None)] * calls, harness.limits
    )
    assert failure.outcome == "runtime" and "the kernel traps" in failure.log


def freeing_twice(module, calls):
    free = emulation.stand_in()._memory.free
    with patch.object(emulation.stand_in()._memory, "free", lambda address: (free(address), free(address))):
        return emulation.invoke(module, calls, is_batched=len(calls) > 1)


@pytest.mark.parametrize("calls", [1, 2])
def test_a_bad_free_is_a_failure_of_the_run(compiled, calls):
    harness, artifact = compiled
    given, limits = [Call((TABLE,), None)] * calls, replace(harness.limits, memory_bytes=ANY_ADDRESS_SPACE)
    failure = run_isolated("freeing twice", freeing_twice, artifact.data, given, limits, "unchecked")
    assert failure.outcome == "runtime" and "frees what is not allocated" in failure.log


def run(harness, text, inputs):
    artifact = harness.compiler.compile(Source(text, "mlir"), harness.configuration, harness.limits)
    return harness.device.run(artifact, [Call((each,), None) for each in inputs], harness.limits)


def launches_together(module, calls):
    """Runs in a device's process. After the outputs come the numbers of launches that ran as one."""
    with patch.object(call_batch, "launch_together", wraps=call_batch.launch_together) as noted:
        outputs = emulation.invoke(module, calls, is_batched=True)
    return [*outputs, [len(each.args[0]) for each in noted.call_args_list]]


def test_calls_of_different_sizes_run_their_kernels_together(compiled):
    text = """
    func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
      %nothing = arith.constant 0.0 : f32
      %empty = tensor.empty() : tensor<f32>
      %zero = linalg.fill ins(%nothing : f32) outs(%empty : tensor<f32>) -> tensor<f32>
      %squares = arith.mulf %x, %x : tensor<?xf32>
      %sum = linalg.reduce { arith.addf } ins(%squares : tensor<?xf32>) outs(%zero : tensor<f32>) dimensions = [0]
      return %sum : tensor<f32>
    }"""
    harness, sizes = compiled[0], (3, 200, 65)
    module = harness.compiler.compile(Source(text, "mlir"), harness.configuration, harness.limits).data
    calls, limits = (
        [Call((TABLE[:size],), None) for size in sizes],
        replace(harness.limits, memory_bytes=ANY_ADDRESS_SPACE),
    )
    *outputs, together = run_isolated("noting", launches_together, module, calls, limits, "unchecked")
    reset("noting")
    assert [each.view(np.float32).item() for (each,) in outputs] == [(TABLE[:size] ** 2).sum() for size in sizes]
    assert together == [3]


def with_a_global(body):
    return f"""
    util.global private mutable @total = dense<0.0> : tensor<256xf32>
    func.func @main(%x: tensor<256xf32>) -> tensor<256xf32> {{
      %c0 = arith.constant 0 : index
      %limit = arith.constant 10.0 : f32
      %before = util.global.load @total : tensor<256xf32>
      {body}
      util.global.store %after, @total : tensor<256xf32>
      %result = arith.negf %after : tensor<256xf32>
      return %result : tensor<256xf32>
    }}"""


IN_PLACE = """
      %old = tensor.extract_slice %before[0] [128] [1] : tensor<256xf32> to tensor<128xf32>
      %part = tensor.extract_slice %x[0] [128] [1] : tensor<256xf32> to tensor<128xf32>
      %new = arith.addf %old, %part : tensor<128xf32>
      %after = tensor.insert_slice %new into %before[0] [128] [1] : tensor<128xf32> into tensor<256xf32>"""
IN_A_LOOP = """
      %first = arith.addf %before, %x : tensor<256xf32>
      %after = scf.while (%y = %first) : (tensor<256xf32>) -> tensor<256xf32> {
        %head = tensor.extract %y[%c0] : tensor<256xf32>
        %goes_on = arith.cmpf ult, %head, %limit : f32
        scf.condition(%goes_on) %y : tensor<256xf32>
      } do {
      ^bb0(%y: tensor<256xf32>):
        %next = arith.addf %y, %x : tensor<256xf32>
        scf.yield %next : tensor<256xf32>
      }"""


@pytest.mark.parametrize(
    ("body", "totals"),
    [
        ("%after = arith.addf %before, %x : tensor<256xf32>", [4, 8, 12]),
        (IN_PLACE, [4, 8, 12]),
        (IN_A_LOOP, [12, 16, 20]),
    ],
    ids=["replaced", "in place", "in a loop"],
)
def test_each_call_sees_what_the_last_left_in_a_global(compiled, body, totals):
    outputs = run(compiled[0], with_a_global(body), [np.full(256, 4, np.float32)] * 3)
    assert [-each.view(np.float32)[5] for (each,) in outputs] == totals


@pytest.mark.parametrize("index", [11_000, 22_000])
def test_a_stray_load_faults_in_its_own_call_whatever_the_others_have_allocated(compiled, index):
    text = """
    func.func @main(%indices: tensor<4096xi32>) -> tensor<4096xi32> {
      %empty = tensor.empty() : tensor<4096xi32>
      %result = linalg.map ins(%indices : tensor<4096xi32>) outs(%empty : tensor<4096xi32>) (%x: i32, %out: i32) {
        %at = arith.index_cast %x : i32 to index
        %found = tensor.extract %indices[%at] : tensor<4096xi32>
        linalg.yield %found : i32
      }
      return %result : tensor<4096xi32>
    }"""
    harness = compiled[0]
    flags = ("--iree-rocdl-enable-buffer-instructions=false",)
    harness = replace(harness, configuration=replace(harness.configuration, flags=flags))
    failure = run(harness, text, [np.full(4096, each, np.int32) for each in (0, index, 1)])
    assert (failure.outcome, failure.call) == ("runtime", 1) and "out-of-bounds load" in failure.log
