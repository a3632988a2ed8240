"""The structured ops of `linalg`. Every named one has indexing maps and a body, just as a generic has."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from string import ascii_lowercase
from typing import Any

import numpy as np

from ..formats import FloatFormat
from ..graph import ops
from ..graph.axes import WINDOWS
from ..graph.nodes import Spelling, TensorType, Value
from ..graph.ops import OPS, Form
from ..graph.sketch import bits_of
from ..graph.typing_rules import window_span
from . import elementwise
from .bindings import ir
from .functions import operations_in
from .reading import constant_of, element_of, evaluate_affine, integer_width, is_complex, line_of, wrapped
from .tracer import Place, Tracer, require_size
from .values import (
    FROM_FLOATS,
    Complex,
    Held,
    NotImportableError,
    Spread,
    Tensor,
    UndefinedBehaviourError,
    known,
    part_of,
    readable,
    shape_of,
)
from .windows import windows_in

_FOLDS = {each.combiner.mlir: each for each in OPS.values() if each.form is Form.REDUCE and each.combiner}
_INTEGER_FOLDS = ("arith.addi", "arith.muli", "arith.andi", "arith.ori", "arith.xori", "arith.maxsi", "arith.minsi")


class LoopNest:
    """Only what a result needs is read, so an output's old contents may be undefined."""

    def __init__(self, tracer: Tracer, op: Any, maps: Sequence[Any], outer: Callable[[Any], Held]) -> None:
        self._tracer, self._op, self._maps, self._outer = tracer, op, maps, outer
        self._place = Place(line_of(op), op.name)
        self._block = op.regions[0].blocks[0]
        self._body = operations_in(self._block)
        self._inner = {result for each in self._body for result in each.results}
        self._arguments = {each: position for position, each in enumerate(self._block.arguments)}
        self._first_output = len(op.operands) - len(op.results)
        self._values: dict[tuple[Any, int], Spread] = {}
        self._sizes = self._loop_sizes()

    def result(self, number: int) -> Held:
        position, yielded = self._first_output + number, self._body[-1].operands[number]
        indices, shape = self._maps[position].results, shape_of(self._outer(self._op.operands[position]))
        kept = [each.position for each in indices if isinstance(each, ir.AffineDimExpr)]
        is_unit = [isinstance(e, ir.AffineConstantExpr) and size == 1 for e, size in zip(indices, shape, strict=True)]
        if len(set(kept)) + sum(is_unit) != len(shape):
            raise NotImportableError(f"a {self._op.name} that writes only part of its output")
        self._tracer.spelling = Spelling.FUSED if self._op.name == "linalg.generic" else Spelling.PLAIN
        reduced = [loop for loop in range(len(self._sizes)) if loop not in kept]
        if reduced:
            return self._tracer.reshaped(self._tracer.settled(self._fold(yielded, position, kept, reduced)), shape)
        parts = (self._over(self._value(yielded, part), kept) for part in range(1 + is_complex(yielded.type)))
        real, *imaginary = (self._tracer.reshaped(tensor, shape) for tensor in parts)
        return Complex(real, *imaginary) if imaginary else real

    def _loop_sizes(self) -> list[int]:
        sizes: dict[int, int] = {}
        for operand, affine in zip(self._op.operands, self._maps, strict=True):
            dims = enumerate(affine.results)
            for axis, loop in ((axis, each.position) for axis, each in dims if isinstance(each, ir.AffineDimExpr)):
                size = operand.type.shape[axis]
                size = size if size >= 0 else shape_of(self._outer(operand))[axis]
                if sizes.setdefault(loop, size) != size:
                    raise UndefinedBehaviourError(f"operands have the sizes {sizes[loop]} and {size} for one loop")
        if len(sizes) != self._maps[0].n_dims or 0 in sizes.values():
            raise NotImportableError(f"a {self._op.name} with a loop that is empty, or that no operand bounds")
        return [sizes[loop] for loop in range(len(sizes))]

    def _over(self, spread: Spread, loops: Sequence[int]) -> Tensor:
        return self._tracer.spread_over(spread, loops, self._sizes)

    def _value(self, value: Any, part: int = 0) -> Spread:
        """`part` chooses between the two of a complex number."""
        key = value, part * is_complex(value.type)
        if key not in self._values:
            if value in self._arguments:
                self._values[key] = self._read(self._arguments[value], part)
            elif value in self._inner:
                op = value.owner.operation
                self._values.update(zip(((e, key[1]) for e in op.results), self._compute(op, part), strict=True))
            else:
                self._values[key] = Spread(readable(part_of(self._outer(value), part)))
        return self._values[key]

    def _read(self, position: int, part: int = 0) -> Spread:
        tensor = readable(part_of(self._outer(self._op.operands[position]), part))
        indices = list(self._maps[position].results)
        self._tracer.place = self._place
        loops = tuple(each.position for each in indices if isinstance(each, ir.AffineDimExpr))
        fixed = [(axis, each.value) for axis, each in enumerate(indices) if isinstance(each, ir.AffineConstantExpr)]
        if len(set(loops)) + len(fixed) == len(indices):
            for axis, index in fixed:
                tensor = self._tracer.sliced(tensor, axis, index, 1)
            return Spread(self._tracer.reshaped(tensor, [self._sizes[each] for each in loops]), loops)
        counters = np.indices(self._sizes, sparse=True)
        arrays = [np.asarray(evaluate_affine(each, counters)) for each in indices]
        shape = np.broadcast_shapes((1,) * len(self._sizes), *(each.shape for each in arrays))
        loops = tuple(loop for loop, size in enumerate(shape) if size > 1)
        picked = self._tracer.indexed(tensor, arrays)
        return Spread(self._tracer.reshaped(picked, [self._sizes[each] for each in loops]), loops)

    def _compute(self, op: Any, part: int) -> list[Spread]:
        if op.name in elementwise.COMPLEX_PARTS:
            return [self._value(op.operands[0], elementwise.COMPLEX_PARTS.index(op.name))]
        if op.name == "complex.create":
            return [self._value(op.operands[part])]
        if op.name == "complex.constant":
            return [Spread(constant_of(op.attributes["value"][part], {}))]
        if op.name == "arith.constant":
            return [Spread(constant_of(op.attributes["value"], {}))]
        if op.name == "linalg.index":
            loop = op.attributes["dim"].value
            return [Spread(np.arange(self._sizes[loop]), (loop,))]
        if op.name == "tensor.dim":
            shape = shape_of(self._outer(op.operands[0]))
            return [Spread(np.asarray(shape[known(self._value(op.operands[1]).tensor)]))]
        is_lookup = op.name == "tensor.extract"
        spreads = [self._value(each, part) for each in list(op.operands)[is_lookup:]]
        self._enter(op)
        if not (is_lookup or elementwise.is_elementwise(op)):
            raise NotImportableError(op.name)
        loops = _union(spreads)
        operands = [self._over(each, loops) for each in spreads]
        if is_lookup:
            source = readable(part_of(self._outer(op.operands[0]), part))
            return [Spread(self._tracer.indexed(source, list(map(known, operands))), loops)]
        return [Spread(each, loops) for each in elementwise.apply(self._tracer, op, operands)]

    def _enter(self, op: Any) -> None:
        is_spelt_out = self._op.name in ("linalg.generic", "linalg.reduce", "linalg.map")
        self._tracer.place = Place(line_of(op) or self._place.line, op.name) if is_spelt_out else self._place

    def _maker(self, value: Any) -> Any:
        return value.owner.operation if value in self._inner else None

    def _needs_output(self, value: Any) -> bool:
        maker = self._maker(value)
        is_output = self._arguments.get(value, -1) >= self._first_output
        return is_output or (maker is not None and any(map(self._needs_output, maker.operands)))

    def _fold(self, yielded: Any, position: int, kept: list[int], reduced: list[int]) -> Tensor:
        combiner, total = self._maker(yielded), self._block.arguments[position]
        if not self._needs_output(yielded) and set(reduced).isdisjoint(self._value(yielded).loops):
            # Every round leaves the same, as the count of an adaptive pooling does.
            return self._over(self._value(yielded), kept)
        if combiner and combiner.name == "arith.select":
            return self._argmax(combiner, position, kept, reduced)
        terms = [each for each in combiner.operands if each != total] if combiner else []
        is_known_fold = combiner and combiner.name in (*_FOLDS, *_INTEGER_FOLDS) and len(terms) == 1
        if not is_known_fold or self._needs_output(terms[0]):
            raise NotImportableError(f"a reduction of this form{f' with {combiner.name}' if combiner else ''}")
        elementwise.require_plain(combiner)
        start = self._over(self._read(position), kept)
        if combiner.name == "arith.addf" and (product := self._contraction(terms[0], start, kept, reduced)):
            return product
        if combiner.name == "arith.addi" and (whole := self._integer_contraction(terms[0], kept, reduced)) is not None:
            products = wrapped(whole, integer_width(total.type) or 64)
            return elementwise.apply(self._tracer, combiner, [products, start])[0]
        spread = self._value(terms[0])
        self._enter(combiner)
        tracer, axes = self._tracer, tuple(range(len(kept), len(self._sizes)))
        tensor = self._over(spread, kept + reduced)
        if combiner.name in _FOLDS:
            fold = _FOLDS[combiner.name]
            assert fold.combiner is not None
            folded = tracer.reduce(fold, tracer.value(tensor), *axes)
            is_neutral = _is_all(start, fold.combiner.identity, folded.format)
            return folded if is_neutral else tracer.apply(fold.combiner, folded, tracer.value(start))
        if isinstance(tensor, np.ndarray):
            require_size(tensor.shape)
            combine: Any = elementwise.INTEGER_OPS[combiner.name.removeprefix("arith.")]
            folded = wrapped(combine.reduce(tensor, axes), integer_width(total.type) or 64)
        elif combiner.name in ("arith.andi", "arith.ori"):
            fold = ops.REDUCE_MAXIMUM if combiner.name == "arith.ori" else ops.REDUCE_MINIMUM
            folded = tracer.is_set(tracer.reduce(fold, tracer.as_number(tensor), *axes))
        else:
            raise NotImportableError(f"{combiner.name} on values that are {FROM_FLOATS}")
        return elementwise.apply(tracer, combiner, [folded, start])[0]

    def _contraction(self, term: Any, start: Tensor, kept: list[int], reduced: list[int]) -> Value | None:
        """A sum of products, without the tensor of all products."""
        product = self._maker(term)
        if product is None or product.name != "arith.mulf":
            return None
        elementwise.require_plain(product)
        makers = [self._maker(each) for each in product.operands]
        # The graph's matmul widens its factors itself.
        narrow = [
            m.operands[0] if m and m.name == "arith.extf" else e for m, e in zip(makers, product.operands, strict=True)
        ]
        into = TensorType(tuple(self._sizes[each] for each in kept), element := element_of(term.type))
        if _is_all(start, 0.0, element) and (convolved := self._convolution(product, narrow, into, kept, reduced)):
            return convolved
        factors = [self._value(each) for each in narrow]
        is_dot = all(set(reduced) <= set(each.loops) for each in factors)
        if not is_dot or not set(kept) <= set(_union(factors)) or len(_union(factors)) > len(ascii_lowercase):
            return None
        self._enter(product)
        left, right, result = (
            "".join(ascii_lowercase[e] for e in loops) for loops in (*(f.loops for f in factors), kept)
        )
        operands = [each.tensor for each in factors] + ([] if _is_all(start, 0.0, element) else [start])
        values = list(map(self._tracer.value, operands))
        return self._tracer.add(ops.MATMUL, values, into, equation=f"{left},{right}->{result}")

    def _convolution(
        self, product: Any, factors: list[Any], into: TensorType, kept: list[int], reduced: list[int]
    ) -> Value | None:
        """Any other is a product with a gather of its windows. That is as exact, but cannot change its size."""
        positions = [self._arguments.get(factor, -1) for factor in factors]
        first, second = positions
        if -1 in positions or not (windows := windows_in(self._maps[first], self._maps[second], kept, reduced)):
            return None
        image, weights = (readable(self._outer(self._op.operands[at])) for at in positions)
        self._enter(product)
        of_image, of_weights, of_result = windows.equation.replace("->", ",").split(",")
        sizes = dict(zip(of_weights + of_result, (*shape_of(weights), *into.sized({})), strict=True))
        for axis, letter in enumerate(of_image):
            if letter in WINDOWS:
                count, window = (sizes[each] for each in WINDOWS[letter])
                used = (count - 1) * windows.step + window_span(window, windows.dilation)
                image = self._tracer.sliced(image, axis, 0, used)
        operands = [self._tracer.value(image), self._tracer.value(weights)]
        return self._tracer.add(ops.CONV, operands, into, **asdict(windows))

    def _integer_contraction(self, term: Any, kept: list[int], reduced: list[int]) -> np.ndarray | None:
        """Likewise for known integers. An overflow of int64 keeps the low bits."""
        if (product := self._maker(term)) is None or product.name != "arith.muli":
            return None
        left, right = factors = [self._value(each) for each in product.operands]
        are_known = all(isinstance(each.tensor, np.ndarray) and each.tensor.dtype == np.int64 for each in factors)
        if not are_known or set(_union(factors)) != {*kept, *reduced}:
            return None
        return np.asarray(
            np.einsum(known(left.tensor), left.loops, known(right.tensor), right.loops, kept, optimize=True)
        )

    def _argmax(self, select: Any, position: int, kept: list[int], reduced: list[int]) -> Tensor:
        """In the form that torch lowers to, and IREE recognises."""
        test, here = map(self._maker, list(select.operands)[:2])
        counter = here and here.name == "arith.index_cast" and self._maker(here.operands[0])
        is_along = counter and counter.name == "linalg.index" and [counter.attributes["dim"].value] == reduced
        if is_along and test and test.name == "arith.cmpf" and elementwise.float_predicate(test) == "ogt":
            candidate, largest = test.operands
            other = self._arguments.get(largest, -1) - self._first_output
            keeper = self._maker(self._body[-1].operands[other]) if other >= 0 else None
            if keeper and keeper.name == "arith.maximumf" and set(keeper.operands) == {candidate, largest}:
                starts = (self._read(each).tensor for each in (self._first_output + other, position))
                is_fresh = _is_all(next(starts), -np.inf, element_of(largest.type)) and not known(next(starts)).any()
                if (
                    is_fresh
                    and select.operands[2] == self._block.arguments[position]
                    and not self._needs_output(candidate)
                ):
                    values = self._tracer.value(self._over(self._value(candidate), kept + reduced))
                    return self._tracer.argmax(values, len(kept))
        raise NotImportableError("a reduction with arith.select of this form")


def _union(spreads: Sequence[Spread]) -> tuple[int, ...]:
    """All their loops, in an order that spares the largest a transpose."""
    loops = {loop for each in spreads for loop in each.loops}
    return next((each.loops for each in spreads if len(each.loops) == len(loops)), tuple(sorted(loops)))


def _is_all(tensor: Tensor, number: float, element: Any) -> bool:
    if isinstance(tensor, Value) or not isinstance(element, FloatFormat):
        return False
    return bool((element.to_bits(tensor) == bits_of(number, element)).all())
