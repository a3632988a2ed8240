"""The freedoms that IREE has. Unless they name another project, paths are under compiler/src/iree/compiler/."""

import platform
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from ....generators.configuration.configuration import Configuration, Frontend
from ....generators.configuration.targets import Family
from ....generators.graph import ops
from ....oracles.budgets import OPENCL_BUDGETS, Budget
from ....oracles.contracts import Grant
from ....oracles.freedoms import (
    ABSORBED_ADDITION,
    DROPPED_ZERO_START,
    FAST_MIN_MAX,
    FLUSHED_BESIDE_ATTENTION,
    FLUSHED_F16,
    FLUSHED_F32,
    FLUSHED_IN_MATRIX_UNITS,
    FUSED_MULTIPLY_ADD,
    REORDERED_SUMS,
    TRUNCATED_MATRIX_SUMS,
    WIDE_ACCUMULATOR,
    WIDE_BF16,
    WIDE_FP8,
)
from ....oracles.matrix_units import ARM_BF16, GPU_UNITS, MatrixUse
from .flags import DATA_TILING_FLAGS


def _on_cpu(configuration: Configuration) -> bool:
    return configuration.target.family is Family.CPU


def _on_rocm(configuration: Configuration) -> bool:
    return configuration.target.family is Family.ROCM


def _drops_zero_start(configuration: Configuration) -> bool:
    return not _on_cpu(configuration) or configuration.frontend is Frontend.TORCH


def _flushes_f32(configuration: Configuration) -> bool:
    return _on_cpu(configuration) or any("denormal-fp-math-f32=p" in flag for flag in configuration.flags)


def _has_fast_min_max(configuration: Configuration) -> bool:
    return _on_cpu(configuration) and configuration.has_flag("--iree-llvmcpu-use-fast-min-max-ops")


def _has_arm_f16(configuration: Configuration) -> bool:
    if configuration.target.chip == "host":
        return platform.machine() == "aarch64"
    return not {"+fullfp16", "+sve2"}.isdisjoint(configuration.features)


@cache
def _host_has_arm_bf16() -> bool:
    described = Path("/proc/cpuinfo")
    return platform.machine() == "aarch64" and described.exists() and "bf16" in described.read_text().split()


def matrix_use(configuration: Configuration) -> MatrixUse:
    """Codegen/LLVMGPU/KernelConfig.cpp sends vectors to plain reductions, but data tiling pads them to whole tiles.
    A tuning sets that choice aside too.

    On a CPU only the microkernels of mmt4d use matrix instructions. x86's add as IEEE does, and `flushed-f32` has
    their flushing.
    """
    if not _on_cpu(configuration):
        units = GPU_UNITS[configuration.target.chip]
        takes_vectors = any(map(configuration.has_flag, DATA_TILING_FLAGS)) or configuration.tuning is not None
        return MatrixUse(units, takes_vectors=takes_vectors)
    has_bf16 = "+bf16" in configuration.features or (configuration.target.chip == "host" and _host_has_arm_bf16())
    has_microkernels = "--iree-llvmcpu-enable-ukernels=none" not in configuration.flags
    return MatrixUse((ARM_BF16,), takes_vectors=True) if has_bf16 and has_microkernels else MatrixUse()


def _has_matrix_units(configuration: Configuration) -> bool:
    return bool(matrix_use(configuration).units)


def _has_flushing_matrix_units(configuration: Configuration) -> bool:
    return any(unit.flushes for unit in matrix_use(configuration).units)


# For a CPU, IREE expands functions into MLIR's polynomials, and promises no accuracy: tests/e2e/math has a tolerance
# for each function. These are less accurate than OpenCL by design. `exp2` is exp(x ln 2), and that product is rounded.
_POLYNOMIAL_ULPS = {ops.EXP: 8, ops.EXP2: 128, ops.ATAN: 64, ops.ATAN2: 64}
_CPU_BUDGETS = OPENCL_BUDGETS | {op: replace(OPENCL_BUDGETS[op], f32=ulps) for op, ulps in _POLYNOMIAL_ULPS.items()}


def budgets(configuration: Configuration) -> Mapping[ops.Op, Budget]:
    return _CPU_BUDGETS if _on_cpu(configuration) else OPENCL_BUDGETS


_SOURCE_OF_UNITS = "Codegen/Dialect/GPU/TargetUtils/KnownTargets.cpp; the runtime's builtins/ukernel/arch/arm_64"
GRANTS = (
    Grant(REORDERED_SUMS, "--iree-llvmcpu-reassociate-fp-reductions; Codegen/Common/ConvertAccGEMMToGEMM.cpp"),
    Grant(ABSORBED_ADDITION, "MLIR's canonicalisation of vector.contract, CanonicalizeContractAdd"),
    Grant(
        DROPPED_ZERO_START,
        "MLIR's arith::getNeutralElement, which takes +0 for the identity of addf",
        _drops_zero_start,
    ),
    Grant(FUSED_MULTIPLY_ADD, "Codegen/Common/AddFastMathFlags.cpp"),
    Grant(WIDE_ACCUMULATOR, "--iree-llvmcpu-skip-intermediate-roundings"),
    Grant(WIDE_BF16, "Codegen/Common/ConvertBf16ArithToF32.cpp", _on_cpu),
    Grant(WIDE_FP8, "Codegen/Common/ConvertUnsupportedFloatArith.cpp", _on_rocm),
    Grant(FLUSHED_F32, "the runtime's base/internal/fpu_state.c; --iree-rocm-denormal-fp-math-f32", _flushes_f32),
    Grant(FLUSHED_BESIDE_ATTENTION, "setAttentionPipelineAttributes in Codegen/LLVMGPU/KernelConfig.cpp", _on_rocm),
    Grant(FAST_MIN_MAX, "--iree-llvmcpu-use-fast-min-max-ops", _has_fast_min_max),
    Grant(FLUSHED_F16, "the runtime's base/internal/fpu_state.c", _has_arm_f16),
    Grant(TRUNCATED_MATRIX_SUMS, _SOURCE_OF_UNITS, _has_matrix_units),
    Grant(FLUSHED_IN_MATRIX_UNITS, _SOURCE_OF_UNITS, _has_flushing_matrix_units),
)
