"""Reads types, constants and locations from MLIR's objects."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..formats import ElementType, element_type, regrouped
from ..graph.nodes import TensorType
from .bindings import ir
from .values import Complex, NotImportableError

_LINE = re.compile(r'"(?:-|repro\.mlir)":(\d+)')
# The bindings give no access to a resource's data, nor to that of a dense constant in a narrow float.
_RESOURCE = re.compile(r'^\s*"?([^\s":]+)"?: "0x([^"]*)', re.M)
_LITERAL = re.compile(r"[^\s,\[\]()]+")
PARAMETER = re.compile(
    r'#(?:flow|stream)\.parameter\.named<\s*(?:"(?P<scope>[^"]*)"\s*::\s*)?"(?P<key>[^"]*)"[^>]*>'
    r"\s*:\s*(?P<type>tensor<(?P<dims>(?:\d+x)*)(?P<element>\w+|complex<\w+>)>)"
)
_ALIGNMENT_BYTES = 4


def line_of(op: Any) -> int | None:
    match = _LINE.search(str(op.location))
    return int(match[1]) if match else None


def is_complex(of: Any) -> bool:
    return isinstance(of.element_type if isinstance(of, ir.ShapedType) else of, ir.ComplexType)


def element_name(of: Any) -> str:
    """Without an integer's sign, which only its ops interpret. A complex number has the type of its parts."""
    name = str(of.element_type if isinstance(of, ir.ShapedType) else of)
    return re.sub(r"^[su]i(?=\d)", "i", name.removeprefix("complex<").removesuffix(">"))


def element_of(of: Any) -> ElementType:
    try:
        return element_type(element_name(of))
    except KeyError:
        raise NotImportableError(f"the type {element_name(of)}") from None


def integer_width(of: Any) -> int | None:
    name = element_name(of)
    return 64 if name == "index" else int(name[1:]) if re.fullmatch(r"i\d+", name) else None


def dims_of(of: Any) -> list[int | None]:
    """None for a dynamic size."""
    return [None if size < 0 else size for size in of.shape] if isinstance(of, ir.RankedTensorType) else []


def tensor_type(of: Any) -> TensorType:
    return TensorType(tuple("?" if each is None else each for each in dims_of(of)), element_of(of))


def wrapped(numbers: Any, width: int) -> np.ndarray:
    """The signed reading of the low bits."""
    if width > 64:
        raise NotImportableError(f"the type i{width}")
    array = np.asarray(numbers).astype(np.int64)
    return np.asarray(array & 1 != 0 if width == 1 else array << (64 - width) >> (64 - width))


def integers(attribute: Any) -> list[int]:
    """Of a dense array, or an array of integer attributes."""
    return [each if isinstance(each, int) else each.value for each in attribute]


Parameters = Mapping[tuple[str, str], np.ndarray]
"""The bytes of the weights that a module does not hold itself, by scope and key."""
Resources = Mapping[str, re.Match[str]]
"""The blobs at the end of a module's text, by name. One is copied and decoded only when it is used."""


def resources_in(text: str) -> Resources:
    start = text.rfind("dialect_resources")
    return {match[1]: match for match in _RESOURCE.finditer(text, start)} if start >= 0 else {}


def held_by(attribute: Any, resources: Resources, parameters: Parameters) -> np.ndarray | Complex:
    if named := PARAMETER.match(str(attribute)):
        if (raw := parameters.get((named["scope"] or "", named["key"]))) is None:
            raise NotImportableError(f"the parameter {named['key']}")
        numbers = stored_as(raw, attribute.type)
    else:
        numbers = constant_of(attribute, resources)
    return Complex(numbers[..., 0], numbers[..., 1]) if is_complex(attribute.type) else numbers


