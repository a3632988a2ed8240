"""The emulator, as a GPU that follows a plan."""

from collections.abc import Mapping, Sequence
from functools import cache

from ..emulator.code_object import CodeObject
from ..emulator.launch import Launch, launch, launch_together
from ..emulator.memory import DeviceMemory
from .gpu import PlannedLaunch

# A stray access then faults, and does not land in another call's tensor.
_BYTES_APART = 1 << 20


@cache
def _memory() -> DeviceMemory:
    return DeviceMemory()


class EmulatedGpu:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files, self._addresses, self._end = files, list[int](), 0

    def allocate(self, size: int, content: bytes | None) -> int:
        self._addresses.append(address := _memory().allocate(size, self._end + _BYTES_APART))
        self._end = address + size
        if content is not None:
            _memory().write(address, content)
        return address

    def launch(self, launches: Sequence[PlannedLaunch]) -> None:
        first = launches[0]
        kernel = CodeObject(self._files[f"{first.kernel}.hsaco"]).kernel(first.kernel)
        nulls = [bytes(size) for size in kernel.explicit_argument_sizes[len(first.arguments) :]]
        own = [
            Launch(kernel, (each.workgroups, 1, 1), (each.lanes, 1, 1), each.shared_bytes, [*each.arguments, *nulls])
            for each in launches
        ]
        if own[1:]:
            launch_together(own, _memory())
        else:
            launch(*own[0], _memory())

    def read(self, address: int, size: int, name: str) -> bytes:
        if fault := _memory().fault_in(_memory().marks_of(address, address + size), name):
            raise fault
        return _memory().view(address, address + size).tobytes()

    def close(self) -> None:
        for address in self._addresses:
            _memory().free(address)
