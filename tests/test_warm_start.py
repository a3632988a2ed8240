"""A campaign uses the catalogue from its first program, but only what is confirmed on its own compiler."""

import json
from collections import Counter

import pytest
from support.command_line import lpfuzz
from support.graphs import one_op
from support.planted import campaign, tampered

from lpfuzz.corpus.cases.case import Failure
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.known_bugs.catalogue import Catalogue, entries, number_of
from lpfuzz.corpus.known_bugs.catalogue_lessons import catalogue_lessons
from lpfuzz.corpus.known_bugs.deviations import deviation_of
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.corpus.naming import signature_of
from lpfuzz.fuzzer.campaign.backlog import Backlog, Suspect
from lpfuzz.fuzzer.campaign.lane import Lane
from lpfuzz.fuzzer.campaign.options import CatalogueUse
from lpfuzz.fuzzer.campaign.steering import steer_around
from lpfuzz.fuzzer.campaign.track_record import TrackRecord
from lpfuzz.fuzzer.compilers.iree.profile import IREE_PROFILE
from lpfuzz.fuzzer.execution.recording import reproducer_of
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.fuzzer.triage.confirmer import Confirmer
from lpfuzz.fuzzer.triage.stages import TriageUnit
from lpfuzz.fuzzer.triage.unconfirmed import Unconfirmed
from lpfuzz.generators.configuration.configuration import Frontend

SMALLEST_NORMAL, SINE, MISSING_FUNCTION, MISSING_ERFC, TILED_MATMUL = 3, 7, 52, 64, 114
CASTS = ("--dtypes", "f32,f16,f8E4M3FNUZ", "--ops", "cast", "--frontend", "linalg", "--size", "small")


def unconfirmed_for(harness):
    return Unconfirmed.besides(KnownBugs(), harness.configuration, (Frontend.LINALG,), whole_family=False)


def confirmer_for(harness):
    return Confirmer(harness, KnownBugs(), unconfirmed_for(harness))


def test_every_lesson_belongs_to_an_entry_or_is_a_refusal():
    for lesson in catalogue_lessons():
        assert lesson.entry in entries() or lesson.bug.symptom.outcome is Outcome.UNSUPPORTED


def test_only_the_entry_that_a_program_needs_is_tried_and_it_then_steers(cpu):
    harness = tampered(cpu)
    confirmer, case = confirmer_for(harness), one_op("erfc", ("8xf32",)).case(cpu.configuration)
    confirmer.foresee(one_op("addf", ("8xf32",), ("8xf32",)).case(cpu.configuration))
    assert harness.compiler.sources == []
    for _ in range(2):
        confirmer.foresee(case)
    assert len(harness.compiler.sources) == 1 and confirmer.known_bugs.is_triggered_by(case)
    (found,) = confirmer.trials.discoveries
    assert found.reproducer.program == Catalogue().finding(MISSING_ERFC).reproducer.program


def test_an_entry_that_is_fixed_in_the_compiler_neither_steers_nor_becomes_a_finding(cpu):
    fixed = tampered(cpu, rewrite=lambda text: text.replace("math.erfc", "math.erf"))
    confirmer, case = confirmer_for(fixed), one_op("erfc", ("8xf32",)).case(cpu.configuration)
    confirmer.foresee(case)
    assert confirmer.trials.shown == {MISSING_ERFC: False}
    assert not confirmer.known_bugs.is_triggered_by(case) and not confirmer.trials.discoveries


def test_a_known_wrong_result_needs_no_triage(cpu):
    confirmer = confirmer_for(cpu)
    case = one_op("truncf", ("4xf32", [1, 0.0073242188]), to="f8E4M3FNUZ").case(cpu.configuration)
    verdict = confirmer.judge(cpu.alone(case))
    assert not verdict.is_unexplained and set(map(number_of, verdict.known)) == {SMALLEST_NORMAL}


