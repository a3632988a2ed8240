"""Published models of matrix units against the emulator, bit for bit, and against the oracle, on random matrices.

    python benchmarks/matrix_units.py --rounds 40

The models of CDNA and of NVIDIA's chips are mmasim's, which needs a C++ compiler. Those of RDNA follow the description
of AMD's rocjitsu, and tests/test_matrix_units.py holds them to its measurements.
"""

import argparse
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lpfuzz.fuzzer.compilers.table import contract_of
from lpfuzz.fuzzer.emulator.chips import Chip
from lpfuzz.fuzzer.emulator.decoder import decode
from lpfuzz.fuzzer.emulator.families.mfma import LANES
from lpfuzz.fuzzer.emulator.floats import mode_of
from lpfuzz.fuzzer.emulator.instruction import EXEC, FIRST_VGPR, Opcode
from lpfuzz.fuzzer.emulator.opcodes import opcodes_of
from lpfuzz.fuzzer.emulator.scheduler import step_of
from lpfuzz.fuzzer.emulator.waves import Registers, Waves, uniform
from lpfuzz.generators.configuration.configuration import Configuration
from lpfuzz.generators.configuration.targets import TARGETS
from lpfuzz.generators.formats import BF16, F16, F32, FloatFormat, element_type, element_type_of, to_f64
from lpfuzz.generators.graph import ops
from lpfuzz.generators.graph.nodes import Spelling, TensorType
from lpfuzz.generators.graph.program import Program
from lpfuzz.generators.graph.sketch import Sketch
from lpfuzz.oracles.eager import as_numpy, as_tensor
from lpfuzz.oracles.expectation import Expectation, expect

