"""How a grid on shared haystacks gets its size: by its trials, by its haystacks, or by what τ needs."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from harness.tasks.shared.sampling import Sampling

_TRIALS_FOR_TAU = 60
_FEWEST_FOR_TAU = 5  # With no cache it asks one pick of these, which makes fewer prompts than needle's 50.
_MOST_DOUBLINGS = 2


class Size(ABC):
    """How many haystacks a grid reads, and how many trials each gives a cell."""

    @abstractmethod
    def haystacks(self, has_a_cache: bool) -> int: ...

    @abstractmethod
    def picks(self, haystack: int, length: int, has_a_cache: bool) -> int: ...

    def trials(self, length: int, has_a_cache: bool) -> int:
        """Give the trials in each cell of a length."""
        return self.haystacks(has_a_cache) * self.picks(0, length, has_a_cache)

    def doubled(self) -> "Size | None":
        """Give the size with twice the haystacks, if it may grow."""
        return None


@dataclass(frozen=True)
class OfTrials(Size):
    """So many trials in every cell. Short lengths have fewer picks, and so take more haystacks."""

    sampling: Sampling
    number: int
    shortest: int

    def haystacks(self, has_a_cache: bool) -> int:
        return self.sampling.haystacks_for(self.number, self.shortest)

    def picks(self, haystack: int, length: int, has_a_cache: bool) -> int:
        return self.sampling.picks_of(haystack, self.number, length)

    def trials(self, length: int, has_a_cache: bool) -> int:
        return self.number


@dataclass(frozen=True)
class OfHaystacks(Size):
    """Every pick of so many haystacks."""

    sampling: Sampling
    number: int

    def haystacks(self, has_a_cache: bool) -> int:
        return self.number

    def picks(self, haystack: int, length: int, has_a_cache: bool) -> int:
        return self.sampling.picks(length) if has_a_cache else 1


@dataclass(frozen=True)
class ForTau(Size):
    """Enough to determine τ at the longest length."""

    sampling: Sampling
    number: int
    doublings: int = 0

    @classmethod
    def at(cls, sampling: Sampling, longest: int) -> "ForTau":
        return cls(sampling, max(_FEWEST_FOR_TAU, math.ceil(_TRIALS_FOR_TAU / sampling.picks(longest))))

    def haystacks(self, has_a_cache: bool) -> int:
        return self.number * int(2**self.doublings) if has_a_cache else _FEWEST_FOR_TAU

    def picks(self, haystack: int, length: int, has_a_cache: bool) -> int:
        return min(self.sampling.picks(length), _TRIALS_FOR_TAU // _FEWEST_FOR_TAU) if has_a_cache else 1

    def doubled(self) -> "ForTau | None":
        return replace(self, doublings=self.doublings + 1) if self.doublings < _MOST_DOUBLINGS else None
