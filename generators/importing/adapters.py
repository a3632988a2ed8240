"""Puts a function before a user's own, if that has arguments, results or state which lpfuzz cannot pass.

Devices and exports then need to know only tensors of whole bytes. The adapter shares a line with the function that it
calls, so every line keeps its number.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..formats import F32, I8, I64, element_type, element_type_of, regrouped
from ..graph.nodes import TensorType
from .bindings import ir
from .functions import parse, symbols_of
from .reading import element_of, is_complex, tensor_type
from .tracer import as_known
from .values import Complex, Held, NotImportableError, Unwritten, known, part_of

ADAPTER = "lpfuzz_adapter"
_TORCH_SCALARS = {"!torch.int": "si64", "!torch.float": "f32", "!torch.bool": "i1"}
_TORCH_COMPLEX = re.compile(r"!torch\.vtensor<\[([\d,]+)\],complex<f32>>")
# IREE has no tensors of these at a function's boundary.
_WIDE_SCALARS = {"index": (I64, "index_cast", "index_cast"), "f64": (F32, "extf", "truncf")}


@dataclass(frozen=True)
class Crossing:
    """How one value crosses the adapter's boundary. Its texts turn `%from` into `%to`."""

    inner: str
    outer: str
    declared: TensorType | None = None
    """As a user spells it. A scalar has rank 0, and a complex number's parts are a last axis. None if unchanged."""
    inwards: str = ""
    outwards: str = ""
    is_complex: bool = False

    @property
    def is_packed(self) -> bool:
        return self.declared is not None and self.declared.element.width == 4

    def packed(self, array: np.ndarray) -> np.ndarray:
        """From the declared type to the outer one."""
        return I8.from_bits(regrouped(element_type_of(array).to_bits(array).ravel(), 4, 8)) if self.is_packed else array

    def array_of(self, held: Held, of: Any) -> np.ndarray:
        """In the outer type. What was never written is zero."""
        parts = (part_of(held, part) for part in range(1 + self.is_complex))
        arrays = [known(part.content if isinstance(part, Unwritten) else part) for part in parts]
        element = self.declared.element if self.declared else element_of(of)
        return self.packed((np.stack(arrays, -1) if self.is_complex else arrays[0]).astype(element.dtype, copy=False))

    def held_in(self, array: np.ndarray) -> Held:
        if self.declared and self.is_packed:
            array = self.declared.element.from_bits(regrouped(array, 8, 4)).reshape(self.declared.sized({}))
        return Complex(array[..., 0], array[..., 1]) if self.is_complex else as_known(array)


@dataclass(frozen=True)
class Adapted:
    text: str
    function: str
    arguments: tuple[Crossing, ...]
    """Of the user's function. The adapter may take its state after them."""
    results: tuple[Crossing, ...]
    state: tuple[str, ...] = ()
    """The mutable globals that the adapter returns after the results."""


def has_state(module: Any) -> bool:
    return any("is_mutable" in op.attributes for op in symbols_of(module).values())


def adapted(text: str, name: str, takes_state: bool = False) -> Adapted:
    """The text as it is, if it needs no adapter or can have none. With `takes_state`, arguments fill its globals."""
    module = parse(text)
    function = symbols_of(module)[name]
    signature = function.attributes["function_type"].value
    arguments, results = (tuple(map(_crossing, types)) for types in (signature.inputs, signature.results))
    state = {
        symbol: str(op.attributes["type"].value)
        for symbol, op in symbols_of(module).items()
        if "is_mutable" in op.attributes and _is_plain_tensor(op.attributes["type"].value)
    }
    start = _start_of(function, text)
    is_callable = "!hal." not in str(signature) and re.match(r"(func|util)\.func\b", text[start:])
    if not (is_callable and (state or any(each.declared for each in (*arguments, *results)))):
        taken, given = (tuple(Crossing(each.inner, each.inner) for each in own) for own in (arguments, results))
        return Adapted(text, name, taken, given)
    adapter = _adapter(function.name.partition(".")[0], name, arguments, results, state, takes_state)
    # A public function gets IREE's own adapter, which has no fp4 and changes a torch function's signature.
    own = re.sub(r"\.func +(public +)?(?=@)", ".func private ", text[start:], count=1)
    return Adapted(f"{text[:start]}{adapter} {own}", ADAPTER, arguments, results, tuple(state))


def _start_of(function: Any, text: str) -> int:
    """In the text. Its location may be another file's."""
    name = re.escape(function.attributes["sym_name"].value)
    match = re.search(rf'^[^/\n]*?((func|util)\.func +(public +)?@"?{name}"?\s*\()', text, re.M)
    return match.start(1) if match else len(text)


def _is_plain_tensor(of: Any) -> bool:
    return isinstance(of, ir.RankedTensorType) and of.has_static_shape and _crossing(of).declared is None