def test_a_log_that_names_an_entry_makes_a_hit_and_now_and_then_a_lesson(cpu):
    log = Failure(Outcome.ERROR, "iree-lld: error: undefined symbol: lgammaf\n")
    harness = tampered(cpu, answer=lambda source: log if "negf" in source.text else None)
    confirmer = confirmer_for(harness)
    verdict = confirmer.judge(harness.alone(one_op("negf", ("4xf32",)).case(cpu.configuration)))
    known = [set(map(number_of, confirmer.by_its_log(verdict, teaches_every=3).known)) for _ in range(3)]
    assert known == [{MISSING_FUNCTION}, {MISSING_FUNCTION}, set()]


@pytest.mark.parametrize(
    ("graph", "old", "new", "entry"),
    [
        (one_op("sin", ("4xf32", [1, 2, 5, 1e20])), "math.sin", "math.cos", SINE),
        (one_op("cos", ("4xf32", [1, 2, 5, 1e20])), "math.cos", "math.sin", SINE),
        (
            one_op("truncf", ("4xf32", [0.0073242188, 1.0625, 1.1, 3]), to="f8E4M3FNUZ"),
            "  %0 = arith.truncf %arg0",
            "  %whole = math.floor %arg0 : SAME\n  %0 = arith.truncf %whole",
            SMALLEST_NORMAL,
        ),
    ],
)
def test_a_planted_fault_in_an_op_with_a_known_bug_is_new(graph, old, new, entry, cpu):
    confirmer, case = confirmer_for(cpu), graph.case(cpu.configuration)
    assert set(map(number_of, confirmer.judge(cpu.alone(case)).known)) == {entry}

    def planted(text):
        return text.replace(old, new.replace("SAME", text.partition("%arg0: ")[2].partition(">")[0] + ">"))

    broken = tampered(cpu, rewrite=planted)
    verdict = confirmer.judge(broken.alone(case))
    report = TriageUnit(broken, confirmer.known_bugs, reproducer_of(verdict, broken), reduce=True)()
    assert (
        report.discovery.reproducer.outcome is Outcome.MISMATCH and number_of(report.discovery.name.signature) is None
    )


def test_a_failure_of_one_matmul_does_not_hide_the_others_until_they_keep_failing(harness_for):
    harness = harness_for("gfx942", device="none")
    case = one_op("matmul", ("64x128xf16",), ("128x64xf16",), to="64x64xf32", equation="mk,kn->mn").case(
        harness.configuration
    )
    known_bugs = KnownBugs().with_bugs(lesson.bug for lesson in catalogue_lessons() if "gfx942" in lesson.seen_on)
    (signature, *_) = known_bugs.triggers_in(case.program, case.configuration)
    assert harness.alone(case).compiled and steer_around(case, known_bugs) is case
    failing = TrackRecord(Counter({signature: 5}), Counter({signature: 5}))
    assert steer_around(case, known_bugs, failing.trusted) is None
    assert not (failing + TrackRecord(Counter([signature]))).trusted
    assert TrackRecord(Counter({signature: 3})).is_harmless(signature) and not TrackRecord().is_harmless(signature)


def test_known_findings_are_told_apart_and_steer_without_reduction(tmp_path):
    options = (
        *CASTS,
        "--no-vary-flags",
        "--no-reduce",
        "--cases",
        24,
        "--seed",
        1,
        "--jobs",
        1,
        "--db",
        tmp_path / "db",
    )
    first = lpfuzz(*options, "--json", "--fail-on-new")
    summary = json.loads(first.stdout)
    assert first.exit_code == 1 and summary["known"] == summary["new_findings"] > 0
    assert summary["targets"]["llvm-cpu"]["steered"] > 0
    known, others = (
        json.loads(lpfuzz("findings", flag, "--json", "--db", tmp_path / "db").stdout)
        for flag in ("--only-known", "--no-known")
    )
    assert len(known) == summary["known"] and all(finding["reduced"] for finding in known) and others == []
    assert lpfuzz(*options, "--fail-on-new").exit_code == 0


