"""Passes that put a plainer op, type or spelling in place of another."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...corpus.case import Case
from ...generators.axes import aligned, axis_labels
from ...generators.formats import F32, ElementType, FloatFormat, to_f64
from ...generators.graph import Node, Spelling, TensorType, Value
from ...generators.ops import ADDF, CONSTANT, EXTF, MULF, PREDICATES, TRUNCF, Form, Op
from ...generators.program import mapped
from ...oracles import exact
from ...oracles.reference import exact_result
from .subject import Subject


def simplify_spelling(subject: Subject) -> Iterator[Case | None]:
    def plain(node: Node) -> Node:
        return replace(node, spelling=Spelling.PLAIN)

    nodes = subject.program.nodes
    yield subject.edited([plain(each) for each in nodes])
    for node in nodes:
        yield subject.edited([plain(each) if each is node else each for each in nodes])
        if node.attributes.predicate:
            usual = replace(node, attributes=replace(node.attributes, predicate=PREDICATES[0]))
            yield subject.edited([usual if each is node else each for each in nodes])


def widen_types(subject: Subject) -> Iterator[Case | None]:
    narrow = [
        each for each in dict.fromkeys(v.element for v in subject.program.values) if isinstance(each, FloatFormat)
    ]
    yield retyped(subject, dict.fromkeys(narrow, F32))
    yield from (retyped(subject, {each: F32}) for each in narrow)


def retyped(subject: Subject, types: Mapping[FloatFormat, FloatFormat]) -> Case | None:
    """The case with other types. A cast that this makes needless goes."""
    changed: dict[Value, Value] = {}
    arrays: dict[Value, np.ndarray] = {}
    for value, array in subject.arrays.items():
        element = types.get(value.format, value.element) if isinstance(value.element, FloatFormat) else value.element
        changed[value] = replace(value, type=value.type.with_element(element))
        arrays[changed[value]] = array if element is value.element else element.cast(to_f64(array))
    nodes = []
    for original in subject.program.nodes:
        node = mapped(original, changed.__getitem__)
        if node.op is CONSTANT:
            bits = int(node.result.element.to_bits(arrays[node.result]).flat[0])
            node = replace(node, attributes=replace(node.attributes, bits=bits))
        elif node.op.form is Form.CAST:
            source, target = node.operands[0].element, node.result.element
            if source is target:
                changed[original.result] = node.operands[0]
                continue
            node = replace(node, op=EXTF if source.width < target.width else TRUNCF)
        nodes.append(node)
    return subject.edited(nodes, [changed[each] for each in subject.program.results], arrays)


def open_up_op(subject: Subject) -> Iterator[Case | None]:
    """Tries the parts that a compiler makes an op from, so that a bug in one part is one finding.

    Narrow arithmetic widens its operands to f32, and narrows its result. A fold repeats its combiner.
    """
    program = subject.program
    for node in program.nodes:
        if node.op.form in (Form.CAST, Form.CONSTANT):
            continue
        operands = [subject.arrays[each] for each in node.operands]
        element = node.result.element
        for value, array in zip(node.operands, operands, strict=True):
            yield from (_one_op(subject, EXTF, [array], value.element, wide) for wide in (F32, element))
        unrounded = exact_result(node, operands, program.sizes(subject.case.input_sets[0]))
        yield _one_op(subject, TRUNCF, [F32.cast(unrounded)], F32, element)
        if not node.op.is_elementwise:
            yield from _steps_of_fold(subject, node, operands)


def _steps_of_fold(subject: Subject, node: Node, operands: list[np.ndarray]) -> Iterator[Case | None]:
    """Every step of the fold in index order, side by side."""
    labels, element = axis_labels(node), node.result.format
    order = labels.reduced + labels.result
    arranged = np.broadcast_arrays(
        *(aligned(to_f64(a), own, order) for a, own in zip(operands[:2], labels.operands, strict=False))
    )
    combiner = node.op.combiner or ADDF
    with np.errstate(all="ignore"):
        terms = arranged[0]
        if node.op.form is Form.MATMUL:
            yield _one_op(subject, MULF, [element.cast(each) for each in arranged], element, element)
            terms = to_f64(element.cast(arranged[0] * arranged[1]))
        terms = terms.reshape(-1, *terms.shape[len(labels.reduced) :])
        partial = [to_f64(operands[2]) if operands[2:] else np.full(terms.shape[1:], element.clip(combiner.identity))]
        for term in terms[:-1]:
            partial.append(to_f64(element.cast(exact.ELEMENTWISE[combiner](partial[-1], term))))
    yield _one_op(subject, combiner, [element.cast(np.stack(partial)), element.cast(terms)], element, element)


def _one_op(
    subject: Subject, op: Op, arrays: list[np.ndarray], source: ElementType, target: ElementType
) -> Case | None:
    operands = [Value(number, TensorType((array.size,), source)) for number, array in enumerate(arrays)]
    result = Value(len(arrays), operands[0].type.with_element(target))
    contents = {value: array.ravel() for value, array in zip(operands, arrays, strict=True)}
    return subject.edited([Node(op, tuple(operands), result)], [result], contents)
