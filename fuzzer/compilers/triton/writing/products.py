"""Matmuls: `tl.dot` or `tl.dot_scaled` in a loop along the sum, and plain sums where a factor is a vector."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from .....generators.formats import F4E2M1FN, F8E4M3FN, F8E5M2, F16, F32, FP8, I32, ElementType, IntType
from .....generators.graph import ops
from .....generators.graph.axes import axis_labels
from .....generators.graph.nodes import Node, Value
from .....generators.printers.listing import product
from .elementwise import constant, type_of
from .folds import Letters, as_type, folded, masked, operand_at
from .kernel import CannotFuseError, Kernel
from .tiles import (
    COLUMN,
    LEAST_DOT,
    ROW,
    ZERO,
    Block,
    Index,
    Term,
    along_tile,
    shape_of,
    split,
    static_length,
    variables_of,
)

SCALED_FORMATS: dict[ElementType, str] = {F4E2M1FN: "e2m1", F8E4M3FN: "e4m3", F8E5M2: "e5m2"}
SCALED_EQUATION, SCALED_BLOCK = "mgk,ngk->mn", 32
# Matrix instructions on types of 8 bits take this many terms.
LEAST_DEPTH = 32
IN_FULL = ', input_precision="ieee"'


def is_dot(node: Node) -> bool:
    if node.op is not ops.MATMUL:
        return node.op is ops.ATTENTION
    labels = axis_labels(node)
    return all(set(labels.result) - set(letters) for letters in labels.operands[:2])


def sides_of(kernel: Kernel, node: Node, index: Index, rows: str, columns: str) -> tuple[int, int]:
    """The tile's axes along which these letters run. No other letter may."""
    kernel.require_once(node, index)
    at = dict(zip(axis_labels(node).result, index, strict=True))
    others = [letter for letter in at if letter not in rows + columns]
    first, second, rest = ([*along_tile(variables_of(at[each] for each in own))] for own in (rows, columns, others))
    if rest or sorted((first, second)) != [[ROW], [COLUMN]]:
        raise CannotFuseError(node.result)
    return first[0], second[0]


def factor_tile(kernel: Kernel, term: Term, element: ElementType, across: Term, along: Term) -> Term:
    """As `tl.dot` takes it: in full, and with zeros where the sum runs past its end."""
    if not (term.is_zero_in_tails and along.variables <= term.variables):
        term = masked(kernel, term, along, kernel.named(Term(constant(element, 0))).text)
    return kernel.filled(term, across.variables | along.variables)


def _precision_of(kernel: Kernel, element: ElementType) -> str:
    if element is not F32:
        return ""
    kernel.constants["PRECISION"] = "PRECISION"
    return ", input_precision=PRECISION"