def test_no_known_starts_cold(cpu, tmp_path):
    _, found = campaign(cpu, tmp_path / "db", 8, "f32,f16,f8E4M3FNUZ", "cast", reduce=False)
    assert found and not any(finding.is_reduced for finding in found)
    _, warm = campaign(
        cpu, tmp_path / "warm", 8, "f32,f16,f8E4M3FNUZ", "cast", reduce=False, catalogue=CatalogueUse.AS_NEEDED
    )
    assert warm and all(finding.is_reduced for finding in warm)


def test_a_reduction_that_is_called_off_hands_in_its_case_and_no_name(cpu):
    graph = one_op("erfc", ("8xf32",))
    graph.op("negf", graph.nodes[-1].result)
    suspect = reproducer_of(judge(cpu.alone(graph.case(cpu.configuration)), KnownBugs()), cpu)
    report = TriageUnit(cpu, KnownBugs(), suspect, reduce=True, seconds=0)()
    assert report.unfinished.outcome is Outcome.ERROR and not (report.discovery or report.lessons)
    assert TriageUnit(cpu, KnownBugs(), report.unfinished, reduce=True)().discovery.reproducer.ops == ["erfc"]


def test_triage_takes_the_most_severe_first_and_keeps_to_its_share(cpu):
    backlog, lane = Backlog(), Lane(cpu, None)
    for number, outcome in enumerate(
        (Outcome.TIMEOUT, Outcome.ERROR, Outcome.MISMATCH, Outcome.CRASH, Outcome.MISMATCH)
    ):
        backlog.add(Suspect(number, lane, outcome))
    assert [backlog.take([]).case_id for _ in range(4)] == [2, 4, 3, 1]
    assert backlog.is_due(jobs=2, triaging=0) and not backlog.is_due(jobs=2, triaging=1)
    backlog.note_time(120, triaging=1, fuzzing=1)
    assert not backlog.is_due(jobs=2, triaging=0)
    backlog.note_time(40, triaging=0, fuzzing=2)
    assert backlog.is_due(jobs=2, triaging=0)


def test_severe_cases_do_not_keep_another_waiting_for_ever(cpu):
    backlog, lane = Backlog(), Lane(cpu, None)
    backlog.add(Suspect(0, lane, Outcome.ERROR))
    backlog.note_time(300, triaging=1, fuzzing=1)
    backlog.add(Suspect(1, lane, Outcome.MISMATCH))
    assert not backlog.is_due(jobs=2, triaging=0)
    backlog.note_time(301, triaging=1, fuzzing=1)
    assert backlog.is_due(jobs=2, triaging=1) and backlog.take([]).case_id == 1
    assert backlog.is_due(jobs=2, triaging=1) and backlog.take([]).case_id == 0
    backlog.add(Suspect(2, lane, Outcome.ERROR))
    assert not backlog.is_due(jobs=2, triaging=0)


def test_a_bug_in_mmt4d_does_not_hide_one_in_a_plain_matmul(cpu):
    tiled = Catalogue().finding(TILED_MATMUL).reproducer
    bugs = KnownBugs().with_bugs([deviation_of(tiled, signature_of(tiled, IREE_PROFILE, True), is_reduced=True)])
    graph = one_op("matmul", ("4x16xf32",), ("16x32xf32",), to="4x32xf32", equation="mk,kn->mn")
    broken = tampered(cpu, rewrite=lambda text: text.replace("constant 0.0", "constant 8.0"))
    verdict = judge(broken.alone(graph.case(cpu.configuration)), bugs)
    report = TriageUnit(broken, bugs, reproducer_of(verdict, broken), reduce=True)()
    assert report.discovery.reproducer.ops == ["matmul"] and number_of(report.discovery.name.signature) is None
