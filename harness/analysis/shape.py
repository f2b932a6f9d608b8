"""What a curve looks like, judged from the counts and not from any model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from harness.analysis.estimate import Estimate, Interval, minus, wilson, z_for
from harness.curves import Array

Shape = Literal["u", "primacy", "recency", "flat", "undetermined"]

EDGE = 0.125
MIDDLE = (0.2, 0.8)
FLAT_WITHIN = 0.10


def zones(depths: Array) -> dict[str, NDArray[np.bool]]:
    """Masks for the start, middle and end. A grid that stops short of an end lends its outermost depth."""
    first, last = depths.min(), depths.max()
    start = (depths <= max(EDGE, first)) & (depths < 1 / 3)
    end = (depths >= min(1 - EDGE, last)) & (depths > 2 / 3)
    return {"start": start, "middle": (depths >= MIDDLE[0]) & (depths <= MIDDLE[1]) & ~start & ~end, "end": end}


@dataclass(frozen=True)
class Profile:
    shape: Shape
    recall: dict[str, Estimate]
    gap: Estimate


def profile(depths: Array, hits: Array, trials: Array, correlation: float) -> Profile:
    masks = zones(depths)
    pooled = {name: (hits[m].sum() / trials[m].sum(), trials[m].sum(), m.sum()) for name, m in masks.items() if m.any()}
    recall: dict[str, Estimate] = dict.fromkeys(masks, Estimate())
    for name, (accuracy, size, cells) in pooled.items():
        recall[name] = wilson(float(accuracy), float(size / (1 + correlation * (cells - 1))))
    # Shared items cancel in a difference between depths, so there it is cautious to take the trials as independent.
    plain = [wilson(float(accuracy), float(size)) for accuracy, size, _ in pooled.values()]
    return Profile(_shape(*plain) if len(plain) == 3 else "undetermined", recall, _gap(hits, trials))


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
