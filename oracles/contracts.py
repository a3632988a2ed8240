"""Numeric contracts: the named freedoms that a configuration may take. Nothing else is allowed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..generators.configuration.configuration import Configuration, Frontend
from ..generators.formats import F8E4M3FN, FP8, FloatFormat
from ..generators.graph.ops import Op
from .budgets import OPENCL_BUDGETS, Budget
from .freedoms import REORDERED_SUMS, Freedom
from .matrix_units import MatrixUse


@dataclass(frozen=True)
class Grant:
    """A freedom that one compiler has. tests/test_freedoms.py shows the compiler taking it."""

    freedom: Freedom
    source: str
    applies: Callable[[Configuration], bool] = lambda _configuration: True


def saturates(target: object, frontend: Frontend) -> bool:
    """Whether a value beyond the type's range becomes its largest, though the type has a NaN."""
    return target in FP8 if frontend is Frontend.TRITON else frontend is Frontend.TORCH and target is F8E4M3FN


@dataclass(frozen=True)
class Contract:
    freedoms: tuple[Freedom, ...] = (REORDERED_SUMS,)
    frontend: Frontend = Frontend.LINALG
    budget_factor: float = 1
    """Multiplies the error budget of library functions. It is only raised to ask how wrong a result is."""
    budgets: Mapping[Op, Budget] = field(default_factory=OPENCL_BUDGETS.copy, compare=False, repr=False)
    withheld: tuple[Freedom, ...] = ()
    """Those that the compiler has, and `--strict` takes away."""
    matrix_use: MatrixUse = field(default_factory=MatrixUse, repr=False)
    """Where `truncated-matrix-sums` and `flushed-in-matrix-units` apply, and what they allow there."""

    def granting(self, *freedoms: Freedom) -> "Contract":
        return replace(self, freedoms=(*self.freedoms, *freedoms))

    def grants(self, freedom: Freedom) -> bool:
        return freedom in self.freedoms

    @cached_property
    def kept_wide(self) -> frozenset[FloatFormat]:
        return frozenset(each for freedom in self.freedoms for each in freedom.keeps_wide)

    @cached_property
    def skipped_casts(self) -> frozenset[FloatFormat]:
        return frozenset(each for freedom in self.freedoms for each in freedom.skips_casts)

    @cached_property
    def open_overflows(self) -> frozenset[FloatFormat]:
        return frozenset(each for freedom in self.freedoms for each in freedom.overflows_either_way)

    @cached_property
    def flushed(self) -> frozenset[FloatFormat]:
        return frozenset(each for freedom in self.freedoms for each in freedom.flushes)
