"""The curves of accuracy by length that a search considers: smooth slides, and stairs of any shape.

Each family takes the counts so far, and gives its own posterior as a set of weighted curves. The counts may come in
several versions, which it treats apart. A curve's distance is ln(length / shortest length).
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from harness.stats.curves import Array
from harness.stats.effective import HOPELESS, KEEP
from harness.stats.intervals import Band

# Each quantity is equally likely to lie between any two neighbours in its row.
_TOPS = (0.01, 0.2, 0.4, 0.55, 0.67, 0.76, 0.83, 0.88, 0.92, 0.95, 0.975, 0.99, 0.999)
_POWERS = (0.6, 0.85, 1.15, 1.6, 2.3, 3.5, 5.5, 8, 12, 20, 45, 1000)
_RESTS = (0.005, 0.03, 0.4, 0.8)
_STEP_LOSSES = (0, 0.06, 0.12, 0.2, 0.5, 1)

_SLIDES = 100_000
_NEGLIGIBLE = 12  # A slide is dropped if its log likelihood is this far below the best one's.
_STAIRS = 2048
_STEPS_A_DISTANCE = 0.4
_LEVELS = np.sin(np.linspace(0.03, math.pi / 2 - 0.03, 160)) ** 2
"""Closest together near 0 and 1, where a count tells levels apart best."""
_LEAST_Z = 3.7  # High, since every pair of bands is tried again and again. Up to 2% of sound searches pass it.


class LengthCounts(NamedTuple):
    """The counts at each distance, the first of which is 0. `hits` and `misses` have a row for each version."""

    distances: Array
    hits: Array
    misses: Array


class Curves(NamedTuple):
    """A family's posterior, as weighted curves."""

    log_evidence: Array  # For each version: how well the family as a whole explains its counts.
    weights: Array  # A row a version, which adds up to 1, and a column a curve.
    accuracy: Array  # A row a distance, and a column a curve.
    limits: Array  # The distance at which each curve fails. That is minus infinity if it fails from the start.


class Slides:
    """The smooth family: accuracy = top × (rest + (1 − rest) × KEEP ^ ((distance / knee) ^ power)).

    A power of 1 is a steady slide from the shortest length on, and a high one is a cliff at the knee.
    """

    def __init__(self, span: float, threshold: float | None) -> None:
        # Scattered, because on a lattice a long search would settle on one node and be too sure of it.
        rng, rows = np.random.default_rng(0), (_POWERS, _TOPS, _RESTS, (0.01, span + 2))
        self._curves = np.stack([np.interp(rng.random(_SLIDES), np.linspace(0, 1, len(row)), row) for row in rows])
        power, top, rest, knee = self._curves
        share = (_needed(top, threshold) / top - rest) / (1 - rest)
        distance = knee * (np.log(np.clip(share, 1e-12, 1)) / math.log(KEEP)) ** (1 / power)
        self._limits = np.where(_fails_at_once(top, threshold), -np.inf, np.where(share <= 0, np.inf, distance))
        self._curves = self._curves.astype(np.float32)
        self._accuracy_at = cache(self._accuracy)
        self._logs_at = cache(self._logs)

    def given(self, counts: LengthCounts) -> Curves:
        log_weights = np.zeros((len(counts.hits), _SLIDES), np.float32)
        if len(asked := np.flatnonzero((counts.hits + counts.misses).any(axis=0))):
            outcomes = np.stack([counts.hits[:, asked], counts.misses[:, asked]], axis=2).reshape(len(log_weights), -1)
            logs = np.concatenate([self._logs_at(distance) for distance in counts.distances[asked]])
            log_weights = outcomes.astype(np.float32) @ logs
        best = log_weights.max(axis=1, keepdims=True)
        kept = np.flatnonzero((log_weights > best - _NEGLIGIBLE).any(axis=0))
        # The floor keeps tiny weights from becoming subnormal numbers, which are slow.
        weights = np.exp(np.maximum(log_weights[:, kept] - best, -50))
        totals = weights.sum(axis=1, keepdims=True)
        accuracy = np.stack([self._accuracy_at(distance)[kept] for distance in counts.distances])
        return Curves((best + np.log(totals / _SLIDES)).ravel(), weights / totals, accuracy, self._limits[kept])

    def _accuracy(self, distance: float) -> Array:
        power, top, rest, knee = self._curves
        fall = np.exp(np.clip(power * np.log(np.float32(max(1e-12, distance)) / knee), -20, 5))
        return np.asarray(top * (rest + (1 - rest) * np.exp(math.log(KEEP) * fall)))

    def _logs(self, distance: float) -> Array:
        accuracy = self._accuracy_at(distance)
        return np.stack([np.log(accuracy), np.log1p(-accuracy)])


