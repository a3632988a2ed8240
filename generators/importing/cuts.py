"""Cuts an op that does not compile out of a module, so that the rest can be judged."""

import re
from dataclasses import dataclass
from typing import Any

from .bindings import ir
from .functions import FUNCTIONS, ops_within, parse
from .reading import line_of

SCOPE = "lpfuzz"
_TORCH_TENSOR = re.compile(r"!torch\.vtensor<\[([\d,]*)\],(?:[su](?=i))?(.+)>")


@dataclass(frozen=True)
class Cut:
    text: str
    """Each op has its first line as its location."""
    op: str


def key_of(line: int, result: int) -> str:
    return f"{line}.{result}"


def cut_at(text: str, line: int) -> Cut | None:
    """Each result of the op there becomes a parameter. None unless they are all tensors of static shape."""
    module = parse(text)
    ops = (op for op in ops_within(module.operation) if op.parent.name in FUNCTIONS and line_of(op) == line)
    op = next((op for op in ops if any(True for result in op.results for _ in result.uses) and not _is_cut(op)), None)
    if op is None or not all(types := [_builtin(result.type) for result in op.results]):
        return None
    with module.context, op.location, ir.InsertionPoint(op):
        for number, (result, of) in enumerate(zip(op.results, types, strict=True)):
            key = key_of(line, number)
            # What is computed from a constant would move out of its dispatch.
            held = f'util.global private mutable @"{key}" = #flow.parameter.named<"{SCOPE}"::"{key}"> : {of}'
            ir.InsertionPoint.at_block_begin(module.body).insert(ir.Operation.parse(held))
            attributes = {"global": ir.FlatSymbolRefAttr.get(key)}
            loaded = ir.Operation.create("util.global.load", [ir.Type.parse(of)], attributes=attributes).result
            if loaded.type != result.type:
                loaded = ir.Operation.create("torch_c.from_builtin_tensor", [result.type], [loaded]).result
            result.replace_all_uses_with(loaded)
    name = str(op.attributes["name"].value if op.name == "torch.operator" else op.name)
    op.erase()
    return Cut(str(module.operation.get_asm(enable_debug_info=True)).replace('loc("-":', 'loc("repro.mlir":'), name)


def _is_cut(op: Any) -> bool:
    return op.name in ("util.global.load", "torch_c.from_builtin_tensor")


def _builtin(of: Any) -> str:
    if match := _TORCH_TENSOR.fullmatch(str(of)):
        return f"tensor<{''.join(f'{size}x' for size in match[1].split(',') if size)}{match[2]}>"
    return str(of) if isinstance(of, ir.RankedTensorType) and of.has_static_shape else ""
