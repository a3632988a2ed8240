"""The emulator and the oracle against what real matrix units gave, and against published models of them.

A file in data/measured has a paragraph for each instruction: its name and the types of A and B, and then a line for
each result. That has the bits of a row of A, of a column of B, of C and of the result.
"""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.assembled_kernel import assembled, run
from support.graphs import Graph, one_op

from lpfuzz.fuzzer.compilers.table import contract_of
from lpfuzz.fuzzer.emulator.chips import Chip
from lpfuzz.fuzzer.emulator.decoder import decode
from lpfuzz.fuzzer.emulator.families.mfma import LANES
from lpfuzz.fuzzer.emulator.floats import mode_of
from lpfuzz.fuzzer.emulator.instruction import EXEC, FIRST_VGPR
from lpfuzz.fuzzer.emulator.waves import Registers, Waves, uniform
from lpfuzz.generators.configuration.configuration import Configuration, Frontend
from lpfuzz.generators.configuration.targets import TARGETS, Family
from lpfuzz.generators.formats import F16, F32, element_type
from lpfuzz.generators.graph.ops import MATMUL
from lpfuzz.oracles.expectation import expect
from lpfuzz.oracles.matrix_units import GPU_UNITS

benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "matrix_units.py")))


@pytest.fixture(autouse=True)
def _without_float_warnings():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="module")
def mmasim():
    try:
        return pytest.importorskip("mmasim.amd")
    except (OSError, RuntimeError) as error:
        pytest.skip(f"mmasim cannot build its C++ part: {error}")


def measured(chip):
    """Each instruction's name, and A, B, C and the result, with a row for each measurement."""
    for paragraph in (Path(__file__).parent / "data" / "measured" / f"{chip}.txt").read_text().split("\n\n")[1:]:
        (name, *types), *lines = map(str.split, paragraph.splitlines())
        formats = [*map(element_type, types), F32, F32]
        yield (
            name,
            [
                of.from_bits([np.frombuffer(bytes.fromhex(each), of.bits_dtype.newbyteorder(">")) for each in column])
                for of, column in zip(formats, zip(*lines, strict=True), strict=True)
            ],
        )


def filling(array, *shape):
    """Each measurement's row, in every row of a matrix of its own."""
    count, length = array.shape
    return np.broadcast_to(array.reshape(count, *[1] * (len(shape) - 1), length), (count, *shape)).copy()


def test_the_emulator_gives_the_bits_that_an_mi300x_gave():
    matches = []
    for name, (a, b, c, result) in measured("gfx942"):
        form = benchmark.Form(Chip.GFX942, name)
        blocks, side, depth = form.sizes
        ours = form.emulated(*(filling(each, blocks, side, n) for each, n in ((a, depth), (b, depth), (c, side))))
        matches += list((F32.to_bits(ours).reshape(len(a), -1) == F32.to_bits(result)).all(1))
    assert (sum(matches), len(matches)) == (204, 204)


@pytest.mark.parametrize(
    "form", [each for each in benchmark.FORMS if each.sizes[1] < 32], ids=lambda each: f"{each.chip.name}-{each.name}"
)
def test_the_emulator_agrees_with_mmasim(form, mmasim):
    assert benchmark.differences(form, 1, np.random.default_rng(0))[0] == 0


@pytest.mark.parametrize(("chip", "expected"), [(Chip.GFX90A, 0.0), (Chip.GFX942, 2.0**-20), (Chip.GFX950, 2.0**-20)])
def test_only_gfx90a_flushes_the_factors_of_a_dot_instruction(chip, expected):
    v_dot2c_f32_f16 = decode(np.array([55 << 25 | 2 << 17 | 1 << 9 | 256], "<u4").tobytes(), 0, chip)
    pairs = F16.cast(np.array([[2.0**-20, 0], [1, 1], [0, 0]])).view(np.uint32)
    registers = Registers({EXEC: uniform(-1), EXEC + 1: uniform(-1)})
    registers.update((FIRST_VGPR + at, np.tile(pair, (1, LANES))) for at, pair in enumerate(pairs))
    v_dot2c_f32_f16.opcode.bind(v_dot2c_f32_f16)(Waves(None, np.zeros((1, 1), int), registers, mode_of(0x3F0), 0))
    assert (registers[FIRST_VGPR + 2].view(np.float32) == expected).all()


