"""An emulated device that only says which matrix instructions a module executes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from lpfuzz.corpus.cases.case import Failure, Outputs
from lpfuzz.corpus.cases.outcomes import Outcome
from lpfuzz.fuzzer.devices.device import Artifact, Call
from lpfuzz.fuzzer.devices.emulator import EmulatorDevice
from lpfuzz.fuzzer.devices.hip_standin import emulation
from lpfuzz.fuzzer.devices.isolation import run_isolated
from lpfuzz.fuzzer.emulator.families.fragments import EXECUTED
from lpfuzz.fuzzer.processes.limits import ANY_ADDRESS_SPACE, Limits

Instruction = tuple[str, ...]
"""Its name, and the types of A and B."""


@dataclass(frozen=True)
class CountingEmulator(EmulatorDevice):
    """Every case ends as unchecked. One call is enough to count, and judging would add only time."""

    modules: Counter[Instruction] = field(default_factory=Counter, compare=False)
    """How many executed each instruction."""

    def run(self, artifact: Artifact, calls: Sequence[Call], limits: Limits) -> Failure:
        if not re.search("mfma|wmma", self.listing(artifact)):
            return Failure(Outcome.UNCHECKED, "had no matrix instruction")
        limits = replace(limits, memory_bytes=ANY_ADDRESS_SPACE)
        answer = run_isolated(
            self.name, partial(_executed, artifact.parameters), artifact.data, calls[:1], limits, Outcome.UNCHECKED
        )
        if isinstance(answer, Failure):
            return answer
        self.modules.update(map(tuple, answer[0][0].tolist()))
        return Failure(Outcome.UNCHECKED, "ran to the end")


def _executed(parameters: bytes, module: bytes, calls: Sequence[Call]) -> list[Outputs] | Failure:
    """It runs in the device's process, and gives the instructions in place of the results."""
    EXECUTED.clear()
    answer = emulation.invoke(module, calls, parameters=parameters)
    return answer if isinstance(answer, Failure) else [(np.array(list(EXECUTED)),)]
