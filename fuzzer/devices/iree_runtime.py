"""Calls a module through IREE's Python runtime. This runs compiled code, so only a child process may."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ...corpus.case import Failure
from ...corpus.outcomes import Outcome
from ...generators.formats import element_type_of
from ...generators.graph import TensorType
from ...generators.printers.source import ENTRY_POINT
from .device import Call, Outputs

_HAL_TYPES = {
    "i1": "BOOL_8",
    "f32": "FLOAT_32",
    "f16": "FLOAT_16",
    "bf16": "BFLOAT_16",
    "f8E4M3FN": "FLOAT_8_E4M3_FN",
    "f8E4M3FNUZ": "FLOAT_8_E4M3_FNUZ",
    "f8E5M2": "FLOAT_8_E5M2",
    "f8E5M2FNUZ": "FLOAT_8_E5M2_FNUZ",
}


class _WrongShapeError(RuntimeError):
    pass


def invoke(driver: str, module: bytes, calls: Sequence[Call]) -> list[Outputs] | Failure:
    runtime, config = _runtime(driver)
    outputs: list[Outputs] = []
    try:
        loaded = runtime.VmModule.copy_buffer(config.vm_instance, module)
        context = runtime.VmContext(config.vm_instance, [*config.default_vm_modules, loaded])
        function = loaded.lookup_function(ENTRY_POINT)
        for call in calls:
            outputs.append(_call(runtime, config.device, context, function, call))
    except (RuntimeError, ValueError, IndexError, NotImplementedError) as status:
        # The runtime raises each of these for some status code.
        return Failure(Outcome.RUNTIME, f"{status}\n", call=len(outputs))
    return outputs


@cache
def _runtime(driver: str) -> tuple[Any, Any]:
    from iree import runtime

    return runtime, runtime.Config(driver)


def _call(runtime: Any, device: Any, context: Any, function: Any, call: Call) -> Outputs:
    arguments, results = runtime.VmVariantList(len(call.inputs)), runtime.VmVariantList(len(call.results))
    for array in call.inputs:
        # As raw bytes, since the runtime's own conversions do not keep every NaN's bits.
        buffer = device.allocator.allocate_buffer_copy(
            memory_type=runtime.MemoryType.DEVICE_LOCAL,
            allowed_usage=runtime.BufferUsage.DEFAULT,
            device=device,
            buffer=np.frombuffer(array.tobytes(), np.uint8),
        )
        hal_type = getattr(runtime.HalElementType, _HAL_TYPES[element_type_of(array).name])
        arguments.push_ref(runtime.HalBufferView(buffer, list(array.shape), hal_type))
    context.invoke(function, arguments, results)
    views = (results.get_as_object(position, runtime.HalBufferView) for position in range(len(results)))
    return tuple(_read(runtime, device, view, result) for view, result in zip(views, call.results, strict=True))


def _read(runtime: Any, device: Any, view: Any, result: TensorType) -> np.ndarray:
    if tuple(view.shape) != result.shape:
        raise _WrongShapeError(f"error: a result has shape {view.shape} in place of {list(result.shape)}")
    as_bytes = runtime.HalBufferView(view.get_buffer(), [view.byte_length], runtime.HalElementType.UINT_8)
    raw = runtime.DeviceArray(device, as_bytes, implicit_host_transfer=True).to_host().tobytes()
    return result.element.from_bytes(raw, view.shape)
