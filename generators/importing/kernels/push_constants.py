"""Values for the push constants of a dumped kernel. They hold its dynamic sizes and its offsets into buffers."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .. import elementwise
from ..functions import ops_within
from ..reading import constant_of, element_of, wrapped
from ..tracer import Tracer
from ..values import NotImportableError, known

LOAD, SUBSPAN = "hal.interface.constant.load", "hal.interface.binding.subspan"
# Between the offsets that nothing fixes. It is more than a kernel of the assumed sizes is likely to touch.
_OFFSET_STEP = 1 << 22


def push_constants(kernel: Any, size: int) -> dict[int, int]:
    """By ordinal. They meet what the kernel assumes of its first caller. `size` is for those that are left open."""
    ops, chosen = ops_within(kernel), dict[int, int]()
    offsets = {load for op in ops if op.name == SUBSPAN and (at := offset_of(op)) for load in _loads_behind(at)}
    assumed = [
        (value, str(op.attributes["assumptions"][at][0]))
        for op in ops
        if op.name == "util.assume.int"
        for at, value in enumerate(op.operands)
    ]
    casts = [(op.operands[0], "") for op in ops if op.name.startswith("arith.index_cast")]
    for value, assumption in (*assumed, *casts):
        # The low half of a wide number comes first.
        if (loads := sorted(set(_loads_behind(value)))) and chosen.keys().isdisjoint(loads):
            number = _meeting(assumption, _OFFSET_STEP * (1 + len(chosen)) if offsets.issuperset(loads) else size)
            chosen |= {ordinal: number >> 32 * half & 0xFFFFFFFF for half, ordinal in enumerate(loads)}
    for op in (op for op in ops if op.name == LOAD):
        chosen.setdefault(op.attributes["ordinal"].value, _as_data(op.result))
    return chosen


def offset_of(subspan: Any) -> Any:
    """None if it has none."""
    return subspan.operands[0] if subspan.attributes["operandSegmentSizes"][0] else None


def _loads_behind(value: Any) -> Iterator[int]:
    op = value.owner.operation
    if op.name == LOAD:
        yield op.attributes["ordinal"].value
    for operand in [op.operands[value.result_number]] if op.name == "util.assume.int" else op.operands:
        yield from _loads_behind(operand)


def _meeting(assumption: str, wanted: int) -> int:
    bounds = {name: int(number) for name, number in re.findall(r"(umin|umax|udiv) = (\d+)", assumption)}
    step = bounds.get("udiv", 1) or 1
    return min(-(-max(wanted, bounds.get("umin", 0)) // step) * step, bounds.get("umax", wanted << 32) // step * step)


def _as_data(value: Any) -> int:
    """A float comes as its bits, and gets those of 1. An integer gets 0, which suits an index."""
    for user in (use.owner.operation for use in value.uses):
        if user.name == "arith.bitcast":
            element = element_of(user.result.type)
            return int(element.to_bits(element.cast(1.0)))
        if user.name == "arith.trunci":
            return _as_data(user.result)
    return 0


def number_of(value: Any, constants: Mapping[int, int]) -> np.ndarray:
    op = value.owner.operation
    if op.name == LOAD:
        return wrapped(constants[op.attributes["ordinal"].value], 32)
    if op.name == "arith.constant":
        return constant_of(op.attributes["value"], {})
    if op.name == "util.assume.int" or op.name.endswith("workload.ordinal"):
        return number_of(op.operands[value.result_number], constants)
    if not elementwise.is_elementwise(op):
        raise NotImportableError(f"a size that comes from {op.name}")
    return known(elementwise.apply(Tracer(), op, [number_of(each, constants) for each in op.operands])[0])
