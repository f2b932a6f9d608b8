"""The longest tested length at which accuracy holds, at it and at all shorter ones."""

from collections.abc import Sequence
from itertools import takewhile

from harness.stats.intervals import Estimate, Interval, minus, wilson, z_for

RULER_THRESHOLD = 0.856
KEEP = 0.85  # The share of the shortest length's accuracy that a length must keep.
HOPELESS = 0.1  # Below this accuracy at the shortest length, there is nothing to keep 85% of.


def controls_fail(with_no_filler: float, at_the_shortest: float) -> bool:
    """Say whether the controls leave no effective length. One miss is chance when the shortest length does well."""
    return with_no_filler < (0.5 if at_the_shortest >= RULER_THRESHOLD else 1)


def leaves_no_room_for_a_drop(accuracy: float, margin: float) -> bool:
    """Say whether a base is so poor that a model which found nothing would be within the margin of it."""
    return accuracy < min(margin, HOPELESS)


def effective_length(accuracy: dict[int, Interval], threshold: float | None, base: Interval | None = None) -> Estimate:
    """Give the effective length. `low` is the last that surely holds, and `high` the first that surely does not.

    No `high` means "at least". No estimate means that even the shortest length fails.
    """
    if not accuracy:
        return Estimate()
    base = base or accuracy[min(accuracy)]
    if threshold is None and base.estimate < HOPELESS:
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


def shortest_of(lengths: Sequence[Estimate]) -> Estimate:
    """Give the effective length over several tasks, which is that of the worst."""
    estimate = min(length.estimate or 0 for length in lengths)
    low = min(length.low or 0 for length in lengths)
    high = min((length.high for length in lengths if length.high), default=None)
    return Estimate(estimate or None, low or None, high)


def worst_depth(accuracies: Sequence[float], trials: Sequence[float]) -> Interval:
    """Give the lowest accuracy of a length's cells. Its upper bound allows for having picked the lowest."""
    cells = list(zip(accuracies, trials, strict=True))
    z = z_for(0.025 / len(cells))
    low = min(wilson(*cell).low for cell in cells)
    high = min(wilson(*cell, z).high for cell in cells)
    return Interval(min(accuracies), low, high)
