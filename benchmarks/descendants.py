"""The CPU time of the commands that a benchmark starts, which holds on cores that other work shares."""

import ctypes
import os

from lpfuzz.fuzzer.processes.watch import state_of_tree

PR_SET_CHILD_SUBREAPER = 36


def descendants_cpu_seconds() -> float:
    """Of those that live and those that have ended. Call it before starting them, and take the difference."""
    # The processes that die with a worker then end as our children, so their time is not lost.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    own = os.times()
    return state_of_tree(os.getpid())[1] - own.user - own.system
