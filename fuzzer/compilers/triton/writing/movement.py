"""Ops that move elements. Each reads its operand at another index, so it only changes addresses."""

from .....generators.formats import I4
from .....generators.graph import ops
from .....generators.graph.axes import WINDOWS, axis_labels, outer_order
from .....generators.graph.nodes import Node, Value
from .elementwise import constant
from .kernel import Kernel
from .tiles import Index, Term, split

MOVEMENT = (
    *(ops.TRANSPOSE, ops.BROADCAST, ops.RESHAPE, ops.SLICE, ops.INSERT, ops.CONCAT, ops.PAD, ops.UNFOLD),
    *(ops.GATHER, ops.PACK, ops.UNPACK, ops.REINTERPRET),
)


def moved(kernel: Kernel, node: Node, index: Index) -> Term:
    source, axis, step = node.operands[0], node.axis, node.attributes.step or 1
    before, after = index[:axis], index[axis + 1 :]
    match node.op:
        case ops.RESHAPE if node.result.type.rank > source.type.rank:
            joined = index[axis].formatted(f"({{0}} * {node.result.shape[axis + 1]} + {{1}})", after[0])
            return kernel.value(source, (*before, joined, *after[1:]))
        case ops.RESHAPE:
            return kernel.value(source, (*before, *split(index[axis], source.shape[axis : axis + 2]), *after))
        case ops.SLICE:
            return kernel.value(source, (*before, _scaled(index[axis], step, node.region.start), *after))
        case ops.GATHER:
            picks = node.operands[1].type.rank
            picked = kernel.value(node.operands[1], index[axis : axis + picks])
            return kernel.value(source, (*before, picked, *index[axis + picks :]))
        case ops.PAD:
            return _overlaid(kernel, source, index, axis, node.region, _padding(kernel, node))
        case ops.INSERT:
            return _overlaid(kernel, node.operands[1], index, axis, node.region, kernel.value(source, index))
        case ops.CONCAT:
            first, total = int(source.shape[axis]), int(node.result.shape[axis])
            start = kernel.value(source, (*before, _clamped(kernel, index[axis], first), *after))
            return _overlaid(kernel, node.operands[1], index, axis, slice(first, total, 1), start)
        case ops.PACK:
            return _packed(kernel, node, index)
        case ops.UNPACK:
            tiles = dict(zip(node.attributes.axes or (), source.shape[len(index) :], strict=True))
            order = outer_order(len(index), tuple(tiles))
            outer = (index[at].formatted(f"({{0}} // {tiles[at]})") if at in tiles else index[at] for at in order)
            inner = (index[at].formatted(f"({{0}} % {size})") for at, size in tiles.items())
            return kernel.value(source, (*outer, *inner))
        case ops.REINTERPRET:
            assert node.result.element is I4
            byte = kernel.value(source, (*before, index[axis].formatted("({0} // 2)")))
            return kernel.named(byte.formatted("({0} << (4 - {1} % 2 * 4).to(tl.int8)) >> 4", _as_tensor(index[axis])))
        case _:
            labels, dilation = axis_labels(node), node.attributes.dilation or 1
            at = dict(zip(labels.result, index, strict=True))
            for whole, (position, within) in WINDOWS.items() if node.op is ops.UNFOLD else ():
                if position in at:
                    at[whole] = _scaled(at[position], step).formatted("({0} + {1})", _scaled(at[within], dilation))
            return kernel.value(source, tuple(at[letter] for letter in labels.operands[0]))


def _as_tensor(position: Term) -> Term:
    return position if position.variables else position.formatted("tl.full((), {0}, tl.int32)")


def _scaled(position: Term, step: int, start: int = 0) -> Term:
    changes = f" * {step}" * (step > 1) + f" + {start}" * (start > 0)
    return position.formatted(f"({{0}}{changes})") if changes else position


def _clamped(kernel: Kernel, position: Term, length: int) -> Term:
    """What is read there is thrown away, and must only lie within the tensor."""
    return kernel.named(position.formatted(f"tl.minimum(tl.maximum({{0}}, 0), {length - 1})"))


def _padding(kernel: Kernel, node: Node) -> Term:
    return kernel.named(Term(constant(node.result.element, node.attributes.bits or 0)))


def _overlaid(kernel: Kernel, part: Value, index: Index, axis: int, region: slice, below: Term) -> Term:
    position, offset = _as_tensor(index[axis]), f"({{0}} - {region.start})"
    on_step = f" & ({offset} % {region.step} == 0)" * (region.step > 1)
    is_inside = position.formatted(f"({{0}} >= {region.start}) & ({{0}} < {region.stop}){on_step}")
    own = _clamped(kernel, position.formatted(offset + f" // {region.step}" * (region.step > 1)), int(part.shape[axis]))
    above = kernel.value(part, (*index[:axis], own, *index[axis + 1 :]))
    return kernel.named(is_inside.formatted("tl.where({0}, {1}, {2})", above, below))


def _packed(kernel: Kernel, node: Node, index: Index) -> Term:
    source, axes = node.operands[0], node.attributes.axes or ()
    at, tests = dict(zip(outer_order(source.type.rank, axes), index, strict=False)), list[Term]()
    for inner, axis in enumerate(axes, source.type.rank):
        tile, length = int(node.result.shape[inner]), int(source.shape[axis])
        at[axis] = at[axis].formatted(f"({{0}} * {tile} + {{1}})", index[inner])
        if length % tile:
            tests.append(at[axis].formatted(f"{{0}} < {length}"))
            at[axis] = _clamped(kernel, at[axis], length)
    value = kernel.value(source, tuple(at[axis] for axis in range(source.type.rank)))
    for test in tests:
        value = kernel.named(test.formatted("tl.where({0}, {1}, {2})", value, _padding(kernel, node)))
    return value
