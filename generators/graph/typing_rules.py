"""What makes one op well typed."""

import math
from collections.abc import Callable
from string import ascii_lowercase

from ..formats import (
    BF16,
    BOOL,
    F8E5M2,
    F8E8M0FNU,
    F16,
    F32,
    FLOATS,
    I4,
    I8,
    I32,
    INTEGERS,
    STORAGE,
    ElementType,
    FloatFormat,
    IntType,
)
from . import ops
from .axes import WINDOWS, axis_labels
from .nodes import Dim, Node, TensorType
from .ops import PREDICATES, Form, Op

_Types = list[ElementType]
ROUNDED_TOWARD_ZERO = (F16, BF16, F8E5M2)
"""Those for which Triton's tests have that mode."""


def type_error(node: Node) -> str | None:
    """Why the op is ill typed, or None."""
    if not node.op.arity <= len(node.operands) <= node.op.arity + node.op.optional:
        return f"takes {node.op.arity} operands"
    if not _RULES[node.op.form](node, [each.element for each in node.operands], node.result.element):
        return "has element types or attributes that do not fit"
    return None if _shapes_agree(node) else "has shapes that do not agree"


def converts_exactly(source: ElementType, target: ElementType) -> bool:
    """Whether `source` is `target`, or `extf` reaches it."""
    if source is F8E8M0FNU:
        return target in (F32, BF16)
    if source in STORAGE:
        return target in FLOATS and target.width > 8
    return source in FLOATS and target in FLOATS and (source is target or source.width < target.width)


def float_cast(source: ElementType, target: ElementType) -> Op:
    if source.width == target.width:
        return ops.CONVERTF
    return ops.EXTF if source.width < target.width else ops.TRUNCF


def window_span(window: int, dilation: int | None) -> int:
    return (window - 1) * (dilation or 1) + 1


def _shapes_agree(node: Node) -> bool:
    labels = axis_labels(node)
    sizes: dict[str, Dim] = {}
    for letters, value in labels.labelled(node):
        if len(letters) != value.type.rank:
            return False
        if any(sizes.setdefault(letter, dim) != dim for letter, dim in zip(letters, value.shape, strict=True)):
            return False
    static = {letter: dim for letter, dim in sizes.items() if isinstance(dim, int)}
    try:
        if node.op.form in (Form.CONV, Form.POOL) or node.op is ops.UNFOLD:
            return _windows_fit(node, sizes, static)
        if node.op in (ops.PACK, ops.UNPACK):
            return _tiles_cover(node, static)
        return node.op not in _LENGTHS or _LENGTHS[node.op](node, static, labels.operands[0][node.axis :])
    except KeyError:
        # A size that must be static is dynamic, or its axis is missing.
        return False


def _windows_fit(node: Node, sizes: dict[str, Dim], static: dict[str, int]) -> bool:
    given = node.attributes
    for whole, (position, within) in WINDOWS.items():
        if not sizes.keys().isdisjoint((whole, position, within)):
            room = static[whole] - window_span(given.window or static[within], given.dilation)
            if room < 0 or room // (given.step or 1) + 1 != static[position]:
                return False
    return not sizes.keys().isdisjoint(WINDOWS)


def _tiles_cover(node: Node, static: dict[str, int]) -> bool:
    letters = (ascii_lowercase[axis] for axis in node.attributes.axes or ())
    pairs = zip(letters, "yz", strict=False)
    return all(static[whole.upper()] == math.ceil(static[whole] / static[tile]) for whole, tile in pairs)


def _start(node: Node) -> int:
    return node.attributes.start or 0


# How the lengths of the axes that an op changes must relate. `own` holds the first operand's letters from its axis on.
_LENGTHS: dict[Op, Callable[[Node, dict[str, int], str], bool]] = {
    ops.RESHAPE: lambda node, size, own: (
        size[own[0]] == size["y"] * size["z"]
        if node.result.type.rank > node.operands[0].type.rank
        else size[own[0]] * size[own[1:2]] == size["z"]
    ),
    **dict.fromkeys(
        (ops.SLICE, ops.INSERT),
        lambda node, size, own: _start(node) + (size["z"] - 1) * (node.attributes.step or 1) < size[own[0]],
    ),
    ops.REINTERPRET: lambda node, size, own: (
        len(own) == 1 and size[own] * node.operands[0].element.width == size["z"] * node.result.element.width
    ),
    **dict.fromkeys((ops.TOP_K, ops.TOP_K_INDICES), lambda _node, size, own: size["z"] <= size[own[0]]),
    ops.CONCAT: lambda _node, size, own: size[own[0]] + size["y"] == size["z"],
    ops.PAD: lambda node, size, own: _start(node) + size[own[0]] <= size["z"],
    ops.SCATTER: lambda _node, size, own: size["z"] <= size[own[0]],
    **dict.fromkeys((ops.RMS_NORM, ops.LAYER_NORM), lambda _node, size, own: len(own) == 1 and size[own] > 0),
}


