"""How often the builder makes each choice. The simplest option of a table comes first."""

from . import ops
from .formats import BF16, F16, F32, FP8, FloatFormat
from .graph import Spelling
from .ops import Group

GROUPS = {Group.ARITHMETIC: 40, Group.CAST: 28, Group.COMPARE: 14, Group.REDUCE: 11, Group.MATMUL: 5}
FORMATS: dict[FloatFormat, int] = {F32: 5, F16: 5, BF16: 5, **dict.fromkeys(FP8, 2)}
SPELLINGS = {Spelling.PLAIN: 3, Spelling.GENERIC: 2}

ARITHMETIC = {
    ops.ADDF: 8,
    ops.SUBF: 5,
    ops.MULF: 8,
    ops.DIVF: 4,
    ops.NEGF: 2,
    ops.ABSF: 2,
    ops.MAXIMUMF: 2,
    ops.MINIMUMF: 2,
    ops.MAXNUMF: 1,
    ops.MINNUMF: 1,
}
REDUCTIONS = {
    ops.REDUCE_SUM: 8,
    ops.REDUCE_MAXIMUM: 3,
    ops.REDUCE_MINIMUM: 2,
    ops.REDUCE_MAXNUM: 1,
    ops.REDUCE_MINNUM: 1,
}
# By the rank of the left operand.
MATMUL_EQUATIONS = {
    1: {"k,k->": 1, "k,kn->n": 2},
    2: {"mk,kn->mn": 8, "mk,k->m": 2, "mk,nk->mn": 3, "km,kn->mn": 1},
    3: {"bmk,bkn->bmn": 4, "bmk,bnk->bmn": 1, "bmk,kn->bmn": 1},
    4: {"abmk,abkn->abmn": 1},
}

RANKS = {1: 8, 0: 1, 2: 8, 3: 3, 4: 2}
TILE_SIZES = (2, 4, 8, 16, 32, 64, 128, 256)
ODD_SIZES = (3, 5, 7, 9, 13, 17, 31, 33, 63, 65, 127, 257)
DYNAMIC_SIZES = (1, 2, 3, 5, 8, 13, 16, 17, 32, 33, 64, 100)
DIM_KINDS = {"unit": 2, "tile": 7, "odd": 4, "dynamic": 2}

# Values that invite a compiler to rewrite, and values at which such a rewrite goes wrong.
CONSTANTS = (1.0, 0.0, -0.0, -1.0, 2.0, 0.5, 3.0, 0.1, -0.25, 6.0, 127.0, float("inf"), float("-inf"))
