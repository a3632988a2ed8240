"""Argmax, sort, top-k and scan."""

from collections.abc import Sequence
from string import ascii_lowercase

from ..formats import I32
from ..graph import ops
from ..graph.axes import axis_labels
from ..graph.nodes import Node, Spelling, TensorType
from ..graph.sketch import bits_of
from .mlir_writer import Writer, tensor

_Operand = tuple[str, TensorType]


def write_argmax(writer: Writer, node: Node) -> str:
    """As the loop that IREE recognises. The other spellings use its op for that."""
    (source,), labels = node.operands, axis_labels(node)
    element, index = source.element, node.result.element
    largest = node.result.type.with_element(element)
    starts = [
        (writer.filled(largest, bits_of(float("-inf"), element)), largest),
        (writer.filled(node.result.type, 0), node.result.type),
    ]
    if node.spelling is not Spelling.PLAIN:
        head, body = (
            f"iree_linalg_ext.arg_compare dimension({node.axis})",
            _comparator(node.with_attributes(predicate="ogt")),
        )
        return _write(writer, head, [(writer.name(source), source.type)], starts, body) + "#1"
    body = [
        f"%index = linalg.index {node.axis} : index",
        f"%here = arith.index_cast %index : index to {index}",
        f"%larger = arith.maximumf %x0, %out0 : {element}",
        f"%wins = arith.cmpf ogt, %x0, %out0 : {element}",
        f"%place = arith.select %wins, %here, %out1 : {index}",
        f"linalg.yield %larger, %place : {element}, {index}",
    ]
    letters = labels.operands[0]
    return writer.generic(letters, [(writer.name(source), source.type, letters)], starts, labels.result, body) + "#1"


def write_sort(writer: Writer, node: Node) -> str:
    """The positions are sorted along with the values. The generic spelling sorts in place."""
    (source,) = node.operands
    given = [(writer.name(source), source.type)]
    if node.op is ops.ARGSORT:
        given.append((_positions(writer, node.result.type, node.axis), node.result.type))
    outs = given if node.spelling is Spelling.GENERIC else [(writer.empty(of), of) for _, of in given]
    name = _write(writer, f"{node.op.mlir} dimension({node.axis})", given, outs, _comparator(node, len(given) > 1))
    return name + "#1" * (node.op is ops.ARGSORT)


def write_top_k(writer: Writer, node: Node) -> str:
    """The other spellings use the op's second version. Both merge the values into what their results start as."""
    (source,), axis = node.operands, f"dimension({node.axis})"
    head = f"{node.op.mlir} {axis}" if node.spelling is Spelling.PLAIN else f"{node.op.mlir}_v2 {axis} is_sorted"
    values, indices = (node.result.type.with_element(each) for each in (source.element, I32))
    last = bits_of(float("-inf" if node.descends else "inf"), source.element)
    outs = [(writer.filled(values, last), values), (writer.filled(indices, 0), indices)]
    name = _write(writer, head, [(writer.name(source), source.type)], outs, _comparator(node))
    return f"{name}#{int(node.op is ops.TOP_K_INDICES)}"


def write_scan(writer: Writer, node: Node) -> str:
    (source,), result, element = node.operands, node.result.type, node.result.element
    totals = result.resized(node.axis)
    outs = [(writer.empty(result), result), (writer.filled(totals, 0), totals)]
    body = [
        f"^bb0(%before: {element}, %next: {element}):",
        f"  %r = arith.addf %before, %next : {element}",
        f"  iree_linalg_ext.yield %r : {element}",
    ]
    head = f"{node.op.mlir} dimension({node.axis}) inclusive(true)"
    return _write(writer, head, [(writer.name(source), source.type)], outs, body) + "#0"


def _positions(writer: Writer, of: TensorType, axis: int) -> str:
    body = [
        f"%index = linalg.index {axis} : index",
        f"%r = arith.index_cast %index : index to {of.element}",
        f"linalg.yield %r : {of.element}",
    ]
    loops = ascii_lowercase[: of.rank]
    return writer.generic(loops, [], [(writer.empty(of), of)], loops, body)


def _comparator(node: Node, with_positions: bool = False) -> list[str]:
    element = node.operands[0].element
    return [
        f"^bb0(%a: {element}, %b: {element}{f', %i: {I32}, %j: {I32}' * with_positions}):",
        f"  %first = arith.cmpf {node.attributes.predicate}, %a, %b : {element}",
        "  iree_linalg_ext.yield %first : i1",
    ]


def _write(writer: Writer, head: str, ins: Sequence[_Operand], outs: Sequence[_Operand], body: Sequence[str]) -> str:
    def types(operands: Sequence[_Operand]) -> str:
        return ", ".join(tensor(of) for _, of in operands)

    given, into = (f"({', '.join(name for name, _ in each)} : {types(each)})" for each in (ins, outs))
    return writer.define(f"{head} ins{given} outs{into} {{", *body, f"}} -> {types(outs)}", results=len(outs))
