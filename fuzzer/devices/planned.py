"""Runs GPU kernels that come with a plan of their launches, and need no runtime of their compiler.

The artifact is a zip of code objects and `plan.json`. docs/formats.md describes that.
"""

import io
import json
import math
import struct
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...corpus.cases.case import Failure, Outputs
from ...corpus.cases.outcomes import Execution, Outcome
from ...generators.graph.program import InputSet
from ..emulator.errors import KernelFaultError, UnknownInstructionError
from ..processes.limits import ANY_ADDRESS_SPACE, Limits
from .device import Artifact, Call
from .gpu import Gpu, PlannedLaunch
from .isolation import reset, run_isolated
from .launch_failures import failure_of_launch

_PLAN = "plan.json"
_CALLS_TOGETHER = 16


@dataclass(frozen=True)
class PlannedDevice:
    name: str
    execution: Execution

    def run(self, artifact: Artifact, calls: Sequence[Call], limits: Limits) -> list[Outputs] | Failure:
        # The emulator counts steps to find a kernel that never ends. Being slow is our own failing.
        on_timeout = Outcome.UNCHECKED if self.execution is Execution.EMULATED else Outcome.RUNTIME
        limits = replace(limits, memory_bytes=ANY_ADDRESS_SPACE)
        return run_isolated(self, partial(_invoke, self.name), artifact.data, calls, limits, on_timeout)

    def listing(self, artifact: Artifact) -> str:
        from ..emulator.listing import disassemble

        return "\n".join(
            disassemble(code) for name, code in _files_in(artifact.data).items() if name.endswith(".hsaco")
        )

    def reset(self) -> None:
        reset(self)


def _files_in(artifact: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(artifact)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _invoke(device: str, artifact: bytes, calls: Sequence[Call]) -> list[Outputs] | Failure:
    files, outputs = _files_in(artifact), list[Outputs]()
    step = _CALLS_TOGETHER if device == "emulator" else 1
    while len(outputs) < len(calls):
        try:
            outputs += follow_plan(device, files, [call.inputs for call in calls[len(outputs) :][:step]])
        except (KernelFaultError, UnknownInstructionError) as error:
            if step == 1 or isinstance(error, UnknownInstructionError):
                return failure_of_launch(error, len(outputs))
            step = 1
    return outputs


def follow_plan(device: str, files: Mapping[str, bytes], input_sets: Sequence[InputSet]) -> list[Outputs]:
    from .cuda import CudaGpu
    from .emulated_gpu import EmulatedGpu

    plan, gpu = json.loads(files[_PLAN]), (EmulatedGpu if device == "emulator" else CudaGpu)(files)
    try:
        calls = [_Call(plan, gpu, inputs) for inputs in input_sets]
        for launch in plan["launches"]:
            gpu.launch([call.bound(launch) for call in calls])
        return [tuple(call.results()) for call in calls]
    finally:
        gpu.close()


class _Call:
    def __init__(self, plan: dict, gpu: Gpu, inputs: InputSet) -> None:
        self._plan, self._gpu, given = plan, gpu, dict(zip(plan["arguments"], inputs, strict=True))
        dims = (zip(plan["tensors"][name][1], array.shape, strict=True) for name, array in given.items())
        self._sizes = {dim: size for pairs in dims for dim, size in pairs if isinstance(dim, str)}
        self._addresses = {
            name: gpu.allocate(self._bytes_of(name), given[name].tobytes() if name in given else None)
            for name in plan["tensors"]
        }

    def _shape_of(self, name: str) -> list[int]:
        return [self._sizes.get(dim, dim) for dim in self._plan["tensors"][name][1]]

    def _bytes_of(self, name: str) -> int:
        return math.prod(self._shape_of(name)) * np.dtype(self._plan["tensors"][name][0]).itemsize

    def bound(self, launch: dict) -> PlannedLaunch:
        workgroups = math.prod(math.ceil(self._sizes.get(dim, dim) / block) for dim, block in launch["grid"])
        arguments = [
            struct.pack("<i", self._sizes[name]) if name in self._sizes else struct.pack("<Q", self._addresses[name])
            for name in launch["arguments"]
        ]
        return PlannedLaunch(launch["kernel"], workgroups, launch["lanes"], launch["shared"], arguments)

    def results(self) -> Iterator[np.ndarray]:
        for number, name in enumerate(self._plan["results"]):
            data = self._gpu.read(self._addresses[name], self._bytes_of(name), f"result {number}")
            yield np.frombuffer(data, self._plan["tensors"][name][0]).reshape(self._shape_of(name))
