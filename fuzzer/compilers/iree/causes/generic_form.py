"""Reads MLIR's generic form, which every release prints alike. The bindings parse only the dialects of their own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_OP = re.compile(r'\s*(?:(%\w+)(?::\d+)? = )?"([\w.]+)"\(([^)]*)\)(.*)')
_BLOCK_ARGUMENT = re.compile(r"(%\w+): ")


@dataclass(eq=False)
class Operation:
    name: str
    operands: list[str]
    text: str
    """Its attributes and its type."""
    result: str = ""
    arguments: list[str] = field(default_factory=list)
    """Of its first block."""
    body: list["Operation"] = field(default_factory=list)
    """Of all its regions."""

    @property
    def result_type(self) -> str:
        return self.text.rpartition(") -> ")[2]

    def attribute(self, name: str) -> str | None:
        """Its value, without the type."""
        found = re.search(rf"\b{name} = (\w+<[^<>]*>|[^\s,}}]+)", self.text)
        return found and found[1]

    def nested(self) -> Iterator["Operation"]:
        for op in self.body:
            yield op
            yield from op.nested()

    def named(self, *names: str) -> list["Operation"]:
        return [op for op in self.nested() if op.name in names]


def parse(text: str) -> Operation:
    """An op that holds those of the text."""
    open_ops = [Operation("", [], "")]
    for line in text.splitlines():
        if found := _OP.match(line):
            op = Operation(found[2], re.findall(r"%[\w#]+", found[3]), found[4], found[1] or "")
            open_ops[-1].body.append(op)
            open_ops += [op] if line.endswith("({") else []
        elif line.lstrip().startswith("})") and len(open_ops) > 1:
            open_ops.pop().text += line
        elif line.lstrip().startswith("^") and not open_ops[-1].body:
            open_ops[-1].arguments = _BLOCK_ARGUMENT.findall(line)
    return open_ops[0]
