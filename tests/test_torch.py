"""The torch front end, with the real torch and IREE's real importer."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.command_line import lpfuzz
from support.graphs import Graph, one_op
from support.planted import campaign

from lpfuzz.corpus.cases.case import Case
from lpfuzz.corpus.known_bugs.known_bugs import KnownBugs
from lpfuzz.fuzzer.compilers.iree.profile import IREE_PROFILE
from lpfuzz.fuzzer.compilers.table import contract_of, profile_of
from lpfuzz.fuzzer.execution.verdict import judge
from lpfuzz.generators.building.builder import generate_program
from lpfuzz.generators.building.inputs import generate_inputs
from lpfuzz.generators.building.space import ProgramSpace
from lpfuzz.generators.configuration.configuration import Frontend
from lpfuzz.generators.graph import ops
from lpfuzz.generators.graph.ops import Group
from lpfuzz.generators.printers.languages import IMPORTED_TORCH
from lpfuzz.generators.printers.torch_module import print_module
from lpfuzz.oracles.eager import check_against_eager
from lpfuzz.oracles.expectation import expect
from lpfuzz.oracles.rules import RULES
from lpfuzz.reports.export import export_finding


@pytest.fixture(scope="module")
def in_torch(cpu):
    return replace(cpu.configuration, frontend=Frontend.TORCH)


def generated(dtypes, groups, max_ops, count):
    space = replace(ProgramSpace.parse(dtypes, groups, max_ops), language=IMPORTED_TORCH)
    programs = (generate_program(space, 0, index) for index in range(count))
    return [(program, generate_inputs(program, 0, index)) for index, program in enumerate(programs)]


def test_a_buffer_can_be_joined_to_a_computed_tensor(cpu, in_torch):
    graph = Graph()
    weights = graph.op("constant", to="3xf32", cycle=(0x3F800000, 0x40000000))
    graph.op("concat", graph.op("negf", graph.input("2xf32")), weights, to="5xf32", axes=(0,))
    assert cpu.alone(graph.case(in_torch)).outputs[0][0].tolist() == [-1, -1, 1, 2, 1]


@pytest.mark.parametrize("bits", [0x3F000000, 0xBF000000])
def test_a_power_of_a_half_may_be_a_square_root(in_torch, bits):
    graph = Graph()
    graph.op("powf", graph.input("2xf32", [-np.inf, -0.0]), graph.op("constant", to="2xf32", bits=bits))
    program, inputs = graph.program(), graph.inputs()
    assert check_against_eager(program, inputs, expect(program, inputs, contract_of(in_torch)))


def test_a_program_prints_as_a_readable_module():
    graph = Graph()
    scaled = graph.op("mulf", graph.input("nx8xbf16"), graph.op("constant", to="nx8xbf16", bits=0x3F00))
    graph.op("truncf", graph.op("softmax", scaled, axes=(1,)), to="f8E4M3FN")
    assert print_module([graph.program()]).text.splitlines()[4:] == [
        "class Model(torch.nn.Module):",
        "    def forward(self, x0):",
        "        v0 = x0 * 0.5",
        "        v1 = torch.softmax(v0, 1)",
        "        v2 = v1.to(torch.float8_e4m3fn)",
        "        return (v2,)",
    ]


@pytest.mark.parametrize("group", Group)
def test_eager_torch_agrees_with_the_oracle(group, in_torch):
    witnessed = [
        check_against_eager(program, inputs, expect(program, inputs, contract_of(in_torch)))
        for program, input_sets in generated("f32,f16,bf16", [group], 3, 80 if group is Group.MATH else 10)
        for inputs in input_sets
    ]
    assert np.mean(witnessed) > 0.8


def test_eager_torch_witnesses_an_fnuz_nan_that_fmax_lets_through(in_torch):
    graph = Graph()
    wide = graph.op("extf", graph.input("8xf8E5M2FNUZ", np.nan), to="f32")
    graph.op("maxnumf", wide, graph.input("8xf32", 0))
    program, inputs = graph.program(), graph.inputs()
    assert check_against_eager(program, inputs, expect(program, inputs, contract_of(in_torch)))
    (in_linalg,) = expect(program, inputs, contract_of(replace(in_torch, frontend=Frontend.LINALG)))
    assert not in_linalg.nan.any()


def test_eager_torch_witnesses_an_integer_product_of_a_transposed_column(in_torch):
    graph = Graph()
    row = graph.op("transpose", graph.input("96x1xi8"), to="1x96xi8", axes=(1, 0))
    graph.op("matmul", row, graph.input("96x4096xi8"), to="1x4096xi32", equation="mk,kn->mn")
    program, inputs = graph.program(), graph.inputs()
    assert check_against_eager(program, inputs, expect(program, inputs, contract_of(in_torch)))


def test_dynamic_sizes_and_loops_compile_and_pass(cpu, in_torch):
    loops = [each for each in generated("f32", "loop", 1, 60) if each[0].symbols and "maximumf" not in each[0].op_names]
    cases = [Case(in_torch, *next(each for each in loops if op in each[0].op_names)) for op in ("for", "while")]
    assert [judge(each, KnownBugs()).outcome for each in cpu.packed(cases)[0]] == ["pass", "pass"]


def test_an_fp8_matmul_that_overflows_is_right_to_give_nan(cpu, in_torch):
    space = replace(ProgramSpace.parse("f8E4M3FNUZ", "cast,matmul", 2), language=IMPORTED_TORCH)
    program = next(
        each
        for each in (generate_program(space, 0, index) for index in range(20000))
        if each.op_names == ["matmul", "extf"]
        and len(each.inputs) == len(each.nodes) == 2
        and each.nodes[1].operands == (each.nodes[0].result,)
        and each.nodes[0].attributes.equation == "mk,kn->mn"
        and each.nodes[0].operands[0].shape[1] == 16
    )
    fours = tuple(each.element.cast(np.full(each.type.sized({"n0": 2, "n1": 2}), 4)) for each in program.inputs)
    verdict = judge(cpu.alone(Case(in_torch, program, (fours,))), KnownBugs(), always_ask_eager=True)
    assert verdict.outcome == "pass" and verdict.is_witnessed
    assert np.isnan(verdict.attempt.outputs[0][-1]).all() and verdict.coverage.pinned == verdict.coverage.elements


def test_the_missing_saturation_is_one_finding_with_a_script(cpu, tmp_path):
    progress, findings = campaign(cpu, tmp_path / "db", 6, "f32,f8E4M3FN", "cast", 1, frontends=(Frontend.TORCH,))
    (finding,) = [each for each in findings if "[torch]" in each.title]
    assert "where torch saturates" in finding.title and finding.hits["llvm-cpu"] > 1
    assert progress.faults == 0 and progress.targets["llvm-cpu"].tally.witnessed == 6

    export_finding(finding, profile_of, tmp_path)
    printed = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == (tmp_path / "repro.mlir").read_text().strip()


def test_an_oracle_that_eager_contradicts_makes_no_finding(cpu, tmp_path, monkeypatch):
    monkeypatch.setitem(RULES, ops.MULF, RULES[ops.ADDF])
    monkeypatch.setattr("lpfuzz.generators.building.weights.ARITHMETIC", {ops.MULF: 1})
    progress, findings = campaign(cpu, tmp_path / "db", 2, "f32", "arithmetic", 1, frontends=(Frontend.TORCH,))
    assert (findings, progress.faults) == ([], 2)
    assert progress.targets["llvm-cpu"].tally.unchecked_because == {"eager torch contradicts lpfuzz's oracle": 2}


def test_a_diagnostic_leads_back_to_its_program(in_torch):
    source = IREE_PROFILE.print(in_torch, [one_op(name, ("4xf32",)).program() for name in ("exp", "negf")])
    lines = source.text.splitlines()
    assert [each.program for at, each in source.origins.items() if "aten.neg" in lines[at - 1]] == [1]


def test_without_torch_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr("lpfuzz.generators.printers.torch_import.has_torch", lambda: False)
    result = lpfuzz("--frontend", "torch", "--db", tmp_path / "db")
    assert result.exit_code == 3 and "pip install 'lpfuzz[torch]'" in result.stderr


def test_bytes_are_read_as_a_wider_type_after_a_transpose_of_one_column(cpu):
    graph = Graph()
    row = graph.op("transpose", graph.input("8x1xi8"), to="1x8xi8", axes=(1, 0))
    graph.op("reinterpret", row, to="1x4xf16", axes=(1,))
    case = graph.case(replace(cpu.configuration, frontend=Frontend.TORCH))
    assert judge(cpu.alone(case), KnownBugs(), always_ask_eager=True).outcome == "pass"
