"""The body of one FlyDSL kernel. A thread computes one element, or a wave one element of a reduction."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ....generators.formats import BF16, BOOL, F16, F32, I8, ElementType, FloatFormat, IntType
from ....generators.graph import ops
from ....generators.graph.axes import axis_labels
from ....generators.graph.nodes import Node, Shape, Spelling, Value
from ....generators.graph.ops import Form, Op
from ....generators.graph.program import Program
from ....generators.printers.listing import Listing, product, size_name
from ....generators.printers.source import Origin
from ....generators.printers.torch_module import number_of

WAVE = 64
# One thread may walk a reduction that is no longer than this.
_SERIAL_LENGTH = 128

# The library functions are missing, since they link against ROCm's device libraries.
ELEMENTWISE = (
    *(ops.ADDF, ops.SUBF, ops.MULF, ops.DIVF, ops.NEGF, ops.ABSF, ops.COPYSIGN, ops.FMA, ops.CMPF, ops.SELECT),
    *(ops.MAXIMUMF, ops.MINIMUMF, ops.MAXNUMF, ops.MINNUMF),
    *(ops.EXTF, ops.TRUNCF, ops.SITOFP, ops.UITOFP, ops.FPTOSI, ops.FPTOUI, ops.BITCAST),
)
# A plain op is spelled as Python where FlyDSL has that. Any other calls the op of MLIR.
_PYTHON = {
    ops.ADDF: "{0} + {1}",
    ops.SUBF: "{0} - {1}",
    ops.MULF: "{0} * {1}",
    ops.DIVF: "{0} / {1}",
    ops.NEGF: "-{0}",
    **dict.fromkeys((ops.EXTF, ops.TRUNCF, ops.SITOFP, ops.FPTOSI), "{0}.to({type})"),
}
_RELATIONS = {"olt": "<", "ogt": ">", "ole": "<=", "oge": ">=", "oeq": "==", "une": "!="}
_TYPES = {BOOL: "Boolean", F32: "Float32", F16: "Float16", BF16: "BFloat16"}

Index = tuple[str, ...]


def _type(element: ElementType) -> str:
    own = f"Int{element.width}" if isinstance(element, IntType) else f"Float{element.name[1:]}"
    return f"fx.{_TYPES.get(element, own)}"


def _applied(
    op: Op, names: Sequence[str], result: ElementType, spelling: Spelling, predicate: str | None = None
) -> str:
    own, values = _type(result), [f"{each}.ir_value()" for each in names]
    if spelling is not Spelling.GENERIC and op in _PYTHON:
        return _PYTHON[op].format(*names, type=own)
    if spelling is not Spelling.GENERIC and predicate in _RELATIONS:
        return f" {_RELATIONS[predicate or '']} ".join(names)
    first = [f"arith.CmpFPredicate.{predicate.upper()}"] if predicate else [f"{own}.ir_type"] * (op.form is Form.CAST)
    return f"{own}({op.mlir.replace('math.', 'fx.math.')}({', '.join((*first, *values))}))"


@dataclass(frozen=True)
class _Scope:
    nodes: Mapping[Value, Node]
    """Those that are computed here. Any other value is `read`."""
    read: Callable[[Value, Index], str]
    names: dict[tuple[object, Index], str] = field(default_factory=dict)

    def inner(self) -> "_Scope":
        """For a block, whose names end with it."""
        return replace(self, names=dict(self.names))


class Kernel(Listing):
    def __init__(
        self,
        program: Program,
        origins: Sequence[Origin],
        buffers: Mapping[Value, str],
        node: Node,
        numbers: Iterator[int],
    ) -> None:
        super().__init__(margin=4)
        self.numbers, self.origin = numbers, origins[node.result.id]
        self._origins, self._all_buffers = origins, buffers
        self._touched: dict[Value, None] = {}
        self._depth = 0
        stored = set(buffers) - {node.result}
        scope = _Scope({op.result: op for op in program.nodes if op.result not in stored}, self._load)
        count = product(node.result.shape)
        if node.op.form is Form.REDUCE and not self._is_serial(node):
            self.blocks, guard = count, "lane == 0"
            self.write("lane = fx.Int32(fx.thread_idx.x)")
            self.write("place = fx.Int32(fx.block_idx.x)")
        else:
            self.blocks, guard = f"({count} + {WAVE - 1}) // {WAVE}", f"thread < {count}"
            self.write(f"thread = fx.Int32(fx.block_idx.x) * {WAVE} + fx.Int32(fx.thread_idx.x)")
            self.write(f"place = thread % ({count})")
        self._store(node.result, self._value(scope, node.result, self._split("place", node.result.shape)), guard)
        self.buffers = [buffers[value] for value in self._touched]
        shapes = (value.shape for value in (*self._touched, *node.operands))
        self.sizes = list(dict.fromkeys(size_name(dim) for shape in shapes for dim in shape if isinstance(dim, str)))

    @contextmanager
    def _block(self, heading: str) -> Iterator[None]:
        self.write(f"{heading}:")
        with self.indented():
            yield

    def _split(self, flat: str, shape: Shape) -> Index:
        if len(shape) == 1:
            return (flat,)
        steps = (f"{flat} // ({product(shape[at + 1 :])}) % {product((dim,))}" for at, dim in enumerate(shape))
        return tuple(self.assign(step, "i") for step in steps)

    def _load(self, value: Value, index: Index) -> str:
        self._touched[value] = None
        offset = " + ".join(f"{each} * {product(value.shape[at + 1 :])}" for at, each in enumerate(index))
        element, raw = value.element, f"{self._all_buffers[value]}[{offset.removesuffix(' * 1') or 0}]"
        if element is BOOL:
            return self.assign(f"fx.Int8({raw}) != fx.Int8(0)")
        if isinstance(element, FloatFormat) and element.width == I8.width:
            return self.assign(_applied(ops.BITCAST, [f"fx.Int8({raw})"], element, Spelling.GENERIC))
        return self.assign(f"{_type(element)}({raw})")

    def _store(self, value: Value, name: str, guard: str) -> None:
        self._touched[value] = None
        if value.element is BOOL:
            name = self.assign(_applied(ops.SELECT, [name, "fx.Int8(1)", "fx.Int8(0)"], I8, Spelling.GENERIC))
        elif isinstance(value.element, FloatFormat) and value.element.width == I8.width:
            name = self.assign(_applied(ops.BITCAST, [name], I8, Spelling.GENERIC))
        with self._block(f"if {guard}"):
            self.write(f"{self._all_buffers[value]}[place] = {name}")

    def _value(self, scope: _Scope, value: Value, index: Index) -> str:
        if (value, index) not in scope.names:
            node, outer = scope.nodes.get(value), self.origin
            # The lines of a loop's body belong to the loop.
            self.origin = self._origins[value.id] if node and not self._depth else outer
            scope.names[value, index] = self._compute(scope, node, index) if node else scope.read(value, index)
            self.origin = outer
        return scope.names[value, index]

    def _compute(self, scope: _Scope, node: Node, index: Index) -> str:
        element = node.result.element
        if node.op is ops.CONSTANT:
            bits = node.attributes.bits or 0
            number = number_of(element, bits) if isinstance(element, FloatFormat) else int(element.number(bits))
            return self.assign(f"{_type(element)}({number})")
        if node.op.form is Form.LOOP:
            return self._loop(scope, node, index)
        if node.op.form is Form.REDUCE:
            return self._reduce(scope, node, index)
        labels = axis_labels(node)
        at = dict(zip(labels.result, index, strict=True))
        pairs = zip(node.operands, labels.operands, strict=True)
        names = [self._value(scope, value, tuple(at[letter] for letter in letters)) for value, letters in pairs]
        if not node.op.is_elementwise:
            return names[0]
        return self.assign(_applied(node.op, names, element, node.spelling, node.attributes.predicate))

    @staticmethod
    def _reduced(node: Node) -> Shape:
        return tuple(node.operands[0].shape[axis] for axis in node.attributes.axes or ())

    def _is_serial(self, node: Node) -> bool:
        length = product(self._reduced(node))
        return node.spelling is Spelling.GENERIC and length.isdigit() and int(length) <= _SERIAL_LENGTH

    def _reduce(self, scope: _Scope, node: Node, index: Index) -> str:
        labels, element, combiner = axis_labels(node), node.result.format, node.op.combiner
        assert combiner is not None
        is_serial, length, step = self._is_serial(node), product(self._reduced(node)), self.new_name("r")
        total = self.assign(f'{_type(element)}(float("{combiner.identity}"))')

        def take_in(term: str) -> None:
            self.write(f"{total} = {_applied(combiner, [total, term], element, node.spelling)}")

        with self._block(f"for {step} in range({length if is_serial else f'lane, {length}, {WAVE}'})"):
            within = self._split(f"fx.Int32({step})", self._reduced(node))
            at = dict(zip(labels.result + labels.reduced, index + within, strict=True))
            take_in(self._value(scope.inner(), node.operands[0], tuple(at[letter] for letter in labels.operands[0])))
        if not is_serial:
            with self._block(f"for stage in range_constexpr({WAVE.bit_length() - 1})"):
                take_in(self.assign(f"{total}.shuffle_xor(fx.Int32(1 << stage), fx.Int32({WAVE}))"))
        return total

    def _loop(self, scope: _Scope, node: Node, index: Index) -> str:
        body, is_plain = node.body, node.spelling is Spelling.PLAIN
        outer = dict(zip(body.inputs[1:], node.body_operands, strict=True))
        starts = node.body_operands[: len(body.results)]
        carried = [self.assign(self._value(scope, start, index)) for start in starts]
        limit = self._value(scope, node.operands[0], ()) if node.op is not ops.FOR else node.attributes.count
        counter = self.new_name("c")
        if node.op is ops.FOR:
            heading = f"for {counter} in {'range_constexpr' if node.spelling is Spelling.GENERIC else 'range'}({limit})"
        else:
            self.write(f"{counter} = fx.Int32(0)")
            compared = f"arith.cmpi(arith.CmpIPredicate.slt, {counter}.ir_value(), {limit}.ir_value())"
            heading = (
                f"if {limit}" if node.op is ops.IF else f"while {f'{counter} < {limit}' if is_plain else compared}"
            )
        around, state = scope.inner(), dict(zip(body.inputs, (f"fx.Int32({counter})", *carried), strict=False))

        def read(value: Value, at: Index) -> str:
            return state.get(value) or self._value(around, outer[value], at)

        with self._block(heading):
            self._depth += 1
            inside = _Scope({op.result: op for op in body.nodes}, read)
            following = [self._value(inside, result, index) for result in body.results]
            self._depth -= 1
            self.write(f"{', '.join(carried)} = {', '.join(following)}")
            if node.op is ops.WHILE:
                self.write(f"{counter} = {counter} + 1")
        return carried[node.attributes.output or 0]
