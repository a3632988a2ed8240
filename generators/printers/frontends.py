"""The printer of each front end."""

from ..configuration import Frontend
from ..program import Program
from .mlir import print_mlir
from .source import Printer
from .torch_import import print_torch
from .torch_module import is_in_torch

PRINTERS: dict[Frontend, Printer] = {Frontend.LINALG: print_mlir, Frontend.TORCH: print_torch}


def can_print(program: Program, frontend: Frontend) -> bool:
    """The builder keeps to what a front end has. A program that was edited afterwards may not."""
    return frontend is not Frontend.TORCH or is_in_torch(program)
