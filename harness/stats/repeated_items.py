"""The search's posterior for a fixed set of questions, each of which is asked many times.

Asking a question again tells less than asking a new one, by an amount that is not known. So:

1. Give every question a random weight, as if the set had been drawn anew, and work out the posterior.
2. Average the posteriors of many such draws. What depends on which questions one happens to have is then spread out.

The weights vary only as far as the questions have been repeated, so with no repeats it is the plain posterior.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from harness.stats.curves import Array
from harness.stats.posterior import Posterior

_DRAWS = 64


class RepeatedItemsPosterior(Posterior):
    def forget(self) -> None:
        super().forget()
        self._weighted_hits: dict[int, Array] = defaultdict(lambda: np.zeros(_DRAWS))
        self._weighted_misses: dict[int, Array] = defaultdict(lambda: np.zeros(_DRAWS))
        self._items: set[int] = set()

    def observe_items(self, trials: Iterable[tuple[int, float, int]]) -> None:
        """Each trial is its length, its score and its item."""
        for length, score, item in trials:
            weights = np.random.default_rng([1, item]).exponential(size=_DRAWS)
            self._weighted_hits[length] += score * weights
            self._weighted_misses[length] += (1 - score) * weights
            self._items.add(item)
            self.observe_counts(length, score, 1)

    def _versions_of_the_counts(self, lengths: Sequence[int]) -> tuple[Array, Array]:
        plain_hits, plain_misses = super()._versions_of_the_counts(lengths)
        if not self._items:
            return plain_hits, plain_misses
        spread = math.sqrt(1 - len(self._items) / self.trials)
        hits = (1 - spread) * plain_hits + spread * np.transpose([self._weighted_hits[at] for at in lengths])
        misses = (1 - spread) * plain_misses + spread * np.transpose([self._weighted_misses[at] for at in lengths])
        # A set in which every question behaves alike would look certain. So each draw has a question that was not in
        # the set: it fails from some length on, and is asked as often as the others.
        rng = np.random.default_rng(2)
        unseen = spread * rng.gamma(0.5, size=(_DRAWS, 1)) / len(self._items) * (plain_hits + plain_misses)
        fails_from = np.exp(rng.uniform(math.log(self._lengths[0]), math.log(self._lengths[-1]), (_DRAWS, 1)))
        holds = np.array(lengths) < fails_from
        return hits + unseen * holds, misses + unseen * ~holds


def posterior_for(lengths: Sequence[int], threshold: float | None, repeats_items: bool) -> Posterior:
    return RepeatedItemsPosterior(lengths, threshold) if repeats_items else Posterior(lengths, threshold)
