"""What a curve by depth shows: its shape, and its worst cell."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.core.finding import Finding, answer
from harness.results import phrases
from harness.results.fit.curves import Curve, GroupFit
from harness.results.fit.tau import tau_finding
from harness.results.phrases import count, percent, size
from harness.stats.intervals import Estimate, Interval
from harness.stats.shape import narrow_arms

_MOST_WORST_CELLS = 5
"""Where more are equally bad, naming one would mislead."""
_SHAPES = {
    "u": "The shape is a U: the middle is worse than both ends, beyond noise.",
    "primacy": "The shape is primacy: the start is better than the end, beyond noise.",
    "recency": "The shape is recency: the end is better than the start, beyond noise.",
    "flat": "The shape is flat: the three are within 10 points.",
    "undetermined": "That does not settle the shape.",
}
_ZONES = {"start": "at the start", "middle": "in the middle", "end": "at the end"}


def shape_findings(group: GroupFit, curve: Curve) -> Iterator[Finding]:
    has_a_shape = curve.is_worth_fitting and sum(zone.estimate is not None for zone in curve.recall.values()) > 1
    if has_a_shape:
        yield _shape_at(curve.length, group.unit, curve.recall, curve.shape)
    else:
        yield accuracy_at(curve.length, group.unit, curve.trials, curve.accuracy)
    if curve.shape not in ("u", "flat") and (arms := narrow_arms(*curve.counts)):
        yield _narrow_u(curve.length, *arms)
    if has_a_shape:
        yield from tau_finding(curve, group.unit)
    if curve.shape == "undetermined" and group.pooled and group.pooled.shape != "undetermined":
        yield _shape_over_all_lengths(group.pooled.recall, group.pooled.shape)


def worst_cell_finding(cells: pd.DataFrame, unit: str) -> Iterator[Finding]:
    lowest = cells[np.isclose(cells["accuracy"], cells["accuracy"].min(), atol=1e-5)]
    if len(lowest) == len(cells) or len(lowest) > _MOST_WORST_CELLS:
        return
    worst = lowest.nlargest(1, "scored").iloc[0].to_dict()
    length = None if math.isnan(worst["length"]) else int(worst["length"])
    accuracy = Interval(worst["accuracy"], worst["low"], worst["high"])
    yield _worst_cell(length, unit, worst["depth"], accuracy, int(worst["scored"]), len(lowest) - 1)


@answer
def accuracy_at(length: int | None, unit: str, trials: int, accuracy: Interval) -> str:
    return f"At {size(length, unit)}, accuracy is {percent(accuracy)} over {count(trials, 'trial')}."


@answer
def _shape_at(length: int | None, unit: str, recall: dict[str, Estimate], shape: str) -> str:
    return f"At {size(length, unit)}, recall is {_by_zone(recall)}. {_SHAPES[shape]}"


@answer
def _narrow_u(length: int | None, first: Interval, last: Interval) -> str:
    return (
        f"At the very ends there is a narrow U: recall is {percent(first)} at the first depth and {percent(last)} "
        "at the last, both above the middle beyond noise."
    )


@answer
def _shape_over_all_lengths(recall: dict[str, Estimate], shape: str) -> str:
    return f"Over all lengths together, recall is {_by_zone(recall)}. {_SHAPES[shape]}"


@answer
def _worst_cell(length: int | None, unit: str, depth: float, accuracy: Interval, trials: int, equals: int) -> str:
    place = f"{size(length, unit)} at depth {phrases.depth(depth)}" if length else f"depth {phrases.depth(depth)}"
    others = f" {count(equals, 'other cell')} scored as low." if equals else ""
    return f"The worst cell is {place}: {percent(accuracy)} of {count(trials, 'trial')}.{others}"


def _by_zone(recall: dict[str, Estimate]) -> str:
    return ", ".join(f"{percent(v)} {_ZONES[zone]}" for zone, v in recall.items() if v.estimate is not None)