Model = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Gives A * B + C, from [..., rows, depth], [..., columns, depth] and [..., rows, columns]."""

KINDS = ("ordinary", "integers", "any exponent", "subnormal", "tiny", "cancelling", "special")
_DEPTHS = (2, 16, 32, 128)


def random_numbers(kind: str, of: FloatFormat, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    normal, signs = random.normal(size=shape), random.choice([-1.0, 1.0], shape)
    match kind:
        case "integers":
            return of.cast(random.integers(-4, 5, shape).astype(float))
        case "any exponent":
            return of.cast(signs * 2 ** random.uniform(np.log2(of.smallest_subnormal), np.log2(of.largest), shape))
        case "subnormal":
            return of.cast(normal * of.smallest_subnormal * 2.0 ** random.integers(0, of.precision + 1, shape[-1]))
        case "tiny":
            return of.cast(normal * np.sqrt(of.smallest_normal) / 4)
        case "cancelling":
            return of.cast(signs * random.choice([0, 1, 1 + 2.0 ** (1 - of.precision), 0.75, 128, 2.0**-10], shape))
        case "special":
            edges = signs * random.choice([0, np.inf, np.nan, of.largest, of.smallest_subnormal], shape)
            return of.cast(np.where(random.random(shape) < 0.5 / shape[-1], edges, normal))
        case _:
            return of.cast(normal)


def random_operands(
    kind: str,
    formats: tuple[FloatFormat, ...],
    batch: tuple[int, ...],
    side: int,
    depth: int,
    random: np.random.Generator,
) -> list[np.ndarray]:
    """Beside a subnormal A, B is ordinary. Half of C is zero, or it would hide small products."""
    kinds = (kind, "ordinary" if kind == "subnormal" else kind, "subnormal" if kind == "tiny" else kind)
    shapes = [(*batch, side, each) for each in (depth, depth, side)]
    a, b, c = map(partial(random_numbers, random=random), kinds, formats, shapes)
    c[random.random(c.shape) < 0.5] = 0
    return [a, b, c]


def _by_mmasim(instruction: Any, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    rows, columns = (np.broadcast_to(each, (*c.shape, a.shape[-1])) for each in (a[..., None, :], b[..., None, :, :]))
    return as_numpy(instruction.dpa(as_tensor(rows), as_tensor(columns), as_tensor(c)))


def amd_model(chip: Chip, name: str) -> Model:
    from mmasim.amd import MFMA

    model = partial(_by_mmasim, MFMA("CDNA2" if chip is Chip.GFX90A else "CDNA3", name.removeprefix("v_mfma_")))
    if "fp8" not in name and "bf8" not in name:
        return model
    # mmasim 2.1.1 would drop an infinite or NaN accumulator beside a large sum. The MI300X's results keep it.
    return lambda a, b, c: np.where(np.isfinite(c), model(a, b, c), model(a, b, np.zeros_like(c)) + c)


def _nvidia_model(architecture: str, name: str) -> Model:
    from mmasim.nv_ptx import MMA

    return partial(_by_mmasim, MMA(architecture, name))


def _leading(x: np.ndarray, least: float = 0.0) -> np.ndarray:
    return np.where(x == 0, 0.0, np.ldexp(0.5, np.frexp(np.maximum(np.abs(x), least))[1]))


def _cut(x: np.ndarray, grid: np.ndarray, towards: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return towards(x / np.where(grid > 0, grid, 1)) * grid


def _rdna3_step(products: np.ndarray, nominal: np.ndarray, c: np.ndarray, into: FloatFormat) -> np.ndarray:
    c = np.where(np.abs(c) < F32.smallest_normal, c * 0, c)[..., None]
    terms = np.concatenate([products, c], -1)
    leading = np.maximum(_leading(terms).max(-1), F16.smallest_normal * (into is F16))
    grid = np.maximum(nominal.max(-1) * 2.0**-24, leading * 2.0**-26)[..., None] * terms.any(-1, keepdims=True)
    opposing = np.signbit(terms) != np.signbit(c)
    total = (_cut(terms, grid, np.trunc) - opposing * np.copysign(grid, c)).sum(-1)
    return np.where(np.abs(total) < F32.smallest_normal * (1 - 2.0**-25), 0.0, total)


def _rdna4_step(products: np.ndarray, nominal: np.ndarray, c: np.ndarray, into: FloatFormat, size: int) -> np.ndarray:
    """It first adds up groups of `size` products."""
    products, nominal = (each.reshape(*c.shape, -1, size) for each in (products, nominal))
    grids = nominal.max(-1) * 2.0**-24
    groups = _cut(products, grids[..., None], np.floor).sum(-1)
    grid = np.maximum(grids.max(-1), np.maximum(_leading(c), into.smallest_normal) * 2.0**-26)
    kept = (np.abs(c) >= grid) | (grid <= into.smallest_normal)
    return _cut(groups, grid[..., None], np.floor).sum(-1) + _cut(c * kept, grid, np.floor) + 0.0


def rdna_model(chip: str, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    into, of_a, of_b = (element_type_of(each) for each in (c, a, b))
    assert isinstance(into, FloatFormat) and isinstance(of_a, FloatFormat) and isinstance(of_b, FloatFormat)
    group = 32 // of_a.width
    step, width = (_rdna3_step, group) if chip == "gfx1100" else (partial(_rdna4_step, size=group), 2 * group)
    left, right = to_f64(a)[..., None, :], to_f64(b)[..., None, :, :]
    if chip == "gfx1100" and of_a is BF16:
        left, right = (each * (np.abs(each) >= BF16.smallest_normal) for each in (left, right))
    products, nominal = left * right, _leading(left, of_a.smallest_normal) * _leading(right, of_b.smallest_normal)
    for first in range(0, a.shape[-1], width):
        part = np.s_[..., first : first + width]
        plain = products[part].sum(-1) + to_f64(c)
        total = np.where(np.isfinite(plain), step(products[part], nominal[part], to_f64(c), into), plain)
        c = BF16.from_bits(F32.to_bits(F32.cast(total)) >> 16) if into is BF16 else into.cast(total)
    return c


@dataclass(frozen=True)
class Form:
    """A dense matrix instruction of an emulated chip."""

    chip: Chip
    name: str

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Its blocks, side and depth."""
        side, _, depth = map(int, re.findall(r"(\d+)x(\d+)x(\d+)", self.name)[0])
        return self._opcode.results[0].registers * LANES // side**2, side, depth

    @property
    def formats(self) -> tuple[FloatFormat, ...]:
        names = {"xf32": "f32", "fp8": "f8E4M3FNUZ", "bf8": "f8E5M2FNUZ"}
        found = re.findall(r"x?f32|b?f16|fp8|bf8", self.name)
        return tuple(element_type(names.get(each, each)) for each in (found[1], found[-1], found[0]))

    @property
    def _opcode(self) -> Opcode:
        return next(row for row in opcodes_of(self.chip).values() if row.name == self.name)

    def emulated(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        """A `Model` whose leading axes are waves and blocks. The layouts are those of AMD's manual."""
        (blocks, side, _), count = self.sizes, len(a)
        # A lane holds a run of a row. The lanes go through the rows, the blocks, and then the runs.
        runs = (each.reshape(count, blocks * side, LANES // (blocks * side), -1).swapaxes(1, 2) for each in (a, b))
        # Four registers hold four rows of a column.
        strips = c.reshape(count, -1, 4, side).swapaxes(2, 3).reshape(count, -1, LANES, 4).swapaxes(1, 2)
        registers = Registers({EXEC: uniform(-1), EXEC + 1: uniform(-1)})
        for first, operand in zip((0, 8, 32), (*runs, strips), strict=True):
            words = np.ascontiguousarray(operand).reshape(count, LANES, -1).view(np.uint32)
            registers.update(enumerate(np.moveaxis(words, 2, 0), FIRST_VGPR + first))
        code = [0xD3800000 | self._opcode.number << 16 | 32, 256 | 264 << 9 | 288 << 18]
        instruction = decode(np.array(code, "<u4").tobytes(), 0, self.chip)
        instruction.opcode.bind(instruction)(Waves(None, np.arange(count)[:, None], registers, mode_of(0x3F0), 0))
        words = np.stack([registers[FIRST_VGPR + 32 + at] for at in range(c[0].size // LANES)], 2)
        strips = words.reshape(count, LANES, -1, 4).swapaxes(1, 2).reshape(count, -1, side, 4)
        return strips.swapaxes(2, 3).reshape(c.shape).view(np.float32)


def emulated_wmma(chip: Chip, lanes: int, name: str, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """A `Model` whose leading axis is the waves. The layouts are those that compilers use."""
    count, groups, is_rdna3 = len(a), lanes // 16, chip is Chip.GFX1100
    # The row of C that each lane's elements are in, by its group of 16.
    rows = np.arange(16).reshape(-1, groups).T if is_rdna3 else np.arange(16).reshape(2, groups // 2, -1).swapaxes(0, 1)
    rows = rows.reshape(groups, -1)
    factors = (
        np.tile(x, (1, groups, 1)) if is_rdna3 else x.reshape(count, 16, groups, -1).swapaxes(1, 2) for x in (a, b)
    )
    bits = np.ascontiguousarray(c[:, rows].swapaxes(2, 3)).view(f"u{c.itemsize}")
    registers = Registers({EXEC: uniform(-1), EXEC + 1: uniform(-1)})
    for first, operand in zip((0, 8, 32), (*factors, bits.astype(np.uint32) if is_rdna3 else bits), strict=True):
        words = np.ascontiguousarray(operand).reshape(count, lanes, -1).view(np.uint32)
        registers.update(enumerate(np.moveaxis(words, 2, 0), FIRST_VGPR + first))
    opcode = next(row for row in opcodes_of(chip, lanes).values() if row.name == name)
    code = [0xCC004000 | opcode.number << 16 | 32, 3 << 27 | 256 | 264 << 9 | 288 << 18]
    step = step_of(decode(np.array(code, "<u4").tobytes(), 0, chip, lanes))
    step(Waves(None, np.arange(count)[:, None], registers, mode_of(0x3F0), 0, lanes))
    words = np.stack([registers[FIRST_VGPR + 32 + at] for at in range(opcode.results[0].registers)], 2)
    result, elements = np.empty_like(c), (words.astype(bits.dtype) if is_rdna3 else words).view(c.dtype)
    result[:, rows] = elements.reshape(count, groups, 16, -1).swapaxes(2, 3)
    return result


def wmma_differences(chip: Chip, lanes: int, name: str, waves: int, random: np.random.Generator) -> tuple[int, int]:
    """How many results differ between the emulator and the model, and of how many."""
    names = {"fp8": "f8E4M3FN", "bf8": "f8E5M2"}
    result, *factors = (element_type(names.get(each, each)) for each in re.findall(r"f32|b?f16|fp8|bf8", name))
    each_kind = (random_operands(kind, (factors[0], factors[-1], result), (waves,), 16, 16, random) for kind in KINDS)
    a, b, c = (np.concatenate(each) for each in zip(*each_kind, strict=True))
    # RDNA4 takes the middle two runs of four in the other order, in one size of wave.
    is_swapped = chip is Chip.GFX1201 and lanes == (32 if a.itemsize == 2 else 64)
    order = np.arange(16).reshape(2, 2, 4).swapaxes(0, int(is_swapped)).ravel()
    ours = to_f64(emulated_wmma(chip, lanes, name, a, b, c))
    theirs = to_f64(rdna_model(chip.name.lower(), a[..., order], b[..., order], c))
    differ = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    return int(differ.sum()), differ.size


WMMA_FORMS = [
    (chip, lanes, row.name)
    for chip, lanes in itertools.product((Chip.GFX1100, Chip.GFX1201), (32, 64))
    for row in opcodes_of(chip, lanes).values()
    if row.name.startswith("v_wmma") and "i32" not in row.name
]
FORMS = [
    Form(chip, row.name)
    for chip in (Chip.GFX90A, Chip.GFX942)
    for row in opcodes_of(chip).values()
    if row.name.startswith("v_mfma_f32")
]
"""All that mmasim knows. It has no model of gfx950."""


def differences(form: Form, waves: int, random: np.random.Generator) -> tuple[int, int]:
    """How many results differ between the emulator and mmasim, and of how many. All NaNs are alike."""
    (blocks, side, depth), model = form.sizes, amd_model(form.chip, form.name)
    each_kind = (random_operands(kind, form.formats, (waves, blocks), side, depth, random) for kind in KINDS)
    operands = [np.concatenate(each) for each in zip(*each_kind, strict=True)]
    ours, theirs = form.emulated(*operands), model(*operands)
    differ = (F32.to_bits(ours) != F32.to_bits(theirs)) & ~(np.isnan(ours) & np.isnan(theirs))
    return int(differ.sum()), differ.size


@dataclass(frozen=True)
class Unit:
    target: str
    types: str
    """Of A, B and C."""
    load: Callable[[], Model]
    runs_on: str = ""

    @property
    def formats(self) -> tuple[FloatFormat, ...]:
        return tuple(map(element_type, self.types.split()))

    def __str__(self) -> str:
        return f"{self.target} {self.types} {self.runs_on}".strip()

    def multiply(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        """The depth is padded with zeros, as a compiler pads it."""
        padding = [(0, 0)] * (a.ndim - 1) + [(0, -a.shape[-1] % 32)]
        return self.load()(np.pad(a, padding), np.pad(b, padding), c)


def _units() -> Iterator[Unit]:
    for chip, of, name in (
        (Chip.GFX90A, "f16 f16", "16x16x16f16"),
        (Chip.GFX90A, "bf16 bf16", "16x16x8bf16"),
        (Chip.GFX90A, "bf16 bf16", "16x16x16bf16_1k"),
        *((chip, f"{of} {of}", f"16x16x16_{of}") for chip in (Chip.GFX942, Chip.GFX950) for of in ("f16", "bf16")),
        (Chip.GFX942, "f8E4M3FNUZ f8E4M3FNUZ", "16x16x32_fp8_fp8"),
        (Chip.GFX942, "f8E4M3FNUZ f8E5M2FNUZ", "16x16x32_fp8_bf8"),
        (Chip.GFX942, "f8E5M2FNUZ f8E5M2FNUZ", "16x16x32_bf8_bf8"),
    ):
        yield Unit(chip.name.lower(), f"{of} f32", partial(amd_model, chip, f"v_mfma_f32_{name}"), name)
    halves = ("f16 f16 f32", "f16 f16 f16", "bf16 bf16 f32", "bf16 bf16 bf16")
    bytes_ = ("f8E4M3FN f8E4M3FN f32", "f8E4M3FN f8E5M2 f32", "f8E5M2 f8E5M2 f32")
    for chip, types in (*itertools.product(("gfx1100", "gfx1201"), halves), *itertools.product(["gfx1201"], bytes_)):
        yield Unit(chip, types, partial(partial, rdna_model, chip))
    # Code for a chip also runs on later ones.
    later = ("Hopper", "RTX Blackwell")
    for target, architectures in (("sm_80", ("Ampere", *later)), ("sm_89", ("Ada Lovelace",)), ("sm_90", later[:1])):
        for architecture, types in itertools.product(architectures, halves[:3]):
            name = "m16n8k16.{2}.{0}.{1}.{2}".format(*types.split())
            yield Unit(target, types, partial(_nvidia_model, architecture, name), architecture)
    for architecture, types in itertools.product(("Ada Lovelace", "RTX Blackwell"), bytes_):
        name = "m16n8k32.f32.{}.{}.f32".format(*(each[2:6].lower() for each in types.split()[:2]))
        yield Unit("sm_89", types, partial(_nvidia_model, architecture, name), architecture)


UNITS = list(_units())


def allowed(target: str, op: ops.Op, equation: str, operands: list[np.ndarray], like: np.ndarray) -> Expectation:
    def type_of(array: np.ndarray) -> TensorType:
        return TensorType(array.shape, element_type_of(array))

    sketch = Sketch(Spelling.PLAIN)
    result = sketch.add(op, [sketch.input(type_of(each)) for each in operands], type_of(like), equation=equation)
    program = Program(tuple(sketch.inputs), tuple(sketch.nodes), (result,))
    return expect(program, tuple(operands), contract_of(Configuration(TARGETS[target])))[0]


def rejected_products(unit: Unit, batch: int, random: np.random.Generator) -> tuple[int, int]:
    """How many of the model's results the oracle rejects, and of how many."""
    verdicts = []
    for kind, depth in itertools.product(KINDS, _DEPTHS):
        operands = random_operands(kind, unit.formats, (batch,), 8, depth, random)
        result = unit.multiply(*operands)
        verdicts.append(allowed(unit.target, ops.MATMUL, "bmk,bnk->bmn", operands, result).rejects(result))
    return int(np.sum(verdicts)), np.size(verdicts)


def rejected_attention(unit: Unit, batch: int, random: np.random.Generator) -> tuple[int, int]:
    """Likewise for attention as IREE computes it, with the model for both of its products."""
    own, verdicts = unit.formats[0], []
    for kinds in itertools.product(("ordinary", "subnormal", "cancelling"), repeat=2):
        query, values = (random_numbers(kind, own, (batch, 32, 32), random) for kind in kinds)
        keys, zeros = random_numbers("ordinary", own, query.shape, random), np.zeros(query.shape, np.float32)
        if kinds[0] == "subnormal":
            keys = own.cast(np.clip(to_f64(keys), -2, 2) * min(own.largest, 2.0**15) / 4)
        scale = F32.cast(0.25)
        factor = scale * np.float32(np.log2(np.e))
        if own.width == 8:
            scores = unit.multiply(query, keys, zeros) * factor
        else:
            scores = unit.multiply(own.cast(to_f64(query) * factor), keys, zeros)
        powers = np.exp2(scores - scores.max(-1, keepdims=True))
        result = unit.multiply(own.cast(powers), values.swapaxes(1, 2), zeros) / powers.sum(-1, keepdims=True)
        operands = [query, keys, values, scale]
        verdicts.append(allowed(unit.target, ops.ATTENTION, "amk,ask,asn,,ams->amn", operands, result).rejects(result))
    return int(np.sum(verdicts)), np.size(verdicts)


def suits_attention(unit: Unit) -> bool:
    a, b, c = unit.formats
    return a is b and c is F32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40, help="how many matrices there are of each kind and size")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    random, totals = np.random.default_rng(given.seed), {}
    for title, count, subjects in (
        ("results differ in the emulator", differences, FORMS),
        ("results of WMMA differ", lambda form, *rest: wmma_differences(*form, *rest), WMMA_FORMS),
        ("products are rejected", rejected_products, UNITS),
        ("results of attention are rejected", rejected_attention, filter(suits_attention, UNITS)),
    ):
        for subject in subjects:
            rounds = given.rounds if count is not rejected_attention else max(given.rounds // 10, 1)
            with np.errstate(all="ignore"):
                wrong, total = count(subject, rounds, random)
            totals[title] = np.add(totals.get(title, 0), (wrong, total))
            if wrong:
                print(f"{subject}: {wrong} of {total} {title}", flush=True)
    for title, (wrong, total) in totals.items():
        print(f"{wrong:,} of {total:,} {title}")
    raise SystemExit(any(wrong for wrong, _ in totals.values()))


if __name__ == "__main__":
    main()
