"""What each freedom means. A compiler's own folder says which of them it is granted, where, and why."""

from dataclasses import dataclass
from typing import Any

from ..generators.configuration.configuration import Frontend
from ..generators.formats import BF16, F8E4M3FN, F16, F32, FP8, FloatFormat
from ..generators.graph.ops import ATTENTION, CONV, MATMUL, Op


@dataclass(frozen=True)
class Freedom:
    name: str
    description: str
    """Also the title of the finding, where a compiler takes it and the contract does not grant it."""
    keeps_wide: tuple[FloatFormat, ...] = ()
    """Formats whose arithmetic results may stay in f32."""
    flushes: tuple[FloatFormat, ...] = ()
    """Formats whose subnormals may become zero."""
    skips_casts: tuple[FloatFormat, ...] = ()
    """Formats to which an explicit cast may not round."""
    overflows_either_way: tuple[FloatFormat, ...] = ()
    """Formats in which a result beyond the range may saturate or not."""
    flushes_beside: tuple[Op, ...] = ()
    """Ops that bring `flushed-f32` to a program that holds one."""
    survives_strict: bool = False
    departs_from: Frontend | None = None
    """The front end, if only its meaning is at stake. All targets share what lowers it."""


FREEDOMS: list[Freedom] = []
"""Those that a compiler may be granted."""


def _row(name: str, description: str, **effects: Any) -> Freedom:
    FREEDOMS.append(Freedom(name, description, **effects))
    return FREEDOMS[-1]


REORDERED_SUMS = _row("reordered-sums", "a sum is added up in another order", survives_strict=True)
ABSORBED_ADDITION = _row(
    "absorbed-addition", "a value that is added to a sum becomes one of its terms", survives_strict=True
)
DROPPED_ZERO_START = _row(
    "dropped-zero-start",
    "the +0 that a sum starts from is left out, so that a sum of negative zeros is -0",
    survives_strict=True,
)
FUSED_MULTIPLY_ADD = _row("fused-multiply-add", "a product reaches an addition without being rounded")
WIDE_ACCUMULATOR = _row("wide-accumulator", "a narrow accumulator is held in f32")
WIDE_BF16 = _row("wide-bf16", "the result of bf16 arithmetic stays in f32", keeps_wide=(BF16,))
WIDE_FP8 = _row("wide-fp8", "the result of fp8 arithmetic stays in f32", keeps_wide=FP8)
FLUSHED_F32 = _row("flushed-f32", "f32 and bf16 subnormals are flushed to zero", flushes=(F32, BF16))
FLUSHED_BESIDE_ATTENTION = _row(
    "flushed-beside-attention",
    "f32 and bf16 subnormals are flushed to zero in ops that are fused with attention",
    flushes_beside=(ATTENTION,),
)
FLUSHED_IN_ONEDNN = _row(
    "flushed-in-onednn",
    "f32 and bf16 subnormals are flushed to zero in a program that holds a matmul, a convolution or attention",
    flushes_beside=(MATMUL, CONV, ATTENTION),
)
FUSED_IN_F32 = _row(
    "fused-in-f32",
    "f16 and bf16 values stay in f32 between fused ops, through explicit casts too",
    keeps_wide=(F16, BF16),
    skips_casts=(F16, BF16),
)
FAST_MIN_MAX = _row("fast-min-max", "maximumf and minimumf behave as maxnumf and minnumf", survives_strict=True)
FLUSHED_F16 = _row("flushed-f16", "f16 subnormals are flushed to zero", flushes=(F16,))
TRUNCATED_MATRIX_SUMS = _row(
    "truncated-matrix-sums", "a matrix instruction's additions do not round to nearest", survives_strict=True
)
FLUSHED_IN_MATRIX_UNITS = _row("flushed-in-matrix-units", "a matrix instruction flushes subnormals to zero")
FLUSHED_IN_LIBRARY = _row("flushed-in-library", "a library function flushes f32 and bf16 subnormals to zero")
APPROXIMATE_DIVISION = _row(
    "approximate-division", "a quotient is up to 2 ulps of f32 from the exact one", survives_strict=True
)


def _never_granted(type_class: str, formats: tuple[FloatFormat, ...]) -> tuple[Freedom, ...]:
    cast = f"the rounding of an explicit truncf to {type_class} is dropped"
    wide = f"the rounding between {type_class} arithmetic and its user is dropped"
    return (
        Freedom(f"skipped-{type_class}-cast", cast, skips_casts=formats),
        Freedom(f"skipped-{type_class}-rounding", wide, keeps_wide=formats),
    )


UNSATURATED_E4M3 = Freedom(
    "unsaturated-e4m3",
    "a result beyond the range of float8_e4m3fn is NaN, where torch saturates",
    overflows_either_way=(F8E4M3FN,),
    departs_from=Frontend.TORCH,
)
NARROW_TORCH_SUMS = Freedom(
    "narrow-torch-sums",
    "a sum, softmax or norm works in the narrow type, where torch works in f32",
    departs_from=Frontend.TORCH,
)
UNSIGNED_ZERO_LITERAL = Freedom("unsigned-zero-literal", "a literal -0.0 becomes +0.0", departs_from=Frontend.TRITON)
UNSATURATED_FP8 = Freedom(
    "unsaturated-fp8", "a cast to fp8 does not saturate", overflows_either_way=FP8, departs_from=Frontend.TRITON
)
SATURATED_F16 = Freedom(
    "saturated-f16",
    "a result beyond the range of f16 is its largest value, and not infinity",
    overflows_either_way=(F16,),
    departs_from=Frontend.TRITON,
)
# These show through many ops. Naming a wrong result by them makes each one finding.
NEVER_GRANTED = (
    UNSATURATED_E4M3,
    NARROW_TORCH_SUMS,
    UNSIGNED_ZERO_LITERAL,
    UNSATURATED_FP8,
    SATURATED_F16,
    *_never_granted("f16", (F16,)),
    *_never_granted("bf16", (BF16,)),
    *_never_granted("fp8", FP8),
)


def departures_in(frontend: Frontend) -> tuple[Freedom, ...]:
    """Those that are never granted, and that a program in this front end can show."""
    return tuple(each for each in NEVER_GRANTED if each.departs_from in (None, frontend))


def freedom_named(name: str) -> Freedom:
    return {freedom.name: freedom for freedom in (*FREEDOMS, *NEVER_GRANTED)}[name]
