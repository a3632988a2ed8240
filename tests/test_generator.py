from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import find, given, settings
from iree.compiler import ir
from support.graphs import Graph, one_op
from support.kernels import KERNEL_OPS

from lpfuzz.fuzzer.compilers.iree.profile import IREE_PROFILE
from lpfuzz.generators.building.builder import generate_program
from lpfuzz.generators.building.inputs import InputKind, generate_inputs, make_inputs
from lpfuzz.generators.building.space import ProgramSpace
from lpfuzz.generators.building.steps import motifs
from lpfuzz.generators.configuration.configuration import Frontend
from lpfuzz.generators.errors import UserError
from lpfuzz.generators.formats import (
    BF16,
    F4E2M1FN,
    F8E4M3FN,
    F8E5M2FNUZ,
    F8E8M0FNU,
    F16,
    F32,
    FLOATS,
    FP6,
    FP8,
    I32,
    INTEGERS,
    parse_formats,
    to_f64,
)
from lpfuzz.generators.graph.nodes import Spelling
from lpfuzz.generators.graph.ops import CMPF, CONVERTF, FPTOSI, OPS, PREDICATES, SITOFP, TRUNCF, UNFOLD, Form, Group
from lpfuzz.generators.graph.program import InvalidProgramError, side_by_side
from lpfuzz.generators.graph.serialisation import program_from_json, program_to_json
from lpfuzz.generators.printers.mlir import print_mlir
from lpfuzz.generators.strategies import programs
from lpfuzz.oracles.rules import RULES

SMALL_OPS = ProgramSpace().language.operations - KERNEL_OPS


@pytest.fixture(scope="module")
def sample():
    return [generate_program(ProgramSpace(), 0, index) for index in range(2000)]


def test_every_program_passes_the_verifier(sample):
    with ir.Context():
        for start in range(0, len(sample), 20):
            assert ir.Module.parse(print_mlir(sample[start : start + 20]).text).operation.verify()


def test_every_op_has_a_rule():
    assert set(RULES) == set(OPS.values())


def test_every_op_is_reached_in_every_type_and_spelling():
    reached = set()
    for group in Group:
        space = ProgramSpace(groups=(group,))
        for index in range({Group.MATH: 1600, Group.CAST: 500}.get(group, 120)):
            for node in generate_program(space, 0, index).all_nodes:
                reached |= {(node.op, each.element) for each in (*node.operands, node.result)}
                reached |= {(node.op, node.spelling), (node.op, node.attributes.predicate)}
    scaled = [op for op in OPS.values() if op.form is Form.SCALED_CAST]
    wanted = {
        *((op, each) for op in SMALL_OPS for each in (*FLOATS, *Spelling) if op not in (UNFOLD, *scaled)),
        *((op, each) for op in scaled for each in (F32, BF16, F4E2M1FN, F8E8M0FNU)),
        *((CMPF, each) for each in PREDICATES),
        *((op, each) for op in (SITOFP, FPTOSI) for each in INTEGERS),
        (TRUNCF, F4E2M1FN),
    }
    # f32 is the only format of its width.
    assert wanted - reached == {(CONVERTF, F32)}


def test_the_default_mix_reaches_every_op_and_way_to_print_it(sample):
    assert SMALL_OPS - {node.op for program in sample for node in program.all_nodes} == {UNFOLD}
    text = print_mlir(sample).text
    printed = ["dense_resource<", 'dense<"0x', "dense<[", "tensor.reshape", "tensor.collapse_shape", "linalg.softmax"]
    printed += ["iree_linalg_ext.gather", "linalg.depthwise", "linalg.pooling", "linalg.batch_matmul", "%s3 = "]
    assert [each for each in printed if each not in text] == []
    matmuls = [node for program in sample for node in program.nodes if node.op.form is Form.MATMUL]
    assert {(F16, F32), (F16, F16), (F8E4M3FN, BF16)} <= {(n.operands[0].element, n.result.element) for n in matmuls}


@pytest.mark.parametrize("frontend", [Frontend.LINALG, Frontend.TORCH])
def test_every_motif_is_reached(frontend, monkeypatch):
    used, build = Counter(), motifs.build
    monkeypatch.setattr(motifs, "build", lambda motif, draft: (used.update([motif]), build(motif, draft)))
    for index in range(1000):
        generate_program(ProgramSpace(language=IREE_PROFILE.language(frontend)), 0, index)
    rare = [name for name, motif in motifs.MOTIFS.items() if used[motif] < 5]
    assert rare == ([] if frontend is Frontend.LINALG else ["online softmax"])


def test_fp6_is_generated_on_request():
    chosen = [generate_program(ProgramSpace.parse("f16,fp6", "cast"), 0, index) for index in range(40)]
    assert {value.element for program in chosen for value in program.values} >= set(FP6)
    with ir.Context():
        assert ir.Module.parse(print_mlir(chosen).text).operation.verify()


def test_shapes_and_structure_vary(sample):
    shapes = [value.shape for program in sample for value in program.inputs]
    assert {len(shape) for shape in shapes} == {0, 1, 2, 3, 4}
    assert {1, 3, 17, 16, 256, 4096, "n0"} <= {dim for shape in shapes for dim in shape}
    assert {len(program.op_names) for program in sample} >= set(range(1, 13))
    uses = [Counter(operand for node in program.nodes for operand in set(node.operands)) for program in sample]
    assert sum(max(each.values()) > 1 for each in uses) > len(sample) / 2
    assert sum(len(program.results) > 1 for program in sample) > len(sample) / 3


