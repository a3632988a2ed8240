"""`lpfuzz check`, on the real compiler."""

import codecs
import io
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.checking import check, notes_of
from support.command_line import lpfuzz
from support.mlir_sources import SQUARE
from support.planted import tampered
from support.processes import BIN

from lpfuzz.fuzzer.checking.files import read_program
from lpfuzz.fuzzer.checking.input_spellings import read_input
from lpfuzz.fuzzer.checking.stepwise import inspect
from lpfuzz.fuzzer.compilers.iree.pasted_flags import read_flags
from lpfuzz.fuzzer.execution.user_source import Sample
from lpfuzz.generators.formats import BF16, to_f64
from lpfuzz.generators.graph.nodes import TensorType
from lpfuzz.generators.importing.functions import parse

pytestmark = pytest.mark.usefixtures("in_own_folder")

NARROWING = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf8E5M2> {
  %n = arith.negf %x : tensor<2xf32>
  %r = arith.truncf %n : tensor<2xf32> to tensor<2xf8E5M2>
  return %r : tensor<2xf8E5M2>
}
"""
FP8_MATMUL = """!a = !torch.vtensor<[1,16],f8E4M3FNUZ>
!b = !torch.vtensor<[16,1],f8E4M3FNUZ>
func.func @main(%a: !a, %b: !b) -> !torch.vtensor<[1,1],f8E4M3FNUZ> {
  %m = torch.aten.mm %a, %b : !a, !b -> !torch.vtensor<[1,1],f8E4M3FNUZ>
  return %m : !torch.vtensor<[1,1],f8E4M3FNUZ>
}
"""
SORTING = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %e = tensor.empty() : tensor<8xf32>
  %r = iree_linalg_ext.sort dimension(0) ins(%x : tensor<8xf32>) outs(%e : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32):
    %size = math.absf %a : f32
    %other = math.absf %b : f32
    %less = arith.cmpf olt, %size, %other : f32
    iree_linalg_ext.yield %less : i1
  } -> tensor<8xf32>
  return %r : tensor<8xf32>
}
"""


def test_a_programs_own_overflow_passes_and_is_explained():
    status, (answer,) = check(FP8_MATMUL, "--input", "1x16xf8E4M3FNUZ=4", "--input=16x1xf8E4M3FNUZ=4")
    (_, trusted), (line, text) = notes_of(answer)
    assert (status, answer["outcome"], line) == (0, "pass", 4) and "trusted" in trusted
    assert "256 exceeds 240" in text and "compiler agrees" in text
    assert not Path("lpfuzz.db").exists()


def test_a_wrong_result_is_blamed_and_stored_and_its_export_is_checked_again():
    status, (answer,) = check(NARROWING, "--input", "2xf32=1 -6e-5")
    witness = answer["witness"]
    assert (status, answer["outcome"], notes_of(answer)[0][0]) == (1, "mismatch", 3)
    assert (witness["inputs"], witness["actual"], witness["low"]) == ([np.float32(-6e-5)], 0, 2**-14)
    (finding,) = json.loads(lpfuzz("findings", "--json").stdout)
    assert (finding["ops"], finding["title"]) == (["truncf"], answer["title"])

    lpfuzz("export", 1, "-o", "out")
    again = lpfuzz("check", "out/1/case.json", "--json")
    assert (again.exit_code, json.loads(again.stdout)[0]["finding"]) == (1, 1)


@pytest.mark.parametrize(
    ("text", "arguments", "outcome"),
    [
        (NARROWING.replace("@main", "@other"), ["--input", "2xf32=-6e-5"], "mismatch"),
        (SQUARE + NARROWING.replace("f32", "f16").replace("@main", "@other"), [], "error"),
    ],
)
def test_a_source_that_is_stored_as_it_is_exports_rechecks_and_shows(text, arguments, outcome):
    status, (answer,) = check(text, "--no-reduce", *arguments)
    assert (status, answer["outcome"]) == (1, outcome)
    assert json.loads(lpfuzz("show", 1, "--json").stdout)["source"] == text
    assert json.loads(lpfuzz("recheck", "--json").stdout)[0]["result"] == "same"
    lpfuzz("export", 1, "-o", "out")
    path = f"{BIN}:{os.environ['PATH']}"
    assert subprocess.run(["out/1/run.sh"], env={"PATH": path}, capture_output=True).returncode == 1
    assert lpfuzz("dashboard", "--static", "site").exit_code == 0


