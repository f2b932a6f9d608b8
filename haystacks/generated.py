"""Filler that is written from a seed."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import count
from random import Random

from haystacks.base import Haystack

# Items shuffle one shelf of blocks before they go on to the next, so a run writes little more than its longest prompt.
SHELF = 128
SENTENCES = (
    "The tide comes in.",
    "The tide goes out.",
    "The road is long.",
    "The hill is low.",
    "The day goes on.",
    "The wind is mild.",
)


class Generated(Haystack):
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._written: dict[int, str] = {}

    @abstractmethod
    def write(self, rng: Random) -> str:
        """One block of about a thousand characters, ending in white space."""

    def blocks(self, item: int) -> Iterator[str]:
        rng = Random(f"{self._seed}/arrangement/{item}")
        for first in count(0, SHELF):
            for number in rng.sample(range(first, first + SHELF), SHELF):
                if number not in self._written:
                    self._written[number] = self.write(Random(f"{self._seed}/block/{number}"))
                yield self._written[number]


class Noise(Generated):
    def write(self, rng: Random) -> str:
        return " ".join(rng.choices(SENTENCES, k=54)) + "\n\n"
