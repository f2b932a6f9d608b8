"""From a fit to its findings: what spoils it, what it shows, and what to do next."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from harness.analysis.cures import cost_of_the_cure
from harness.analysis.levels import Levels
from harness.analysis.next_step import next_step
from harness.analysis.tau import tau_finding
from harness.findings import Finding, answers, in_order
from harness.stats.effective import HOPELESS, KEEP
from harness.stats.intervals import Estimate, Interval
from harness.stats.shape import narrow_arms

if TYPE_CHECKING:
    from harness.analysis.fitting import Curve, Fit, GroupFit

_MOST_WORST_CELLS = 5
"""Where more are equally bad, naming one would mislead."""


def findings_of(fit: "Fit") -> list[Finding]:
    """Of a fit with one model."""
    found = [*fit.caveats, *(_shown(fit) or [answers.nothing_known()]), *cost_of_the_cure(fit.source)]
    return in_order([*found, *next_step(fit, found)])


def _shown(fit: "Fit") -> list[Finding]:
    if fit.audit:
        return fit.audit.findings
    if fit.scorecard:
        return [*fit.scorecard.findings, *_beyond_the_card(fit)]
    title = fit.source.title
    shown = [found.of(title(group.group)) for group in fit.groups for found in _of_a_group(fit, group)]
    shown += [found.of(title(levels.group)) for levels in fit.levels for found in _of_levels(fit, levels)]
    shown += [at.finding.of(title(group)) for group, at in fit.longest_attention.items() if at.shows_the_needle]
    shown += _of_the_baselines(fit)
    if fit.retrieval and fit.health.complete:
        shown += [fit.retrieval.finding, *(each.finding for each in fit.retrieval.compressions[-1:])]
    return shown


def _beyond_the_card(fit: "Fit") -> Iterator[Finding]:
    assert fit.scorecard
    if pooled := fit.scorecard.pooled:
        yield from _of_the_length(pooled.effective_length, pooled.accuracy_by_length, pooled.unit, fit)
    for group in fit.by_depth.groups if fit.by_depth else ():
        curve = group.curves[-1]
        shape = _of_the_shape(group, curve) if curve.is_worth_fitting else ()
        for found in shape:
            if found.kind != "tau_undetermined":  # It advises depths, and these rows have their own.
                yield replace(found, text=f"By depth, on {group.group.condition}. {found.text}")


def _of_a_group(fit: "Fit", group: "GroupFit") -> Iterator[Finding]:
    covered = list(group.covered_curves.values())
    if not covered:
        yield answers.nothing_known()
        return
    # Always the longest length: picking the one with the clearest shape would find shapes in noise.
    curve = covered[-1]
    is_perfect = all(each.accuracy.estimate == 1 for each in covered)
    is_unbroken = curve.length is None or curve.length in group.accuracy_by_length
    if is_perfect and is_unbroken:
        yield answers.no_misses(curve.length, group.unit, sum(each.trials for each in covered))
        if not fit.source.search:
            return
    reach = group.effective["effective_length"]
    if fit.source.search and not fit.health.complete:
        yield answers.search_so_far(reach.low, reach.high)
    elif fit.source.search or fit.threshold or not group.has_one_length:
        yield from _of_the_length(reach, group.accuracy_by_length, group.unit, fit)
    if fit.source.search:
        return
    yield from _of_the_shape(group, curve)
    yield from _worst_cell(group.covered_cells, group.unit)


def _of_the_shape(group: "GroupFit", curve: "Curve") -> Iterator[Finding]:
    has_a_shape = curve.is_worth_fitting and sum(zone.estimate is not None for zone in curve.recall.values()) > 1
    if has_a_shape:
        yield answers.shape_at(curve.length, group.unit, curve.recall, curve.shape)
    else:
        yield answers.accuracy_at(curve.length, group.unit, curve.trials, curve.accuracy)
    if curve.shape not in ("u", "flat") and (arms := narrow_arms(*curve.counts)):
        yield answers.narrow_u(curve.length, *arms)
    if has_a_shape:
        yield from tau_finding(curve, group.unit)
    if curve.shape == "undetermined" and group.pooled and group.pooled.shape != "undetermined":
        yield answers.shape_over_all_lengths(group.pooled.recall, group.pooled.shape)


def _of_levels(fit: "Fit", levels: Levels) -> Iterator[Finding]:
    sound = [level for level in levels.lengths if (level.length or 0) in levels.accuracy_by_length]
    if not sound:
        yield answers.nothing_known()
    elif all(level.accuracy.estimate == 1 for level in sound):
        yield answers.no_misses(sound[-1].length, levels.unit, sum(level.trials for level in sound))
    else:
        if sound[-1].length and (fit.threshold or len(levels.lengths) > 1):
            yield from _of_the_length(levels.effective_length, levels.accuracy_by_length, levels.unit, fit)
        yield answers.accuracy_at(sound[-1].length, levels.unit, sound[-1].trials, sound[-1].accuracy)


def _of_the_length(reach: Estimate, accuracy: dict[int, Interval], unit: str, fit: "Fit") -> Iterator[Finding]:
    if not accuracy:
        return
    shortest, longest, threshold = min(accuracy), max(accuracy), fit.threshold
    base = accuracy[shortest]
    is_hopeless = base.estimate < HOPELESS and (not threshold or threshold >= HOPELESS)
    is_surely_under = threshold is not None and base.high < threshold
    if reach.estimate is not None and threshold:
        yield answers.effective_length(reach, longest, unit, threshold)
    elif reach.estimate is not None:
        yield answers.relative_effective_length(reach, longest, unit, shortest, base, KEEP)
    elif is_hopeless or is_surely_under:
        yield answers.fails_at_the_shortest(shortest, unit, base, threshold or HOPELESS)
    else:
        yield answers.effective_length_unknown(shortest, unit, base, threshold or HOPELESS)


def _worst_cell(cells: pd.DataFrame, unit: str) -> Iterator[Finding]:
    lowest = cells[np.isclose(cells["accuracy"], cells["accuracy"].min(), atol=1e-5)]
    if len(lowest) == len(cells) or len(lowest) > _MOST_WORST_CELLS:
        return
    worst = lowest.nlargest(1, "scored").iloc[0].to_dict()
    length = None if math.isnan(worst["length"]) else int(worst["length"])
    accuracy = Interval(worst["accuracy"], worst["low"], worst["high"])
    yield answers.worst_cell(length, unit, worst["depth"], accuracy, int(worst["scored"]), len(lowest) - 1)


def _of_the_baselines(fit: "Fit") -> Iterator[Finding]:
    if fit.middle_against_closed_book:
        yield answers.middle_against_closed_book(fit.middle_against_closed_book)
    if review := fit.questions:
        answered = review.questions - len(review.unanswered)
        yield answers.answered_from_evidence(answered, review.questions, review.accuracy, review.accuracy_without_them)
