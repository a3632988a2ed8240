"""Eager torch, as a second witness of what a torch program means."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..generators.configuration.configuration import Frontend
from ..generators.graph.program import InputSet, Program
from ..generators.printers.torch_import import has_torch, instantiate, load_torch
from ..generators.printers.torch_module import print_module
from .contracts import Contract
from .expectation import Expectation, expect
from .freedoms import (
    ABSORBED_ADDITION,
    DROPPED_ZERO_START,
    FLUSHED_F32,
    FUSED_MULTIPLY_ADD,
    REORDERED_SUMS,
    TRUNCATED_MATRIX_SUMS,
    WIDE_ACCUMULATOR,
    WIDE_BF16,
)
from .matrix_units import ARM_BF16, X86_BF16, MatrixUse

# oneDNN uses the CPU's matrix instructions for bf16, which flush and may truncate.
_CONTRACT = Contract(
    (
        *(REORDERED_SUMS, ABSORBED_ADDITION, DROPPED_ZERO_START, FUSED_MULTIPLY_ADD, WIDE_ACCUMULATOR, WIDE_BF16),
        *(FLUSHED_F32, TRUNCATED_MATRIX_SUMS),
    ),
    Frontend.TORCH,
    matrix_use=MatrixUse((ARM_BF16, X86_BF16), takes_vectors=True),
)


class OracleError(AssertionError):
    """Eager torch gave a result that the oracle forbids. That is our bug, and never a finding."""


def eager_outputs(program: Program, inputs: InputSet) -> tuple[np.ndarray, ...] | None:
    """None where torch is missing, or has no kernel for some op, as for most in fp8."""
    if not has_torch():
        return None
    torch = load_torch()
    # A plain loop runs the same kernels, and saves compiling the body.
    text = print_module([program]).text.replace("torch.while_loop(", "self.loop(")
    # On some CPUs, `_int_mm` gives garbage for one row that is a transposed column.
    module = instantiate(text.replace("torch._int_mm(", "self.int_mm("))
    module.loop, module.int_mm = _loop, lambda a, b: a.int() @ b.int()
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = module(*map(as_tensor, inputs))
    except RuntimeError:
        return None
    return tuple(map(as_numpy, results))


def as_tensor(array: np.ndarray) -> Any:
    torch = load_torch()
    return torch.frombuffer(bytearray(array.tobytes()), dtype=getattr(torch, array.dtype.name)).reshape(array.shape)


def as_numpy(tensor: Any) -> np.ndarray:
    """torch's own conversion knows no bf16 or fp8."""
    torch = load_torch()
    raw = tensor.detach().cpu().reshape(-1).clone(memory_format=torch.contiguous_format).view(torch.uint8)
    return raw.numpy().view(np.dtype(str(tensor.dtype).removeprefix("torch."))).reshape(tuple(tensor.shape))


def _loop(goes_on: Callable[..., bool], step: Callable[..., tuple[object, ...]], state: tuple[object, ...]) -> object:
    while goes_on(*state):
        state = step(*state)
    return state


def check_against_eager(program: Program, inputs: InputSet, expected: tuple[Expectation, ...]) -> bool:
    """Whether eager torch ran. It may take its own CPU's freedoms, beside those that `expected` allows."""
    outputs = eager_outputs(program, inputs)
    if outputs is None or not any(a.rejects(b).any() for a, b in zip(expected, outputs, strict=True)):
        return outputs is not None
    for position, (allowed, output) in enumerate(zip(expect(program, inputs, _CONTRACT), outputs, strict=True)):
        for index in map(tuple, np.argwhere(allowed.rejects(output)).tolist()):
            where = f"{output[index]} in result {position} at {index}"
            raise OracleError(f"eager torch gives {where}, outside {allowed.ranges_at(index)}")
    return True