@pytest.mark.parametrize("chip", ["gfx942", "gfx1100", "gfx1201"])
def test_the_oracle_accepts_what_the_hardware_gave(chip):
    for name, (a, b, c, result) in measured(chip):
        # No compiler here may cut f32 to xf32.
        if "xf32" not in name:
            operands, actual = [filling(each, 2, max(each.shape[1], 2)) for each in (a, b, c)], filling(result, 2, 2)
            assert not benchmark.allowed(chip, MATMUL, "bmk,bnk->bmn", operands, actual).rejects(actual).any(), name


@pytest.mark.parametrize(("chip", "count"), [(Chip.GFX1100, 359), (Chip.GFX1201, 277)])
def test_the_emulator_gives_the_bits_that_rdna_gave(chip, count):
    matches = []
    for name, (a, b, c, result) in measured(chip.name.lower()):
        if "dot" in name:
            image = assembled(f"{name} v8, v8, v9, v10", chip.name.lower(), lanes=32)
            matches += list(run(image, a.view(np.uint32), b.view(np.uint32), c)[:, 0] == F32.to_bits(result)[:, 0])
            continue
        operands = [filling(each, 16, 16) for each in (a, b, c)]
        ours = [F32.to_bits(benchmark.emulated_wmma(chip, lanes, name, *operands)) for lanes in (32, 64)]
        # Where the two sizes of wave differ, the line for 64 follows that for 32.
        inputs = np.hstack([each.view(np.uint8) for each in (a, b, c)])
        is_repeat = np.append(False, (inputs[1:] == inputs[:-1]).all(1))
        is_repeated, wanted = np.roll(is_repeat, -1), F32.to_bits(result)[..., None]
        fits = [(each == wanted).all((1, 2)) for each in ours]
        matches += list((fits[0] | is_repeat) & (fits[1] | is_repeated))
    assert (sum(matches), len(matches)) == (count, count)


@pytest.mark.parametrize("form", benchmark.WMMA_FORMS, ids=lambda form: f"{form[0].name}-{form[1]}-{form[2]}")
def test_wmma_agrees_with_the_published_model(form):
    assert benchmark.wmma_differences(*form, 2, np.random.default_rng(0))[0] == 0


@pytest.mark.parametrize("unit", benchmark.UNITS, ids=str)
def test_the_oracle_accepts_what_the_published_model_gives(unit, mmasim):
    random = np.random.default_rng(0)
    assert benchmark.rejected_products(unit, 1, random)[0] == 0
    if benchmark.suits_attention(unit):
        assert benchmark.rejected_attention(unit, 1, random)[0] == 0


def test_every_gpu_has_a_model():
    gpus = {target.chip for target in TARGETS.values() if target.family is not Family.CPU}
    assert gpus == GPU_UNITS.keys() == {unit.target for unit in benchmark.UNITS}


def expectation(graph, target, *flags, **details):
    contract = contract_of(Configuration(TARGETS[target], flags=flags, **details))
    return expect(graph.program(), graph.inputs(), contract)[0]


def is_pinned(allowed):
    coverage = allowed.coverage()
    return coverage.pinned == coverage.elements


INTEGERS = np.random.default_rng(0).integers(-4, 5, 1021)


def matmul(of, numbers=INTEGERS, columns=16, right=None, into="f32"):
    factors = (f"16x64x{of}", numbers), (f"{columns}x64x{right or of}", INTEGERS)
    return one_op("matmul", *factors, to=f"16x{columns}x{into}", equation="mk,nk->mn")


