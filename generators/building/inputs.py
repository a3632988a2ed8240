"""Input sets. Running costs far less than compiling, so each program gets one set of every kind."""

import math
from collections.abc import Callable, Mapping
from enum import StrEnum

import numpy as np

from ..formats import BOOL, F8E8M0FNU, I32, ElementType, FloatFormat, IntType
from ..graph import ops
from ..graph.nodes import Value
from ..graph.ops import Form
from ..graph.program import InputSet, Program
from . import boundaries, rows, weights
from .draft import MAX_ELEMENTS


class InputKind(StrEnum):
    BOUNDARIES = "boundaries"
    """Ties, edges and special values of the input's type, and of narrower types further down."""
    PATTERNS = "patterns"
    """Every bit pattern where that fits, else an even spread of them."""
    INTEGERS = "integers"
    """Small integers, whose sums are exact in any order."""
    ORDINARY = "ordinary"


# A dynamic size can grow to hold every 16-bit pattern, or every pair of 8-bit ones. Judging that
# many elements costs as much as a compile, so only some short programs get it.
_EXHAUSTIVE_ELEMENTS = 1 << 16
_EXHAUSTIVE_OPS = 4
_EXHAUSTIVE_SHARE = 0.25

_ROW_FORMS = (Form.MATMUL, Form.CONV, Form.NORMALISE)
_SPARSE_SHARE = 0.7
_SPARSE_COUNT = 2
# The other sets stay as they were drawn, so that flat rows and huge scores are still tried.
_SHAPED_SHARE = 0.9
_TIED_SHARE = 0.3


def generate_inputs(program: Program, seed: int, index: int) -> tuple[InputSet, ...]:
    """The input sets of program number `index` of the campaign with this seed."""
    random = np.random.default_rng([seed, index])
    return tuple(make_inputs(program, kind, random) for kind in InputKind)


def make_inputs(
    program: Program, kind: InputKind, random: np.random.Generator, given: Mapping[str, int] | None = None
) -> InputSet:
    """The dynamic sizes are drawn, unless they are `given`."""
    sizes = given or _choose_sizes(program, kind, random)
    # One NaN or huge value swamps a whole row of such ops, so a tensor full of them would test little.
    forms = {node.op.form for node in program.all_nodes}
    is_sparse = Form.ATTENTION in forms or (not forms.isdisjoint(_ROW_FORMS) and random.random() < _SPARSE_SHARE)
    # A stream of its own, so that a change in how inputs are shaped leaves their sizes and other programs alone.
    (shaping,) = random.spawn(1)
    is_shaped = (is_sparse or kind in _PLAIN_KINDS) and shaping.random() < _SHAPED_SHARE

    def filled(position: int, value: Value) -> np.ndarray:
        shape = value.type.sized(sizes)
        count = math.prod(shape)
        if (flat := for_its_role(program, value, sizes, random)) is not None:
            return flat.reshape(shape)
        drawn = values_of_kind(program, position, kind, count, random).reshape(shape)
        if kind in _PLAIN_KINDS:
            return rows.shaped(program, value, drawn, shaping) if is_shaped else drawn
        if not is_sparse:
            return drawn
        ordinary = values_of_kind(program, position, InputKind.ORDINARY, count, random).reshape(shape)
        is_rare = random.random(shape) < min(0.2, _SPARSE_COUNT / count)
        if is_shaped:
            ordinary = rows.shaped(program, value, ordinary, shaping)
            is_rare &= rows.is_bearable(program, value, drawn)
        return np.where(is_rare, drawn, ordinary)

    arrays = [filled(position, value) for position, value in enumerate(program.inputs)]
    return _with_tied_products(program, arrays, shaping) if kind is InputKind.BOUNDARIES else tuple(arrays)


def _with_tied_products(program: Program, arrays: list[np.ndarray], random: np.random.Generator) -> InputSet:
    """The boundaries of a fused multiply-add lie in its three operands together, so chance seldom meets one."""
    given = dict(zip(program.inputs, arrays, strict=True))
    for node in program.nodes:
        if node.op is ops.FMA and (own := [each for each in node.operands if each in given]):
            is_tied = random.random(given[own[0]].shape) < _TIED_SHARE
            tied = boundaries.tied_products(node.result.format, is_tied.size, random)
            for operand, numbers in zip(node.operands, tied, strict=True):
                if operand in given:
                    given[operand] = np.where(is_tied, numbers.reshape(is_tied.shape), given[operand])
    return tuple(given.values())


def for_its_role(
    program: Program, value: Value, sizes: Mapping[str, int], random: np.random.Generator
) -> np.ndarray | None:
    """The elements of an input that cannot be just anything, such as an index."""
    shape = value.type.sized(sizes)
    count = math.prod(shape)
    for node in program.nodes:
        position = node.operands.index(value) if value in node.operands else None
        if node.op.form is Form.INDEXING and position == 1:
            limit = node.operands[0].type.sized(sizes)[node.axis]
            return I32.cast(random.choice(limit, count, replace=node.op is ops.GATHER))
        if node.op is ops.WHILE and position == 0:
            return I32.cast(random.integers(1, 5, count))
        if node.op is ops.ATTENTION and position == 3:
            return value.element.cast(random.choice([0.125, 0.3, 1.0], count))
        if node.op is ops.ATTENTION and position == 4:
            return _mask(value, shape, random)
    return None


