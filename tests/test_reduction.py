"""Reduction and naming, from known starts, on the real compiler's real bugs."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support.graphs import Graph, one_op
from support.planted import tampered

from lpfuzz.corpus.cases.case import Case, Failure
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.known_bugs.deviations import Miscompile
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.corpus.known_bugs.triggers import Trigger
from lpfuzz.corpus.signatures.symptom import Symptom
from lpfuzz.fuzzer.campaign.steering import steer_around
from lpfuzz.fuzzer.execution.recording import reproducer_of
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.fuzzer.reduction.graph import shapes, slicing
from lpfuzz.fuzzer.reduction.graph.reducer import GraphReduction
from lpfuzz.fuzzer.reduction.graph.subject import Subject
from lpfuzz.fuzzer.triage.probing import probes_of
from lpfuzz.fuzzer.triage.stages import TriageUnit
from lpfuzz.generators.building.builder import generate_program
from lpfuzz.generators.building.space import ProgramSpace
from lpfuzz.generators.graph.nodes import Spelling
from lpfuzz.oracles.symptoms import ErrorClass, ValueClass


def triaged(harness, graph, known_bugs=None):
    known_bugs = known_bugs or KnownBugs()
    verdict = judge(harness.alone(graph.case(harness.configuration)), known_bugs)
    return TriageUnit(harness, known_bugs, reproducer_of(verdict, harness), reduce=True)()


def buried_cast(narrow="f8E4M3FNUZ", wide="f16"):
    graph = Graph()
    total = graph.op("addf", graph.input(f"nx5x{narrow}"), graph.input(f"nx5x{narrow}"), spelling=Spelling.GENERIC)
    widened = graph.op("extf", total, to=wide, spelling=Spelling.GENERIC)
    graph.op("mulf", widened, graph.input(f"nx5x{wide}"))
    return graph


@pytest.fixture(scope="module")
def cast_failure(cpu):
    return triaged(cpu, buried_cast())


@pytest.fixture(scope="module")
def min_normal(cpu):
    """The product, 15 x 2^-10, rounds up to the smallest normal value. IREE 3.14.0 gives 0."""
    graph = Graph()
    product = graph.op("mulf", graph.input("3x4xf8E4M3FN", [1, 2, 1.875, 3]), graph.input("3x4xf8E4M3FN", 2.0**-7))
    graph.op("divf", product, graph.input("3x4xf8E4M3FN", 0.25))
    return triaged(cpu, graph)


def test_a_compile_failure_reduces_to_its_minimum(cast_failure):
    assert cast_failure.discovery.reproducer.source == (
        "func.func @main(%arg0: tensor<f8E4M3FNUZ>) -> tensor<f16> {\n"
        "  %0 = arith.extf %arg0 : tensor<f8E4M3FNUZ> to tensor<f16>\n"
        "  return %0 : tensor<f16>\n"
        "}\n"
    )


def test_steering_takes_out_only_the_trigger(cast_failure, cpu):
    known_bugs = KnownBugs().with_bugs([cast_failure.lessons[0]])
    case = buried_cast("f8E5M2").case(cpu.configuration)
    steered = steer_around(case, known_bugs)
    assert steered.program.op_names == ["addf", "mulf"] and len(steered.program.results) == 2
    assert judge(cpu.alone(steered), known_bugs).outcome == "pass"

    for wide in ("f32", "bf16"):
        harmless = buried_cast(wide=wide).case(cpu.configuration)
        assert steer_around(harmless, known_bugs) is harmless


def test_a_trigger_keeps_the_shape_that_it_needs(cpu):
    def summed(size):
        return one_op("reduce_sum", (f"{size}xf8E5M2",), to="f8E5M2", axes=(0,))

    known_bugs = KnownBugs().with_bugs([triaged(cpu, summed(127)).lessons[0]])
    held = [known_bugs.triggers_in(summed(size).program(), cpu.configuration) for size in (127, "n", 128, 2)]
    assert list(map(bool, held)) == [True, True, False, False]


def test_a_bug_in_a_hidden_cast_reduces_to_that_cast(min_normal):
    reproducer = min_normal.discovery.reproducer
    assert (reproducer.ops, reproducer.inputs[0].tolist()) == (["truncf"], 15 * 2.0**-10)
    assert "truncf from f32 to fp8 gives zero when the result is the smallest normal" in min_normal.discovery.name.title


def test_a_bug_in_a_cast_that_the_compiler_adds_reduces_to_that_cast(harness_for):
    graph = Graph()
    wide = graph.op("extf", graph.input("f16", 2.0**-15), to="f32")
    graph.op("maximumf", wide, graph.op("constant", to="f32", bits=0))
    first = triaged(harness_for("x86-64"), graph)
    assert first.discovery.reproducer.ops == ["truncf"]

    again = triaged(harness_for("x86-64"), graph, KnownBugs().with_bugs([first.lessons[0]]))
    assert (again.discovery, again.known) == (None, {first.discovery.name.signature})


def test_a_reduction_that_only_its_neighbours_make_fail_when_short_is_the_finding_of_a_long_one(cpu):
    def wrong_if_long_or_fused(text):
        length = int(re.search(r"tensor<(\d+)xf32>|$", text)[1] or 1)
        is_struck = "reduc" in text and (length >= 16 or "math.absf" in text)
        return text.replace("maximumf", "minimumf") if is_struck else text

    harness, graph = tampered(cpu, rewrite=wrong_if_long_or_fused), Graph()
    graph.op("absf", graph.op("reduce_maximum", graph.input("4xf32", [1, 2, 3, 4]), to="f32", axes=(0,)))
    first = triaged(harness, graph)
    assert first.discovery.reproducer.ops == ["reduce_maximum"]

    again = triaged(harness, graph, KnownBugs().with_bugs([first.lessons[0]]))
    assert (again.discovery, again.known) == (None, {first.discovery.name.signature})


def test_a_repeat_through_another_type_and_op_needs_no_reduction(min_normal, cpu):
    case = one_op("divf", ("8xf8E5M2", 1.75 * 2.0**-14), ("8xf8E5M2", 2)).case(cpu.configuration)
    verdict = judge(cpu.alone(case), KnownBugs().with_bugs([min_normal.lessons[0]]))
    assert (verdict.outcome, verdict.known, verdict.wrong) == ("mismatch", {min_normal.discovery.name.signature}, None)


def test_a_known_bug_hides_no_other_in_the_same_op(min_normal, cpu):
    attempt = cpu.alone(one_op("truncf", ("2xf32", [0.0155, 3]), to="f8E4M3FN").case(cpu.configuration))
    attempt.outputs[0][0][1] = 0
    verdict = judge(attempt, KnownBugs().with_bugs([min_normal.lessons[0]]))
    assert verdict.known and verdict.wrong.index == (1,)


def test_a_dropped_rounding_is_one_finding_whatever_follows(cpu):
    def followed_by(name, **details):
        graph = Graph()
        narrow = graph.op("truncf", graph.input("f32", 1 + 2.0**-9), to="bf16")
        graph.op(name, narrow, *([] if details else [graph.input("bf16", 1)]), **details)
        return graph

    report = triaged(cpu, followed_by("extf", to="f32"))
    assert report.discovery.name.title == "[CPU] the rounding of an explicit truncf to bf16 is dropped"
    verdict = judge(cpu.alone(followed_by("subf").case(cpu.configuration)), KnownBugs().with_bugs([report.lessons[0]]))
    assert verdict.known and not verdict.wrong


def test_strict_reports_a_freedom_by_its_name(harness_for):
    report = triaged(harness_for("llvm-cpu", strict=True), one_op("mulf", ("4xf32", 1e-40), ("4xf32", 3)))
    assert report.discovery.name.title == "[CPU] f32 and bf16 subnormals are flushed to zero"


def test_dropping_an_axis_rewrites_the_equation(cpu):
    graph = one_op("matmul", ("2x3x4xf32",), ("2x4x5xf32",), to="2x3x5xf32", equation="bmk,bkn->bmn")
    candidates = filter(None, shapes.drop_axes(Subject(graph.case(cpu.configuration))))
    assert [each.program.nodes[0].attributes.equation for each in candidates] == [
        "mk,kn->mn",
        "bk,bkn->bn",
        "bmk,bk->bm",
    ]


def test_a_value_that_is_cut_off_keeps_its_contents(cpu):
    graph = Graph()
    graph.op("negf", graph.op("addf", graph.input("2xf16", [1, 2]), graph.input("2xf16", 10)))
    (candidate,) = filter(None, slicing.replace_by_input(Subject(graph.case(cpu.configuration))))
    assert (candidate.program.op_names, candidate.input_sets[0][0].tolist()) == (["negf"], [11, 12])


def with_wrong_answer(harness, graph, answer):
    attempt = harness.alone(graph.case(harness.configuration))
    return replace(attempt, outputs=((np.full_like(attempt.outputs[0][0], answer),),))


@pytest.mark.parametrize("name", ["reduce_maximum", "reduce_sum"])
def test_a_known_bug_in_rounding_does_not_excuse_any_fold(name, min_normal, cpu):
    graph = one_op(name, ("4xf8E4M3FN", [0.140625, 3, 7, 0]), to="f8E4M3FN", axes=(0,))
    verdict = judge(with_wrong_answer(cpu, graph, -448), KnownBugs().with_bugs([min_normal.lessons[0]]))
    assert verdict.wrong and not verdict.known


def test_a_known_bug_at_ties_excuses_only_ties(cpu):
    def cast(number):
        return one_op("truncf", ("f32", number), to="f16")

    known = KnownBugs().with_bugs([Miscompile("tie", cast(1).program(), ValueClass.TIE, ErrorClass.ONE_ULP)])
    at_tie, elsewhere = (judge(with_wrong_answer(cpu, cast(each), 1 + 2.0**-10), known) for each in (1 + 2.0**-11, 1))
    assert (at_tie.known, at_tie.wrong) == ({"tie"}, None) and elsewhere.wrong


def test_a_reduction_without_time_is_not_called_reduced(cpu, monkeypatch):
    monkeypatch.setattr("lpfuzz.fuzzer.triage.stages.REDUCTION_CPU_SECONDS", 0)
    discovery = triaged(cpu, buried_cast()).discovery
    assert not discovery.is_reduced and "a program fails to compile" in discovery.name.title


def test_a_reduction_whose_ops_are_not_settled_gets_more_time(cpu, cast_failure, monkeypatch):
    monkeypatch.setattr("lpfuzz.fuzzer.triage.stages.REDUCTION_CPU_SECONDS", 0.001)
    monkeypatch.setattr("lpfuzz.fuzzer.triage.stages._SPARE_BUDGETS", 30_000)
    discovery = triaged(cpu, buried_cast()).discovery
    assert discovery.is_reduced and discovery.name == cast_failure.discovery.name


def test_a_program_without_floats_is_not_said_to_fail_in_any(cpu):
    attempt = with_wrong_answer(cpu, one_op("addi", ("i32", 1), ("i32", 1)), 3)
    assert probes_of(GraphReduction(cpu, KnownBugs(), judge(attempt, KnownBugs()), 5)) == ()


def test_a_trigger_on_one_kind_of_matmul_leaves_the_others():
    def matmul(equation, *types):
        return one_op("matmul", (types[0],), (types[1],), to=types[2], equation=equation).program()

    trigger = Trigger("", Symptom(Outcome.ERROR), matmul("mk,mk->m", "2x2xf32", "2x2xf32", "2xf32"), {})
    assert trigger.nodes_in(matmul("bmk,bkn->bmn", "4x3x8xf32", "4x8x5xf32", "4x3x5xf32"), "linalg")
    assert not trigger.nodes_in(matmul("mk,kn->mn", "8x8xf32", "8x8xf32", "8x8xf32"), "linalg")


def test_the_first_op_with_a_wrong_result_is_blamed(cpu):
    """The plant needs both ops, and spoils the first."""
    harness = tampered(cpu, rewrite=lambda text: text.replace("arith.addf", "arith.subf") if "negf" in text else text)
    graph = Graph()
    graph.op("negf", graph.op("addf", graph.input("f32", 3), graph.input("f32", 1)))
    reproducer = triaged(harness, graph).discovery.reproducer
    assert reproducer.ops == ["addf", "negf"]
    assert (reproducer.blame.op, reproducer.blame.lines, reproducer.blame.is_certain) == ("addf", (2,), True)


def test_a_failure_says_which_types_it_affects(cast_failure):
    results = {each.name: each.result for each in cast_failure.discovery.reproducer.probes}
    assert results["f8E5M2"] == "same" and results["f32"] == "passes"


def test_a_composite_op_reduces_to_the_part_that_is_wrong(cpu):
    harness = tampered(cpu, rewrite=lambda text: text.replace("math.rsqrt", "math.sqrt"))
    graph = one_op("layer_norm", ("4x8xf32", range(32)), axes=(1,), epsilon=1e-5)
    assert triaged(harness, graph).discovery.reproducer.ops == ["rsqrt"]


def test_a_convolution_shrinks_along_its_tied_axes(cpu):
    harness = tampered(
        cpu, answer=lambda source: Failure(Outcome.ERROR, "error: x\n") if "conv_1d" in source.text else None
    )
    graph = one_op("conv", ("2x9x4xf32",), ("3x4x8xf32",), to="2x4x8xf32", equation="nWc,jcf->nwf", step=2, dilation=1)
    assert {each.shape for each in triaged(harness, graph).discovery.reproducer.program.values} == {(1, 1, 1)}


def test_a_trigger_is_seen_inside_a_loop(cast_failure, cpu):
    space = ProgramSpace.parse("f16,f8E5M2", "loop,cast", 1)
    programs = (generate_program(space, 0, index) for index in range(500))
    looping = next(each for each in programs if each.nodes[-1].attributes.body and "extf" in each.op_names)
    assert KnownBugs().with_bugs([cast_failure.lessons[0]]).is_triggered_by(Case(cpu.configuration, looping, ()))
