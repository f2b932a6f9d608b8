"""Trials that contradict a falling curve: a band of lengths that scores worse than the longer ones beside it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import xlogy

from harness.stats.curves import Array
from harness.stats.effective import KEEP
from harness.stats.intervals import Band

_LEAST_Z = 3.7
"""High, because every pair of bands is tried, again and again. A falling curve passes it in up to 2 searches in 100."""


@dataclass(frozen=True)
class Dip:
    low: Band
    recovered: Band
    fails: bool
    """Whether the low band is under the accuracy to be kept. Then the effective length ends there, or before."""


def find_dip(trials: Iterable[tuple[int, float, float]], threshold: float | None) -> Dip | None:
    """The clearest, if any is beyond noise. Each of the trials is a length, its hits and how many were asked."""
    table = np.array(list(trials), dtype=float).reshape(-1, 3)
    lengths, place = np.unique(table[:, 0], return_inverse=True)
    if len(lengths) < 2:
        return None
    hits, asked = (np.concatenate([[0], np.bincount(place, column).cumsum()]) for column in table.T[1:])
    start, turn, end = np.array(list(combinations(range(len(lengths) + 1), 3))).T
    low = hits[turn] - hits[start], asked[turn] - asked[start]
    later = hits[end] - hits[turn], asked[end] - asked[turn]
    together = low[0] + later[0], low[1] + later[1]
    deviance = 2 * (_log_likelihood(*low) + _log_likelihood(*later) - _log_likelihood(*together))
    deviance[low[0] / low[1] >= later[0] / later[1]] = 0
    best = int(np.argmax(deviance))
    if deviance[best] < _LEAST_Z**2:
        return None

    def band(first: int, after: int) -> Band:
        counts = float(hits[after] - hits[first]), float(asked[after] - asked[first])
        return Band(int(lengths[first]), int(lengths[after - 1]), *counts)

    low_band = band(start[best], turn[best])
    needed = threshold or KEEP * band(0, 1).accuracy
    return Dip(low_band, band(turn[best], end[best]), fails=low_band.accuracy < needed)


def _log_likelihood(hits: Array, trials: Array) -> Array:
    misses = (trials - hits).clip(0)
    return np.asarray(xlogy(hits, hits / trials) + xlogy(misses, misses / trials))
