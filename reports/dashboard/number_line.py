"""A number line through a type's own values: those that are allowed, their neighbours, and the actual one.

It goes by ordinals, and leaves out what lies between the places that matter. On a scale of real numbers,
either the neighbours or a gross error would not show.
"""

from dataclasses import dataclass

import numpy as np

from ...corpus.cases.witness import Witness
from ...generators.formats import ElementType, FloatFormat, IntType, ScaleFormat, element_type_of, to_f64
from ..numbers import decimal

_NEIGHBOURS = 2
# With more stops than this, the line keeps fewer neighbours, so that its labels fit.
_MAX_STOPS = 13


@dataclass(frozen=True)
class Stop:
    """A value, or the place where `skipped` values are left out."""

    text: str = ""
    is_allowed: bool = False
    is_reference: bool = False
    is_actual: bool = False
    skipped: int = 0


@dataclass(frozen=True)
class NumberLine:
    stops: list[Stop]
    nan: Stop | None
    """It has no place on the line, and stands beside it."""
    steps: int | None
    """From the nearest allowed number to the actual one, in ulps."""


def number_line(witness: Witness) -> NumberLine:
    element = element_type_of(witness.actual)
    ranges = [element.ordinals(element.cast(np.array(each))).tolist() for each in witness.ranges]
    actual, reference = _ordinal(witness.actual), _ordinal(witness.reference)
    ends = [end for each in ranges for end in each]
    marks = {*ends, *(each for each in (actual, reference) if each is not None)}
    least, most = ordinal_bounds(element)

    def is_allowed(ordinal: int) -> bool:
        return any(low <= ordinal <= high for low, high in ranges)

    def stops_within(reach: int) -> list[Stop]:
        near = {each for mark in marks for each in range(max(least, mark - reach), min(most, mark + reach) + 1)}
        near = {each for each in near if each in marks or not is_allowed(each)}
        # One value takes no more room than the note that it is left out.
        near |= {each + 1 for each in near if each + 2 in near}
        stops, shown = [], sorted(near)
        for ordinal, following in zip(shown, [*shown[1:], None], strict=False):
            stops.append(
                Stop(value_text(element, ordinal), is_allowed(ordinal), ordinal == reference, ordinal == actual)
            )
            if following is not None and following > ordinal + 1:
                stops.append(Stop(is_allowed=is_allowed(ordinal + 1), skipped=following - ordinal - 1))
        return stops

    lines = [stops_within(reach) for reach in range(_NEIGHBOURS, -1, -1)]
    has_nan = witness.allows_nan or None in (actual, reference)
    return NumberLine(
        next(each for each in lines if len(each) <= _MAX_STOPS),
        Stop("NaN", witness.allows_nan, reference is None, actual is None) if has_nan else None,
        witness.ulps_outside,
    )


def value_text(element: ElementType, ordinal: int) -> str:
    if not isinstance(element, FloatFormat):
        return str(ordinal)
    return decimal(float(to_f64(element.from_ordinals(np.array(ordinal)))))


def ordinal_bounds(element: ElementType) -> tuple[int, int]:
    """Of the least and the greatest number."""
    if isinstance(element, IntType):
        return element.least, element.most
    if not isinstance(element, FloatFormat):
        return 0, 1
    most = int(element.ordinals(element.cast(element.top)))
    return 0 if isinstance(element, ScaleFormat) else -most - element.has_negative_zero, most


def _ordinal(value: np.ndarray) -> int | None:
    return None if np.isnan(to_f64(value)) else int(element_type_of(value).ordinals(value))
