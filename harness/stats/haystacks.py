"""What trials are worth when many of them share a haystack, and the haystacks may be few.

A few haystacks cannot show how much they differ, so that is not estimated and then trusted:

1. Let each haystack have a recall of its own, around a mean, by a beta distribution with some correlation.
2. Weigh every pair of a mean and a correlation by how well it explains the haystacks' counts.
3. Take the mean's interval, and give the number of independent trials whose Wilson interval would hold it.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
from scipy.special import betaln, chdtrc

from harness.stats.curves import Array
from harness.stats.intervals import Z

# Each correlation, with its weight beforehand. They are set so that intervals hold at any correlation up to 0.3.
_PRIOR = {1e-4: 3, 0.01: 2, 0.03: 2, 0.06: 2, 0.1: 2, 0.15: 3, 0.22: 5, 0.3: 14, 0.42: 6, 0.6: 0.5, 0.8: 0.2, 0.98: 0.2}
_CORRELATIONS, _WEIGHTS = np.array(list(_PRIOR.items())).T[:, :, None]
_EDGES = np.sin(np.linspace(0, np.pi / 2, 401)) ** 2  # Closest together where a count tells means apart best.
_MEANS = (_EDGES[:-1] + _EDGES[1:]) / 2
_ALPHA, _BETA = (share * (1 / _CORRELATIONS - 1) for share in (_MEANS, 1 - _MEANS))
_LOG_OF_THE_SCALE = betaln(_ALPHA, _BETA)
_CHANCE_OF_A_FALSE_DISAGREEMENT = 0.002


def totals(scores: Collection[Sequence[float]]) -> tuple[Array, Array]:
    """Give each haystack's hits and its trials, from a list of its scores."""
    return np.array(list(map(sum, scores)), dtype=float), np.array(list(map(len, scores)), dtype=float)


def design_effect(hits: Array, trials: Array) -> float:
    """Give how many times less the trials tell than independent ones would. Each array has an entry a haystack."""
    hits, trials = hits[trials > 0], trials[trials > 0]
    if trials.max(initial=0) <= 1:
        return 1.0
    counts = Counter(zip(hits.tolist(), trials.tolist(), strict=True))
    log_fit = sum(haystacks * _log_likelihood(*count) for count, haystacks in counts.items())
    by_mean = (_WEIGHTS * np.exp(log_fit - np.max(log_fit))).sum(axis=0)
    below = np.concatenate([[0], by_mean.cumsum()]) / by_mean.sum()
    low, high = np.interp([0.025, 0.975], below, _EDGES)

    accuracy = hits.sum() / trials.sum()
    ends = [end for end, is_an_end in ((low, low < accuracy), (high, high > accuracy)) if is_an_end]
    worth = min(Z**2 * end * (1 - end) / (accuracy - end) ** 2 for end in ends)
    return float(np.clip(trials.sum() / worth, 1, trials_beside(trials)))


def correlation(hits: Array, trials: Array) -> float:
    """Give the correlation of two trials of one haystack that stands for the design effect."""
    others = trials_beside(trials) - 1
    return (design_effect(hits, trials) - 1) / others if others > 0 else 0.0


def trials_beside(trials: Array) -> float:
    """Give how many trials a trial's haystack has, itself included, as a mean over the trials."""
    return float((trials**2).sum() / max(1e-9, trials.sum()))


def disagree(scores: Sequence[Sequence[float]]) -> bool:
    """Say whether haystacks differ by more than chance explains. Each has a list of scores."""
    hits, trials = totals(scores)
    if len(trials) < 2 or min(hits.sum(), (trials - hits).sum()) < len(trials):  # Too few for the χ² test.
        return False
    accuracy = hits.sum() / trials.sum()
    expected = accuracy * trials
    spread = ((hits - expected) ** 2 / (expected * (1 - accuracy))).sum()
    return bool(chdtrc(len(trials) - 1, spread) < _CHANCE_OF_A_FALSE_DISAGREEMENT)


@lru_cache(maxsize=512)
def _log_likelihood(hits: float, trials: float) -> Array:
    """Of one haystack's count, with a row a correlation and a column a mean."""
    return np.asarray(betaln(_ALPHA + hits, _BETA + trials - hits) - _LOG_OF_THE_SCALE)
