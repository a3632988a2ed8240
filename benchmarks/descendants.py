"""The CPU time of the commands that a benchmark starts, which holds on cores that other work shares."""

import contextlib
import ctypes

import psutil

PR_SET_CHILD_SUBREAPER = 36


def descendants_cpu_seconds() -> float:
    """Of those that live and those that have ended. Call it before starting them, and take the difference."""
    # The processes that die with a worker then end as our children, so their time is not lost.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    own = psutil.Process()
    ended = own.cpu_times()
    seconds = ended.children_user + ended.children_system
    for each in own.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = each.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds
