"""Coverage of the real compiler: tracing, guidance, aiming and the map."""

import json
import platform
import re
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
from support.command_line import lpfuzz
from support.graphs import one_op

from lpfuzz.corpus.code_map import packed
from lpfuzz.corpus.database import reach
from lpfuzz.corpus.database.store import Store
from lpfuzz.corpus.kept import read_seeds
from lpfuzz.corpus.known_bugs.catalogue import Catalogue
from lpfuzz.fuzzer.campaign.options import Options
from lpfuzz.fuzzer.campaign.replays import Replays, first_cases
from lpfuzz.fuzzer.compilers.compiler import Tracing
from lpfuzz.fuzzer.compilers.iree.coverage.armed_copy import armed_copy
from lpfuzz.fuzzer.compilers.iree.coverage.blocks import blocks_of
from lpfuzz.fuzzer.compilers.table import profile_of
from lpfuzz.fuzzer.processes.limits import Limits, run_limited
from lpfuzz.fuzzer.processes.scratch import using_scratch
from lpfuzz.generators.building.payoffs import Payoffs
from lpfuzz.generators.building.space import Size
from lpfuzz.generators.configuration.configuration import Frontend
from lpfuzz.generators.errors import MachineError
from lpfuzz.generators.printers.mlir import print_mlir
from lpfuzz.reports.dashboard.app import create_app

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="coverage needs x86-64")
FEW = ("--dtypes", "f32,f16", "--frontend", "linalg", "--size", "small", "--no-known", "--no-reduce", "--seed", 1)
FEW += ("--no-explain",)


@pytest.fixture(scope="module")
def code_map(cpu):
    return cpu.compiler.code_map()


@pytest.fixture
def watching(code_map, tmp_path):
    """Only the blocks of one file, which spares a test the traps of start-up."""

    def tracing(file, **more):
        return Tracing(code_map.build, packed(~code_map.blocks_of(code_map.in_files(re.compile(file)))), **more)

    # pytest must have made its own folder before this changes where temporary files go.
    with using_scratch():
        yield tracing


def traced(harness, case, tracing):
    return harness.compiler.compile_traced(harness.source_of([case]), case.configuration, Limits(), tracing)


def test_a_block_is_reported_once_and_the_module_is_the_stock_one(cpu, watching):
    library = cpu.compiler.executable.with_name("libIREECompiler.so")
    before, tracing = library.stat().st_mtime_ns, watching("PolynomialApproximation")
    tanh, erf = (one_op(op, ("8xf32",)).case(cpu.configuration) for op in ("tanh", "erf"))
    (module, first), (_, again), (_, other) = (traced(cpu, case, tracing) for case in (tanh, tanh, erf))
    assert module == cpu.compiler.compile(cpu.source_of([tanh]), tanh.configuration, Limits())
    assert len(first) and not len(again) and len(other) and not {*first} & {*other}
    assert library.stat().st_mtime_ns == before


def test_an_aimed_function_is_reported_by_each_compile_that_enters_it(cpu, code_map, watching):
    (number,) = [at for at, name in enumerate(code_map.names) if "TanhApproximation::matchAndRewrite" in name]
    entry = int(code_map.entries[number])
    tracing = watching("no such file", every_time=(entry,))
    cases = (one_op(op, ("8xf32",)).case(cpu.configuration) for op in ("tanh", "negf", "tanh"))
    assert [traced(cpu, case, tracing)[1].tolist() for case in cases] == [[entry], [], [entry]]


def test_a_crash_stays_a_crash(harness_for, watching, tmp_path):
    harness, crashing = harness_for("gfx942", device="none"), Catalogue().finding(37).reproducer
    (tmp_path / "repro.mlir").write_text(crashing.source)
    launcher = armed_copy(harness.compiler.executable, watching("ConfigUtils")).launcher(tmp_path / "hits")
    finished = run_limited([*launcher, *harness.compiler.command(crashing.configuration)[1:]], tmp_path, Limits())
    assert -finished.status in (signal.SIGSEGV, signal.SIGFPE, signal.SIGABRT) and (tmp_path / "hits").stat().st_size


def test_a_build_that_cannot_be_measured_says_why(cpu, tmp_path):
    with pytest.raises(MachineError, match="there is none beside"):
        replace(cpu.compiler, executable=tmp_path / "iree-compile").code_map()
    with pytest.raises(MachineError, match="needs symbols"):
        blocks_of(shutil.copy("/bin/true", tmp_path / "stripped.so"))
    result = lpfuzz(
        "--compiler", "command", "--command", "true {}", "--coverage", "--cases", 1, "--db", tmp_path / "db"
    )
    assert result.exit_code == 3 and "cannot measure the coverage" in result.stderr


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    path = tmp_path_factory.mktemp("coverage") / "db"
    result = lpfuzz(*FEW, "--ops", "math", "--aim", "PolynomialApprox", "--cases", 8, "--json", "--db", path)
    return path, json.loads(result.stdout)


