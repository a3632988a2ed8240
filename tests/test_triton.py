"""Triton: its kernels, its failures, its exports and its bundles."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from support.command_line import lpfuzz
from support.exports import exported
from support.graphs import Graph, one_op
from support.planted import campaign, tampered

from lpfuzz.corpus.cases.case import Case
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.compilers.triton.language import TRITON
from lpfuzz.fuzzer.execution.recording import reproducer_of
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.fuzzer.triage.explaining import explained
from lpfuzz.generators.building.builder import generate_program
from lpfuzz.generators.building.inputs import generate_inputs
from lpfuzz.generators.building.space import ProgramSpace

pytestmark = pytest.mark.usefixtures("in_own_folder")
ADDITION = one_op("addf", ("9xbf16", [1, 2, 3]), ("9xbf16", 0.5))
MATMUL = one_op("matmul", ("33x70xf16", [1, 2, 3]), ("70x20xf16", [1, -1, 2]), to="33x20xf32", equation="mk,kn->mn")
ATTENTION = one_op(
    "attention",
    *(("1x17x16xf16", [0.5, -1, 0.25]), ("1x70x16xf16", [n / 70 for n in range(71)]), ("1x70x16xf16", range(71))),
    ("f32", 1),
    to="1x17x16xf32",
    equation="amk,ask,asn,,ams->amn",
)


@pytest.fixture(scope="module")
def triton(harness_for):
    return harness_for("gfx942", compiler="triton")


def subtracting(text):
    return re.sub(r"(= v\d+) \+ ", r"\1 - ", text)


def verdict_on(harness, graph, *flags):
    return judge(harness.alone(graph.case(replace(harness.configuration, flags=flags))), KnownBugs())


@pytest.mark.parametrize("is_kernel", [False, True])
def test_every_program_is_printed_as_python(is_kernel):
    space = ProgramSpace(language=TRITON, is_kernel=is_kernel)
    texts = [TRITON.print([generate_program(space, 0, index)]).text for index in range(200)]
    assert all(compile(text, "repro.py", "exec") for text in texts)
    wanted = ("tl.dot_scaled(", "tl.exp2(", "tl.cumsum(") if is_kernel else ('"rtz"', "while ", "libdevice.", "tl.sum(")
    assert all(any(part in text for text in texts) for part in wanted)


@pytest.mark.parametrize("ops", ["arithmetic,cast,compare,movement,gather,loop", "reduce,softmax,norm", "matmul,conv"])
def test_generated_kernels_pass_on_the_emulator(ops, triton):
    space = replace(ProgramSpace.parse("f32,f16,bf16", ops, 3), language=TRITON)
    programs = [generate_program(space, 0, index) for index in range(5)]
    cases = [Case(triton.configuration, each, generate_inputs(each, 0, at)) for at, each in enumerate(programs)]
    assert {judge(each, KnownBugs()).outcome for each in triton.packed(cases)[0]} == {"pass"}


def test_a_planted_fault_is_one_minimal_finding(triton, tmp_path):
    progress, (finding,) = campaign(tampered(triton, rewrite=subtracting), tmp_path / "db", 8, "bf16", "arithmetic", 2)
    assert finding.title == "[Triton][AMD] f32 addf gives a wrong value" and not progress.faults
    assert "v_sub_f32" in finding.reproducer.listing


@pytest.mark.parametrize(
    ("graph", "right", "wrong"),
    [
        (MATMUL, "range(0, 70,", "range(0, 64,"),
        (ATTENTION, r"(total\d+) \* v\d+", r"\1"),
        (one_op("truncf_toward_zero", ("4xf32", 1.999), to="4xbf16"), "rtz", "rtne"),
    ],
    ids=["the tail of a sum", "rescaling", "rounding"],
)
def test_a_fault_in_a_kernel_is_caught(graph, right, wrong, triton):
    pattern = right if "\\" in right else re.escape(right)
    assert verdict_on(triton, graph).outcome == "pass"
    assert verdict_on(tampered(triton, rewrite=lambda text: re.sub(pattern, wrong, text)), graph).outcome == "mismatch"


def test_a_store_without_its_mask_is_a_runtime_failure(triton):
    harness = tampered(triton, rewrite=lambda text: re.sub(r"(tl\.store.*), mask=\w+", r"\1", text))
    assert verdict_on(harness, ADDITION).attempt.failure.log.startswith("error: out-of-bounds store")


def test_tiles_that_no_launcher_would_take_are_unsupported(triton):
    large = one_op("matmul", ("256x512xf32", 1), ("512x256xf32", 1), to="256x256xf32", equation="mk,kn->mn")
    tiles = ("--TILE_M=64", "--TILE_N=64", "--TILE_K=128", "--num_stages=4")
    assert verdict_on(replace(triton, device=None), large, *tiles).outcome == "unsupported"


def test_an_export_is_one_script_that_tells_whether_the_bug_shows(triton, tmp_path):
    script = exported(tampered(triton, rewrite=subtracting), ADDITION, tmp_path / "1") / "repro.py"
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 0
    script.write_text(subtracting(script.read_text()))
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1


def test_a_failing_pass_is_named_with_its_input(triton):
    # Triton takes this, and no pass lowers it.
    adding = tampered(triton, rewrite=lambda text: text.replace("v4 + v5", "v4.to(tl.float8e5) + v5.to(tl.float8e5)"))
    case = reproducer_of(verdict_on(adding, ADDITION), triton)
    cause = explained(replace(case, source=adding.compiler.rewrite(case.source)), triton, KnownBugs()).cause
    assert cause.pass_name == "convert-triton-amdgpu-to-llvm" and "tt.func" in cause.reproducer


def test_a_bundle_runs_without_its_compiler():
    options = ("--dtypes=f16", "--ops=arithmetic", "--cases=4", "--seed=1", "--jobs=1")
    assert lpfuzz("bundle", "--compiler=triton", "--target=gfx942", "-o", "b.zip", *options).exit_code == 0
    summary = json.loads(lpfuzz("run-bundle", "b.zip", "--jobs=1", "--json", "--db=there.db").stdout)
    assert summary["targets"]["gfx942"]["outcomes"]["pass"] == 4


def test_nvidia_code_compiles_without_a_gpu(harness_for):
    harness = replace(harness_for("sm_90", compiler="triton"), device=None)
    assert verdict_on(harness, MATMUL).outcome == "not-run"
    assert verdict_on(harness, one_op("extf", ("4xf8E4M3FNUZ", 1), to="4xf32")).outcome == "unsupported"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--triton", "2.3.1"], "from 3.2.0 on"),
        (["--triton", "."], "holds no built Triton"),
        (["--compiler", "triton", "--dtypes", "fp8", "--ops", "arithmetic"], "too few of these types and ops"),
        (["--compiler", "triton", "--target", "sm_80", "--dtypes", "f8E4M3FN"], "none of these types on sm_80"),
        (["--compiler", "triton", "--", "--TRITON_OVERRIDE_DIR=x"], "no tile size"),
        (["--compiler", "triton", "--", "--TILE_M=512"], "takes one of 16, 32, 64, 128, 256"),
        (["--target", "sm_90"], "no target sm_90"),
    ],
)
def test_what_cannot_be_fuzzed_is_refused(arguments, cause):
    result = lpfuzz("--cases", 1, *arguments)
    assert result.exit_code == 2 and cause in result.stderr


def test_a_copy_into_lds_that_whole_waves_skip_is_no_fault(harness_for):
    graph = Graph()
    rows, column = graph.input("1x256xf32", [1, 2, 3]), graph.input("256xf32", [1, -1])
    spread = graph.op("broadcast", column, to="256x1xf32", axes=(1,))
    graph.op("matmul", rows, spread, to="1x1xf32", equation="mk,kn->mn")
    harness = harness_for("gfx950", compiler="triton")
    verdict = verdict_on(harness, graph, "--TILE_K=128")
    assert verdict.outcome == "pass" and "0x7fffffff" in harness.device.listing(verdict.attempt.pack.artifact)


def test_scaled_factors_may_lose_what_the_bf16_unit_loses(harness_for):
    graph, factors = Graph(), []
    for numbers in ([1, -1] + [0] * 30, [1] + [0] * 31):
        elements, scale = graph.input("1x1x32xf8E5M2", numbers), graph.input("1x1xf8E8M0FNU")
        spread = graph.op("broadcast", scale, to="1x1x32xf8E8M0FNU", axes=(2,))
        factors.append(graph.op("scaling_extf", elements, spread, to="f32"))
    graph.op("matmul", *factors, to="1x1xf32", equation="mgk,ngk->mn")
    verdict = verdict_on(harness_for("gfx1100", compiler="triton"), graph)
    assert verdict.outcome == "pass" and 0.9999 < verdict.attempt.outputs[0][0].item() < 1
