"""Triggers: the ops that bring on a known failure to compile or run."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..generators.axes import axis_labels
from ..generators.formats import ElementType
from ..generators.graph import Dim, Node
from ..generators.ops import CONSTANT, PREDICATES
from ..generators.program import Program
from .patterns import occurrences


@dataclass(frozen=True)
class Trigger:
    """A pattern as small as reduction could make it. Whatever is left in it is taken to be needed."""

    signature: str
    symptom: str
    """What a log must say to be this failure."""
    pattern: Program
    siblings: Mapping[ElementType, tuple[ElementType, ...]]
    """For a type in the pattern, the others that were seen to fail in its place."""
    any_spelling: bool = False
    """Set if it was seen to fail in another spelling too."""
    scalars_only: bool = False
    """Set if it was only ever seen on single elements, which then may be the cause."""

    def nodes_in(self, program: Program) -> list[Node]:
        return list(occurrences(self.pattern, program, self._fits))

    def _fits(self, wanted: Node, node: Node) -> bool:
        if wanted.op is not node.op or len(wanted.operands) > len(node.operands):
            return False
        pairs = zip((wanted.result, *wanted.operands), (node.result, *node.operands), strict=False)
        extents = list(zip(_extents(wanted), _extents(node), strict=True))
        return (
            all(b.element is a.element or b.element in self.siblings.get(a.element, ()) for a, b in pairs)
            and (self.any_spelling or wanted.spelling is node.spelling)
            and wanted.attributes.predicate in (None, PREDICATES[0], node.attributes.predicate)
            and all(_is_at_least(found, needed) for needed, found in extents)
            and not (self.scalars_only and any(found for _, found in extents))
        )


def only_scalars(nodes: Iterable[Node]) -> bool:
    return not any(any(_extents(node)) for node in nodes if node.op is not CONSTANT)


def _extents(node: Node) -> tuple[list[Dim], list[Dim]]:
    """The sizes other than 1 of the op's parallel loops, and of its reducing loops."""
    labels = axis_labels(node)
    pairs = zip((*labels.operands, labels.result), (*node.operands, node.result), strict=True)
    sizes = {letter: dim for letters, value in pairs for letter, dim in zip(letters, value.shape, strict=True)}
    parallel, reducing = (
        [sizes[each] for each in group if sizes[each] != 1] for group in (labels.result, labels.reduced)
    )
    return parallel, reducing


def _is_at_least(found: list[Dim], needed: list[Dim]) -> bool:
    """Whether the loops are as many, as long, as ragged and as dynamic. A dynamic size may be any size."""
    found_static, needed_static = ([dim for dim in dims if isinstance(dim, int)] for dims in (found, needed))
    dynamic = len(found) - len(found_static)
    if len(found) < len(needed) or dynamic < len(needed) - len(needed_static):
        return False
    long_enough = math.prod(found_static) >= math.prod(needed_static)
    return dynamic > 0 or (long_enough and _is_ragged(found_static) >= _is_ragged(needed_static))


def _is_ragged(sizes: list[int]) -> bool:
    """Whether a vector loop would need a tail."""
    return any(size.bit_count() > 1 for size in sizes)
