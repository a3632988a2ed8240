"""Finds a reduced program inside a larger one."""

from collections.abc import Callable, Iterator

from ..generators.graph import Node, Value
from ..generators.program import Program

Fits = Callable[[Node, Node], bool]
"""Whether a node of the pattern can stand for a node of the program."""


def occurrences(pattern: Program, program: Program, fits: Fits) -> Iterator[Node]:
    """The nodes of `program` that the pattern's last node stands for, where the whole pattern occurs.

    Every edge between the pattern's nodes must be in the program. Its inputs stand for any value.
    """
    candidates = [[node for node in program.nodes if fits(wanted, node)] for wanted in pattern.nodes]
    if not all(candidates):
        return

    def completes(position: int, bound: dict[Value, Value], among: list[Node] | None = None) -> bool:
        """Users come before what they use, so an edge fixes most choices."""
        if position < 0:
            return True
        wanted = pattern.nodes[position]
        for node in among or candidates[position]:
            pairs = [(wanted.result, node.result), *zip(wanted.operands, node.operands, strict=False)]
            trial = dict(bound)
            is_free = wanted.result in bound or node.result not in bound.values()
            if is_free and all(trial.setdefault(a, b) == b for a, b in pairs) and completes(position - 1, trial):
                return True
        return False

    yield from (last for last in candidates[-1] if completes(len(candidates) - 1, {}, [last]))
