"""Each op at a point, on f64 values that hold at most 48 significant bits.

Results are exact, or close enough that rounding them to f32 or narrower gives the exactly rounded value.
A library function is as accurate as numpy's f64, which is far inside its error budget.
"""

import math
from collections.abc import Callable

import numpy as np

from ..generators.graph import ops
from ..generators.graph.ops import Op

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


def round_away(a: np.ndarray) -> np.ndarray:
    return np.copysign(np.trunc(np.abs(a) + 0.5), a)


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
    **dict.fromkeys((ops.EXTF, ops.TRUNCF, ops.TRUNCF_TOWARD_ZERO, ops.CONVERTF, ops.SITOFP), np.asarray),
    ops.SELECT: lambda condition, a, b: np.where(condition != 0, a, b),
    ops.MAXIMUMNUMF: maxnum,
    ops.MINIMUMNUMF: lambda a, b: -maxnum(-a, -b),
    ops.REMF: np.fmod,
    ops.COPYSIGN: np.copysign,
    ops.CLAMPF: lambda a, low, high: maximum(-maximum(-a, -high), low),
    ops.FMA: lambda a, b, c: add(a * b, c),
    ops.FLOOR: np.floor,
    ops.CEIL: np.ceil,
    ops.TRUNC: np.trunc,
    ops.ROUND: round_away,
    ops.ROUNDEVEN: np.rint,
    ops.FPTOSI: np.trunc,
    ops.ISNAN: np.isnan,
    ops.ISINF: np.isinf,
    ops.ISFINITE: np.isfinite,
    **{op: getattr(np, op.name) for op in (ops.EXP, ops.EXP2, ops.EXPM1, ops.LOG, ops.LOG2, ops.LOG10, ops.LOG1P)},
    **{
        op: getattr(np, op.name) for op in (ops.SIN, ops.COS, ops.TAN, ops.SINH, ops.COSH, ops.TANH, ops.SQRT, ops.CBRT)
    },
    **{op: getattr(np, f"arc{op.name[1:]}") for op in (ops.ASIN, ops.ACOS, ops.ATAN, ops.ASINH, ops.ACOSH, ops.ATANH)},
    ops.SINCOS_SIN: np.sin,
    ops.SINCOS_COS: np.cos,
    ops.RSQRT: lambda a: 1 / np.sqrt(a),
    ops.ERF: np.vectorize(math.erf, otypes=[float]),
    ops.ERFC: np.vectorize(math.erfc, otypes=[float]),
    ops.ATAN2: np.arctan2,
    # Not np.power, which takes a square root for an exponent of 0.5. That differs at -0 and -inf.
    **dict.fromkeys((ops.POWF, ops.FPOWI), np.float_power),
}
