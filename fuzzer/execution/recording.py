"""From a verdict to a stored case, and back."""

import itertools
from typing import Any

from ...corpus.cases.case import Case
from ...corpus.cases.outcomes import Execution
from ...corpus.cases.reproducer import Reproducer, Result
from ..compilers.table import contract_of
from .harness import Attempt, Harness
from .verdict import Verdict


def reproducer_of(verdict: Verdict[Any], harness: Harness) -> Reproducer:
    attempt, case, outputs = verdict.attempt, verdict.case, verdict.outputs
    program = case.program if isinstance(case, Case) else None
    configuration, source = case.configuration, harness.source_of([case])
    device = harness.device if attempt.compiled else None
    results = ()
    if device:
        expected = verdict.expected or case.allowed(verdict.inputs, outputs, contract_of(configuration))
        results = tuple(
            map(Result, case.reference(verdict.inputs, outputs), expected, outputs or itertools.repeat(None))
        )
    pack = attempt.pack
    recipe = harness.compiler.recipe(configuration, harness.limits, case.function if device else None)
    return Reproducer(
        configuration,
        program,
        source.text,
        source.suffix,
        verdict.inputs if program or device else (),
        verdict.outcome,
        attempt.failure.log if attempt.failure else "",
        device.execution if device else Execution.COMPILED,
        recipe.with_parameters() if pack and pack.artifact.parameters else recipe,
        results,
        verdict.wrong,
        device.listing(pack.artifact) if device and pack and len(pack.cases) == 1 else "",
        python=source.python,
        function=case.function,
        source_ops=() if program else tuple(case.op_names),
        binary=source.binary,
        compared_with=case.compared_with,
        compile_log=pack.artifact.log if pack and len(pack.cases) == 1 else "",
    )


def attempt_of(reproducer: Reproducer) -> Attempt[Case]:
    outputs = tuple(result.actual for result in reproducer.results if result.actual is not None)
    compiled = reproducer.execution is not Execution.COMPILED
    return Attempt(reproducer.case, compiled, reproducer.failure, (outputs,) if outputs else None)
