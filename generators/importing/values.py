"""What an MLIR value stands for during an import."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..graph.nodes import Value

Tensor = np.ndarray | Value
"""Known now, or computed by the graph. A scalar has rank 0. Known integers are int64, or bool for `i1`."""


class NotImportableError(Exception):
    """The oracle lacks this. The message is a noun phrase."""


class UndefinedBehaviourError(Exception):
    """These inputs give the program no meaning."""


@dataclass(frozen=True)
class Unknown:
    """The result of an op that the oracle lacks, and of all that depends on it."""

    what: str
    line: int | None


@dataclass(frozen=True, eq=False)
class Unwritten:
    """A `tensor.empty`, of which parts may have been filled."""

    content: Tensor
    written: np.ndarray


class Complex(NamedTuple):
    real: "Held"
    imaginary: "Held"


Held = Tensor | Unknown | Unwritten | Complex

FROM_FLOATS = "computed from floats"
"""It ends the name of what the oracle lacks only because it does not know such a value yet."""


class DependsOnUnknownError(Exception):
    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown


def readable(held: Held) -> Tensor:
    if isinstance(held, Unknown):
        raise DependsOnUnknownError(held)
    if isinstance(held, Unwritten):
        raise NotImportableError("a read of a tensor.empty, whose contents are undefined")
    if isinstance(held, Complex):
        raise NotImportableError("this op on complex numbers")
    return held


def part_of(held: Held, part: int) -> Held:
    """0 is the real part, and 1 the imaginary. Anything but a complex number is left as it is."""
    return held[part] if isinstance(held, Complex) else held


def is_known(held: Held, or_unwritten: bool = False) -> bool:
    if isinstance(held, Complex):
        return all(is_known(part, or_unwritten) for part in held)
    return isinstance(held.content if or_unwritten and isinstance(held, Unwritten) else held, np.ndarray)


def known(held: Held) -> np.ndarray:
    tensor = readable(held)
    if isinstance(tensor, Value):
        raise NotImportableError(f"an index, size or condition that is {FROM_FLOATS}")
    return tensor


def shape_of(held: Held) -> tuple[int, ...]:
    held = part_of(held, 0)
    tensor = held.content if isinstance(held, Unwritten) else readable(held)
    return tensor.type.sized({}) if isinstance(tensor, Value) else tensor.shape


@dataclass(frozen=True, eq=False)
class Spread:
    """A value inside a loop nest. Each axis of the tensor is one of the loops."""

    tensor: Tensor
    loops: tuple[int, ...] = ()
