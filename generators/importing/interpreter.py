"""Walks a function, with its calls and loops, and makes the program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..formats import FloatFormat, IntType, element_type_of
from ..graph.nodes import Spelling, TensorType, Value
from ..graph.program import InputSet, Program, with_inputs
from . import elementwise
from .bindings import ir, linalg
from .functions import FUNCTIONS, arguments_of, body_of, implementation_of, operations_in, signature_of, symbols_of
from .layouts import LAYOUT_OPS
from .orders import ORDER_OPS
from .reading import Resources, constant_of, line_of, resources_in
from .structured import LoopNest
from .tensors import TENSOR_OPS, Step
from .tracer import Place, Tracer
from .values import (
    DependsOnUnknownError,
    Held,
    NotImportableError,
    Spread,
    UndefinedBehaviourError,
    Unknown,
    known,
    readable,
    shape_of,
)

# A loop that never ends adds no op to the graph if it only counts.
_MAX_STEPS = 1_000_000
_MAX_DEPTH = 100
_EXACT_INTEGERS = 2**53
# They hand on their first operands.
_BARRIERS = (
    "hal.tensor.barrier",
    "util.optimization_barrier",
    "util.assume.int",
    *(f"iree_tensor_ext.compute_barrier.{end}" for end in ("start", "end")),
)


@dataclass(frozen=True, eq=False)
class Imported:
    program: Program | None
    """None if the oracle knows none of the results."""
    results: tuple[int | Unknown, ...]
    """For each result of the function, its position among the program's."""
    sources: tuple[int | np.ndarray, ...]
    """For each input of the program, its position among the function's arguments, or its contents."""
    places: Mapping[Value, Place]

    def inputs_from(self, arguments: InputSet) -> InputSet:
        """The arguments must have the shapes and the integers that it was imported for."""
        return tuple(arguments[each] if isinstance(each, int) else each for each in self.sources)


def import_function(module: Any, text: str, name: str, arguments: InputSet) -> Imported:
    """`text` is what `module` was parsed from. Raises UndefinedBehaviourError."""
    tracer, function = Tracer(), implementation_of(module, name)
    given: list[Held] = []
    for array in arguments:
        element = element_type_of(array)
        is_float = isinstance(element, FloatFormat)
        integers = array.astype(np.int64) if isinstance(element, IntType) else array
        given.append(tracer.input(TensorType(array.shape, element)) if is_float else integers)
    interpreter = _Interpreter(tracer, symbols_of(module), resources_in(text))
    values: list[Value] = []
    results: list[int | Unknown] = []
    for held, of in zip(interpreter.call(function, given), signature_of(module, name).results, strict=True):
        outcome = interpreter.attempt(function, lambda: _as_result(tracer, held, of))  # noqa: B023
        results.append(outcome if isinstance(outcome, Unknown) else len(values))
        values += [outcome] if isinstance(outcome, Value) else []
    positions = {each: at for at, each in enumerate(given) if isinstance(each, Value)}
    sources = tuple(positions[each] if each in positions else tracer.arrays[each] for each in tracer.inputs)
    program = with_inputs(tracer.inputs, tracer.nodes, values) if values else None
    return Imported(program, tuple(results), sources, tracer.places)


def _as_result(tracer: Tracer, held: Held, of: TensorType) -> Value:
    tensor = readable(held)
    if isinstance(tensor, np.ndarray) and tensor.dtype == np.int64 and np.abs(tensor).max() >= _EXACT_INTEGERS:
        raise NotImportableError("an integer this large")
    return tracer.value(tensor, of.element)


