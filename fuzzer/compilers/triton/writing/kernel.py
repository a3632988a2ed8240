"""One kernel. It stores one value, and computes all that it needs on the way, but for what other kernels store."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from .....generators.formats import BOOL, FLOATS
from .....generators.graph import ops
from .....generators.graph.nodes import Dim, Node, Spelling, Value
from .....generators.graph.ops import Form, Op
from .....generators.printers.listing import product
from .....generators.printers.source import Origin
from .tiles import (
    COLUMN,
    LEAST_DOT,
    ROW,
    ZERO,
    Index,
    Term,
    Tiles,
    Variable,
    mask_of,
    power_of_two,
    static_length,
    variables_of,
)

Frame = tuple[int | None, int | None]
"""The axes of the stored value that are the rows and the columns of its tiles. Along the others they have size 1."""
Rule = Callable[["Kernel", Node, Index], Term]
MAX_WHOLE_ROW = 1 << 13
_SUMMARISING = (Form.REDUCE, Form.ARGMAX, Form.MATMUL, Form.SCAN)
# Short rows are put together until a tile has about this many elements for each of `ROWS`.
_ROW_ELEMENTS = 256


class CannotFuseError(Exception):
    """This value cannot be computed on the kernel's tiles. It needs other tiles, or a kernel of its own."""

    def __init__(self, value: Value) -> None:
        self.value = value


@dataclass(frozen=True)
class Graph:
    nodes: Mapping[Value, Node]
    origins: Mapping[Value, Origin]
    buffers: Mapping[Value, str]
    rules: Mapping[Op, Rule]
    is_dot: Callable[[Node], bool]

    def fused_into(self, node: Node) -> list[Node]:
        """It and its ancestors, up to those that are stored."""
        found = {node.result: node}
        for each in (waiting := [node]):
            new = [self.nodes[value] for value in dict.fromkeys(each.operands) if value not in (*self.buffers, *found)]
            found |= {own.result: own for own in new}
            waiting += new
        return waiting


class Kernel(Tiles):
    def __init__(self, graph: Graph, root: Node) -> None:
        super().__init__()
        self.graph, self.root, self.origin = graph, root, graph.origins[root.result]
        self.touched: dict[Value, None] = {}
        self.grid: list[tuple[Dim, str]] = []
        """For each axis, its size and that of a tile."""
        self.fused = graph.fused_into(root)
        self.dots = [node for node in self.fused if graph.is_dot(node)]
        self._spread: set[Variable] = set()

    @cached_property
    def is_row_wise(self) -> bool:
        """Whether it uses the summary of a row for each of the row's elements, as a softmax or a norm does."""
        broadcasts = (node for node in self.fused if node.op is ops.BROADCAST)
        return any(node.op.form in _SUMMARISING for each in broadcasts for node in self.graph.fused_into(each))

    def frames(self) -> Iterator[Frame]:
        """The likeliest first."""
        shape = self.root.result.shape
        last, is_summary = len(shape) - 1, any(node.op.form in _SUMMARISING for node in self.fused)
        by_size = sorted(range(len(shape)), key=lambda axis: (static_length(shape[axis : axis + 1]) or 8, axis))[::-1]
        yield from ((row, column) for column in range(last, -1, -1) for row in by_size if row < column)
        if shape:
            is_by_rows = is_summary and not self.is_row_wise and self.root.spelling is not Spelling.FUSED
            yield from ((last, None), (None, last))[:: 1 if is_by_rows else -1]
            yield from ((None, axis) for axis in range(last))
        yield None, None

    def takes_whole_rows(self, length: int | None) -> bool:
        if not length or self.dots:
            return False
        is_needed = any(node.op is ops.CUMSUM for node in self.fused)
        return is_needed or (length <= MAX_WHOLE_ROW and self.root.spelling is Spelling.PLAIN)

    def write_body(self, frame: Frame) -> None:
        """Raises CannotFuseError."""
        value, column = self.root.result, frame[COLUMN]
        has_own_columns = self.is_row_wise or any(node.op is ops.CUMSUM for node in self.fused)
        inner = column if has_own_columns and not self.dots else None
        self.write("place = tl.program_id(0)")
        at = {axis: self._from_grid(axis, frame) for axis in reversed(range(value.type.rank)) if axis != inner}
        with ExitStack() as loops:
            if inner is not None:
                dim = value.shape[inner : inner + 1]
                if self.takes_whole_rows(length := static_length(dim)):
                    at[inner] = self.whole(length or 0, COLUMN)
                else:
                    (at[inner],) = loops.enter_context(self.sweep(dim, self.block(dim, "COLUMNS"), [COLUMN]))
            index = tuple(at[axis] for axis in sorted(at))
            term, mask = self.filled(self.value(value, index), variables_of(index)), mask_of(variables_of(index))
            stored = term.text + ".to(tl.int8)" * (value.element is BOOL)
            self.write(f"tl.store({self._address(value, index).text}, {stored}{f', mask={mask}' * bool(mask)})")

    def _from_grid(self, axis: int, frame: Frame) -> Term:
        shape = self.root.result.shape
        dim = shape[axis : axis + 1]
        size = product(dim)
        if axis not in frame:
            self.grid.append((dim[0], "1"))
            position = ZERO if size == "1" else self.defined(Variable(self._next_place(size)))
        else:
            side = frame.index(axis)
            if self.dots:
                block = self.block(dim, ("TILE_M", "TILE_N")[side], LEAST_DOT)
            else:
                column = frame[COLUMN]
                width = side == ROW and column is not None and static_length((shape[column],))
                factor = max(1, _ROW_ELEMENTS // power_of_two(width or _ROW_ELEMENTS))
                block = self.block(dim, ("ROWS", "COLUMNS")[side], factor=factor)
            self.grid.append((dim[0], block.name))
            place = self._next_place(f"tl.cdiv({size}, {block.name})")
            position = self.positions(f"{place} * {block.name}", block, size, side)
        self._spread |= position.variables if size != "1" else set()
        return position

    def _next_place(self, count: str) -> str:
        name = self.fresh(f"place % {count}", "i")
        self.write(f"place //= {count}")
        return name

    def require_once(self, node: Node, index: Index) -> None:
        """A costly op is not fused where several workgroups would compute the same elements of it."""
        if not self._spread <= variables_of(index):
            raise CannotFuseError(node.result)

    def value(self, value: Value, index: Index) -> Term:
        def make() -> Term:
            if value in self.graph.buffers and value != self.root.result:
                return self._load(value, index)
            node, outer = self.graph.nodes[value], self.origin
            self.origin = self.graph.origins[value]
            term = self.graph.rules[node.op](self, node, index)
            self.origin = outer
            return term

        return self.once((value, index), variables_of(index), make)

    def _address(self, value: Value, index: Index) -> Term:
        self.touched[value] = None
        strides = (product(value.shape[axis + 1 :]) for axis in range(len(index)))
        parts = (each.text + f" * {by}" * (by != "1") for each, by in zip(index, strides, strict=True) if each != ZERO)
        return Term(" + ".join((self.graph.buffers[value], *parts)), variables_of(index))

    def _load(self, value: Value, index: Index) -> Term:
        address, mask = self._address(value, index), mask_of(variables_of(index))
        zero = "0.0" if value.element in FLOATS else "0"
        text = f"tl.load({address.text}{f', mask={mask}, other={zero}' * bool(mask)})"
        return self.named(Term(text + " != 0" * (value.element is BOOL), address.variables, is_zero_in_tails=True))
