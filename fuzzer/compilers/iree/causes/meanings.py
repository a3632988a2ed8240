"""Whether the IR after a pass still means what the source does, at the element that comes out wrong."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from .....generators.configuration.configuration import Frontend
from .....generators.formats import element_type_of
from .....generators.importing.bindings import ir
from .....generators.importing.functions import parse as parse_module
from .....generators.importing.interpreter import import_function
from .....generators.importing.values import NotImportableError, UndefinedBehaviourError
from .....oracles.expectation import expect
from .....oracles.freedoms import FLUSHED_F32
from ...experiments import Inquest
from ..profile import IREE_PROFILE
from .dumps import Dump
from .generic_form import Operation, parse
from .stored_value import UnreadableError, stored_value
from .torch_value import returned_values

_EXECUTABLES = ("flow.executable", "stream.executable", "hal.executable")


def wrongness_of(dumps: Sequence[Dump], inquest: Inquest) -> dict[Dump, bool]:
    """For each dump that can be read, whether it is wrong."""
    answers: dict[Dump, bool] = {}
    bindings: list[np.ndarray] | None = None
    for dump in dumps:
        module = parse(dump.generic)
        executables = module.named(*_EXECUTABLES)
        if dispatches := module.named("flow.dispatch"):
            bindings = _bindings(module, dispatches, inquest)
        if '"torch' in dump.generic:
            answer = _returns_wrong_element(module, inquest)
        elif not executables and "#iree_encoding" in dump.generic:
            # Later passes pad what is encoded. The oracle reads no padding, so it would clear IR that computes on it.
            answer = None
        elif not executables:
            answer = _gives_wrong_element(dump, inquest)
        else:
            answer = _stores_wrong_element(executables, bindings, inquest) if bindings is not None else None
        if answer is not None:
            answers[dump] = answer
    return answers


def _returns_wrong_element(module: Operation, inquest: Inquest) -> bool | None:
    case, place = inquest.case, inquest.case.wrong
    assert place is not None
    if not (functions := module.named("func.func")):
        return None
    return _is_wrong(lambda flushes: returned_values(functions[0], case.inputs, flushes)[place.result], inquest)


def _is_wrong(value_with: Callable[[bool], np.ndarray], inquest: Inquest) -> bool | None:
    """A target that may flush subnormals can make a wrong result of IR that is right without."""
    place = inquest.case.wrong
    assert place is not None
    result, may_flush = (
        inquest.case.results[place.result],
        FLUSHED_F32 in IREE_PROFILE.contract(inquest.configuration).freedoms,
    )
    with suppress(UnreadableError):
        values = [value_with(flushes) for flushes in {False, may_flush}]
        if all(value.size == result.reference.size for value in values):
            alike = (value.astype(result.reference.dtype).reshape(result.reference.shape) for value in values)
            return any(result.expected.rejects(value)[place.index] for value in alike)
    return None


def _gives_wrong_element(dump: Dump, inquest: Inquest) -> bool | None:
    """Before there are kernels, the oracle reads the module as it reads a user's."""
    case, place = inquest.case, inquest.case.wrong
    assert place is not None
    with suppress(ir.MLIRError, NotImportableError, UndefinedBehaviourError, KeyError):
        module = parse_module(dump.generic)
        imported = import_function(module, dump.generic, case.function, case.inputs)
        position, actual = imported.results[place.result], case.results[place.result].actual
        if imported.program and isinstance(position, int) and actual is not None:
            contract = IREE_PROFILE.contract(replace(inquest.configuration, frontend=Frontend.LINALG))
            expected = expect(imported.program, imported.inputs_from(case.inputs), contract)[position]
            if expected.element is element_type_of(actual) and expected.checked()[place.index]:
                return not expected.rejects(actual)[place.index]
    return None


def _bindings(module: Operation, dispatches: list[Operation], inquest: Inquest) -> list[np.ndarray] | None:
    """What the program's one kernel reads, if that is single elements, straight from the arguments."""
    case, makers = inquest.case, {op.result: op for op in module.nested()}
    functions = [op for op in module.named("util.func") if dispatches[0] in op.body]
    if len(dispatches) != 1 or len(case.results) != 1 or not functions or any(each.size > 1 for each in case.inputs):
        return None
    arrays = dict(zip(functions[0].arguments, case.inputs, strict=False))
    found = []
    for name in dispatches[0].operands:
        while name in makers and makers[name].name in (
            "hal.tensor.import",
            "flow.tensor.reshape",
            "flow.tensor.bitcast",
        ):
            name = makers[name].operands[0]
        found.append(arrays.get(name))
    return None if any(each is None for each in found) else [each for each in found if each is not None]


def _stores_wrong_element(executables: list[Operation], bindings: list[np.ndarray], inquest: Inquest) -> bool | None:
    result = inquest.case.results[0]
    functions = [op for each in executables for op in each.named("func.func", "llvm.func") if op.body]
    kernels = [op for op in functions if "dispatch" in (op.attribute("sym_name") or "")]
    if len(kernels) != 1 or result.reference.size > 1:
        return None
    return _is_wrong(partial(stored_value, kernels[0], bindings, result.reference), inquest)
