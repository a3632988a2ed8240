"""Inputs for a user's function that comes with none."""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from ...generators.building.inputs import InputKind, values_of_kind
from ...generators.errors import UserError
from ...generators.formats import BOOL, F32, FloatFormat, element_type_of
from ...generators.graph.axes import axis_labels
from ...generators.graph.nodes import Node, TensorType, Value
from ...generators.graph.ops import ATTENTION, REDUCE_SUM, Form
from ...generators.graph.program import InputSet, Program
from ...generators.importing.interpreter import Imported

DYNAMIC_SIZE = 8
MAX_INPUT_ELEMENTS = 1 << 30
# In a larger program, one special value soon spoils all others.
_SMALL_NODES, _SMALL_ELEMENTS = 64, 1 << 18
# A small tensor meets every boundary only in many sets.
_BOUNDARY_ELEMENTS, _MAX_BOUNDARY_SETS = 512, 64
# They keep a product, a quotient and a square root exact.
_EXACT_FACTORS = (1.0, 4.0)


def placeholders(types: Sequence[TensorType], addressing: Collection[int], counting: bool, seed: int) -> InputSet:
    """The integers of every input set. The arguments in `addressing` count up or are zero, and others are random."""
    random, arrays = np.random.default_rng(seed), []
    for position, declared in enumerate(types):
        shape, element = declared.sized({"?": DYNAMIC_SIZE}), declared.element
        require_room_for(TensorType(shape, element))
        if isinstance(element, FloatFormat) or (position in addressing and not counting):
            arrays.append(np.full(shape, element is BOOL, element.dtype))
        elif element is BOOL or position in addressing:
            numbers = np.arange(math.prod(shape)).reshape(shape) if shape else np.asarray(2)
            arrays.append(np.asarray(numbers % 3 != 1 if element is BOOL else numbers.astype(element.dtype)))
        else:
            # Bytes are quantised values. Wider integers stay small, so that no narrow float overflows.
            arrays.append(
                np.asarray(random.integers(1, 256 if element.width == 8 else 16, shape)).astype(element.dtype)
            )
    return tuple(arrays)


def generated_inputs(
    imported: Imported, arguments: InputSet, seed: int, fixed: Collection[int] = ()
) -> tuple[InputSet, ...]:
    """The first has ordinary values. If the program has a sum, the second makes it exact. Integers stay as they are."""
    random, program = np.random.default_rng(seed), imported.program
    positions = {source: at for at, source in enumerate(imported.sources) if isinstance(source, int)}

    def filled(floats: Callable[[int, int], np.ndarray]) -> InputSet:
        return tuple(
            element.cast(floats(number, array.size)).reshape(array.shape)
            if isinstance(element := element_type_of(array), FloatFormat) and number not in fixed
            else array
            for number, array in enumerate(arguments)
        )

    sets = [filled(lambda _number, count: random.normal(size=count))]
    if program is None or not positions:
        return tuple(sets)
    if sums_in(program):
        densities = _densities(program, [program.inputs[at] for at in positions.values()])
        sets.append(
            filled(lambda number, count: _exact(densities.get(program.inputs[positions[number]]), count, random))
        )
    largest = max(array.size for array in arguments)
    if len(program.nodes) <= _SMALL_NODES and largest <= _SMALL_ELEMENTS and ATTENTION.name not in program.op_names:
        repeats = min(_MAX_BOUNDARY_SETS, -(-_BOUNDARY_ELEMENTS // largest))
        for kind in (InputKind.INTEGERS, InputKind.PATTERNS, *[InputKind.BOUNDARIES] * repeats):
            sets.append(
                filled(lambda number, count, kind=kind: values_of_kind(program, positions[number], kind, count, random))
            )
    return tuple(sets)


def sums_in(program: Program) -> list[Node]:
    return [node for node in program.nodes if node.op is REDUCE_SUM or node.op.form in (Form.MATMUL, Form.CONV)]


def _densities(program: Program, arguments: Sequence[Value]) -> dict[Value, float]:
    """For each argument that gives a sum its terms, the share of its elements that may be other than zero."""
    reached_by = {argument: frozenset([argument]) for argument in arguments}
    for node in program.nodes:
        reached_by[node.result] = frozenset().union(*(reached_by.get(operand, ()) for operand in node.operands))
    densities: dict[Value, float] = {}
    result_precision = min(
        (value.element.precision for value in program.results if isinstance(value.element, FloatFormat)),
        default=F32.precision,
    )
    for node in sums_in(program):
        labels = axis_labels(node)
        length = math.prod(int(labels.sizes(node)[letter]) for letter in labels.reduced)
        # No partial sum of so many ones rounds, and their total is small enough for the result to show a change of one.
        terms = min(2**node.result.format.precision, 4**result_precision // 16)
        factors = [
            {argument for argument in reached_by.get(operand, ()) if math.prod(argument.type.sized({})) >= length}
            for operand in node.operands[:2]
        ]
        density = min(1.0, terms / length) ** (
            1 / 2 if len(factors) == 2 and all(factors) and factors[0] != factors[1] else 1
        )
        densities |= {argument: min(density, densities.get(argument, 1.0)) for argument in set().union(*factors)}
    return densities


def _exact(density: float | None, count: int, random: np.random.Generator) -> np.ndarray:
    """An argument that gives no terms, such as a scale, is never zero, which would hide the sum."""
    if density is None:
        return random.choice(_EXACT_FACTORS, count)
    return random.choice([-1.0, 1.0], count) * (random.random(count) < density) + 0.0


def require_room_for(of: TensorType) -> None:
    if (count := math.prod(of.sized({}))) > MAX_INPUT_ELEMENTS:
        limit = f"lpfuzz runs inputs of up to {MAX_INPUT_ELEMENTS:,}. `--device none` only compiles."
        raise UserError(f"The input {of} has {count:,} elements, and {limit}")
