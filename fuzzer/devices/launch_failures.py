"""How a launch that went wrong reads as a failure."""

from ...corpus.cases.case import Failure
from ...corpus.cases.outcomes import Outcome
from ..emulator.errors import KernelFaultError, UnknownInstructionError


def failure_of_launch(error: KernelFaultError | UnknownInstructionError, call: int = 0) -> Failure:
    if isinstance(error, UnknownInstructionError):
        return Failure(Outcome.UNCHECKED, f"the emulator does not model {error}\n", call=call)
    # The first line names the finding, so the details go below it.
    return Failure(Outcome.RUNTIME, "error: " + str(error).replace(": ", "\n", 1) + "\n", call=call)
