"""Causes and impacts, by experiment on the real compiler."""

import json
import platform
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.command_line import lpfuzz
from support.graphs import one_op

from lpfuzz.corpus.cases.explanation import Cause
from lpfuzz.corpus.cases.outcomes import Recheck, Status
from lpfuzz.corpus.database.store import Store
from lpfuzz.corpus.finding import Discovery, Name
from lpfuzz.corpus.known_bugs.catalogue import Catalogue, every_entry
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.compilers.experiments import Inquest
from lpfuzz.fuzzer.compilers.iree.causes.dumps import dumps_of
from lpfuzz.fuzzer.compilers.iree.causes.meanings import wrongness_of
from lpfuzz.fuzzer.compilers.iree.causes.skipping import without
from lpfuzz.fuzzer.compilers.table import profile_of
from lpfuzz.fuzzer.execution.recording import reproducer_of
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.fuzzer.triage.explaining import explained
from lpfuzz.fuzzer.triage.impact import impact_of
from lpfuzz.fuzzer.triage.inquiry import TriageReport
from lpfuzz.fuzzer.triage.rechecking import compared, harness_to_repeat
from lpfuzz.generators.building.builder import generate_program
from lpfuzz.generators.building.ordinary import at_ordinary_sizes, ordinary_inputs
from lpfuzz.generators.building.space import ProgramSpace
from lpfuzz.reports.dashboard.app import create_app

TOOLS = Path(sys.executable).parent
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="passes are left out on x86-64")
FP8_CAST, FP4_SIGN, FP4_TIE, MISSED_COPY, STREAM_RACE, CRASH, PADDED_DIVISION = 3, 18, 30, 29, 23, 37, 104


def unexplained(number):
    return replace(Catalogue().finding(number).reproducer, cause=None, impact=None)


def stored(path, *numbers):
    """As findings that the catalogue does not know."""
    with Store(path, create=True) as store:
        campaign = store.start_campaign(0, "3.14.0", {})
        with store.transaction():
            for number in numbers:
                case = unexplained(number)
                store.add_discovery(campaign, Discovery(Name(f"new {number}", "A bug"), case, True, False, 0), case)
    return path


@pytest.fixture(scope="module")
def explained_database(tmp_path_factory):
    path = stored(tmp_path_factory.mktemp("explain") / "db", 2, CRASH, FP4_SIGN, FP4_TIE, FP8_CAST, 50)
    return path, {each["id"]: each for each in json.loads(lpfuzz("explain", "--json", "--db", path).stdout)}


def test_a_wrong_result_gets_its_pass_and_the_lines_that_it_changed(explained_database):
    cause = explained_database[1][5]["cause"]
    assert (cause["stage"], cause["pass"]) == ("code generation", "iree-convert-unsupported-float-arith")
    assert "arith.truncf" in cause["before"] and "arith.truncf" not in cause["after"] != ""


def test_a_wrong_element_on_an_amd_gpu_gets_the_instructions_that_made_it(explained_database):
    first, *_, last = explained_database[1][3]["cause"]["instructions"].splitlines()
    assert "store_byte" in last and "store" not in first


def test_a_crash_gets_a_reproducer_that_runs_as_its_first_line_says(explained_database, tmp_path):
    lpfuzz("export", 2, "-o", tmp_path, "--db", explained_database[0])
    file = tmp_path / "2" / "pass.mlir"
    tool, *flags, _ = shlex.split(file.read_text().partition("\n")[0].removeprefix("// RUN: "))
    assert subprocess.run([TOOLS / tool, *flags, file], capture_output=True).returncode not in (0, 1)
    assert explained_database[1][2]["cause"]["pass"] in file.read_text()


def test_one_cause_is_one_finding_and_others_stay_apart(explained_database):
    listed = json.loads(lpfuzz("findings", "--json", "--db", explained_database[0]).stdout)
    assert {each["id"]: each["duplicate_of"] for each in listed if each["duplicate_of"]} == {4: 3}


def test_lists_lead_with_what_matters_most(explained_database):
    path, _ = explained_database
    listed = [each for each in json.loads(lpfuzz("findings", "--json", "--db", path).stdout) if each["id"] != 4]
    assert [(each["id"], each["impact"]) for each in listed] == [
        *((3, "silent"), (5, "silent"), (2, "blocks"), (1, "corner"), (6, "missing"))
    ]
    client = create_app(path, profile_of).test_client()
    page = client.get("/").text
    assert sorted(listed, key=lambda each: page.index(f'id="finding-{each["id"]}"')) == listed
    assert 'id="finding-1"' not in client.get("/?impact=silent").text
    assert "iree-convert-unsupported-float-arith" in client.get("/findings/5").text
    assert "no finding left" in lpfuzz("explain", "--db", path).stdout


def test_a_report_opens_with_the_effect_and_its_inline_inputs_show_the_bug(explained_database, tmp_path):
    lpfuzz("export", 5, "-o", tmp_path, "--db", explained_database[0])
    report = (tmp_path / "5" / "report.md").read_text()
    assert report.index("**Effect.**") < report.index("**Cause: iree-convert") < report.index("```mlir")
    assert "128x128" in (tmp_path / "5" / "ordinary.mlir").read_text()
    for line in report.partition("```sh\n")[2].partition("```")[0].splitlines():
        tool, *words = shlex.split(line)
        shown = subprocess.run([TOOLS / tool, *words], cwd=tmp_path / "5", capture_output=True, text=True, check=True)
    assert (
        "@input" not in report.partition("```sh")[2].partition("```")[0] and shown.stdout.split("=")[-1].strip() == "0"
    )


