"""Has the compiler under test form a program's dispatches, so that they are fused as in the real compile."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ....corpus.cases.case import CannotRunError, Failure
from ....corpus.cases.checked import CheckedDispatch
from ....corpus.known_bugs.known_bugs import KnownBugs
from ....generators.graph.program import InputSet
from ....generators.importing.bindings import ir
from ....generators.importing.cuts import SCOPE, cut_at, key_of
from ....generators.importing.functions import ops_within, parse
from ....generators.importing.locations import without_locations
from ....generators.importing.reading import Parameters, dims_of
from ....generators.printers.source import Source
from ...compilers.compiler import InvalidSourceError
from ...compilers.iree.input_conversion import CHANGES_THE_MEANING
from ...execution.harness import Harness
from ...execution.source_case import SourceCase
from ...execution.user_source import Sample, fits
from ...execution.verdict import judge
from ...execution.weights import generated_parameters
from .kernels import JudgedDispatch, remark_on

_MAX_CUTS = 200
# A program is a model beyond so many dispatches, or beyond a few that work on so many elements.
_MANY, _FEW, _MANY_ELEMENTS = 64, 4, 1 << 22


@dataclass(frozen=True, eq=False)
class Formed:
    text: str
    """The module, in IREE's `flow` dialect. Empty if it could not be formed."""
    module: Any = None
    cuts: tuple[JudgedDispatch, ...] = ()
    """The ops that fail before dispatches are formed."""
    parameters: Parameters | None = None
    """With the results of those ops."""

    @cached_property
    def dispatches(self) -> list[Any]:
        return [op for op in ops_within(self.module.operation) if op.name == "flow.dispatch"] if self.text else []

    @property
    def is_model(self) -> bool:
        """Whether the oracle would take long over the whole, and its bounds would allow anything by the end."""
        shapes = (dims_of(value.type) for op in self.dispatches for value in (*op.operands, *op.results))
        elements = sum(math.prod(size or 1 for size in shape) for shape in shapes)
        return len(self.dispatches) > (_FEW if elements > _MANY_ELEMENTS else _MANY)

    def inputs_for(self, sample: Sample) -> InputSet | None:
        """Its first set, or None if it cannot be called. One that had ops cut out shows its signature only here."""
        if not (self.text and sample.function):
            return None
        own = replace(sample, text=self.text, is_model=True) if self.cuts else sample
        try:
            inputs, wanted = own.prepared[1][0], own.signature.arguments
        except CannotRunError:
            return None
        return inputs if len(inputs) == len(wanted) and all(map(fits, inputs, wanted)) else None


def form(harness: Harness, sample: Sample, seen: Mapping[int, list[np.ndarray]]) -> Formed:
    """An op that fails is cut out. Its results are those that are `seen` at its line, or else generated."""
    if any(map(CHANGES_THE_MEANING.match, sample.flags)):
        return Formed("")
    configuration, text = replace(harness.configuration, flags=sample.flags), sample.text
    cuts, results = list[JudgedDispatch](), dict[tuple[str, str], np.ndarray]()
    try:
        while isinstance(
            flow := harness.compiler.dispatches_of(Source(text, ".mlir"), configuration, harness.limits), Failure
        ):
            line = next(iter(flow.lines), 0)
            if len(cuts) == _MAX_CUTS or not (cut := cut_at(text, line)):
                return Formed("", cuts=tuple(cuts))
            cuts.append(_failure_of(harness, replace(sample, text=text), cut.op, line, cuts))
            arrays = enumerate(seen.get(line, ()))
            results |= {(SCOPE, key_of(line, at)): np.frombuffer(array.tobytes(), np.uint8) for at, array in arrays}
            text = cut.text
        module = parse(flow)
    except (InvalidSourceError, ir.MLIRError):
        # The whole compile tells the user of the first. The second is IR of another release.
        return Formed("", cuts=tuple(cuts))
    generated = generated_parameters(text, sample.seed, SCOPE)
    return Formed(flow, module, tuple(cuts), {**sample.weights.parameters, **generated, **results})


def _failure_of(harness: Harness, sample: Sample, op: str, line: int, before: list[JudgedDispatch]) -> JudgedDispatch:
    if earlier := next((each for each in before if each.row.name == op), None):
        return replace(earlier, row=replace(earlier.row, line=line))
    stripped = replace(sample, text=without_locations(sample.text)[0])
    case = SourceCase(replace(harness.configuration, flags=sample.flags), stripped)
    verdict = judge(replace(harness, device=None).alone(case), KnownBugs())
    row = CheckedDispatch(op, line, verdict.outcome, remark=remark_on(verdict), is_cut=True)
    return JudgedDispatch(row, verdict if verdict.is_unexplained else None)
