"""A user's source as a case. It is compiled as it is, and judged by the graph that was imported from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...corpus.cases.case import AnyCase, Archive, CannotRunError, Case, Failure, Outputs
from ...generators.configuration.configuration import Configuration
from ...generators.errors import UserError
from ...generators.formats import element_type_of
from ...generators.graph.nodes import TensorType
from ...generators.graph.program import InputSet, assemble
from ...generators.importing.exposure import op_names_in
from ...generators.importing.interpreter import Imported
from ...generators.importing.values import UndefinedBehaviourError, Unknown
from ...generators.printers.source import ENTRY_POINT, Source
from ...oracles.contracts import Contract
from ...oracles.expectation import Expectation
from ...oracles.pieces import expect_in_pieces
from ...oracles.reference import reference
from ...oracles.stepwise import expect_stepwise
from .user_source import Sample

# The host is meant to supply such a module, for an external function.
_MISSING_MODULE = re.compile(r"required module '([^']+)' not registered")
# What the emulator says of a program that returns a part of a `tensor.empty`.
_UNDEFINED_RESULT = re.compile(r"an output element is never written|depends on uninitialised global memory")


@dataclass(frozen=True, eq=False)
class SourceCase(AnyCase):
    configuration: Configuration
    """With the sample's flags."""
    sample: Sample
    copy_of: "SourceCase | None" = None
    """Set if this is another's source with its intermediate values returned. Each is judged from those before it."""

    def with_sample(self, sample: Sample) -> "SourceCase":
        return SourceCase(replace(self.configuration, flags=sample.flags), sample)

    def with_inputs(self, inputs: InputSet) -> Self:
        return (
            self
            if self.sample.inputs is inputs and not self.sample.more_inputs
            else replace(self, sample=self.sample.with_inputs(inputs))
        )

    @property
    def written(self) -> Source:
        return Source(self.sample.text, ".mlir")

    @property
    def function(self) -> str:
        return self.sample.function or ENTRY_POINT

    @property
    def archives(self) -> tuple[Archive, ...]:
        return self.sample.weights.archives

    @property
    def has_state(self) -> bool:
        return self.sample.has_state

    @property
    def op_names(self) -> Sequence[str]:
        return op_names_in(self.sample.plain or self.sample.text)

    @cached_property
    def input_sets(self) -> tuple[InputSet, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        """Also raises UndefinedBehaviourError."""
        return self.sample.prepared[1]

    @property
    def imported(self) -> Imported:
        return self.sample.prepared[0]

    @property
    def unknowns(self) -> list[Unknown]:
        return list(dict.fromkeys(result for result in self.imported.results if isinstance(result, Unknown)))

    @property
    def is_fully_known(self) -> bool:
        return not self.unknowns

    def excuse_for(self, failure: Failure) -> str:
        if missing := _MISSING_MODULE.search(failure.log):
            return f"it needs the module {missing[1]}, which lpfuzz cannot supply"
        if self.unknowns and _UNDEFINED_RESULT.search(failure.log):
            return "a part of a result is undefined, and the program may leave it so"
        if self.unknowns and self.sample.inputs is None:
            return f"it fails on generated inputs, which may not suit it: {failure.log.strip().splitlines()[0]}"
        return ""

    def result_types(self, inputs: InputSet) -> tuple[TensorType, ...]:
        program, types = self.imported.program, []
        sizes = program.sizes(self.imported.inputs_from(inputs)) if program else {}
        for at, declared in zip(self.imported.results, self.sample.signature.results, strict=True):
            shape = program.results[at].type.sized(sizes) if program and isinstance(at, int) else declared.shape
            types.append(replace(declared, shape=shape))
        return tuple(types)

    def reference(self, inputs: InputSet, outputs: Outputs | None) -> Outputs:
        """A result that the oracle does not know is its own reference."""
        program, frontend = self.imported.program, self.configuration.frontend
        known = reference(program, self.imported.inputs_from(inputs), frontend) if program else ()
        pairs = zip(self.imported.results, outputs or self._zeros(), strict=True)
        return tuple(known[at].astype(own.dtype, copy=False) if isinstance(at, int) else own for at, own in pairs)

    def allowed(self, inputs: InputSet, outputs: Outputs | None, contract: Contract) -> tuple[Expectation, ...]:
        known, arguments = (), self.imported.inputs_from(inputs)
        if (program := self.imported.program) and self.copy_of and outputs:
            known = expect_stepwise(program, arguments, contract, self.program_results(outputs))
        elif program:
            known = expect_in_pieces(program, arguments, contract)
        return tuple(
            replace(known[at], element=element_type_of(own)) if isinstance(at, int) else Expectation.anything_like(own)
            for at, own in zip(self.imported.results, outputs or self._zeros(), strict=True)
        )

    def program_results(self, outputs: Outputs) -> list[np.ndarray]:
        """The outputs that the graph has. Its integers may be narrower than the function's."""
        program, pairs = self.imported.program, zip(self.imported.results, outputs, strict=True)
        known = [(program.results[at].element, array) for at, array in pairs if program and isinstance(at, int)]
        return [array if array.dtype == element.dtype else element.cast(array) for element, array in known]

    def as_graph(self, max_nodes: int) -> Case | None:
        """The imported graph, for lpfuzz to print in its own way."""
        try:
            imported = self.imported
        except (CannotRunError, UndefinedBehaviourError, UserError):
            return None
        if (whole := imported.program) is None or len(whole.nodes) > max_nodes:
            return None
        computed = [value for value in whole.results if value not in whole.inputs]
        if not computed or not (program := assemble(whole.nodes, computed)).op_names:
            return None
        arrays = dict(zip(whole.inputs, imported.inputs_from(self.input_sets[0]), strict=True))
        return Case(self.configuration, program, (tuple(np.array(arrays[value]) for value in program.inputs),))

    def _zeros(self) -> Outputs:
        return tuple(np.zeros(of.sized({"?": 1}), of.element.dtype) for of in self.sample.signature.results)
