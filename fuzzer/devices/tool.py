"""Runs modules with an `iree-run-module`: that of another IREE build, or the aarch64 one under qemu-user."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...corpus.cases.case import Failure, Outputs
from ...corpus.cases.outcomes import Execution, Outcome
from ...corpus.cases.reproducer import MODULE_FILE, PARAMETERS_ARGUMENT, PARAMETERS_FILE, file_arguments
from ..processes.limits import ANY_ADDRESS_SPACE, Limits, run_limited
from .device import Artifact, Call


@dataclass(frozen=True)
class ToolDevice:
    launcher: Path
    name: str
    execution: Execution
    driver: str = "local-sync"

    def run(self, artifact: Artifact, calls: Sequence[Call], limits: Limits) -> list[Outputs] | Failure:
        outputs = []
        with tempfile.TemporaryDirectory(prefix="lpfuzz-") as name:
            (Path(name) / MODULE_FILE).write_bytes(artifact.data)
            if artifact.parameters:
                (Path(name) / PARAMETERS_FILE).write_bytes(artifact.parameters)
            for number, call in enumerate(calls):
                answer = self._call(Path(name), artifact, call, replace(limits, memory_bytes=ANY_ADDRESS_SPACE))
                if isinstance(answer, Failure):
                    return replace(answer, call=number)
                outputs.append(answer)
        return outputs

    def listing(self, artifact: Artifact) -> str:
        return ""

    def reset(self) -> None:
        """Every call has a process of its own."""

    def _call(self, folder: Path, artifact: Artifact, call: Call, limits: Limits) -> Outputs | Failure:
        assert call.results is not None
        for position, array in enumerate(call.inputs):
            (folder / f"input_{position}.bin").write_bytes(array.tobytes())
        module = [f"--device={self.driver}", f"--module={MODULE_FILE}", f"--function={call.function}"]
        module += [PARAMETERS_ARGUMENT] * bool(artifact.parameters)
        module += (f"--parameters={each.scope}{'=' * bool(each.scope)}{each.path}" for each in artifact.archives)
        command = [str(self.launcher), *module, *file_arguments(call.inputs, len(call.results))]
        finished = run_limited(command, folder, limits)
        if finished.status:
            ending = "" if finished.status > 0 else f"error: the process {finished.ending}\n"
            return Failure(Outcome.UNCHECKED if finished.was_stopped else Outcome.RUNTIME, ending + finished.output)
        outputs = []
        for position, result in enumerate(call.results):
            raw, shape = (folder / f"output_{position}.bin").read_bytes(), (-1,) if result.symbols else result.sized({})
            if not result.symbols and len(raw) != math.prod(shape) * result.element.dtype.itemsize:
                return Failure(Outcome.RUNTIME, f"error: a result has the wrong shape\n{len(raw)} bytes for {result}\n")
            outputs.append(result.element.from_bytes(raw, shape))
        return tuple(outputs)
