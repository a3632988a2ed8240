"""The parts that a program is made of. `program.py` puts them together and checks them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from .formats import ElementType, FloatFormat
from .ops import Op

Dim = int | str
"""A size, or the name of a dynamic size. Dimensions with one name are equal at run time."""
Shape = tuple[Dim, ...]


@dataclass(frozen=True)
class TensorType:
    shape: Shape
    element: ElementType

    def __str__(self) -> str:
        sizes = "".join("?x" if isinstance(dim, str) else f"{dim}x" for dim in self.shape)
        return sizes + self.element.name

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(dim for dim in self.shape if isinstance(dim, str))

    def with_element(self, element: ElementType) -> "TensorType":
        return replace(self, element=element)

    def sized(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(sizes[dim] if isinstance(dim, str) else dim for dim in self.shape)


@dataclass(frozen=True)
class Value:
    """A tensor. Its id survives edits, so an edited program can be compared with the original."""

    id: int
    type: TensorType

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def element(self) -> ElementType:
        return self.type.element

    @property
    def format(self) -> FloatFormat:
        assert isinstance(self.type.element, FloatFormat), f"{self.type} holds no floats"
        return self.type.element


class Spelling(StrEnum):
    """Ways to print one op. They mean the same, and take different paths through a compiler."""

    PLAIN = "plain"
    """`arith` on tensors, or a named op."""
    GENERIC = "generic"
    """A `linalg.generic` of its own."""


@dataclass(frozen=True)
class Attributes:
    bits: int | None = None
    """A constant's bit pattern."""
    predicate: str | None = None
    axes: tuple[int, ...] | None = None
    """The axes that a reduction removes."""
    equation: str | None = None
    """A matmul in einsum notation, such as `mk,kn->mn`."""


@dataclass(frozen=True)
class Node:
    op: Op
    operands: tuple[Value, ...]
    result: Value
    attributes: Attributes = field(default_factory=Attributes)
    spelling: Spelling = Spelling.PLAIN
