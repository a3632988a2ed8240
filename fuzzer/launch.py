"""Starts a campaign on this machine."""

import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..corpus.store import Store
from ..corpus.tally import Progress
from ..generators.errors import MachineError
from ..generators.targets import Target
from .campaign import Campaign, Observer
from .canary import what_is_broken
from .compilers.iree import IreeCompiler
from .lane import Lane
from .limits import Limits
from .options import Options
from .pool import LocalPool

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def prepare_lanes(targets: Sequence[Target], device: str, strict: bool, limits: Limits) -> list[Lane]:
    """A lane for each target, each shown to work."""
    compiler = IreeCompiler.installed()
    lanes = [Lane.set_up(compiler, target, device, strict, limits) for target in targets]
    for lane in lanes:
        if problem := what_is_broken(lane.harness):
            raise MachineError(
                f"Adding two f32 vectors does not work for {lane.name}, so nothing else can be judged:\n{problem}"
            )
    return lanes


def run_locally(options: Options, lanes: Sequence[Lane], store: Store, observer: Observer) -> Progress:
    campaign = Campaign(options, lanes, store, observer)
    # Workers are killed where they stand, so their temporary files go in one folder that we remove.
    with (
        tempfile.TemporaryDirectory(prefix="lpfuzz-", ignore_cleanup_errors=True) as scratch,
        _on_stop_signal(campaign.stop),
    ):
        pool = LocalPool(options.jobs, {"TMPDIR": scratch})
        try:
            return campaign.run(pool)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _on_stop_signal(stop: Callable[[], None]) -> Iterator[None]:
    """A handler, in place of KeyboardInterrupt, so that no write to the database is cut short."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    # Under nohup, a hang-up is meant to be ignored.
    wanted = [each for each in _STOP_SIGNALS if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN]
    previous = {each: signal.signal(each, lambda *_: stop()) for each in wanted if in_main_thread}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
