"""A number with its interval, and the intervals for proportions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A number with its 95% interval. What the data cannot give is None."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Interval(Estimate):
    """An estimate that has all three of its numbers."""

    estimate: float = 0.0
    low: float = 0.0
    high: float = 0.0


@dataclass(frozen=True)
class Band:
    """The trials of a stretch of lengths."""

    shortest: int
    longest: int
    hits: float
    trials: float

    @property
    def accuracy(self) -> float:
        return self.hits / self.trials


def z_for(tail: float) -> float:
    """Give the z that a normal variable passes with this chance."""
    return NormalDist().inv_cdf(1 - tail)


def wilson(accuracy: float, trials: float, z: float = Z) -> Interval:
    """Give Wilson's interval for an accuracy."""
    spread = z * z / trials
    centre = (accuracy + spread / 2) / (1 + spread)
    half = math.sqrt(max(0, spread * accuracy * (1 - accuracy)) + spread**2 / 4) / (1 + spread)
    low = 0.0 if accuracy <= 0 else centre - half
    high = 1.0 if accuracy >= 1 else centre + half
    return Interval(accuracy, low, high)


def mean_share(shares: Sequence[float]) -> Estimate:
    """Give Student's interval for the mean of independent shares, which are not counts of hits."""
    from scipy.special import stdtrit  # A run imports this module, and has no need of scipy.

    mean = fmean(shares) if shares else None
    if mean is None or len(shares) < 2:
        return Estimate(mean)
    half = float(stdtrit(len(shares) - 1, 0.975)) * stdev(shares) / math.sqrt(len(shares))
    return Estimate(mean, max(0.0, mean - half), min(1.0, mean + half))


def minus(first: Interval, second: Interval, weight: float = 1.0) -> Interval:
    """Give first − weight × second, for independent estimates (Newcombe's method)."""
    value = first.estimate - weight * second.estimate
    below = math.hypot(first.estimate - first.low, weight * (second.high - second.estimate))
    above = math.hypot(first.high - first.estimate, weight * (second.estimate - second.low))
    return Interval(value, value - below, value + above)
