"""Signature tests are data: a real log, under the symptom that it should get.

To add one, put a file in data/logs/ and run the tests with LPFUZZ_REWRITE=1. Read what that writes.
"""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support.graphs import one_op
from support.names import signature_of_log

from lpfuzz.corpus.cases.case import Failure
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.signatures import diagnostics, titles
from lpfuzz.corpus.signatures.diagnostics import classify_exit, diagnose, symptom_of
from lpfuzz.corpus.signatures.symptom import WRONG_RESULT, Slack, Symptom
from lpfuzz.fuzzer.compilers.iree.profile import IREE_PROFILE
from lpfuzz.fuzzer.processes.limits import MAX_LOG_BYTES, capped_log
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import TARGETS
from lpfuzz.generators.printers.source import Source

LOGS = Path(__file__).parent / "data" / "logs"


def failure_in(name):
    log = (LOGS / name).read_text().partition("\n\n")[2]
    if name.startswith("emulator-"):
        return Failure(Outcome.RUNTIME, log)
    return Failure(classify_exit(log, "Stack dump" in log, IREE_PROFILE.refusals), log)


@pytest.mark.parametrize("path", sorted(LOGS.iterdir()), ids=lambda path: path.stem)
def test_symptom(path):
    failure = failure_in(path.name)
    header = f"SYMPTOM: {symptom_of(failure)}"
    if os.environ.get("LPFUZZ_REWRITE"):
        path.write_text(f"{header}\n\n{failure.log}")
    assert path.read_text().splitlines()[0] == header
    assert diagnose(failure.outcome, failure.log).marker in failure.log


def test_one_bug_has_one_symptom_in_two_releases():
    first, second = (symptom_of(failure_in(f"rocm-fp8-negf.{release}.txt")) for release in ("2.9.0", "3.2.0"))
    assert first.matches(second)


def test_a_symptom_matches_another_only_within_the_slack_that_is_asked_for():
    def slacks(first, second):
        return [slack for slack in Slack if first.matches(second, slack)]

    error, crash = Symptom(Outcome.ERROR, "no room", "First"), Symptom(Outcome.CRASH, frames=("a::f", "a::g"))
    assert slacks(error, replace(error, raw_message="other")) == list(Slack)
    assert slacks(error, replace(error, pass_name="Second")) == [Slack.PASS, Slack.CRASH_SITE]
    assert slacks(crash, replace(crash, frames=("a::g", "a::h"))) == [Slack.PASS, Slack.CRASH_SITE]
    assert slacks(crash, replace(crash, frames=("b::f",))) == [Slack.CRASH_SITE]
    assert not slacks(error, replace(error, message="other")) + slacks(error, crash) + slacks(error, WRONG_RESULT)


def test_every_row_of_the_tables_has_a_real_log():
    unused = {*diagnostics._MESSAGES, *(pattern for pattern, _, _ in diagnostics._CLEAN_UPS)}
    for path in LOGS.iterdir():
        log = failure_in(path.name).log
        unused.discard(next((row for row in diagnostics._MESSAGES if row.search(log)), None))
        message = diagnose(Outcome.ERROR, log).raw_message
        for pattern, replacement, _ in diagnostics._CLEAN_UPS:
            before, message = message, re.sub(pattern, replacement, message)
            unused -= {pattern} if message != before else set()
    assert not unused


def signatures(log_name):
    configuration = Configuration(TARGETS["gfx942"])
    graphs = [
        one_op("reduce_sum", ("8xf16",), to="f16", axes=(0,)),
        one_op("reduce_maximum", ("64xbf16",), to="bf16", axes=(0,)),
        one_op("matmul", ("8xf16",), ("8xf16",), to="f32", equation="k,k->"),
        one_op("matmul", ("8x8xf16",), ("8x8xf16",), to="8x8xf32", equation="mk,kn->mn"),
    ]
    return [signature_of_log(each.case(configuration), failure_in(log_name)) for each in graphs]


def test_a_generic_message_needs_the_ops_too():
    first_reduction, second_reduction, dot, matmul = signatures("rocm-bf16-rmsnorm-distribute.3.14.0.txt")
    assert first_reduction == second_reduction == dot != matmul


@pytest.mark.parametrize("path", sorted(LOGS.glob("emulator-*")), ids=lambda path: path.stem)
def test_a_hazard_is_named_by_its_kind_and_how_the_ops_are_tiled(path):
    first_reduction, second_reduction, dot, matmul = signatures(path.name)
    assert first_reduction == second_reduction == dot != matmul


def test_a_specific_message_is_enough():
    assert len(set(signatures("cpu-fp8-masked-reduction.3.14.0.txt"))) == 1


