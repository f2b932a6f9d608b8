"""What every kind of filler offers, where it may be cut, and the base of filler that is written from a seed."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import count
from random import Random

# Each pattern ends where the next sentence, line or word begins.
SENTENCE_END = re.compile(r"""[.!?]["'”’)\]]*\s+|[。！？।؟]+[」』”）]*\s*""")
LINE_END = re.compile(r"\n+")
WORD_END = re.compile(r"\s+")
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


class Haystack(ABC):
    """An endless supply of text, in blocks that items share so that each is counted only once."""

    boundaries: tuple[re.Pattern[str], ...] = (SENTENCE_END, LINE_END, WORD_END)  # Where a needle may go, best first.

    extra_reach = 0  # How many tokens further than usual a needle may move to one of them, where they lie far apart.

    gap = " "  # What sets a needle apart from the text that follows it.

    digest = ""  # Identifies content that does not follow from the seed.

    @abstractmethod
    def blocks(self, item: int) -> Iterator[str]:
        """Yield the blocks in an item's order, which never ends, and depends only on the seed and the item."""


class Generated(Haystack):
    """Filler whose blocks are written from a seed."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._written: dict[int, str] = {}

    @abstractmethod
    def write(self, rng: Random) -> str:
        """Write one block of about a thousand characters, ending in white space."""

    def blocks(self, item: int) -> Iterator[str]:
        rng = Random(f"{self._seed}/arrangement/{item}")
        for first in count(0, SHELF):
            for number in rng.sample(range(first, first + SHELF), SHELF):
                if number not in self._written:
                    self._written[number] = self.write(Random(f"{self._seed}/block/{number}"))
                yield self._written[number]


class Noise(Generated):
    """Filler of a few short sentences, over and over."""

    def write(self, rng: Random) -> str:
        return " ".join(rng.choices(SENTENCES, k=54)) + "\n\n"
