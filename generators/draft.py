"""A program while it is being built: its values so far, and how to pick or make an operand."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from . import weights
from .choices import Choices
from .formats import FloatFormat
from .graph import Attributes, Dim, Node, Shape, TensorType, Value
from .ops import CONSTANT, EXTF, TRUNCF, Group, Op
from .program import Program, assemble
from .space import ProgramSpace

# Enough for several tiles and workgroups, and small enough that judging costs less than compiling.
MAX_ELEMENTS = 4096
# What a dynamic size counts as against that limit.
_NOMINAL_SIZE = 8


def nominal_elements(shape: Iterable[Dim]) -> int:
    return math.prod(_NOMINAL_SIZE if isinstance(dim, str) else dim for dim in shape)


class Draft:
    def __init__(self, choices: Choices, space: ProgramSpace) -> None:
        self.choices = choices
        self.space = space
        self.nodes: list[Node] = []
        self._inputs: list[Value] = []
        self._ids = itertools.count()
        self._symbols = (f"n{number}" for number in itertools.count())

    def finish(self) -> Program:
        """Returns every value that nothing uses, and a few that are used as well."""
        used = {operand for node in self.nodes for operand in node.operands}
        computed = [node.result for node in self.nodes if node.op is not CONSTANT]
        return assemble(self.nodes, [each for each in computed if each not in used or self.choices.percent(12)])

    def add(self, op: Op, operands: Sequence[Value], result: TensorType, **attributes: object) -> Value:
        value = Value(next(self._ids), result)
        spelling = self.choices.weighted(weights.SPELLINGS)
        self.nodes.append(Node(op, tuple(operands), value, Attributes(**attributes), spelling))  # pyright: ignore[reportArgumentType]
        return value

    def cast(self, value: Value, target: FloatFormat) -> Value:
        op = EXTF if value.element.width < target.width else TRUNCF
        return self.add(op, [value], value.type.with_element(target))

    def constant(self, tensor: TensorType, number: float) -> Value:
        """`number` is rounded to the type, and clipped to it where it would turn into NaN."""
        element = tensor.element
        assert isinstance(element, FloatFormat)
        rounded = element.cast(element.clip(number))
        return self.add(CONSTANT, [], tensor, bits=int(element.to_bits(rounded)))

    def input(self, tensor: TensorType) -> Value:
        self._inputs.append(Value(next(self._ids), tensor))
        return self._inputs[-1]

    def format(self, among: Iterable[FloatFormat]) -> FloatFormat:
        return self.choices.weighted({each: weights.FORMATS[each] for each in among})

    def dim(self, room: int) -> Dim:
        """A dimension that multiplies the number of elements by at most `room`."""
        kind = self.choices.weighted(weights.DIM_KINDS)
        if kind == "dynamic" and room >= _NOMINAL_SIZE:
            return next(self._symbols)
        sizes = {"tile": weights.TILE_SIZES, "odd": weights.ODD_SIZES}.get(kind, ())
        return self.choices.one_of([size for size in sizes if size <= room] or [1])

    def shape(self, min_rank: int) -> Shape:
        dims: list[Dim] = []
        for _ in range(max(min_rank, self.choices.weighted(weights.RANKS))):
            # Later dimensions have less room, so they are put anywhere: the innermost must be large too.
            dims.insert(self.choices.below(len(dims) + 1), self.dim(MAX_ELEMENTS // nominal_elements(dims)))
        return tuple(dims)

    def source(self, formats: Sequence[FloatFormat] = (), min_rank: int = 0) -> Value:
        """The main operand of a new op: mostly the latest value, so that ops form chains."""
        formats = formats or self.space.formats
        known = self._values(lambda value: value.element in formats and value.type.rank >= min_rank)
        if not known or self.choices.percent(6):
            return self.input(TensorType(self.shape(min_rank), self.format(formats)))
        return self.choices.one_of(known) if self.choices.percent(25) else known[-1]

    def partner(self, tensor: TensorType) -> Value:
        """A further operand, of this type: an input, a shared value, a cast of one, or a constant."""
        target = tensor.element
        assert isinstance(target, FloatFormat)
        same = self._values(lambda value: value.type == tensor)
        castable = self._values(
            lambda value: (
                Group.CAST in self.space.groups
                and value.shape == tensor.shape
                and isinstance(value.element, FloatFormat)
                and value.element.width != target.width
            )
        )
        # The latest value is likely the op's other operand, and x op x folds away.
        shared = 6 if len(same) > 1 else len(same)
        match self.choices.weighted({"input": 8, "shared": shared, "cast": 3 * bool(castable), "constant": 3}):
            case "shared":
                return self.choices.one_of(same[:-1] or same)
            case "cast":
                return self.cast(self.choices.one_of(castable), target)
            case "constant":
                return self.constant(tensor, self.choices.one_of(weights.CONSTANTS))
            case _:
                return self.input(tensor)

    def _values(self, fits: Callable[[Value], bool]) -> list[Value]:
        computed = (node.result for node in self.nodes if node.op is not CONSTANT)
        return sorted(filter(fits, (*self._inputs, *computed)), key=lambda value: value.id)
