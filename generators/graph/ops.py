"""The op table. docs/extending.md says what else a new op needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any

from ..errors import unknown_name


class Group(StrEnum):
    """What `--ops` chooses from."""

    ARITHMETIC = "arithmetic"
    CAST = "cast"
    MATH = "math"
    COMPARE = "compare"
    REDUCE = "reduce"
    MATMUL = "matmul"
    CONV = "conv"
    SOFTMAX = "softmax"
    NORM = "norm"
    ATTENTION = "attention"
    MOVEMENT = "movement"
    GATHER = "gather"
    LOOP = "loop"
    QUANTISED = "quantised"
    LAYOUT = "layout"
    ORDER = "order"


KERNEL_GROUPS = (Group.QUANTISED, Group.LAYOUT, Group.ORDER)
"""Those whose every step is a whole kernel, with its prologue and epilogue."""


class Form(Enum):
    """Ops of one form are typed, built and printed alike."""

    CONSTANT = auto()
    ARITHMETIC = auto()
    POWER = auto()
    CAST = auto()
    SCALED_CAST = auto()
    COMPARE = auto()
    CLASSIFY = auto()
    SELECT = auto()
    INTEGER = auto()
    REDUCE = auto()
    ARGMAX = auto()
    MATMUL = auto()
    CONV = auto()
    POOL = auto()
    NORMALISE = auto()
    ATTENTION = auto()
    MOVEMENT = auto()
    INDEXING = auto()
    LOOP = auto()
    QUANTISED_MATMUL = auto()
    REINTERPRET = auto()
    ORDER = auto()
    SCAN = auto()


_ELEMENTWISE = tuple(Form)[: tuple(Form).index(Form.REDUCE)]


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    name: str
    form: Form
    arity: int
    mlir: str
    """The scalar op that does the work, or the named op."""
    torch: str | None
    """The expression over operands `{0}`, `{1}`, or the function. None if torch has no such op."""
    optional: int = 0
    """How many more operands it may take."""
    rounds: bool = False
    """Whether the exact result can fall between two values of the result type."""
    is_approximate: bool = False
    """Whether a library computes it, within an error budget."""
    combiner: "Op | None" = None
    """What a reduction folds its elements with."""
    identity: float = 0.0
    """Where a fold with this op starts. A format without infinity uses its largest value."""
    mirrors: "Op | None" = None
    """The op that this one equals but for signs or a shift. Compilers lower the two with the same code."""

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return op_named, (self.name,)

    @property
    def kin(self) -> "Op":
        """The op that stands for this one where bugs are told apart."""
        own = self.combiner or self
        return own.mirrors or own

    @property
    def is_elementwise(self) -> bool:
        return self.form in _ELEMENTWISE


OPS: dict[str, Op] = {}
_INFINITY = float("inf")


def _row(name: str, form: Form, arity: int, mlir: str, torch: str | None, **details: Any) -> Op:
    OPS[name] = Op(name, form, arity, mlir, torch, **details)
    return OPS[name]


def _arithmetic(mlir: str, arity: int, torch: str | None, **details: Any) -> Op:
    return _row(mlir.partition(".")[2], Form.ARITHMETIC, arity, mlir, torch, **details)


def _library(name: str, **details: Any) -> Op:
    details = {"mlir": f"math.{name}", "arity": 1, "torch": f"torch.{name}({{0}})", **details}
    return _row(name, Form.ARITHMETIC, rounds=True, is_approximate=True, **details)


def _cast(name: str, torch: str | None = "{0}.to({dtype})", **details: Any) -> Op:
    return _row(name, Form.CAST, 1, f"arith.{name}", torch, **details)


def _reduction(name: str, combiner: Op, torch: str | None) -> Op:
    return _row(name, Form.REDUCE, 1, "linalg.reduce", torch, rounds=combiner.rounds, combiner=combiner)


CONSTANT = _row("constant", Form.CONSTANT, 0, "arith.constant", "torch.full")
ADDF = _arithmetic("arith.addf", 2, "{0} + {1}", rounds=True)
SUBF = _arithmetic("arith.subf", 2, "{0} - {1}", rounds=True, mirrors=ADDF)
MULF = _arithmetic("arith.mulf", 2, "{0} * {1}", rounds=True)
DIVF = _arithmetic("arith.divf", 2, "{0} / {1}", rounds=True)
NEGF = _arithmetic("arith.negf", 1, "-{0}")
ABSF = _arithmetic("math.absf", 1, "{0}.abs()")
MAXIMUMF = _arithmetic("arith.maximumf", 2, "torch.maximum({0}, {1})", identity=-_INFINITY)
MINIMUMF = _arithmetic("arith.minimumf", 2, "torch.minimum({0}, {1})", identity=_INFINITY, mirrors=MAXIMUMF)
MAXNUMF = _arithmetic("arith.maxnumf", 2, "torch.fmax({0}, {1})", identity=-_INFINITY)
MINNUMF = _arithmetic("arith.minnumf", 2, "torch.fmin({0}, {1})", identity=_INFINITY, mirrors=MAXNUMF)
EXTF = _cast("extf")
TRUNCF = _cast("truncf", rounds=True)
CMPF = _row("cmpf", Form.COMPARE, 2, "arith.cmpf", "")
SELECT = _row("select", Form.SELECT, 3, "arith.select", "torch.where({0}, {1}, {2})")

MAXIMUMNUMF = _arithmetic("arith.maximumnumf", 2, None)
MINIMUMNUMF = _arithmetic("arith.minimumnumf", 2, None, mirrors=MAXIMUMNUMF)
REMF = _arithmetic("arith.remf", 2, "torch.fmod({0}, {1})")
FLUSH_DENORMALS = _arithmetic("arith.flush_denormals", 1, None)
COPYSIGN = _arithmetic("math.copysign", 2, "torch.copysign({0}, {1})")
CLAMPF = _arithmetic("math.clampf", 3, "torch.clamp({0}, {1}, {2})")
FMA = _arithmetic("math.fma", 3, None, rounds=True)
FLOOR = _arithmetic("math.floor", 1, "torch.floor({0})")
CEIL = _arithmetic("math.ceil", 1, "torch.ceil({0})")
TRUNC = _arithmetic("math.trunc", 1, "torch.trunc({0})")
ROUND = _arithmetic("math.round", 1, None)
ROUNDEVEN = _arithmetic("math.roundeven", 1, "torch.round({0})")
EXP, EXP2, EXPM1, LOG, LOG2, LOG10, LOG1P = map(_library, ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"))
SIN = _library("sin")
COS = _library("cos", mirrors=SIN)
TAN, ASIN, ACOS, ATAN = map(_library, ("tan", "asin", "acos", "atan"))
SINH, COSH, TANH, ASINH, ACOSH, ATANH = map(_library, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
SQRT, RSQRT, ERF, ERFC = map(_library, ("sqrt", "rsqrt", "erf", "erfc"))
CBRT = _library("cbrt", torch=None)
# One op with two results. A node has one, so each is a row.
SINCOS_SIN = _library("sincos_sin", mlir="math.sincos", torch=None)
SINCOS_COS = _library("sincos_cos", mlir="math.sincos", torch=None, mirrors=SINCOS_SIN)
POWF = _library("powf", arity=2, torch="torch.pow({0}, {1})")
ATAN2 = _library("atan2", arity=2, torch="torch.atan2({0}, {1})")
FPOWI = _row("fpowi", Form.POWER, 2, "math.fpowi", None, rounds=True, is_approximate=True)
ISNAN, ISINF, ISFINITE = (
    _row(name, Form.CLASSIFY, 1, f"math.{name}", f"torch.{name}({{0}})") for name in ("isnan", "isinf", "isfinite")
)
ISNORMAL = _row("isnormal", Form.CLASSIFY, 1, "math.isnormal", None)
CONVERTF = _cast("convertf", rounds=True)
SITOFP = _cast("sitofp", rounds=True)
UITOFP = _cast("uitofp", None, rounds=True, mirrors=SITOFP)
FPTOSI = _cast("fptosi")
FPTOUI = _cast("fptoui", None, mirrors=FPTOSI)
BITCAST = _cast("bitcast", "{0}.view({dtype})")
SCALING_EXTF = _row("scaling_extf", Form.SCALED_CAST, 2, "arith.scaling_extf", None, rounds=True)
SCALING_TRUNCF = _row("scaling_truncf", Form.SCALED_CAST, 2, "arith.scaling_truncf", None, rounds=True)

REDUCE_SUM = _reduction("reduce_sum", ADDF, "{0}.sum({axes})")
REDUCE_MAXIMUM = _reduction("reduce_maximum", MAXIMUMF, "{0}.amax({axes})")
REDUCE_MINIMUM = _reduction("reduce_minimum", MINIMUMF, "{0}.amin({axes})")
REDUCE_MAXNUM = _reduction("reduce_maxnum", MAXNUMF, None)
REDUCE_MINNUM = _reduction("reduce_minnum", MINNUMF, None)
ARGMAX = _row("argmax", Form.ARGMAX, 1, "linalg.generic", "{0}.argmax({axis}).to({dtype})")
# A third operand is the value that the accumulator starts from.
MATMUL = _row("matmul", Form.MATMUL, 2, "linalg.matmul", "torch.matmul", optional=1, rounds=True)
CONV = _row("conv", Form.CONV, 2, "linalg.conv", "F.conv{rank}d", rounds=True)
POOL_MAX = _row("pool_max", Form.POOL, 1, "linalg.pooling", "F.max_pool{rank}d", combiner=MAXIMUMF)
POOL_SUM = _row("pool_sum", Form.POOL, 1, "linalg.pooling", "F.avg_pool{rank}d", rounds=True, combiner=ADDF)

SOFTMAX = _row("softmax", Form.NORMALISE, 1, "linalg.softmax", "torch.softmax({0}, {axis})", rounds=True)
# Norms work along the last axis.
RMS_NORM = _row("rms_norm", Form.NORMALISE, 1, "", "F.rms_norm({0}, ({last},), eps={epsilon})", rounds=True)
LAYER_NORM = _row("layer_norm", Form.NORMALISE, 1, "", "F.layer_norm({0}, ({last},), eps={epsilon})", rounds=True)
# Query, key, value, a scale of rank 0, and perhaps a mask: of booleans that keep, or of floats to add.
ATTENTION = _row(
    "attention",
    Form.ATTENTION,
    4,
    "iree_linalg_ext.attention",
    "F.scaled_dot_product_attention",
    optional=1,
    rounds=True,
)

TRANSPOSE = _row("transpose", Form.MOVEMENT, 1, "linalg.transpose", "{0}.permute({axes})")
BROADCAST = _row("broadcast", Form.MOVEMENT, 1, "linalg.broadcast", "{0}[{new_axes}].expand({shape})")
# These work on one axis, and a reshape splits one or joins two. Compilers fold chains into the general ops.
RESHAPE = _row("reshape", Form.MOVEMENT, 1, "tensor.reshape", "{0}.reshape({shape})")
SLICE = _row("slice", Form.MOVEMENT, 1, "tensor.extract_slice", "{0}[{before}{start}:{stop}:{step}]")
INSERT = _row("insert", Form.MOVEMENT, 2, "tensor.insert_slice", "{0}.slice_scatter({1}, {axis}, {bounds})")
CONCAT = _row("concat", Form.MOVEMENT, 2, "tensor.concat", "torch.cat(({0}, {1}), {axis})")
PAD = _row("pad", Form.MOVEMENT, 1, "tensor.pad", "F.pad({0}, {padding}, value={number})")
# Every window of a convolution, side by side. Only the expansion of a convolution or pooling holds it.
UNFOLD = _row("unfold", Form.MOVEMENT, 1, "linalg.generic", None)
GATHER = _row("gather", Form.INDEXING, 2, "iree_linalg_ext.gather", "{0}[{before}{1}.long()]")
# Data, distinct indices into its first axis, and the rows to put there.
SCATTER = _row("scatter", Form.INDEXING, 3, "iree_linalg_ext.scatter", "{0}.index_put(({1}.long(),), {2})")

# Each runs its body some number of times: `count`, or its first operand, a positive integer or a boolean.
# Then come the carried values, and those that the body only reads. The body gets its counter before them.
_ANY = 64
FOR = _row("for", Form.LOOP, 1, "scf.for", "while_loop", optional=_ANY)
WHILE = _row("while", Form.LOOP, 2, "scf.while", "while_loop", optional=_ANY)
IF = _row("if", Form.LOOP, 2, "scf.if", None, optional=_ANY)

EXTSI = _cast("extsi")
EXTUI = _cast("extui", None, mirrors=EXTSI)
# They wrap around.
ADDI = _row("addi", Form.INTEGER, 2, "arith.addi", "{0} + {1}")
SUBI = _row("subi", Form.INTEGER, 2, "arith.subi", "{0} - {1}", mirrors=ADDI)
# Two matrices of signed integers, and the zero point of each.
QUANTISED_MATMUL = _row("quantised_matmul", Form.QUANTISED_MATMUL, 4, "linalg.quantized_matmul", None)

# A bitcast between types of two widths, which changes the length of the last axis.
# `contiguous` would leave an axis of length 1 with any stride, which `view` may then refuse.
REINTERPRET = _row(
    "reinterpret",
    Form.REINTERPRET,
    1,
    "iree_tensor_ext.bitcast",
    "{0}.clone(memory_format=torch.contiguous_format).view({dtype})",
)
# A pack cuts `axes` into padded tiles, which become the last axes. The tiles are numbered in the order of `axes` too.
PACK = _row("pack", Form.MOVEMENT, 1, "linalg.pack", None)
UNPACK = _row("unpack", Form.MOVEMENT, 1, "linalg.unpack", None)

# The predicate says which value comes first: `olt` the least, `ogt` the greatest.
SORT = _row("sort", Form.ORDER, 1, "iree_linalg_ext.sort", "{0}.sort({axis}, {descends})[0]")
ARGSORT = _row("argsort", Form.ORDER, 1, SORT.mlir, "{0}.sort({axis}, {descends})[1].to({dtype})", mirrors=SORT)
TOP_K = _row("top_k", Form.ORDER, 1, "iree_linalg_ext.topk", "{0}.topk({length}, {axis}, {descends})[0]")
TOP_K_INDICES = _row(
    "top_k_indices", Form.ORDER, 1, TOP_K.mlir, "{0}.topk({length}, {axis}, {descends})[1].to({dtype})", mirrors=TOP_K
)
CUMSUM = _row("cumsum", Form.SCAN, 1, "iree_linalg_ext.scan", "{0}.cumsum({axis})", rounds=True)

# Only Triton is given this one.
TRUNCF_TOWARD_ZERO = _row("truncf_toward_zero", Form.CAST, 1, "", None, rounds=True)

# `o` is false and `u` is true when an operand is NaN.
PREDICATES = (
    *(order + relation for order in "ou" for relation in ("lt", "gt", "le", "ge", "eq", "ne")),
    "ord",
    "uno",
)


def op_named(name: str) -> Op:
    return OPS[name]


def parse_groups(names: Iterable[str]) -> tuple[Group, ...]:
    chosen: set[Group] = set()
    for name in names:
        try:
            chosen.add(Group(name.strip().lower()))
        except ValueError:
            raise unknown_name("op group", name, Group) from None
    return tuple(group for group in Group if group in chosen)
