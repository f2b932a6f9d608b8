"""The longest tested length at which accuracy holds, at it and at all shorter ones."""

from itertools import takewhile

import pandas as pd

from harness.stats.intervals import Estimate, Interval, minus, wilson, z_for
from harness.stats.posterior import KEEP

RULER_THRESHOLD = 0.856


def effective_length(accuracy: dict[int, Interval], base: Interval | None, threshold: float | None) -> Estimate:
    """`low` is the last length that surely holds, and `high` the first that surely does not.

    No `high` means "at least". No estimate means that even the shortest length fails.
    """
    if base is None or not accuracy:
        return Estimate()
    if threshold is None and base.estimate == 0:
        return Estimate(high=min(accuracy))
    margins = {}
    for length, value in accuracy.items():
        if threshold is not None:
            margins[length] = minus(value, Interval(threshold, threshold, threshold))
        else:  # The shortest length's mean keeps up with itself.
            margins[length] = Interval() if value is base else minus(value, base, KEEP)
    return Estimate(
        max(takewhile(lambda length: margins[length].estimate >= -1e-12, margins), default=None),
        max(takewhile(lambda length: margins[length].low >= 0, margins), default=None),
        next((length for length, margin in margins.items() if margin.high < 0), None),
    )


def worst_depth(cells: pd.DataFrame) -> Interval:
    """The lowest accuracy of a length's cells. Its upper bound allows for having picked the lowest."""
    z = z_for(0.025 / len(cells))
    highs = [
        wilson(accuracy, scored, z).high for accuracy, scored in zip(cells["accuracy"], cells["scored"], strict=True)
    ]
    return Interval(float(cells["accuracy"].min()), float(cells["low"].min()), min(highs))
