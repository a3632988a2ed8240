"""`--compiler command`, on IREE's own `iree-opt` and on a script that stands for a tool with a bug."""

import json
import shlex
import subprocess
import sys

import pytest
from support.command_line import lpfuzz

from lpfuzz.fuzzer.compilers.iree.compiler import IreeCompiler

OPT = shlex.quote(str(IreeCompiler.load().executable.with_name("iree-opt")))
SMALL = ["--seed", 1, "--jobs", 1, "--json"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_real_pass_pipeline_is_fuzzed_and_its_failure_reduced_and_exported(tmp_path):
    command = f"{OPT} {{}} --pass-pipeline='builtin.module(func.func(iree-convert-bf16-arith-to-f32),cse)'"
    summary = lpfuzz("--command", command, "--dtypes", "bf16,f32", "--ops", "arithmetic", "--cases", 64, *SMALL)
    target = json.loads(summary.stdout)["targets"]["command"]
    assert target["outcomes"]["not-run"] > 50 and target["executed"] == 0

    finding, *_ = json.loads(lpfuzz("findings", "--json").stdout)
    assert finding["compiler"] == "command" and finding["title"].startswith("[iree-opt] ") and len(finding["ops"]) == 1
    lpfuzz("export", finding["id"], "-o", "out")
    assert subprocess.run([tmp_path / "out" / str(finding["id"]) / "run.sh"], capture_output=True).returncode == 1

    def rechecked(*options):
        return json.loads(lpfuzz("recheck", finding["id"], "--json", *options).stdout)[0]["result"]

    assert rechecked() == "could-not-run"
    assert rechecked("--command", command) == "same"
    assert rechecked("--command", f"{OPT} {{}} --cse") == "passes"
    assert "is in iree-opt" in lpfuzz("bisect", finding["id"]).stderr


def test_a_crash_on_an_onnx_model_is_one_finding_and_a_refusal_is_none(tmp_path):
    onnx = pytest.importorskip("onnx")
    (tmp_path / "my tool.py").write_text(
        "import os, sys\n"
        "model = open(sys.argv[1].removeprefix('--in='), 'rb').read()\n"
        "assert sys.argv[2] == '$HOME; >x'\n"
        "if b'Div' in model: sys.exit('error: Div is not supported')\n"
        "if b'Neg' in model: print('what():  Wrong operand type!', flush=True); os.abort()\n"
    )
    command = f"{shlex.quote(sys.executable)} -S 'my tool.py' --in={{}} '$HOME; >x'"
    options = ["--format", "onnx", "--dtypes", "bf16", "--ops", "arithmetic", "--cases", 24]
    summary = json.loads(lpfuzz("--compiler", "command", "--command", command, *options, *SMALL).stdout)
    assert summary["targets"]["command"]["outcomes"]["unsupported"] and not summary["faults"]

    (finding,) = json.loads(lpfuzz("findings", "--json").stdout)
    assert (finding["kind"], finding["ops"]) == ("crash", ["negf"]) and "Wrong operand type!" in finding["title"]
    lpfuzz("export", "--all", "-o", "out")
    onnx.checker.check_model(onnx.load(tmp_path / "out/1/repro.onnx"))
    assert subprocess.run([tmp_path / "out/1/run.sh"], capture_output=True).returncode == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--compiler", "command"], "Give the command line"),
        (["--command", ""], "needs {} where the file goes"),
        (["--command", "true"], "needs {} where the file goes"),
        (["--command", "no-such-tool {}"], "no program that can run"),
        (["--command", "true '{}"], "no closing quotation"),
        (["--command", "false {}"], "The command fails on a program that only adds"),
        (["--command", "true {}", "--target", "gfx942"], "The command line chooses that"),
        (["--command", "true {}", "--format", "onnx", "--frontend", "torch"], "which reads onnx"),
        (["--command", "true {}", "--format", "onnx", "--ops", "attention"], "ONNX has too few"),
        (["--target", "command"], "is no target"),
        (["--compiler", "inductor", "--iree", "3.2.0"], "--iree goes with --compiler iree"),
        (["--compiler", "inductor", "--target", "gfx942"], "It has llvm-cpu"),
        (["--compiler", "inductor", "--device", "cuda"], "does not go with"),
        (["--compiler", "inductor", "--frontend", "linalg"], "which reads torch"),
        (["--flydsl", "../x"], "is no FlyDSL release"),
        (["--compiler", "flydsl", "--ops", "matmul"], "FlyDSL has too few"),
        (["bundle", "-o", "b", "--compiler", "flydsl", "--target", "gfx942"], "holds code from IREE or Triton"),
    ],
)
def test_bad_choices_are_explained(options, message):
    result = lpfuzz(*options, "--cases", 1)
    assert result.exit_code == 2 and message in result.stderr
