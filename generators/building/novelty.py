"""Which programs are worth most: those with combinations that have been little tried, for the time that they take."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..formats import ALL_FORMATS, FloatFormat
from ..graph.nodes import Node
from ..graph.ops import CONSTANT, OPS
from ..graph.program import Program
from .builder import generate_program
from .space import ProgramSpace

SHAPE_CLASSES = ("scalar", "dynamic", "ragged", "small tiles", "large tiles")
TABLE_SHAPE = (len(OPS), len(ALL_FORMATS), len(SHAPE_CLASSES))
"""Of a table with an entry for each combination."""

_OP_NUMBERS = {op: number for number, op in enumerate(OPS.values())}
_LARGE = 1024
# More would narrow the mix to whatever is rarest.
_CANDIDATES = 3
# Further candidates for one index lie this far apart, beyond any campaign's own indices.
_CANDIDATE_STRIDE = 1 << 40
# Differences below this are mostly noise, and come from a program's neighbours in its pack.
_USUAL_SECONDS = 1.5

Combination = tuple[int, int, int]


def format_of(node: Node) -> FloatFormat | None:
    """The narrowest float that the op touches, since that is the one that goes wrong."""
    floats = (each.element for each in (*node.operands, node.result) if isinstance(each.element, FloatFormat))
    return min(floats, key=lambda each: each.width, default=None)


def shape_class(node: Node) -> int:
    shape = max((each.shape for each in (*node.operands, node.result)), key=len)
    sizes = [dim for dim in shape if isinstance(dim, int)]
    if len(sizes) < len(shape):
        return SHAPE_CLASSES.index("dynamic")
    if any(size.bit_count() > 1 for size in sizes):
        return SHAPE_CLASSES.index("ragged")
    count = math.prod(sizes)
    return SHAPE_CLASSES.index("scalar" if count == 1 else "large tiles" if count >= _LARGE else "small tiles")


def combinations_in(programs: Iterable[Program]) -> list[Combination]:
    """Each program's own count once."""
    return [each for program in programs for each in dict.fromkeys(map(_combination, program.all_nodes)) if each]


def _combination(node: Node) -> Combination | None:
    own = None if node.op is CONSTANT else format_of(node)
    return own and (_OP_NUMBERS[node.op], ALL_FORMATS.index(own), shape_class(node))


@dataclass(frozen=True, eq=False)
class NoveltyScore:
    novelty: np.ndarray
    """For each combination, 1 if it was never tried with these flags and targets, and falling from there."""
    seconds: np.ndarray
    """For each op and type, the mean CPU time of a program that holds it."""

    def worth(self, program: Program) -> float:
        """By the mean and not the sum, so that long programs gain nothing."""
        ops, formats, shapes = np.array(combinations_in([program]) or [(0, 0, 0)]).T
        cost = max(_USUAL_SECONDS, float(self.seconds[ops, formats].max()))
        return float(self.novelty[ops, formats, shapes].mean()) / cost


def candidates(space: ProgramSpace, seed: int, index: int, novelty: NoveltyScore | None) -> list[Program]:
    """The programs that may be number `index`, the best first. Without `novelty` there is one."""
    if novelty is None:
        return [generate_program(space, seed, index)]
    return sorted(alternatives(space, seed, index), key=novelty.worth, reverse=True)


def alternatives(space: ProgramSpace, seed: int, index: int, count: int = _CANDIDATES) -> list[Program]:
    """Program number `index`, and some that can take its place."""
    return [generate_program(space, seed, index + number * _CANDIDATE_STRIDE) for number in range(count)]
