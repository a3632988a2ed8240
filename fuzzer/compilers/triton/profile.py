"""Triton, as the pure folders see it. Paths are those of its repository."""

from collections.abc import Mapping
from dataclasses import replace

from ....corpus.profile import Profile
from ....generators.configuration.configuration import Configuration
from ....generators.configuration.flags import Variation, flag_values, on_families
from ....generators.configuration.targets import TARGETS, Family, Target
from ....generators.formats import BF16, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F16, F32, FP8
from ....generators.graph import ops
from ....oracles.budgets import OPENCL_BUDGETS, Budget
from ....oracles.contracts import Grant
from ....oracles.freedoms import (
    ABSORBED_ADDITION,
    APPROXIMATE_DIVISION,
    DROPPED_ZERO_START,
    FLUSHED_F32,
    FLUSHED_IN_LIBRARY,
    FLUSHED_IN_MATRIX_UNITS,
    FUSED_MULTIPLY_ADD,
    REORDERED_SUMS,
    TRUNCATED_MATRIX_SUMS,
    WIDE_ACCUMULATOR,
)
from ....oracles.matrix_units import GPU_UNITS, MatrixUnit, MatrixUse
from ..scripts import literal_flags
from .language import TRITON
from .writing.tiles import TILE_SIZES

NO_HINTS, NO_FUSION, _TF32 = "--no_hints", "--enable_fp_fusion=False", "--PRECISION=tf32"
_ON_AMD = on_families(Family.ROCM)


def _flushes(configuration: Configuration) -> bool:
    return bool(literal_flags(configuration.flags).get("allow_flush_denorm"))


def _has_tf32(target: Target) -> bool:
    return target.family is Family.CUDA or target.chip == "gfx942"


def _tiles(rank: int, percent: int, warps: str) -> list[Variation]:
    """The largest of each, or the second largest."""
    names = ("TILE_M", "TILE_N", "ROWS", "COLUMNS")
    return [Variation((f"--{name}={TILE_SIZES[name][-rank]}",), percent, needs=(warps,)) for name in names]


_VARIATIONS = (
    # Nobody gives a large tile to one warp, and such a kernel takes minutes to compile.
    *_tiles(1, 8, "--num_warps=8"),
    *_tiles(2, 15, "--num_warps=4"),
    *(
        Variation(flag_values(f"--{name}", *map(str, sizes[1:-2])), 40)
        for name, sizes in TILE_SIZES.items()
        if sizes[3:]
    ),
    Variation(flag_values("--TILE_K", *map(str, TILE_SIZES["TILE_K"][1:])), 50),
    Variation(flag_values("--num_warps", "1", "2", "8"), 70),
    Variation(flag_values("--num_stages", "1", "3", "4"), 40),
    Variation((NO_HINTS,), 20),
    Variation((NO_FUSION,), 25),
    Variation((_TF32,), 15, _has_tf32),
    Variation(flag_values("--waves_per_eu", "1", "2", "4"), 20, _ON_AMD),
    Variation(flag_values("--matrix_instr_nonkdim", "16", "32"), 35, lambda target: target.chip.startswith("gfx9")),
    Variation(("--kpack=2",), 25, lambda target: target.chip in ("gfx90a", "gfx942")),
    Variation(("--allow_flush_denorm",), 5, _ON_AMD),
    Variation(flag_values("--AMDGCN_USE_BUFFER_OPS", "0", "1"), 20, _ON_AMD),
    Variation(flag_values("--TRITON_HIP_USE_BLOCK_PINGPONG", "0", "1"), 15, _ON_AMD),
    Variation(flag_values("--TRITON_HIP_USE_IN_THREAD_TRANSPOSE", "0", "1"), 15, _ON_AMD),
    Variation(flag_values("--TRITON_HIP_USE_ASYNC_COPY", "0", "1"), 25, lambda target: target.chip == "gfx950"),
)
# Cutting each factor to 10 bits loses less than 2^-8 of the nominal product.
_TF32_UNIT = MatrixUnit(
    "the warning in the manual of tl.dot", (F32,), product_bits=9, sum_bits=24, truncates=(F32,), cuts_factors=True
)


def _matrix_use(configuration: Configuration) -> MatrixUse:
    """`decomposeMixedModeDotOp`, in each back end, widens to f16 an fp8 type that the chip cannot multiply.

    The manual of `tl.dot_scaled` says that a chip without such instructions multiplies its factors in bf16.
    """
    units = GPU_UNITS[configuration.target.chip]
    widening = (
        replace(unit, factors=FP8, flushes=(F8E5M2, F32) if F16 in unit.flushes else ())
        for unit in units
        if F16 in unit.factors
    )
    return MatrixUse((*units, *widening, *[_TF32_UNIT] * (_TF32 in configuration.flags)), scaled_as=(BF16,))


# `tl.exp` is exp2(x log2(e)), and that product is rounded. CUDA's guide gives `__expf` 2 + 1.173 |x| ulps.
_BUDGETS = OPENCL_BUDGETS | {ops.EXP: replace(OPENCL_BUDGETS[ops.EXP], f32=128)}


def _budgets(_configuration: Configuration) -> Mapping[ops.Op, Budget]:
    return _BUDGETS


_GRANTS = (
    Grant(REORDERED_SUMS, "the manual of tl.reduce, which takes any order"),
    Grant(ABSORBED_ADDITION, "CombineDotAddFPattern in lib/Dialect/Triton/Transforms/Combine.cpp"),
    Grant(DROPPED_ZERO_START, "tl.sum starts from its first term"),
    Grant(WIDE_ACCUMULATOR, "the manual of tl.dot, which has no accumulator in bf16"),
    Grant(FUSED_MULTIPLY_ADD, "the option enable_fp_fusion", lambda own: NO_FUSION not in own.flags),
    Grant(FLUSHED_F32, "the option allow_flush_denorm", _flushes),
    Grant(FLUSHED_IN_LIBRARY, "__HIP_FTZ and enable_reflect_ftz, in the compiler.py of each back end"),
    Grant(
        APPROXIMATE_DIVISION,
        "the manual of tl.fdiv; div.full.f32 in NVIDIA's PTX guide",
        lambda own: own.target.family is Family.CUDA,
    ),
    Grant(TRUNCATED_MATRIX_SUMS, "the AccelerateMatmul pass of each back end"),
    Grant(
        FLUSHED_IN_MATRIX_UNITS,
        "the AccelerateMatmul pass of each back end",
        lambda own: any(unit.flushes for unit in _matrix_use(own).units),
    ),
)

TRITON_PROFILE = Profile(
    "Triton",
    tuple(TARGETS[name] for name in ("gfx942", "gfx950", "gfx90a", "gfx1100", "gfx1201", "sm_90", "sm_89", "sm_80")),
    (TRITON,),
    _GRANTS,
    _budgets,
    _VARIATIONS,
    refusals=(
        r"not supported in this architecture",
        # A launcher, or an autotuner, declines such tiles.
        r"out of resource: shared memory",
    ),
    tag=lambda own: f"[Triton][{'AMD' if own.target.family is Family.ROCM else 'NVIDIA'}]",
    python_module="triton",
    matrix_use=_matrix_use,
    # As in Triton's own test_conversions.py. For sm_80 it claims no right cast to fp8.
    unsupported_formats={
        **dict.fromkeys(("gfx90a", "gfx1100", "gfx1201", "sm_89", "sm_90"), (F8E4M3FNUZ, F8E5M2FNUZ)),
        "sm_80": FP8,
    },
)
