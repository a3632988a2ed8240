"""How far apart two results are, where no allowed set decides."""

import numpy as np

from ...generators.formats import FloatFormat, element_type_of, to_f64
from ...oracles.allowed import AllowedSet, union
from ...oracles.expectation import Expectation

# A value is near the reference within so many ulps. That is kept between these two shares of its magnitude.
_NEAR_ULPS, _NEAR_LEAST, _NEAR_MOST = 4, 2.0**-10, 1 / 32
# A difference is gross beyond this share of the element's magnitude, or of its tensor's typical one.
GROSS = 1 / 4


def typical_magnitude(array: np.ndarray) -> float:
    """The mean magnitude of its finite elements."""
    numbers = to_f64(array)
    finite = np.abs(numbers[np.isfinite(numbers)])
    return float(finite.mean()) if finite.size else 0.0


def is_near(actual: np.ndarray, reference: np.ndarray) -> bool:
    element, numbers, wanted = element_type_of(actual), to_f64(actual), to_f64(reference)
    if not isinstance(element, FloatFormat) or not np.isfinite(wanted).all():
        return np.array_equal(numbers, wanted)
    magnitude = np.maximum(np.abs(wanted), typical_magnitude(reference))
    allowance = np.clip(_NEAR_ULPS * element.spacing(magnitude), _NEAR_LEAST * magnitude, _NEAR_MOST * magnitude)
    return bool((np.abs(numbers - wanted) <= allowance).all())


def close_to(array: np.ndarray, share: float = GROSS) -> Expectation:
    """What is not finite there says nothing, since the other side may be the right one."""
    element, numbers = element_type_of(array), to_f64(array)
    if not isinstance(element, FloatFormat):
        return Expectation(element, element.ordinals(array)[None], element.ordinals(array)[None], np.isnan(numbers))
    is_finite = np.isfinite(numbers)
    numbers = np.where(is_finite, numbers, 0.0)
    slack = share * np.maximum(np.abs(numbers), typical_magnitude(array))
    near = AllowedSet.between(numbers - slack, numbers + slack)
    return Expectation.of(union(near.only_where(is_finite), AllowedSet.anything(~is_finite)), element)


def is_gross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.shape != second.shape:
        return np.ones(first.shape, bool)
    return close_to(first).rejects(second) | close_to(second).rejects(first)
