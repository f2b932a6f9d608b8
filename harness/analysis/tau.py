"""The one thing to say of a curve's τ/floor fit: its values, or why there are none."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from harness.findings import Finding, answers
from harness.spec.parsing import CURVE_DEPTHS
from harness.stats.design import likely_trials_for_tau
from harness.stats.shape import FLAT_WITHIN

if TYPE_CHECKING:
    from harness.analysis.fitting import Curve

_HOPELESS_TRIALS = 5000
"""At each depth."""


def tau_finding(curve: "Curve", unit: str) -> Iterator[Finding]:
    """Free ends stand in where the trials rule out a curve that is perfect at both ends."""
    has_free_ends = not _may_be_perfect_at_the_ends(curve)
    fitted = curve.models["free_ends" if has_free_ends else "simulator"]
    is_determined = "tau" not in fitted.undetermined
    if curve.shape == "flat":
        yield answers.too_flat_for_tau(curve.length)
    elif fitted.fits is False and fitted.max_error and is_determined:
        yield answers.rough_tau_and_floor(curve.length, fitted["tau"], fitted["floor"], fitted.max_error)
    elif fitted.fits is False and fitted.max_error:
        yield answers.no_curve_fits(curve.length, fitted.max_error)
    elif is_determined:
        was_tested = fitted.fits is not None
        yield answers.tau_and_floor(curve.length, fitted["tau"], fitted["floor"], has_free_ends, was_tested)
    else:
        yield _what_would_determine_it(curve, unit, has_free_ends)


def _may_be_perfect_at_the_ends(curve: "Curve") -> bool:
    fits = curve.models["simulator"].fits
    if fits is not None:
        return fits
    depths, hits, trials = curve.counts
    at_the_ends = (depths == 0) | (depths == 1)
    return bool((hits == trials)[at_the_ends].all())


def _what_would_determine_it(curve: "Curve", unit: str, has_free_ends: bool) -> Finding:
    depths = np.array(CURVE_DEPTHS) / 100
    if unit != "tokens" and curve.length:  # There are only so many places among pairs or documents.
        last = max(1, curve.length - 1)
        depths = np.unique(np.round(depths * last)) / last
    recall = [zone.estimate for zone in curve.recall.values() if zone.estimate is not None]
    is_sag_known = curve.shape != "undetermined"
    if not is_sag_known and max(recall) - min(recall) < FLAT_WITHIN:
        return answers.too_flat_for_tau(curve.length)
    needed = likely_trials_for_tau(depths, *curve.counts, has_free_ends)
    if needed > _HOPELESS_TRIALS:
        return answers.tau_out_of_reach(curve.length, _HOPELESS_TRIALS)
    asked_there = [curve.counts.trials[np.isclose(curve.counts.depths, depth)].sum() for depth in depths]
    trials = _rounded_up(max(needed, 2 * min(asked_there)))
    return answers.tau_undetermined(curve.length, depths.tolist(), trials, is_sag_known)


def _rounded_up(trials: float) -> int:
    step = 10 if trials < 200 else 100
    return math.ceil(trials / step) * step
