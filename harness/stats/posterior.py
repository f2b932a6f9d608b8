"""A posterior over how accuracy falls with length, and the length that would sharpen it most for its tokens.

A posterior depends on what was seen and not on why it was asked, so its interval stands although the search adapts.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from harness.stats.curves import Array
from harness.stats.effective import HOPELESS, KEEP
from harness.stats.intervals import Estimate

# accuracy = top × (rest + (1 − rest) × KEEP ^ ((distance / knee) ^ power)), where distance = ln(length / shortest).
# A power of 1 is a steady slide from the shortest length on, and a high one is a cliff at the knee.
# The prior is equally likely to fall between any two neighbours in a row.
_POWERS = (0.6, 0.85, 1.15, 1.6, 2.3, 3.5, 5.5, 8, 12, 20, 45, 1000)
_TOPS = (0.01, 0.2, 0.4, 0.55, 0.67, 0.76, 0.83, 0.88, 0.92, 0.95, 0.975, 0.99, 0.999)
_RESTS = (0.005, 0.03, 0.4, 0.8)
_CURVES = 100_000

_CALL_TOKENS = 500  # What a request costs beyond its prompt, so that the search does not drown in short ones.
_MIN_TRIALS = 30
_TAIL = 0.018  # Under 2.5%, because a search tends to stop when its interval is by chance narrow.


def candidate_lengths(shortest: int, longest: int, precision: float) -> list[int]:
    steps = math.ceil(math.log(longest / shortest) / max(0.04, min(0.12, 0.8 * precision)))
    inner = (int(float(f"{length:.3g}")) for length in np.geomspace(shortest, longest, steps + 1)[1:-1])
    return sorted({shortest, longest, *(length for length in inner if shortest < length < longest)})


class Posterior:
    def __init__(self, lengths: Sequence[int], threshold: float | None) -> None:
        self._lengths = list(lengths)
        self._reachable = len(lengths)
        self.trials = 0.0
        knees = (0.01, math.log(lengths[-1] / lengths[0]) + 2)
        # Scattered curves, because on a lattice a long search would settle on one node and be too sure of it.
        rng, rows = np.random.default_rng(0), (_POWERS, _TOPS, _RESTS, knees)
        self._curves = np.stack([np.interp(rng.random(_CURVES), np.linspace(0, 1, len(row)), row) for row in rows])
        power, top, rest, knee = self._curves

        share = ((KEEP if threshold is None else threshold / top) - rest) / (1 - rest)
        distance = knee * (np.log(np.clip(share, 1e-12, 1)) / math.log(KEEP)) ** (1 / power)
        limits = np.where(share <= 0, np.inf, math.log(lengths[0]) + distance)
        limits[top < (HOPELESS if threshold is None else threshold)] = -np.inf
        order = np.argsort(limits)
        self._curves, self._limits = self._curves[:, order].astype(np.float32, order="C"), limits[order]
        self._table = np.stack([self._accuracy(length) for length in lengths])
        self._log_weights = np.zeros(len(order))

    def observe(self, trials: Iterable[tuple[int, float]]) -> None:
        scores = defaultdict(list)
        for length, score in trials:
            scores[length].append(score)
        for length, seen in scores.items():
            self.observe_counts(length, sum(seen), len(seen))

    def observe_counts(self, length: int, hits: float, trials: float) -> None:
        accuracy = self._accuracy(length)
        self._log_weights += hits * np.log(accuracy) + (trials - hits) * np.log1p(-accuracy)
        self.trials += trials

    def observe_items(self, trials: Iterable[tuple[int, float, int]]) -> None:
        """Each trial is its length, its score and its item. Here every trial has an item of its own."""
        self.observe((length, score) for length, score, _ in trials)

    def restrict(self, ceiling: int | None) -> None:
        """Lengths from `ceiling` up cannot be measured."""
        self._reachable = max(1, sum(length < (ceiling or math.inf) for length in self._lengths))

    def is_settled(self, precision: float) -> bool:
        return self.trials >= _MIN_TRIALS and self.excess_width(precision) <= 1 + 1e-9

    def excess_width(self, precision: float) -> float:
        """How many times wider the interval is than the precision allows."""
        width = math.log((1 + precision) / max(1e-9, 1 - precision))
        low, _, high = np.clip(self._quantiles(), self._ends[0] - width, self._ends[1] + width)
        return float(high - low) / width

    def next_length(self, exhausted: Collection[int] = ()) -> int:
        """The length at which one trial removes the most variance from the log of the limit, per token."""
        if not self.trials:
            return self._lengths[0]
        weights = self._weights()
        limits = np.clip(self._limits, self._ends[0] - 0.3, self._ends[1] + 0.3)
        moments = np.stack([weights, weights * (limits - weights @ limits)], axis=1).astype(np.float32)
        mean, covariance = (self._table[: self._reachable] @ moments).T
        cost = np.array(self._lengths[: self._reachable]) + _CALL_TOKENS
        gain = covariance**2 / (mean * (1 - mean)) / cost
        gain[np.isin(self._lengths[: self._reachable], list(exhausted))] = -1
        return self._lengths[int(np.argmax(gain))]

    def effective_length(self, longest: int | None = None) -> Estimate:
        """No high bound means "at least". No estimate means that even the shortest length fails."""
        shortest = self._lengths[0]
        longest = min(longest or self._lengths[-1], self._lengths[self._reachable - 1])
        low, middle, high = (round(x) for x in np.exp(np.clip(self._quantiles(), 0, 30)))
        return Estimate(
            min(middle, longest) if middle >= shortest else None,
            min(low, longest) if low >= shortest else None,
            max(high, shortest) if high <= longest else None,
        )

    def length_that_bounds_it(self) -> int:
        """The shortest length that must have been asked, if the interval is to lie among the lengths asked."""
        reachable = self._lengths[: self._reachable]
        high = self.effective_length().high or reachable[-1]
        return next(length for length in reachable if length >= high)

    @property
    def _ends(self) -> tuple[float, float]:
        return math.log(self._lengths[0]), math.log(self._lengths[self._reachable - 1])

    def _accuracy(self, length: int) -> Array:
        power, top, rest, knee = self._curves
        distance = max(1e-12, math.log(length / self._lengths[0]))
        fall = np.exp(np.clip(power * np.log(distance / knee), -20, 5))
        return np.asarray(top * (rest + (1 - rest) * np.exp(math.log(KEEP) * fall)))

    def _weights(self) -> Array:
        # The floor keeps tiny weights from becoming subnormal numbers, which are slow.
        weights = np.exp(np.maximum(self._log_weights - self._log_weights.max(), -50))
        return np.asarray(weights / weights.sum())

    def _quantiles(self) -> Array:
        return self._limits[np.searchsorted(np.cumsum(self._weights()), [_TAIL, 0.5, 1 - _TAIL])]
