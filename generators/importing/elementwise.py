"""The ops of `arith`, `math` and `affine`, on operands that have one shape."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..formats import BOOL, I32, INTEGERS, ElementType, FloatFormat
from ..graph import ops
from ..graph.nodes import Value
from ..graph.ops import OPS, Op
from .bindings import arith
from .reading import element_name, element_of, evaluate_affine, integer_width, wrapped
from .tracer import Tracer, require_size
from .values import FROM_FLOATS, NotImportableError, Tensor, UndefinedBehaviourError, known, shape_of

FLOAT_OPS: dict[str, list[Op]] = {}
"""By MLIR name, an op for each result."""
# The importer computes integers itself, in any width.
_NOT_ON_FLOATS = (ops.CONSTANT, ops.EXTSI, ops.EXTUI, ops.ADDI, ops.SUBI)
for _op in (each for each in OPS.values() if each.is_elementwise and each not in _NOT_ON_FLOATS):
    FLOAT_OPS.setdefault(_op.mlir, []).append(_op)

# In the order of MLIR's enumeration.
_RELATIONS = (np.equal, np.not_equal, *(np.less, np.less_equal, np.greater, np.greater_equal) * 2)
_FIRST_UNSIGNED_RELATION = 6


def _truncated_quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - np.fmod(a, b)) // b


INTEGER_OPS: dict[str, Callable[..., Any]] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "absi": np.abs,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": np.right_shift,
    "maxsi": np.maximum,
    "maxui": np.maximum,
    "minsi": np.minimum,
    "minui": np.minimum,
    "divsi": _truncated_quotient,
    "divui": np.floor_divide,
    "floordivsi": np.floor_divide,
    "remsi": np.fmod,
    "remui": np.fmod,
    "ceildivsi": lambda a, b: -(-a // b),
    **dict.fromkeys(("extsi", "extui", "trunci", "index_cast", "index_castui"), np.asarray),
}
COMPLEX_PARTS = ("complex.re", "complex.im")
# On booleans that are held as 0 and 1.
_LOGIC = {"arith.andi": ops.MULF, "arith.ori": ops.ADDF, "arith.xori": ops.SUBF}


def is_elementwise(op: Any) -> bool:
    return op.name.startswith(("arith.", "math.", "affine.apply", "affine.m")) and op.name != "arith.constant"


def require_plain(op: Any) -> None:
    """Without an attribute that changes what it may compute."""
    flags = str(op.attributes["fastmath"]) if "fastmath" in op.attributes else "<none>"
    if not flags.endswith(("<none>", "<contract>")):
        raise NotImportableError(f"{op.name} with {flags.removeprefix('#arith.')}")
    if "roundingmode" in op.attributes and op.attributes["roundingmode"].value != 0:
        raise NotImportableError(f"{op.name} with another rounding than to nearest even")


def float_predicate(comparison: Any) -> str:
    return arith.CmpFPredicate(comparison.attributes["predicate"].value).name.lower()


def apply(tracer: Tracer, op: Any, operands: Sequence[Tensor]) -> list[Tensor]:
    return list(map(tracer.settled, _applied(tracer, op, operands)))


def _applied(tracer: Tracer, op: Any, operands: Sequence[Tensor]) -> list[Tensor]:
    require_plain(op)
    require_size(shape_of(operands[0]) if operands else ())
    arrays = [each for each in operands if isinstance(each, np.ndarray)]
    if len(arrays) == len(operands) and (result := _on_known(op, arrays)) is not None:
        return [np.asarray(result)]
    source = element_name(op.operands[0].type)
    if source == "i1" and (result := _on_booleans(tracer, op, operands)) is not None:
        return [result]
    is_signed_cast = op.name in ("arith.extsi", "arith.index_cast") and source != "i1"
    if is_signed_cast and (integer_width(op.result.type) or 0) >= tracer.value(operands[0]).element.width:
        return [operands[0]]
    if op.name not in FLOAT_OPS:
        is_integer_op = op.name.partition(".")[2] in INTEGER_OPS
        raise NotImportableError(op.name + f" on values that are {FROM_FLOATS}" * is_integer_op)
    if op.name == "arith.uitofp" and arrays and (width := integer_width(op.operands[0].type) or 0) < 8:
        operands = [unsigned(arrays[0], width).astype(np.int64)]
    values = [tracer.value(each, _narrow(own.type)) for each, own in zip(operands, op.operands, strict=True)]
    needs_all_bits = op.name in ("arith.uitofp", "arith.bitcast") and values[0].element.name != source
    if needs_all_bits and (isinstance(operands[0], Value) or operands[0].min() < 0):
        raise NotImportableError(f"{op.name} of {source}")
    attributes = {"predicate": float_predicate(op)} if op.name == "arith.cmpf" else {}
    # The graph calls a result beyond its own widest integer undefined, so it is not judged.
    result = values[0].type.with_element(
        _narrow(op.results[0].type) if "fpto" in op.name else element_of(op.results[0].type)
    )
    if op.name == "arith.fptoui" and result.element.name != element_name(op.result.type):
        raise NotImportableError(f"{op.name} to {element_name(op.result.type)}")
    return [tracer.add(each, values, result, **attributes) for each in FLOAT_OPS[op.name]]


def _narrow(of: Any) -> ElementType:
    """The graph's type for an integer."""
    return next((each for each in INTEGERS if each.name == element_name(of)), I32)


