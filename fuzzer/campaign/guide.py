"""Chooses flags and programs by the new coverage that their like have earned, and keeps those that earn some."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...corpus.database.reach import MAX_KEPT
from ...corpus.kept import Kept
from ...generators.building.payoffs import Payoffs, features_of, features_of_flags
from ...generators.building.space import ProgramSpace
from ...generators.choices import Choices, SeededChoices
from ...generators.configuration.configuration import Configuration
from ...generators.graph.program import Program
from .blocks import configuration_at, with_known_flags
from .fuzzing import FuzzReport, FuzzUnit, TracedPack
from .options import Options
from .sources import Batch, BuiltKernels, BuiltPrograms, GuidedPrograms

_FLAG_DRAWS = 12
# These batches take the first draw, so that the default pipeline stays in play.
_UNCHOSEN_PERCENT = 30
# Some batches follow one kept case, with its flags and its tuning. Their share goes by what they earn, within this.
_FOLLOWING_PERCENTS = (5, 70)
_FORGETTING = 0.05
_PARENTS, _CONTESTANTS = 8, 4
# A pack does not say which of its programs reached a block, so the likeliest are kept.
_KEPT_OF_A_PACK = 4


@dataclass(eq=False)
class _Parent:
    case: Kept
    uses: int = 0

    @property
    def promise(self) -> float:
        return self.case.reward / (1 + self.uses)


@dataclass(eq=False)
class _Yield:
    """Of one way to make batches, lately."""

    reward: float = 0
    seconds: float = 0

    def note(self, reward: float, seconds: float) -> None:
        self.reward = self.reward * (1 - _FORGETTING) + reward
        self.seconds = self.seconds * (1 - _FORGETTING) + seconds

    @property
    def rate(self) -> float:
        return self.reward / self.seconds if self.seconds else 0


class Guide:
    def __init__(self, kept: Sequence[Kept]) -> None:
        self._parents = list(map(_Parent, kept))
        self._payoffs: defaultdict[bool, Payoffs] = defaultdict(Payoffs)
        self._following, self._drawing = _Yield(), _Yield()

    def batch(
        self, options: Options, indices: range, bases: Sequence[Configuration], built: BuiltPrograms | BuiltKernels
    ) -> Batch:
        choices, payoffs = SeededChoices("guide", options.seed, indices.start), self._payoffs[built.space.is_kernel]
        draws = [
            [configuration_at(options, indices.start, base, draw) for base in bases] for draw in range(_FLAG_DRAWS)
        ]
        frontend = draws[0][0].frontend

        def suits(case: Kept) -> bool:
            return case.configuration.frontend is frontend and options.admits(case, bases[0])

        parents = [parent for parent in self._contest(choices) if suits(parent.case)][:_PARENTS]
        programs = [parent.case.program for parent in parents]
        if not (parents and choices.percent(self._following_percent)):
            best = max(draws, key=lambda own: _hope_of_flags(payoffs, own))
            best = draws[0] if choices.percent(_UNCHOSEN_PERCENT) else best
            return Batch(best, GuidedPrograms(built, best[0], payoffs.copy(), programs, programs))
        followed = parents[0]
        followed.uses += 1
        # A flag keeps its first value, and comes with those that it needs.
        flags = (*(draws[0][0].flags if choices.percent(50) else ()), *followed.case.configuration.flags)
        configurations = [with_known_flags(options, replace(base, frontend=frontend), flags) for base in bases]
        source = GuidedPrograms(built, configurations[0], payoffs.copy(), programs[: len(indices)], programs, True)
        return Batch(configurations, source, followed.case.configuration.tuning if choices.percent(50) else None)

    @property
    def _following_percent(self) -> int:
        """While a campaign is young, fresh programs earn several times as much. The cube favours the better way."""
        following, drawing, (least, most) = self._following.rate**3, self._drawing.rate**3, _FOLLOWING_PERCENTS
        return min(max(round(100 * following / (following + drawing or 1)), least), most)

    def _contest(self, choices: Choices) -> list[_Parent]:
        """Each is the most promising of a few. There are enough that some suit the batch."""
        rounds = range(4 * _PARENTS if self._parents else 0)
        fields = ([choices.one_of(self._parents) for _ in range(_CONTESTANTS)] for _ in rounds)
        return [max(field, key=lambda parent: parent.promise) for field in fields]

    def note(self, unit: FuzzUnit, report: FuzzReport, rewards: Sequence[float]) -> list[Kept]:
        """There is a reward for each traced pack. Returns what it keeps of them."""
        source, configuration = unit.source, unit.harness.configuration
        if isinstance(source, GuidedPrograms):
            (self._following if source.only_mutants else self._drawing).note(sum(rewards), report.cpu_seconds)
        packs = zip(report.traced, rewards, strict=True)
        kept = [case for pack, reward in packs for case in self._note_pack(source.space, pack, reward, report.failed)]
        for program in report.drawn:
            self._payoffs[source.space.is_kernel].note_avoided(features_of(program, configuration))
        return kept

    def _note_pack(self, space: ProgramSpace, pack: TracedPack, reward: float, failed: set[Program]) -> list[Kept]:
        configuration = pack.configuration
        payoffs = self._payoffs[space.is_kernel]
        features = {program: features_of(program, configuration) for program in pack.programs}
        hopes = {program: payoffs.hope(own) for program, own in features.items()}
        payoffs.note(features_of_flags(configuration.flags).union(*features.values()), reward, pack.seconds)
        best = sorted(hopes.keys() - failed, key=hopes.__getitem__)[-_KEPT_OF_A_PACK:] if reward else []
        kept = [Kept(configuration, each, space.groups, space.is_kernel, reward / len(best)) for each in best]
        self._parents += map(_Parent, kept)
        if len(self._parents) > 2 * MAX_KEPT:
            self._parents = sorted(self._parents, key=lambda parent: parent.promise)[-MAX_KEPT:]
        return kept


def _hope_of_flags(payoffs: Payoffs, configurations: Sequence[Configuration]) -> float:
    """Less than their sum, since each flag can also undo another, or make the compile fail."""
    features = features_of_flags(flag for each in configurations for flag in each.flags)
    return payoffs.hope(features) / (1 + len(features)) ** 0.5