def test_a_campaign_reports_its_blocks_and_its_aim(measured):
    path, summary = measured
    (aimed,), whole = summary["aimed"], json.loads(lpfuzz("coverage", "--json", "--db", path).stdout)
    assert aimed["name"] == "PolynomialApproximation.cpp" and 0 < aimed["blocks"] < aimed["total"]
    assert summary["faults"] == 0 and whole["coverage"] == summary["coverage"]
    assert whole["trivial"] < summary["coverage"]["blocks"] == sum(area["blocks"] for area in whole["areas"])
    shown = lpfuzz("coverage", "PolynomialApprox", "--db", path).stdout
    assert f"{aimed['blocks']:,} of {aimed['total']:,}" in shown and "never entered" in shown
    page = create_app(path, profile_of).test_client().get("/coverage").text
    assert f"{summary['coverage']['blocks']:,} <small>" in page


def test_merging_brings_the_blocks_and_the_kept_cases_once(measured, tmp_path):
    path, summary = measured
    for _ in range(2):
        assert lpfuzz("merge", path, "--db", tmp_path / "db").exit_code == 0
    with Store(path) as theirs, Store(tmp_path / "db") as ours:
        assert reach.latest_reach(ours.connection).blocks == summary["coverage"]["blocks"]
        assert {*reach.kept_cases(ours.connection)} == {*reach.kept_cases(theirs.connection)} != set()


def test_a_new_build_starts_with_the_kept_cases(measured, cpu):
    with Store(measured[0]) as store:
        kept = reach.kept_cases(store.connection)
    batch = Replays(first_cases(kept, (), None), [Options(5)], [cpu.configuration]).batch(0, [cpu.configuration])
    assert batch.source.candidates(0) == [kept[0].program]
    assert {*batch.configurations[0].flags} >= {*kept[0].configuration.flags}


def test_the_seeds_suit_a_default_campaign_and_are_chosen_by_an_aim(cpu):
    seeds = read_seeds()
    options = Options(0, size=Size.MIXED, frontends=(Frontend.LINALG, Frontend.TORCH)).by_size(cpu.configuration)
    assert all(any(own.admits(seed.case, cpu.configuration) for own in options) for seed in seeds)
    assert {seed.case.configuration.target.name for seed in seeds} == {"gfx942", "llvm-cpu"}
    file = "GPUNestedLayoutDistributionPatterns.cpp"
    aimed, best = first_cases([], seeds, {file}), max(seeds, key=lambda seed: seed.files.get(file, 0))
    assert 0 < len(aimed) < len(seeds) and aimed[0] == best.case


def test_a_first_campaign_runs_the_seeds_for_its_target(tmp_path):
    options = ("--coverage", "--frontend", "linalg", "--no-known", "--no-reduce", "--cases", 2, "--device", "none")
    assert lpfuzz(*options, "--save-cases", tmp_path, "--db", tmp_path / "db").exit_code == 0
    own = (seed.case for seed in read_seeds() if seed.case.configuration.target.name == "llvm-cpu")
    first = [print_mlir([case.program]).text for case in own if case.configuration.frontend is Frontend.LINALG][:2]
    assert {path.read_text() for path in tmp_path.glob("*.mlir")} == set(first)


def test_the_kept_cases_stay_bounded(measured, tmp_path):
    with Store(measured[0]) as store:
        model = reach.kept_cases(store.connection)[0]
    sized = (one_op("negf", (f"{size}xf32",)).program() for size in range(1, reach.MAX_KEPT + 11))
    with Store(tmp_path / "db", create=True) as store, store.transaction():
        reach.keep(store.connection, (replace(model, program=each, reward=at) for at, each in enumerate(sized)))
        assert [each.reward for each in reach.kept_cases(store.connection)] == list(range(reach.MAX_KEPT + 9, 9, -1))


def test_weight_shifts_to_the_features_that_pay():
    payoffs, random = Payoffs(), np.random.default_rng(0)
    for _ in range(40):
        chosen = [("flag", name) for name in random.choice(list("abcd"), 2, replace=False)]
        payoffs.note(chosen, 10.0 * (("flag", "a") in chosen), seconds=1)
    assert max("abcd", key=lambda name: payoffs.hope([("flag", name)])) == "a"
    assert payoffs.hope([("flag", "untried")]) > payoffs.hope([("flag", "b")]) > 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--aim", "NoSuchPassAnywhere"], "matches no function"),
        (["--aim", "("], "no regular expression"),
        (["--aim", "."], "The limit is"),
        (["--aim", "Tile", "--no-coverage"], "does not go with"),
    ],
)
def test_an_aim_that_cannot_work_is_refused(options, cause, tmp_path):
    result = lpfuzz(*FEW, *options, "--db", tmp_path / "db")
    assert result.exit_code == 2 and cause in result.stderr


def test_a_database_without_coverage_says_so(night):
    assert json.loads(lpfuzz("coverage", "--json", "--db", night.path).stdout) == {"coverage": None}
    assert "No campaign has measured" in create_app(night.path, profile_of).test_client().get("/coverage").text
