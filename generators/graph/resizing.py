"""The same program with other sizes."""

import math
from collections.abc import Mapping
from dataclasses import replace

from .axes import axis_classes, axis_labels, body_classes
from .nodes import Dim, Node, Value
from .ops import BROADCAST, UNPACK
from .program import Program, mapped

Classes = Mapping[Value, tuple[int, ...]]
Lengths = Mapping[int, Dim | None]
"""The new length of some classes of axes. None removes them."""


def resized(program: Program, classes: Classes, lengths: Lengths) -> tuple[dict[Value, Value], list[Node]]:
    changed = {}
    for value, own in classes.items():
        dims = (lengths.get(each, dim) for each, dim in zip(own, value.shape, strict=True))
        changed[value] = replace(value, type=replace(value.type, shape=tuple(dim for dim in dims if dim is not None)))
    return changed, [mapped(_with_attributes(node, classes, lengths), changed.__getitem__) for node in program.nodes]


def with_lengths(program: Program, lengths: Lengths) -> Program:
    """Raises InvalidProgramError if an op cannot have them."""
    changed, nodes = resized(program, axis_classes(program.inputs, program.nodes), lengths)
    inputs, results = (tuple(changed[value] for value in values) for values in (program.inputs, program.results))
    return Program(inputs, tuple(nodes), results)


def work_of(program: Program, sizes: Mapping[str, int]) -> int:
    """In steps of all the ops' loops."""

    def steps(node: Node) -> int:
        # A capital is the axis that a window moves over.
        loops = [dim for letter, dim in axis_labels(node).sizes(node).items() if not letter.isupper()]
        return math.prod(
            sizes[dim] if isinstance(dim, str) else dim for dim in (loops if node.op.rounds else node.result.shape)
        )

    return sum(map(steps, program.nodes))


def _with_attributes(node: Node, classes: Classes, lengths: Lengths) -> Node:
    """Rewrites the attributes that name axes or hold shapes."""
    labels, given = axis_labels(node), node.attributes
    by_letter = classes_by_letter(node, classes)
    gone = {letter for letter, each in by_letter.items() if lengths.get(each, 0) is None}
    if given.equation:
        given = replace(given, equation="".join(each for each in given.equation if each not in gone))
    if given.axes:
        before = labels.result if node.op in (BROADCAST, UNPACK) else labels.operands[0]
        after = [each for each in before if each not in gone]
        given = replace(given, axes=tuple(after.index(before[axis]) for axis in given.axes if before[axis] not in gone))
    if body := given.body:
        inner = body_classes(node)
        pairs = zip(body.inputs[1:], node.body_operands, strict=True)
        outer = {a: b for own, operand in pairs for a, b in zip(inner[own], classes[operand], strict=True)}
        changed, nodes = resized(body, inner, {a: lengths[b] for a, b in outer.items() if b in lengths})
        inputs, results = (tuple(changed[each] for each in values) for values in (body.inputs, body.results))
        given = replace(given, body=Program(inputs, tuple(nodes), results))
    return replace(node, attributes=given)


def classes_by_letter(node: Node, classes: Classes) -> dict[str, int]:
    pairs = axis_labels(node).labelled(node)
    return {letter: axes for letters, value in pairs for letter, axes in zip(letters, classes[value], strict=True)}
