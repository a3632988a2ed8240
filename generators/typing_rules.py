"""What makes one op well typed."""

from collections.abc import Callable

from .axes import axis_labels
from .formats import BOOL, ElementType, FloatFormat
from .graph import Dim, Node
from .ops import EXTF, PREDICATES, Form


def type_error(node: Node) -> str | None:
    """Why the op is ill typed, or None."""
    optional = 1 if node.op.form is Form.MATMUL else 0
    if not node.op.arity <= len(node.operands) <= node.op.arity + optional:
        return f"takes {node.op.arity} operands"
    if not _RULES[node.op.form](node, [each.element for each in node.operands], node.result.element):
        return "has element types or attributes that do not fit"
    return None if _shapes_agree(node) else "has shapes that do not agree"


def converts_exactly(source: ElementType, target: ElementType) -> bool:
    """Whether `source` is `target`, or `extf` reaches it."""
    return isinstance(source, FloatFormat) and (source is target or source.width < target.width)


def _shapes_agree(node: Node) -> bool:
    labels = axis_labels(node)
    sizes: dict[str, Dim] = {}
    for letters, value in zip((*labels.operands, labels.result), (*node.operands, node.result), strict=True):
        if len(letters) != value.type.rank:
            return False
        if any(sizes.setdefault(letter, dim) != dim for letter, dim in zip(letters, value.shape, strict=True)):
            return False
    return True


def _same_floats(*types: ElementType) -> bool:
    return isinstance(types[0], FloatFormat) and len(set(types)) == 1


def _constant(node: Node, _operands: list[ElementType], result: ElementType) -> bool:
    return node.attributes.bits is not None and 0 <= node.attributes.bits < 1 << result.width


def _arithmetic(_node: Node, operands: list[ElementType], result: ElementType) -> bool:
    return _same_floats(*operands, result)


def _cast(node: Node, operands: list[ElementType], result: ElementType) -> bool:
    narrow, wide = (operands[0], result) if node.op is EXTF else (result, operands[0])
    return isinstance(wide, FloatFormat) and narrow is not wide and converts_exactly(narrow, wide)


def _compare(node: Node, operands: list[ElementType], result: ElementType) -> bool:
    return _same_floats(*operands) and result is BOOL and node.attributes.predicate in PREDICATES


def _select(_node: Node, operands: list[ElementType], result: ElementType) -> bool:
    return operands[0] is BOOL and _same_floats(*operands[1:], result)


def _reduce(node: Node, operands: list[ElementType], result: ElementType) -> bool:
    axes = list(node.attributes.axes or ())
    in_order = [axis for axis in range(node.operands[0].type.rank) if axis in axes]
    return _same_floats(*operands, result) and bool(axes) and axes == in_order


def _matmul(node: Node, operands: list[ElementType], result: ElementType) -> bool:
    if (node.attributes.equation or "").count(",") != 1:
        return False
    labels = axis_labels(node)
    left, right = (set(each) for each in labels.operands[:2])
    return (
        bool(labels.reduced)
        and set(labels.reduced) <= left & right
        and set(labels.result) <= left | right
        and all(converts_exactly(each, result) for each in operands[:2])
        and _same_floats(result, *operands[2:])
    )


_RULES: dict[Form, Callable[[Node, list[ElementType], ElementType], bool]] = {
    Form.CONSTANT: _constant,
    Form.ARITHMETIC: _arithmetic,
    Form.CAST: _cast,
    Form.COMPARE: _compare,
    Form.SELECT: _select,
    Form.REDUCE: _reduce,
    Form.MATMUL: _matmul,
}
