"""What a program's results may be, and the verdict on what they were."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..generators.formats import BOOL, ElementType, FloatFormat, IntType, element_type_of, to_f64
from ..generators.graph.program import InputSet, Program
from .allowed import AllowedSet
from .application import Computed, Rule, evaluate
from .contracts import Contract
from .freedoms import FLUSHED_F32
from .rounding import rounded
from .rules import apply_rule

# An element counts as checked when its allowed set holds at most this share of the type's bit patterns,
# and no more values than this many binades do.
_CHECKED_SHARE = 1 / 16
_CHECKED_BINADES = 4
_CHECKED_INTEGERS = 2


@dataclass(frozen=True)
class Coverage:
    """How sharp the oracle was. One that allowed everything would raise no false alarm either."""

    elements: int = 0
    checked: int = 0
    pinned: int = 0
    """Elements with one allowed value. All NaNs count as one."""

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(self.elements + other.elements, self.checked + other.checked, self.pinned + other.pinned)


@dataclass(frozen=True, eq=False)
class Expectation:
    """The allowed set of one result, as ordinals of its type."""

    element: ElementType
    low: np.ndarray
    """Indexed [range, *element]. A range is empty where `low` exceeds `high`."""
    high: np.ndarray
    nan: np.ndarray

    @classmethod
    def of(cls, values: AllowedSet, element: ElementType) -> "Expectation":
        if isinstance(element, FloatFormat):
            values = rounded(values, element).merged()
        empty = np.isnan(values.low)
        ends = element.ordinals(element.cast(np.where(empty, 0.0, values.ends)))
        return cls(element, np.where(empty, 1, ends[0]), np.where(empty, 0, ends[-1]), values.nan != 0)

    @classmethod
    def anything_like(cls, array: np.ndarray) -> "Expectation":
        if isinstance(element := element_type_of(array), FloatFormat):
            return cls.of(AllowedSet.anything(np.ones(array.shape, bool)), element)
        ends = (0, 1) if element is BOOL else (np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)
        low, high = (np.full((1, *array.shape), end, np.int64) for end in ends)
        return cls(element, low, high, np.zeros(array.shape, bool))

    def rejects(self, actual: np.ndarray) -> np.ndarray:
        """Which elements are wrong."""
        ordinals = self.element.ordinals(actual)
        inside = ((self.low <= ordinals) & (ordinals <= self.high)).any(0)
        return ~np.where(np.isnan(to_f64(actual)), self.nan, inside)

    def coverage(self) -> Coverage:
        sizes = self._sizes()
        return Coverage(sizes.size, int((sizes <= self._most_when_checked).sum()), int((sizes == 1).sum()))

    def checked(self) -> np.ndarray:
        """The elements for which it excludes most values."""
        return np.asarray(self._sizes() <= self._most_when_checked)

    def _sizes(self) -> np.ndarray:
        return (self.high.astype(np.float64) - self.low + 1).sum(0) + self.nan

    @property
    def _most_when_checked(self) -> float:
        limit = 1
        if isinstance(element := self.element, FloatFormat):
            limit = min(_CHECKED_SHARE * 2**element.width, _CHECKED_BINADES * 2 ** (element.precision - 1))
        elif isinstance(element, IntType):
            limit = _CHECKED_INTEGERS
        return max(limit, 1)

    def bit_ranges(self) -> Iterator[list[tuple[int, int]]]:
        """For each element in row-major order, the allowed bit patterns as ranges of unsigned integers."""
        element = self.element

        def bits(ordinals: np.ndarray) -> list[list[int]]:
            return element.to_bits(element.from_ordinals(ordinals)).reshape(len(ordinals), -1).T.tolist()

        # The patterns of negative values are a range of their own.
        low = np.concatenate([np.maximum(self.low, 0), np.minimum(self.high, -1)])
        high = np.concatenate([self.high, self.low])
        used = np.concatenate([self.high >= 0, self.low < 0]) & np.concatenate([self.low <= self.high] * 2)
        nans = element.nan_patterns if isinstance(element, FloatFormat) else []
        rows = zip(bits(low), bits(high), used.reshape(len(used), -1).T, self.nan.flat, strict=True)
        for lows, highs, uses, nan in rows:
            numbers = [(min(a, b), max(a, b)) for a, b, use in zip(lows, highs, uses, strict=True) if use]
            yield numbers + nans if nan else numbers

    def ranges_at(self, index: tuple[int, ...]) -> list[tuple[float, float]]:
        ends = np.stack([self.low[:, *index], self.high[:, *index]], axis=1)
        values = to_f64(self.element.from_ordinals(ends[ends[:, 0] <= ends[:, 1]]))
        return [(low, high) for low, high in values.tolist()]


def expect(program: Program, inputs: InputSet, contract: Contract, rule: Rule = apply_rule) -> tuple[Expectation, ...]:
    """The allowed set of each result. Another `rule` asks what a known bug would allow."""
    if any(node.op in freedom.flushes_beside for freedom in contract.freedoms for node in program.nodes):
        contract = contract.granting(FLUSHED_F32)
    with np.errstate(all="ignore"):
        results = evaluate(program, [Computed(AllowedSet.exactly(array)) for array in inputs], contract, rule)
        pairs = zip(results, program.results, strict=True)
        return tuple(Expectation.of(result.values, value.element) for result, value in pairs)
