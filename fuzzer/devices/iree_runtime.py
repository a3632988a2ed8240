"""Calls a module through IREE's Python runtime. This runs compiled code, so only a child process may."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Protocol

import numpy as np

from ...corpus.cases.case import Failure, Outputs
from ...corpus.cases.outcomes import Outcome
from ...generators.errors import MachineError
from ...generators.formats import element_type_of
from .archives import STATUSES, Parameters, parameters_module
from .device import Call

# The values of iree_hal_element_type_t. The bindings of early releases have no names for some.
_HAL_TYPES = {
    "i1": 0x13000008,
    "i8": 0x10000008,
    "i16": 0x10000010,
    "i32": 0x10000020,
    "i64": 0x10000040,
    "f32": 0x21000020,
    "f16": 0x21000010,
    "bf16": 0x22000010,
    "f8E5M2": 0x24000008,
    "f8E4M3FN": 0x25000008,
    "f8E5M2FNUZ": 0x26000008,
    "f8E4M3FNUZ": 0x27000008,
}


class Batching(Protocol):
    """A device that can do the work of several calls at once."""

    def begin_batched_call(self) -> None: ...

    def finish_batch(self) -> None: ...


def invoke(
    driver: str,
    module: bytes,
    calls: Sequence[Call],
    check: Callable[[Outputs], Failure | None] = lambda _: None,
    imports: Sequence[Any] = (),
    parameters: Parameters = b"",
    batching: Batching | None = None,
) -> list[Outputs] | Failure:
    """`check` is asked with each call's outputs whether something went wrong that the runtime does not know of.

    `imports` are the VM modules that the module calls, beyond the runtime's own. With `batching`, every call is made
    before any result is read, and a failure may name the wrong call.
    """
    runtime, config = open_driver(driver)
    outputs: list[Outputs] = []
    try:
        loaded = runtime.VmModule.copy_buffer(config.vm_instance, module)
        weights = [parameters_module(runtime, config.vm_instance, parameters)] if parameters else []
        context = runtime.VmContext(config.vm_instance, [*config.default_vm_modules, *imports, *weights, loaded])
    except STATUSES as status:
        return Failure(Outcome.RUNTIME, f"{status}\n")
    if absent := next((call.function for call in calls if loaded.lookup_function(call.function) is None), None):
        return Failure(Outcome.RUNTIME, f"error: the module has no function {absent}\n")

    def make(call: Call) -> Any:
        return _results_of(runtime, config.device, context, loaded.lookup_function(call.function), call)

    # Not a comprehension, which would free its buffers with an exception pending. The stand-in cannot run then.
    made: list[Any] = []
    try:
        if batching:
            try:
                for call in calls:
                    batching.begin_batched_call()
                    made.append(make(call))
            finally:
                batching.finish_batch()
        for call in calls:
            own = _read(runtime, config.device, made[len(outputs)] if batching else make(call), call)
            if failure := check(own):
                return replace(failure, call=len(outputs))
            outputs.append(own)
    except STATUSES as status:
        return Failure(Outcome.RUNTIME, f"{status}\n", call=len(outputs))
    return outputs


@cache
def open_driver(driver: str) -> tuple[Any, Any]:
    try:
        from iree import runtime

        return runtime, runtime.Config(device=runtime.get_device(driver))
    except (ImportError, *STATUSES) as error:
        raise MachineError(f"IREE's runtime cannot open a {driver} device: {error}") from None


def _results_of(runtime: Any, device: Any, context: Any, function: Any, call: Call) -> Any:
    arguments, results = runtime.VmVariantList(len(call.inputs)), runtime.VmVariantList(0)
    for array in call.inputs:
        # As raw bytes, since the runtime's own conversions do not keep every NaN's bits.
        buffer = device.allocator.allocate_buffer_copy(
            memory_type=runtime.MemoryType.DEVICE_LOCAL,
            allowed_usage=runtime.BufferUsage.DEFAULT,
            device=device,
            buffer=np.frombuffer(array.tobytes(), np.uint8),
        )
        hal_type = _HAL_TYPES[element_type_of(array).carrier.name]
        arguments.push_ref(runtime.HalBufferView(buffer, list(array.shape), hal_type))
    context.invoke(function, arguments, results)
    return results


def _read(runtime: Any, device: Any, results: Any, call: Call) -> Outputs:
    views = (results.get_as_object(position, runtime.HalBufferView) for position in range(len(results)))
    raw = [(bytes_of(runtime, device, view), view.shape) for view in views]
    if call.results is None:
        return tuple(np.frombuffer(data, np.uint8) for data, _ in raw)
    for (_, shape), result in zip(raw, call.results, strict=True):
        if tuple(shape) != result.shape and not result.symbols:
            raise RuntimeError(f"error: a result has the wrong shape\n{shape} for {result}")
    pairs = zip(raw, call.results, strict=True)
    return tuple(result.element.from_bytes(data, [-1] if result.symbols else shape) for (data, shape), result in pairs)


def bytes_of(runtime: Any, device: Any, view: Any) -> bytes:
    as_bytes = runtime.HalBufferView(view.get_buffer(), [view.byte_length], runtime.HalElementType.UINT_8)
    return runtime.DeviceArray(device, as_bytes, implicit_host_transfer=True).to_host().tobytes()
