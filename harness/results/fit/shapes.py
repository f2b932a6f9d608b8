"""What a curve by depth shows: its shape, its worst cell, and its τ and floor or why there are none."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.core.finding import Finding, answer
from harness.results import phrases
from harness.results.fit.curves import Curve, GroupFit
from harness.results.phrases import count, number, percent, size
from harness.spec.values import CURVE_DEPTHS
from harness.stats.design import likely_trials_for_tau
from harness.stats.intervals import Estimate, Interval
from harness.stats.shape import FLAT_WITHIN, narrow_arms, zones

Zones = dict[str, list[float]]  # The depths that each pools.

_TIMES_THE_TRIALS_WITHIN_REACH = 20
_MOST_WORST_CELLS = 5  # Where more are equally bad, naming one would mislead.
_SHAPES = {
    "u": "The shape is a U: the middle is worse than both ends, beyond noise.",
    "primacy": "The shape is primacy: the start is better than the end, beyond noise.",
    "recency": "The shape is recency: the end is better than the start, beyond noise.",
    "flat": "The shape is flat: the three are within 10 points.",
    "undetermined": "That does not settle the shape.",
}
_ZONES = {"start": "at the start", "middle": "in the middle", "end": "at the end"}
_LEAVE_TAU_OPEN = ("tau_undetermined", "tau_out_of_reach", "too_flat_for_tau")
_HOPELESS_TRIALS = 5000  # At each depth.
_TAU = "τ, the share of the context over which recall falls away from each end,"


def shape_findings(group: GroupFit, curve: Curve) -> Iterator[Finding]:
    """Say what shape a curve has, and what its τ and floor are."""
    has_a_shape = curve.is_worth_fitting and sum(zone.estimate is not None for zone in curve.recall.values()) > 1
    if has_a_shape:
        yield _shape_at(curve.length, group.unit, curve.recall, _depths_of_the_zones(curve), curve.shape)
    else:
        yield accuracy_at(curve.length, group.unit, curve.trials, curve.accuracy)
    if curve.shape not in ("u", "flat") and (arms := narrow_arms(*curve.counts)):
        yield _narrow_u(curve.length, *arms)
    if has_a_shape:
        yield from _with_the_shared_tau(group, list(_tau_finding(curve, group.unit)))
    if curve.shape == "undetermined" and group.pooled and group.pooled.shape != "undetermined":
        yield _shape_over_all_lengths(
            group.pooled.recall, _depths_of_the_zones(*group.covered_curves.values()), group.pooled.shape
        )


def worst_cell_finding(cells: pd.DataFrame, unit: str) -> Iterator[Finding]:
    """Name the worst cell, unless many are as bad."""
    lowest = cells[np.isclose(cells["accuracy"], cells["accuracy"].min(), atol=1e-5)]
    if len(lowest) == len(cells) or len(lowest) > _MOST_WORST_CELLS:
        return
    worst = lowest.nlargest(1, "scored").iloc[0].to_dict()
    length = None if math.isnan(worst["length"]) else int(worst["length"])
    accuracy = Interval(worst["accuracy"], worst["low"], worst["high"])
    yield _worst_cell(length, unit, worst["depth"], accuracy, int(worst["scored"]), len(lowest) - 1)


@answer
def accuracy_at(length: int | None, unit: str, trials: int, accuracy: Interval) -> str:
    """State the accuracy at one length."""
    return f"At {size(length, unit)}, accuracy is {percent(accuracy)} over {count(trials, 'trial')}."


@answer
def _shape_at(length: int | None, unit: str, recall: dict[str, Estimate], depths: Zones, shape: str) -> str:
    return f"At {size(length, unit)}, recall is {_by_zone(recall, depths)}. {_SHAPES[shape]}"


@answer
def _narrow_u(length: int | None, first: Interval, last: Interval) -> str:
    return (
        f"At the very ends there is a narrow U: recall is {percent(first)} at the first depth and {percent(last)} "
        "at the last, both above the middle beyond noise."
    )


@answer
def _shape_over_all_lengths(recall: dict[str, Estimate], depths: Zones, shape: str) -> str:
    return f"Over all lengths together, recall is {_by_zone(recall, depths)}. {_SHAPES[shape]}"


@answer
def _worst_cell(length: int | None, unit: str, depth: float, accuracy: Interval, trials: int, equals: int) -> str:
    place = f"{size(length, unit)} at depth {phrases.depth(depth)}" if length else f"depth {phrases.depth(depth)}"
    others = f" {count(equals, 'other cell')} scored as low." if equals else ""
    return f"The worst cell is {place}: {percent(accuracy)} of {count(trials, 'trial')}.{others}"


def _depths_of_the_zones(*curves: Curve) -> Zones:
    depths = np.unique(np.concatenate([curve.counts.depths for curve in curves]))
    return {zone: depths[mask].tolist() for zone, mask in zones(depths).items()}


def _by_zone(recall: dict[str, Estimate], depths: Zones) -> str:
    known = {zone: value for zone, value in recall.items() if value.estimate is not None}
    return ", ".join(f"{percent(value)} {_ZONES[zone]}{_pooling(depths[zone])}" for zone, value in known.items())


def _pooling(depths: list[float]) -> str:
    return f" (depths {depths[0] * 100:.0f}–{depths[-1]:.0%})" if len(depths) > 1 else ""


def curve_for_tau(curve: Curve) -> str:
    """Name the model that gives τ. Free ends stand in where the trials rule out a curve that is perfect at both."""
    return "simulator" if _may_be_perfect_at_the_ends(curve) else "free_ends"


def _tau_finding(curve: Curve, unit: str) -> Iterator[Finding]:
    name = curve_for_tau(curve)
    fitted, has_free_ends = curve.models[name], name == "free_ends"
    is_determined = "tau" not in fitted.undetermined
    if curve.shape == "flat":
        yield _too_flat_for_tau(curve.length)
    elif fitted.fits is False and fitted.max_error and is_determined:
        yield _rough_tau_and_floor(curve.length, fitted["tau"], fitted["floor"], fitted.max_error)
    elif fitted.fits is False and fitted.max_error:
        yield _no_curve_fits(curve.length, fitted.max_error)
    elif is_determined:
        was_tested = fitted.fits is not None
        yield _tau_and_floor(curve.length, fitted["tau"], fitted["floor"], has_free_ends, was_tested)
    else:
        yield _what_would_determine_it(curve, unit, has_free_ends)


def _with_the_shared_tau(group: GroupFit, of_the_longest: list[Finding]) -> list[Finding]:
    """Where the lengths determine a τ together, there is no need to say that the longest alone does not."""
    shared, lengths = group.shared_tau, group.fitted_lengths
    if shared and shared.is_ruled_out:
        return [*of_the_longest, _no_shared_tau(lengths, group.unit)]
    has_a_sag = group.pooled is not None and group.pooled.shape not in ("flat", "undetermined")
    if not (shared and shared.is_determined and has_a_sag) or shared.fits is False:
        return of_the_longest
    kept = [found for found in of_the_longest if found.kind not in _LEAVE_TAU_OPEN]
    return [*kept, _shared_tau(lengths, group.unit, shared.tau, shared.floor, shared.has_free_ends)]


def _may_be_perfect_at_the_ends(curve: Curve) -> bool:
    fits = curve.models["simulator"].fits
    if fits is not None:
        return fits
    depths, hits, trials = curve.counts
    at_the_ends = (depths == 0) | (depths == 1)
    return bool((hits == trials)[at_the_ends].all())


def _what_would_determine_it(curve: Curve, unit: str, has_free_ends: bool) -> Finding:
    depths = np.array(CURVE_DEPTHS) / 100
    if unit != "tokens" and curve.length:  # There are only so many places among pairs or documents.
        last = max(1, curve.length - 1)
        depths = np.unique(np.round(depths * last)) / last
    recall = [zone.estimate for zone in curve.recall.values() if zone.estimate is not None]
    is_sag_known = curve.shape != "undetermined"
    if not is_sag_known and max(recall) - min(recall) < FLAT_WITHIN:
        return _too_flat_for_tau(curve.length)
    needed = likely_trials_for_tau(depths, *curve.counts, has_free_ends)
    if needed > _HOPELESS_TRIALS:
        return _tau_out_of_reach(curve.length, _HOPELESS_TRIALS)
    asked_there = [curve.counts.trials[np.isclose(curve.counts.depths, depth)].sum() for depth in depths]
    needed = max(needed, 2 * min(asked_there))
    step = 10 if needed < 200 else 100
    trials = math.ceil(needed / step) * step
    is_within_reach = trials * len(depths) <= _TIMES_THE_TRIALS_WITHIN_REACH * curve.trials
    return _tau_undetermined(curve.length, depths.tolist(), trials, is_sag_known, is_within_reach)


@answer
def _tau_and_floor(length: int | None, tau: Estimate, floor: Estimate, has_free_ends: bool, was_tested: bool) -> str:
    model = "The τ/floor curve with free ends" if has_free_ends else "The τ/floor curve"
    verb = "fits it" if was_tested else "cannot be tested on so few depths, but suggests this"
    return (
        f"{model} {verb}: recall goes from each end towards a floor of {percent(floor)}, "
        f"over a share τ = {number(tau)} of the context."
    )


@answer
def _shared_tau(lengths: list[int | None], unit: str, tau: Estimate, floor: Estimate, has_free_ends: bool) -> str:
    ends = ", with free ends" if has_free_ends else ""
    return (
        f"One τ fits {phrases.sizes(lengths, unit)} together{ends}: recall goes from each end towards a floor over a "
        f"share τ = {number(tau)} of the context. At the longest, that floor is {percent(floor)}."
    )


@answer
def _no_shared_tau(lengths: list[int | None], unit: str) -> str:
    return f"No one τ fits {phrases.sizes(lengths, unit)} together: they differ in it, beyond noise."


@answer
def _rough_tau_and_floor(length: int | None, tau: Estimate, floor: Estimate, max_error: float) -> str:
    return (
        f"The nearest τ/floor curve, with free ends, falls towards a floor of {percent(floor)} over a share "
        f"τ = {number(tau)} of the context. It is a rough guide: one depth is {max_error * 100:.0f} points from it."
    )


@answer
def _tau_undetermined(
    length: int | None, depths: list[float], trials_a_depth: int, is_sag_known: bool, is_within_reach: bool
) -> str:
    if not is_within_reach:
        return f"{_TAU} is not determined. That takes many times these trials."
    places = ", ".join(f"{depth * 100:.0f}" for depth in depths)
    opening = "About" if is_sag_known else "If the curve is not flat, about"
    return (
        f"{_TAU} is not determined. "
        f"{opening} {trials_a_depth:,} trials at each of the depths {places} would place it within a factor of 2."
    )


@answer
def _tau_out_of_reach(length: int | None, trials_a_depth: int) -> str:
    return (
        f"{_TAU} cannot be determined: "
        f"the curve is too flat, or too straight, even for {trials_a_depth:,} trials at each depth."
    )


@answer
def _too_flat_for_tau(length: int | None) -> str:
    return f"{_TAU} cannot be determined: as far as these trials show, the curve is too flat."


@answer
def _no_curve_fits(length: int | None, max_error: float) -> str:
    return f"The τ/floor curve does not describe it: even with free ends, it is off by {max_error * 100:.0f} points."
