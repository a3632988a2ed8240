"""One failing program must not cost the others their verdicts, or many compiles."""

from dataclasses import replace

import pytest
from support.graphs import Graph, one_op
from support.planted import campaign, tampered

from lpfuzz.corpus.cases.case import Failure
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.corpus.known_bugs.triggers import Trigger
from lpfuzz.corpus.signatures.diagnostics import symptom_of
from lpfuzz.fuzzer.campaign.steering import steer_around
from lpfuzz.fuzzer.compilers.iree.profile import IREE_PROFILE
from lpfuzz.fuzzer.execution.canary import what_is_broken
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.generators.graph.nodes import Spelling


def cases_with(harness, odd_one):
    graphs = [one_op("addf", (f"{size}xf32", size), (f"{size}xf32", 1)) for size in range(2, 9)]
    graphs.insert(5, odd_one)
    return [each.case(harness.configuration) for each in graphs]


def outcomes(attempts):
    return [judge(each, KnownBugs()).outcome for each in attempts]


@pytest.mark.parametrize("target", [target.name for target in IREE_PROFILE.targets])
def test_every_target_compiles(target, harness_for):
    assert what_is_broken(harness_for(target)) is None


def test_the_diagnostic_finds_the_culprit_without_halving(cpu):
    harness = tampered(cpu)
    attempts, joint = harness.packed(cases_with(cpu, one_op("extf", ("8xf8E4M3FN",), to="f16")))
    assert outcomes(attempts) == ["pass"] * 5 + ["error"] + ["pass"] * 2
    assert (len(harness.compiler.sources), joint) == (3, [])


def test_a_failure_to_link_is_found_without_halving(cpu):
    harness = tampered(cpu)
    attempts, joint = harness.packed(cases_with(cpu, one_op("log10", ("8xf32",))))
    assert outcomes(attempts) == ["pass"] * 5 + ["error"] + ["pass"] * 2
    assert "undefined symbol" in attempts[5].failure.log and (len(harness.compiler.sources), joint) == (3, [])


def test_the_flags_of_packs_reach_only_packs_and_their_joint_failures(cpu):
    def answer(source):
        return Failure(Outcome.ERROR, "error: planted\n") if source.text.count("addf") > 1 else None

    flags = cpu.compiler.pack_flags(cpu.configuration)
    harness = replace(tampered(cpu, answer=answer), pack_flags=flags)
    attempts, (joint,) = harness.packed(cases_with(cpu, one_op("negf", ("8xf32",)))[:2])
    assert flags and joint.case.configuration.flags == flags
    assert harness.compiler.flags == [flags, (), ()] and outcomes(attempts) == ["pass"] * 2


def test_a_failure_without_a_location_is_found_by_halving(cpu):
    harness = tampered(cpu, answer=lambda source: Failure(Outcome.CRASH, "") if "negf" in source.text else None)
    attempts, joint = harness.packed(cases_with(cpu, one_op("negf", ("8xf32",))))
    assert (outcomes(attempts), joint) == (["pass"] * 5 + ["crash"] + ["pass"] * 2, [])


def test_a_slow_program_runs_to_the_limit_only_in_its_pack_and_alone(cpu, monkeypatch):
    timeouts = []

    def answer(source):
        if "negf" in source.text:
            timeouts.append(source)
            return Failure(Outcome.TIMEOUT, "")

    monkeypatch.setattr("lpfuzz.fuzzer.execution.harness.cpu_seconds_used", lambda: 100 * len(timeouts))
    attempts, joint = tampered(cpu, answer=answer).packed(cases_with(cpu, one_op("negf", ("8xf32",))))
    assert (outcomes(attempts), joint, len(timeouts)) == (["pass"] * 5 + ["timeout"] + ["pass"] * 2, [], 2)


def test_a_deliberate_refusal_is_unsupported(harness_for):
    harness = harness_for("gfx942", device="none")
    graphs = [one_op("truncf", ("8xf32",), to=each) for each in ("f8E4M3FN", "f8E4M3FNUZ")]
    assert outcomes(harness.packed([each.case(harness.configuration) for each in graphs])[0]) == [
        "unsupported",
        "not-run",
    ]


def test_dynamic_sizes_of_packed_programs_are_independent(cpu):
    def summed(length):
        graph = Graph()
        source = graph.input("nxf32")
        graph.arrays[source] = source.element.cast([1] * length)
        graph.op("reduce_sum", source, to="f32", axes=(0,))
        return graph.case(cpu.configuration)

    assert [float(each.outputs[0][0]) for each in cpu.packed([summed(2), summed(37)])[0]] == [2, 37]


