"""Loops and conditionals, in the `scf` dialect."""

from collections.abc import Callable, Sequence

from .. import ops
from ..formats import I32
from ..graph import Node, Spelling
from ..program import Program
from .mlir_writer import Writer, tensor

WriteProgram = Callable[[Writer, Program, Sequence[str]], list[str]]


def write_loop(writer: Writer, node: Node, write_program: WriteProgram) -> list[str]:
    """Returns the name of each carried value's final state."""
    loop = _Loop(writer, node, write_program)
    if node.op is ops.WHILE:
        return loop.write_while(tests_first=node.spelling is Spelling.PLAIN)
    return loop.write_for() if node.op is ops.FOR else loop.write_if()


class _Loop:
    def __init__(self, writer: Writer, node: Node, write_program: WriteProgram) -> None:
        self._writer, self._node, self._write_program = writer, node, write_program
        self._carried = len(node.body.results)
        self._names = [writer.name(each) for each in node.body_operands]
        self._types = [tensor(each.type) for each in node.body_operands]
        self._zero = writer.scalar(I32, 0)

    def write_for(self) -> list[str]:
        writer, types = self._writer, ", ".join(self._types[: self._carried])
        count, one = writer.scalar(I32, self._node.attributes.count or 0), writer.scalar(I32, 1)
        counter, *state = self._arguments(1 + self._carried)
        bounds = f"{counter} = {self._zero} to {count} step {one}"
        name = writer.define(
            f"scf.for {bounds} iter_args({_assigned(state, self._names)}) -> ({types}) : i32 {{", results=self._carried
        )
        with writer.indented():
            writer.write(f"scf.yield {', '.join(self._round(counter, state))} : {types}")
        writer.write("}")
        return _results(name, self._carried)

    def write_if(self) -> list[str]:
        writer, types = self._writer, ", ".join(self._types[: self._carried])
        name = writer.define(
            f"scf.if {writer.extracted(self._node.operands[0])} -> ({types}) {{", results=self._carried
        )
        with writer.indented():
            writer.write(f"scf.yield {', '.join(self._round(self._zero, ()))} : {types}")
        writer.write("} else {", f"  scf.yield {', '.join(self._names[: self._carried])} : {types}", "}")
        return _results(name, self._carried)

    def write_while(self, tests_first: bool) -> list[str]:
        """If it tests last, the values that the body only reads go round too, but do not come out."""
        writer, passed = self._writer, ["i32", *self._types[: self._carried]]
        taken = passed if tests_first else ["i32", *self._types]
        limit, one = writer.extracted(self._node.operands[0]), writer.scalar(I32, 1)

        def advanced(counter: str, *state: str) -> list[str]:
            following = self._round(counter, state)
            return [writer.define(f"arith.addi {counter}, {one} : i32"), *following]

        before, after = self._arguments(len(taken)), self._arguments(len(passed))
        signature = f"({', '.join(taken)}) -> ({', '.join(passed)})"
        starts = _assigned(before, [self._zero, *self._names])
        name = writer.define(f"scf.while ({starts}) : {signature} {{", results=len(passed))
        with writer.indented():
            state = before if tests_first else advanced(*before)
            goes_on = writer.define(f"arith.cmpi slt, {state[0]}, {limit} : i32")
            writer.write(f"scf.condition({goes_on}) {', '.join(state)} : {', '.join(passed)}")
        writer.write("} do {", f"^bb0({', '.join(f'{a}: {b}' for a, b in zip(after, passed, strict=True))}):")
        with writer.indented():
            state = advanced(*after) if tests_first else [*after, *self._names[self._carried :]]
            writer.write(f"scf.yield {', '.join(state)} : {', '.join(taken)}")
        writer.write("}")
        return _results(name, len(passed))[1:]

    def _arguments(self, count: int) -> list[str]:
        return [self._writer.new_name() for _ in range(count)]

    def _round(self, counter: str, state: Sequence[str]) -> list[str]:
        body = self._node.body
        if any(body.inputs[0] in node.operands for node in body.nodes):
            counter = self._writer.define(f"tensor.from_elements {counter} : tensor<i32>")
        return self._write_program(self._writer, body, [counter, *state, *self._names[len(state) :]])


def _assigned(names: Sequence[str], values: Sequence[str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in zip(names, values, strict=False))


def _results(name: str, count: int) -> list[str]:
    return [f"{name}#{number}" for number in range(count)] if count > 1 else [name]
