"""Prints programs as a FlyDSL script: kernels, one function that launches them, and `main`, which takes torch tensors.

Each result and each reduction has a kernel, which computes everything else that it needs on the way.
"""

from collections.abc import Sequence

from ....generators.formats import BOOL, I8, ElementType
from ....generators.graph import ops
from ....generators.graph.nodes import Node, Shape, Value
from ....generators.graph.ops import Form
from ....generators.graph.program import Program, side_by_side
from ....generators.printers.listing import Listing, origins_in, product, size_name
from ....generators.printers.source import ENTRY_POINT, Source
from ....generators.printers.torch_module import dtype_of, example_inputs, tuple_of
from .kernel_writer import ELEMENTWISE, WAVE, Kernel

OPS = {
    *ELEMENTWISE,
    *(each for each in ops.OPS.values() if each.form in (Form.REDUCE, Form.LOOP)),
    *(ops.CONSTANT, ops.BROADCAST, ops.TRANSPOSE),
}
LAUNCHER = "launch"
_HEADER = (
    "import torch",
    "import flydsl.compiler as flyc",
    "import flydsl.expr as fx",
    "from flydsl.expr import arith, range_constexpr",
)


def takes(node: Node) -> bool:
    """A thread has no table of weights, and runs a loop on its own element alone."""
    body = node.attributes.body
    if body is None:
        return node.attributes.cycle is None
    is_elementwise = all(each.op.is_elementwise or each.op is ops.BROADCAST for each in body.nodes)
    return is_elementwise and len({each.shape for each in body.results}) == 1


def print_kernels(programs: Sequence[Program]) -> Source:
    whole, origins = side_by_side(programs), origins_in(programs)
    computed = [node for node in whole.nodes if node.result in whole.results or node.op.form is Form.REDUCE]
    buffers = {value: f"x{at}" for at, value in enumerate(whole.inputs)}
    buffers |= {node.result: f"y{at}" for at, node in enumerate(computed)}
    sizes = [size_name(symbol) for symbol in whole.symbols]

    script, launches = Listing(), []
    for at, node in enumerate(computed):
        kernel, origin = Kernel(whole, origins, buffers, node, script.numbers), origins[node.result.id]
        script.write("", "")
        heading = f"def kernel{at}({_parameters(kernel.buffers, kernel.sizes)}):"
        script.lines += [("@flyc.kernel", origin), (heading, origin), *kernel.lines]
        grid = f"grid=({kernel.blocks}, 1, 1), block=({WAVE}, 1, 1)"
        launches.append((f"    kernel{at}({', '.join((*kernel.buffers, *kernel.sizes))}).launch({grid})", origin))
    script.write("", "", "@flyc.jit", f"def {LAUNCHER}({_parameters(list(buffers.values()), sizes)}):")
    script.lines += launches
    tail = ["", "", *_host(whole, buffers), "", "", f"EXAMPLES = {example_inputs(whole)}", ""]
    return script.source(_HEADER, tail, ".py")


def _parameters(buffers: Sequence[str], sizes: Sequence[str]) -> str:
    return ", ".join((*(f"{each}: fx.Tensor" for each in buffers), *(f"{each}: fx.Int32" for each in sizes)))


def _host(program: Program, buffers: dict[Value, str]) -> list[str]:
    lines = [f"def {ENTRY_POINT}({', '.join(buffers[each] for each in program.inputs)}):"]
    for symbol in program.symbols:
        holder = next(each for each in program.inputs if symbol in each.shape)
        lines.append(f"    {size_name(symbol)} = {buffers[holder]}.shape[{holder.shape.index(symbol)}]")
    for value, name in buffers.items():
        if value not in program.inputs:
            # Not zeros, which would often pass for an element that was never written.
            lines.append(f"    {name} = x0.new_ones({_sizes(value.shape)}, dtype={dtype_of(value.element)})")
    arguments = (*(_flat(name, value.element) for value, name in buffers.items()), *map(size_name, program.symbols))
    results = tuple_of([buffers[each] for each in program.results])
    return [*lines, f"    {LAUNCHER}({', '.join(arguments)})", f"    return {results}"]


def _sizes(shape: Shape) -> str:
    return tuple_of([product((dim,)) for dim in shape])


def _flat(name: str, element: ElementType) -> str:
    is_carried = element is BOOL or (element.width == I8.width and element is not I8)
    return f"{name}.view(-1){'.view(torch.int8)' * is_carried}"
