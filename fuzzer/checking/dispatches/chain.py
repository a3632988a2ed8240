"""Plays the host's part of a program, and hands each dispatch to the device and the oracle."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ....corpus.cases.case import Outputs
from ....corpus.cases.checked import CheckedDispatch
from ....corpus.cases.outcomes import Outcome
from ....generators.formats import FloatFormat, element_type_of
from ....generators.graph.program import InputSet, Program
from ....generators.importing.adapters import adapted
from ....generators.importing.bindings import ir
from ....generators.importing.functions import symbols_of
from ....generators.importing.interpreter import Surroundings, run_function
from ....generators.importing.kernels.dispatched import (
    argument_positions,
    launch_of,
    names_of,
    result_shapes,
    tied_arguments,
)
from ....generators.importing.reading import line_of
from ....generators.importing.tracer import Settling
from ....generators.importing.values import Held, NotImportableError, Unknown, Unwritten, is_known, known
from ....generators.printers.source import ENTRY_POINT
from ....oracles.pieces import PIECE_ELEMENTS
from ....oracles.reference import reference
from ...execution.user_source import Sample
from .forming import Formed
from .kernels import JudgedDispatch, KernelRun, Kernels


@dataclass(frozen=True, eq=False)
class Seen:
    """A result of a dispatch."""

    dispatch: int
    line: int | None
    """Of the last op that computes it."""
    array: np.ndarray


@dataclass(eq=False)
class Chain:
    formed: Formed
    sample: Sample
    kernels: Kernels
    on_dispatch: Callable[[KernelRun], None] = lambda _run: None
    judged: list[JudgedDispatch] = field(default_factory=list)
    seen: list[Seen] = field(default_factory=list)
    is_exact: bool = True
    """Whether every dispatch got the values that it gets in a real run."""
    _texts: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._symbols = symbols_of(self.formed.module)

    def run(self, inputs: InputSet) -> Outputs | None:
        """The program's results, if they are all known. Raises UndefinedBehaviourError."""
        around = Surroundings(self.formed.parameters or {}, Settling(_on_the_host, takes_floats=True), self._dispatch)
        results = run_function(self.formed.module, self.formed.text, self.sample.function or "", inputs, around)
        return tuple(map(known, results)) if all(isinstance(each, np.ndarray) for each in results) else None

    def _dispatch(self, op: Any, operands: list[Held]) -> Sequence[Held]:
        name, line = names_of(op)[-1], line_of(op)
        try:
            return self._results_of(op, operands, name, line)
        except NotImportableError as error:
            self.judged.append(JudgedDispatch(CheckedDispatch(name, line, Outcome.UNCHECKED, f"lpfuzz lacks {error}")))
            raise

    def _results_of(self, op: Any, operands: list[Held], name: str, line: int | None) -> Sequence[Held]:
        tensors = [at for at, each in enumerate(op.operands) if isinstance(each.type, ir.RankedTensorType)]
        if not all(is_known(held) for at, held in enumerate(operands) if at not in tensors):
            raise NotImportableError("the sizes that it is given")
        scalars = {at: known(held) for at, held in enumerate(operands) if at not in tensors}
        launch = launch_of(op, self._symbols[names_of(op)[0]], scalars)
        # IREE too keeps the first of equal executables, with its names.
        first = self._texts.setdefault(launch.identity, launch.text)
        text, plain = adapted(first, ENTRY_POINT), adapted(launch.plain, ENTRY_POINT)
        sample = Sample(text.text, text.function, self.sample.flags, seed=self.sample.seed, plain=plain.text)
        if is_given := all(is_known(operands[at], or_unwritten=True) for at in tensors):
            pairs = zip(text.arguments, tensors, strict=True)
            inputs = tuple(crossing.array_of(operands[at], op.operands[at].type) for crossing, at in pairs)
            sample = replace(sample, inputs=inputs, fixed=frozenset(_huge_floats(inputs)))
        overwritten = {argument_positions(op)[tie] for tie in tied_arguments(op) if tie >= 0}
        self.is_exact &= is_given and not any(isinstance(operands[at], Unwritten) for at in {*tensors} - overwritten)
        run = self.kernels.run(sample, name, line)
        self.judged.append(run.judged)
        self.on_dispatch(run)
        if run.outputs is None or not is_given:
            return [Unknown("the result of a dispatch that did not run", line)] * len(op.results)
        results = zip(text.results, run.outputs, result_shapes(op, scalars), run.lines, strict=True)
        held = []
        for crossing, array, shape, own in results:
            self.seen.append(Seen(len(self.judged) - 1, own, array))
            held.append(crossing.held_in(array if crossing.declared else array.reshape(shape)))
        return held


def _on_the_host(program: Program, inputs: InputSet) -> np.ndarray:
    return reference(program, inputs)[0]


def _huge_floats(inputs: InputSet) -> Iterator[int]:
    floats = ((at, array) for at, array in enumerate(inputs) if isinstance(element_type_of(array), FloatFormat))
    return (at for at, array in floats if array.size > PIECE_ELEMENTS)