def _mask(value: Value, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Causal or random. Every query keeps a key, or its result would be undefined."""
    kept = np.broadcast_to(np.tri(*shape[-2:], dtype=bool), shape).copy()
    if random.random() < 0.5:
        kept = random.random(shape) < 0.6
        kept[..., random.integers(shape[-1])] = True
    if not isinstance(value.element, FloatFormat):
        return kept
    bias = random.normal(size=shape) * random.choice([0, 1])
    return value.element.cast(np.where(kept, bias, -value.element.top))


def values_of_kind(
    program: Program, position: int, kind: InputKind, count: int, random: np.random.Generator
) -> np.ndarray:
    value = program.inputs[position]
    own = value.element
    if own is BOOL:
        return own.cast(random.integers(0, 2, count))
    if kind is InputKind.PATTERNS:
        return _patterns(own, position, count, random)
    if own is F8E8M0FNU:
        exponents = (0, 1, 126, 127, 128, 254, 255) if kind is InputKind.BOUNDARIES else range(123, 132)
        return own.from_bits(random.choice(exponents, count))
    if kind in _PLAIN_KINDS:
        return own.cast(_PLAIN_KINDS[kind](count, random))
    if isinstance(own, IntType):
        # Just past a power of two lie the ties of every float format.
        high, low = random.integers(0, own.width, (2, count))
        return own.cast((2.0**high + 2.0**low + random.integers(-2, 2, count)) * random.choice([-1, 1], count))
    return _boundaries(value.format, _formats_downstream(program, value), count, random)


def _choose_sizes(program: Program, kind: InputKind, random: np.random.Generator) -> dict[str, int]:
    sizes = dict.fromkeys(program.symbols, 1)
    for position in random.permutation(len(sizes)):
        symbol = program.symbols[position]
        room = max(1, 2 * MAX_ELEMENTS // _largest_with(program, symbol, sizes))
        sizes[symbol] = int(random.choice([size for size in weights.DYNAMIC_SIZES if size <= room]))
    short = len(program.nodes) <= _EXHAUSTIVE_OPS and all(node.op.is_elementwise for node in program.nodes)
    if sizes and short and kind is InputKind.PATTERNS and random.random() < _EXHAUSTIVE_SHARE:
        symbol = program.symbols[0]
        sizes[symbol] = math.ceil(_EXHAUSTIVE_ELEMENTS / _largest_with(program, symbol, {**sizes, symbol: 1}))
    return sizes


def _largest_with(program: Program, symbol: str, sizes: Mapping[str, int]) -> int:
    return max(math.prod(value.type.sized(sizes)) for value in program.values if symbol in value.shape)


def _formats_downstream(program: Program, source: Value) -> list[FloatFormat]:
    reached = [source]
    for node in program.nodes:
        if any(operand in reached for operand in node.operands):
            reached.append(node.result)
    formats = (value.element for value in reached if isinstance(value.element, FloatFormat))
    return [each for each in dict.fromkeys(formats) if each.width <= source.element.width and each is not F8E8M0FNU]


def _boundaries(own: FloatFormat, downstream: list[FloatFormat], count: int, random: np.random.Generator) -> np.ndarray:
    # Against 0 or 1, another input's boundary value passes an addition or a product unchanged.
    pools = [boundaries.specials(own), own.cast([0.0, 1.0, -1.0])]
    for seen_as in downstream:
        pools += [boundaries.landmarks(own, seen_as)] * 2 + [boundaries.ties(own, seen_as)]
    lengths = np.array([len(pool) for pool in pools])
    chosen = random.integers(0, len(pools), count)
    return np.concatenate(pools)[(np.cumsum(lengths) - lengths)[chosen] + random.integers(0, lengths[chosen])]


def _patterns(own: ElementType, position: int, count: int, random: np.random.Generator) -> np.ndarray:
    total = 1 << own.width
    steps = np.arange(count)
    if count >= total * total:
        # Neighbouring inputs count at different speeds, so that they meet in every pair.
        return own.from_bits((steps // total if position % 2 else steps) % total)
    if count >= total:
        return own.from_bits(random.permutation(steps % total))
    stride = total // count
    return own.from_bits(random.permutation(steps * stride + random.integers(0, stride, count)))


def _integers(count: int, random: np.random.Generator) -> np.ndarray:
    # A long sum in a narrow type stays exact only if most terms are zero.
    density = random.choice([1.0, 0.5, 0.1]) if count > 16 else 1.0
    limit = random.choice([1, 2, 4])
    return random.integers(-limit, limit + 1, count) * (random.random(count) < density)


def _ordinary(count: int, random: np.random.Generator) -> np.ndarray:
    values = random.normal(size=count) * random.choice([1.0, 1.0, 0.05, 8.0])
    # Sums of one sign do not cancel, so their bounds stay sharp.
    return np.abs(values) if random.random() < 0.4 else values


_PLAIN_KINDS: dict[InputKind, Callable[[int, np.random.Generator], np.ndarray]] = {
    InputKind.INTEGERS: _integers,
    InputKind.ORDINARY: _ordinary,
}