def _same_floats(*types: ElementType) -> bool:
    return types[0] in FLOATS and len(set(types)) == 1


def _are_axes(node: Node, rank: int) -> bool:
    """Whether the op names some axes of this rank, in order."""
    axes = list(node.attributes.axes or ())
    return bool(axes) and axes == [axis for axis in range(rank) if axis in axes]


def _is_one_axis(node: Node) -> bool:
    return _are_axes(node, node.operands[0].type.rank) and len(node.attributes.axes or ()) == 1


def _are_tiled_axes(node: Node) -> bool:
    plain, packed = (node.operands[0].type.rank, node.result.type.rank)[:: 1 if node.op is ops.PACK else -1]
    axes = node.attributes.axes or ()
    return 1 <= len(axes) <= 2 and len(set(axes) & set(range(plain))) == len(axes) == packed - plain


def _are_patterns(node: Node) -> bool:
    patterns = node.attributes.cycle or (node.attributes.bits,)
    return all(each is not None and 0 <= each < 1 << node.result.element.width for each in patterns)


def _constant(node: Node, _operands: _Types, _result: ElementType) -> bool:
    return _are_patterns(node) and not (node.attributes.cycle and node.result.type.symbols)


def _cast(node: Node, operands: _Types, result: ElementType) -> bool:
    source = operands[0]
    match node.op:
        case ops.EXTF:
            return source is not result and converts_exactly(source, result)
        case ops.TRUNCF:
            return result not in (source, F8E8M0FNU) and converts_exactly(result, source)
        case ops.TRUNCF_TOWARD_ZERO:
            return source is F32 and result in ROUNDED_TOWARD_ZERO
        case ops.CONVERTF:
            return source is not result and source.width == result.width and {source, result} <= {*FLOATS}
        case ops.EXTSI | ops.EXTUI:
            return isinstance(source, IntType) and isinstance(result, IntType) and source.width < result.width
        case ops.SITOFP | ops.UITOFP:
            return isinstance(source, IntType) and result in FLOATS
        case ops.FPTOSI | ops.FPTOUI:
            return source in FLOATS and isinstance(result, IntType)
        case _:
            return source is not result and source.width == result.width and {source, result}.isdisjoint(STORAGE)


def _scaled_cast(node: Node, operands: _Types, result: ElementType) -> bool:
    narrow, wide = (operands[0], result) if node.op is ops.SCALING_EXTF else (result, operands[0])
    is_narrow = isinstance(narrow, FloatFormat) and narrow.width <= 8 and narrow is not F8E8M0FNU
    return is_narrow and operands[1] is F8E8M0FNU and converts_exactly(F8E8M0FNU, wide)


def _compare(node: Node, operands: _Types, result: ElementType) -> bool:
    return _same_floats(*operands) and result is BOOL and node.attributes.predicate in PREDICATES


def _reduce(node: Node, operands: _Types, result: ElementType) -> bool:
    return _same_floats(*operands, result) and _are_axes(node, node.operands[0].type.rank)


def _has_equation(node: Node, operands: int) -> bool:
    equation = node.attributes.equation or ""
    return "->" in equation and equation.count(",") == operands - 1


def _accumulates(factors: _Types, result: ElementType) -> bool:
    if result is I32:
        return all(each in (I4, *INTEGERS) for each in factors)
    return all(each in FLOATS and converts_exactly(each, result) for each in factors)


def _matmul(node: Node, operands: _Types, result: ElementType) -> bool:
    if not _has_equation(node, 2):
        return False
    labels = axis_labels(node)
    left, right = (set(each) for each in labels.operands[:2])
    return (
        bool(labels.reduced)
        and set(labels.reduced) <= left & right
        and set(labels.result) <= left | right
        and _accumulates(operands[:2], result)
        and all(each is result for each in operands[2:])
    )


def _quantised_matmul(node: Node, operands: _Types, result: ElementType) -> bool:
    return operands == [I8, I8, I32, I32] and result is I32 and node.attributes.equation == "mk,kn,,->mn"


def _reinterpret(node: Node, operands: _Types, result: ElementType) -> bool:
    widths = {operands[0].width, result.width}
    return len(widths) == 2 and widths <= {4, 8, 16, 32} and _is_one_axis(node)


