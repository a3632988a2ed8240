"""Shows a campaign while it runs: in place on a terminal, and as plain lines anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.text import Text

from ..corpus.finding import Finding
from ..corpus.tally import Progress
from .campaign_summary import outcome_counts, targets_table
from .findings import finding_line
from .numbers import counted

_SECONDS_BETWEEN_LINES = 15


class CampaignView:
    def __init__(self, console: Console, seconds: float | None, cases: int | None) -> None:
        self._console, self._seconds, self._cases = console, seconds, cases
        self._live = Live(console=console, auto_refresh=False, transient=True) if console.is_interactive else None
        self._next_line = _SECONDS_BETWEEN_LINES

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._live:
            self._live.stop()

    def update(self, progress: Progress) -> None:
        if self._live:
            self._live.update(Group(Text(self._status(progress), "bold"), targets_table(progress)), refresh=True)
        elif progress.seconds >= self._next_line:
            self._next_line = progress.seconds + _SECONDS_BETWEEN_LINES
            targets = (f"{name}: {outcome_counts(each.tally) or 'starting'}" for name, each in progress.targets.items())
            self._console.print(Text(" | ".join([self._status(progress), *targets])), soft_wrap=True)

    def found(self, finding: Finding) -> None:
        self._console.print(finding_line(finding), soft_wrap=True)

    def _status(self, progress: Progress) -> str:
        clock = f"{_clock(progress.seconds)} so far"
        if self._seconds is not None:
            clock = (
                f"{_clock(self._seconds - progress.seconds)} left" if progress.seconds < self._seconds else "finishing"
            )
        programs = (
            f"{progress.programs:,} of {self._cases:,} programs"
            if self._cases
            else counted(progress.programs, "program")
        )
        found = counted(len(progress.new_findings), "new finding")
        found = counted(len(progress.comparison.regressions), "regression") if progress.comparison else found
        waiting = f", {progress.pending:,} in triage" if progress.pending else ""
        blocks = f", {progress.coverage.blocks:,} blocks" if progress.coverage else ""
        return f"{clock}, {programs}, {progress.rate:.1f} a second{blocks}, {found}{waiting}"


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


@contextmanager
def counting(console: Console, things: str) -> Iterator[Callable[[int, int], None]]:
    """It gives a function that takes how many are done, and of how many."""
    shown = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal shown
        bar.update(task, completed=done, total=total, visible=True, refresh=True)
        if not console.is_interactive and time.monotonic() - shown >= _SECONDS_BETWEEN_LINES:
            console.print(f"{done:,} of {total:,} {things}")
            shown = time.monotonic()

    # A thread that refreshed it would make forks unsafe.
    columns = (BarColumn(), MofNCompleteColumn(), things, TimeElapsedColumn())
    with Bar(*columns, console=console, auto_refresh=False, transient=True, disable=not console.is_interactive) as bar:
        task = bar.add_task(things, visible=False)
        yield show
