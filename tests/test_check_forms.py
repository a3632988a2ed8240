"""`check` on weights, dumps, logs, and arguments that are no plain tensors."""

import json
import os
import platform
import subprocess
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.checking import check, check_file, said_in, with_fault
from support.command_line import lpfuzz
from support.mlir_sources import SQUARE
from support.processes import BIN

from lpfuzz.fuzzer.checking.input_spellings import read_input
from lpfuzz.generators.formats import F8E5M2, I4, to_f64
from lpfuzz.generators.graph.nodes import TensorType

pytestmark = pytest.mark.usefixtures("in_own_folder")
OWN = Path(__file__).parent / "data" / "own"
LINEAR = OWN / "parameter-archive-linear.mlir"
WEIGHTS = {"parameters": [f"model={OWN / 'linear.irpa'}"]}
ON_CPU = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
GFX942 = ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"]


@pytest.mark.parametrize(
    ("name", "options", "right", "wrong"),
    [
        ("topk-f16-rows", {}, "cmpf ogt", "cmpf olt"),
        ("int4-grouped-matvec", {}, "arith.extui", "arith.extsi"),
        ("int4-grouped-matvec", {"target": ["gfx942"]}, "arith.subf", "arith.addf"),
        ("parameter-archive-linear", WEIGHTS, "dense<0.0>", "dense<0.5>"),
        ("parameter-archive-linear", WEIGHTS | {"target": ["gfx942"]}, "dense<0.0>", "dense<0.5>"),
        ("pack-mmt4d-unpack", {}, "dense<0.0>", "dense<1.0>"),
        ("conv-weight-grad", {}, "dense<0.0>", "dense<8.0>"),
        ("dispatch-source-dump", {}, "constant 0.000000e+00", "constant 1.0"),
        ("two-modules-dump", {}, "dense<0.000000e+00>", "dense<1.0>"),
    ],
)
def test_a_program_from_a_report_passes_and_a_fault_in_it_shows(name, options, right, wrong):
    path = OWN / f"{name}.mlir"
    assert with_fault(path, str, **options).outcome == "pass"
    assert with_fault(path, lambda text: text.replace(right, wrong), **options).outcome == "mismatch"


def test_the_race_in_a_top_k_is_named():
    status, (answer,) = check_file(OWN / "topk-f16-rows.mlir", "--target", "gfx942", "--no-reduce")
    assert status == 1 and "waves race" in answer["title"]


def save_gguf(path, key, array):
    writer = gguf.GGUFWriter(path, "test")
    writer.add_tensor(key, array)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()


@pytest.mark.parametrize(
    "arguments",
    [
        ["--parameters", "model=my weights.safetensors"],
        ["--parameters", "w.gguf"],
        ["--parameters", "shards"],
        ["--parameters", "model=blob"],
        ["--", "--iree-parameter-import=model=w.gguf"],
        ["--", "iree-run-module --module=m.vmfb --device=local-task --parameters=model=w.gguf"],
    ],
)
def test_weights_are_read_as_they_were_saved(arguments):
    weight = np.zeros((32, 16), np.float16)
    weight[3, 5] = np.inf
    os.mkdir("shards")
    for path in ("my weights.safetensors", "blob", "shards/b.safetensors"):
        save_file({"linear.weight": weight}, path)
    save_file({"other": weight}, "shards/a.safetensors")
    save_gguf("w.gguf", "linear.weight", weight)
    status, (answer,) = check_file(LINEAR, "--input", "4x32xf16=1", *arguments)
    assert (status, answer["outcome"], answer["elements_pinned"]) == (0, "pass", 64)
    assert "generated" not in said_in(answer)


@pytest.mark.parametrize(
    ("saved", "spelling", "cause"),
    [
        ({"other": np.zeros(1)}, "w.safetensors", "lacks the parameter 'linear.weight'. It has keys like 'other'"),
        ({"linear.weight": np.zeros((32, 16), np.float32)}, "w.safetensors", "has F32 of shape [32, 16]"),
        ({"linear.weight": np.zeros((32, 16), ml_dtypes.bfloat16)}, "w.safetensors", "has BF16"),
        ({"linear.weight": np.zeros((16, 32), np.float16)}, "w.safetensors", "of shape [16, 32]"),
        ({"linear.weight": np.zeros((32, 16), np.float16)}, "llama=w.safetensors", "of the scope 'model'"),
        ({}, "model=gone.irpa", "gone.irpa does not exist"),
        ({}, "cut.irpa", "IREE cannot read cut.irpa"),
    ],
)
def test_weights_that_do_not_fit_are_refused(saved, spelling, cause):
    save_file(saved, "w.safetensors")
    Path("cut.irpa").write_bytes((OWN / "linear.irpa").read_bytes()[:100])
    status, message = check_file(LINEAR, "--parameters", spelling)
    assert status == 2 and cause in message