def test_a_campaign_files_a_case_under_the_finding_that_has_its_cause(explained_database):
    with Store(explained_database[0]) as store:
        case = store.finding(5).reproducer
        report = TriageReport(discovery=Discovery(Name("another", "A bug"), case, True, False, 0))
        assert report.joined_in(store).discovery.name.signature == "new 3"


def test_a_campaign_explains_what_it_finds(tmp_path):
    options = ["--dtypes", "f32,f8E4M3FN", "--ops", "cast", "--frontend", "linalg", "--size", "small", "--no-known"]
    lpfuzz(*options, "--cases", 1, "--seed", 1, "--jobs", 1, "--no-vary-flags", "--db", tmp_path / "db")
    found = json.loads(lpfuzz("findings", "--json", "--db", tmp_path / "db").stdout)
    assert found and all(each["impact"] and each["cause"]["stage"] for each in found)


def test_a_finding_that_does_not_repeat_is_not_explained(tmp_path):
    path = stored(tmp_path / "db", 35)
    result = lpfuzz("explain", 1, "--json", "--db", path)
    assert "does not repeat" in result.stderr and json.loads(result.stdout)[0]["cause"] is None


@pytest.mark.parametrize(
    ("target", "op", "types", "number"),
    [
        ("llvm-cpu", "tanh", ("f32", None), 0.7),
        ("llvm-cpu", "log", ("f16", None), 3.0),
        ("llvm-cpu", "truncf", ("f32", "f8E5M2"), -1.3),
        ("gfx942", "exp", ("bf16", None), 1.5),
    ],
)
def test_the_ir_of_a_right_result_is_read_as_right_after_every_pass(target, op, types, number, harness_for):
    harness = harness_for(target)
    case = one_op(op, (types[0], number), to=types[1]).case(harness.configuration)
    verdict = judge(harness.alone(case), KnownBugs())
    assert verdict.is_clean
    right = replace(reproducer_of(verdict, harness), wrong=Catalogue().finding(FP8_CAST).reproducer.wrong)
    inquest = Inquest(right, case.configuration, harness.limits, None, None, None)
    answers = wrongness_of(every_dump := dumps_of(harness.compiler, inquest), inquest)
    dumps = [dump for dump in every_dump if dump.stage in ("stream", "code generation")]
    read = [answers[dump] for dump in dumps if dump in answers]
    assert not any(read) and dumps[-1] in answers and len(read) > 0.8 * len(dumps)


def test_ir_with_encodings_clears_no_pass(harness_for):
    case = unexplained(PADDED_DIVISION)
    harness = harness_for(case.configuration.target.name)
    until_kernels = replace(case.configuration, flags=(*case.configuration.flags, "--compile-to=flow"))
    inquest = Inquest(case, until_kernels, harness.limits, None, None, None)
    answers = wrongness_of(dumps := dumps_of(harness.compiler, inquest), inquest)
    first = next(at for at, dump in enumerate(dumps) if "#iree_encoding" in dump.generic)
    assert answers[dumps[first - 1]] is False and not any(dump in answers for dump in dumps[first:])


@on_x86
def test_a_pass_can_be_left_out_of_the_stock_compiler(cpu):
    case = unexplained(STREAM_RACE)
    harness = harness_to_repeat(case, cpu.compiler)

    def result_without(*skipped):
        changed = replace(harness, compiler=without(cpu.compiler, *skipped))
        return compared(case, judge(changed.alone(case.case), KnownBugs()))

    assert result_without(None) is result_without("ElideAsyncCopiesPass", 100) is Recheck.SAME
    assert result_without("ElideAsyncCopiesPass") is Recheck.PASSES
    assert without(cpu.compiler, "NoSuchPass") is None


@on_x86
def test_a_copy_that_a_pass_fails_to_make_is_found_and_no_op_is_blamed(cpu):
    case = unexplained(MISSED_COPY)
    case = explained(case, harness_to_repeat(case, cpu.compiler), KnownBugs())
    assert (case.cause.pass_name, case.blame) == ("iree-stream-materialize-copy-on-write", None)


def test_without_time_no_pass_is_guessed(cpu):
    case = unexplained(STREAM_RACE)
    cause = explained(case, harness_to_repeat(case, cpu.compiler), KnownBugs(), seconds=0).cause
    assert cause == Cause(None, None, cause.evidence, is_cut_short=True) and "no time" in cause.evidence


def test_a_bug_that_needs_a_flag_is_a_corner_and_the_effect_names_the_flag(cpu):
    case = unexplained(41)
    impact = impact_of(case, harness_to_repeat(case, cpu.compiler), KnownBugs())
    assert impact.rank == "corner" and "--iree-opt-data-tiling" in impact.effect


def test_every_program_can_be_grown():
    for index in range(60):
        program = generate_program(ProgramSpace(max_ops=3), 0, index)
        for grown in at_ordinary_sizes(program):
            assert grown.op_names == program.op_names
        assert all(np.isfinite(array.astype(np.float64)).any() for array in ordinary_inputs(grown)[0])


def test_the_number_of_an_entry_that_is_no_longer_counted_still_resolves():
    retired = {number: entry["status"] for number, entry in every_entry().items() if "status" in entry}
    assert retired[FP4_TIE] == Status.DUPLICATE and {*retired}.isdisjoint(each.id for each in Catalogue().findings())
    for number, status in retired.items():
        assert json.loads(lpfuzz("show", number, "--known", "--json").stdout)["status"] == status


def test_what_the_catalogue_calls_no_bug_makes_no_finding():
    numbers = [each.id for each in Catalogue().findings(status=Status.IGNORED)]
    for result in json.loads(lpfuzz("recheck", "--known", *numbers, "--json").stdout):
        assert result["result"] == "passes" or "amdgpu.scaled" in result["detail"]
