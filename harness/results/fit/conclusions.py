"""From a fit to its findings: what spoils it, what it shows, and what to do next."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.core.finding import Finding, answer, in_order
from harness.plans.search.review import search_so_far
from harness.results import phrases
from harness.results.fit.baselines import answered_from_evidence, middle_against_closed_book
from harness.results.fit.health import cost_of_the_cure
from harness.results.fit.lengths import length_finding
from harness.results.fit.levels import Levels
from harness.results.fit.next_step import next_step
from harness.results.fit.shapes import accuracy_at, shape_findings, worst_cell_finding

if TYPE_CHECKING:
    from harness.results.fit.figures import Fit, GroupFit


def findings_of(fit: "Fit") -> list[Finding]:
    """Of a fit with one model."""
    found = [*fit.caveats, *(_shown(fit) or [nothing_known()]), *cost_of_the_cure(fit.source)]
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
        yield from length_finding(pooled.effective_length, pooled.accuracy_by_length, pooled.unit, fit)
    for group in fit.by_depth.groups if fit.by_depth else ():
        curve = group.curves[-1]
        shape = shape_findings(group, curve) if curve.is_worth_fitting else ()
        for found in shape:
            if found.kind != "tau_undetermined":  # It advises depths, and these rows have their own.
                yield replace(found, text=f"By depth, on {group.group.condition}. {found.text}")


def _of_a_group(fit: "Fit", group: "GroupFit") -> Iterator[Finding]:
    covered = list(group.covered_curves.values())
    if not covered:
        yield nothing_known()
        return
    # Always the longest length: picking the one with the clearest shape would find shapes in noise.
    curve = covered[-1]
    is_perfect = all(each.accuracy.estimate == 1 for each in covered)
    is_unbroken = curve.length is None or curve.length in group.accuracy_by_length
    if is_perfect and is_unbroken:
        yield no_misses(curve.length, group.unit, sum(each.trials for each in covered))
        if not fit.source.search:
            return
    reach = group.effective["effective_length"]
    if fit.source.search and not fit.health.complete:
        yield search_so_far(reach.low, reach.high)
    elif fit.source.search or fit.threshold or not group.has_one_length:
        yield from length_finding(reach, group.accuracy_by_length, group.unit, fit)
    if fit.source.search:
        return
    yield from shape_findings(group, curve)
    yield from worst_cell_finding(group.covered_cells, group.unit)


def _of_levels(fit: "Fit", levels: Levels) -> Iterator[Finding]:
    sound = [level for level in levels.lengths if (level.length or 0) in levels.accuracy_by_length]
    if not sound:
        yield nothing_known()
    elif all(level.accuracy.estimate == 1 for level in sound):
        yield no_misses(sound[-1].length, levels.unit, sum(level.trials for level in sound))
    else:
        if sound[-1].length and (fit.threshold or len(levels.lengths) > 1):
            yield from length_finding(levels.effective_length, levels.accuracy_by_length, levels.unit, fit)
        yield accuracy_at(sound[-1].length, levels.unit, sound[-1].trials, sound[-1].accuracy)


def _of_the_baselines(fit: "Fit") -> Iterator[Finding]:
    if fit.middle_against_closed_book:
        yield middle_against_closed_book(fit.middle_against_closed_book)
    if review := fit.questions:
        answered = review.questions - len(review.unanswered)
        yield answered_from_evidence(answered, review.questions, review.accuracy, review.accuracy_without_them)


@answer
def nothing_known() -> str:
    return "Too few trials were scored to conclude anything."


@answer
def no_misses(longest: int | None, unit: str, trials: int) -> str:
    place = f" up to {phrases.size(longest, unit)}" if longest else ""
    return f"No misses{place}, in {phrases.count(trials, 'trial')}."
