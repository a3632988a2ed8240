"""Passes that put a plainer type, spelling or constant in place of another."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ....corpus.cases.case import Case
from ....generators.building.inputs import InputKind, make_inputs
from ....generators.formats import F32, FLOATS, to_f64
from ....generators.graph.nodes import Spelling
from ....generators.graph.ops import CONSTANT, PREDICATES
from ....generators.graph.program import InputSet, InvalidProgramError, Program, respelled
from ....generators.graph.retyping import Formats, with_formats
from ....generators.graph.sketch import bits_of
from .subject import Subject

_BOUNDARY_ELEMENTS = 150


def simplify_spelling(subject: Subject) -> Iterator[Case | None]:
    nodes = subject.program.nodes
    for spelling in (Spelling.PLAIN, Spelling.GENERIC):
        yield subject.edited([respelled(node, spelling) for node in nodes])
    for node in nodes:
        yield subject.changing(node, partial(respelled, spelling=Spelling.PLAIN))


def simplify_attributes(subject: Subject) -> Iterator[Case | None]:
    for node in subject.program.nodes:
        given = node.attributes
        if node.op is CONSTANT:
            bits = given.cycle[0] if given.cycle else bits_of(1, node.result.element)
            yield subject.replacing(node, node.with_attributes(cycle=None, bits=bits, is_global=None))
            yield subject.replacing(node, node.with_attributes(is_global=None))
        else:
            yield subject.replacing(node, node.with_attributes(predicate=given.predicate and PREDICATES[0]))


def widen_types(subject: Subject) -> Iterator[Case | None]:
    narrow = [each for each in dict.fromkeys(v.element for v in subject.program.values) if each in FLOATS]
    yield retyped(subject, dict.fromkeys(narrow, F32))
    yield from (retyped(subject, {each: F32}) for each in narrow)


def retyped(subject: Subject, formats: Formats, with_boundaries: bool = False) -> Case | None:
    """With `with_boundaries`, inputs are the boundary values of the new types, where a bug at an edge would show."""
    try:
        program = with_formats(subject.program, formats)
    except InvalidProgramError:
        return None
    arrays = {
        new: array if new.element is old.element else new.element.cast(to_f64(array))
        for old, new, array in zip(subject.program.inputs, program.inputs, subject.case.input_sets[0], strict=True)
    }
    case = subject.edited(program.nodes, program.results, arrays)
    if case is None or not with_boundaries or not subject.wrong:
        return case
    return replace(case, input_sets=case.input_sets + _boundary_inputs(case.program))


def _boundary_inputs(program: Program) -> tuple[InputSet, ...]:
    """The smaller the program, the more sets it takes to meet every boundary."""
    random = np.random.default_rng(0)
    first = make_inputs(program, InputKind.BOUNDARIES, random)
    more = _BOUNDARY_ELEMENTS // max((each.size for each in first), default=_BOUNDARY_ELEMENTS)
    return (first, *(make_inputs(program, InputKind.BOUNDARIES, random) for _ in range(more)))
