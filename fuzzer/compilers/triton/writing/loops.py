"""Loops and branches that carry tiles. Their bodies are elementwise."""

from .....generators.graph import ops
from .....generators.graph.axes import axis_labels
from .....generators.graph.nodes import Node, Spelling, Value
from .elementwise import constant, template_of
from .kernel import Kernel
from .tiles import Index, Term, Variable, variables_of


def loop(kernel: Kernel, node: Node, index: Index) -> Term:
    body, variables = node.body, variables_of(index)
    nodes, outer = (
        {each.result: each for each in body.nodes},
        dict(zip(body.inputs[1:], node.body_operands, strict=True)),
    )
    starts = [kernel.filled(kernel.value(each, index), variables) for each in node.body_operands[: len(body.results)]]
    carried, counter = [kernel.fresh(start.text, "carried") for start in starts], kernel.new_name("step")
    if node.op is ops.FOR:
        function = "tl.static_range" if node.spelling is Spelling.GENERIC else "range"
        heading = f"for {counter} in {function}({node.attributes.count})"
    else:
        limit = kernel.value(node.operands[0], ()).text
        kernel.write(f"{counter} = tl.full((), 0, tl.int32)")
        heading = f"if {limit}" if node.op is ops.IF else f"while {counter} < {limit}"

    with kernel.scope(heading):
        round_ = kernel.defined(Variable(counter))
        state = {
            value: Term(name, variables | round_.variables)
            for value, name in zip(body.inputs[1:], carried, strict=False)
        }
        state[body.inputs[0]] = round_.formatted("tl.full((), {0}, tl.int32)")

        def inside(value: Value, at: Index) -> Term:
            if value in state:
                return state[value]
            if value not in nodes:
                return kernel.value(outer[value], at)
            own = nodes[value]
            if own.op is ops.CONSTANT:
                return kernel.named(Term(constant(value.element, own.attributes.bits or 0)))
            labels = axis_labels(own)
            letters = dict(zip(labels.result, at, strict=True))
            pairs = zip(own.operands, labels.operands, strict=True)
            first, *others = (inside(each, tuple(letters[letter] for letter in axes)) for each, axes in pairs)
            return first if own.op is ops.BROADCAST else kernel.named(first.formatted(template_of(own), *others))

        following = [kernel.filled(inside(result, index), variables).text for result in body.results]
        kernel.write(f"{', '.join(carried)} = {', '.join(following)}")
        if node.op is ops.WHILE:
            kernel.write(f"{counter} += 1")
    return Term(carried[node.attributes.output or 0], variables)
