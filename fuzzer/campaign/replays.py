"""What runs first, unchanged, on a build that the database has not seen."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ...corpus.kept import Kept, Seed
from ...generators.configuration.configuration import Configuration
from .blocks import configuration_at, with_known_flags
from .options import Options
from .sources import Batch, Replayed, built_for

_KEPT = 300
# With an aim, these are only a start: their mutants find more.
_AIMED_SEEDS = 60


def first_cases(kept: Sequence[Kept], seeds: Iterable[Seed], aimed_files: Collection[str] | None) -> list[Kept]:
    """`kept` has the best first."""
    if aimed_files is not None:
        reach = {seed: sum(seed.files.get(file, 0) for file in aimed_files) for seed in seeds}
        seeds = sorted(filter(reach.__getitem__, reach), key=reach.__getitem__, reverse=True)[:_AIMED_SEEDS]
    cases = (replace(case, reward=0) for case in (*(seed.case for seed in seeds), *kept[:_KEPT]))
    return list(dict.fromkeys(cases))


class Replays:
    def __init__(self, cases: Iterable[Kept], by_size: Sequence[Options], bases: Sequence[Configuration]) -> None:
        families = {base.target.family for base in bases}
        self._waiting = deque(
            (options, case)
            for case in cases
            for options in by_size
            if case.configuration.target.family in families and options.admits(case, bases[0])
        )

    @property
    def next_options(self) -> Options | None:
        """Those of the next case's size."""
        return self._waiting[0][0] if self._waiting else None

    def batch(self, index: int, bases: Sequence[Configuration]) -> Batch:
        """The next case, as program number `index`."""
        options, case = self._waiting.popleft()
        own, configurations = case.configuration, []
        for base in bases:
            # Its flags were chosen for another back end, so the other targets draw their own.
            model = own if base.target.family is own.target.family else configuration_at(options, index, base)
            configurations.append(with_known_flags(options, replace(base, frontend=own.frontend), model.flags))
        source = Replayed(built_for(options.space_for(configurations[0]), options.seed), case.program)
        return Batch(configurations, source, own.tuning, draws_tunings=own.tuning is not None)
