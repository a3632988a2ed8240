"""How often the builder makes each choice. The simplest option of a table comes first."""

from ..formats import BF16, F16, F32, FP8, STORAGE, FloatFormat
from ..graph import ops
from ..graph.nodes import Spelling
from ..graph.ops import Form, Group

# The rare groups are those that take a second or so to compile.
GROUPS = {
    Group.ARITHMETIC: 56,
    Group.CAST: 40,
    Group.MATH: 30,
    Group.COMPARE: 16,
    Group.REDUCE: 14,
    Group.MATMUL: 9,
    Group.CONV: 3,
    Group.SOFTMAX: 4,
    Group.NORM: 4,
    Group.ATTENTION: 2,
    Group.MOVEMENT: 20,
    Group.GATHER: 5,
    Group.LOOP: 4,
    Group.QUANTISED: 6,
    Group.LAYOUT: 6,
    Group.ORDER: 4,
}
MOTIF_PERCENT = 7
# Of the heavy op, in a program of kernel size. Plain matmuls are well tested upstream.
KERNELS = {
    Group.MATMUL: 18,
    Group.REDUCE: 6,
    Group.CONV: 15,
    Group.SOFTMAX: 5,
    Group.NORM: 7,
    Group.ATTENTION: 12,
    Group.QUANTISED: 21,
    Group.LAYOUT: 10,
    Group.ORDER: 6,
}
FORMATS: dict[FloatFormat, int] = {F32: 6, F16: 6, BF16: 6, **dict.fromkeys((*FP8, *STORAGE), 2)}
SPELLINGS = {Spelling.PLAIN: 4, Spelling.GENERIC: 3, Spelling.FUSED: 3}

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
_MATH_FORMS = (Form.ARITHMETIC, Form.POWER, Form.CLASSIFY, Form.CAST)
MATH = {
    **dict.fromkeys((ops.EXP, ops.LOG, ops.SQRT, ops.RSQRT, ops.TANH, ops.ERF, ops.POWF, ops.FMA), 3),
    **dict.fromkeys((ops.SITOFP, ops.FPTOSI, ops.BITCAST), 3),
}
_IN_OTHER_GROUPS = (*ARITHMETIC, ops.EXTF, ops.TRUNCF, ops.TRUNCF_TOWARD_ZERO, ops.EXTSI, ops.EXTUI)
MATH |= {op: 1 for op in ops.OPS.values() if op.form in _MATH_FORMS and op not in (*MATH, *_IN_OTHER_GROUPS)}
REDUCTIONS = {
    ops.REDUCE_SUM: 8,
    ops.REDUCE_MAXIMUM: 3,
    ops.REDUCE_MINIMUM: 2,
    ops.REDUCE_MAXNUM: 1,
    ops.REDUCE_MINNUM: 1,
    ops.ARGMAX: 2,
}
NORMS = {ops.RMS_NORM: 3, ops.LAYER_NORM: 2}
WINDOWED = {ops.CONV: 4, ops.POOL_MAX: 1, ops.POOL_SUM: 1}
MOVEMENT = {ops.TRANSPOSE: 4, ops.BROADCAST: 2, ops.RESHAPE: 3, ops.SLICE: 3, ops.INSERT: 2, ops.CONCAT: 2, ops.PAD: 2}
LOOPS = {ops.FOR: 3, ops.WHILE: 3, ops.IF: 2}
# How a loop's body takes in what it has computed.
UPDATES = {ops.ADDF: 4, ops.MULF: 2, ops.SUBF: 1, ops.MAXIMUMF: 1}

# By the rank of the left operand.
MATMUL_EQUATIONS = {
    1: {"k,k->": 1, "k,kn->n": 2},
    2: {"mk,kn->mn": 8, "mk,k->m": 2, "mk,nk->mn": 5, "km,kn->mn": 1},
    3: {"bmk,bkn->bmn": 4, "bmk,bnk->bmn": 2, "bmk,kn->bmn": 1},
    4: {"abmk,abkn->abmn": 1},
}
CONV_EQUATIONS = {"nWc,jcf->nwf": 2, "nHWc,ijcf->nhwf": 4, "ncHW,fcij->nfhw": 3, "nHWc,ijc->nhwc": 2, "ncW,fcj->nfw": 1}
POOL_EQUATIONS = {"nHWc->nhwc": 2, "ncHW->nchw": 2}

RANKS = {1: 8, 0: 1, 2: 8, 3: 3, 4: 2}
TILE_SIZES = (2, 4, 8, 16, 32, 64, 128, 256)
ODD_SIZES = (3, 5, 7, 9, 13, 17, 31, 33, 63, 65, 127, 257)
DYNAMIC_SIZES = (1, 2, 3, 5, 8, 13, 16, 17, 32, 33, 64, 100)
DIM_KINDS = {"unit": 2, "tile": 7, "odd": 4, "dynamic": 2}
LONG_SIZES = (1000, 1024, 2048, 3001, 4096, 8192, 32768)
MATRIX_SIZES = (16, 1, 4, 16, 24, 32, 32, 64, 64)
MATRIX_DEPTHS = (16, 32, 32, 40, 64, 64, 128, 1024)
FEATURE_SIZES = (8, 16, 48, 64, 100, 128, 128, 256, 1024)
HEAD_SIZES = (16, 8, 32, 64)
CHANNELS = (1, 2, 3, 4, 8, 16, 32)

# Values that invite a compiler to rewrite, and values at which such a rewrite goes wrong.
CONSTANTS = (1.0, 0.0, -0.0, -1.0, 2.0, 0.5, 3.0, 0.1, -0.25, 6.0, 127.0, float("inf"), float("-inf"))
EXPONENTS = (2.0, 3.0, 0.5, -0.5, -1.0, -2.0, 0.0, 1.0, 0.75)
WEIGHT_VALUES = (1.0, 0.0, -1.0, 2.0, -2.0, 3.0, 0.5, -0.0, 0.1, 1.0625, -0.3)
EPSILONS = (1e-5, 1e-6, 1e-2)
