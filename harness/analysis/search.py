"""A posterior over how accuracy falls with length, and the length that would sharpen it most for its tokens.

A posterior depends on what was seen and not on why it was asked, so its interval stands although the search adapts.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from harness.analysis.estimate import Estimate
from harness.curves import Array

KEEP = 0.85
"""The share of the shortest length's accuracy that a length must keep."""

# accuracy = top × (rest + (1 − rest) × logistic(−slope × (ln length − centre)))
_SLOPES = (0.4, 0.6, 0.9, 1.3, 2, 3, 5, 8, 15, 40, 300)
_TOPS = (0.998, 0.98, 0.955, 0.925, 0.89, 0.85, 0.8, 0.74, 0.67, 0.6, 0.5, 0.4, 0.28, 0.15, 0.03)
_RESTS = (0.01, 0.35, 0.7)
_CENTRE_STEP = 0.06

_HOPELESS = 0.1  # Below this accuracy at the shortest length, there is nothing to keep 85% of.
_CALL_TOKENS = 500  # What a request costs beyond its prompt, so that the search does not drown in short ones.
_MIN_TRIALS = 30


def candidate_lengths(shortest: int, longest: int, precision: float) -> list[int]:
    steps = math.ceil(math.log(longest / shortest) / max(0.04, min(0.12, 0.8 * precision)))
    inner = (int(float(f"{length:.3g}")) for length in np.geomspace(shortest, longest, steps + 1)[1:-1])
    return sorted({shortest, longest, *(length for length in inner if shortest < length < longest)})


class Posterior:
    def __init__(self, lengths: Sequence[int], threshold: float | None) -> None:
        self._lengths = list(lengths)
        self._reachable = len(lengths)
        self.trials = 0
        low, high = math.log(lengths[0]), math.log(lengths[-1])
        centres = np.arange(low - 1.5, high + 3, _CENTRE_STEP)
        slope, top, rest, centre = (axis.ravel() for axis in np.meshgrid(_SLOPES, _TOPS, _RESTS, centres))
        # Offset centres fill each other's gaps, so that a cliff can be placed more finely than the step.
        centre = centre + np.random.default_rng(0).uniform(-0.5, 0.5, len(centre)) * _CENTRE_STEP
        self._curves = np.stack([slope, top, rest, centre])

        base = self._accuracy(lengths[0])
        share = ((KEEP * base if threshold is None else threshold) / top - rest) / (1 - rest)
        inside = np.clip(share, 1e-12, 1 - 1e-12)
        limits = np.where(share <= 0, np.inf, centre + np.log(1 / inside - 1) / slope)
        limits[base < (_HOPELESS if threshold is None else threshold)] = -np.inf
        order = np.argsort(limits)
        self._curves, self._limits = self._curves[:, order], limits[order]
        self._table = np.stack([self._accuracy(length) for length in lengths]).astype(np.float32)
        self._log_weights = np.zeros(len(order))

    def observe(self, trials: Iterable[tuple[int, float]]) -> None:
        scores = defaultdict(list)
        for length, score in trials:
            scores[length].append(score)
        for length, seen in scores.items():
            accuracy = self._accuracy(length)
            self._log_weights += sum(seen) * np.log(accuracy) + (len(seen) - sum(seen)) * np.log1p(-accuracy)
            self.trials += len(seen)

    def restrict(self, ceiling: int) -> None:
        """Lengths from `ceiling` up cannot be measured."""
        self._reachable = max(1, sum(length < ceiling for length in self._lengths))

    def is_settled(self, precision: float) -> bool:
        width = math.log((1 + precision) / max(1e-9, 1 - precision))
        low, _, high = np.clip(self._quantiles(), self._ends[0] - width, self._ends[1] + width)
        return self.trials >= _MIN_TRIALS and bool(high - low <= width + 1e-9)

    def next_length(self) -> int:
        """The length at which one trial removes the most variance from the log of the limit, per token."""
        if not self.trials:
            return self._lengths[0]
        weights = self._weights()
        limits = np.clip(self._limits, self._ends[0] - 0.3, self._ends[1] + 0.3)
        moments = np.stack([weights, weights * (limits - weights @ limits)], axis=1).astype(np.float32)
        mean, covariance = (self._table[: self._reachable] @ moments).T
        cost = np.array(self._lengths[: self._reachable]) + _CALL_TOKENS
        return self._lengths[int(np.argmax(covariance**2 / (mean * (1 - mean)) / cost))]

    def effective_length(self) -> Estimate:
        """No high bound means "at least". No estimate means that even the shortest length fails."""
        shortest, longest = self._lengths[0], self._lengths[self._reachable - 1]
        low, middle, high = (round(x) for x in np.exp(np.clip(self._quantiles(), 0, 30)))
        return Estimate(
            min(middle, longest) if middle >= shortest else None,
            min(low, longest) if low >= shortest else None,
            max(high, shortest) if high <= longest else None,
        )

    @property
    def _ends(self) -> tuple[float, float]:
        return math.log(self._lengths[0]), math.log(self._lengths[self._reachable - 1])

    def _accuracy(self, length: int) -> Array:
        slope, top, rest, centre = self._curves
        logistic = (1 - np.tanh(slope * (math.log(length) - centre) / 2)) / 2
        return np.asarray(top * (rest + (1 - rest) * logistic))

    def _weights(self) -> Array:
        # The floor keeps tiny weights from becoming subnormal numbers, which are slow.
        weights = np.exp(np.maximum(self._log_weights - self._log_weights.max(), -50))
        return np.asarray(weights / weights.sum())

    def _quantiles(self) -> Array:
        return self._limits[np.searchsorted(np.cumsum(self._weights()), [0.025, 0.5, 0.975])]
