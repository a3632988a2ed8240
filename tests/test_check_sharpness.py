"""A pass of `check` means that a fault would have shown, and targets that differ grossly are a finding."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.command_line import lpfuzz
from support.planted import tampered

from lpfuzz.fuzzer.checking.check import Filing, check_targets
from lpfuzz.fuzzer.checking.files import UserFile
from lpfuzz.fuzzer.checking.requests import Request
from lpfuzz.fuzzer.commands.shared import open_store
from lpfuzz.fuzzer.execution.user_source import Sample
from lpfuzz.generators.formats import BF16
from lpfuzz.oracles.expectation import Expectation
from lpfuzz.reports.checks import check_json

pytestmark = pytest.mark.usefixtures("in_own_folder")

LONG_SUM = """func.func @main(%a: tensor<6x32768xbf16>, %b: tensor<32768x4xbf16>) -> tensor<6x4xbf16> {
  %start = arith.constant dense<0.000000e+00> : tensor<6x4xf32>
  %sum = linalg.matmul ins(%a, %b : tensor<6x32768xbf16>, tensor<32768x4xbf16>)
    outs(%start : tensor<6x4xf32>) -> tensor<6x4xf32>
  %r = arith.truncf %sum : tensor<6x4xf32> to tensor<6x4xbf16>
  return %r : tensor<6x4xbf16>
}
"""
# The oracle lacks f64.
UNKNOWN = """func.func @main(%q: tensor<64xi8>, %p: tensor<64xi8>, %x: tensor<64xf32>) -> tensor<64xf32> {
  %n = arith.muli %q, %p : tensor<64xi8>
  %f = arith.sitofp %n : tensor<64xi8> to tensor<64xf64>
  %w = arith.extf %x : tensor<64xf32> to tensor<64xf64>
  %s = arith.addf %f, %w : tensor<64xf64>
  %r = arith.truncf %s : tensor<64xf64> to tensor<64xf32>
  return %r : tensor<64xf32>
}
"""


def checked(text, *harnesses, inputs=None):
    # The oracle lacks f64, and with this flag the dispatches have it too.
    flags = ("--iree-input-demote-f64-to-f32=false",)
    sample, notes = Sample(text, "main", flags, inputs), [[]] * len(harnesses)
    request = Request(UserFile("model.mlir", text), sample, harnesses, notes, harnesses[0].limits)
    return check_targets(request, Filing(lambda: open_store(Path("lpfuzz.db"), create=True), may_reduce=False))


def with_fault(harness, right, wrong):
    return tampered(harness, rewrite=lambda text: text.replace(right, wrong))


def said(answer):
    return " ".join(note.text for note in answer.notes)


def test_a_long_sum_passes_and_its_own_results_are_counted_apart(cpu):
    (answer,) = checked(LONG_SUM, cpu)
    document = check_json(answer)
    assert (document["outcome"], document["elements"], document["steps"]["elements"]) == ("pass", 24, 48)


def test_a_long_sum_that_starts_at_one_is_a_mismatch(cpu):
    (answer,) = checked(LONG_SUM, with_fault(cpu, "0.000000e+00", "1.0"))
    assert (answer.outcome, answer.witness.actual - answer.witness.reference) == ("mismatch", 1)


def test_a_long_sum_does_not_pass_with_a_fault_that_its_bounds_allow(cpu):
    random = np.random.default_rng(0)
    inputs = tuple(BF16.cast(random.normal(size=shape)) for shape in ((6, 32768), (32768, 4)))
    right, wrong = (
        checked(LONG_SUM, with_fault(cpu, "0.000000e+00", start), inputs=inputs)[0] for start in ("0.0", "8.0")
    )
    assert (right.outcome, wrong.outcome) == ("pass", "unchecked")
    assert [note.line for note in wrong.notes if "too wide" in note.text] == [3]


def test_a_right_copy_does_not_vouch_for_a_program_that_gives_other_results(cpu):
    inputs = tuple(BF16.cast(np.random.default_rng(0).normal(size=shape)) for shape in ((6, 32768), (32768, 4)))
    only_whole = tampered(cpu, rewrite=lambda text: text.replace("0.000000e+00", "8.0") if text == LONG_SUM else text)
    (answer,) = checked(LONG_SUM, only_whole, inputs=inputs)
    assert answer.outcome == "unchecked" and "too far from the copy's" in said(answer)


def test_a_gross_difference_between_targets_is_a_finding_that_no_oracle_backs(cpu, harness_for):
    right, wrong = checked(UNKNOWN, cpu, with_fault(harness_for("x86-64"), "arith.muli", "arith.addi"))
    assert (right.outcome, wrong.outcome, wrong.compared_with) == ("unchecked", "mismatch", "llvm-cpu")
    assert "no oracle backs this" in wrong.title and "differ grossly on x86-64" in said(right)
    lpfuzz("export", wrong.finding_id, "-o", "out")
    assert "No oracle backs this finding" in Path("out/1/report.md").read_text()
    assert json.loads(lpfuzz("recheck", "--json").stdout)[0]["result"] == "passes"


def test_a_difference_in_the_last_bits_is_no_finding(cpu, harness_for):
    def scaled(text):
        factor = "%c = arith.constant dense<1.000001> : tensor<64xf32>\n  %t = arith.mulf %r, %c : tensor<64xf32>"
        return text.replace("return %r", f"{factor}\n  return %t")

    answers = checked(UNKNOWN, cpu, tampered(harness_for("x86-64"), rewrite=scaled))
    assert all(answer.outcome == "unchecked" and "differ slightly" in said(answer) for answer in answers)


def test_a_result_that_jumps_with_its_inputs_is_no_finding(cpu, harness_for):
    text = """func.func @main(%x: tensor<4096xf32>) -> tensor<4096xi1> {
      %w = arith.extf %x : tensor<4096xf32> to tensor<4096xf64>
      %edge = arith.constant dense<1.0> : tensor<4096xf64>
      %r = arith.cmpf ogt, %w, %edge : tensor<4096xf64>
      return %r : tensor<4096xi1>
    }"""
    answers = checked(text, cpu, with_fault(harness_for("x86-64"), "dense<1.0>", "dense<1.004>"))
    for answer in answers:
        assert answer.outcome == "unchecked" and "need be no bug" in said(answer), said(answer)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float16])
def test_a_result_that_the_oracle_lacks_is_neither_wrong_nor_checked(dtype):
    array = np.array([0, 1, -1, 2**62]).astype(dtype) if dtype is not np.float16 else np.float16([0, -np.inf, np.nan])
    anything = Expectation.anything_like(array)
    assert not anything.rejects(array).any() and anything.coverage().checked == 0


@pytest.mark.parametrize(
    ("use", "addressing"),
    [
        ("arith.divsi %q, %p : tensor<64xi8>", {1}),
        ("arith.shli %p, %q : tensor<64xi8>", {0}),
        ("arith.muli %q, %p : tensor<64xi8>\n  %i = arith.index_cast %n : tensor<64xi8> to tensor<64xindex>", {0, 1}),
        ("arith.xori %q, %p : tensor<64xi8>", set()),
    ],
)
def test_only_integers_that_may_be_invalid_are_left_at_zero(use, addressing):
    sample = Sample(UNKNOWN.replace("arith.muli %q, %p : tensor<64xi8>", use), "main")
    assert sample.addressing == addressing