def _crossing(of: Any) -> Crossing:
    inner = str(of)
    if inner in _TORCH_SCALARS:
        outer, element = f"!torch.vtensor<[],{_TORCH_SCALARS[inner]}>", _TORCH_SCALARS[inner].removeprefix("s")
        inwards = f"%to = torch.aten.{'Bool.Tensor' if element == 'i1' else 'item'} %from : {outer} -> {inner}"
        outwards = f"%to = torch.prim.NumToTensor.Scalar %from : {inner} -> {outer}"
        return Crossing(inner, outer, TensorType((), element_type(element)), inwards, outwards)
    if match := _TORCH_COMPLEX.fullmatch(inner):
        outer, declared = f"!torch.vtensor<[{match[1]},2],f32>", TensorType((*map(int, match[1].split(",")), 2), F32)
        inwards = f"%to = torch.aten.view_as_complex %from : {outer} -> {inner}"
        return Crossing(
            inner, outer, declared, inwards, f"%to = torch.aten.view_as_real %from : {inner} -> {outer}", True
        )
    try:
        if isinstance(of, ir.IndexType | ir.IntegerType | ir.FloatType):
            return _of_scalar(of)
        if isinstance(of, ir.RankedTensorType) and of.has_static_shape:
            return _of_tensor(of)
    except NotImportableError:
        pass
    return Crossing(inner, inner)


def _of_scalar(of: Any) -> Crossing:
    inner = str(of)
    if inner not in _WIDE_SCALARS:
        outer = f"tensor<{inner}>"
        inwards, outwards = f"%to = tensor.extract %from[] : {outer}", f"%to = tensor.from_elements %from : {outer}"
        return Crossing(inner, outer, TensorType((), element_of(of)), inwards, outwards)
    element, widening, narrowing = _WIDE_SCALARS[inner]
    outer = f"tensor<{element}>"
    inwards = f"%to_ = tensor.extract %from[] : {outer} %to = arith.{widening} %to_ : {element} to {inner}"
    outwards = f"%to_ = arith.{narrowing} %from : {inner} to {element} %to = tensor.from_elements %to_ : {outer}"
    return Crossing(inner, outer, TensorType((), element), inwards, outwards)


def _of_tensor(of: Any) -> Crossing:
    inner, declared, op = str(of), tensor_type(of), "flow.tensor.bitcast"
    count = math.prod(declared.sized({}))
    if is_complex(of):
        outer = declared = declared.resized(declared.rank, 2, replaces=0)
    elif of.encoding:
        outer, op = declared, "flow.tensor.encode"
    elif declared.element.width == 4 and count % 2 == 0:
        outer = TensorType((count // 2,), I8)
    else:
        return Crossing(inner, inner)
    texts = (f"%to = {op} %from : {a} -> {b}" for a, b in ((f"tensor<{outer}>", inner), (inner, f"tensor<{outer}>")))
    return Crossing(inner, f"tensor<{outer}>", declared, next(texts), next(texts), is_complex(of))


def _adapter(
    dialect: str,
    name: str,
    arguments: tuple[Crossing, ...],
    results: tuple[Crossing, ...],
    state: dict[str, str],
    takes_state: bool,
) -> str:
    body: list[str] = []

    def converted(text: str, value: str, to: str) -> str:
        body.append(text.replace("%from", value).replace("%to", to))
        return to if text else value

    taken = {f"%argument{at}": each.outer for at, each in enumerate(arguments)}
    passed = [converted(each.inwards, f"%argument{at}", f"%passed{at}") for at, each in enumerate(arguments)]
    for at, (symbol, of) in enumerate(state.items() if takes_state else ()):
        taken[f"%before{at}"] = of
        body.append(f'util.global.store %before{at}, @"{symbol}" : {of}')
    types = "({}) -> ({})".format(*(", ".join(each.inner for each in own) for own in (arguments, results)))
    body.append(
        f'{f"%called:{len(results)} = " * bool(results)}{dialect}.call @"{name}"({", ".join(passed)}) : {types}'
    )
    given = {converted(each.outwards, f"%called#{at}", f"%result{at}"): each.outer for at, each in enumerate(results)}
    for at, (symbol, of) in enumerate(state.items()):
        given[f"%after{at}"] = of
        body.append(f'%after{at} = util.global.load @"{symbol}" : {of}')
    body.append(f"{dialect}.return {', '.join(given)} : {', '.join(given.values())}" if given else f"{dialect}.return")
    heading = (
        f"@{ADAPTER}({', '.join(f'{value}: {of}' for value, of in taken.items())}) -> ({', '.join(given.values())})"
    )
    return f"{dialect}.func {heading} {{ {' '.join(filter(None, body))} }}"
