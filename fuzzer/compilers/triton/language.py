"""The part of a program that Triton kernels can say."""

from ....generators.configuration.configuration import Frontend
from ....generators.formats import F8E8M0FNU, F32, FP8, I4, I8, I32, STORAGE
from ....generators.graph import ops
from ....generators.graph.expansion import COMPOSITES
from ....generators.graph.nodes import Node
from ....generators.graph.ops import Form
from ....generators.graph.program import Program
from ....generators.printers.languages import Language
from .writing.kernel import MAX_WHOLE_ROW
from .writing.products import SCALED_BLOCK, SCALED_EQUATION, SCALED_FORMATS, is_dot
from .writing.script import RULES, print_script

# Triton has no arithmetic on fp8. These only cast it, move it or multiply it into a wider sum.
_ON_FP8 = (ops.CONSTANT, ops.EXTF, ops.TRUNCF, ops.TRUNCF_TOWARD_ZERO, ops.CONVERTF, ops.BITCAST, ops.CMPF, ops.SELECT)
_MOVING = (Form.MOVEMENT, Form.INDEXING)
_MULTIPLYING = (ops.MATMUL, ops.CONV, ops.ATTENTION, ops.SCALING_EXTF)
_PACKED = (I4, *STORAGE)


def _takes_node(node: Node) -> bool:
    op, result, operands = node.op, node.result.element, [value.element for value in node.operands]
    takes_fp8 = op in _ON_FP8 or op.form in _MOVING or (op in _MULTIPLYING and result not in FP8)
    if not takes_fp8 and any(element in FP8 for element in (*operands, result)):
        return False
    if op is ops.REINTERPRET:
        return operands == [I8] and result in _PACKED
    if op is ops.SCALING_EXTF:
        return operands[0] in SCALED_FORMATS and result is F32
    if result in _PACKED or any(element in STORAGE for element in operands):
        return op is ops.BROADCAST and result is F8E8M0FNU
    if op in (ops.ARGMAX, ops.CUMSUM):
        return isinstance(length := node.operands[0].shape[node.axis], int) and length <= MAX_WHOLE_ROW
    if op is ops.ATTENTION:
        return isinstance(node.operands[0].shape[-1], int)
    if result is I32 and op in _MULTIPLYING:
        return {*operands[:2]} <= {I4, I8} or (op is ops.MATMUL and not is_dot(node))
    if body := node.attributes.body:
        is_elementwise = all(each.op.is_elementwise or each.op is ops.BROADCAST for each in body.nodes)
        return is_elementwise and len({each.shape for each in body.results}) == 1
    return node.attributes.cycle is None


def _takes_program(program: Program) -> bool:
    """Values of 4 bits come in bytes, and scales only go to `tl.dot_scaled`."""
    scaled = {node.result for node in program.nodes if node.op is ops.SCALING_EXTF}
    if any(value.element.width == 4 for value in (*program.inputs, *program.results)):
        return False
    if any(value in scaled or value.element in STORAGE for value in program.results):
        return False
    blocked = {
        node.result
        for node in program.nodes
        if node.op is ops.BROADCAST and node.attributes.axes == (2,) and node.result.shape[2:] == (SCALED_BLOCK,)
    }
    return all(
        node.operands[1] in blocked and isinstance(node.result.shape[1], int)
        if node.op is ops.SCALING_EXTF
        else scaled.isdisjoint(node.operands)
        or (node.attributes.equation == SCALED_EQUATION and len(node.operands) == 2 and scaled >= {*node.operands})
        for node in program.all_nodes
    )


TRITON = Language(
    "Triton",
    Frontend.TRITON,
    print_script,
    frozenset((*RULES, *COMPOSITES)) - {ops.SCALING_TRUNCF, ops.QUANTISED_MATMUL},
    takes_node=_takes_node,
    takes_program=_takes_program,
)
