"""Holds back the device's work for several calls of a module, so that their launches of a kernel can run together.

That is right only while the calls share nothing that is written, which is checked. A batch only has to be right where
nothing goes wrong: after any problem, the calls are made again one at a time.
"""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from ...emulator.errors import KernelFaultError
from ...emulator.launch import Launch, launch_together
from ...emulator.memory import DeviceMemory

Work = Launch | Callable[[], None]

# Each call allocates this far from the last, so that a stray access faults as it would without the others.
_BYTES_APART = 1 << 24


class SharedStateError(Exception):
    """One call can see what another does."""


class CallBatch:
    def __init__(self, memory: DeviceMemory, is_on_device: Callable[[int], bool]) -> None:
        self._memory, self._is_on_device = memory, is_on_device
        self._queues: list[deque[Work]] = []
        self._owners: dict[int, int] = {}
        """The call that made each allocation. Any other holds the module's constants or globals."""
        self._end = 0
        self.lowest_address = 0
        """Where the latest call's allocations start."""

    def begin_call(self) -> None:
        self._queues.append(deque())
        self.lowest_address = self._end + _BYTES_APART

    def allocated(self, address: int, size: int) -> None:
        self._owners[address], self._end = len(self._queues) - 1, max(self._end, address + size)

    def add(self, work: Work, sources: Iterable[int] = (), targets: Iterable[int] = ()) -> None:
        """For the latest call. What the host can see or change is done at once, after that call's earlier work."""
        call, written = len(self._queues) - 1, set(map(self._allocation_of, targets))
        used = written | set(map(self._allocation_of, sources))
        on_device = {start for start in used if start is not None and self._is_on_device(start)}
        uses_another_calls = any(self._owners.get(start, call) != call for start in on_device)
        writes_the_modules = bool((written & on_device) - self._owners.keys())
        if uses_another_calls or writes_the_modules:
            raise SharedStateError
        self._queues[call].append(work)
        if used != on_device:
            self._run([self._queues[call]])

    def add_launch(self, launch: Launch) -> None:
        numbers = (int.from_bytes(argument, "little") for argument in launch.arguments)
        self.add(launch, sources=(each for each in numbers if self._allocation_of(each) is not None))

    def add_free(self, address: int) -> None:
        """The runtime may free a buffer of one call during the next."""
        self._queues[self._owners.get(address, -1)].append(partial(self._memory.free, address))

    def finish(self) -> None:
        self._run(self._queues)

    def abandon(self) -> None:
        """Leaves out the launches that wait. The rest frees what the runtime takes to be free."""
        for queue in self._queues:
            while queue:
                if not isinstance(work := queue.popleft(), Launch):
                    # A bad free shows again when the calls are made one at a time.
                    with suppress(KernelFaultError):
                        work()

    def _allocation_of(self, address: int) -> int | None:
        start, end = self._memory.allocation_before(address)
        return start if start and address <= end else None

    def _run(self, queues: list[deque[Work]]) -> None:
        while queues := sorted(filter(None, queues), key=len, reverse=True):
            launches = [queue[0] for queue in queues if isinstance(queue[0], Launch)]
            if len(launches) < len(queues):
                for queue in queues:
                    while queue and not isinstance(work := queue[0], Launch):
                        queue.popleft()
                        work()
                continue
            # The call with the most left goes first, so that the others wait for it where their paths meet.
            alike = [at for at, launch in enumerate(launches) if launch.goes_with(launches[0])]
            for at in alike:
                queues[at].popleft()
            if not launch_together([launches[at] for at in alike], self._memory) <= self._owners.keys():
                raise SharedStateError