def test_a_failure_that_needs_neighbours_is_reduced_with_them(cpu, tmp_path):
    def answer(source):
        return Failure(Outcome.ERROR, "error: planted\n") if "mulf" in source.text and "addf" in source.text else None

    progress, findings = campaign(
        tampered(cpu, answer=answer), tmp_path / "db", 12, "f32", "arithmetic", 1, pack_size=12
    )
    assert progress.targets["llvm-cpu"].tally.outcomes == {"pass": 12}
    assert [sorted(each.reproducer.ops) for each in findings] == [["addf", "mulf"]]


def test_a_failure_that_does_not_repeat_is_kept_as_flaky(cpu, tmp_path):
    failures = [Failure(Outcome.CRASH, "LLVM ERROR: planted\n")]
    harness = tampered(cpu, answer=lambda _source: failures.pop() if failures else None)
    _, findings = campaign(harness, tmp_path / "db", 1, "f32", "arithmetic")
    assert [(each.kind, each.is_flaky) for each in findings] == [("crash", True)]


def test_a_second_try_that_something_else_ends_leaves_the_failure_to_the_next_campaign(cpu, tmp_path):
    crash = Failure(Outcome.CRASH, "LLVM ERROR: planted\n")
    answers = [Failure(Outcome.UNCHECKED, "the compiler ended with SIGKILL, sent by something else\n"), crash]
    harness = tampered(cpu, answer=lambda _source: answers.pop() if answers else crash)
    progress, findings = campaign(harness, tmp_path / "db", 1, "f32", "arithmetic", reduce=False)
    assert (progress.pending, findings) == (1, [])
    progress, findings = campaign(harness, tmp_path / "db", 1, "f32", "arithmetic", reduce=False)
    assert (progress.pending, [(each.kind, each.is_flaky) for each in findings]) == (0, [("crash", False)])


def test_a_program_that_the_parser_rejects_is_our_fault_and_no_finding(cpu, tmp_path):
    harness = tampered(cpu, rewrite=lambda text: text.replace("arith.mulf", "arith.no_such_op"))
    progress, findings = campaign(harness, tmp_path / "db", 6, "f32", "arithmetic", 2)
    counts = progress.targets["llvm-cpu"].tally.outcomes
    assert findings == []
    assert 0 < progress.faults == counts["unchecked"] == 6 - counts["pass"] < 6


def test_a_known_compile_failure_stays_out_of_the_packs(cpu, tmp_path):
    harness = tampered(cpu)
    arguments = (harness, tmp_path / "db", 8, "f32,f16,f8E5M2", "cast")
    _, findings = campaign(*arguments)
    assert any("fp8 to f16" in each.title or "f16 to fp8" in each.title for each in findings)

    progress, again = campaign(*arguments)
    tally = progress.targets["llvm-cpu"].tally
    assert len(again) == len(findings)
    assert tally.steered >= 2 and tally.outcomes["error"] <= 2
    assert any(
        "f8E5M2> to tensor" in each.text or "f8E5M2 to f32" in each.text for each in harness.compiler.sources[-4:]
    )


def test_a_fault_in_reduction_loses_no_failure(cpu, tmp_path, monkeypatch):
    monkeypatch.setattr("lpfuzz.fuzzer.reduction.driver.Reduction.run", lambda *_: 1 / 0)
    harness = tampered(cpu, answer=lambda _source: Failure(Outcome.CRASH, "LLVM ERROR: planted\n"))
    progress, findings = campaign(harness, tmp_path / "db", 1, "f32", "arithmetic")
    assert (progress.faults, [(each.kind, each.is_reduced) for each in findings]) == (1, [("crash", False)])


def weighted(op, size=3):
    """IREE cannot widen a bf16 resource, whichever op uses it."""
    graph = Graph()
    weight = graph.op("constant", to=f"{size}xbf16", spelling=Spelling.GENERIC, cycle=(0x3F80, 0x4000, 0x4040))
    graph.op(op, graph.input(f"{size}xbf16"), weight, spelling=Spelling.GENERIC)
    return graph


def test_two_patterns_of_one_bug_make_a_loose_trigger_that_spares_packs_and_triage(cpu):
    first, second, third = (cpu.alone(weighted(op).case(cpu.configuration)) for op in ("addf", "subf", "divf"))
    triggers = [Trigger("bug", symptom_of(each.failure), each.case.program, {}) for each in (first, second)]
    one, both = KnownBugs(tuple(triggers[:1])), KnownBugs(tuple(triggers))
    assert not one.loose_triggers_in(third.case) and judge(third, one).is_unexplained
    assert both.loose_triggers_in(third.case) and judge(third, both).known == {"bug"}
    # Nothing is taken out for a loose trigger, and it says nothing of a program without the weight.
    assert steer_around(third.case, both) is third.case
    assert not both.loose_triggers_in(one_op("divf", ("3xbf16",), ("3xbf16",)).case(cpu.configuration))
