"""The wrong element of a user's program, in the terms of its own function."""

from dataclasses import replace

from ...corpus.cases.reproducer import ElementIndex, Result
from ...corpus.cases.witness import Witness, witness_at
from ...generators.graph.program import InputSet
from ..execution.source_case import SourceCase
from ..execution.verdict import Verdict


def witness_in(verdict: Verdict[SourceCase]) -> Witness | None:
    if (place := verdict.wrong) is None or (outputs := verdict.outputs) is None:
        return None
    reference = verdict.case.reference(verdict.inputs, outputs)[place.result]
    result = Result(reference, verdict.expected[place.result], outputs[place.result])
    return witness_for(verdict.case, verdict.inputs, place, result)


def witness_for(case: SourceCase, arguments: InputSet, place: ElementIndex, result: Result) -> Witness:
    """With the elements of the function's arguments that feed it."""
    imported = case.imported
    if not isinstance(at := imported.results[place.result], int):
        return replace(witness_at(None, arguments, place, result), compared_with=case.compared_with)
    witness = witness_at(imported.program, imported.inputs_from(arguments), ElementIndex(at, place.index), result)
    feeding = {at: part for at, part in zip(imported.sources, witness.inputs, strict=True) if isinstance(at, int)}
    inputs = tuple(feeding.get(at, array.ravel()[:0]) for at, array in enumerate(arguments))
    return replace(witness, inputs=inputs, compared_with=case.compared_with)