@pytest.mark.parametrize("unit", benchmark.UNITS, ids=str)
def test_sums_of_small_integers_are_pinned_where_the_hardware_is_exact(unit):
    a, b, into = unit.types.split()
    for numbers in (INTEGERS // 3, np.abs(INTEGERS // 3)):
        graph = one_op("matmul", *((f"16x32x{of}", numbers) for of in (a, b)), to=f"16x16x{into}", equation="mk,nk->mn")
        assert is_pinned(expectation(graph, unit.target)) == (unit.target != "gfx1100" or numbers.min() == 0)


def product_of_broadcasts(numbers, axes):
    graph = Graph()
    factors = (graph.input("16x64xf16", each) for each in (numbers, INTEGERS))
    spread = (
        graph.op("broadcast", each, to="16x16x64xf16", axes=(at,)) for each, at in zip(factors, axes, strict=True)
    )
    graph.op("reduce_sum", graph.op("extf", graph.op("mulf", *spread), to="f32"), to="16x16xf32", axes=(2,))
    return graph


def one_column(numbers):
    return one_op("matmul", ("32x24xf16", numbers), ("24x1xf16", INTEGERS), to="32x1xf32", equation="mk,kn->mn")


def matvec(numbers):
    return one_op("matmul", ("16x64xf16", numbers), ("64xf16", INTEGERS), to="16xf32", equation="mk,k->m")


def widened_convolution(numbers):
    graph = Graph()
    image, kernel = (
        graph.op("extf", graph.input(*each), to="f32") for each in (("1x9x8xf16", numbers), ("2x8x8xf16", 1))
    )
    graph.op("conv", image, kernel, to="1x8x8xf32", equation="nWc,jcf->nwf")
    return graph


def depthwise_convolution(numbers):
    factors = ("1x9x9x8xf16", numbers), ("2x2x8xf16", 1)
    return one_op("conv", *factors, to="1x8x8x8xf32", equation="nHWc,ijc->nhwc")


# Whether IREE may use a matrix unit, a function of the first input's numbers, and flags.
USES = {
    "matmul": (True, lambda numbers: matmul("f16", numbers)),
    "convolution after extf": (True, widened_convolution),
    "product of broadcasts": (True, lambda numbers: product_of_broadcasts(numbers, (1, 0))),
    "one column": (True, one_column),
    "tiled matvec": (True, matvec, "--iree-opt-data-tiling"),
    "matvec": (False, matvec),
    "depthwise convolution": (False, depthwise_convolution),
    "f32": (False, lambda numbers: matmul("f32", numbers)),
    "two types": (False, lambda numbers: matmul("f16", numbers, right="f32")),
    "sum": (False, lambda numbers: one_op("reduce_sum", ("16x16x8xf16", numbers), to="16x16xf16", axes=(2,))),
}


@pytest.mark.parametrize("name", USES)
def test_a_unit_loosens_only_the_sums_that_it_may_take(name):
    is_used, graph, *flags = USES[name]
    assert is_pinned(expectation(graph(INTEGERS), "gfx1100", *flags)) != is_used
    subnormals = graph(INTEGERS * 2.0**-24)
    assert is_pinned(expectation(subnormals, "gfx90a", *flags)) != is_used
    assert is_pinned(expectation(subnormals, "gfx90a", *flags, strict=True))


def test_a_torch_matmul_reaches_the_unit_through_its_casts():
    graph = matmul("f16", INTEGERS * 2.0**-24, into="f16")
    zeros = F16.cast(np.zeros((16, 16)))
    assert not expectation(graph, "gfx90a", frontend=Frontend.TORCH).rejects(zeros).any()
    assert expectation(graph, "gfx942", frontend=Frontend.TORCH).rejects(zeros).any()


@pytest.mark.parametrize("name", ["matmul", "one column", "product of broadcasts"])
def test_the_flushing_of_a_real_gfx90a_kernel_is_allowed(name, harness_for):
    harness, graph = harness_for("gfx90a", device="emulator"), USES[name][1](INTEGERS * 2.0**-20)
    actual = harness.alone(graph.case(harness.configuration)).outputs[0][0]
    assert not actual.any()
    for strict in (False, True):
        allowed = expect(graph.program(), graph.inputs(), contract_of(replace(harness.configuration, strict=strict)))[0]
        assert allowed.rejects(actual).any() == strict
