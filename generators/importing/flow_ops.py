"""The tensor ops of IREE's `flow` dialect, in which the host moves data between dispatches."""

from collections.abc import Callable

import numpy as np

from .tensors import TENSOR_OPS, Step, inserted
from .values import Held, shape_of


def _reshape(step: Step) -> Held:
    return step.tracer.reshaped(step.operand(0), step.result_shape(iter(step.group(2))))


def _slice(step: Step) -> Held:
    tensor = step.operand(0)
    for axis, (start, size) in enumerate(zip(step.group(2), step.group(3), strict=True)):
        tensor = step.tracer.sliced(tensor, axis, start, size)
    return tensor


def _update(step: Step) -> Held:
    part = step.operand(step.first_of(3))
    region = [(start, size, 1) for start, size in zip(step.group(2), shape_of(part), strict=True)]
    return inserted(step.tracer, step.held(step.op.operands[0]), part, region)


def _store(step: Step) -> Held:
    region = [(index, 1, 1) for index in step.group(3)]
    return inserted(step.tracer, step.held(step.op.operands[1]), step.operand(0), region)


# An encoding changes where the elements lie in memory, and not which they are.
_TRANSPARENT = (
    *(f"flow.tensor.{name}" for name in ("transfer", "clone", "tie_shape", "barrier", "encode")),
    *("iree_encoding.set_encoding", "iree_encoding.unset_encoding"),
)

FLOW_OPS: dict[str, Callable[[Step], Held]] = {
    **dict.fromkeys(_TRANSPARENT, TENSOR_OPS["tensor.cast"]),
    "flow.tensor.empty": TENSOR_OPS["tensor.empty"],
    "flow.tensor.splat": TENSOR_OPS["tensor.splat"],
    "flow.tensor.reshape": _reshape,
    "flow.tensor.slice": _slice,
    "flow.tensor.update": _update,
    "flow.tensor.load": lambda step: step.tracer.indexed(step.operand(0), list(map(np.asarray, step.group(2)))),
    "flow.tensor.store": _store,
}
