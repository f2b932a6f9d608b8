"""How many trials, at which depths, would determine τ.

The estimate of an undetermined τ is a poor guide, so:

1. Weigh a range of τs by how well each, with the floor and ends that suit it, explains the trials so far.
2. For each τ, find from the Fisher information how many trials would place it within a factor of 2.
3. Take the number that is enough for most of the weight.
"""

import math

import numpy as np

from harness.stats.curves import Array, free_ends
from harness.stats.intervals import Z
from harness.stats.likelihood import deviance

_TAUS = np.geomspace(0.02, 1, 25)
_ENOUGH_WEIGHT = 0.75
_STEP = 1e-4


def trials_for_tau(depths: Array, tau: float, levels: Array, has_free_ends: bool) -> float:
    """Give the trials at each depth that place τ within a factor of 2. `levels` are the floor, start and end."""
    shares = _shares(depths, tau)
    recall = np.clip(shares @ levels, 0.01, 0.99)
    by_log_tau = (_shares(depths, tau * math.exp(_STEP)) - shares) @ levels / _STEP
    slopes = np.column_stack([by_log_tau, shares if has_free_ends else shares[:, :1]])
    information = slopes.T @ (slopes / (recall * (1 - recall))[:, None])
    variance = np.linalg.inv(information + 1e-12 * np.eye(len(information)))[0, 0]
    return float(abs(variance) * (Z / math.log(2)) ** 2)


def likely_trials_for_tau(planned: Array, depths: Array, hits: Array, trials: Array, has_free_ends: bool) -> float:
    """Give the trials at each planned depth that would likely determine τ, given the counts so far."""
    needed, misfits = [], []
    for tau in _TAUS:
        levels = _best_levels(depths, hits, trials, tau, has_free_ends)
        needed.append(trials_for_tau(planned, tau, levels, has_free_ends))
        predicted = np.clip(_shares(depths, tau) @ levels, 0.005, 0.995)
        misfits.append(float(deviance(predicted, hits, trials)))
    weights = np.exp((min(misfits) - np.array(misfits)) / 2)
    return float(np.quantile(needed, _ENOUGH_WEIGHT, weights=weights, method="inverted_cdf"))


def _shares(depths: Array, tau: float) -> Array:
    """Recall is a mean of the floor, the start and the end. These are their weights at each depth."""
    return np.column_stack([free_ends(depths, tau, *level) for level in np.eye(3)])


def _best_levels(depths: Array, hits: Array, trials: Array, tau: float, has_free_ends: bool) -> Array:
    weights = np.sqrt(trials)
    shares, accuracy = _shares(depths, tau) * weights[:, None], hits / trials * weights
    if has_free_ends:
        levels = np.linalg.lstsq(shares, accuracy)[0]
    else:
        (floor,) = np.linalg.lstsq(shares[:, :1], accuracy - shares[:, 1:].sum(axis=1))[0]
        levels = np.array([floor, 1, 1])
    return np.asarray(np.clip(levels, 0, 1))