def test_weights_are_generated_without_a_file():
    status, (answer,) = check_file(LINEAR)
    assert (status, answer["outcome"]) == (0, "pass") and "weights were generated" in said_in(answer)


def test_a_wrong_result_with_weights_is_stored_without_them():
    text = """util.global private @w = #stream.parameter.named<"w"> : tensor<2xf32>
    func.func @main(%x: tensor<2xf32>) -> tensor<2xf8E5M2> {
      %w = util.global.load @w : tensor<2xf32>
      %s = arith.mulf %x, %w : tensor<2xf32>
      %r = arith.truncf %s : tensor<2xf32> to tensor<2xf8E5M2>
      return %r : tensor<2xf8E5M2>
    }"""
    save_file({"w": np.array([1, 6e-5], np.float32)}, "w.safetensors")
    status, (answer,) = check(text, "--parameters", "w.safetensors", "--input", "2xf32=1", "--no-reduce")
    assert (status, answer["outcome"]) == (1, "mismatch")
    os.remove("w.safetensors")
    lpfuzz("export", 1, "-o", "out")
    assert subprocess.run(["out/1/run.sh"], env={"PATH": f"{BIN}:{os.environ['PATH']}"}).returncode == 1


TWO_LAYERS = """func.func @main(%a: tensor<?x32xf16>, %b: tensor<32x16xf16>, %s: f32) -> tensor<?x16xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %a, %c0 : tensor<?x32xf16>
  %e = tensor.empty(%n) : tensor<?x16xf32>
  %f = linalg.fill ins(%zero : f32) outs(%e : tensor<?x16xf32>) -> tensor<?x16xf32>
  %m = linalg.matmul ins(%a, %b : tensor<?x32xf16>, tensor<32x16xf16>) outs(%f : tensor<?x16xf32>) -> tensor<?x16xf32>
  %p = linalg.softmax dimension(1) ins(%m : tensor<?x16xf32>) outs(%e : tensor<?x16xf32>) -> tensor<?x16xf32>
  %r = linalg.map ins(%p : tensor<?x16xf32>) outs(%e : tensor<?x16xf32>) (%x: f32, %_: f32) {
    %y = arith.mulf %x, %s : f32
    linalg.yield %y : f32
  }
  return %r : tensor<?x16xf32>
}
"""