class Stairs:
    """The family in which accuracy, between any two distances, stays level or falls by a step of any height.

    There are too many such curves to list, but they form a Markov chain, so the posterior can be drawn from exactly:

    1. Going backwards, work out how well each level at each distance explains the counts from there on.
    2. Going forwards, draw each curve's levels in proportion to that.
    """

    def __init__(self, threshold: float | None) -> None:
        self._threshold = threshold
        edges = np.concatenate([[0], (_LEVELS[:-1] + _LEVELS[1:]) / 2, [1]])
        self._first = np.diff(_share_below(edges, _TOPS)).clip(1e-9)
        self._step = -np.diff(_share_below(1 - edges / _LEVELS[:, None], _STEP_LOSSES))
        """A row for the level before a step, and a column for the level after it."""

    def given(self, counts: LengthCounts) -> Curves:
        stays = np.exp(-_STEPS_A_DISTANCE * np.diff(counts.distances))
        fits, log_scale = self._fits(counts, stays)
        first = self._first * fits[0]

        rng, versions = np.random.default_rng(1), len(first)
        version = np.arange(_STAIRS) % versions
        levels = [_drawn(first[version], rng)]
        for stay, fit in zip(stays, fits[1:], strict=True):
            level = levels[-1].copy()
            staying = stay * fit[version, level]
            stepping = (1 - stay) * (fit @ self._step.T)[version, level]
            steps = rng.random(_STAIRS) * (staying + stepping) > staying
            level[steps] = _drawn(self._step[level[steps]] * fit[version[steps]], rng)
            levels.append(level)

        accuracy = _LEVELS[np.array(levels)]
        weights = (version == np.arange(versions)[:, None]) * versions / _STAIRS
        return Curves(log_scale + np.log(first.sum(axis=1)), weights, accuracy, self._limits(accuracy, counts, rng))

    def _fits(self, counts: LengthCounts, stays: Array) -> tuple[list[Array], Array]:
        """For each distance, a row a version and a column a level. They are scaled, by the logs that come second."""
        fits: list[Array] = []
        log_scale = np.zeros(len(counts.hits))
        for at in reversed(range(len(counts.distances))):
            log_fit = counts.hits[:, at, None] * np.log(_LEVELS) + counts.misses[:, at, None] * np.log1p(-_LEVELS)
            if fits:
                log_fit += np.log(stays[at] * fits[0] + (1 - stays[at]) * fits[0] @ self._step.T)
            best = log_fit.max(axis=1, keepdims=True)
            fits.insert(0, np.exp(np.maximum(log_fit - best, -300)))
            log_scale += best.ravel()
        return fits, log_scale

    def _limits(self, accuracy: Array, counts: LengthCounts, rng: np.random.Generator) -> Array:
        """A curve fails anywhere between the last distance at which it holds and the next."""
        top, distances = accuracy[0], counts.distances
        holding = (accuracy >= _needed(top, self._threshold)).sum(axis=0)
        # Some fail right at one of the two, so that an interval does not stop just short of a length that was asked.
        within = rng.uniform(-0.2, 1.2, _STAIRS).clip(0, 1)
        limits = np.interp(holding - within, np.arange(len(distances)), distances)
        limits[holding == len(distances)] = np.inf
        limits[_fails_at_once(top, self._threshold)] = -np.inf
        return np.asarray(limits)


def _needed(top: Array, threshold: float | None) -> Array | float:
    return KEEP * top if threshold is None else threshold


def _fails_at_once(top: Array, threshold: float | None) -> Array:
    return np.asarray(top < (HOPELESS if threshold is None else threshold))


def _share_below(values: Array, row: Sequence[float]) -> Array:
    return np.asarray(np.interp(values, row, np.linspace(0, 1, len(row))))


def _drawn(chances: Array, rng: np.random.Generator) -> NDArray[np.intp]:
    """A column for each row, in proportion to the row's chances."""
    running = chances.cumsum(axis=1)
    return np.asarray((running < rng.random((len(running), 1)) * running[:, -1:]).sum(axis=1))


@dataclass(frozen=True)
class Dip:
    """A band of lengths at which accuracy is low, and a later one at which it has recovered."""

    low: Band
    recovered: Band
    fails: bool  # Whether the low band is under the accuracy to be kept, so that the effective length ends by then.


def find_dip(trials: Iterable[tuple[int, float, float]], threshold: float | None) -> Dip | None:
    """Find the clearest dip, if any is beyond noise. Each of the trials is a length, its hits and its number."""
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
