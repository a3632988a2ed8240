"""Proves that a compiler and a device work, so that a broken install cannot produce a night of findings."""

import numpy as np

from ..corpus.case import Case
from ..corpus.knowledge import Knowledge
from ..corpus.outcomes import Outcome
from ..generators.formats import F32
from ..generators.graph import Node, TensorType, Value
from ..generators.ops import ADDF
from ..generators.program import Program
from .compilers.compiler import InvalidSourceError
from .harness import Harness
from .verdict import judge


def what_is_broken(harness: Harness) -> str | None:
    """Why the harness cannot add two f32 vectors, or None if it can."""
    a, b, total = (Value(number, TensorType((4,), F32)) for number in range(3))
    program = Program((a, b), (Node(ADDF, (a, b), total),), (total,))
    inputs = (np.array([1, 2, 3, 4], np.float32), np.array([10, 20, 30, 40], np.float32))
    try:
        verdict = judge(harness.alone(Case(harness.configuration, program, (inputs,))), Knowledge())
    except (InvalidSourceError, ImportError, OSError) as error:
        return str(error).strip()
    finally:
        if harness.device:
            harness.device.reset()
    if verdict.outcome in (Outcome.PASS, Outcome.NOT_RUN):
        return None
    failure = verdict.attempt.failure
    return failure.log.strip() if failure else "the result is wrong"
