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
    def __init__(self, lengths: Sequence[int], threshold: float | None) -> None:
        super().__init__(lengths, threshold)
        self._hits: dict[int, Array] = defaultdict(lambda: np.zeros(_DRAWS))
        self._misses: dict[int, Array] = defaultdict(lambda: np.zeros(_DRAWS))
        self._plain: dict[int, list[float]] = defaultdict(list)
        self._items: set[int] = set()
        self._mixture: Array | None = None

    def observe_items(self, trials: Iterable[tuple[int, float, int]]) -> None:
        """Each trial is its length, its score and its item."""
        for length, score, item in trials:
            weights = np.random.default_rng([1, item]).exponential(size=_DRAWS)
            self._hits[length] += score * weights
            self._misses[length] += (1 - score) * weights
            self._plain[length].append(score)
            self._items.add(item)
            self.trials += 1
            self._mixture = None

    def _weights(self) -> Array:
        if not self.trials:
            return super()._weights()
        if self._mixture is None:
            self._mixture = self._mix()
        return self._mixture

    def _mix(self) -> Array:
        spread = math.sqrt(1 - len(self._items) / self.trials)
        # A set in which every question behaves alike would look certain. So each draw has a question that was not in
        # the set: it fails from some length on, and is asked as often as the others.
        rng = np.random.default_rng(2)
        unseen = spread * rng.gamma(0.5, size=_DRAWS) / len(self._items)
        fails_from = np.exp(rng.uniform(math.log(self._lengths[0]), math.log(self._lengths[-1]), _DRAWS))
        counts, logs = [], []
        for length, scores in sorted(self._plain.items()):
            hits = (1 - spread) * sum(scores) + spread * self._hits[length]
            misses = (1 - spread) * (len(scores) - sum(scores)) + spread * self._misses[length]
            counts.append(hits + unseen * len(scores) * (length < fails_from))
            counts.append(misses + unseen * len(scores) * (length >= fails_from))
            accuracy = self._accuracy(length)
            logs += [np.log(accuracy), np.log1p(-accuracy)]
        log_weights = np.array(counts, np.float32).T @ np.array(logs, np.float32)
        log_weights -= log_weights.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(log_weights, -50, out=log_weights), out=log_weights)
        mixture = (1 / weights.sum(axis=1)) @ weights
        return np.asarray(mixture / mixture.sum(dtype=float), dtype=float)


def posterior_for(lengths: Sequence[int], threshold: float | None, repeats_items: bool) -> Posterior:
    return RepeatedItemsPosterior(lengths, threshold) if repeats_items else Posterior(lengths, threshold)
