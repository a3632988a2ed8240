"""What printers of every language keep track of: the lines so far, the op that each came from, and names."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from ..graph.nodes import Node, Shape, Value
from ..graph.program import Program
from .source import Origin, Source

T = TypeVar("T")


def origins_in(programs: Sequence[Program]) -> list[Origin]:
    """Indexed by the id that each value has in `side_by_side(programs)`."""
    return [Origin(position, value.id) for position, program in enumerate(programs) for value in program.values]


def size_name(symbol: str) -> str:
    return f"size_{symbol}"


def product(shape: Shape) -> str:
    """The number of elements, as a Python expression."""
    static = math.prod(dim for dim in shape if isinstance(dim, int))
    factors = [size_name(dim) for dim in shape if isinstance(dim, str)]
    return " * ".join([*factors, *[str(static)] * (static > 1 or not factors)])


class Listing:
    def __init__(self, margin: int = 0, indent: int = 4, stem: str = "v") -> None:
        """Lines start after `margin` spaces, and `indent` more for each block. New names begin with `stem`."""
        self.lines: list[tuple[str, Origin | None]] = []
        self.origin: Origin | None = None
        """Of the lines that are written next."""
        self.names: dict[Value, str] = {}
        self.numbers: Iterator[int] = itertools.count()
        self._margin, self._indent, self._stem = margin, indent, stem
        self._written: dict[Hashable, Any] = {}

    def write(self, *lines: str) -> None:
        self.lines += [(" " * self._margin + line, self.origin) for line in lines]

    def new_name(self, stem: str = "") -> str:
        return f"{stem or self._stem}{next(self.numbers)}"

    def assign(self, expression: str, stem: str = "") -> str:
        """Gives the expression a new name, and returns that."""
        name = self.new_name(stem)
        self.write(f"{name} = {expression}")
        return name

    @contextmanager
    def indented(self) -> Iterator[None]:
        self._margin += self._indent
        yield
        self._margin -= self._indent

    @contextmanager
    def scope(self, inputs: Sequence[Value], names: Sequence[str]) -> Iterator[None]:
        """For one program, since each has its own ids and its own names for dynamic sizes."""
        outer = self.names, self._written
        self.names, self._written = dict(zip(inputs, names, strict=True)), {}
        yield
        self.names, self._written = outer

    def once(self, key: Hashable, write: Callable[[], T]) -> T:
        """Calls `write` only for the first use of `key` in this scope."""
        if key not in self._written:
            self._written[key] = write()
        return self._written[key]

    def loop_result(self, node: Node, write_loop: Callable[[], Sequence[str]]) -> str:
        """A loop with several results is several nodes. `write_loop` returns the names of them all."""
        return self.once(node.loop_identity, write_loop)[node.attributes.output or 0]

    def source(self, head: Sequence[str], tail: Sequence[str], suffix: str) -> Source:
        """The lines, between others that come from no op."""
        origins = {number: origin for number, (_, origin) in enumerate(self.lines, start=len(head) + 1) if origin}
        return Source("\n".join([*head, *(line for line, _ in self.lines), *tail]), suffix, origins)
