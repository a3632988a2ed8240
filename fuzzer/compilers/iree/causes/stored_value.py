"""Computes the value that a kernel stores, from its IR at any level down to the LLVM dialect.

It is for kernels whose tensors have one element each, as most have after reduction. Then indices and threads do not
matter, and the value follows from the ops that feed the store. Each of those is computed as the reference does.
"""

import re
from collections.abc import Sequence

import numpy as np

from .....generators.formats import BOOL, I32, FloatFormat, element_type, element_type_of
from .....generators.graph.nodes import TensorType
from .....generators.graph.program import InvalidProgramError, assemble
from .....generators.graph.sketch import Sketch
from .....generators.importing.elementwise import FLOAT_OPS, INTEGER_OPS, on_integers, unsigned
from .....generators.importing.reading import wrapped
from .....generators.importing.values import UndefinedBehaviourError
from .....oracles.movement import UndefinedError
from .....oracles.reference import reference
from .generic_form import Operation

_TYPE = re.compile(r"(?:vector<|tensor<)?((?:\d+x)*)(\w+)")
# In the order of MLIR's enumeration.
_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
# The names in the LLVM dialect and in GPU libraries, where they are not those of `arith` or `math`.
_FROM_LLVM = {
    **{f"f{name}": f"{name}f" for name in ("add", "sub", "mul", "div", "rem", "neg", "abs", "cmp")},
    **{name: f"{name}f" for name in ("maximum", "minimum", "maxnum", "minnum", "pow")},
    **{name: f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    "fpext": "extf",
    "fptrunc": "truncf",
    "fmax": "maxnumf",
    "fmin": "minnumf",
    "fmod": "remf",
    "fmuladd": "fma",
    "powi": "fpowi",
    "pown": "fpowi",
    "lshr": "shrui",
    "ashr": "shrsi",
    "icmp": "cmpi",
    "zext": "extui",
    "sext": "extsi",
    "smax": "maxsi",
    "smin": "minsi",
    "umax": "maxui",
    "umin": "minui",
    "mlir.constant": "constant",
}
_FLOAT_OPS = {name.partition(".")[2]: ops for name, ops in FLOAT_OPS.items()}
_LIBRARY_CALL = re.compile(r"@__(?:ocml|nv)_([a-z0-9]+)_f\d+")
# With one element, each of these gives its first operand.
_MOVES = re.compile(
    r"(tensor|vector|linalg)\.(extract|insert|from_el|broadcast|splat|\w*shape|cast|trans|fill|copy|parallel_insert)"
    r"|llvm\.(extractelement|shufflevector)|bufferization\.|iree_vector_ext\.to_|iree_tensor_ext\.compute_barrier"
)
_LOADS = re.compile(r".*[._]load(_from_buffer)?$")
_STORES = re.compile(r".*[._]store(_to_buffer)?$|vector\.transfer_write$")
_ON_BITS = ("negf", "absf", "copysign")
_ALLOCATIONS = ("memref.alloc", "memref.alloca", "llvm.alloca", "llvm.mlir.addressof")


class UnreadableError(Exception):
    """The kernel holds an op that is not modelled here, or one whose result is undefined."""


def stored_value(kernel: Operation, inputs: Sequence[np.ndarray], like: np.ndarray, flushes: bool) -> np.ndarray:
    """`inputs` are in the order of the bindings. The value gets the type of `like`. The target may flush f32."""
    try:
        with np.errstate(all="ignore"):
            return _reinterpreted(_Kernel(kernel, inputs, flushes).written(len(inputs)), element_type_of(like).name)
    except (KeyError, ValueError, InvalidProgramError, UndefinedBehaviourError, UndefinedError) as error:
        raise UnreadableError(str(error)) from None


class _Kernel:
    """Every value is a flat array of one element. Integers are int64, or bool for `i1`."""

    def __init__(self, function: Operation, inputs: Sequence[np.ndarray], flushes: bool) -> None:
        self._function, self._inputs, self._flushes = function, inputs, flushes
        self._makers = {op.result: op for op in function.nested()}
        self._owners = {name: (op, at) for op in (function, *function.nested()) for at, name in enumerate(op.arguments)}
        self._values: dict[str, np.ndarray] = {}

    def written(self, buffer: int | Operation) -> np.ndarray:
        stores = (op for op in self._function.nested() if not op.result and op.operands)
        found = [op for op in stores if (target := _target_of(op)) and self._buffer(target) == buffer]
        if len(found) != 1:
            raise UnreadableError(f"{len(found)} stores to one buffer")
        return self._value(found[0].body[-1].operands[0] if found[0].body else found[0].operands[0])

    def _buffer(self, name: str) -> int | Operation:
        """The number of a binding, or the op that allocates."""
        if name in self._owners:
            owner, position = self._owners[name]
            if owner is not self._function:
                raise UnreadableError(f"a buffer that {owner.name} hands on")
            return position
        op = self._makers[name.partition("#")[0]]
        if op.name == "hal.interface.binding.subspan":
            return int(op.attribute("binding") or "")
        if op.name == "llvm.load":
            # On a CPU, the bindings are a table of pointers.
            place = re.search(r"array<i32: (\d+)>", self._makers[op.operands[0]].text)
            return int(place[1]) if place else 0
        if op.name == "llvm.insertvalue":
            is_pointer = op.attribute("position") in ("array<i64: 0>", "array<i64: 1>")
            return self._buffer(op.operands[is_pointer])
        return op if op.name in _ALLOCATIONS or not op.operands else self._buffer(op.operands[0])

    def _loaded(self, name: str) -> np.ndarray:
        buffer = self._buffer(name)
        is_input = isinstance(buffer, int) and buffer < len(self._inputs)
        return _plain(self._inputs[buffer].ravel()) if isinstance(buffer, int) and is_input else self.written(buffer)

    def _value(self, name: str) -> np.ndarray:
        if name not in self._values:
            self._values[name] = self._argument(name) if name in self._owners else self._result(name)
        return self._values[name]

    def _argument(self, name: str) -> np.ndarray:
        owner, position = self._owners[name]
        if not owner.name.startswith("linalg."):
            raise UnreadableError(f"an argument of {owner.name}")
        return self._value(owner.operands[position])

    def _result(self, value: str) -> np.ndarray:
        maker, _, number = value.partition("#")
        op, position = self._makers[maker], int(number or 0)
        if op.result_type.startswith("memref"):
            return self._loaded(value)
        sizes, element = (_TYPE.match(op.result_type.lstrip("(")) or ("", "", ""))[1], _element_of(op)
        if set(sizes.split("x")) - {"", "1"}:
            raise UnreadableError(f"several elements in {op.name}")
        if _LOADS.match(op.name) or (op.name == "vector.transfer_read" and ": (memref" in op.text):
            return _reinterpreted(self._loaded(op.operands[0]), element)
        if op.name == "scf.forall":
            return self._value(op.body[-1].body[position].operands[0])
        if op.name.startswith("linalg.") and op.body:
            return self._value(op.body[-1].operands[position])
        if op.name == "llvm.insertelement":
            return self._value(op.operands[1])
        if _MOVES.match(op.name):
            return self._value(op.operands[0])
        return self._computed(op, position, element)

    def _computed(self, op: Operation, position: int, element: str) -> np.ndarray:
        name = _plain_name(op)
        if name == "constant":
            return _literal(re.sub(r"^dense<\[*|\]*>$", "", op.attribute("value") or ""), element)
        if name == "select":
            # The other operand may be poison.
            return self._value(op.operands[1 if self._value(op.operands[0]).all() else 2])
        operands, predicate = list(map(self._value, op.operands)), int(op.attribute("predicate") or 0)
        if name in ("bitcast", "unrealized_conversion_cast"):
            return _reinterpreted(operands[0], element)
        source = _TYPE.match(op.text.rpartition(": (")[2])
        width = _width_of(source[2] if source else "")
        if name == "ctlz" and width:
            return np.array([width - int(unsigned(operands[0], width)[0]).bit_length()])
        if width and (name == "cmpi" or name in INTEGER_OPS):
            return np.asarray(on_integers(name, operands, width, _width_of(element) or 64, predicate))
        if width and name == "uitofp":
            name, operands = "sitofp", [unsigned(operands[0], width).astype(np.int64)]
        flushed = _flushed if self._flushes and name not in _ON_BITS else np.asarray
        relation = _PREDICATES[predicate] if name == "cmpf" else None
        return flushed(_on_floats(name, position, list(map(flushed, operands)), element, relation))


def _flushed(array: np.ndarray) -> np.ndarray:
    is_subnormal = array.dtype == np.float32 and abs(array[0]) < np.finfo(np.float32).smallest_normal
    return np.copysign(np.float32(0), array) if is_subnormal else array


def _target_of(op: Operation) -> str | None:
    """The buffer that it writes."""
    if _STORES.match(op.name):
        return op.operands[1]
    return op.operands[-1] if (op.name.startswith("linalg.") and op.body) or op.name == "memref.copy" else None


def _plain_name(op: Operation) -> str:
    """As `arith` or `math` has it."""
    dialect, _, name = op.name.partition(".")
    if dialect in ("arith", "math", "builtin"):
        return name
    called = _LIBRARY_CALL.search(op.text)
    if not called and dialect != "llvm":
        raise UnreadableError(op.name)
    name = called[1] if called else name
    return "trunci" if op.name == "llvm.trunc" else _FROM_LLVM.get(bare := name.removeprefix("intr."), bare)


def _element_of(op: Operation) -> str:
    found = _TYPE.match(op.result_type.lstrip("("))
    return found[2] if found else ""


def _width_of(element: str) -> int | None:
    """Of an integer."""
    return 64 if element == "index" else int(element[1:]) if re.fullmatch(r"i\d+", element) else None


def _plain(array: np.ndarray) -> np.ndarray:
    return array.astype(np.int64) if array.dtype.kind == "i" else array


def _reinterpreted(array: np.ndarray, element: str) -> np.ndarray:
    bits = array.astype(np.int64) if array.dtype.kind in "ib" else element_type_of(array).to_bits(array)
    if width := _width_of(element):
        return wrapped(bits, width)
    own = element_type(element)
    return own.from_bits(unsigned(bits, own.width))


def _literal(text: str, element: str) -> np.ndarray:
    if _width_of(element) or text.startswith("0x"):
        return _reinterpreted(np.array([int({"true": "1", "false": "0"}.get(text, text), 0)]), element)
    return element_type(element).cast(np.array([float(text)]))


def _on_floats(name: str, position: int, operands: list[np.ndarray], element: str, predicate: str | None) -> np.ndarray:
    arrays = tuple(I32.cast(each) if each.dtype.kind in "ib" else each for each in operands)
    if any(own.dtype != given.dtype and own != given for own, given in zip(arrays, operands, strict=True)):
        raise UnreadableError("an integer this large")
    sketch, result = Sketch(), BOOL if element == "i1" else I32 if _width_of(element) else element_type(element)
    inputs = [sketch.input(TensorType((1,), element_type_of(array))) for array in arrays]
    value = sketch.add(_FLOAT_OPS[name][position], inputs, TensorType((1,), result), predicate=predicate)
    (computed,) = reference(assemble(sketch.nodes, [value]), arrays)
    return computed if isinstance(result, FloatFormat) else wrapped(computed, _width_of(element) or 64)
