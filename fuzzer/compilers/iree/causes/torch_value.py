"""Computes what a function in the torch dialect returns. Each of its ops is one of torch's, so eager torch runs it."""

import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from .....generators.printers.torch_import import has_torch, load_torch
from .....oracles.eager import as_numpy, as_tensor
from .generic_form import Operation
from .stored_value import UnreadableError

# By the numbers of c10::ScalarType.
_DTYPES = {0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32", 7: "float64"}
_DTYPES |= {11: "bool", 15: "bfloat16", 23: "float8_e5m2", 24: "float8_e4m3fn"}
_DTYPES |= {25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz"}
_LITERAL_TYPES = {"f16": 5, "f32": 6, "f64": 7, "bf16": 15, "si64": 4, "si32": 3, "i1": 11}


def returned_values(function: Operation, inputs: Sequence[np.ndarray], flushes: bool) -> list[np.ndarray]:
    if not has_torch():
        raise UnreadableError("torch is not installed")
    load_torch().set_flush_denormal(flushes)
    try:
        values: dict[str, Any] = dict(zip(function.arguments, map(as_tensor, inputs), strict=True))
        *body, end = function.body
        for op in body:
            values[op.result] = result = _result(op, [values[name] for name in op.operands])
            if isinstance(result, tuple):
                values.update((f"{op.result}#{at}", each) for at, each in enumerate(result))
        return [as_numpy(values[name]) for name in end.operands]
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UnreadableError(str(error)) from None
    finally:
        load_torch().set_flush_denormal(False)


def _result(op: Operation, operands: list[Any]) -> Any:
    torch, literal = load_torch(), op.attribute("value") or ""
    match op.name.split("."):
        case ["torch", "constant", kind]:
            return {"none": lambda _: None, "bool": "true".__eq__, "int": int, "float": _number}.get(kind, _text)(
                literal
            )
        case ["torch", "prim", "ListConstruct"]:
            return operands
        case ["torch", "vtensor", "literal"] if found := re.search(
            r"dense<([^\[\">]+)> : tensor<((?:\d+x)*)(\w+)>", op.text
        ):
            shape, dtype = [int(size) for size in found[2].split("x")[:-1]], _DTYPES[_LITERAL_TYPES[found[3]]]
            return torch.full(
                shape, float({"true": 1, "false": 0}.get(found[1], found[1])), dtype=getattr(torch, dtype)
            )
        case ["torch", "aten", name, *overload]:
            function: Any = reduce(getattr, (name, *(overload or ["default"])), torch.ops.aten)
            pairs = zip(function._schema.arguments, operands, strict=True)
            given = {
                each.name: getattr(torch, _DTYPES[value]) if each.name == "dtype" and value is not None else value
                for each, value in pairs
            }
            return function(**given)
        case _:
            raise UnreadableError(op.name)


def _number(literal: str) -> float:
    """MLIR prints the bits where no decimal gives them back."""
    return float(np.uint64(int(literal, 16)).view(np.float64) if literal.startswith("0x") else literal)


def _text(literal: str) -> str:
    return literal.strip('"')
