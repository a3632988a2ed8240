"""A user's source: what it means to the oracle."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...corpus.cases.case import CannotRunError
from ...generators.graph.nodes import TensorType
from ...generators.graph.program import InputSet, Program
from ...generators.importing.adapters import has_state
from ...generators.importing.addressing import addressing_arguments
from ...generators.importing.functions import UNUSED, Signature, entry_named, signature_of, symbols_of
from ...generators.importing.interpreter import Imported, Surroundings, import_function
from ...generators.importing.tracer import Place, Settling
from ...generators.importing.values import FROM_FLOATS, NotImportableError, UndefinedBehaviourError, Unknown
from ...oracles.certainty import certain_result
from ..compilers.iree.input_conversion import CHANGES_THE_MEANING, lowered
from .source_inputs import generated_inputs, placeholders
from .weights import Weights

# Each integer that is settled costs a run of the oracle over all that it is computed from.
_MAX_SETTLED_LINES = 1000


@dataclass(frozen=True, eq=False)
class Sample:
    """A source, and how to compile and call it."""

    text: str
    function: str | None
    flags: tuple[str, ...] = ()
    inputs: InputSet | None = None
    """None has them generated."""
    seed: int = 0
    graph: Program | None = None
    """Of an exported case, which needs no import."""
    more_inputs: tuple[InputSet, ...] = ()
    """Further sets, with the same integers as `inputs`."""
    weights: Weights = field(default_factory=Weights)
    plain: str | None = None
    """If the text launches a kernel: an ordinary function that computes the same, which the oracle reads."""
    fixed: frozenset[int] = frozenset()
    """The float arguments that are the same in every set."""
    is_model: bool = False
    """Whether it is left to its dispatches, and not judged as a whole."""

    def with_inputs(self, inputs: InputSet) -> "Sample":
        changed = replace(self, inputs=inputs, more_inputs=())
        vars(changed).update({key: each for key, each in vars(self).items() if key == "_lowered"})
        return changed

    @property
    def trusted_dialects(self) -> list[str]:
        """Those that IREE's own conversion has taken out."""
        return [] if self.graph else self._lowered[2]

    @property
    def has_state(self) -> bool:
        return not self.graph and has_state(self._lowered[0])

    @cached_property
    def signature(self) -> Signature:
        if self.graph:
            return Signature(*(tuple(v.type for v in each) for each in (self.graph.inputs, self.graph.results)))
        module = self._lowered[0]
        if self.function is None:
            # It raises if there are several. A failure to compile never comes here, and needs no choice.
            entry_named(module, None)
        if self.function is None or self.function not in symbols_of(module):
            raise CannotRunError("the file has no public function")
        try:
            return signature_of(module, self.function)
        except NotImportableError as error:
            raise CannotRunError(f"{self.function} takes or returns {error}, which lpfuzz cannot pass") from None

    @cached_property
    def addressing(self) -> frozenset[int]:
        """The integer arguments for which not every value is valid."""
        if self.graph:
            return frozenset(range(len(self.graph.inputs)))
        return addressing_arguments(self._lowered[0], self.function or "")

    @cached_property
    def prepared(self) -> tuple[Imported, tuple[InputSet, ...]]:
        """The import, and the input sets that it holds for. Raises CannotRunError and UndefinedBehaviourError."""
        imported, sets = self._prepared_for_any_floats()
        lacks = (result.what for result in imported.results if isinstance(result, Unknown))
        if any(what.endswith(FROM_FLOATS) for what in lacks) and self._lowered[1].count("\n") < _MAX_SETTLED_LINES:
            # Generated floats may give an index that is out of range.
            with suppress(*[UndefinedBehaviourError] * (self.inputs is None)):
                return self._import(sets[0], Settling(certain_result)), sets[:1]
        return imported, sets

    def _prepared_for_any_floats(self) -> tuple[Imported, tuple[InputSet, ...]]:
        if self.inputs is not None:
            return self._import(self.inputs), (self.inputs, *self.more_inputs)
        integers = partial(placeholders, self.signature.arguments, self.addressing, seed=self.seed)
        if self.is_model:
            # One suits a mask, and an index into any table.
            arguments = tuple(
                np.ones_like(own) if at in self.addressing else own for at, own in enumerate(integers(counting=False))
            )
            return (imported := self._import(arguments)), generated_inputs(imported, arguments, self.seed)
        # Counting up suits most indices. Zero suits the rest, also where we cannot see what they index.
        with suppress(UndefinedBehaviourError):
            imported = self._import(arguments := integers(counting=True))
            if not (self.addressing and any(isinstance(result, Unknown) for result in imported.results)):
                return imported, generated_inputs(imported, arguments, self.seed)
        imported = self._import(arguments := integers(counting=False))
        return imported, generated_inputs(imported, arguments, self.seed)

    @cached_property
    def _lowered(self) -> tuple[Any, str, list[str]]:
        return lowered(self.plain or self.text, self.flags)

    def _import(self, arguments: InputSet, settling: Settling | None = None) -> Imported:
        if graph := self.graph:
            places = {node.result: Place(None, node.op.name) for node in graph.nodes}
            return Imported(graph, tuple(range(len(graph.results))), tuple(range(len(graph.inputs))), places)
        count = len(self.signature.results)
        if self.is_model:
            return Imported(None, (Unknown("room for a whole model", None),) * count, (), {})
        if flag := next(filter(CHANGES_THE_MEANING.match, self.flags), None):
            return Imported(None, (Unknown(f"a contract for {flag}", None),) * count, (), {})
        try:
            around = Surroundings(self.weights.parameters, settling)
            return import_function(*self._lowered[:2], self.function or "", arguments, around, self.fixed)
        except NotImportableError as error:
            return Imported(None, (Unknown(str(error), None),) * count, (), {})


def fits(array: np.ndarray, of: TensorType) -> bool:
    if of is UNUSED:
        return True
    if array.dtype != of.element.dtype or array.ndim != of.rank or not array.size:
        return False
    return all(isinstance(dim, str) or dim == size for dim, size in zip(of.shape, array.shape, strict=True))
