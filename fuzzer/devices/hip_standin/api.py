"""The HIP calls that IREE's runtime makes, answered by the emulator.

Work is done in the order that it is asked for, so streams and events have nothing to do. Device
pointers are host pointers. Calls report success, and what went wrong is kept for the caller.
"""

import ctypes
import itertools
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...emulator.chips import MAX_WORKGROUP_LANES, Chip
from ...emulator.code_object import CodeObject, Kernel
from ...emulator.errors import UnknownInstructionError
from ...emulator.launch import Launch, launch
from ...emulator.memory import DeviceMemory
from ...emulator.recorder import Recorder
from .call_batch import CallBatch
from .copies import MarkedCopies
from .images import HEADER_BYTES, image_size
from .shared_library import shared_library

# Every argument is taken as a whole register. The top half of a 32-bit one means nothing.
_LOW_HALF = 0xFFFFFFFF
# Of hipDeviceAttribute_t, and of hipFunction_attribute.
_MAX_BLOCK_DIMS, _MAX_SHARED_MEMORY_PER_BLOCK = (26, 27, 28), 74
_MAX_THREADS_PER_BLOCK, _SHARED_SIZE_BYTES = 0, 1
# After a problem, a loop on the host may wait for a result that no kernel writes. Only an error from HIP ends that.
_MAX_SKIPPED_LAUNCHES = 1000
_OUT_OF_MEMORY, _NOT_FOUND, _LAUNCH_FAILURE = 2, 500, 719

_DO_NOTHING = """
    CtxSetCurrent CtxPushCurrent CtxPopCurrent DeviceEnablePeerAccess DevicePrimaryCtxRelease EventDestroy
    EventQuery EventRecord EventSynchronize FuncSetAttribute GetLastError HostRegister HostUnregister Init
    MemPrefetchAsync SetDevice StreamDestroy StreamSynchronize StreamWaitEvent DeviceGetUuid GetDeviceProperties
""".split()  # noqa: SIM905
_GIVE_A_HANDLE = (
    "CtxGetCurrent",
    "DevicePrimaryCtxRetain",
    "EventCreate",
    "EventCreateWithFlags",
    "StreamCreateWithFlags",
)
# The runtime looks these up, and calls them only in modes that we do not use.
_NOT_MODELLED = """
    DrvGraphAddMemcpyNode EventElapsedTime FreeAsync GraphAddEmptyNode GraphAddEventRecordNode GraphAddKernelNode
    GraphAddMemsetNode GraphCreate GraphDestroy GraphExecDestroy GraphInstantiate GraphLaunch LaunchHostFunc
    LaunchKernel MallocAsync MallocFromPoolAsync MallocManaged MemPoolCreate MemPoolDestroy MemPoolGetAttribute
    MemPoolSetAttribute MemPoolTrimTo ModuleGetGlobal
""".split()  # noqa: SIM905


