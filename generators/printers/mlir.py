"""Prints programs as MLIR, in the `arith`, `math`, `tensor` and `linalg` dialects."""

from collections.abc import Callable, Sequence

from ..graph import Node, Spelling, Value
from ..ops import Form
from ..program import Program
from .mlir_writer import Writer, literal, tensor
from .source import ENTRY_POINT, Origin, Source

_NAMED_MATMULS = {
    "k,k->": "linalg.dot",
    "k,kn->n": "linalg.vecmat",
    "mk,k->m": "linalg.matvec",
    "mk,kn->mn": "linalg.matmul",
    "bmk,bkn->bmn": "linalg.batch_matmul",
}


def print_mlir(programs: Sequence[Program]) -> Source:
    """All programs go into one function, which compiles far faster than one function each."""
    writer = Writer()
    arguments: list[str] = []
    returned: list[str] = []
    for position, program in enumerate(programs):
        writer.start_program(program.inputs)
        arguments += [f"{writer.name(value)}: {tensor(value.type)}" for value in program.inputs]
        for node in program.nodes:
            writer.origin = Origin(position, node.result.id)
            writer.bind(node.result, _PRINTERS[node.op.form](writer, node))
        returned += map(writer.name, program.results)
    types = [tensor(value.type) for program in programs for value in program.results]
    signature = types[0] if len(types) == 1 else f"({', '.join(types)})"
    lines = [
        f"func.func @{ENTRY_POINT}({', '.join(arguments)}) -> {signature} {{",
        *(f"  {line}" for line, _ in writer.lines),
        f"  return {', '.join(returned)} : {', '.join(types)}",
        "}\n",
    ]
    origins = {number: origin for number, (_, origin) in enumerate(writer.lines, start=2) if origin}
    return Source("\n".join(lines), ".mlir", origins)


def _constant(writer: Writer, node: Node) -> str:
    result, bits = node.result.type, node.attributes.bits or 0
    if node.spelling is Spelling.GENERIC or result.symbols:
        return writer.filled(result, bits)
    return writer.define(f"arith.constant dense<{literal(result.element, bits)}> : {tensor(result)}")


def _elementwise(writer: Writer, node: Node) -> str:
    if node.spelling is Spelling.PLAIN:
        names = [writer.name(operand) for operand in node.operands]
        return writer.define(_application(node, names, lambda value: tensor(value.type)))

    def body(names: list[str]) -> list[str]:
        return [f"%r = {_application(node, names, lambda value: value.element.name)}"]

    return writer.generic(node, node.operands, writer.empty(node.result.type), body)


def _application(node: Node, names: list[str], spell: Callable[[Value], str]) -> str:
    first, result = spell(node.operands[0]), spell(node.result)
    operands = ", ".join(names)
    match node.op.form:
        case Form.CAST:
            return f"{node.op.mlir} {operands} : {first} to {result}"
        case Form.COMPARE:
            return f"{node.op.mlir} {node.attributes.predicate}, {operands} : {first}"
        case Form.SELECT if first != "i1":
            return f"{node.op.mlir} {operands} : {first}, {result}"
        case _:
            return f"{node.op.mlir} {operands} : {result}"


def _reduce(writer: Writer, node: Node) -> str:
    combiner, element = node.op.combiner, node.result.format
    assert combiner is not None
    start = element.cast(element.clip(combiner.identity))
    init = writer.filled(node.result.type, int(element.to_bits(start)))
    step = f"%r = {combiner.mlir} %x, %out : {element}"
    if node.spelling is Spelling.GENERIC:
        return writer.generic(node, node.operands, init, lambda _: [step])
    return writer.define(
        f"linalg.reduce ins({writer.typed(node.operands)}) outs({init} : {tensor(node.result.type)})"
        f" dimensions = {list(node.attributes.axes or ())}",
        f"  (%x: {element}, %out: {element}) {{",
        f"    {step}",
        f"    linalg.yield %r : {element}",
        "  }",
    )


def _matmul(writer: Writer, node: Node) -> str:
    factors, result = node.operands[:2], node.result.type
    init = writer.name(node.operands[2]) if node.operands[2:] else writer.filled(result, 0)
    named = _NAMED_MATMULS.get(node.attributes.equation or "")
    if named and node.spelling is Spelling.PLAIN:
        outs = f"outs({init} : {tensor(result)})"
        return writer.define(f"{named} ins({writer.typed(factors)}) {outs} -> {tensor(result)}")

    def body(names: list[str]) -> list[str]:
        narrow = {n: each for n, each in zip(names, factors, strict=True) if each.element is not result.element}
        wide = [f"{name}_wide" if name in narrow else name for name in names]
        return [
            *(f"{n}_wide = arith.extf {n} : {each.element} to {result.element}" for n, each in narrow.items()),
            f"%product = arith.mulf {', '.join(wide)} : {result.element}",
            f"%r = arith.addf %out, %product : {result.element}",
        ]

    return writer.generic(node, factors, init, body)


_PRINTERS: dict[Form, Callable[[Writer, Node], str]] = {
    Form.CONSTANT: _constant,
    Form.ARITHMETIC: _elementwise,
    Form.CAST: _elementwise,
    Form.COMPARE: _elementwise,
    Form.SELECT: _elementwise,
    Form.REDUCE: _reduce,
    Form.MATMUL: _matmul,
}
