"""Ctrl-C, and the other signals that ask a command to stop."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_RESEND_SECONDS = 0.05


class _Ended(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def on_stop_signal(stop: Callable[[], None]) -> AbstractContextManager[None]:
    """A handler, in place of KeyboardInterrupt, so that no write to the database is cut short."""
    return _handling((signal.SIGINT, *_ENDING_SIGNALS), lambda _number: stop())


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """By default they end the process where it stands, and leave its temporary files."""
    former = sys.unraisablehook

    def end(number: int) -> None:
        raise _Ended(number)

    def send_again(dropped: "sys.UnraisableHookArgs") -> None:
        # Python drops what is raised in a finaliser, or in a hook of `fork`.
        if isinstance(dropped.exc_value, _Ended):
            threading.Timer(_RESEND_SECONDS, os.kill, [os.getpid(), dropped.exc_value.number]).start()
        else:
            former(dropped)

    sys.unraisablehook = send_again
    try:
        with _handling(_ENDING_SIGNALS, end):
            yield
    finally:
        sys.unraisablehook = former


@contextmanager
def _handling(numbers: Sequence[int], handle: Callable[[int], None]) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    # Under nohup, a hang-up is meant to be ignored.
    wanted = [each for each in numbers if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN]
    previous = {each: signal.signal(each, lambda number, _: handle(number)) for each in wanted if in_main_thread}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