def test_an_op_that_the_oracle_lacks_is_named_and_never_passes():
    status, answers = check(SORTING, "--target", "llvm-cpu,x86-64")
    assert (status, [each["outcome"] for each in answers]) == (0, ["unchecked"] * 2)
    (line, lacks), (_, compared), _ = notes_of(answers[0])
    assert line == 3 and "iree_linalg_ext.sort" in lacks and "equal those on x86-64" in compared


def test_a_target_without_a_device_is_not_run():
    status, (answer,) = check(
        SQUARE, "--", "iree-compile x.mlir --iree-hal-target-backends=cuda \\\n --iree-cuda-target=sm_80 -o x.vmfb"
    )
    assert (status, answer["target"], answer["outcome"]) == (0, "sm_80", "not-run")


def test_what_the_host_must_supply_is_no_finding():
    declaration, use = "func.func private @mine.w() -> tensor<2xf16>", "call @mine.w() : () -> tensor<2xf16>"
    text = SQUARE.replace("%r = arith.mulf %x, %x", f"%w = {use}\n  %r = arith.mulf %x, %w")
    status, (answer,) = check(f"{declaration}\n{text}", "--input", "2xf16=1")
    assert (status, answer["outcome"]) == (0, "unchecked") and "the module mine" in notes_of(answer)[0][1]


@pytest.mark.parametrize(
    ("flag", "outcome"),
    [
        ("--iree-execution-model=async-external", "not-run"),
        ("--output-format=vm-c", "not-run"),
        ("--iree-flow-break-dispatch=@square:0", "unchecked"),
    ],
)
def test_a_flag_that_changes_what_is_compiled_makes_no_finding(flag, outcome):
    status, (answer,) = check(SQUARE, "--", flag)
    assert (status, answer["outcome"]) == (0, outcome)
    assert any(flag.partition("=")[0] in text for _, text in notes_of(answer))


def test_a_transformer_block_passes_and_a_fault_in_it_is_found(cpu, tmp_path):
    from support.transformer import save_block

    save_block(tmp_path / "block.pt2")
    file = read_program("block.pt2")
    sample = Sample(file.text, "main", inputs=file.inputs)
    found = inspect(cpu, sample)
    assert found.outcome == "pass" and found.steps.coverage.checked > 0.9 * found.steps.coverage.elements

    planted = inspect(tampered(cpu, rewrite=lambda text: text.replace("torch.aten.silu", "torch.aten.relu")), sample)
    assert planted.outcome == "mismatch"
    assert "torch.aten.silu" in file.text.split("\n")[planted.blamed_line - 1]
    assert "transformer.py" in file.origins[planted.blamed_line]


def test_an_op_that_the_torch_dialect_lacks_is_decomposed():
    import torch

    torch.export.save(torch.export.export(torch.nn.BatchNorm1d(3).eval(), (torch.ones(2, 3),)), "norm.pt2")
    assert json.loads(lpfuzz("check", "norm.pt2", "--json").stdout)[0]["outcome"] == "pass"


def as_bytecode(text):
    parse(text).operation.write_bytecode(written := io.BytesIO())
    return written.getvalue()


LOCATED = (
    SQUARE.replace("%x : tensor<2xf16>\n", '%x : tensor<2xf16> loc(callsite("a(.py":7:1 at #far))\n')
    + '#far = loc("b.py":9:1)\n'
)


@pytest.mark.parametrize(
    ("data", "line"),
    [
        (codecs.BOM_UTF8 + SQUARE.replace("\n", "\r\n").encode(), 2),
        (SQUARE.encode("utf-16"), 2),
        (b"// RUN: iree-compile %s | FileCheck %s \xe9\n" + LOCATED.encode(), 3),
        (SQUARE.replace("func.func", "util.func public").replace("return", "util.return").encode(), 2),
        ((SQUARE.replace("func @square", "func private @unused") + SQUARE).encode(), 6),
        (as_bytecode(SQUARE), 4),
    ],
    ids=["bom-crlf", "utf-16", "run-line-and-locations", "util", "private", "bytecode"],
)
def test_files_as_people_have_them(data, line):
    result = lpfuzz("check", "-", "--input", "2xf16=[1,300]", "--json", stdin=data)
    ((number, text),) = notes_of(json.loads(result.stdout)[0])
    assert (result.exit_code, number) == (0, line) and "90000 exceeds 65504" in text


