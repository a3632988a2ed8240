"""Proves that a compiler and a device work, so that a broken install cannot produce a night of findings."""

from ..corpus.case import Case
from ..corpus.knowledge import Knowledge
from ..corpus.outcomes import Outcome
from ..generators.configuration import Configuration
from ..generators.errors import MachineError
from ..generators.formats import F32
from ..generators.graph import Node, TensorType, Value
from ..generators.ops import ADDF
from ..generators.program import Program
from .compilers.compiler import InvalidSourceError
from .harness import Harness
from .verdict import judge


def canary_case(configuration: Configuration) -> Case:
    a, b, total = (Value(number, TensorType((4,), F32)) for number in range(3))
    program = Program((a, b), (Node(ADDF, (a, b), total),), (total,))
    return Case(configuration, program, ((F32.cast([1, 2, 3, 4]), F32.cast([10, 20, 30, 40])),))


def require_working(harness: Harness) -> None:
    if problem := what_is_broken(harness):
        label = harness.configuration.label
        raise MachineError(f"Adding two f32 vectors fails for {label}, so nothing can be judged:\n{problem}")


def what_is_broken(harness: Harness) -> str | None:
    """Why the harness cannot add two f32 vectors, or None if it can."""
    try:
        verdict = judge(harness.alone(canary_case(harness.configuration)), Knowledge())
    except (InvalidSourceError, MachineError, OSError) as error:
        return str(error).strip()
    finally:
        if harness.device:
            harness.device.reset()
    if verdict.outcome in (Outcome.PASS, Outcome.NOT_RUN):
        return None
    failure = verdict.attempt.failure
    return failure.log.strip() if failure else "the result is wrong"
