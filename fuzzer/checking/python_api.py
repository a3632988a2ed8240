"""`lpfuzz.judge`, `lpfuzz.assert_allowed` and `lpfuzz.check`."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...corpus.cases.case import CannotRunError, Case, Outputs
from ...corpus.cases.checked import Checked
from ...corpus.cases.reproducer import ElementIndex, Result
from ...corpus.cases.witness import Witness, witness_at
from ...corpus.database.store import Store
from ...generators.configuration.configuration import Configuration
from ...generators.configuration.targets import target_named
from ...generators.errors import UserError
from ...generators.formats import element_type_of
from ...generators.graph.nodes import TensorType
from ...generators.graph.program import InputSet, Program
from ...generators.importing.adapters import adapted
from ...generators.importing.bindings import ir
from ...generators.importing.functions import entry_named, parse
from ...generators.importing.locations import without_locations
from ...generators.importing.values import UndefinedBehaviourError
from ...oracles.eager import as_numpy
from ...oracles.expectation import Coverage, Expectation
from ...oracles.freedoms import FUSED_IN_F32
from ...reports.numbers import witness_rows
from ..compilers.iree.releases import RELEASES
from ..compilers.table import contract_of
from ..execution.source_case import SourceCase
from ..execution.user_source import Sample, fits
from ..processes.scratch import using_scratch
from .arguments import CheckArguments
from .check import Filing, check_targets
from .dispatches.eager import Eager
from .input_spellings import declared_types
from .requests import explained, prepare
from .torch_archive import model_of
from .witnesses import witness_for

Tensors = Sequence[Any]
"""numpy arrays or torch tensors."""


@dataclass(frozen=True, eq=False)
class Judgement:
    allowed: bool
    """Whether every element of every output is among the values that correct rounding allows."""
    witness: Witness | None
    """The first that is not, with the inputs that feed it."""
    checked: int
    """The elements for which most values were ruled out. For the others, `allowed` says little."""
    elements: int
    output: int | None = None
    index: tuple[int, ...] | None = None
    """With `output`, where the witness is."""

    def __bool__(self) -> bool:
        return self.allowed

    def __str__(self) -> str:
        if (witness := self.witness) is None:
            return f"All {self.elements:,} elements are allowed, and {self.checked:,} of them were checked."
        wrong = f"{witness.wrong_elements:,} of {witness.elements:,} elements of output {self.output} are not allowed."
        return "\n  ".join([f"{wrong} At {list(self.index or ())}:", *(f"{a}: {b}" for a, b in witness_rows(witness))])


def judge(
    program: Program | str | Any, inputs: Tensors, outputs: Tensors, target: str = "llvm-cpu", *, strict: bool = False
) -> Judgement:
    """Whether `outputs` are right for these inputs, with the freedoms that IREE has on this target. Nothing is run.

    `program` is a `Program`, MLIR text, or a `torch.export` program. Raises ValueError if the tensors do not fit it,
    or it holds an op that lpfuzz cannot judge.
    """
    try:
        configuration = Configuration(target_named(target), version=RELEASES[-1], strict=strict)
        given, actual = _arrays(inputs), _arrays(outputs)
        contract, eager = contract_of(configuration), []
        if isinstance(program, Program):
            _require_fit("input", given, [value.type for value in program.inputs])
            case = Case(configuration, program, (given,))
        elif isinstance(program, str):
            case = _case_of(configuration, program, given)
        else:
            model = model_of(program, inlines_weights=True)
            case = _case_of(configuration, model.text, given)
            # torch computes each op in f32, where IREE's conversion may round inside it.
            contract, eager = contract.granting(FUSED_IN_F32), Eager(model, given).narrow.get("output", [])
        _require_fit("output", actual, case.result_types(case.input_sets[0]))
        return _judgement(case, actual, case.allowed(case.input_sets[0], actual, contract), eager)
    except (UserError, CannotRunError, ir.MLIRError) as error:
        raise ValueError(str(error)) from None
    except UndefinedBehaviourError as error:
        raise ValueError(f"The program is undefined for these inputs: {error.args[0]}.") from None


def assert_allowed(
    program: Program | str | Any, inputs: Tensors, outputs: Tensors, target: str = "llvm-cpu", *, strict: bool = False
) -> None:
    """For a test, in place of `allclose`. Raises AssertionError with the witness, and warns if little was checked."""
    __tracebackhide__ = True
    if not (judgement := judge(program, inputs, outputs, target, strict=strict)):
        raise AssertionError(str(judgement))
    if 2 * judgement.checked < judgement.elements:
        warnings.warn(f"{judgement} A fault in the others might not show.", stacklevel=2)


def check(
    file: str | os.PathLike[str],
    targets: Sequence[str] = (),
    *,
    inputs: Sequence[str] = (),
    parameters: Sequence[str | os.PathLike[str]] = (),
    flags: Sequence[str] = (),
    function: str | None = None,
    iree: str | None = None,
    strict: bool = False,
    seed: int = 0,
    db: str | os.PathLike[str] | None = None,
) -> list[Checked]:
    """What `lpfuzz check` says for each target. With `db`, each failure is reduced and stored there.

    Raises ValueError for what that command calls bad input.
    """
    files, named = [os.fspath(path) for path in parameters], [targets] if isinstance(targets, str) else targets
    given = CheckArguments(os.fspath(file), named, inputs, files, function, iree, strict=strict, seed=seed, flags=flags)
    filing = None if db is None else Filing(partial(Store, Path(db), create=True), may_reduce=True)
    try:
        with using_scratch(), explained(request := prepare(given)):
            return check_targets(request, filing)
    except UserError as error:
        raise ValueError(str(error)) from None


def _arrays(tensors: Tensors) -> InputSet:
    """One tensor alone stands for a list of one."""
    listed = [tensors] if hasattr(tensors, "shape") else tensors
    arrays = (as_numpy(each) if hasattr(each, "detach") else np.asarray(each) for each in listed)
    return tuple(np.stack([np.real(each), np.imag(each)], -1) if each.dtype.kind == "c" else each for each in arrays)


def _require_fit(what: str, arrays: Sequence[np.ndarray], types: Sequence[TensorType]) -> None:
    if len(arrays) != len(types):
        raise UserError(
            f"The program has {len(types)} {what}s ({', '.join(map(str, types))}), and {len(arrays)} are given."
        )
    for number, (array, of) in enumerate(zip(arrays, types, strict=True)):
        if not fits(array, of):
            raise UserError(f"Its {what} {number} is {of}, and {array.dtype} of shape {list(array.shape)} is given.")


def _case_of(configuration: Configuration, text: str, inputs: InputSet) -> SourceCase:
    text = without_locations(text)[0]
    if (name := entry_named(parse(text), None)) is None:
        raise UserError("The program has no public function.")
    adapter = adapted(text, name)
    sample = Sample(adapter.text, adapter.function)
    _require_fit("input", inputs, declared_types(sample, adapter.arguments))
    packed = tuple(crossing.packed(array) for crossing, array in zip(adapter.arguments, inputs, strict=True))
    case = SourceCase(configuration, sample.with_inputs(packed))
    for unknown in case.unknowns:
        raise UserError(f"The oracle lacks {unknown.what}{f', at line {unknown.line}' * bool(unknown.line)}.")
    return case


def _judgement(
    case: Case | SourceCase, actual: Outputs, expected: Sequence[Expectation], eager: Sequence[np.ndarray]
) -> Judgement:
    """What eager torch gives is allowed too."""
    coverage, inputs = sum((each.coverage() for each in expected), Coverage()), case.input_sets[0]
    judgement = Judgement(True, None, coverage.checked, coverage.elements)
    for at, (allowed, array) in enumerate(zip(expected, actual, strict=True)):
        wrong, bits = allowed.rejects(array), element_type_of(array).to_bits
        if len(eager) == len(actual) and (eager[at].dtype, eager[at].shape) == (array.dtype, array.shape):
            wrong &= bits(eager[at]) != bits(array)
        if wrong.any():
            place = ElementIndex(at, tuple(np.argwhere(wrong)[0].tolist()))
            result = Result(case.reference(inputs, actual)[at], allowed, array)
            is_graph = isinstance(case, Case)
            witness = (
                witness_at(case.program, inputs, place, result)
                if is_graph
                else witness_for(case, inputs, place, result)
            )
            return replace(judgement, allowed=False, witness=witness, output=at, index=place.index)
    return judgement
