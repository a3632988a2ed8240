"""Walks a function, with its calls and loops, and makes the program."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..formats import FloatFormat, element_type_of
from ..graph.nodes import Spelling, TensorType, Value
from ..graph.program import InputSet, Program, with_inputs
from . import elementwise
from .bindings import ir, linalg
from .flow_ops import FLOW_OPS
from .functions import (
    FUNCTIONS,
    arguments_of,
    body_of,
    implementation_of,
    nested_in,
    operations_in,
    signature_of,
    symbols_of,
)
from .layouts import BITCASTS, LAYOUT_OPS
from .orders import ORDER_OPS
from .reading import Parameters, Resources, constant_of, held_by, integers, is_complex, line_of, resources_in
from .structured import LoopNest
from .tensors import TENSOR_OPS, Step, zeros_of
from .tracer import Place, Settling, Tracer, as_known
from .values import (
    Complex,
    DependsOnUnknownError,
    Held,
    NotImportableError,
    Spread,
    UndefinedBehaviourError,
    Unknown,
    known,
    part_of,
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
_CONSTANTS = ("arith.constant", "util.unfoldable_constant", "flow.tensor.constant", "flow.tensor.dynamic_constant")
_ON_TENSORS = TENSOR_OPS | LAYOUT_OPS | FLOW_OPS


@dataclass(frozen=True, eq=False)
class Surroundings:
    """What an import may ask for, beyond the module."""

    parameters: Parameters = field(default_factory=dict)
    settling: Settling | None = None
    dispatch: Callable[[Any, list[Held]], Sequence[Held]] | None = None
    """The results of a `flow.dispatch`, from its operands."""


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


def import_function(
    module: Any,
    text: str,
    name: str,
    arguments: InputSet,
    around: Surroundings | None = None,
    fixed: Collection[int] = (),
) -> Imported:
    """`text` is what `module` was parsed from. Raises UndefinedBehaviourError.

    The `fixed` float arguments are known as the integers are, so only the parts of them that are read cost memory.
    """
    around = around or Surroundings()
    tracer, function = Tracer(around.settling), implementation_of(module, name)
    given: list[Held] = []
    for position, array in enumerate(arguments):
        if isinstance(element := element_type_of(array), FloatFormat) and position not in fixed:
            given.append(value := tracer.input(TensorType(array.shape, element)))
            tracer.arguments[value] = array
        else:
            given.append(as_known(array))
    interpreter = _Interpreter(tracer, symbols_of(module), resources_in(text), around)
    interpreter.initialise(module)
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


def run_function(module: Any, text: str, name: str, arguments: InputSet, around: Surroundings) -> list[Held]:
    """With every argument known, as the host runs it."""
    interpreter = _Interpreter(Tracer(around.settling), symbols_of(module), resources_in(text), around)
    interpreter.initialise(module)
    return interpreter.call(implementation_of(module, name), list(map(as_known, arguments)))


def _as_result(tracer: Tracer, held: Held, of: TensorType) -> Value:
    tensor = readable(held)
    if isinstance(tensor, np.ndarray) and tensor.dtype == np.int64 and np.abs(tensor).max() >= _EXACT_INTEGERS:
        raise NotImportableError("an integer this large")
    return tracer.value(tensor, of.element)


class _Interpreter:
    def __init__(self, tracer: Tracer, symbols: Mapping[str, Any], resources: Resources, around: Surroundings) -> None:
        self._tracer, self._symbols, self._resources, self._around = tracer, symbols, resources, around
        self._values: dict[Any, Held] = {}
        self._globals: dict[str, Held] = {}
        self._steps = self._depth = 0

    def initialise(self, module: Any) -> None:
        for op in operations_in(module.body):
            if op.name == "util.initializer":
                self.call(op, [])

    def call(self, function: Any, arguments: Sequence[Held]) -> list[Held]:
        count = len(function.attributes["function_type"].value.results)
        if not body_of(function) or self._depth > _MAX_DEPTH:
            return [Unknown("a function that is external or recursive", line_of(function))] * count
        outer, self._depth = self._values, self._depth + 1
        self._values = dict(zip(arguments_of(function), arguments, strict=True))
        try:
            results = self.attempt(function, lambda: self._run(body_of(function)))
        finally:
            self._values, self._depth = outer, self._depth - 1
        if isinstance(results, Unknown):
            self._forget_globals(results)
            return [results] * count
        return results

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
        """Follows its branches, and returns what the last op is given."""
        while (end := self._run_block(block, arguments)).name in ("cf.br", "cf.cond_br"):
            arguments, taken = list(map(self._held, end.operands)), 0
            if end.name == "cf.cond_br":
                taken, split = int(not known(arguments[0])), 1 + integers(end.attributes["operandSegmentSizes"])[1]
                arguments = arguments[split:] if taken else arguments[1:split]
            block = end.successors[taken]
        if len(end.successors):
            raise NotImportableError(end.name)
        return list(map(self._held, end.operands))

    def _run_block(self, block: Any, arguments: Sequence[Held]) -> Any:
        """All but its last op, which it returns."""
        self._values.update(zip(block.arguments, arguments, strict=False))
        *body, end = operations_in(block)
        self._steps += len(body) + 1
        if self._steps > _MAX_STEPS:
            raise NotImportableError(f"time for more than {_MAX_STEPS:,} steps")
        for op in body:
            results = self.attempt(op, lambda: self._results_of(op))  # noqa: B023
            if isinstance(results, Unknown):
                if any(inner.name.endswith((".call", ".global.store")) for inner in nested_in(op)):
                    self._forget_globals(results)
                results = [results] * len(op.results)
            self._values.update(zip(op.results, results, strict=True))
        return end

    def _forget_globals(self, unknown: Unknown) -> None:
        """What was not followed may have stored to any that is mutable, or has no value yet."""
        for name, op in self._symbols.items():
            if "is_mutable" in op.attributes or ("initial_value" not in op.attributes and name not in self._globals):
                self._globals[name] = unknown

    def _results_of(self, op: Any) -> Sequence[Held]:
        name, tracer = op.name, self._tracer
        if name not in BITCASTS and (name in _ON_TENSORS or name == "arith.select") and is_complex(op.result.type):
            return [Complex(*(self._part_by(op, part) for part in range(2)))]
        if name in _ON_TENSORS:
            return [_ON_TENSORS[name](Step(tracer, op, self._held))]
        if name in ORDER_OPS:
            return ORDER_OPS[name](Step(tracer, op, self._held))
        if elementwise.is_elementwise(op):
            return self._elementwise(op, self._held)
        if name.startswith("linalg.") and op.results and (maps := linalg.get_indexing_maps(op)):
            nest = LoopNest(tracer, op, [each.value for each in maps], self._held)
            return [self.attempt(op, lambda: nest.result(each)) for each in range(len(op.results))]  # noqa: B023
        operands = list(map(self._held, op.operands))
        match name:
            case _ if name in _CONSTANTS:
                return [held_by(op.attributes["value"], self._resources, self._around.parameters)]
            case "complex.constant":
                return [Complex(*(constant_of(part, {}) for part in op.attributes["value"]))]
            case "complex.create":
                return [Complex(*operands)]
            case _ if name in elementwise.COMPLEX_PARTS:
                return [part_of(operands[0], elementwise.COMPLEX_PARTS.index(name))]
            case "flow.dispatch" if self._around.dispatch:
                return self._around.dispatch(op, operands)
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

    def _part_by(self, op: Any, part: int) -> Held:
        """An op that only moves complex numbers moves each of their parts alike."""

        def held(value: Any) -> Held:
            return part_of(self._held(value), part)

        return (
            _ON_TENSORS[op.name](Step(self._tracer, op, held))
            if op.name in _ON_TENSORS
            else self._elementwise(op, held)[0]
        )

    def _elementwise(self, op: Any, held: Callable[[Any], Held]) -> Sequence[Held]:
        if any(isinstance(each.type, ir.VectorType) for each in op.results):
            raise NotImportableError("vectors")
        tensors = [readable(held(each)) for each in op.operands]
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
            if "initial_value" in attributes:
                self._globals[name] = held_by(attributes["initial_value"], self._resources, self._around.parameters)
            elif isinstance(of := attributes["type"].value, ir.IndexType | ir.IntegerType | ir.FloatType):
                self._globals[name] = zeros_of(of, ())
            else:
                raise NotImportableError(f"the value of the global {name}")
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
