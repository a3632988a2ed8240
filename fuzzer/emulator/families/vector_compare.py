"""Vector comparisons. Each has a `v_cmpx` form, which writes EXEC. RDNA4 has those on floats in its scalar ALU too."""

import itertools
from collections.abc import Iterator

import numpy as np

from .. import floats
from ..instruction import Meaning
from .lanewise import Compute, row

_RELATIONS: dict[str, Compute] = {
    "f": lambda a, b: np.zeros((1, 1), bool),
    "lt": np.less,
    "eq": np.equal,
    "le": np.less_equal,
    "gt": np.greater,
    "lg": lambda a, b: (a < b) | (a > b),
    "ge": np.greater_equal,
    "o": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "u": lambda a, b: np.isnan(a) | np.isnan(b),
    "nge": lambda a, b: ~(a >= b),
    "nlg": lambda a, b: ~((a < b) | (a > b)),
    "ngt": lambda a, b: ~(a > b),
    "nle": lambda a, b: ~(a <= b),
    "neq": np.not_equal,
    "nlt": lambda a, b: ~(a < b),
    **dict.fromkeys(("tru", "t"), lambda a, b: np.ones((1, 1), bool)),
    "ne": np.not_equal,
}


def _in_class(bits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Bits 0 and 1 are the NaNs. Then come the classes from minus infinity up to plus infinity."""
    x = bits.view(f"f{bits.itemsize}")
    rank = (x != 0).astype(np.uint32) + (floats.biased_exponent(x) > 0) + np.isinf(x)
    position = np.where(np.isnan(x), ~floats.is_signalling(x), np.where(np.signbit(x), 5 - rank, 6 + rank))
    return classes >> position & 1 != 0


def _rows() -> Iterator[Meaning]:
    """A chip has opcodes for only some of these."""
    for prefix, width in itertools.product(("cmp", "cmpx"), (16, 32, 64)):
        for (name, holds), kind in itertools.product(_RELATIONS.items(), "fiu"):
            yield row(f"{prefix}_{name}_{kind}{width}", f"mask: {kind}{width} {kind}{width}", holds)
        yield row(f"{prefix}_class_f{width}", f"mask: raw{width} u{min(width, 32)}", _in_class)


ROWS = list(_rows())
