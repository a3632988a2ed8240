"""The results that every compiler must agree on, whatever freedoms it takes."""

import numpy as np

from ..generators.graph.program import InputSet, Program
from .contracts import Contract
from .expectation import expect
from .freedoms import FREEDOMS, FUSED_IN_F32
from .library import INACCURACY_FACTOR
from .matrix_units import ARM_BF16, GPU_UNITS, MatrixUse

_UNITS = tuple(dict.fromkeys([ARM_BF16, *(unit for units in GPU_UNITS.values() for unit in units)]))
_LOOSEST = Contract(
    tuple(freedom for freedom in FREEDOMS if freedom is not FUSED_IN_F32),
    budget_factor=INACCURACY_FACTOR,
    matrix_use=MatrixUse(_UNITS, takes_vectors=True),
)


def certain_result(program: Program, inputs: InputSet) -> np.ndarray | None:
    """The program's one result, if each of its elements has one allowed value."""
    (expected,) = expect(program, inputs, _LOOSEST)
    coverage = expected.coverage()
    if coverage.pinned < coverage.elements or expected.nan.any():
        return None
    return expected.element.from_ordinals(np.asarray((expected.low * (expected.low == expected.high)).sum(0)))
