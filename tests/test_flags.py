"""Flags and front ends vary from block to block."""

import json
from dataclasses import replace

import pytest
from support.command_line import lpfuzz
from support.graphs import one_op

from lpfuzz.corpus.cases.case import Failure
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.campaign.blocks import BLOCK_SIZE, configuration_at
from lpfuzz.fuzzer.campaign.options import Options
from lpfuzz.fuzzer.compilers.iree.flags import SMALL_FLOAT_EMULATION, VARIATIONS
from lpfuzz.fuzzer.compilers.table import contract_of
from lpfuzz.fuzzer.execution.canary import what_is_broken
from lpfuzz.fuzzer.execution.recording import reproducer_of
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.fuzzer.triage.stages import TriageUnit
from lpfuzz.generators.configuration.configuration import Configuration, Frontend
from lpfuzz.generators.configuration.flags import flag_name, with_flags
from lpfuzz.generators.configuration.targets import TARGETS
from lpfuzz.generators.formats import F32
from lpfuzz.oracles.freedoms import FLUSHED_F32
from lpfuzz.reports.facts import affected_rows

FRONTENDS = (Frontend.LINALG, Frontend.TORCH)


def blocks(target, *flags, version=""):
    options, base = Options(0, frontends=FRONTENDS), Configuration(TARGETS[target], version=version, flags=flags)
    return [configuration_at(options, number * BLOCK_SIZE, base) for number in range(600)]


@pytest.mark.parametrize("target", ["llvm-cpu", "gfx942"])
def test_every_flag_is_reached_and_accepted(target, harness_for):
    harness = harness_for(target)
    suiting = [row for row in VARIATIONS if row.suits(TARGETS[target])]
    drawn = blocks(target)
    every_flag = {flag for row in suiting for flag in (*row.needs, *row.flags)}
    assert {flag for each in drawn for flag in each.flags} == every_flag
    assert {each.frontend for each in drawn if not each.flags} == set(FRONTENDS)
    assert sum(len(each.flags) for each in drawn) / len(drawn) < 5
    for turn in range(max(len(row.flags) for row in suiting)):
        flags = (flag for row in suiting for flag in (*row.needs, row.flags[turn % len(row.flags)]))
        configuration = with_flags(harness.configuration, VARIATIONS, flags)
        assert what_is_broken(replace(harness, configuration=configuration)) is None


def test_the_installed_compiler_has_every_flag(cpu):
    flags = [flag for row in VARIATIONS for flag in (*row.needs, *row.flags)]
    assert len(set(map(flag_name, flags))) >= 40 and not cpu.compiler.unknown_flags(flags)


@pytest.mark.parametrize("target", ["llvm-cpu", "gfx942"])
def test_a_flag_comes_once_and_with_those_that_it_needs(target):
    for flags in (each.flags for each in blocks(target)):
        assert len(set(map(flag_name, flags))) == len(flags)
        assert all(set(row.needs) <= set(flags) for row in VARIATIONS if set(row.flags) & set(flags))


def test_an_older_release_gets_only_its_own_flags():
    drawn = {flag_name(flag) for each in blocks("gfx942", version="3.7.0") for flag in each.flags}
    assert "--iree-rocm-enable-tensor-ukernels" in drawn and "--iree-llvmgpu-prefetch-num-stages" not in drawn


def test_a_users_flag_keeps_its_value():
    levels = {tuple(f for f in each.flags if "opt-level" in f) for each in blocks("gfx942", "--iree-opt-level=O2")}
    assert levels == {("--iree-opt-level=O2",)}


def test_a_chip_without_fp8_always_emulates_it():
    assert all(SMALL_FLOAT_EMULATION in each.flags for each in blocks("gfx90a"))


def test_a_flag_that_grants_a_freedom_changes_the_contract(harness_for):
    harness = harness_for("gfx942", device="emulator")
    flushing = replace(harness.configuration, flags=("--iree-rocm-denormal-fp-math-f32=preserve-sign",))
    attempt = harness.alone(one_op("mulf", ("8xf32", 1e-40), ("8xf32", 3)).case(flushing))
    assert (attempt.outputs[0][0] == F32.cast(0)).all() and judge(attempt, KnownBugs()).outcome == "pass"
    assert not contract_of(harness.configuration).grants(FLUSHED_F32)


class NeedsFlag:
    def __init__(self, inner, flag="--iree-opt-level=O3"):
        self.inner, self.flag = inner, flag

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def shortcuts(self):
        return ()

    def compile(self, source, configuration, limits):
        if self.flag in configuration.flags:
            return Failure(Outcome.ERROR, "error: planted\n")
        return self.inner.compile(source, configuration, limits)


def test_a_failure_keeps_only_the_flag_that_it_needs(cpu):
    harness, graph = replace(cpu, compiler=NeedsFlag(cpu.compiler)), one_op("negf", ("f32",))
    case = graph.case(replace(cpu.configuration, flags=("--iree-opt-data-tiling", "--iree-opt-level=O3")))
    suspect = reproducer_of(judge(harness.alone(case), KnownBugs()), harness)
    report = TriageUnit(harness, KnownBugs(), suspect, reduce=True)()
    assert report.discovery.reproducer.configuration.flags == ("--iree-opt-level=O3",)
    known_bugs = KnownBugs().with_bugs([report.lessons[0]])
    assert known_bugs.is_triggered_by(case) and not known_bugs.is_triggered_by(graph.case(cpu.configuration))


def test_a_finding_names_the_experimental_flag_that_it_needs(cpu):
    needed = "--iree-dispatch-creation-propagate-collapse-across-expands"
    idle = "--iree-opt-experimental-early-data-tiling"
    harness = replace(cpu, compiler=NeedsFlag(cpu.compiler, needed))
    case = one_op("negf", ("f32",)).case(replace(cpu.configuration, flags=(idle, needed, "--iree-opt-level=O1")))
    suspect = reproducer_of(judge(harness.alone(case), KnownBugs()), harness)
    reduced = TriageUnit(harness, KnownBugs(), suspect, reduce=True)().discovery.reproducer
    assert ("Compiled with the experimental", f"{idle}, {needed}") in affected_rows(suspect)
    assert ("Needs the experimental", needed) in affected_rows(reduced)


def test_a_flag_that_the_compiler_rejects_is_bad_input(tmp_path):
    result = lpfuzz("--cases", 1, "--db", tmp_path / "db", "--", "--iree-no-such-flag")
    assert result.exit_code == 2 and "Unknown command line argument '--iree-no-such-flag'" in result.stderr


def test_a_users_flags_reach_the_compiler(tmp_path):
    options = ["--dtypes", "f32", "--ops", "arithmetic", "--cases", 2, "--db", tmp_path / "db", "--json"]
    result = lpfuzz(*options, "--", "--iree-opt-level=O1")
    assert json.loads(result.stdout)["targets"]["llvm-cpu"]["outcomes"] == {"pass": 2}


def test_a_type_that_is_refused_despite_its_emulation_is_an_error(harness_for):
    harness = harness_for("gfx942", device="none")
    cast = one_op("truncf", ("8xf16",), to="f8E4M3FN")
    configurations = (replace(harness.configuration, flags=flags) for flags in ((), (SMALL_FLOAT_EMULATION,)))
    assert [harness.alone(cast.case(each)).failure.outcome for each in configurations] == ["unsupported", "error"]
