"""Numeric contracts: the named freedoms that a configuration may take. Nothing else is allowed.

Paths are in IREE's source, under compiler/src/iree/compiler/. tests/test_freedoms.py shows the
compiler taking each freedom.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ..generators.configuration import Configuration
from ..generators.formats import BF16, F32, FloatFormat
from ..generators.targets import Family


@dataclass(frozen=True)
class Freedom:
    name: str
    meaning: str
    source: str
    applies: Callable[[Configuration], bool]
    keeps_wide: tuple[FloatFormat, ...] = ()
    """Formats whose arithmetic results may stay in f32."""
    flushes: tuple[FloatFormat, ...] = ()
    """Formats whose subnormals may become zero."""
    survives_strict: bool = False


def _everywhere(_configuration: Configuration) -> bool:
    return True


def _on_cpu(configuration: Configuration) -> bool:
    return configuration.target.family is Family.CPU


REORDERED_SUMS = Freedom(
    "reordered-sums",
    "a sum may be added up in any order, its initial value included",
    "--iree-llvmcpu-reassociate-fp-reductions; Codegen/Common/ConvertAccGEMMToGEMMPass.cpp",
    _everywhere,
    survives_strict=True,
)
FUSED_MULTIPLY_ADD = Freedom(
    "fused-multiply-add",
    "a product may reach an addition without being rounded",
    "Codegen/Common/AddFastMathFlags.cpp",
    _everywhere,
)
WIDE_ACCUMULATOR = Freedom(
    "wide-accumulator",
    "a narrow accumulator may be held in f32",
    "--iree-llvmcpu-skip-intermediate-roundings",
    _everywhere,
)
WIDE_BF16 = Freedom(
    "wide-bf16",
    "the result of bf16 arithmetic may stay in f32, also through a following extf",
    "Codegen/Common/ConvertBf16ArithToF32.cpp",
    _on_cpu,
    keeps_wide=(BF16,),
)
FLUSHED_F32 = Freedom(
    "flushed-f32",
    "f32 and bf16 subnormals may become zero, as operands and as results",
    "the runtime's base/internal/fpu_state.c",
    _on_cpu,
    flushes=(F32, BF16),
)

FREEDOMS = (REORDERED_SUMS, FUSED_MULTIPLY_ADD, WIDE_ACCUMULATOR, WIDE_BF16, FLUSHED_F32)


@dataclass(frozen=True)
class Contract:
    freedoms: tuple[Freedom, ...] = (REORDERED_SUMS,)

    def grants(self, freedom: Freedom) -> bool:
        return freedom in self.freedoms

    @cached_property
    def kept_wide(self) -> frozenset[FloatFormat]:
        return frozenset(each for freedom in self.freedoms for each in freedom.keeps_wide)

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
