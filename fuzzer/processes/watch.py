"""Waits for a process, and notices what a cap on CPU time cannot: that it hangs, or outgrows the machine."""

import contextlib
import select
from dataclasses import dataclass
from enum import Enum, auto

import psutil

_POLL_SECONDS = 1.0
# A process that only wakes to poll uses less of a core than this.
_IDLE_SHARE = 0.02
# On a loaded machine a process waits for a core or a disk. That is no hang, however long it takes.
_WAITING_FOR_MACHINE = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)


class Trouble(Enum):
    HUNG = auto()
    SUSPENDED = auto()
    """Somebody else has stopped it."""
    TOO_LARGE = auto()


@dataclass
class Watch:
    pid: int
    idle_seconds: float
    resident_bytes: int | None = None
    _cpu_seconds: float = 0.0

    def wait_for(self, pipe: int) -> Trouble | None:
        """Until there is something to read."""
        # Polls are counted, not timed, because this process may be suspended along with the other.
        idle_polls = 0
        while not select.select([pipe], [], [], _POLL_SECONDS)[0]:
            states, seconds = state_of_tree(self.pid)
            is_busy = seconds - self._cpu_seconds > _IDLE_SHARE * _POLL_SECONDS
            self._cpu_seconds = seconds
            idle_polls = 0 if is_busy or not states.isdisjoint(_WAITING_FOR_MACHINE) else idle_polls + 1
            if idle_polls * _POLL_SECONDS >= self.idle_seconds:
                return Trouble.SUSPENDED if psutil.STATUS_STOPPED in states else Trouble.HUNG
            if self.resident_bytes and resident_bytes_of(self.pid) > self.resident_bytes:
                return Trouble.TOO_LARGE
        return None


def resident_bytes_of(pid: int) -> int:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def state_of_tree(pid: int) -> tuple[set[str], float]:
    """The states of a process and its descendants, and the CPU time of them all."""
    states, seconds, waiting = set(), 0.0, [pid]
    while waiting:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(waiting.pop())
            with process.oneshot():
                states.add(process.status())
                seconds += sum(process.cpu_times()[:4])
            waiting += _children_of(process)
    return states, seconds


def _children_of(process: psutil.Process) -> list[int]:
    # psutil reads the entry of every process on the machine, which is too much for each worker every second.
    try:
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as listed:
            return [int(each) for each in listed.read().split()]
    except OSError:
        return [each.pid for each in process.children()]
