"""What a curve looks like, judged from the counts and not from any model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.stats.curves import Array
from harness.stats.intervals import Estimate, Interval, minus, wilson, z_for
from harness.stats.means import pooled_accuracy

Shape = Literal["u", "primacy", "recency", "flat", "undetermined"]

EDGE = 0.125
MIDDLE = (0.2, 0.8)
FLAT_WITHIN = 0.10
_THIN_CELL = 5
_BANDS = 7
_LEAST_TRIALS = 3  # In each zone. With only two, chance alone would give a flat curve a shape one time in eight.


def zones(depths: Array) -> dict[str, NDArray[np.bool]]:
    """Give masks for the start, middle and end. A grid that stops short of an end lends its outermost depth."""
    first, last = depths.min(), depths.max()
    start = (depths <= max(EDGE, first)) & (depths < 1 / 3)
    end = (depths >= min(1 - EDGE, last)) & (depths > 2 / 3)
    return {"start": start, "middle": (depths >= MIDDLE[0]) & (depths <= MIDDLE[1]) & ~start & ~end, "end": end}


@dataclass(frozen=True)
class Profile:
    """A curve's shape, its recall in each zone, and the gap from its best depth to its worst."""

    shape: Shape
    recall: dict[str, Estimate]
    gap: Estimate


def profile(depths: Array, hits: Array, trials: Array, correlation: float) -> Profile:
    """Judge a curve's shape from its counts."""
    masks = zones(depths)
    recall = {
        name: pooled_accuracy(hits[mask], trials[mask], correlation) if mask.any() else Estimate()
        for name, mask in masks.items()
    }
    # Shared items cancel in a difference between depths, so there it is cautious to take the trials as independent.
    plain = [pooled_accuracy(hits[mask], trials[mask], 0) for mask in masks.values() if mask.any()]
    can_tell = all(trials[mask].sum() >= _LEAST_TRIALS for mask in masks.values())
    return Profile(_shape(*plain) if can_tell else "undetermined", recall, _gap(hits, trials))


def narrow_arms(depths: Array, hits: Array, trials: Array) -> tuple[Interval, Interval] | None:
    """Give recall at the first and the last depth, if both beat the middle. A whole zone may hide that."""
    masks = zones(depths)
    outermost = [depths.argmin(), depths.argmax()]
    if not all(mask.any() for mask in masks.values()) or trials[outermost].min() < _THIN_CELL:
        return None
    middle = pooled_accuracy(hits[masks["middle"]], trials[masks["middle"]], 0)
    first, last = (wilson(float(hits[at] / trials[at]), float(trials[at])) for at in outermost)
    return (first, last) if _shape(first, middle, last) == "u" else None


def points(depths: Array, hits: Array, trials: Array, correlation: float) -> pd.DataFrame:
    """Give the curve as it is drawn. Many cells of a trial or two show nothing, so their neighbours join them."""
    is_thin = len(depths) > 2 * _BANDS and np.median(trials) < _THIN_CELL
    bands = np.round(depths * (_BANDS - 1)) if is_thin else depths
    rows = []
    for mask in (bands == band for band in np.unique(bands)):
        accuracy = pooled_accuracy(hits[mask], trials[mask], correlation)
        rows.append((np.average(depths[mask], weights=trials[mask]), accuracy.estimate, accuracy.low, accuracy.high))
    return pd.DataFrame(rows, columns=["depth", "accuracy", "low", "high"])


def _shape(start: Interval, middle: Interval, end: Interval) -> Shape:
    early, late, tilt = minus(start, middle), minus(end, middle), minus(start, end)
    if early.low > 0 and late.low > 0:
        return "u"
    if tilt.low > 0 and early.high > 0:
        return "primacy"
    if tilt.high < 0 and late.high > 0:
        return "recency"
    if all(max(-step.low, step.high) <= FLAT_WITHIN for step in (early, late, tilt)):
        return "flat"
    return "undetermined"


def _gap(hits: Array, trials: Array) -> Estimate:
    """Best depth minus worst. Picking the extremes exaggerates, so the interval holds for all pairs at once."""
    if len(hits) < 2:
        return Estimate()
    accuracy = hits / trials
    z = z_for(0.05 / (len(hits) * (len(hits) - 1)))
    best, worst = (wilson(float(accuracy[i]), float(trials[i]), z) for i in (np.argmax(accuracy), np.argmin(accuracy)))
    gap = minus(best, worst)
    return Estimate(gap.estimate, max(0.0, gap.low), min(1.0, gap.high))
