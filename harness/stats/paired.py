"""The difference between two sets of scores on the same prompts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from harness.stats.clustering import size_of_the_mean
from harness.stats.intervals import Interval, Z


@dataclass(frozen=True)
class Paired:
    gained: float
    lost: float
    """The two are shares of the pairs."""
    size: float
    """The number of independent pairs that would tell as much."""

    @classmethod
    def of(cls, differences: pd.Series, items: pd.Series, *, item_counts_once: bool = False) -> "Paired":
        values = differences.to_numpy(float)
        centred = values - values.mean()
        sums = np.bincount(pd.factorize(items)[0], centred)
        effect = 1.0
        if len(sums) == 1 or item_counts_once:
            effect = len(values) / len(sums)
        elif (spread := float(centred @ centred)) > 1e-12:
            # An item that flips at every depth is one piece of evidence, not several.
            effect = max(1.0, float(sums @ sums) * len(sums) / (len(sums) - 1) / spread * (1 - 1 / len(values)))
        elif values[0]:
            effect = len(values) / len(sums)
        return cls(float(values.clip(0).mean()), float((-values).clip(0).mean()), len(values) / effect)

    @classmethod
    def weighted_alike(cls, parts: Sequence["Paired"]) -> "Paired":
        gained, lost = fmean(part.gained for part in parts), fmean(part.lost for part in parts)
        return cls(gained, lost, size_of_the_mean([part.size for part in parts]))

    def interval(self, z: float = Z) -> Interval:
        """Tango's score interval, which keeps its width when no pair differs."""
        estimate = self.gained - self.lost

        def score(difference: float) -> float:
            linear = (2 - self.gained + self.lost) * difference - self.gained - self.lost
            lost = (math.sqrt(max(0, linear**2 + 8 * self.lost * difference * (1 - difference))) - linear) / 4
            variance = (2 * lost + difference * (1 - difference)) / self.size
            return (estimate - difference) / math.sqrt(max(variance, 1e-18))

        low = -1.0 if score(-1) <= z else brentq(lambda d: score(d) - z, -1, estimate)
        high = 1.0 if score(1) >= -z else brentq(lambda d: score(d) + z, estimate, 1)
        return Interval(estimate, low, high)