def _order(node: Node, operands: _Types, result: ElementType) -> bool:
    gives = I32 if node.op in (ops.ARGSORT, ops.TOP_K_INDICES) else operands[0]
    is_directed = node.attributes.predicate in ("olt", "ogt")
    return _same_floats(*operands) and result is gives and _is_one_axis(node) and is_directed


def _attention(node: Node, operands: _Types, result: ElementType) -> bool:
    """The letters are fixed: queries `m`, keys `s`, features `k` and `n`. Any other is a batch axis."""
    if not _has_equation(node, 5):
        return False
    query, key, value, scale, *mask = operands
    labels = axis_labels(node)
    return (
        _same_floats(query, key, value)
        and scale in FLOATS
        and scale.width > 8
        and result in (value, F32)
        and all(each in (BOOL, query, scale) for each in mask)
        and set("msk") <= set(labels.operands[0] + labels.operands[1])
        and "n" in labels.result
    )


def _movement(node: Node, operands: _Types, result: ElementType) -> bool:
    if {*operands} != {result}:
        return False
    match node.op:
        case ops.TRANSPOSE:
            axes = node.attributes.axes or ()
            return len(axes) > 1 and sorted(axes) == list(range(node.operands[0].type.rank))
        case ops.BROADCAST:
            return _are_axes(node, node.result.type.rank)
        case ops.PACK | ops.UNPACK:
            return _are_tiled_axes(node) and (node.op is ops.UNPACK or _are_patterns(node))
        case ops.UNFOLD:
            return _has_equation(node, 1)
        case _:
            return _is_one_axis(node) and (node.op is not ops.PAD or _are_patterns(node))


def _indexing(node: Node, operands: _Types, result: ElementType) -> bool:
    data, indices, *rows = operands
    shaped = node.operands[1].type.rank <= 1 and _is_one_axis(node) and (node.op is ops.GATHER or node.axis == 0)
    return shaped and indices is I32 and _same_floats(data, *rows, result)


def _loop(node: Node, _operands: _Types, _result: ElementType) -> bool:
    body, output = node.attributes.body, node.attributes.output
    if body is None or output not in range(len(body.results)):
        return False
    counter = TensorType((), I32)
    if node.op is ops.FOR:
        is_bounded = (node.attributes.count or 0) > 0
    else:
        is_bounded = node.operands[0].type == (counter if node.op is ops.WHILE else TensorType((), BOOL))
    given = [str(each.type) for each in node.body_operands]
    carried = [each.type for each in body.inputs[1 : len(body.results) + 1]]
    return (
        is_bounded
        and [str(each.type) for each in body.inputs] == [str(counter), *given]
        and [each.type for each in body.results] == carried
        and node.result.type == node.body_operands[output or 0].type
    )


_RULES: dict[Form, Callable[[Node, _Types, ElementType], bool]] = {
    Form.CONSTANT: _constant,
    Form.ARITHMETIC: lambda _node, operands, result: _same_floats(*operands, result),
    Form.POWER: lambda _node, operands, result: _same_floats(operands[0], result) and operands[1] is I32,
    Form.CAST: _cast,
    Form.SCALED_CAST: _scaled_cast,
    Form.COMPARE: _compare,
    Form.CLASSIFY: lambda _node, operands, result: _same_floats(*operands) and result is BOOL,
    Form.SELECT: lambda _node, operands, result: operands[0] is BOOL and _same_floats(*operands[1:], result),
    Form.REDUCE: _reduce,
    Form.ARGMAX: lambda node, operands, result: _same_floats(*operands) and result is I32 and _is_one_axis(node),
    Form.MATMUL: _matmul,
    Form.CONV: lambda node, operands, result: _has_equation(node, 2) and _accumulates(operands, result),
    Form.POOL: lambda node, operands, result: _has_equation(node, 1) and _same_floats(*operands, result),
    Form.NORMALISE: lambda node, operands, result: _same_floats(*operands, result) and _is_one_axis(node),
    Form.ATTENTION: _attention,
    Form.MOVEMENT: _movement,
    Form.INDEXING: _indexing,
    Form.LOOP: _loop,
    Form.INTEGER: lambda _node, operands, result: result in INTEGERS and {*operands} == {result},
    Form.QUANTISED_MATMUL: _quantised_matmul,
    Form.REINTERPRET: _reinterpret,
    Form.ORDER: _order,
    Form.SCAN: lambda node, operands, result: _same_floats(*operands, result) and _is_one_axis(node),
}
