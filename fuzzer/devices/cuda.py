"""An NVIDIA GPU that follows a plan, through its driver alone."""

import ctypes
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from ...generators.errors import MachineError
from ..emulator.errors import KernelFaultError
from .gpu import PlannedLaunch

_MAX_DYNAMIC_SHARED_BYTES = 8
_SCRATCH_POINTERS = 2
# Not zeros, which would often pass for an element that was never written.
_POISON = 0x5A
# From an illegal address to a failed launch. Any other error is the machine's.
_KERNEL_FAULTS = (700, 702, *range(710, 720))


@cache
def _driver() -> Any:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise MachineError(f"NVIDIA's driver cannot be loaded: {error}") from None
    context = ctypes.c_void_p()
    if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or driver.cuCtxSetCurrent(context):
        raise MachineError("NVIDIA's driver finds no GPU that it can use.")
    return driver


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        text = ctypes.c_char_p(b"an unknown error")
        _driver().cuGetErrorString(status, ctypes.byref(text))
        message = (text.value or b"").decode()
        if status in _KERNEL_FAULTS:
            raise KernelFaultError(f"the kernel fails with {message}")
        raise MachineError(f"NVIDIA's driver fails in {function}: {message}")


class CudaGpu:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files, self._addresses = files, list[ctypes.c_uint64]()

    def allocate(self, size: int, content: bytes | None) -> int:
        _call("cuMemAlloc_v2", ctypes.byref(address := ctypes.c_uint64()), ctypes.c_size_t(size))
        self._addresses.append(address)
        if content is None:
            _call("cuMemsetD8_v2", address, _POISON, ctypes.c_size_t(size))
        else:
            _call("cuMemcpyHtoD_v2", address, content, ctypes.c_size_t(size))
        return address.value

    def launch(self, launches: Sequence[PlannedLaunch]) -> None:
        name, module, kernel = launches[0].kernel, ctypes.c_void_p(), ctypes.c_void_p()
        # A later GPU does not take the machine code, and its driver compiles the PTX.
        if _driver().cuModuleLoadData(ctypes.byref(module), self._files[f"{name}.cubin"]):
            _call("cuModuleLoadData", ctypes.byref(module), self._files[f"{name}.ptx"])
        _call("cuModuleGetFunction", ctypes.byref(kernel), module, name.encode())
        _call("cuFuncSetAttribute", kernel, _MAX_DYNAMIC_SHARED_BYTES, launches[0].shared_bytes)
        for each in launches:
            arguments = (*each.arguments, *[bytes(8)] * _SCRATCH_POINTERS)
            pointers = (ctypes.c_char_p * len(arguments))(*arguments)
            extents = (each.workgroups, 1, 1, each.lanes, 1, 1)
            _call("cuLaunchKernel", kernel, *extents, each.shared_bytes, None, pointers, None)
        _call("cuCtxSynchronize")
        _call("cuModuleUnload", module)

    def read(self, address: int, size: int, name: str) -> bytes:
        data = ctypes.create_string_buffer(size)
        _call("cuMemcpyDtoH_v2", data, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return data.raw

    def close(self) -> None:
        for address in self._addresses:
            # After a fault this fails too, and the process is replaced.
            _driver().cuMemFree_v2(address)