def compiled(path, *flags):
    done = subprocess.run([BIN / "iree-compile", path, *flags, "-o", "out.mlir"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_a_folder_of_dumps_with_dynamic_sizes_is_judged_once_for_each_kernel():
    Path("m.mlir").write_text(TWO_LAYERS)
    compiled("m.mlir", *GFX942, "--iree-hal-dump-executable-files-to=dumps")
    status, (answer,) = check_file("dumps")
    assert (status, answer["target"], [row["outcome"] for row in answer["dispatches"]]) == (0, "gfx942", ["pass"] * 2)
    status, (answer,) = check_file("dumps", "--target", "llvm-cpu")
    assert (status, answer["outcome"]) == (0, "pass") and "The dump is for gfx942" in said_in(answer)
    status, message = check_file("dumps/configured_module_main_dispatch_0.mlir", "--target", "llvm-cpu")
    assert status == 2 and "configured for gfx942" in message


def test_benchmarks_with_offsets_into_shared_buffers_are_judged():
    dumping = ("--iree-llvmcpu-target-cpu=host", "--iree-hal-dump-executable-benchmarks-to=dumps")
    compiled(OWN / "pack-mmt4d-unpack.mlir", *ON_CPU, *dumping)
    assert any("offset(%c" in path.read_text().replace("offset(%c0)", "") for path in Path("dumps").iterdir())
    status, (answer,) = check_file("dumps")
    assert (status, {row["outcome"] for row in answer["dispatches"]}) == (0, {"pass"}) and len(answer["dispatches"]) > 2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the bug is in the code for baseline x86-64")
def test_a_dump_for_an_older_cpu_shows_the_bug_that_only_that_has():
    dumping = ("--iree-llvmcpu-target-cpu=x86-64", "--iree-hal-dump-executable-sources-to=dumps")
    compiled(OWN / "pack-mmt4d-unpack.mlir", *ON_CPU, *dumping)
    status, (answer,) = check_file("dumps/module_main_dispatch_2.mlir", "--no-reduce")
    assert (status, answer["outcome"]) == (1, "mismatch")


def test_a_kernel_without_its_executable_is_judged():
    lines = (OWN / "dispatch-source-dump.mlir").read_text().splitlines()
    status, (answer,) = check("\n".join(lines[7:-3]))
    assert (status, answer["target"], answer["outcome"]) == (0, "llvm-cpu", "pass")


def test_the_first_module_of_a_real_log_is_checked():
    Path("m.mlir").write_text(SQUARE)
    log = compiled("m.mlir", *GFX942, "--compile-to=stream", "--mlir-print-ir-after-all", "--mlir-disable-threading")
    status, (answer,) = check(f"$ iree-compile m.mlir\n{log}")
    assert (status, answer["outcome"]) == (0, "pass") and "IR dumps in the file, this one was checked" in said_in(
        answer
    )


def test_a_module_with_its_dispatches_formed_is_judged_by_them():
    compiled(OWN / "pack-mmt4d-unpack.mlir", *GFX942, "--compile-to=flow")
    status, (answer,) = check_file("out.mlir", "--target", "gfx942")
    assert (status, answer["outcome"]) == (0, "pass") and "before its dispatches were trusted" in said_in(answer)


def test_what_cannot_be_compiled_from_the_start_is_refused_and_no_finding():
    # From the start, IREE never ends on this one's `stream` stage.
    Path("m.mlir").write_text(
        "func.func @main(%x: tensor<4xf16>, %i: index) -> f16 {"
        " %one = tensor.extract %x[%i] : tensor<4xf16> return %one : f16 }"
    )
    compiled("m.mlir", *GFX942, "--compile-to=stream")
    assert "middle of a compile" in check_file("out.mlir", "--target", "gfx942", "--timeout", 2)[1]
    assert "holds 2 modules" in check(f"module {{ {SQUARE} }}\nmodule {{ {SQUARE} }}")[1]
    assert not Path("lpfuzz.db").exists()


SCALARS = """func.func @main(%x: tensor<4xf16>, %s: f32, %i: index) -> (tensor<4xf16>, f32) {
  %h = arith.truncf %s : f32 to f16
  %all = linalg.fill ins(%h : f16) outs(%x : tensor<4xf16>) -> tensor<4xf16>
  %r = arith.mulf %x, %all : tensor<4xf16>
  %whole = arith.index_cast %i : index to i32
  %one = arith.sitofp %whole : i32 to f32
  return %r, %one : tensor<4xf16>, f32
}"""
TORCH_SCALAR = """!t = !torch.vtensor<[4],f32>
func.func @main(%x: !t, %s: !torch.float) -> !t {
  %r = torch.aten.mul.Scalar %x, %s : !t, !torch.float -> !t
  return %r : !t
}"""
FP4 = """func.func @main(%x: tensor<2x8xf4E2M1FN>) -> tensor<2x8xf32> {
  %w = arith.extf %x : tensor<2x8xf4E2M1FN> to tensor<2x8xf32>
  %r = arith.mulf %w, %w : tensor<2x8xf32>
  return %r : tensor<2x8xf32>
}"""
PACKED_FP4 = FP4.replace("(%x: tensor<2x8xf4E2M1FN>)", "(%bytes: tensor<2x4xi8>)").replace(
    "  %w =", "  %x = flow.tensor.bitcast %bytes : tensor<2x4xi8> -> tensor<2x8xf4E2M1FN>\n  %w ="
)
ROTATION = """!c = tensor<8xcomplex<f32>>
func.func @main(%x: tensor<8x2xf32>, %turn: !c) -> !c {
  %z = flow.tensor.bitcast %x : tensor<8x2xf32> -> !c
  %r = linalg.map ins(%z, %turn : !c, !c) outs(%z : !c) (%a: complex<f32>, %b: complex<f32>, %_: complex<f32>) {
    %p = complex.mul %a, %b : complex<f32>
    linalg.yield %p : complex<f32>
  }
  return %r : !c
}"""
KV_CACHE = """util.global private mutable @cache = dense<0.0> : tensor<4x8xf16>
util.global private mutable @length = 1 : index
func.func @main(%key: tensor<1x8xf16>) -> tensor<4x8xf16> {
  %c1 = arith.constant 1 : index
  %at = util.global.load @length : index
  %old = util.global.load @cache : tensor<4x8xf16>
  %scaled = arith.mulf %key, %key : tensor<1x8xf16>
  %new = tensor.insert_slice %scaled into %old[%at, 0] [1, 8] [1, 1] : tensor<1x8xf16> into tensor<4x8xf16>
  util.global.store %new, @cache : tensor<4x8xf16>
  %next = arith.addi %at, %c1 : index
  util.global.store %next, @length : index
  %r = arith.negf %old : tensor<4x8xf16>
  return %r : tensor<4x8xf16>
}"""
LOOKUP = """func.func @main(%x: tensor<8xf32>, %table: tensor<4xf16>) -> tensor<8xf16> {
  %e = tensor.empty() : tensor<8xf16>
  %r = linalg.map ins(%x : tensor<8xf32>) outs(%e : tensor<8xf16>) (%a: f32, %_: f16) {
    %c3 = arith.constant 3 : i32
    %whole = arith.fptosi %a : f32 to i32
    %low = arith.andi %whole, %c3 : i32
    %i = arith.index_cast %low : i32 to index
    %v = tensor.extract %table[%i] : tensor<4xf16>
    %s = arith.mulf %v, %v : f16
    linalg.yield %s : f16
  }
  return %r : tensor<8xf16>
}"""
BRANCH = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %limit = arith.constant 50.0 : f32
  %first = tensor.extract %x[%c0] : tensor<4xf32>
  %is_small = arith.cmpf olt, %first, %limit : f32
  cf.cond_br %is_small, ^square, ^end(%x : tensor<4xf32>)
^square:
  %s = arith.mulf %x, %x : tensor<4xf32>
  cf.br ^end(%s : tensor<4xf32>)
^end(%r: tensor<4xf32>):
  return %r : tensor<4xf32>
}"""


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        (SCALARS, []),
        (SCALARS, ["4xf16=1,2,3,4", "1.5", "index=3"]),
        (TORCH_SCALAR, ["4xf32=3", "f32=0.5"]),
        (PACKED_FP4, []),
        (ROTATION, []),
        (ROTATION, ["8x2xf32=3", "8xcomplex<f32>=@turn.bin"]),
        (KV_CACHE, []),
        (KV_CACHE, ["1x8xf16=3"]),
        (LOOKUP, []),
        (BRANCH, []),
    ],
    ids=lambda each: each.partition("@main")[2][:24] if isinstance(each, str) else len(each),
)
def test_arguments_and_ops_of_every_kind_are_judged(text, inputs):
    Path("m.mlir").write_text(text)
    np.arange(16, dtype=np.float32).tofile("turn.bin")

    def planted(source):
        return source.replace("mulf", "addf").replace("complex.mul", "complex.add").replace("mul.Scalar", "div.Scalar")

    right = with_fault("m.mlir", str, inputs=inputs)
    assert right.outcome == "pass" and not any("before its dispatches" in note.text for note in right.notes)
    assert with_fault("m.mlir", planted, inputs=inputs).outcome == "mismatch"


def test_a_function_on_fp4_that_iree_cannot_export_still_has_its_kernel_judged():
    status, (answer,) = check(FP4, "--input", "2x8xf4E2M1FN=1.5", "--no-reduce")
    assert (status, answer["outcome"]) == (1, "error") and "unsupported element type" in answer["log"]
    assert [row["outcome"] for row in answer["dispatches"]] == ["pass"]


def test_narrow_inputs_are_read_however_they_were_saved():
    numbers = np.array([[1.5, -2]], ml_dtypes.float8_e5m2)
    np.save("e5m2.npy", numbers)
    for spelling in ("@e5m2.npy", "1x2xf8E5M2=@e5m2.npy"):
        assert to_f64(read_input(spelling, TensorType((1, 2), F8E5M2))).tolist() == [[1.5, -2]]
    Path("packed.bin").write_bytes(bytes([0xF1]))
    np.save("bytes.npy", np.array([1, -1], np.int8))
    np.save("int4.npy", np.array([1, -1], ml_dtypes.int4))
    for spelling in ("@packed.bin", "@bytes.npy", "@int4.npy", "2xi4=1,15"):
        assert read_input(spelling, TensorType((2,), I4)).tolist() == [1, -1], spelling


def test_a_campaign_varies_the_dispatches_of_a_model():
    Path("m.mlir").write_text(TWO_LAYERS.replace("?", "8").replace("(%n)", "()"))
    options = ("--cases=8", "--seed=1", "--no-known", "--no-reduce", "--dtypes=f32,f16,bf16", "--save-cases=cases")
    result = lpfuzz("--from", "m.mlir", *options, "--json")
    summary, sources = json.loads(result.stdout), [path.read_text() for path in Path("cases").iterdir()]
    assert "2 distinct kernels" in result.stderr and summary["faults"] == 0
    assert summary["targets"]["llvm-cpu"]["executed"] >= 6 and len(set(sources)) > 4
    assert any("softmax" in source for source in sources) and not any("conv" in source for source in sources)
    assert any("bf16" in source for source in sources)
    assert "does not go with --ops" in lpfuzz("--from", "m.mlir", "--ops", "math").stderr
