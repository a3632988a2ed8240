"""The kernels of a user's model as programs, for `--from`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ...generators.configuration.configuration import Configuration
from ...generators.errors import UserError
from ...generators.graph.program import Program
from ...generators.importing.adapters import adapted
from ...generators.importing.bindings import ir
from ...generators.importing.functions import symbols_of
from ...generators.importing.kernels.dispatched import launch_of, names_of
from ...generators.importing.reading import constant_of, element_of, integer_width
from ...generators.importing.values import NotImportableError
from ...generators.printers.source import ENTRY_POINT
from ..execution.source_case import SourceCase
from ..execution.user_source import Sample
from .arguments import CheckArguments
from .dispatches.forming import Formed, form
from .requests import explained, prepare

_MAX_NODES = 200
# For a size that the model leaves open. Mutants vary it.
_DYNAMIC_SIZE = 64


def kernels_of(given: CheckArguments) -> list[Program]:
    """Each distinct one that computes on floats, and that the oracle knows."""
    request = prepare(given)
    with explained(request):
        if request.kernels:
            samples = [kernel.sample for kernel in request.kernels[0]]
        else:
            samples = list(_samples_in(form(request.harnesses[0], request.sample, {})))
    configuration: Configuration = request.harnesses[0].configuration
    cases = (SourceCase(configuration, sample).as_graph(_MAX_NODES) for sample in samples)
    if not (programs := list(dict.fromkeys(case.program for case in cases if case))):
        raise UserError(f"{given.file} has no dispatch that lpfuzz can vary. `lpfuzz check` says what it makes of it.")
    return programs


def _samples_in(formed: Formed) -> Iterator[Sample]:
    symbols, seen = symbols_of(formed.module) if formed.text else {}, set[str]()
    for op in formed.dispatches:
        with suppress(NotImportableError):
            launch = launch_of(op, symbols[names_of(op)[0]], _scalars_of(op))
            if launch.identity not in seen:
                seen.add(launch.identity)
                plain = adapted(launch.plain, ENTRY_POINT)
                yield Sample(plain.text, plain.function)


def _scalars_of(dispatch: Any) -> Mapping[int, np.ndarray]:
    def number(value: Any) -> np.ndarray:
        if isinstance(value, ir.OpResult) and value.owner.operation.name == "arith.constant":
            return constant_of(value.owner.operation.attributes["value"], {})
        if integer_width(value.type):
            return np.asarray(_DYNAMIC_SIZE if isinstance(value.type, ir.IndexType) else 0)
        return element_of(value.type).cast(1.0)

    operands = enumerate(dispatch.operands)
    return {at: number(value) for at, value in operands if not isinstance(value.type, ir.RankedTensorType)}
