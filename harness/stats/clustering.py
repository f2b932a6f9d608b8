"""An item is reused across cells, so its trials count for less than as many independent ones."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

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
    if trials["item"].isna().any():  # A table of cells, each of which had every item.
        return 1 + correlation * (trials.groupby(["length", "depth"], dropna=False).ngroups - 1)
    sizes = trials.groupby("item").size()
    return 1 + correlation * (float((sizes**2).sum() / sizes.sum()) - 1)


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
