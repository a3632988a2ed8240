"""Keeps known failures out of the packs, and nothing else."""

from dataclasses import replace

from ..corpus.case import Case
from ..corpus.knowledge import Knowledge
from ..generators.ops import CONSTANT
from ..generators.program import Program, assemble
from ..oracles.reference import reference_values


def steer_around(case: Case, knowledge: Knowledge) -> Case | None:
    """The case without the ops that trigger known failures, or None if nothing is left.

    What fed such an op becomes a result, and what it computed becomes an input. So every other op is
    still compiled and judged, on the values that it would have had.
    """
    program: Program | None = case.program
    while program and (avoided := {node for each in knowledge.triggers for node in each.nodes_in(program)[:1]}):
        nodes = [node for node in program.nodes if node not in avoided]
        wanted = {*program.results, *(operand for node in avoided for operand in node.operands)}
        results = [node.result for node in nodes if node.result in wanted and node.op is not CONSTANT]
        program = assemble(nodes, results) if results else None
    if program is None or program is case.program:
        return program and case
    values = (reference_values(case.program, inputs) for inputs in case.input_sets)
    return replace(case, program=program, input_sets=tuple(tuple(each[v] for v in program.inputs) for each in values))
