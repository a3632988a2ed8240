"""Numeric contracts: the named freedoms that a configuration may take. Nothing else is allowed.

Paths are in IREE's source, under compiler/src/iree/compiler/. tests/test_freedoms.py shows the
compiler taking each freedom.
"""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ..generators.configuration import Configuration
from ..generators.formats import BF16, F16, F32, FP8, FloatFormat
from ..generators.targets import Family


@dataclass(frozen=True)
class Freedom:
    name: str
    description: str
    """Also the title of the finding, where a compiler takes it and the contract does not grant it."""
    source: str
    applies: Callable[[Configuration], bool]
    keeps_wide: tuple[FloatFormat, ...] = ()
    """Formats whose arithmetic results may stay in f32."""
    flushes: tuple[FloatFormat, ...] = ()
    """Formats whose subnormals may become zero."""
    skips_casts: tuple[FloatFormat, ...] = ()
    """Formats to which an explicit cast may not round."""
    survives_strict: bool = False


def _everywhere(_configuration: Configuration) -> bool:
    return True


def _on_cpu(configuration: Configuration) -> bool:
    return configuration.target.family is Family.CPU


def _on_rocm(configuration: Configuration) -> bool:
    return configuration.target.family is Family.ROCM


def _has_arm_f16(configuration: Configuration) -> bool:
    if configuration.target.chip == "host":
        return platform.machine() == "aarch64"
    return not {"+fullfp16", "+sve2"}.isdisjoint(configuration.features)


def _has_matrix_instructions(configuration: Configuration) -> bool:
    return not _on_cpu(configuration) or "+bf16" in configuration.features


REORDERED_SUMS = Freedom(
    "reordered-sums",
    "a sum is added up in another order",
    "--iree-llvmcpu-reassociate-fp-reductions; Codegen/Common/ConvertAccGEMMToGEMM.cpp",
    _everywhere,
    survives_strict=True,
)
ABSORBED_ADDITION = Freedom(
    "absorbed-addition",
    "a value that is added to a sum becomes one of its terms",
    "MLIR's canonicalisation of vector.contract, CanonicalizeContractAdd",
    _everywhere,
    survives_strict=True,
)
FUSED_MULTIPLY_ADD = Freedom(
    "fused-multiply-add",
    "a product reaches an addition without being rounded",
    "Codegen/Common/AddFastMathFlags.cpp",
    _everywhere,
)
WIDE_ACCUMULATOR = Freedom(
    "wide-accumulator",
    "a narrow accumulator is held in f32",
    "--iree-llvmcpu-skip-intermediate-roundings",
    _everywhere,
)
WIDE_BF16 = Freedom(
    "wide-bf16",
    "the result of bf16 arithmetic stays in f32",
    "Codegen/Common/ConvertBf16ArithToF32.cpp",
    _on_cpu,
    keeps_wide=(BF16,),
)
WIDE_FP8 = Freedom(
    "wide-fp8",
    "the result of fp8 arithmetic stays in f32",
    "Codegen/Common/ConvertUnsupportedFloatArith.cpp",
    _on_rocm,
    keeps_wide=FP8,
)
FLUSHED_F32 = Freedom(
    "flushed-f32",
    "f32 and bf16 subnormals are flushed to zero",
    "the runtime's base/internal/fpu_state.c",
    _on_cpu,
    flushes=(F32, BF16),
)
FLUSHED_F16 = Freedom(
    "flushed-f16",
    "f16 subnormals are flushed to zero",
    "the runtime's base/internal/fpu_state.c",
    _has_arm_f16,
    flushes=(F16,),
)
TRUNCATED_MATRIX_SUMS = Freedom(
    "truncated-matrix-sums",
    "a matrix instruction's additions do not round to nearest",
    "arXiv 2511.10909 for AMD and NVIDIA; Arm's bfmmla rounds to odd",
    _has_matrix_instructions,
    survives_strict=True,
)

FREEDOMS = (
    REORDERED_SUMS,
    ABSORBED_ADDITION,
    FUSED_MULTIPLY_ADD,
    WIDE_ACCUMULATOR,
    WIDE_BF16,
    WIDE_FP8,
    FLUSHED_F32,
    FLUSHED_F16,
    TRUNCATED_MATRIX_SUMS,
)


def _never_granted(type_class: str, formats: tuple[FloatFormat, ...]) -> tuple[Freedom, ...]:
    cast = f"the rounding of an explicit truncf to {type_class} is dropped"
    wide = f"the rounding between {type_class} arithmetic and its user is dropped"
    return (
        Freedom(f"skipped-{type_class}-cast", cast, "", _everywhere, skips_casts=formats),
        Freedom(f"skipped-{type_class}-rounding", wide, "", _everywhere, keeps_wide=formats),
    )


# A dropped rounding shows through any op that follows. Naming it by these makes it one finding.
NEVER_GRANTED = (*_never_granted("f16", (F16,)), *_never_granted("bf16", (BF16,)), *_never_granted("fp8", FP8))


@dataclass(frozen=True)
class Contract:
    freedoms: tuple[Freedom, ...] = (REORDERED_SUMS,)

    def grants(self, freedom: Freedom) -> bool:
        return freedom in self.freedoms

    @cached_property
    def kept_wide(self) -> frozenset[FloatFormat]:
        return frozenset(each for freedom in self.freedoms for each in freedom.keeps_wide)

    @cached_property
    def skipped_casts(self) -> frozenset[FloatFormat]:
        return frozenset(each for freedom in self.freedoms for each in freedom.skips_casts)

    @cached_property
    def flushed(self) -> frozenset[FloatFormat]:
        return frozenset(each for freedom in self.freedoms for each in freedom.flushes)


def contract_for(configuration: Configuration) -> Contract:
    return Contract(
        tuple(
            freedom
            for freedom in FREEDOMS
            if freedom.applies(configuration) and (freedom.survives_strict or not configuration.strict)
        )
    )
