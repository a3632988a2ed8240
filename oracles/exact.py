"""Each op at a point, on f64 values that hold at most 48 significant bits.

Results are exact, or close enough that rounding them to f32 or narrower gives the exactly rounded value.
"""

import math
from collections.abc import Callable

import numpy as np

from ..generators import ops
from ..generators.ops import Op

# Which of less, equal, greater and unordered make each predicate true.
TRUE_WHEN = {
    **{
        order + name: relations + extra
        for name, relations in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=", "ne": "<>"}.items()
        for order, extra in (("o", ""), ("u", "?"))
    },
    "ord": "<=>",
    "uno": "?",
}


def add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Rounds to odd, so that an inexact sum can never look like a tie."""
    total = a + b
    part = total - a
    return _to_odd(total, (a - (total - part)) + (b - part))


def sum_of(terms: np.ndarray) -> np.ndarray:
    """Sums along the last axis, starting from +0, and rounds to odd."""
    rows = terms.reshape(-1, terms.shape[-1])
    totals, lost = rows.sum(-1) + 0.0, np.zeros(len(rows))
    for index in np.flatnonzero(np.isfinite(totals)):
        row = rows[index].tolist()
        totals[index] = math.fsum([0.0, *row])
        lost[index] = math.fsum([*row, -totals[index]])
    return _to_odd(totals, lost).reshape(terms.shape[:-1])


def maximum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def maxnum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, maximum(a, b)))


def compare(predicate: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    relations = {"<": a < b, "=": a == b, ">": a > b, "?": np.isnan(a) | np.isnan(b)}
    return np.logical_or.reduce([relations[each] for each in TRUE_WHEN[predicate]])


def _to_odd(total: np.ndarray, lost: np.ndarray) -> np.ndarray:
    inexact = (lost < 0) | (lost > 0)
    if not inexact.any():
        return total
    even = np.asarray(total).view(np.int64) & 1 == 0
    return np.where(inexact & even, np.nextafter(total, np.copysign(np.inf, lost)), total)


ELEMENTWISE: dict[Op, Callable[..., np.ndarray]] = {
    ops.ADDF: add,
    ops.SUBF: lambda a, b: add(a, -b),
    ops.MULF: np.multiply,
    ops.DIVF: np.divide,
    ops.NEGF: np.negative,
    ops.ABSF: np.abs,
    ops.MAXIMUMF: maximum,
    ops.MINIMUMF: lambda a, b: -maximum(-a, -b),
    ops.MAXNUMF: maxnum,
    ops.MINNUMF: lambda a, b: -maxnum(-a, -b),
    ops.EXTF: np.asarray,
    ops.TRUNCF: np.asarray,
    ops.SELECT: lambda condition, a, b: np.where(condition != 0, a, b),
}