def matmul(kernel: Kernel, node: Node, index: Index) -> Term:
    labels, own = axis_labels(node), node.result.element
    left, right = (value.element for value in node.operands[:2])
    if not is_dot(node):
        wide = I32 if own is I32 else F32

        def term_at(at: Letters) -> Term:
            a, b = (
                as_type(kernel, operand_at(kernel, node, n, at), each, wide) for n, each in enumerate((left, right))
            )
            return kernel.named(a.formatted("{0} * {1}", b))

        total = folded(kernel, node, index, ops.ADDI if own is I32 else ops.ADDF, wide, term_at)
        if node.operands[2:]:
            start = as_type(kernel, kernel.value(node.operands[2], index), own, wide)
            total = kernel.named(total.formatted("{0} + {1}", start))
        return as_type(kernel, total, wide, own)

    free = ("".join(each for each in labels.result if each not in labels.operands[other]) for other in (1, 0))
    # Where the result is stored transposed, the factors change places.
    order = (0, 1) if sides_of(kernel, node, index, *free)[0] == ROW else (1, 0)
    is_mixed = left is not right and not ({left, right} <= {*FP8} or isinstance(left, IntType))
    wide = own if own is I32 or (own is F16 and not is_mixed and left is F16) else F32
    variables, text = variables_of(index), f"tl.zeros({shape_of(variables_of(index))}, {type_of(wide)})"
    if node.operands[2:]:
        text = kernel.filled(as_type(kernel, kernel.value(node.operands[2], index), own, wide), variables).text
    total, at = kernel.fresh(text, "total"), dict(zip(labels.result, index, strict=True))
    sides = {axis: Term("", frozenset([variable])) for axis, variable in along_tile(variables).items()}
    if (maker := kernel.graph.nodes.get(node.operands[0])) and maker.op is ops.SCALING_EXTF:
        _add_scaled(kernel, node, total, at, order)
        return Term(total, variables)
    with _along_the_sum(kernel, node) as depths:
        tiles = []
        for side, (position, (place, within)) in enumerate(zip(order, depths, strict=True)):
            element, term = node.operands[position].element, operand_at(kernel, node, position, at | within)
            tile = factor_tile(kernel, term, element, sides[side], place)
            tiles.append(as_type(kernel, tile, element, F32 if is_mixed else element).text)
        options = IN_FULL if is_mixed else _precision_of(kernel, left)
        options += f", out_dtype={type_of(wide)}" * (wide is not F32)
        kernel.write(f"{total} = tl.dot({', '.join(tiles)}, {total}{options})")
    return as_type(kernel, Term(total, variables), wide, own)


@contextmanager
def _along_the_sum(kernel: Kernel, node: Node) -> Iterator[list[tuple[Term, Letters]]]:
    """For each factor, its places along the sum and the positions that they stand for. A short last axis is joined
    with the others, as an implicit GEMM does."""
    labels = axis_labels(node)
    letters, shape = labels.reduced, tuple(labels.sizes(node)[letter] for letter in labels.reduced)
    count = len(shape) - 1 if (static_length(shape[-1:]) or LEAST_DOT) >= LEAST_DOT else 0
    with ExitStack() as loops:
        outer = split(loops.enter_context(kernel.counting(product(shape[:count]))), shape[:count]) if count else ()
        block = kernel.block(shape[count:], "TILE_K", LEAST_DEPTH)
        places = loops.enter_context(kernel.sweep(shape[count:], block, (COLUMN, ROW)))
        yield [(place, dict(zip(letters, outer + split(place, shape[count:]), strict=True))) for place in places]


def _add_scaled(kernel: Kernel, node: Node, total: str, at: Mapping[str, Term], order: tuple[int, int]) -> None:
    groups = int(node.operands[0].shape[1])
    block = kernel.block((groups * SCALED_BLOCK,), "TILE_K", 2 * LEAST_DEPTH, factor=2)
    start, arguments = kernel.new_name("start"), list[str]()

    def places(per: int, axis: int) -> Term:
        """Of things that each stand for so many elements."""
        own = Block(f"{block.name} // {per}", block.has_tail)
        return kernel.positions(f"{start} // {per}", own, str(groups * SCALED_BLOCK // per), axis)

    with kernel.scope(f"for {start} in range(0, {groups * SCALED_BLOCK}, {block.name})"):
        for position, axis in zip(order, (COLUMN, ROW), strict=True):
            blocks, scales = kernel.graph.nodes[node.operands[position]].operands
            across, per = at["mn"[position]], 8 // blocks.element.width
            stored: Value = kernel.graph.nodes[blocks].operands[0] if per > 1 else blocks
            place, group = places(per, axis), places(SCALED_BLOCK, axis)
            data = kernel.value(stored, (across, *split(place, stored.shape[1:])))
            data = factor_tile(kernel, data, stored.element, across, place)
            scale = factor_tile(kernel, kernel.value(scales, (across, group, ZERO)), scales.element, across, group)
            arguments += (
                data.text + ".to(tl.uint8, bitcast=True)" * (per > 1),
                f"tl.trans({scale.text})" if axis == ROW else scale.text,
                f'"{SCALED_FORMATS[blocks.element]}"',
            )
        kernel.write(f"{total} = tl.dot_scaled({', '.join(arguments)}, {total})")
