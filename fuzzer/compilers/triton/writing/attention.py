"""Flash attention: one pass over the keys, which rescales what it has summed whenever the greatest score rises."""

import math

from .....generators.formats import BOOL, F32
from .....generators.graph.axes import axis_labels
from .....generators.graph.nodes import Node
from .elementwise import converted
from .folds import MINUS_INFINITY, as_type, masked, operand_at
from .kernel import CannotFuseError, Kernel
from .products import IN_FULL, LEAST_DEPTH, factor_tile, sides_of
from .tiles import COLUMN, ROW, Index, Term, shape_of, variables_of

_LOG2_E = math.log2(math.e)


def attention(kernel: Kernel, node: Node, index: Index) -> Term:
    if sides_of(kernel, node, index, "m", "n")[0] != ROW:
        raise CannotFuseError(node.result)
    labels, own, variables = axis_labels(node), node.operands[0].element, variables_of(index)
    at, sizes, precision = dict(zip(labels.result, index, strict=True)), labels.sizes(node), IN_FULL * (own is F32)
    across, down = (kernel.whole(int(sizes["k"]), axis, LEAST_DEPTH) for axis in (COLUMN, ROW))
    query = factor_tile(kernel, operand_at(kernel, node, 0, at | {"k": across}), own, at["m"], across)
    scale = as_type(kernel, operand_at(kernel, node, 3, at), node.operands[3].element, F32)
    scale = kernel.named(scale.formatted(f"{{0}} * {_LOG2_E}"))
    rows = shape_of(at["m"].variables)
    top, weight = (kernel.fresh(f"tl.full({rows}, {start}, tl.float32)") for start in (MINUS_INFINITY, 0.0))
    total = kernel.fresh(f"tl.zeros({shape_of(variables)}, tl.float32)", "total")
    keys = (sizes["s"],)
    with kernel.sweep(keys, kernel.block(keys, "TILE_K", LEAST_DEPTH), (COLUMN, ROW)) as (in_scores, in_values):
        key = factor_tile(kernel, operand_at(kernel, node, 1, at | {"k": down, "s": in_scores}), own, in_scores, down)
        tile = variables_of((*index, in_scores)) - at["n"].variables
        scores = Term(kernel.fresh(f"tl.dot({query.text}, {key.text}{precision}) * {scale.text}"), tile)
        for mask in node.operands[4:]:
            given = operand_at(kernel, node, 4, at | {"s": in_scores})
            added = f"{{0}} + {converted('{1}', mask.element, F32)} * {_LOG2_E}"
            kept = f"tl.where({{1}}, {{0}}, {MINUS_INFINITY})"
            scores = kernel.named(scores.formatted(kept if mask.element is BOOL else added, given))
        scores = masked(kernel, scores, in_scores, MINUS_INFINITY)
        higher = kernel.fresh(f"tl.maximum({top}, tl.max({scores.text}, 1)[:, None])")
        # While every key so far is masked, there is nothing to take away.
        shift = kernel.fresh(f"tl.where({higher} == {MINUS_INFINITY}, 0.0, {higher})")
        powers, decay = (kernel.fresh(f"tl.exp2({each} - {shift})") for each in (scores.text, top))
        values = factor_tile(kernel, operand_at(kernel, node, 2, at | {"s": in_values}), own, at["n"], in_values)
        kernel.write(f"{total} = tl.dot({converted(powers, F32, own)}, {values.text}, {total} * {decay}{precision})")
        kernel.write(f"{weight} = {weight} * {decay} + tl.sum({powers}, 1)[:, None]")
        kernel.write(f"{top} = {higher}")
    return as_type(kernel, kernel.named(Term(f"{total} / {weight}", variables)), F32, node.result.element)
