"""One bug is one finding, whichever target or function shows it."""

from graphs import one_op
from test_reduction import triaged

from lpfuzz.corpus.knowledge import Knowledge
from lpfuzz.corpus.wrong_results import name_wrong_result
from lpfuzz.fuzzer.attribution import shared_with_baseline
from lpfuzz.fuzzer.verdict import judge, reproducer_of


def signature_on(harness, graph):
    verdict = judge(harness.alone(graph.case(harness.configuration)), Knowledge())
    name, _ = name_wrong_result(reproducer_of(verdict, harness), is_reduced=True)
    return shared_with_baseline(name, verdict, harness).signature


def test_a_bug_that_the_cpu_shares_has_one_signature_and_one_that_it_lacks_has_its_own(cpu, harness_for):
    gpu, shared = harness_for("gfx942"), one_op("asinh", ("f32", -1e30))
    assert signature_on(gpu, shared) == signature_on(cpu, shared)
    assert "| rocm |" in signature_on(gpu, one_op("maximumf", ("f32", float("nan")), ("f32", 1)))


def test_a_function_that_is_wrong_through_a_known_cast_is_that_finding(cpu):
    cast = triaged(cpu, one_op("truncf", ("f32", 0.0155), to="f8E4M3FN"))
    function = triaged(cpu, one_op("sin", ("f8E4M3FN", 2.0**-6)), Knowledge())
    assert function.discovery.name.signature == cast.discovery.name.signature


def test_a_function_that_is_built_from_a_known_one_is_that_finding(cpu):
    sine = triaged(cpu, one_op("sin", ("f32", 1e10)))
    tangent = triaged(cpu, one_op("tan", ("f32", 1e10)), Knowledge().with_lesson(sine.lessons[0]))
    assert tangent.discovery is None and tangent.known == {sine.discovery.name.signature}
