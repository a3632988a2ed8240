"""The programs of a sweep: each elementwise op alone, in each type, written in each way."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..formats import BOOL, F8E8M0FNU, I32, INTEGERS, ElementType, FloatFormat, IntType, to_f64
from ..graph import ops
from ..graph.nodes import Attributes, Node, Shape, Spelling, TensorType, Value
from ..graph.ops import Form, Group, Op
from ..graph.program import InputSet, Program
from ..graph.sketch import bits_of
from ..graph.typing_rules import type_error
from . import weights
from .inputs import InputKind, values_of_kind
from .space import ProgramSpace

# Inputs with up to this many bits between them get every combination.
_EXHAUSTIVE_BITS = 16
# In each of the four input sets of any other op.
_SAMPLED_ELEMENTS = 1 << 14
_ROW = 64
# An odd number of rows, and a dynamic size that is no whole number of rows, give every loop a tail.
_SPARE_ROWS, _SPARE_ELEMENTS = 1, 2
_GROUPS = {
    **dict.fromkeys(weights.MATH, Group.MATH),
    **dict.fromkeys(weights.ARITHMETIC, Group.ARITHMETIC),
    **dict.fromkeys((ops.EXTF, ops.TRUNCF, ops.SCALING_EXTF, ops.SCALING_TRUNCF), Group.CAST),
    ops.TRUNCF_TOWARD_ZERO: Group.CAST,
    **dict.fromkeys((ops.CMPF, ops.SELECT), Group.COMPARE),
}
SWEPT_GROUPS = tuple(group for group in Group if group in _GROUPS.values())
# A cast and one arithmetic op are enough to show whether a type can be a weight.
_WITH_WEIGHTS = (ops.EXTF, ops.ADDF)
# A cast of a single element takes other paths than one of a vector. Each input set then holds one value.
_WITH_SCALARS = (ops.EXTF, ops.TRUNCF, ops.BITCAST)
_SCALAR_SETS = 16


@dataclass(frozen=True)
class SweptProgram:
    op: Op
    types: tuple[ElementType, ...]
    """One, or for a cast the types from and to."""
    way: str
    """How it is written, such as `generic`, or `torch olt`."""
    program: Program


@cache
def swept_programs(space: ProgramSpace) -> tuple[SweptProgram, ...]:
    """By type, since the ops of a type tend to fail together, and would break the packs of the others."""
    wanted = (op for op in ops.OPS.values() if _GROUPS.get(op) in space.groups and space.has(op))
    written = (way for op in wanted for node in _typings(op, space) for way in _ways(node, space))
    sayable = (swept for swept in written if _can_say(swept.program, space))
    return tuple(sorted(sayable, key=_narrowest_float, reverse=True))


def _narrowest_float(swept: SweptProgram) -> tuple[int, str]:
    return min((element.width, element.name) for element in swept.types if isinstance(element, FloatFormat))


def _can_say(program: Program, space: ProgramSpace) -> bool:
    return all(map(space.can_say, program.nodes)) and space.language.can_print(program)


def _typings(op: Op, space: ProgramSpace) -> Iterator[Node]:
    """A node for each way to type the op. A cast may have f32 or an integer at its other end."""
    candidates: list[tuple[tuple[ElementType, ...], ElementType]]
    if op.form in (Form.CAST, Form.SCALED_CAST):
        ends = dict.fromkeys((*space.formats, *space.cast_formats, *INTEGERS))
        scale = [F8E8M0FNU] * (op.form is Form.SCALED_CAST)
        pairs = (pair for pair in itertools.permutations(ends, 2) if not {*pair}.isdisjoint(space.formats))
        candidates = [((source, *scale), result) for source, result in pairs if {*scale} <= {*space.formats}]
    else:
        candidates = [_signature(op, own) for own in space.formats]
    for operands, result in candidates:
        *given, made = (Value(at, TensorType((_ROW,), element)) for at, element in enumerate((*operands, result)))
        for predicate in ops.PREDICATES if op is ops.CMPF else (None,):
            if type_error(node := Node(op, tuple(given), made, Attributes(predicate=predicate))) is None:
                yield node


def _signature(op: Op, own: FloatFormat) -> tuple[tuple[ElementType, ...], ElementType]:
    operands = {Form.SELECT: (BOOL, own, own), Form.POWER: (own, I32)}.get(op.form, (own,) * op.arity)
    return operands, BOOL if op.form in (Form.COMPARE, Form.CLASSIFY) else own


def _ways(node: Node, space: ProgramSpace) -> Iterator[SweptProgram]:
    """The two spellings of linalg also differ in whether their size is static, which saves half of the programs."""
    own = next(value.element for value in node.operands if value.element is not BOOL)
    types = (own, node.result.element) if node.op.form in (Form.CAST, Form.SCALED_CAST) else (own,)

    def way(name: str, *nodes: Node) -> SweptProgram:
        made = {part.result for part in nodes}
        inputs = tuple(dict.fromkeys(value for value in nodes[-1].operands if value not in made))
        label = f"{name} {node.attributes.predicate or ''}".strip()
        return SweptProgram(node.op, types, label, Program(inputs, nodes, (nodes[-1].result,)))

    static = _shaped(node, (_elements(node.operands) // _ROW + _SPARE_ROWS, _ROW))
    if node.op in _WITH_SCALARS:
        yield way("torch, rank 0" if space.is_torch else "rank 0", _shaped(node, ()))
    if space.is_torch:
        yield way("torch", static)
        if node.op is ops.CMPF:
            yield way("torch, with itself,", replace(static, operands=static.operands[:1] * 2))
        return
    yield way("generic", replace(static, spelling=Spelling.GENERIC))
    yield way("plain, dynamic", _shaped(node, ("n0",)))
    if node.op in _WITH_WEIGHTS and own in space.compute_formats:
        cycle = tuple(bits_of(number, own) for number in weights.WEIGHT_VALUES)
        for name, user in (("resource", node), ("resource, rank 0", _shaped(node, ()))):
            weight = user.operands[-1]
            attributes = Attributes(cycle=cycle if weight.type.rank else cycle[:1])
            yield way(name, Node(ops.CONSTANT, (), weight, attributes, Spelling.GENERIC), user)


def _shaped(node: Node, shape: Shape) -> Node:
    *operands, result = (replace(v, type=replace(v.type, shape=shape)) for v in (*node.operands, node.result))
    return replace(node, operands=tuple(operands), result=result)


def _bits(inputs: tuple[Value, ...]) -> int:
    return sum(value.element.width for value in inputs if value.element is not BOOL)


def _elements(inputs: tuple[Value, ...]) -> int:
    return max(1 << _bits(inputs), 4 * _ROW) if _bits(inputs) <= _EXHAUSTIVE_BITS else _SAMPLED_ELEMENTS


def swept_inputs(program: Program) -> tuple[InputSet, ...]:
    """Every combination of bit patterns where that fits, or else a set of each kind. They do not depend on a seed."""
    node, random, positions = program.nodes[-1], np.random.default_rng(0), range(len(program.inputs))
    shape = node.result.type.sized({"n0": _elements(program.inputs) + _SPARE_ELEMENTS})
    if not shape and program.inputs:
        columns = [values_of_kind(program, at, InputKind.BOUNDARIES, _SCALAR_SETS, random) for at in positions]
        return tuple(tuple(each[row : row + 1].reshape(()) for each in columns) for row in range(_SCALAR_SETS))
    kinds = [InputKind.PATTERNS] if _bits(program.inputs) <= _EXHAUSTIVE_BITS else InputKind
    return tuple(
        _defined(node, [values_of_kind(program, at, kind, math.prod(shape), random).reshape(shape) for at in positions])
        for kind in kinds
    )


def _defined(node: Node, arrays: list[np.ndarray]) -> InputSet:
    """With plain values in place of those for which the op is undefined."""
    own, target = node.operands[0].element, node.result.element
    if node.op in (ops.FPTOSI, ops.FPTOUI) and isinstance(target, IntType):
        (low, high), numbers = target.bounds(node.op is ops.FPTOSI), to_f64(arrays[0])
        return (own.cast(np.where((numbers >= low) & (numbers <= high), numbers, 0)),)
    if node.op is ops.CLAMPF:
        bounds = np.sort(np.nan_to_num(to_f64(np.stack(arrays[1:])), posinf=np.inf, neginf=-np.inf), axis=0)
        # Adding zero makes -0 into +0, since the two have no order.
        return arrays[0], *(own.cast(bound + 0.0) for bound in bounds)
    return tuple(arrays)
