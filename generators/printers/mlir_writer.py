"""The pieces of MLIR text that ops are printed from."""

import itertools
import math
from collections.abc import Callable, Sequence

from ..axes import axis_labels
from ..formats import ElementType, FloatFormat, to_f64
from ..graph import Node, TensorType, Value
from .source import Origin


def tensor(of: TensorType) -> str:
    return f"tensor<{of}>"


def literal(element: ElementType, bits: int) -> str:
    number = float(to_f64(element.from_bits(bits)))
    if not isinstance(element, FloatFormat):
        return str(int(number))
    if not math.isfinite(number):
        return f"0x{bits:0{element.width // 4}X}"
    # MLIR wants a point in every float.
    digits, separator, exponent = repr(number).partition("e")
    return f"{digits if '.' in digits else digits + '.0'}{separator}{exponent}"


class Writer:
    """Collects the body of one function."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, Origin | None]] = []
        self.origin: Origin | None = None
        self._numbers = itertools.count()
        self._arguments = itertools.count()
        self._names: dict[Value, str] = {}
        self._size_sources: dict[str, tuple[Value, int]] = {}
        self._sizes: dict[str, str] = {}

    def start_program(self, inputs: Sequence[Value]) -> None:
        self._names = {value: f"%arg{next(self._arguments)}" for value in inputs}
        self._sizes = {}
        self._size_sources = {
            dim: (value, axis)
            for value in reversed(inputs)
            for axis, dim in enumerate(value.shape)
            if isinstance(dim, str)
        }

    def name(self, value: Value) -> str:
        return self._names[value]

    def bind(self, value: Value, name: str) -> None:
        self._names[value] = name

    def typed(self, values: Sequence[Value]) -> str:
        return f"{', '.join(map(self.name, values))} : {', '.join(tensor(each.type) for each in values)}"

    def define(self, text: str, *more_lines: str) -> str:
        """Writes an op, and returns the name of its result."""
        name = f"%{next(self._numbers)}"
        self.lines += [(line, self.origin) for line in (f"{name} = {text}", *more_lines)]
        return name

    def empty(self, of: TensorType) -> str:
        return self.define(f"tensor.empty({', '.join(map(self._size, of.symbols))}) : {tensor(of)}")

    def filled(self, of: TensorType, bits: int) -> str:
        scalar = self.define(f"arith.constant {literal(of.element, bits)} : {of.element}")
        outs = f"outs({self.empty(of)} : {tensor(of)})"
        return self.define(f"linalg.fill ins({scalar} : {of.element}) {outs} -> {tensor(of)}")

    def generic(self, node: Node, inputs: Sequence[Value], init: str, body: Callable[[list[str]], list[str]]) -> str:
        """A `linalg.generic`. `body` gets the names of the input elements, reads `%out` and defines `%r`."""
        labels = axis_labels(node)
        loops = labels.result + labels.reduced
        if node.op.combiner:
            loops = labels.operands[0]
        dims = {letter: f"d{position}" for position, letter in enumerate(loops)}
        maps = ", ".join(
            f"affine_map<({', '.join(dims.values())}) -> ({', '.join(dims[letter] for letter in letters)})>"
            for letters in (*labels.operands[: len(inputs)], labels.result)
        )
        kinds = ", ".join('"parallel"' if letter in labels.result else '"reduction"' for letter in loops)
        names = [f"%{letter}" for letter in "xyz"[: len(inputs)]]
        arguments = "".join(f"{name}: {each.element}, " for name, each in zip(names, inputs, strict=True))
        result = node.result
        return self.define(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"    ins({self.typed(inputs)}) outs({init} : {tensor(result.type)}) {{",
            f"^bb0({arguments}%out: {result.element}):",
            *(f"  {line}" for line in body(names)),
            f"  linalg.yield %r : {result.element}",
            f"}} -> {tensor(result.type)}",
        )

    def _size(self, symbol: str) -> str:
        if symbol not in self._sizes:
            value, axis = self._size_sources[symbol]
            index = self.define(f"arith.constant {axis} : index")
            self._sizes[symbol] = self.define(f"tensor.dim {self.name(value)}, {index} : {tensor(value.type)}")
        return self._sizes[symbol]
