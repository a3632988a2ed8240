"""How near a program's values come to the limits of their narrow types."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..generators.formats import F16, FP8, FloatFormat, element_type_of

# bf16 has the range of f32.
_NARROW = (F16, *FP8)


@dataclass(frozen=True)
class Headroom:
    element: FloatFormat
    peak: float
    """The greatest finite magnitude."""
    subnormal: float
    """Of a tensor's values other than zero, the greatest share that is too small to keep all its bits."""

    @property
    def share(self) -> float:
        return self.peak / self.element.largest


def headroom_of(tensors: Iterable[np.ndarray]) -> tuple[Headroom, ...]:
    """One for each narrow type among them."""
    found: dict[FloatFormat, Headroom] = {}
    for tensor in tensors:
        if isinstance(element := element_type_of(tensor), FloatFormat) and element in _NARROW:
            sizes, before = np.abs(tensor.astype(np.float32)), found.get(element, Headroom(element, 0, 0))
            sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
            subnormal = np.count_nonzero(sizes < element.smallest_normal) / max(sizes.size, 1)
            peak = float(sizes.max(initial=before.peak))
            found[element] = Headroom(element, peak, max(subnormal, before.subnormal))
    return tuple(found.values())
