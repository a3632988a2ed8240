"""IREE's argmax, sort, top-k and scan, where their bodies are the usual ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..formats import I32, to_f64
from ..graph import ops
from ..graph.nodes import Value
from . import elementwise
from .functions import operations_in
from .tensors import Step
from .values import FROM_FLOATS, Held, NotImportableError, Tensor, Unknown, known, shape_of

_DIRECTIONS = {"ogt": "ogt", "oge": "ogt", "olt": "olt", "ole": "olt"}


def _only_op(step: Step, name: str) -> Any:
    """The op that the body applies to its first two arguments, and yields."""
    block = step.op.regions[0].blocks[0]
    *body, end = operations_in(block)
    is_plain = body and body[0].name == name and list(body[0].operands) == list(block.arguments)[:2]
    if not is_plain or not (end.operands[0] == body[0].result or _only_breaks_ties(body, end)):
        raise NotImportableError(f"{step.op.name} with a body of this form")
    elementwise.require_plain(body[0])
    return body[0]


def _only_breaks_ties(body: list[Any], end: Any) -> bool:
    """As torch writes it: the comparison decides, unless its reverse gives the same. Ties may take any order."""
    if [op.name for op in body] != ["arith.cmpf", "arith.cmpf", "arith.xori", "arith.cmpi", "arith.select"]:
        return False
    forward, backward, differ, _, select = body
    return (
        list(backward.operands) == list(forward.operands)[::-1]
        and forward.attributes["predicate"] == backward.attributes["predicate"]
        and set(differ.operands) == {forward.result, backward.result}
        and [*list(select.operands)[:2], end.operands[0]] == [differ.result, forward.result, select.result]
    )


def _direction(step: Step) -> str:
    if (predicate := elementwise.float_predicate(_only_op(step, "arith.cmpf"))) not in _DIRECTIONS:
        raise NotImportableError(f"{step.op.name} by the predicate {predicate}")
    return _DIRECTIONS[predicate]


def _ranked(step: Step, of_values: ops.Op, of_indices: ops.Op, length: int, carried: range) -> list[Held]:
    """`carried` are the operands that move as the first does. With none, the positions follow the values."""
    tracer, axis = step.tracer, step.op.attributes["dimension"].value
    source = tracer.value(step.operand(0))
    result, given = source.type.resized(axis, length), {"axes": (axis,), "predicate": _direction(step)}
    values = tracer.add(of_values, [source], result, **given)
    if len(step.op.results) == 1:
        return [values]
    positions = tracer.settled(tracer.add(of_indices, [source], result.with_element(I32), **given))

    def moved(tensor: Tensor) -> Held:
        if _counts_along(tensor, axis):
            return positions
        if isinstance(positions, Value):
            return Unknown(f"an order that is {FROM_FLOATS}", tracer.place.line)
        indices = list(np.indices(positions.shape, sparse=True))
        return tracer.indexed(tensor, [*indices[:axis], positions, *indices[axis + 1 :]])

    return [values, *([moved(step.operand(position)) for position in carried] or [positions])]


def _counts_along(tensor: Tensor, axis: int) -> bool:
    if isinstance(tensor, Value) or tensor.dtype != np.int64:
        return False
    return bool((np.moveaxis(tensor, axis, -1) == np.arange(tensor.shape[axis])).all())


def _sort(step: Step) -> list[Held]:
    length = shape_of(step.operand(0))[step.op.attributes["dimension"].value]
    return _ranked(step, ops.SORT, ops.ARGSORT, length, range(1, len(step.op.results)))


def _top_k(step: Step) -> list[Held]:
    op, source = step.op, step.tracer.value(step.operand(0))
    first_output = len(op.operands) - len(op.results)
    if op.name.endswith("_v2") and "is_sorted" not in op.attributes:
        raise NotImportableError("a top-k that leaves the order of its results open")
    # The direction comes first, since it turns away a top-k of integers.
    last = (-1 if _direction(step) == "ogt" else 1) * source.format.top
    best, *places = (known(step.operand(position)) for position in range(first_output, len(op.operands)))
    if (to_f64(best) != last).any() or any(indices.any() for indices in places):
        raise NotImportableError("a top-k that starts from earlier results")
    length = shape_of(step.held(op.operands[first_output]))[op.attributes["dimension"].value]
    return _ranked(step, ops.TOP_K, ops.TOP_K_INDICES, length, range(1, first_output))


def _argmax(step: Step) -> list[Held]:
    tracer, axis = step.tracer, step.op.attributes["dimension"].value
    source = tracer.value(step.operand(0))
    if len(step.op.operands) != 3:
        raise NotImportableError("an arg_compare with indices of its own")
    is_least = _direction(step) == "olt"
    start = to_f64(known(step.operand(1))) * (-1 if is_least else 1)
    if (start != -source.format.top).any() or known(step.operand(2)).any():
        raise NotImportableError("an argmax that starts from earlier results")
    extreme = tracer.reduce(ops.REDUCE_MINIMUM if is_least else ops.REDUCE_MAXIMUM, source, axis)
    has_nan = tracer.settled(tracer.compare("uno", extreme, extreme))
    if isinstance(has_nan, Value) or has_nan.any():
        # What a NaN leaves of the value depends on the order of the comparisons.
        extreme = Unknown(f"the value of an arg_compare beside NaNs that are {FROM_FLOATS}", tracer.place.line)
    return [extreme, tracer.argmax(tracer.apply(ops.NEGF, source) if is_least else source, axis)]


def _scan(step: Step) -> list[Held]:
    _only_op(step, "arith.addf")
    if not step.op.attributes["inclusive"].value:
        raise NotImportableError("an exclusive scan")
    source, axis = step.tracer.value(step.operand(0)), step.op.attributes["dimension"].value
    sums = step.tracer.add(ops.CUMSUM, [source], source.type, axes=(axis,))
    return [sums, Unknown("the accumulator of a scan", step.tracer.place.line)]


ORDER_OPS: dict[str, Callable[[Step], list[Held]]] = {
    "iree_linalg_ext.arg_compare": _argmax,
    "iree_linalg_ext.sort": _sort,
    **dict.fromkeys(("iree_linalg_ext.topk", "iree_linalg_ext.topk_v2"), _top_k),
    "iree_linalg_ext.scan": _scan,
}
