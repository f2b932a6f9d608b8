"""How a grid's trials are dealt out among haystacks. This decides which prompts are asked, and never what they say."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TypeVar

from harness.core.trial import FEWEST_HAYSTACKS

T = TypeVar("T")

USUAL_SPACING, LEAST_SPACING = 100, 30
MOST_PICKS = 24
HAYSTACKS_OF_A_PASS = 15  # Far fewer could all escape a fault that spoils one haystack in five.
TOKENS_OF_A_QUESTION = 30  # What a server reads anew for one, with its chat template.
WIDEST_CELL = 0.05  # The share of the text in which a cell's facts lie.


def nearest(depths: Mapping[T, float], depth: float, pick: int, is_fair: Callable[[T], bool]) -> T | None:
    """Give the fair thing nearest to a depth, or for a pick of 1 the next nearest, and so on. None if none is fair."""
    by_distance = sorted(depths, key=lambda thing: abs(depths[thing] - depth))
    fair = list(islice(filter(is_fair, by_distance), pick + 1))
    return fair[pick % len(fair)] if fair else None


@dataclass(frozen=True)
class Sampling:
    """The picks, which are the questions that one haystack gives a cell."""

    depths: Sequence[float]
    spacing: int = USUAL_SPACING  # The tokens from one thing that can be asked about to the next.
    head: int = 0  # The tokens that come before the first.

    def picks(self, length: int) -> int:
        """Give as many as lie near a depth and not near the next. A cell at either end has them all on one side."""
        narrowest_gap = min((deeper - depth for depth, deeper in pairwise(self.depths)), default=1)
        width = min(WIDEST_CELL, narrowest_gap / 1.5)
        return max(1, min(MOST_PICKS, int(width * (length - self.head) / self.spacing + 1e-9)))

    def haystacks_for(self, trials: int, length: int) -> int:
        return max(min(trials, FEWEST_HAYSTACKS), math.ceil(trials / self.picks(length)))

    def picks_of(self, haystack: int, trials: int, length: int) -> int:
        """Give one haystack's share of a cell's trials. The first few take turns, and the rest fill up one by one."""
        picks = self.picks(length)
        if haystack < FEWEST_HAYSTACKS:
            return max(0, min(picks, math.ceil((trials - haystack) / FEWEST_HAYSTACKS)))
        return max(0, min(picks, trials - haystack * picks))

    def tokens_read(self, trials: int, lengths: Sequence[int]) -> int:
        """Give what a server with a prefix cache reads for a grid. Each length only adds to the one before."""
        steps = pairwise([0, *lengths])
        text = sum((length - shorter) * self.haystacks_for(trials, length) for shorter, length in steps)
        return text + TOKENS_OF_A_QUESTION * trials * len(lengths) * len(self.depths)
