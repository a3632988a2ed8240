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
from .values import Held, NotImportableError, Unknown, known, shape_of

_DIRECTIONS = {"ogt": "ogt", "oge": "ogt", "olt": "olt", "ole": "olt"}


def _only_op(step: Step, name: str) -> Any:
    """The op that the body applies to its first two arguments, and yields."""
    block = step.op.regions[0].blocks[0]
    *body, end = operations_in(block)
    is_plain = len(body) == 1 and body[0].name == name and list(body[0].operands) == list(block.arguments)[:2]
    if not is_plain or end.operands[0] != body[0].result:
        raise NotImportableError(f"{step.op.name} with a body of this form")
    elementwise.require_plain(body[0])
    return body[0]


def _direction(step: Step) -> str:
    if (predicate := elementwise.float_predicate(_only_op(step, "arith.cmpf"))) not in _DIRECTIONS:
        raise NotImportableError(f"{step.op.name} by the predicate {predicate}")
    return _DIRECTIONS[predicate]


def _ranked(step: Step, of_values: ops.Op, of_indices: ops.Op, source: Value, length: int) -> list[Held]:
    axis = step.op.attributes["dimension"].value
    result, given = source.type.resized(axis, length), {"axes": (axis,), "predicate": _direction(step)}
    kinds = ((of_values, result), (of_indices, result.with_element(I32)))[: len(step.op.results)]
    return [step.tracer.add(op, [source], of, **given) for op, of in kinds]


def _counts_along(step: Step, position: int) -> bool:
    numbers, axis = known(step.operand(position)), step.op.attributes["dimension"].value
    return numbers.dtype == np.int64 and bool((np.moveaxis(numbers, axis, -1) == np.arange(numbers.shape[axis])).all())


def _sort(step: Step) -> list[Held]:
    source = step.tracer.value(step.operand(0))
    if len(step.op.results) > 2 or (len(step.op.results) == 2 and not _counts_along(step, 1)):
        raise NotImportableError("a sort that carries other things than positions")
    return _ranked(step, ops.SORT, ops.ARGSORT, source, int(source.shape[step.op.attributes["dimension"].value]))


def _top_k(step: Step) -> list[Held]:
    op, source = step.op, step.tracer.value(step.operand(0))
    first_output = len(op.operands) - len(op.results)
    if first_output > 1 and not _counts_along(step, 1):
        raise NotImportableError("a top-k with indices of its own")
    if op.name.endswith("_v2") and "is_sorted" not in op.attributes:
        raise NotImportableError("a top-k that leaves the order of its results open")
    # The direction comes first, since it turns away a top-k of integers.
    last = (-1 if _direction(step) == "ogt" else 1) * source.format.top
    best, *places = (known(step.operand(position)) for position in range(first_output, len(op.operands)))
    if (to_f64(best) != last).any() or any(indices.any() for indices in places):
        raise NotImportableError("a top-k that starts from earlier results")
    length = shape_of(step.held(op.operands[first_output]))[op.attributes["dimension"].value]
    return _ranked(step, ops.TOP_K, ops.TOP_K_INDICES, source, length)


def _argmax(step: Step) -> list[Held]:
    source, axis = step.tracer.value(step.operand(0)), step.op.attributes["dimension"].value
    if len(step.op.operands) != 3 or _direction(step) != "ogt":
        raise NotImportableError("an arg_compare that is no plain argmax")
    if (to_f64(known(step.operand(1))) != -source.format.top).any() or known(step.operand(2)).any():
        raise NotImportableError("an argmax that starts from earlier results")
    place = step.tracer.add(ops.ARGMAX, [source], source.type.resized(axis).with_element(I32), axes=(axis,))
    return [Unknown("the value of an arg_compare", step.tracer.place.line), place]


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
