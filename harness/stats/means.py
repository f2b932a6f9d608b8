"""Means over trials that share their items, and so count for less: one run's accuracy, and two runs' difference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, stdtrit

from harness.stats import haystacks
from harness.stats.curves import Array
from harness.stats.intervals import Interval, Z, wilson


def item_correlation(trials: pd.DataFrame) -> float:
    """Estimate the mean correlation between two trials of one item in different cells, erring on the high side."""
    if trials["item"].isna().any() or trials.empty:
        return 0.0
    cell = trials.groupby(["length", "depth"], dropna=False)["score"]
    spread = cell.transform("std", ddof=0)
    residuals = ((trials["score"] - cell.transform("mean")) / spread)[spread > 0]
    by_item = pd.DataFrame({"sum": residuals, "squares": residuals**2, "count": 1}).groupby(trials["item"]).sum()
    pairs = float((by_item["count"] * (by_item["count"] - 1)).sum())
    if not pairs:
        return 0.0
    products = (by_item["sum"] ** 2 - by_item["squares"]).to_numpy()
    correlation = products.sum() / pairs
    # With few items the estimate is itself uncertain, so half a standard error is added.
    doubt = 0.5 * products.std() * np.sqrt(len(products)) / pairs
    return float(np.clip(correlation + doubt, 0, 1))


def _design_effect(trials: pd.DataFrame, correlation: float) -> float:
    """How many times larger the variance of the mean is than it would be for independent trials."""
    if not correlation:
        return 1.0
    if "trials_a_haystack" in trials and trials["trials_a_haystack"].notna().all():
        return 1 + correlation * (trials_of_a_haystack(trials) - 1)
    if trials["item"].isna().any():  # A table of cells, each of which had every item.
        return 1 + correlation * (trials.groupby(["length", "depth"], dropna=False).ngroups - 1)
    sizes = trials.groupby("item").size()
    return 1 + correlation * (float((sizes**2).sum() / sizes.sum()) - 1)


def trials_of_a_haystack(trials: pd.DataFrame) -> float:
    """Give how many of the trials one haystack has, over all their cells."""
    return float(trials.groupby(["length", "depth"])["trials_a_haystack"].mean().sum())


def pooled_accuracy(hits: Array, trials: Array, correlation: float) -> Interval:
    """Give the accuracy of several cells that share their items."""
    return wilson(float(hits.sum() / trials.sum()), float(trials.sum() / (1 + correlation * (len(trials) - 1))))


class Evidence(NamedTuple):
    """An accuracy, and how much it rests on."""

    accuracy: float
    size: float  # The number of independent trials that would tell as much.

    def interval(self, z: float = Z) -> Interval:
        return wilson(self.accuracy, self.size, z)

    @classmethod
    def weighted_alike(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """Give the unweighted mean of parts that share no items."""
        return cls(fmean(part.accuracy for part in parts), size_of_the_mean([part.size for part in parts]))


def size_of_the_mean(sizes: Sequence[float]) -> float:
    """Give the trials that an unweighted mean of several samples is worth."""
    return len(sizes) ** 2 / sum(1 / size for size in sizes)


def evidence_of(trials: pd.DataFrame, correlation: float) -> Evidence:
    """Give the evidence of scored trials. Cells weigh alike, so that unscored trials do not tilt the mean."""
    totals = trials[["length", "depth", "weight"]].assign(hits=trials["score"] * trials["weight"])
    cells = totals.groupby(["length", "depth"], dropna=False).sum()
    size = size_of_the_mean(cells["weight"].tolist())
    return Evidence(float((cells["hits"] / cells["weight"]).mean()), size / _design_effect(trials, correlation))


def mean_accuracy(trials: pd.DataFrame, correlation: float, z: float = Z) -> Interval:
    """Give the accuracy of scored trials, with an interval that allows for their shared items."""
    return evidence_of(trials, correlation).interval(z)


@dataclass(frozen=True)
class Paired:
    """The mean difference over some pairs of scores, as the shares that were gained and lost."""

    gained: float
    lost: float  # The two are shares of the pairs.
    size: float  # The number of independent pairs that would tell as much.
    size_of_gains: float | None = None  # The same for the interval's upper end, if that differs.

    @classmethod
    def of(cls, differences: pd.Series, items: pd.Series, *, item_counts_once: bool = False) -> "Paired":
        """Sum up the differences of some pairs, each of which has the same weight."""
        columns = pd.factorize(items)[0]
        rows = pd.Series(columns).groupby(columns).cumcount().to_numpy()
        table = np.full((rows.max() + 1, columns.max() + 1), np.nan)
        table[rows, columns] = differences.to_numpy(float)
        weights = np.full((1, len(table)), 1 / len(differences))
        return PairedMeans.of(table, weights, item_counts_once).at(0)

    @classmethod
    def of_haystacks(cls, differences: Array, weights: Array, z: float | None = Z) -> "Paired":
        """Sum up a table that has a column a haystack. `weights` has that of one pair in each row.

        `z` is that at which the haystacks' own spread is held to Student's t, if it is.
        """
        means = PairedMeans.of(differences, weights[None], item_counts_once=False)
        means = means.allowing_for_few_items(np.array([z])) if z else means
        rows = differences[weights > 0]
        lost, gained = (means.allowing_for(np.array([clustering_of_gains(side)])).at(0) for side in (-rows, rows))
        return replace(lost, size_of_gains=gained.size)

    @classmethod
    def weighted_alike(cls, parts: Sequence["Paired"]) -> "Paired":
        gained, lost = fmean(part.gained for part in parts), fmean(part.lost for part in parts)
        sizes_of_gains = [part.size_of_gains or part.size for part in parts]
        return cls(gained, lost, size_of_the_mean([part.size for part in parts]), size_of_the_mean(sizes_of_gains))

    def interval(self, z: float = Z) -> Interval:
        """Give Tango's score interval, which keeps its width when no pair differs."""
        estimate = self.gained - self.lost

        def score(difference: float) -> float:
            size = self.size_of_gains if self.size_of_gains and difference > estimate else self.size
            return float(_score(self.gained, self.lost, size, difference))

        low = -1.0 if score(-1) <= z else brentq(lambda d: score(d) - z, -1, estimate)
        high = 1.0 if score(1) >= -z else brentq(lambda d: score(d) + z, estimate, 1)
        return Interval(estimate, low, high)


