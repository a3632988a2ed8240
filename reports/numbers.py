"""Values as people and scripts read them."""

from functools import partial

import numpy as np

from ..corpus.cases.witness import Witness
from ..generators.formats import F32, FloatFormat, element_type_of, to_f64
from ..generators.graph.nodes import TensorType
from ..generators.graph.program import InputSet

_PARSED, _INLINE_ELEMENTS = ("f32", "f16", "bf16", "i32", "i16", "i8"), 16
_SHOWN_ELEMENTS = 16


def decimal(number: float) -> str:
    """The shortest decimal that gives this value back in f32, and so in every narrower type."""
    return str(F32.cast(number))


def _plain(number: float, like: np.ndarray) -> str:
    return decimal(number) if isinstance(element_type_of(like), FloatFormat) else f"{number:.0f}"


def with_bits(value: np.ndarray) -> str:
    element = element_type_of(value)
    if not isinstance(element, FloatFormat):
        return str(int(value))
    return f"{decimal(float(to_f64(value)))} (0x{int(element.to_bits(value)):0{2 * value.itemsize}x})"


def listed(values: np.ndarray) -> str:
    if values.size == 1:
        return with_bits(values.reshape(()))
    shown = [_plain(each, values) for each in to_f64(values).ravel()[:_SHOWN_ELEMENTS]]
    return f"[{', '.join(shown)}{f', and {values.size - len(shown)} more' if values.size > len(shown) else ''}]"


def allowed_values(witness: Witness) -> str:
    shown = partial(_plain, like=witness.actual)
    ranges = [
        shown(low) if shown(low) == shown(high) else f"{shown(low)} to {shown(high)}" for low, high in witness.ranges
    ]
    return " or ".join(ranges + ["NaN"] * witness.allows_nan)


def witness_rows(witness: Witness, whole: InputSet = ()) -> list[tuple[str, str]]:
    """With `whole`, also the inputs that do not feed the element. The bug may need them all the same."""
    parts = (part if part.size or not whole else whole[position] for position, part in enumerate(witness.inputs))
    inputs = [
        (f"Input {position} ({element_type_of(each)})", listed(each))
        for position, each in enumerate(parts)
        if each.size
    ]
    return [
        *inputs,
        (f"Actual ({element_type_of(witness.actual)})", with_bits(witness.actual)),
        (f"On {witness.compared_with}" if witness.compared_with else "Reference", with_bits(witness.reference)),
        ("Close to that" if witness.compared_with else "Allowed", allowed_values(witness)),
    ]


def inline_inputs(inputs: InputSet) -> list[str] | None:
    """As arguments of `iree-run-module`, if they are small and its parser keeps every bit of them."""

    def is_plain(array: np.ndarray) -> bool:
        element, sizes = element_type_of(array), np.abs(to_f64(array))
        is_subnormal = isinstance(element, FloatFormat) and ((sizes > 0) & (sizes < element.smallest_normal)).any()
        return (
            element.name in _PARSED and array.size <= _INLINE_ELEMENTS and not (is_subnormal or np.isnan(sizes).any())
        )

    def words(array: np.ndarray) -> str:
        return ",".join(
            f"{number:.9g}" if "f" in element_type_of(array).name else str(int(number))
            for number in to_f64(array).ravel()
        )

    return [f"--input={_type_of(array)}={words(array)}" for array in inputs] if all(map(is_plain, inputs)) else None


def _type_of(array: np.ndarray) -> TensorType:
    return TensorType(array.shape, element_type_of(array))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"
