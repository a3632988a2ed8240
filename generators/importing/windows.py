"""Recognises a convolution in the indexing maps of a sum of products."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..graph.axes import WINDOWS
from .bindings import ir
from .reading import evaluate_affine


@dataclass(frozen=True)
class Windows:
    equation: str
    step: int
    dilation: int


def windows_in(image: Any, weights: Any, kept: Sequence[int], reduced: Collection[int]) -> Windows | None:
    """None unless the first map slides one or two windows of the second over its operand, both alike."""
    if not all(isinstance(index, ir.AffineDimExpr) for index in weights.results):
        return None
    of_weights, indices = [index.position for index in weights.results], list(image.results)
    sliding = [index for index in indices if not isinstance(index, ir.AffineDimExpr)]
    if not 0 < len(sliding) <= len(WINDOWS):
        return None
    letters, of_image, strides = dict[int, str](), "", set[tuple[int, int]]()
    free = list(WINDOWS)[-len(sliding) :]
    for index in indices:
        if isinstance(index, ir.AffineDimExpr):
            loop = index.position
            is_shared = loop in of_weights
            has_groups = len(reduced) > len(sliding)
            letters[loop] = "n" if not is_shared else "g" if loop in kept and has_groups else "c"
            of_image += letters[loop]
            continue
        factors = _factors(index, image.n_dims)
        positions, places = ([loop for loop in factors if loop in loops] for loops in (kept, reduced))
        if len(positions) != 1 or len(places) != 1:
            return None
        of_image += free.pop(0)
        letters[positions[0]], letters[places[0]] = WINDOWS[of_image[-1]]
        strides.add((factors[positions[0]], factors[places[0]]))
    letters |= {loop: "f" for loop in of_weights if loop not in letters}
    is_plain = {letters.get(loop) for loop in reduced} <= {*"cij"} and {*reduced} <= {*of_weights}
    if not is_plain or len(strides) > 1 or len({*letters.values()}) != image.n_dims or len({*of_image}) < len(indices):
        return None
    spelt = ("".join(letters[loop] for loop in loops) for loops in (of_weights, kept))
    return Windows("{},{}->{}".format(of_image, *spelt), *strides.pop())


def _factors(index: Any, loops: int) -> dict[int, int]:
    """By loop. Empty unless the index is a sum of their positive multiples."""
    if any(word in str(index) for word in ("mod", "div", "-")) or evaluate_affine(index, [0] * loops):
        return {}
    steps = (evaluate_affine(index, unit) for unit in np.eye(loops, dtype=int).tolist())
    return {loop: step for loop, step in enumerate(steps) if step}