def stored_as(raw: np.ndarray, of: Any) -> np.ndarray:
    """From the bytes of a buffer, in which two elements of 4 bits share one. Wider floats are not copied."""
    shape, width = _shape_with_parts(of), integer_width(of) or element_of(of).width
    if width == 4:
        raw = regrouped(raw, 8, 4).astype(np.uint8)[: math.prod(shape)]
    return (_from_bytes(raw.data, of) if integer_width(of) else raw.view(element_of(of).dtype)).reshape(shape)


def _shape_with_parts(of: Any) -> list[int]:
    return [*of.shape, *[2] * is_complex(of)]


def constant_of(attribute: Any, resources: Resources) -> np.ndarray:
    """A complex number's two parts are a last axis."""
    text = str(attribute)
    if isinstance(attribute, ir.BoolAttr):
        return np.asarray(attribute.value)
    if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr):
        return _from_literals(text.split()[:1], attribute.type).reshape(())
    kind, _, contents = text.partition("<")
    if kind not in ("dense", "dense_resource") or not isinstance(attribute.type, ir.RankedTensorType):
        raise NotImportableError(f"a constant that is given as {kind}")
    of, contents = attribute.type, contents[: contents.index(">")]
    if kind == "dense_resource":
        if (blob := resources.get(contents.strip('"'))) is None:
            raise NotImportableError(f"the resource {contents}, which the file lacks")
        flat = _from_bytes(bytes.fromhex(blob[2])[_ALIGNMENT_BYTES:], of)
    elif contents.startswith('"0x'):
        flat = _from_bytes(bytes.fromhex(contents[3:-1]), of)
    else:
        flat = _from_literals(_LITERAL.findall(contents), of)
    shape = _shape_with_parts(of)
    if flat.size == 1 + is_complex(of):
        return np.broadcast_to(flat.squeeze(), shape)
    if flat.size != math.prod(shape):
        raise NotImportableError(f"a packed constant of {element_name(of)}")
    return flat.reshape(shape)


def _from_bytes(raw: Any, of: Any) -> np.ndarray:
    if width := integer_width(of):
        if width == 1 and len(raw) < math.prod(of.shape):
            return np.unpackbits(np.frombuffer(raw, np.uint8), bitorder="little")[: math.prod(of.shape)] != 0
        return wrapped(np.frombuffer(raw, f"<i{1 << max(0, (width - 1).bit_length() - 3)}"), width)
    return np.frombuffer(raw, "<f8") if element_name(of) == "f64" else element_of(of).from_bytes(raw, [-1])


def _from_literals(literals: Sequence[str], of: Any) -> np.ndarray:
    if width := integer_width(of):
        numbers = (int({"true": "1", "false": "0"}.get(each, each), 0) % 2**64 for each in literals)
        return wrapped(np.fromiter(numbers, np.uint64), width)
    dtype = np.dtype(np.float64) if element_name(of) == "f64" else element_of(of).dtype

    def number(literal: str) -> np.ndarray:
        """MLIR prints a float's bits where no decimal gives it back."""
        if literal.startswith("0x"):
            return np.array([int(literal, 16)], f"u{dtype.itemsize}").view(dtype)
        return np.array([float(literal)]).astype(dtype)

    return np.concatenate([number(each) for each in literals] or [np.zeros(0, dtype)])


def evaluate_affine(expression: Any, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
    if isinstance(expression, ir.AffineDimExpr | ir.AffineSymbolExpr):
        return (dims if isinstance(expression, ir.AffineDimExpr) else symbols)[expression.position]
    if isinstance(expression, ir.AffineConstantExpr):
        return expression.value
    a, b = (evaluate_affine(each, dims, symbols) for each in (expression.lhs, expression.rhs))
    if isinstance(expression, ir.AffineAddExpr | ir.AffineMulExpr):
        return a + b if isinstance(expression, ir.AffineAddExpr) else a * b
    if isinstance(expression, ir.AffineCeilDivExpr):
        return -(-a // b)
    return a % b if isinstance(expression, ir.AffineModExpr) else a // b
