"""A posterior over how accuracy falls with length, and the length that would sharpen it most for its tokens.

A posterior depends on what was seen and not on why it was asked, so its interval stands although the search adapts.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harness.core.trial import FEWEST_HAYSTACKS, ITEMS_A_HAYSTACK
from harness.stats import haystacks
from harness.stats.curves import Array
from harness.stats.falling import LengthCounts, Slides, Stairs
from harness.stats.intervals import Estimate

_PRIOR_OF_STAIRS = 0.5
_CALL_TOKENS = 500  # What a request costs beyond its prompt, so that the search does not drown in short ones.
_MIN_TRIALS = 30
_WIDEST_GAP = 2
_TAIL = 0.018  # Under 2.5%, because a search tends to stop when its interval is by chance narrow.
_DRAWS = 64
_NEAR = 2.5  # More than the step from one rung of a climb to the next.


def candidate_lengths(shortest: int, longest: int, precision: float) -> list[int]:
    """Give the lengths that a search may ask, close enough together for its precision."""
    steps = math.ceil(math.log(longest / shortest) / max(0.04, min(0.12, 0.8 * precision)))
    inner = (int(float(f"{length:.3g}")) for length in np.geomspace(shortest, longest, steps + 1)[1:-1])
    return sorted({shortest, longest, *(length for length in inner if shortest < length < longest)})


class _Belief(NamedTuple):
    """Weighted curves. Their limits are logs of lengths."""

    weights: Array
    limits: Array
    accuracy: Array  # A row for each of the posterior's lengths.
    quantiles: Array  # Of the limit: the interval's two ends, with the median between them.


class Posterior:
    """What a search believes of the effective length, given its trials so far."""

    def __init__(self, lengths: Sequence[int], threshold: float | None) -> None:
        self._lengths = list(lengths)
        self._reachable = len(lengths)
        self._families = Slides(math.log(lengths[-1] / lengths[0]), threshold), Stairs(threshold)
        self._lowering = 0.0
        self.forget()

    def forget(self) -> None:
        self.trials = 0.0
        self._hits: dict[int, float] = defaultdict(float)
        self._asked: dict[int, float] = defaultdict(float)
        self._worked_out: _Belief | None = None

    def observe_counts(self, length: int, hits: float, trials: float) -> None:
        self._hits[length] += hits
        self._asked[length] += trials
        self.trials += trials
        self._worked_out = None

    def observe_items(self, trials: Iterable[tuple[int, float, int]]) -> None:
        """Take in trials, each as its length, its score and its item. Here each has an item of its own."""
        for length, score, _ in trials:
            self.observe_counts(length, score, 1)

    def restrict(self, ceiling: int | None) -> None:
        """Rule out the lengths from `ceiling` up, which cannot be measured."""
        self._reachable = max(1, sum(length < (ceiling or math.inf) for length in self._lengths))

    def allow_for_depths_off_by(self, share: float) -> None:
        """Lower the interval's lower end. A model that sees only its last tokens still finds a fact a little way in."""
        self._lowering = -math.log(1 - share)
        self._worked_out = None

    def is_settled(self, precision: float) -> bool:
        return self.trials >= _MIN_TRIALS and self.excess_width(precision) <= 1 + 1e-9

    def excess_width(self, precision: float) -> float:
        """Give how many times wider the interval is than the precision allows."""
        width = math.log((1 + precision) / max(1e-9, 1 - precision))
        low, _, high = np.clip(self._belief.quantiles, self._ends[0] - width, self._ends[1] + width)
        return float(high - low) / width

    def next_length(self, exhausted: Collection[int] = (), worths: Sequence[float] = ()) -> int:
        """Give the length at which one trial removes the most variance from the log of the limit, per token.

        `worths` has, for each length, how many trials the reading of one prompt is worth there.
        """
        if not self.trials:
            return self._lengths[0]
        weights, limits, accuracy, _ = self._belief
        limits = np.clip(limits, self._ends[0] - 0.3, self._ends[1] + 0.3)
        moments = np.stack([weights, weights * (limits - weights @ limits)], axis=1)
        mean, covariance = (accuracy[: self._reachable] @ moments).T
        cost = np.array(self._lengths[: self._reachable]) + _CALL_TOKENS
        gain = covariance**2 / (mean * (1 - mean)) / cost * (worths[: self._reachable] or 1)
        gain[np.isin(self._lengths[: self._reachable], list(exhausted))] = -1
        return self._lengths[int(np.argmax(gain))]

    def effective_length(self, longest: int | None = None) -> Estimate:
        """Give the effective length. No high bound means "at least", and no estimate that the shortest fails."""
        shortest = self._lengths[0]
        longest = min(longest or self._lengths[-1], self._lengths[self._reachable - 1])
        low, middle, high = (round(x) for x in np.exp(np.clip(self._belief.quantiles, 0, 30)))
        return Estimate(
            min(middle, longest) if middle >= shortest else None,
            min(low, longest) if low >= shortest else None,
            max(high, shortest) if high <= longest else None,
        )

    def length_still_to_see(self) -> int | None:
        """Give a length that a settled search must ask before it ends, since only the curves vouch for it.

        Those are the shortest, one at the interval's upper end, and one in each wide gap, where a dip might hide.
        """
        reachable = self._lengths[: self._reachable]
        reach = self.effective_length()
        bound = next(length for length in reachable if length >= (reach.high or reachable[-1]))
        asked = sorted(self._asked)
        if reachable[0] not in asked:
            return reachable[0]
        if asked[-1] < bound:
            return bound
        for shorter, longer in pairwise(asked):
            between = [length for length in reachable if shorter < length < longer]
            if between and longer > _WIDEST_GAP * shorter and shorter < (reach.low or 0):
                return between[len(between) // 2]
        return None

    @property
    def _ends(self) -> tuple[float, float]:
        return math.log(self._lengths[0]), math.log(self._lengths[self._reachable - 1])

    def _versions_of_the_counts(self, lengths: Sequence[int]) -> tuple[Array, Array]:
        """The hits and the misses, with a column a length. Here there is one version, and so one row."""
        hits = np.array([[self._hits.get(length, 0.0) for length in lengths]])
        asked = np.array([[self._asked.get(length, 0.0) for length in lengths]])
        return hits, asked - hits

    @property
    def _belief(self) -> _Belief:
        self._worked_out = self._worked_out or self._work_out()
        return self._worked_out

    def _work_out(self) -> _Belief:
        """In each version of the counts, a family weighs as well as it explains them. The versions weigh alike."""
        lengths = sorted({*self._lengths, *self._asked})
        counts = LengthCounts(np.log(np.array(lengths) / self._lengths[0]), *self._versions_of_the_counts(lengths))
        families = [family.given(counts) for family in self._families]
        log_odds = np.log([[1 - _PRIOR_OF_STAIRS], [_PRIOR_OF_STAIRS]]) + [curves.log_evidence for curves in families]
        shares = np.exp(log_odds - np.logaddexp.reduce(log_odds)) / len(counts.hits)
        weights = np.concatenate([share @ curves.weights for share, curves in zip(shares, families, strict=True)])
        limits = math.log(self._lengths[0]) + np.concatenate([curves.limits for curves in families])
        accuracy: Array = np.hstack([curves.accuracy for curves in families])
        quantiles = np.quantile(limits, [_TAIL, 0.5, 1 - _TAIL], weights=weights, method="inverted_cdf")
        quantiles[0] -= self._lowering
        return _Belief(weights / weights.sum(), limits, accuracy[np.isin(lengths, self._lengths)], quantiles)


class RepeatedItemsPosterior(Posterior):
    """The posterior of a search that asks the same questions again. It draws weights for each question."""

    def forget(self) -> None:
        super().forget()
        self._weighted_hits: dict[int, Array] = defaultdict(lambda: np.zeros(_DRAWS))
        self._weighted_misses: dict[int, Array] = defaultdict(lambda: np.zeros(_DRAWS))
        self._items: set[int] = set()

    def observe_items(self, trials: Iterable[tuple[int, float, int]]) -> None:
        """Take in trials, each as its length, its score and its item."""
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


class HaystackPosterior(Posterior):
    """The posterior of a search whose trials share haystacks, and so count for less."""

    def forget(self) -> None:
        super().forget()
        self._seen: list[tuple[int, float, int]] = []

    def observe_items(self, trials: Iterable[tuple[int, float, int]]) -> None:
        """Take in trials, each as its length, its score and its item."""
        new = list(trials)
        self._seen += new
        super().observe_items(new)

    def is_settled(self, precision: float) -> bool:
        return super().is_settled(precision) and not self._length_short_of_haystacks()

    def next_length(self, exhausted: Collection[int] = (), worths: Sequence[float] = ()) -> int:
        return max(super().next_length(exhausted, worths), self._length_short_of_haystacks() or 0)

    def _length_short_of_haystacks(self) -> int | None:
        """The interval's lower end, if too few haystacks were read that far. One or two may be easy by luck."""
        low = self.effective_length().low or 0
        read_that_far = {item // ITEMS_A_HAYSTACK for length, _, item in self._seen if length >= low}
        if len(read_that_far) >= FEWEST_HAYSTACKS:
            return None
        return next(length for length in self._lengths if length >= low)

    def _versions_of_the_counts(self, lengths: Sequence[int]) -> tuple[Array, Array]:
        hits, misses = super()._versions_of_the_counts(lengths)
        effects = design_effects(self._seen)
        by_length = np.array([effects.get(length, 1.0) for length in lengths])
        return hits / by_length, misses / by_length


def design_effects(trials: Iterable[tuple[int, float, int]]) -> dict[int, float]:
    """Give how many times less each length's trials tell, since they share haystacks with those at lengths near it."""
    scores: dict[int, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for length, score, item in trials:
        scores[length][item // ITEMS_A_HAYSTACK].append(score)
    effects = {}
    for length, own in scores.items():
        hits, asked = haystacks.totals(own.values())
        near = [others for at, others in scores.items() if length / _NEAR < at < length * _NEAR]
        beside = [sum(len(others.get(haystack, ())) for others in near) for haystack in own]
        effects[length] = 1 + haystacks.correlation(hits, asked) * (float(np.average(beside, weights=asked)) - 1)
    return effects


def worth_of_scores(trials: Sequence[tuple[int, float, int]], shares_haystacks: bool) -> list[tuple[int, float, float]]:
    """Give each trial, which is a length, a score and an item, as its length and the hits and trials it counts for."""
    effects = design_effects(trials) if shares_haystacks else {}
    return [(length, score / effects.get(length, 1), 1 / effects.get(length, 1)) for length, score, _ in trials]


def posterior_for(
    lengths: Sequence[int], threshold: float | None, repeats_items: bool, shares_haystacks: bool = False
) -> Posterior:
    """Make the posterior that suits a task's items."""
    if shares_haystacks:
        return HaystackPosterior(lengths, threshold)
    return RepeatedItemsPosterior(lengths, threshold) if repeats_items else Posterior(lengths, threshold)
