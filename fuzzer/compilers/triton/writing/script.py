"""Cuts programs into kernels, and prints those with the tables from which a driver compiles and launches them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .....generators.configuration.configuration import Frontend
from .....generators.formats import BOOL, F32
from .....generators.graph import ops
from .....generators.graph.expansion import expansion
from .....generators.graph.nodes import Node, Spelling, Value
from .....generators.graph.ops import Form, Op
from .....generators.graph.program import Program, side_by_side, with_values
from .....generators.printers.listing import Listing, origins_in, size_name
from .....generators.printers.source import Origin, Source
from . import folds
from .attention import attention
from .elementwise import ELEMENTWISE, arithmetic, constant, template_of, type_of
from .kernel import CannotFuseError, Graph, Kernel, Rule
from .loops import loop
from .movement import MOVEMENT, moved
from .products import is_dot, matmul
from .tiles import TILE_SIZES, Index, Term

_HEADER = ("import triton", "import triton.language as tl", "from triton.language.extra import libdevice")


def _constant(kernel: Kernel, node: Node, _index: Index) -> Term:
    return kernel.named(Term(constant(node.result.element, node.attributes.bits or 0)))


def _elementwise(kernel: Kernel, node: Node, index: Index) -> Term:
    first, *others = (kernel.value(operand, index) for operand in node.operands)
    term = first.formatted(template_of(node), *others)
    return kernel.named(replace(term, is_zero_in_tails=first.is_zero_in_tails and node.op.form is Form.CAST))


RULES: dict[Op, Rule] = {
    ops.CONSTANT: _constant,
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(MOVEMENT, moved),
    **{op: folds.reduction for op in ops.OPS.values() if op.form is Form.REDUCE},
    **{op: loop for op in ops.OPS.values() if op.form is Form.LOOP},
    ops.ARGMAX: folds.argmax,
    ops.CUMSUM: folds.running_sum,
    ops.MATMUL: matmul,
    ops.ATTENTION: attention,
}


def print_script(programs: Sequence[Program]) -> Source:
    whole, places = side_by_side(programs), origins_in(programs)
    ids = itertools.count(len(places))
    origins = {part: places[node.result.id] for node in whole.nodes for part in _spelled_out(node, ids)}
    buffers = {value: f"x{at}" for at, value in enumerate(whole.inputs)}
    buffers |= {value: f"y{at}" for at, value in enumerate(whole.results) if value not in buffers}
    kernels = _kernels(origins, buffers)

    script, launches = Listing(), []
    lines = "\n".join(line for kernel in kernels for line, _ in kernel.lines)
    for name, op in folds.COMBINERS.items():
        if f", {name})" in lines:
            combined = arithmetic(op, F32).format("a", "b")
            script.write("", "", "@triton.jit", f"def {name}(a, b):", f"    return {combined}.to(a.dtype)")
    for number, kernel in enumerate(kernels):
        sizes = dict.fromkeys(re.findall(r"\bsize_\w+", "\n".join(line for line, _ in kernel.lines)))
        parameters = (
            *map(buffers.get, kernel.touched),
            *sizes,
            *(f"{each}: tl.constexpr" for each in kernel.constants),
        )
        script.write("", "")
        script.origin = origins[kernel.root]
        script.write("@triton.jit", f"def kernel{number}({', '.join(map(str, parameters))}):")
        script.lines += [(f"    {line}", origin) for line, origin in kernel.lines]
        script.origin = None
        constants = ", ".join(f"{name}={value}" for name, value in kernel.constants.items())
        grid = [(_dim(dim), block) for dim, block in kernel.grid if dim != 1]
        launches.append(f"    yield kernel{number}, dict({constants}), {grid}")
    return script.source(_HEADER, _tables(whole, buffers, launches), ".py")


def _spelled_out(node: Node, ids: Iterator[int]) -> Iterator[Node]:
    """A plain softmax works in f32, as kernels do. A scaled cast stays, for `tl.dot_scaled`."""
    in_f32 = node.op is ops.SOFTMAX and node.spelling is Spelling.PLAIN and node.result.element is not F32
    if node.op is ops.SCALING_EXTF or not (parts := expansion(node, Frontend.TORCH if in_f32 else Frontend.LINALG)):
        yield node
        return
    own = {value: Value(next(ids), value.type) for value in parts.values}
    own |= dict(zip((*parts.inputs, *parts.results), (*node.operands, node.result), strict=True))
    for part in with_values(parts, own.__getitem__).nodes:
        yield from _spelled_out(part, ids)


def _kernels(origins: dict[Node, Origin], buffers: dict[Value, str]) -> list[Kernel]:
    """In the order in which they run. A value that cannot be fused is added to `buffers`."""
    nodes = {node.result: node for node in origins}
    graph = Graph(nodes, {node.result: origin for node, origin in origins.items()}, buffers, RULES, is_dot)
    kernels: list[Kernel] = []
    for node in reversed(origins):
        if node.result in buffers:
            kernels.insert(0, _kernel_for(graph, node, buffers))
    return kernels


def _kernel_for(graph: Graph, root: Node, buffers: dict[Value, str]) -> Kernel:
    obstacles = []
    for frame in Kernel(graph, root).frames():
        try:
            (kernel := Kernel(graph, root)).write_body(frame)
            return kernel
        except CannotFuseError as error:
            obstacles += [error.value] * (error.value != root.result)
    buffers[obstacles[0]] = f"t{len(buffers)}"
    return _kernel_for(graph, root, buffers)


def _dim(dim: int | str) -> int | str:
    return size_name(dim) if isinstance(dim, str) else dim


def _tables(program: Program, buffers: dict[Value, str], launches: Sequence[str]) -> list[str]:
    def described(value: Value) -> str:
        held = "tl.int8" if value.element is BOOL else type_of(value.element)
        return f'    "{buffers[value]}": ({held}, "{value.element.dtype.name}", {list(map(_dim, value.shape))}),'

    defaults = ", ".join(f"{name}={sizes[0]}" for name, sizes in TILE_SIZES.items())
    return [
        *("", "", "# Each tensor's type in a kernel and in torch, and its shape.", "TENSORS = {"),
        *map(described, buffers),
        "}",
        f"ARGUMENTS = {[buffers[value] for value in program.inputs]}",
        f"RESULTS = {[buffers[value] for value in program.results]}",
        *("", "", f'def launches({defaults}, PRECISION="ieee"):'),
        '    """Each kernel with its constants, and the size and the block of each axis that its grid covers."""',
        *launches,
        "",
    ]
