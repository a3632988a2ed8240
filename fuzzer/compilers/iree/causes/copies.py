"""The program with a copy of each tensor that an op updates in place.

A pass that fails to act cannot be found by leaving it out. So for the pass that must add such copies, its work is done
for it.
"""

import re

from .generic_form import parse

ADDS_COPIES, REMOVES_COPIES = "iree-stream-materialize-copy-on-write", "ElideAsyncCopiesPass"
_STATIC_TENSOR = re.compile(r"tensor<(?:\d+x)*\w+>")


def with_copies(flow: str) -> str | None:
    """`flow` is in the generic form. None if it updates no tensor of static shape in place."""
    lines, count = [], 0
    for line in flow.splitlines():
        for op in parse(line).body:
            for position in _updated_by(op.name, op.text):
                types = op.text.rpartition(": (")[2].rpartition(") ->")[0].split(", ")
                if _STATIC_TENSOR.fullmatch(of := types[position]):
                    count, operands = count + 1, list(op.operands)
                    lines.append(f'%copy{count} = "flow.tensor.clone"({operands[position]}) : ({of}) -> {of}')
                    # A copy of what has no other use would be folded away.
                    lines.append(f'%use{count} = "util.optimization_barrier"({operands[position]}) : ({of}) -> {of}')
                    op.operands[position] = f"%copy{count}"
                    line = line.replace(f"({', '.join(operands)})", f"({', '.join(op.operands)})", 1)
        lines.append(line)
    return "\n".join(lines) if count else None


def _updated_by(name: str, text: str) -> list[int]:
    """The positions of those operands."""
    if name == "flow.dispatch" and (tied := re.search(r"tied_operands = \[(.*?)\]", text)):
        workload = re.search(r"operandSegmentSizes = array<i32: (\d+)", text)
        first = int(workload[1]) if workload else 0
        return [first + int(position) for position in re.findall(r"(?<![-\d])(\d+) : index", tied[1])]
    return {"flow.tensor.update": [0], "flow.tensor.store": [1]}.get(name, [])