def unsigned(numbers: np.ndarray, width: int) -> np.ndarray:
    return numbers.astype(np.int64).astype(np.uint64) & np.uint64(2**width - 1)


def _on_known(op: Any, operands: list[np.ndarray]) -> Any:
    """None for what must be left to the oracle, since it may round."""
    name, target = op.name.partition(".")[2], op.results[0].type
    if op.name.startswith("affine."):
        affine = op.attributes["map"].value
        values = (evaluate_affine(e, operands[: affine.n_dims], operands[affine.n_dims :]) for e in affine.results)
        return np.asarray(reduce(np.maximum if name == "max" else np.minimum, values), np.int64)
    if name == "select":
        return np.where(*operands)
    if operands[0].dtype == np.float64 and name == "truncf":
        return element_of(target).cast(operands[0])
    width = integer_width(op.operands[0].type)
    if name == "bitcast" and width and not integer_width(target):
        return element_of(target).from_bits(unsigned(operands[0], width))
    if width is None or (name != "cmpi" and name not in INTEGER_OPS):
        return None
    predicate = op.attributes["predicate"].value if name == "cmpi" else 0
    return on_integers(name, operands, width, integer_width(target) or 64, predicate)


def on_integers(name: str, operands: Sequence[np.ndarray], width: int, result_width: int, predicate: int = 0) -> Any:
    """`name` is `cmpi`, or one of `INTEGER_OPS`."""
    if name.endswith("ui") or predicate >= _FIRST_UNSIGNED_RELATION:
        numbers = [unsigned(each, width) for each in operands]
    else:
        numbers = [-each.astype(np.int64) if width == 1 else each for each in operands]
    if name == "cmpi":
        return _RELATIONS[predicate](*numbers)
    is_by_zero = ("div" in name or "rem" in name) and not numbers[1].all()
    if is_by_zero or (name.startswith("sh") and (unsigned(operands[1], width) >= width).any()):
        raise UndefinedBehaviourError(f"arith.{name} has an operand that is out of its range")
    with np.errstate(all="ignore"):
        return wrapped(INTEGER_OPS[name](*numbers), result_width)


def _on_booleans(tracer: Tracer, op: Any, operands: Sequence[Tensor]) -> Tensor | None:
    target = op.results[0].type

    def number(flags: Tensor) -> Value:
        return tracer.as_number(tracer.value(flags))

    if op.name in _LOGIC:
        return tracer.is_set(tracer.apply(_LOGIC[op.name], *map(number, operands)))
    if op.name in ("arith.uitofp", "arith.sitofp") and isinstance(element := element_of(target), FloatFormat):
        return tracer.as_number(tracer.value(operands[0]), element, 1 if op.name == "arith.uitofp" else -1)
    if op.name == "arith.extui":
        own = number(operands[0])
        return tracer.add(ops.FPTOSI, [own], own.type.with_element(_narrow(target)))
    if op.name != "arith.select":
        return None
    if isinstance(operands[0], np.ndarray) and (operands[0].all() or not operands[0].any()):
        return operands[1 if known(operands[0]).all() else 2]
    if element_name(target) == BOOL.name:
        choices = [number(each) for each in operands[1:]]
        return tracer.is_set(tracer.select(tracer.value(operands[0]), *choices))
    return None
