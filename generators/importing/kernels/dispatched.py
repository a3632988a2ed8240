"""The launch of one `flow.dispatch` of a module."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...printers.source import ENTRY_POINT
from ..bindings import ir
from ..functions import body_of, ops_within
from ..reading import dims_of, integers
from ..values import NotImportableError
from .plain import Launch, copied, literal, make_plain, printed, tensor_in


def names_of(dispatch: Any) -> list[str]:
    """Its executable's, and then its kernel's."""
    return list(dispatch.attributes["entry_points"][0].value)


def argument_positions(dispatch: Any) -> range:
    """Among its operands. The workload comes before them, and dynamic sizes after."""
    workload, arguments, *_ = integers(dispatch.attributes["operandSegmentSizes"])
    return range(workload, workload + arguments)


def tied_arguments(dispatch: Any) -> list[int]:
    """For each result, the argument that it overwrites, or -1."""
    has_ties = "tied_operands" in dispatch.attributes and len(dispatch.attributes["tied_operands"])
    return integers(dispatch.attributes["tied_operands"]) if has_ties else [-1] * len(dispatch.results)


def result_shapes(dispatch: Any, scalars: Mapping[int, np.ndarray]) -> list[list[int]]:
    first = sum(integers(dispatch.attributes["operandSegmentSizes"])[:3])
    dynamic = (int(scalars[position]) for position in range(first, len(dispatch.operands)))
    return [[next(dynamic) if size is None else size for size in dims_of(each.type)] for each in dispatch.results]


def launch_of(dispatch: Any, executable: Any, scalars: Mapping[int, np.ndarray]) -> Launch:
    """`scalars` has every operand that is no tensor, by position. The tensors are the launch's arguments."""
    name = names_of(dispatch)[-1]
    kernels = (
        op for op in ops_within(executable) if op.name == "func.func" and op.attributes["sym_name"].value == name
    )
    if executable.name != "flow.executable" or (original := next(kernels, None)) is None:
        raise NotImportableError("a dispatch of a kernel that is written by hand")
    module, kernel = copied(original)
    positions, arguments = argument_positions(dispatch), list(body_of(kernel).arguments)
    given, untied = dict(zip(positions, arguments, strict=False)), iter(arguments[len(positions) :])
    returned = [arguments[tie] if tie >= 0 else next(untied) for tie in tied_arguments(dispatch)]
    make_plain(
        kernel,
        {value: tensor_in(value) for position, value in given.items() if position not in scalars},
        {value: tensor_in(value) for value in returned},
        {value: scalars[position] for position, value in given.items() if position in scalars},
    )
    own, mark, resources = str(copied(executable)[0].operation.get_asm()).partition("\n{-#")
    text = f"{own.rstrip().removesuffix('}')}{_caller(dispatch, scalars)}}}\n{mark}{resources}"
    return Launch(text, printed(module), tuple(reversed(names_of(dispatch))))


def _caller(dispatch: Any, scalars: Mapping[int, np.ndarray]) -> str:
    """Its scalars stay unknown to the compiler, as they were in the whole module."""
    types, results = [each.type for each in dispatch.operands], ", ".join(str(each.type) for each in dispatch.results)
    arguments = ", ".join(f"%{at}: {of}" for at, of in enumerate(types) if isinstance(of, ir.RankedTensorType))
    kept = (name for name in ("entry_points", "operandSegmentSizes", "tied_operands") if name in dispatch.attributes)
    attributes = ", ".join(f"{name} = {dispatch.attributes[name]}" for name in kept)
    operands, count = ", ".join(f"%{at}" for at in range(len(types))), len(dispatch.results)
    signature = f"({', '.join(map(str, types))}) -> ({results})"
    lines = [
        f"func.func @{ENTRY_POINT}({arguments}) -> ({results}) {{",
        *(f"  %{at} = util.unfoldable_constant {literal(number, types[at])}" for at, number in scalars.items()),
        f'  %out:{count} = "flow.dispatch"({operands}) {{{attributes}}} : {signature}',
        f"  return {', '.join(f'%out#{at}' for at in range(count))} : {results}",
        "}",
    ]
    return "".join(f"  {line}\n" for line in lines)