class _Interpreter:
    def __init__(self, tracer: Tracer, symbols: Mapping[str, Any], resources: Resources) -> None:
        self._tracer, self._symbols, self._resources = tracer, symbols, resources
        self._values: dict[Any, Held] = {}
        self._globals: dict[str, Held] = {}
        self._steps = self._depth = 0

    def call(self, function: Any, arguments: Sequence[Held]) -> list[Held]:
        if len(function.regions[0].blocks) != 1 or self._depth > _MAX_DEPTH:
            unknown = Unknown("a function that is external, recursive or has branches", line_of(function))
            return [unknown] * len(function.attributes["function_type"].value.results)
        outer, self._depth = self._values, self._depth + 1
        self._values = dict(zip(arguments_of(function), arguments, strict=True))
        try:
            return self._run(body_of(function))
        finally:
            self._values, self._depth = outer, self._depth - 1

    def attempt(self, op: Any, work: Callable[[], Any]) -> Any:
        """What the oracle lacks spoils only the values that depend on it."""
        self._tracer.place, self._tracer.spelling = Place(line_of(op), op.name), Spelling.PLAIN
        try:
            return work()
        except DependsOnUnknownError as error:
            return error.unknown
        except NotImportableError as error:
            return Unknown(str(error), self._tracer.place.line)
        except UndefinedBehaviourError as error:
            if len(error.args) == 1:
                error.args = (error.args[0], self._tracer.place.line)
            raise

    def _held(self, value: Any) -> Held:
        return self._values[value] if value in self._values else Unknown(f"the type {value.type}", None)

    def _run(self, block: Any, arguments: Sequence[Held] = ()) -> list[Held]:
        """Returns what its last op is given."""
        self._values.update(zip(block.arguments, arguments, strict=False))
        *body, end = operations_in(block)
        self._steps += len(body) + 1
        if self._steps > _MAX_STEPS:
            raise NotImportableError(f"time for more than {_MAX_STEPS:,} steps")
        for op in body:
            results = self.attempt(op, lambda: self._results_of(op))  # noqa: B023
            if isinstance(results, Unknown):
                if op.regions or op.name.endswith(".call"):
                    # It may have stored to any of them.
                    mutable = (name for name, each in self._symbols.items() if "is_mutable" in each.attributes)
                    self._globals.update(dict.fromkeys(mutable, results))
                results = [results] * len(op.results)
            self._values.update(zip(op.results, results, strict=True))
        return list(map(self._held, end.operands))

    def _results_of(self, op: Any) -> Sequence[Held]:
        name, tracer = op.name, self._tracer
        if read := TENSOR_OPS.get(name) or LAYOUT_OPS.get(name):
            return [read(Step(tracer, op, self._held))]
        if name in ORDER_OPS:
            return ORDER_OPS[name](Step(tracer, op, self._held))
        if elementwise.is_elementwise(op):
            return self._elementwise(op)
        if name.startswith("linalg.") and op.results and (maps := linalg.get_indexing_maps(op)):
            nest = LoopNest(tracer, op, [each.value for each in maps], self._held)
            return [self.attempt(op, lambda: nest.result(each)) for each in range(len(op.results))]  # noqa: B023
        operands = list(map(self._held, op.operands))
        match name:
            case "arith.constant" | "util.unfoldable_constant":
                return [constant_of(op.attributes["value"], self._resources)]
            case _ if name in _BARRIERS:
                return operands[: len(op.results)]
            case "func.call" | "util.call" if callee := self._symbols.get(op.attributes["callee"].value):
                given = [
                    held for held, each in zip(operands, op.operands, strict=True) if str(each.type) != "!hal.fence"
                ]
                return self.call(callee, given) if callee.name in FUNCTIONS else self._lacks(op)
            case "util.global.load":
                return [self._global(op.attributes["global"].value)]
            case "util.global.store":
                self._globals[op.attributes["global"].value] = operands[0]
                return []
            case "cf.assert" if isinstance(operands[0], np.ndarray) and not operands[0]:
                raise UndefinedBehaviourError(f"an assertion fails: {op.attributes['msg'].value}")
            case "flow.dispatch.region":
                return self._run(op.regions[0].blocks[0])
            case "scf.for" | "scf.while" | "scf.if":
                return self._control_flow(op, operands)
            case _:
                return self._lacks(op)

    def _lacks(self, op: Any) -> Sequence[Held]:
        if op.results or op.regions:
            raise NotImportableError(op.name)
        return []

    def _elementwise(self, op: Any) -> Sequence[Held]:
        if any(isinstance(each.type, ir.VectorType) for each in op.results):
            raise NotImportableError("vectors")
        tensors = [readable(self._held(each)) for each in op.operands]
        shapes = {shape_of(each) for each in tensors} - {()}
        if len(shapes) > 1:
            raise UndefinedBehaviourError(f"the operands of {op.name} have the shapes {sorted(map(list, shapes))}")
        # A select may have one condition for all elements.
        shape = next(iter(shapes), ())
        spreads = (Spread(each, tuple(range(len(shape_of(each))))) for each in tensors)
        operands = [self._tracer.spread_over(each, range(len(shape)), shape) for each in spreads]
        return elementwise.apply(self._tracer, op, operands)

    def _global(self, name: str) -> Held:
        if name not in self._globals:
            attributes = self._symbols[name].attributes
            is_initialised = any(each.name == "util.initializer" for each in operations_in(self._symbols[name].block))
            if "initial_value" not in attributes or is_initialised:
                raise NotImportableError(f"the value of the global {name}")
            self._globals[name] = constant_of(attributes["initial_value"], self._resources)
        return self._globals[name]

    def _control_flow(self, op: Any, operands: list[Held]) -> list[Held]:
        first, *other = (next(iter(region.blocks), None) for region in op.regions)
        if op.name == "scf.if":
            taken = first if known(operands[0]) else other[0]
            return self._run(taken) if taken else []
        if op.name == "scf.for":
            start, stop, step = (int(known(each)) for each in operands[:3])
            if step < 1:
                raise UndefinedBehaviourError(f"a loop has the step {step}")
            state = operands[3:]
            for counter in range(start, stop, step):
                state = self._run(first, [np.asarray(counter), *state])
            return state
        goes_on, *state = self._run(first, operands)
        while known(goes_on):
            goes_on, *state = self._run(first, self._run(other[0], state))
        return state
