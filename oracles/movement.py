"""Ops that move elements and change none. Each is a map from the result's elements to their sources."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..generators.graph import ops
from ..generators.graph.axes import WINDOWS, aligned, axis_labels, outer_order
from ..generators.graph.nodes import Node
from ..generators.graph.ops import Form
from .allowed import AllowedSet, union
from .application import Application, Computed


class UndefinedError(ValueError):
    """These inputs give the program no meaning. Generated ones never do, but a reducer's may."""


def data_positions(node: Node) -> list[int]:
    """Which operands are moved. The others say where."""
    return [at for at in range(len(node.operands)) if at != 1 or node.op.form is not Form.INDEXING]


def padding(node: Node) -> list[np.ndarray]:
    return [node.result.element.from_bits(node.attributes.bits)] if node.op in (ops.PAD, ops.PACK) else []


def sources(node: Node, sizes: Mapping[str, int], indices: np.ndarray | None) -> np.ndarray:
    """For each element of the result, its place among the elements of the moved operands and then the padding."""
    shapes = [node.operands[at].type.sized(sizes) for at in data_positions(node)]
    first = np.arange(math.prod(shapes[0])).reshape(shapes[0])
    second = first.size + np.arange(math.prod(shapes[-1])).reshape(shapes[-1])
    shape, labels, axis = node.result.type.sized(sizes), axis_labels(node), node.axis
    leading = (slice(None),) * axis
    match node.op:
        case ops.TRANSPOSE | ops.BROADCAST:
            return np.broadcast_to(aligned(first, labels.operands[0], labels.result), shape)
        case ops.RESHAPE:
            return first.reshape(shape)
        case ops.SLICE:
            return first[*leading, node.region]
        case ops.CONCAT:
            return np.concatenate([first, second], axis)
        case ops.INSERT | ops.PAD:
            whole, part = (first, second) if node.op is ops.INSERT else (np.full(shape, first.size), first)
            whole[*leading, node.region] = part
            return whole
        case ops.PACK:
            return _packed(node, first, shape)
        case ops.UNPACK:
            places = _packed(node, np.arange(math.prod(shape)).reshape(shape), first.shape)
            return np.argsort(places, None)[: math.prod(shape)].reshape(shape)
        case ops.UNFOLD:
            at = dict(zip(labels.result, np.indices(shape, sparse=True), strict=True))
            step, dilation = node.attributes.step or 1, node.attributes.dilation or 1
            at |= {whole: at[a] * step + at[b] * dilation for whole, (a, b) in WINDOWS.items() if a in at}
            return first[tuple(at[letter] for letter in labels.operands[0])]
        case _:
            assert indices is not None
            return _indexed(node, first, second, indices.astype(np.int64))


def _packed(node: Node, plain: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Padding gets the number after the last place."""
    axes, at = node.attributes.axes or (), np.indices(shape, sparse=True)
    indices = dict(zip(outer_order(plain.ndim, axes), at, strict=False))
    for inner, axis in enumerate(axes, plain.ndim):
        indices[axis] = indices[axis] * shape[inner] + at[inner]
    padded = np.pad(
        plain,
        [(0, int(indices[axis].max()) + 1 - size) for axis, size in enumerate(plain.shape)],
        constant_values=plain.size,
    )
    return padded[tuple(indices[axis] for axis in range(plain.ndim))]


def _indexed(node: Node, data: np.ndarray, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
    if indices.min() < 0 or indices.max() >= data.shape[node.axis]:
        raise UndefinedError(f"an index of {node.op} is out of range")
    if node.op is ops.GATHER:
        return np.asarray(np.take(data, indices, node.axis))
    if np.unique(indices).size < indices.size:
        raise UndefinedError(f"an index of {node.op} repeats")
    data[indices] = rows
    return data


def move(op: Application) -> Computed:
    node = op.node
    indices = op.operands[1].values.low[0] if node.op.form is Form.INDEXING else None
    places = sources(node, op.sizes, indices)
    moved = [op.operands[at] for at in data_positions(node)]
    moved += (Computed(op.literal(each)) for each in padding(node))
    values = _taken([each.values for each in moved], places)
    # Once it is fused away, what the operand's user could have seen, the result's user can.
    unrounded = terms = None
    if any(each.unrounded for each in moved):
        unrounded = _taken([each.unrounded or each.values for each in moved], places)
    if len(moved) == 1 and (summed := moved[0].terms):
        rank = moved[0].values.nan.ndim
        terms = summed.moved(lambda each: each.reshape(*each.shape[: each.ndim - rank], -1)[..., places])
    origin = next((each.origin for each in moved if each.unrounded), None)
    return Computed(values, unrounded, terms, origin, moved[0].widened_from)


def _taken(sets: Sequence[AllowedSet], places: np.ndarray) -> AllowedSet:
    if len(sets) == 1:
        flat = sets[0].reshaped((sets[0].nan.size,))
        return AllowedSet(flat.ends.take(places, -1), np.asarray(flat.nan[places]))
    parts, start = [], 0
    for each in sets:
        flat = each.reshaped((each.nan.size,))
        own = np.clip(places - start, 0, flat.nan.size - 1)
        part = AllowedSet(flat.ends[..., own], np.asarray(flat.nan[own]))
        parts.append(part.only_where(own == places - start))
        start += flat.nan.size
    return union(*parts)
