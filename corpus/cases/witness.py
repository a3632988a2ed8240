"""One wrong element, with the inputs that lead to it."""

from dataclasses import dataclass, replace

import numpy as np

from ...generators.formats import element_type_of, to_f64
from ...generators.graph.axes import axis_classes, joining_classes
from ...generators.graph.program import InputSet, Program, assemble
from .reproducer import ElementIndex, Reproducer, Result

_MAX_SHOWN = 1 << 16


@dataclass(frozen=True, eq=False)
class Witness:
    inputs: tuple[np.ndarray, ...]
    """The elements of each input that feed the wrong one. An input that does not is empty, as is a huge part."""
    actual: np.ndarray
    reference: np.ndarray
    ranges: list[tuple[float, float]]
    allows_nan: bool
    wrong_elements: int
    elements: int
    compared_with: str = ""
    """The target that the reference is from, if it is not the oracle's."""

    @property
    def ulps_outside(self) -> int | None:
        """From the nearest allowed number to the actual one. None if there is no such distance, because of a NaN."""
        if not self.ranges or np.isnan(to_f64(self.actual)):
            return None
        element = element_type_of(self.actual)
        return int(np.abs(element.ordinals(element.cast(self.ranges)) - element.ordinals(self.actual)).min())


def witness_of(reproducer: Reproducer) -> Witness | None:
    place = reproducer.wrong
    witness = place and witness_at(reproducer.program, reproducer.inputs, place, reproducer.results[place.result])
    return witness and replace(witness, compared_with=reproducer.compared_with)


def witness_at(program: Program | None, inputs: InputSet, place: ElementIndex, result: Result) -> Witness:
    assert result.actual is not None
    feeding = _feeding_inputs(program, inputs, place.result, place.index) if program else inputs
    return Witness(
        tuple(each if each.size <= _MAX_SHOWN else each.ravel()[:0] for each in feeding),
        result.actual[*place.index, ...],
        result.reference[*place.index, ...],
        result.expected.ranges_at(place.index),
        bool(result.expected.nan[place.index]),
        int(result.expected.rejects(result.actual).sum()),
        result.actual.size,
    )


def _feeding_inputs(program: Program, inputs: InputSet, position: int, index: tuple[int, ...]) -> InputSet:
    result = program.results[position]
    cone = assemble(program.nodes, [result])
    classes = axis_classes(cone.inputs, cone.nodes)
    # An axis that some op reduces feeds the element as a whole, even if the result has it too.
    reduced = joining_classes(cone.nodes, classes)
    fixed = {each: at for each, at in zip(classes[result], index, strict=True) if each not in reduced}
    return tuple(
        array[*(fixed.get(each, slice(None)) for each in classes[value]), ...]
        if value in classes
        else array.ravel()[:0]
        for value, array in zip(program.inputs, inputs, strict=True)
    )
