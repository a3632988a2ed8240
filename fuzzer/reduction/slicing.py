"""Passes that remove ops."""

from collections.abc import Iterator
from dataclasses import replace

from ...corpus.case import Case
from ...generators.ops import CONSTANT, Form
from ...generators.program import assemble, mapped
from .subject import Subject


def isolate_one_op(subject: Subject) -> Iterator[Case | None]:
    """Most bugs need one op. Those that a diagnostic blames, or that lead to the wrong element, go first."""
    program = subject.program
    nodes = assemble(program.nodes, [program.results[subject.wrong.result]]).nodes if subject.wrong else program.nodes
    constants = [node for node in program.nodes if node.op is CONSTANT]
    suspects = sorted(nodes, key=lambda each: each.result.id not in subject.blamed)
    for node in suspects:
        yield subject.edited([node], [node.result])
        if node.result.id in subject.blamed:
            yield subject.edited([*constants, node], [node.result])
    yield from (subject.edited([*constants, node], [node.result]) for node in suspects)


def drop_results(subject: Subject) -> Iterator[Case | None]:
    program = subject.program
    results = program.results
    if subject.wrong:
        yield subject.edited(results=[results[subject.wrong.result]])
    yield from (subject.edited(results=[each]) for each in program.values if each.id in subject.blamed)
    length = len(results) // 2
    while length:
        for start in range(0, len(results), length):
            yield subject.edited(results=results[:start] + results[start + length :])
        length //= 2


def stop_early(subject: Subject) -> Iterator[Case | None]:
    """Returns an earlier value: on its own, or in place of the op that uses it."""
    program = subject.program
    yield from (subject.edited(results=[node.result]) for node in program.nodes)
    computed = {node.result for node in program.nodes if node.op is not CONSTANT}
    for node in program.nodes:
        if node.result in program.results:
            others = [each for each in program.results if each != node.result]
            yield subject.edited(results=[*others, *(each for each in node.operands if each in computed)])


def replace_by_input(subject: Subject) -> Iterator[Case | None]:
    nodes = subject.program.nodes
    for position in reversed(range(len(nodes))):
        yield subject.edited(nodes[:position] + nodes[position + 1 :])


def drop_optional_operands(subject: Subject) -> Iterator[Case | None]:
    nodes = subject.program.nodes
    for node in nodes:
        bare = replace(node, operands=node.operands[: None if node.op.form is Form.LOOP else node.op.arity])
        yield subject.edited([bare if each is node else each for each in nodes])


def bypass_op(subject: Subject) -> Iterator[Case | None]:
    """Uses an operand in place of the op's result."""
    program = subject.program
    for node in program.nodes:
        for operand in node.operands:
            if operand.type == node.result.type:
                swap = {node.result: operand}
                rest = [
                    mapped(each, lambda value, swap=swap: swap.get(value, value))
                    for each in program.nodes
                    if each is not node
                ]
                yield subject.edited(rest, [swap.get(each, each) for each in program.results])