def test_running_out_of_memory_is_no_crash():
    assert classify_exit("LLVM ERROR: out of memory\nAllocation failed\nStack dump:\n", crashed=True) is Outcome.MEMORY


def test_crash_frames_are_named_without_a_symbolizer(cpu):
    text = (LOGS.parent / "while-uneven-carry.mlir").read_text()
    failure = cpu.compiler.compile(Source(text, ".mlir"), cpu.configuration, cpu.limits)
    assert failure.outcome is Outcome.CRASH
    assert " #0 0x" in failure.log and "llvm::sys::PrintStackTrace(" in failure.log and "iree_compiler" in failure.log
    assert sys.prefix not in failure.log


def test_a_long_log_keeps_the_pass_that_failed():
    log = b"error: x\n" + b"a" * 90000 + b"\n// IR Dump After VerifyPass Failed\n" + b"b" * 90000
    assert diagnose(Outcome.ERROR, capped_log(capped_log(log) + b"c" * 60000).decode()).pass_name == "VerifyPass"


@pytest.mark.parametrize("at", [*range(MAX_LOG_BYTES // 2 - 80, MAX_LOG_BYTES // 2 + 20, 20), 40000, 65500, 150000])
def test_a_long_log_keeps_its_whole_first_error_wherever_that_is(at):
    """The IR of a pass that fails without a word comes first. The log is capped as each part of it arrives."""
    dump = b"// IR Dump After SilentPass Failed\n" + b"  %0 = arith.addf %1, %2\n" * 8000
    whole, log = dump[:at] + b"\nrepro.mlir:3:8: error: failed to run translation of an executable\n" + dump, b""
    for start in range(0, len(whole), 1 << 16):
        log = capped_log(log + whole[start : start + (1 << 16)])
    assert diagnose(Outcome.ERROR, log.decode()) == diagnose(Outcome.ERROR, whole.decode())
    assert len(log) < MAX_LOG_BYTES + 3000


def test_what_a_type_lacks_is_one_finding_and_what_an_op_lacks_another():
    def signature(op, of):
        log = f"error: failed to legalize operation 'math.{op}' that was explicitly marked illegal\n"
        case = one_op(op, (of,)).case(Configuration(TARGETS["llvm-cpu"]))
        return signature_of_log(case, Failure(Outcome.ERROR, log))

    assert (
        signature("acos", "f8E5M2")
        == signature("ceil", "f8E4M3FN")
        != signature("erfc", "f32")
        != signature("cbrt", "f32")
    )


def left_over(graph, op):
    log = f"error: failed to legalize operation '{op}' that was explicitly marked illegal\n"
    return signature_of_log(graph.case(Configuration(TARGETS["llvm-cpu"])), Failure(Outcome.ERROR, log))


def test_an_op_that_is_left_over_is_the_one_that_the_log_names():
    graph = one_op("erfc", ("f32",))
    alone = left_over(graph, "math.erfc")
    graph.op("negf", graph.nodes[-1].result)
    assert left_over(graph, "math.erfc") == alone


def test_an_op_that_no_instruction_fits_is_one_finding_at_any_vector_length():
    case = one_op("clampf", *[("2xf32",)] * 3).case(Configuration(TARGETS["gfx942"]))
    logs = ("Cannot select: t1: v4f32 = FMED3 t2", "Do not know how to scalarize the result of this operator!")
    assert len({signature_of_log(case, Failure(Outcome.CRASH, f"LLVM ERROR: {e}\n")) for e in logs}) == 1


@pytest.mark.parametrize("operands", [" # D:1 0x10999450, 0x107c3d30", " 0x18dd25e0", ""])
def test_a_title_has_no_address_of_a_node(operands):
    log = f"LLVM ERROR: Cannot select: 0x107c6d80: bf16 = fcopysign{operands}\n"
    assert titles._detail(diagnose(Outcome.CRASH, log)) == "Cannot select: bf16 = fcopysign"


def test_the_tests_of_a_class_are_lowered_together():
    assert len({left_over(one_op(op, ("f32",), to="i1"), f"math.{op}") for op in ("isnan", "isinf")}) == 1


def test_a_symbol_that_is_named_after_its_type_makes_no_other_symptom():
    logs = (f'error: global "__hoisted_tensor_{each}" has no value\n' for each in ("13xbf16", "f32_0"))
    assert len({symptom_of(Failure(Outcome.ERROR, each)) for each in logs}) == 1


def test_python_running_out_of_memory_is_no_error():
    assert classify_exit("Traceback (most recent call last):\nMemoryError\n", crashed=False) is Outcome.MEMORY
