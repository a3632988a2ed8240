"""Languages: a printer, with the part of a program that it can say. These are the ones that compilers share."""

from collections.abc import Callable
from dataclasses import dataclass

from ..configuration.configuration import Frontend
from ..formats import FP8, STORAGE, FloatFormat
from ..graph import ops
from ..graph.nodes import Node
from ..graph.ops import KERNEL_GROUPS, Group, Op
from ..graph.program import Program
from . import onnx_graph
from .mlir import print_mlir
from .source import Printer
from .torch_import import print_torch
from .torch_module import is_in_torch

_ONLY_CAST = (ops.EXTF, ops.TRUNCF, ops.CONSTANT, ops.BROADCAST)


def _anything(_part: object) -> bool:
    """No lambda, since a language is pickled for the workers."""
    return True


@dataclass(frozen=True)
class Language:
    name: str
    frontend: Frontend
    print: Printer
    operations: frozenset[Op] = frozenset(ops.OPS.values()) - {ops.TRUNCF_TOWARD_ZERO}
    groups: tuple[Group, ...] = tuple(Group)
    lacks: tuple[FloatFormat, ...] = ()
    only_casts: tuple[FloatFormat, ...] = ()
    """Formats that it stores, and does not compute in."""
    takes_node: Callable[[Node], bool] = _anything
    takes_program: Callable[[Program], bool] = _anything
    has_kernels: bool = True
    """Whether it can say programs of kernel size."""
    specialises: bool = False
    """Whether some dynamic sizes make the compiler compile again."""
    advice: str = ""
    """What else a user can do, if it lacks the types and ops that were asked for."""

    def says(self, node: Node) -> bool:
        elements = {each.element for each in (*node.operands, node.result)}
        excluded = self.lacks if node.op in _ONLY_CAST else (*self.lacks, *self.only_casts)
        inner = node.attributes.body.nodes if node.attributes.body else ()
        return (
            node.op in self.operations
            and elements.isdisjoint(excluded)
            and self.takes_node(node)
            and all(map(self.says, inner))
        )

    def can_print(self, program: Program) -> bool:
        """The builder keeps to what a language has. A program that was edited afterwards may not."""
        return all(map(self.says, program.nodes)) and self.takes_program(program)


def groups_without(*missing: Group) -> tuple[Group, ...]:
    return tuple(group for group in Group if group not in missing)


LINALG = Language("linalg", Frontend.LINALG, print_mlir)
IMPORTED_TORCH = Language(
    "torch",
    Frontend.TORCH,
    print_torch,
    frozenset(op for op in ops.OPS.values() if op.torch is not None),
    lacks=STORAGE,
    takes_program=is_in_torch,
    advice=", or give --frontend linalg",
)
ONNX = Language(
    "ONNX",
    Frontend.ONNX,
    onnx_graph.print_onnx,
    frozenset(onnx_graph.OPS),
    groups_without(Group.ATTENTION, *KERNEL_GROUPS),
    lacks=STORAGE,
    only_casts=FP8,
    takes_node=onnx_graph.takes,
    has_kernels=False,
)
