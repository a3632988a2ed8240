"""The failing case that a pass works on, and how a pass turns an edit into a candidate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...corpus.case import Case
from ...corpus.reproducer import Spot
from ...generators.graph import Node, Value
from ...generators.program import InvalidProgramError, Program, assemble
from ...oracles.reference import reference_values


@dataclass(frozen=True, eq=False)
class Subject:
    case: Case
    """It has one input set."""
    wrong: Spot | None = None
    blamed: tuple[int, ...] = ()
    """The ids of the values that the diagnostics point at."""

    @property
    def program(self) -> Program:
        return self.case.program

    @cached_property
    def arrays(self) -> dict[Value, np.ndarray]:
        """Each value as the reference computes it. One that is cut off becomes an input with these contents."""
        return reference_values(self.program, self.case.input_sets[0])

    def edited(
        self,
        nodes: Sequence[Node] | None = None,
        results: Sequence[Value] | None = None,
        arrays: Mapping[Value, np.ndarray] | None = None,
    ) -> Case | None:
        """The case with these parts replaced, or None if that is no valid program or computes nothing."""
        try:
            program = assemble(self.program.nodes if nodes is None else nodes, results or self.program.results)
        except InvalidProgramError:
            return None
        if not program.op_names or any(result in program.inputs for result in program.results):
            return None
        known = {**self.arrays, **(arrays or {})}
        return replace(self.case, program=program, input_sets=(tuple(known[each] for each in program.inputs),))


Pass = Callable[[Subject], Iterator[Case | None]]
"""Proposes candidates, the boldest first. The driver skips those that are None or not smaller."""