def test_almost_no_program_is_a_repeat(sample):
    assert len({print_mlir([program]).text for program in sample}) > 0.995 * len(sample)
    long = [tuple(program.op_names) for program in sample if len(program.op_names) > 4]
    assert len(set(long)) > 0.98 * len(long)


def test_seed_and_index_decide_the_case(sample):
    assert generate_program(ProgramSpace(), 0, 17) == sample[17] != generate_program(ProgramSpace(), 1, 17)
    first, second = (generate_inputs(sample[17], 0, 17) for _ in range(2))
    assert [a.tobytes() for each in first for a in each] == [a.tobytes() for each in second for a in each]


@pytest.mark.parametrize(
    ("dtypes", "ops", "formats", "forms"),
    [
        ("f16,bf16", "arithmetic", {F16, BF16}, {Form.ARITHMETIC}),
        ("f16,f8E5M2FNUZ", "cast", {F16, F8E5M2FNUZ}, {Form.CAST}),
        ("fp8", "cast", {F32, *FP8}, {Form.CAST}),
        ("f32", "cast,reduce", {F32, I32}, {Form.REDUCE, Form.ARGMAX}),
    ],
)
def test_types_and_groups_can_be_chosen(dtypes, ops, formats, forms):
    chosen = [generate_program(ProgramSpace.parse(dtypes, ops), 0, index) for index in range(100)]
    assert {value.element for program in chosen for value in program.values} == formats
    assert {node.op.form for program in chosen for node in program.nodes} - {Form.CONSTANT} == forms


@pytest.mark.parametrize("group", Group)
@pytest.mark.parametrize("dtypes", ["f16", "fp8", "f32,f8E5M2", "bf16,f16,f8E4M3FN", "fp4", "f16,f8E8M0FNU"])
def test_any_choice_of_types_and_groups_builds(group, dtypes):
    space = ProgramSpace.parse(dtypes, [group], max_ops=3)
    for index in range(60):
        assert 1 <= sum(bool(node.operands) for node in generate_program(space, 0, index).nodes) <= 3


def test_type_names_in_every_dialect():
    names = ["F8E4M3FN", "torch.bfloat16", "np.float16", "float8_e5m2fnuz"]
    assert parse_formats(names) == (F16, BF16, F8E4M3FN, F8E5M2FNUZ)
    with pytest.raises(UserError, match="Did you mean bf16"):
        parse_formats(["bf61"])


def test_invalid_programs_cannot_be_made():
    for graph in (
        one_op("addf", ("4xf16",), ("4xbf16",)),
        one_op("addf", ("4xf16",), ("5xf16",)),
        one_op("truncf", ("4xf16",), to="bf16"),
        one_op("reduce_sum", ("4xf16",), to="f16", axes=(1,)),
        one_op("matmul", ("4xf32",), ("4xf32",), to="f16", equation="k,k->"),
    ):
        with pytest.raises(InvalidProgramError):
            graph.program()
    with pytest.raises(InvalidProgramError, match="not defined"):
        replace(one_op("negf", ("4xf16",)).program(), inputs=())


def test_lines_lead_back_to_their_ops(sample):
    source = print_mlir(sample[:5])
    lines = source.text.splitlines()
    for position, program in enumerate(sample[:5]):
        for node in program.nodes:
            own = [
                lines[at - 1] for at, o in source.origins.items() if (o.program, o.value) == (position, node.result.id)
            ]
            assert node.op.mlir in "".join(own) or node.spelling is not Spelling.PLAIN or not node.op.is_elementwise


def test_programs_side_by_side_print_as_their_pack(sample):
    assert print_mlir([side_by_side(sample[:30])]).text == print_mlir(sample[:30]).text


@given(programs())
def test_programs_survive_json(program):
    assert program_from_json(program_to_json(program)) == program


def test_the_strategy_shrinks():
    def divides(program):
        return "divf" in program.op_names

    smallest = find(
        programs(dtypes="f16,f32", ops="arithmetic,cast,reduce"), divides, settings=settings(max_examples=500)
    )
    assert smallest.op_names == ["divf"]
    assert all(set(value.shape) <= {1} for value in smallest.values)


def inputs_of(graph, kind):
    return make_inputs(graph.program(), kind, np.random.default_rng(0))


def test_patterns_are_exhaustive_where_they_fit():
    (single,) = inputs_of(one_op("negf", ("256xf8E5M2",)), InputKind.PATTERNS)
    assert len(set(single.tobytes())) == 256
    left, right = inputs_of(one_op("addf", *[("256x256xf8E5M2",)] * 2), InputKind.PATTERNS)
    assert len(set(zip(left.tobytes(), right.tobytes(), strict=True))) == 256**2


def test_a_dynamic_size_sometimes_holds_every_f16_pattern():
    program = one_op("negf", ("nxf16",)).program()
    counts = {
        len(np.unique(F16.to_bits(each[0]))) for index in range(20) for each in generate_inputs(program, 0, index)
    }
    assert 2**16 in counts and len(counts) > 5


def test_boundaries_include_those_of_narrower_types_downstream():
    graph = Graph()
    graph.op("truncf", graph.op("negf", graph.input("4096xf32")), to="f8E4M3FN")
    (array,) = inputs_of(graph, InputKind.BOUNDARIES)
    values = to_f64(array)
    tie, subnormal_edge, overflow_threshold = 1.0625, 2.0**-6 - 2.0**-10, 464.0
    assert {tie, subnormal_edge, overflow_threshold, F32.largest, 2.0**-149, np.inf, -np.inf} <= set(values)
    assert set(np.signbit(array[np.isnan(values)])) == set(np.signbit(array[values == 0])) == {False, True}
