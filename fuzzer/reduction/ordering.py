"""The one definition of "smaller"."""

import math

import numpy as np

from ...corpus.case import Case
from ...generators.formats import F32, FloatFormat, element_type_of, to_f64
from ...generators.graph import Spelling
from ...generators.ops import PREDICATES, Form
from ...oracles.sums import lowest_bit

# An op may give way to one that it is made of: a reduction to its combiner, and that to a cast.
_FORM_COST = {Form.CONSTANT: 1, Form.CAST: 1, Form.REDUCE: 3, Form.MATMUL: 4}
_ELEMENTWISE_COST = 2


def size_of(case: Case) -> tuple[float, ...]:
    """Fewer and plainer ops come first, since they say where the bug is.

    Shapes come next, because they decide how much of the compiler is involved, then types and spelling.
    Inputs come last: they matter only once the program is settled, and cost no compile to change.
    """
    program, inputs = case.program, case.input_sets[0]
    sizes = program.sizes(inputs)
    return (
        len(program.op_names),
        sum(_FORM_COST.get(node.op.form, _ELEMENTWISE_COST) for node in program.nodes),
        len(program.results),
        sum(len(node.operands) for node in program.nodes),
        len(program.symbols),
        sum(math.prod(value.type.sized(sizes)) for value in program.values),
        sum(value.type.rank for value in program.values),
        sum(isinstance(value.element, FloatFormat) and value.element is not F32 for value in program.values),
        sum(node.spelling is not Spelling.PLAIN for node in program.nodes),
        sum(node.attributes.predicate not in (None, PREDICATES[0]) for node in program.nodes),
        sum(map(_strangeness, inputs)),
    )


def _strangeness(array: np.ndarray) -> float:
    """Zero is the plainest value. Others cost their significant bits, their distance from 1, and a sign."""
    values = to_f64(array)
    usual = np.isfinite(values) & (values != 0)
    magnitude = np.where(usual, np.abs(values), 1.0)
    cost = 1 + np.log2(magnitude / lowest_bit(magnitude)) + np.abs(np.log2(magnitude)) / 8
    # Among NaNs, the one that a reader would write is plainest.
    element = element_type_of(array)
    is_plain_nan = element.to_bits(array) == element.to_bits(element.cast(np.nan))
    special = np.select([values == 0, np.isinf(values), is_plain_nan], [0, 60, 70], 80)
    return float((np.where(usual, cost, special) + np.signbit(values) / 2).sum())
