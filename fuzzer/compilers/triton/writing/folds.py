"""Reductions, argmax and scans."""

from collections.abc import Callable

from .....generators.formats import F32, ElementType, FloatFormat
from .....generators.graph import ops
from .....generators.graph.axes import axis_labels
from .....generators.graph.nodes import Node, Spelling
from .....generators.graph.ops import Op
from .elementwise import arithmetic, constant, converted, type_of
from .kernel import CannotFuseError, Kernel
from .tiles import (
    COLUMN,
    LEAST_DOT,
    ROW,
    Index,
    Term,
    along_tile,
    mask_of,
    shape_of,
    split,
    static_length,
    variables_of,
)

# Where a tile has no axis to spare, a fold takes one term after the other.
_MAX_SERIAL_LENGTH = 64
# Down columns, a step takes this many times `ROWS`.
_ROWS_A_STEP = 8
_ALONG_AXIS = {
    **dict.fromkeys((ops.ADDF, ops.ADDI), "tl.sum({0}, {1})"),
    ops.MAXNUMF: "tl.max({0}, {1})",
    ops.MINNUMF: "tl.min({0}, {1})",
    ops.MAXIMUMF: "tl.reduce({0}, {1}, maximum)",
    ops.MINIMUMF: "tl.reduce({0}, {1}, minimum)",
}
MINUS_INFINITY = 'float("-inf")'
COMBINERS = {"maximum": ops.MAXIMUMF, "minimum": ops.MINIMUMF}
"""Functions that a script must define."""

Letters = dict[str, Term]
"""The position along each of an op's axes."""


def operand_at(kernel: Kernel, node: Node, position: int, at: Letters) -> Term:
    return kernel.value(node.operands[position], tuple(at[letter] for letter in axis_labels(node).operands[position]))


def as_type(kernel: Kernel, term: Term, source: ElementType, target: ElementType) -> Term:
    return term if source is target else kernel.named(term.formatted(converted("{0}", source, target)))


def masked(kernel: Kernel, term: Term, along: Term, filler: str) -> Term:
    """With `filler` past the end."""
    mask = mask_of(along.variables)
    return kernel.named(term.formatted(f"tl.where({mask}, {{0}}, {filler})", along)) if mask else term


def reduction(kernel: Kernel, node: Node, index: Index) -> Term:
    own, combiner = node.result.element, node.op.combiner
    assert combiner is not None
    wide = F32 if node.spelling is Spelling.PLAIN else own
    total = folded(
        kernel, node, index, combiner, wide, lambda at: as_type(kernel, operand_at(kernel, node, 0, at), own, wide)
    )
    return as_type(kernel, total, wide, own)


def folded(
    kernel: Kernel, node: Node, index: Index, combiner: Op, element: ElementType, term_at: Callable[[Letters], Term]
) -> Term:
    """Over the axes that the op's result lacks."""
    kernel.require_once(node, index)
    labels, variables = axis_labels(node), variables_of(index)
    shape = tuple(labels.sizes(node)[letter] for letter in labels.reduced)
    length, taken = static_length(shape), along_tile(variables)
    axis, combine = ROW if COLUMN in taken else COLUMN, arithmetic(combiner, element)
    number = element.clip(combiner.identity) if isinstance(element, FloatFormat) else 0
    identity = kernel.named(Term(constant(element, int(element.to_bits(element.cast(number)))))).text

    def term_of(place: Term) -> Term:
        at = dict(zip(labels.result + labels.reduced, index + split(place, shape), strict=True))
        return kernel.filled(term_at(at), variables | place.variables)

    def start(tile: str) -> str:
        return kernel.fresh(identity if tile == "()" else f"tl.broadcast_to({identity}, {tile})", "total")

    if len(taken) == 2:
        if not length or length > _MAX_SERIAL_LENGTH or (node.spelling is Spelling.PLAIN and not kernel.dots):
            raise CannotFuseError(node.result)
        total = start(shape_of(variables))
        with kernel.counting(length) as step:
            kernel.write(f"{total} = {combine.format(total, term_of(step).text)}")
        return Term(total, variables)
    if axis == COLUMN and length and kernel.takes_whole_rows(length):
        place = kernel.whole(length, COLUMN)
        total = masked(kernel, term_of(place), place, identity).text
    else:
        if kernel.dots:
            block = kernel.block(shape, ("TILE_M", "TILE_N")[axis], LEAST_DOT)
        else:
            block = kernel.block(shape, "ROWS", factor=_ROWS_A_STEP) if axis == ROW else kernel.block(shape, "COLUMNS")
        sizes = {side: variable.block for side, variable in taken.items()} | {axis: block.name}
        total = start(f"({', '.join(sizes[side] for side in sorted(sizes))},)")
        with kernel.sweep(shape, block, [axis]) as (place,):
            kernel.write(f"{total} = {combine.format(total, masked(kernel, term_of(place), place, identity).text)}")
    along = _ALONG_AXIS[combiner].format(total, int(ROW in taken)) + "[:, None]" * (ROW in taken)
    # `tl.max` gives NaN for a row of nothing else, where the op gives what it starts from.
    along = combine.format(f"{along}.to({type_of(element)})", identity) if combiner.kin is ops.MAXNUMF else along
    return kernel.named(Term(along + f".to({type_of(element)})" * (element is not F32), variables))


def _whole_row(kernel: Kernel, node: Node, others: Index) -> tuple[Term, Index]:
    """The positions along the op's axis, and the index of the operand that has them."""
    if kernel.dots:
        raise CannotFuseError(kernel.dots[0].result)
    kernel.require_once(node, others)
    if COLUMN in along_tile(variables_of(others)):
        raise CannotFuseError(node.result)
    place = kernel.whole(int(node.operands[0].shape[node.axis]), COLUMN)
    return place, (*others[: node.axis], place, *others[node.axis :])


def argmax(kernel: Kernel, node: Node, index: Index) -> Term:
    place, within = _whole_row(kernel, node, index)
    row = kernel.filled(kernel.value(node.operands[0], within), variables_of(within))
    has_rows = ROW in along_tile(variables_of(index))
    # In a row with a NaN any position will do, but not one past the end.
    found = f"tl.argmax({masked(kernel, row, place, MINUS_INFINITY).text}, {int(has_rows)})"
    last = int(node.operands[0].shape[node.axis]) - 1
    return kernel.named(Term(f"tl.minimum({found}, {last}){'[:, None]' * has_rows}", variables_of(index)))


def running_sum(kernel: Kernel, node: Node, index: Index) -> Term:
    _, within = _whole_row(kernel, node, (*index[: node.axis], *index[node.axis + 1 :]))
    if within != index:
        raise CannotFuseError(node.result)
    row = kernel.filled(kernel.value(node.operands[0], index), variables_of(index))
    axis = int(ROW in along_tile(row.variables))
    return kernel.named(row.formatted(f"tl.cumsum({{0}}, {axis}).to({type_of(node.result.element)})"))