class PairedMeans(NamedTuple):
    """Several means of one table of differences. Each field has an entry for each mean."""

    gained: Array
    lost: Array
    items: Array
    size_by_pairs: Array
    size_by_items: Array  # The two are the independent pairs that a mean is worth, by its pairs and by its items.

    @classmethod
    def of(cls, differences: Array, weights: Array, item_counts_once: bool) -> "PairedMeans":
        """Take means of `differences`, which has a row a cell, a column an item, and NaN where there is no pair.

        `weights` has a row a mean, with the weight of one pair in each cell. A mean of no pairs has a size of 0.
        """
        is_paired = ~np.isnan(differences)
        values = np.nan_to_num(differences)
        pairs = is_paired.sum(axis=1)
        gained = weights @ values.clip(0).sum(axis=1)
        lost = weights @ (-values).clip(0).sum(axis=1)
        mean = gained - lost

        # Were the pairs independent, the variance of a mean would be the sum of their own squared residuals.
        squared = weights**2
        unit_variance = squared @ pairs
        by_pair = squared @ (values**2).sum(axis=1) - 2 * mean * (squared @ values.sum(axis=1))
        by_pair += mean**2 * unit_variance
        # But an item that flips at every depth is one piece of evidence, so its residuals are added up first.
        item_weights = weights @ is_paired
        by_item = ((weights @ values - mean[:, None] * item_weights) ** 2).sum(axis=1)

        items = (item_weights > 0).sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            effect = by_item * items / (items - 1) / by_pair * (1 - unit_variance)
            varies = by_pair > 1e-12 * unit_variance
            size_by_pairs = 1 / unit_variance
            size_by_items = np.where(varies, size_by_pairs / effect, np.inf)
        all_flip_alike = ~varies & (mean != 0)
        counts_items = item_counts_once | (items <= 1) | all_flip_alike
        sizes = (np.where(counts_items, items, size) for size in (size_by_pairs, size_by_items))
        return cls(gained, lost, items, *sizes)

    @property
    def size(self) -> Array:
        return np.minimum(self.size_by_pairs, self.size_by_items)

    def allowing_for_few_items(self, z: Array) -> "PairedMeans":
        """Hold the items' spread to Student's t, since a few may agree by luck. An item is worth a pair at least."""
        t = -stdtrit(np.maximum(1, self.items - 1), ndtr(-z))
        return self._replace(size_by_items=np.maximum(self.items, self.size_by_items * (z / t) ** 2))

    def allowing_for(self, design_effects: Array) -> "PairedMeans":
        """Count each mean's pairs for at most so many times fewer."""
        return self._replace(size_by_items=np.minimum(self.size_by_items, self.size_by_pairs / design_effects))

    def at(self, index: int) -> Paired:
        return Paired(float(self.gained[index]), float(self.lost[index]), float(self.size[index]))

    def standard_errors_above(self, difference: Array | float) -> Array:
        return np.asarray(_score(self.gained, self.lost, self.size, difference))


def clustering_of_gains(differences: Array) -> float:
    """Give the design effect of the gains in a table with a column a haystack. For the losses, negate the table."""
    return haystacks.design_effect(np.nansum(differences.clip(0), axis=0), (~np.isnan(differences)).sum(axis=0))


def _score(gained: Any, lost: Any, size: Any, difference: Any) -> Any:
    """Tango's statistic, of numbers or of arrays: how many standard errors the estimate is above `difference`."""
    linear = (2 - gained + lost) * difference - gained - lost
    discriminant = linear**2 + 8 * lost * difference * (1 - difference)
    likeliest_lost = (np.sqrt(np.maximum(0, discriminant)) - linear) / 4
    variance = 2 * likeliest_lost + difference * (1 - difference)
    return (gained - lost - difference) * np.sqrt(size / np.maximum(variance, 1e-18))