def test_elided_weights_get_stand_ins():
    weights = "%w = arith.constant dense_resource<__elided__> : tensor<2xf16>\n  %r = arith.addf %w"
    status, (answer,) = check(SQUARE.replace("%r = arith.mulf %x", weights))
    assert (status, answer["outcome"]) == (0, "pass") and "elided" in str(answer["notes"])


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (
            SQUARE.replace("mulf", "mullf"),
            [],
            "my model.mlir:2:8: custom op 'arith.mullf' is unknown\n    %r = arith.mullf",
        ),
        ("", [], "is empty"),
        ("\0\1\2", [], "neither MLIR"),
        ('{"format": 1}', [], "no case.json"),
        (SQUARE + NARROWING.replace("@main", "@other"), [], "square, other. Choose one with --function"),
        (SQUARE, ["--function", "sqare"], "Did you mean square?"),
        (SQUARE, ["--input", "3xf16=1"], "Input 0 is 3xf16, and square takes 2xf16"),
        (SQUARE, ["--input", "2xf16=1,2,3"], "3 numbers are given, and 2xf16 takes 2"),
        (SQUARE, ["--input", "2xf16=@my model.mlir"], f"has {len(SQUARE)} bytes, and 2xf16 takes 4"),
        (SQUARE, ["--input", "2xf16=@none.bin"], "none.bin: No such file"),
        (SQUARE, ["--input", "2xf16", "--input", "2xf16"], "takes 1 (2xf16)"),
        (SQUARE, ["--input", "99999999999xf16=1"], "inputs of up to 1,073,741,824"),
        (SQUARE, ["--", "--iree-no-such-flag"], "has no flag --iree-no-such-flag"),
        (SQUARE, ["--target", "x86-64", "--", "--iree-rocm-target=gfx942"], "Leave one out"),
        (SQUARE, ["--", "--iree-hal-target-backends=vulkan-spirv"], "no target for vulkan-spirv"),
    ],
)
def test_bad_input_names_its_cause(text, arguments, message):
    status, said = check(text, *arguments)
    assert status == 2 and message in said and os.listdir() == ["my model.mlir"]


def test_a_huge_file_is_refused_unread():
    with open("huge.mlir", "wb") as sparse:
        sparse.truncate(3 << 30)
    assert "larger than 2 GiB" in lpfuzz("check", "huge.mlir").stderr


def test_a_case_brings_no_flag_of_its_own():
    check(NARROWING.replace("f32", "f16"), "--no-reduce")
    lpfuzz("export", 1, "-o", "out")
    case = json.loads(Path("out/1/case.json").read_text())
    case["configuration"]["flags"] = ["--iree-hal-dump-executable-files-to=elsewhere"]
    status, said = check(json.dumps(case))
    assert status == 2 and "If you trust them" in said


def test_inputs_as_iree_run_module_spells_them():
    wanted, numbers = TensorType((2, 2), BF16), [[1.5, -2], [np.inf, 0]]
    np.save("wide.npy", np.array(numbers, ">f8"))
    np.save("own.npy", BF16.cast(numbers))
    np.save("bits.npy", BF16.to_bits(BF16.cast(numbers)))
    Path("a b.bin").write_bytes(BF16.cast(numbers).tobytes())
    typed = ("1.5 -2 inf 0", "[1.5 -2][inf 0]", "[[1.5,-2],[inf,0]]", "@wide.npy", "@bits.npy", "@a b.bin")
    for spelling in ("@own.npy", "own.npy", "@a b.bin", *(f"2x2xbf16={each}" for each in typed)):
        assert to_f64(read_input(spelling, wanted)).tolist() == numbers, spelling
    assert read_input("2xui8=255,1").tolist() == [-1, 1] and read_input("si64=-3").tolist() == -3


@pytest.mark.parametrize(
    ("words", "target", "flags", "runs"),
    [
        ("--iree-opt-level O3 -o a.vmfb", None, ["--iree-opt-level=O3"], True),
        ("build/tools/iree-compile a.mlir --iree-hal-target-backends=llvm-cpu", "x86-64", [], True),
        ("--output-format=vm-bytecode", None, ["--output-format=vm-bytecode"], True),
        ("--iree-native-bindings-support=false", None, ["--iree-native-bindings-support=false"], False),
        ("--iree-hal-target-device=local --iree-llvmcpu-target-cpu=host", "llvm-cpu", [], True),
        ("--iree-llvmcpu-target-cpu=znver5", "x86-64", ["--iree-llvmcpu-target-cpu=znver5"], False),
        ("--iree-llvmcpu-target-triple=aarch64-none-linux-android29", "aarch64", [], True),
        ("--iree-hal-target-device=hip --iree-hip-target=gfx1030", "gfx1100", ["--iree-rocm-target=gfx1030"], False),
    ],
)
def test_pasted_flags(words, target, flags, runs):
    for given in (words.split(), [words]):
        pasted = read_flags(given)
        assert (pasted.target and pasted.target.name, list(pasted.flags), not pasted.cannot_run) == (
            target,
            flags,
            runs,
        )
