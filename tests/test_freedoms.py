"""Each freedom has a probe, for which the real compiler gives a result that needs it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.graphs import Graph, one_op

from lpfuzz.fuzzer.compilers.table import compiler_named, contract_of
from lpfuzz.oracles import freedoms
from lpfuzz.oracles.expectation import expect
from lpfuzz.oracles.freedoms import FREEDOMS


def kept_wide(element):
    graph = Graph()
    total = graph.op("addf", graph.input(f"8x{element}", 1), graph.input(f"8x{element}", 2.0**-9))
    graph.op("subf", total, graph.input(f"8x{element}", 1))
    return graph


def fused_multiply_add():
    graph = Graph()
    product = graph.op("mulf", graph.input("8xf32", 1 + 2.0**-13), graph.input("8xf32", 1 - 2.0**-13))
    graph.op("addf", product, graph.input("8xf32", -1))
    return graph


def absorbed_addition():
    graph = Graph()
    factors = graph.input("2x2xf32", [1, -1]), graph.input("2x2xf32", 1)
    graph.op("addf", graph.op("matmul", *factors, to="2xf32", equation="mk,mk->m"), graph.input("2xf32", 2.0**-30))
    return graph


def negated_zeros():
    graph = Graph()
    factors = graph.input("2xf32", 0), graph.op("constant", to="2xf32", bits=0xBF800000)
    graph.op("matmul", *factors, to="f32", equation="k,k->")
    return graph


def beside_attention():
    graph = Graph()
    operands = [graph.input("1x32x32xf16", 1) for _ in range(3)]
    scale = graph.op("constant", to="f16", bits=0x3000)
    attended = graph.op("attention", *operands, scale, to="1x32x32xf32", equation="amk,ask,asn,,ams->amn")
    graph.op("mulf", attended, graph.input("1x32x32xf32", 1e-40))
    return graph


# What the result would be without the freedom is either the allowed set without it, or these numbers:
# the bound on a sum holds for every order and every accumulator, so it cannot tell them apart.
PROBES = {
    freedoms.WIDE_BF16: ("llvm-cpu", kept_wide("bf16"), None),
    freedoms.WIDE_FP8: ("gfx942", kept_wide("f8E4M3FNUZ"), None),
    freedoms.FLUSHED_F32: ("llvm-cpu", one_op("mulf", ("8xf32", 1e-40), ("8xf32", 1)), None),
    freedoms.FLUSHED_BESIDE_ATTENTION: ("gfx942", beside_attention(), None),
    freedoms.DROPPED_ZERO_START: ("gfx942", negated_zeros(), None),
    freedoms.FAST_MIN_MAX: (
        "llvm-cpu --iree-llvmcpu-use-fast-min-max-ops",
        one_op("maximumf", ("8xf32", np.nan), ("8xf32", 1)),
        None,
    ),
    freedoms.FUSED_IN_F32: ("inductor", kept_wide("bf16"), None),
    freedoms.FLUSHED_IN_ONEDNN: (
        "inductor",
        one_op("matmul", ("64x64xbf16", 1e-39), ("64x64xbf16", 1024), to="64x64xbf16", equation="mk,kn->mn"),
        None,
    ),
    freedoms.FUSED_MULTIPLY_ADD: ("llvm-cpu", fused_multiply_add(), None),
    freedoms.ABSORBED_ADDITION: ("llvm-cpu", absorbed_addition(), None),
    freedoms.FLUSHED_F16: ("aarch64:1", one_op("addf", ("8xf16", 3e-5), ("8xf16", 3e-5)), None),
    freedoms.TRUNCATED_MATRIX_SUMS: (
        "aarch64:2",
        one_op(
            "matmul", ("16x16xbf16", [1, 2.0**-30] + [0] * 14), ("16x16xbf16", 1), to="16x16xf32", equation="mk,kn->mn"
        ),
        1,
    ),
    freedoms.FLUSHED_IN_MATRIX_UNITS: (
        "gfx90a",
        one_op("matmul", ("16x16xf16", 3e-5), ("16x16xf16", 1), to="16x16xf32", equation="mk,kn->mn"),
        None,
    ),
    freedoms.REORDERED_SUMS: (
        "llvm-cpu --iree-llvmcpu-reassociate-fp-reductions",
        one_op("reduce_sum", ("256xf32", [2.0**24] + [1] * 255), to="f32", axes=(0,)),
        2.0**24,
    ),
    freedoms.WIDE_ACCUMULATOR: (
        "llvm-cpu",
        one_op("matmul", ("8x4xbf16", [256, 1, 1, 1]), ("4x8xbf16", 1), to="8x8xbf16", equation="mk,kn->mn"),
        256,
    ),
}


def added_to_a_product():
    graph = Graph()
    factors = graph.input("16x32xf32", [1, -1]), graph.input("32x16xf32", 1)
    product = graph.op("matmul", *factors, to="16x16xf32", equation="mk,kn->mn")
    graph.op("addf", product, graph.input("16x16xf32", 2.0**-30))
    return graph


TRITON_PROBES = {
    **{each: ("gfx942", *PROBES[each][1:]) for each in (freedoms.FUSED_MULTIPLY_ADD, freedoms.WIDE_ACCUMULATOR)},
    freedoms.REORDERED_SUMS: ("gfx942", *PROBES[freedoms.REORDERED_SUMS][1:]),
    freedoms.FLUSHED_IN_MATRIX_UNITS: PROBES[freedoms.FLUSHED_IN_MATRIX_UNITS],
    freedoms.FLUSHED_F32: ("gfx942 --allow_flush_denorm=True", one_op("mulf", ("8xf32", 1e-40), ("8xf32", 1)), None),
    freedoms.ABSORBED_ADDITION: ("gfx942", added_to_a_product(), None),
    freedoms.DROPPED_ZERO_START: ("gfx942", one_op("reduce_sum", ("4xf32", -0.0), to="f32", axes=(0,)), None),
    freedoms.TRUNCATED_MATRIX_SUMS: (
        "gfx942 --PRECISION=tf32",
        one_op("matmul", ("32x32xf32", 1 + 2.0**-12), ("32x32xf32", 1), to="32x32xf32", equation="mk,kn->mn"),
        None,
    ),
    freedoms.FLUSHED_IN_LIBRARY: ("gfx942", one_op("exp2", ("8xf32", -130)), None),
    freedoms.APPROXIMATE_DIVISION: ("sm_90", one_op("divf", ("8xf32", 41), ("8xf32", 41)), None),
}


def test_every_freedom_has_a_probe():
    assert {*PROBES, *TRITON_PROBES} == {*FREEDOMS}
    assert {grant.freedom for grant in compiler_named("triton").profile.grants} == {*TRITON_PROBES}


@pytest.mark.parametrize(
    ("compiler", "freedom"),
    [*(("iree", each) for each in PROBES), *(("triton", each) for each in TRITON_PROBES)],
    ids=lambda each: getattr(each, "name", each),
)
def test_the_compiler_takes_the_freedom(compiler, freedom, harness_for):
    setting, graph, in_order = (TRITON_PROBES if compiler == "triton" else PROBES)[freedom]
    target, *flags = setting.split()
    target, _, variant = target.partition(":")
    if freedom is freedoms.FLUSHED_IN_ONEDNN and "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no bf16 instructions")
    target, compiler = ("llvm-cpu", target) if target == "inductor" else (target, compiler)
    harness = harness_for(target, variant=int(variant or 0), compiler=compiler)
    if harness.device is None:
        pytest.skip(f"{target} cannot run here; `lpfuzz doctor` says why")
    configuration = replace(harness.configuration, flags=(*harness.configuration.flags, *flags))
    contract = contract_of(configuration)
    actual = harness.alone(graph.case(configuration)).outputs[0][0]

    assert not expect(graph.program(), graph.inputs(), contract)[0].rejects(actual).any()
    if in_order is None:
        without = replace(contract, freedoms=tuple(each for each in contract.freedoms if each is not freedom))
        assert expect(graph.program(), graph.inputs(), without)[0].rejects(actual).all()
    else:
        assert (actual.astype(np.float64) != in_order).all()


def test_a_wide_operand_that_overflows_an_accumulator_may_restart_a_minimum(harness_for):
    def minimum_of_quotients(divisors):
        graph = Graph()
        quotients = graph.op("divf", graph.input("3xf8E5M2FNUZ", [1, -1, 0]), graph.input("3xf8E5M2FNUZ", divisors))
        graph.op("reduce_minnum", quotients, to="f8E5M2FNUZ", axes=(0,))
        return graph

    def rejects(graph, contract):
        return expect(graph.program(), graph.inputs(), contract)[0].rejects(actual)

    harness, overflowing = harness_for("gfx942"), minimum_of_quotients([-1, 0, 1])
    contract = contract_of(harness.configuration)
    actual = harness.alone(overflowing.case(harness.configuration)).outputs[0][0]
    assert float(actual) == 0 and not rejects(overflowing, contract)
    assert rejects(overflowing, contract_of(replace(harness.configuration, strict=True)))
    assert rejects(minimum_of_quotients([-1, 1, 1]), contract)


def test_strict_grants_only_reordering(harness_for):
    strict = contract_of(harness_for("llvm-cpu", strict=True).configuration)
    assert strict.freedoms == (freedoms.REORDERED_SUMS, freedoms.ABSORBED_ADDITION)
