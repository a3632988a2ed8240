"""Which integer arguments of a function may be an index, a count, a divisor or a shift. The others are plain data."""

import re
from collections.abc import Mapping
from typing import Any

from ..formats import FloatFormat
from .bindings import ir
from .functions import arguments_of, body_of, implementation_of, signature_of, symbols_of

# These compute on every operand, whatever its value.
_COMPUTING = re.compile(
    r"arith\.(?!index_cast|(ceil|floor)?div[su]i|rem[su]i|sh[lr])|math\.|linalg\.|hal\.tensor\.|(func|util)\.return"
    r"|tensor\.(?!gather|scatter)|iree_linalg_ext\.(sort|topk|scan|yield)|util\.optimization_barrier"
    r"|(flow\.tensor|iree_tensor_ext)\.bitcast|(func|util)\.call"
)
# These do so on their first operand.
_DIVIDING = re.compile(r"arith\.((ceil|floor)?div[su]i|rem[su]i|sh[lr])")
_FLOAT = re.compile(r"\b(\d+x|\?x)*(b?f16|f32|f64|f\dE\w+)\b")


def addressing_arguments(module: Any, name: str) -> frozenset[int]:
    arguments = arguments_of(implementation_of(module, name))
    types = signature_of(module, name).arguments
    integers = (at for at, of in enumerate(types) if not isinstance(of.element, FloatFormat))
    return frozenset(at for at in integers if not _is_plain_data(arguments[at], symbols_of(module)))


def _is_plain_data(argument: Any, symbols: Mapping[str, Any]) -> bool:
    """It follows the integers that are made from it. An op that is not known to be harmless may use one in any way."""
    reached, waiting = {argument}, [argument]
    while waiting:
        for use in waiting.pop().uses:
            op = use.owner.operation
            if not (_COMPUTING.match(op.name) or (_DIVIDING.match(op.name) and use.operand_number == 0)):
                return False
            inner = [value for region in op.regions for block in region.blocks for value in block.arguments]
            if op.name.endswith(".call") and (body := body_of(symbols[op.attributes["callee"].value])):
                inner.append(body.arguments[use.operand_number])
            yielded = op.parent.results if op.name.endswith(".yield") else ()
            for value in {*op.results, *inner, *yielded} - reached:
                if not (_FLOAT.search(str(value.type)) or isinstance(value.type, ir.IndexType)):
                    reached.add(value)
                    waiting.append(value)
    return True
