"""The decisions that the builder asks for. A seed makes them in a campaign, and Hypothesis in a test."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


class Choices(ABC):
    """Zero is always the simplest answer: the first option, or no. Hypothesis shrinks towards it."""

    @abstractmethod
    def below(self, limit: int) -> int:
        """An integer from 0 up to, but without, `limit`."""

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def weighted(self, weights: Mapping[T, int]) -> T:
        remaining = self.below(sum(weights.values()))
        for option, weight in weights.items():
            remaining -= weight
            if remaining < 0:
                return option
        raise AssertionError("the draw was below the total weight")

    def repeat(self, step: Callable[[], bool]) -> None:
        """Calls `step` until it returns False. The choices of one call belong together."""
        while step():
            pass

    def percent(self, chance: int) -> bool:
        return self.below(100) >= 100 - chance


class SeededChoices(Choices):
    def __init__(self, *seed: object) -> None:
        self._random = random.Random(":".join(map(str, seed)))

    def below(self, limit: int) -> int:
        # random() is the one method whose stream Python promises to keep.
        return int(self._random.random() * limit)