class HipStandIn:
    def __init__(self) -> None:
        self.problem: Exception | None = None
        """The first thing that went wrong. Once it is set, no more kernels run."""
        self.chip: Chip | None = None
        """Whose limits are reported. The runtime asks for them each time that it loads a code object."""
        self.launches = 0
        self.recorder: Recorder | None = None
        self._memory = DeviceMemory()
        self.copies = MarkedCopies(self._memory)
        self._batch: CallBatch | None = None
        self._handles = itertools.count(1)
        self._skipped = itertools.count()
        self._modules: dict[int, tuple[CodeObject, list[int]]] = {}
        self._kernels: dict[int, Kernel] = {}
        # The runtime calls from several threads.
        self._lock = threading.Lock()
        self._text = ctypes.create_string_buffer(b"lpfuzz emulator")
        self._callbacks = {f"hip{name}": self._callback(function) for name, function in self._functions().items()}

    def load(self, open_driver: Callable[[], object]) -> None:
        """Makes the driver that `open_driver` opens use this in place of HIP."""
        addresses = {name: ctypes.cast(each, ctypes.c_void_p).value or 0 for name, each in self._callbacks.items()}
        with tempfile.TemporaryDirectory(prefix="lpfuzz-") as folder:
            library = Path(folder, "libamdhip64.so")
            library.write_bytes(shared_library(addresses))
            # Naming the file keeps the runtime from falling back on a real HIP.
            os.environ["IREE_HIP_DYLIB_PATH"] = f"file:{library}"
            open_driver()

    def begin_batched_call(self) -> None:
        with self._lock:
            self._batch = self._batch or CallBatch(self._memory, self.copies.is_on_device)
            self._batch.begin_call()

    def finish_batch(self) -> None:
        """Does the work that was held back."""
        with self._lock:
            batch, self._batch = self._batch, None
            try:
                if batch and not self.problem:
                    batch.finish()
            except Exception as error:
                self.problem = error
            if batch:
                batch.abandon()

    def _functions(self) -> dict[str, Callable[..., int | None]]:
        def fill(dtype: type) -> Callable[..., None]:
            def memset(target: int, value: int, count: int, *_: int) -> None:
                def work() -> None:
                    pattern = np.full(count, value & _LOW_HALF, np.uint32).astype(dtype).tobytes()
                    ctypes.memmove(target, pattern, len(pattern))
                    self.copies.filled(target, len(pattern))

                self._submit(work, (), [target])

            return memset

        def refuse(name: str) -> Callable[..., None]:
            def refused(*_: int) -> None:
                raise UnknownInstructionError(f"hip{name}")

            return refused

        def copy(target: int, source: int, size: int, *_: int) -> None:
            def work() -> None:
                ctypes.memmove(target, source, size)
                self.copies.copied(target, source, size)

            self._submit(work, [source], [target])

        return {
            **dict.fromkeys(_DO_NOTHING, lambda *_: None),
            **dict.fromkeys(_GIVE_A_HANDLE, lambda out, *_: _put_pointer(out, next(self._handles))),
            **{name: refuse(name) for name in _NOT_MODELLED},
            **dict.fromkeys(("GetErrorName", "GetErrorString"), lambda *_: ctypes.addressof(self._text)),
            **dict.fromkeys(("DeviceGet", "DeviceCanAccessPeer"), lambda out, *_: _put_int(out, 0)),
            "GetDeviceCount": lambda out, *_: _put_int(out, 1),
            "DeviceGetName": lambda out, *_: copy(out, ctypes.addressof(self._text), len(self._text)),
            "DeviceGetAttribute": self._device_attribute,
            "FuncGetAttribute": self._function_attribute,
            "Malloc": partial(self._allocate, False),
            "HostMalloc": partial(self._allocate, True),
            **dict.fromkeys(("Free", "HostFree"), self._free),
            "HostGetDevicePointer": lambda out, address, *_: _put_pointer(out, address),
            **dict.fromkeys(("Memcpy", "MemcpyAsync", "MemcpyHtoDAsync"), copy),
            **dict.fromkeys(("Memset", "MemsetAsync", "MemsetD8Async"), fill(np.uint8)),
            "MemsetD16Async": fill(np.uint16),
            "MemsetD32Async": fill(np.uint32),
            **dict.fromkeys(("ModuleLoadData", "ModuleLoadDataEx"), self._load_module),
            "ModuleUnload": self._unload_module,
            "ModuleGetFunction": self._get_function,
            "ModuleLaunchKernel": self._launch,
        }

    def _callback(self, function: Callable[..., int | None]) -> Any:
        def guarded(*arguments: int) -> int:
            try:
                with self._lock:
                    return function(*arguments) or 0
            except Exception as error:
                self.problem = self.problem or error
                return 0

        # No call has more arguments than a launch. Reading more than were passed does no harm.
        count = 11 if function == self._launch else 6
        return ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * count)(guarded)

    def _submit(self, work: Callable[[], None], sources: Sequence[int], targets: Sequence[int]) -> None:
        if self._batch:
            self._batch.add(work, sources, targets)
        else:
            work()

    def _device_attribute(self, out: int, which: int, *_: int) -> None:
        """Any other attribute is 0, so there are no memory pools and no managed memory."""
        limits = dict.fromkeys(_MAX_BLOCK_DIMS, MAX_WORKGROUP_LANES)
        limits[_MAX_SHARED_MEMORY_PER_BLOCK] = self.chip.architecture.lds_bytes if self.chip else 0
        _put_int(out, limits.get(which & _LOW_HALF, 0))

    def _function_attribute(self, out: int, which: int, function: int, *_: int) -> None:
        kernel = self._kernels[function]
        needs = {_MAX_THREADS_PER_BLOCK: kernel.max_lanes, _SHARED_SIZE_BYTES: kernel.lds_bytes}
        _put_int(out, needs.get(which & _LOW_HALF, 0))

    def _allocate(self, is_on_host: bool, out: int, size: int, *_: int) -> int | None:
        try:
            address = self._memory.allocate(size, self._batch.lowest_address if self._batch else 0, is_on_host)
        except MemoryError:
            # A GPU has far more than the arena, so this is no finding.
            self.problem = self.problem or UnknownInstructionError("so much device memory")
            return _OUT_OF_MEMORY
        _put_pointer(out, address)
        if self._batch:
            self._batch.allocated(address, size)
        return self.copies.allocated(address, is_on_host)

    def _free(self, address: int, *_: int) -> None:
        if address and self._batch:
            self._batch.add_free(address)
        elif address:
            self._memory.free(address)

    def _load_module(self, out: int, image: int, *_: int) -> None:
        _put_pointer(out, handle := next(self._handles))
        size = image_size(ctypes.string_at(image, HEADER_BYTES))
        self._modules[handle] = CodeObject(ctypes.string_at(image, size)), []

    def _unload_module(self, module: int, *_: int) -> None:
        for handle in self._modules.pop(module)[1]:
            del self._kernels[handle]

    def _get_function(self, out: int, module: int, name: int, *_: int) -> int | None:
        code, handles = self._modules[module]
        if (wanted := ctypes.string_at(name).decode()) not in code.kernel_names:
            return _NOT_FOUND
        _put_pointer(out, handle := next(self._handles))
        self._kernels[handle] = code.kernel(wanted)
        handles.append(handle)
        return None

    def _launch(self, function: int, *rest: int) -> int | None:
        if self.problem:
            return _LAUNCH_FAILURE if next(self._skipped) >= _MAX_SKIPPED_LAUNCHES else None
        kernel = self._kernels[function]
        gx, gy, gz, bx, by, bz, shared_bytes = (each & _LOW_HALF for each in rest[:7])
        sizes = kernel.explicit_argument_sizes
        pointers = (ctypes.c_uint64 * len(sizes)).from_address(rest[8])
        arguments = [ctypes.string_at(pointer, size) for pointer, size in zip(pointers, sizes, strict=True)]
        self.launches += 1
        given = Launch(kernel, (gx, gy, gz), (bx, by, bz), shared_bytes, arguments)
        if self._batch:
            self._batch.add_launch(given)
        else:
            launch(*given, self._memory, self.recorder)


def _put_pointer(address: int, value: int) -> None:
    ctypes.c_uint64.from_address(address).value = value


def _put_int(address: int, value: int) -> None:
    ctypes.c_int32.from_address(address).value = value
