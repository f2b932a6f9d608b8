"""The answer that a run's figures give, unless its plan has one of its own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from harness.core.finding import Finding, answer
from harness.core.review import Review
from harness.results import phrases
from harness.results.fit.baselines import answered_from_evidence, finding_on_closed_book
from harness.results.fit.curves import GroupFit, Levels
from harness.results.fit.figures import Figures
from harness.results.fit.lengths import length_finding
from harness.results.fit.next_step import to_audit, to_learn_more
from harness.results.fit.shapes import accuracy_at, shape_findings, worst_cell_finding


def usual_review(fit: Figures) -> Review:
    """Give the review of a run that is read by length and depth."""
    found = answers_in(fit, _of_a_group)
    return Review(observations=[*found, *to_audit(fit), *to_learn_more(fit, found)])


def answers_in(fit: Figures, of_a_group: Callable[[Figures, GroupFit], Iterable[Finding]]) -> list[Finding]:
    """Give all that the figures show. `of_a_group` says what one task's curves do, if it has any with a verdict."""
    if fit.scorecard:
        return [*fit.scorecard.findings, *_beyond_the_card(fit)]
    title = fit.source.title
    shown = []
    for group in fit.groups:
        own = of_a_group(fit, group) if group.covered_curves else [_nothing_known()]
        shown += [found.of(title(group.group)) for found in own]
    shown += [found.of(title(levels.group)) for levels in fit.levels for found in _of_levels(fit, levels)]
    shown += [at.finding.of(title(group)) for group, at in fit.longest_attention.items() if at.shows_the_needle]
    shown += _of_the_baselines(fit)
    if fit.retrieval and fit.health.complete:
        shown += [fit.retrieval.finding, *(each.finding for each in fit.retrieval.compressions[-1:])]
    return shown or [_nothing_known()]


def if_perfect(group: GroupFit) -> Finding | None:
    """Say that there was no miss, if that is so up to the longest length with a verdict."""
    covered = list(group.covered_curves.values())
    longest = covered[-1].length
    is_unbroken = longest is None or longest in group.accuracy_by_length
    if is_unbroken and all(curve.accuracy.estimate == 1 for curve in covered):
        return _no_misses(longest, group.unit, sum(curve.trials for curve in covered))
    return None


def of_the_length(fit: Figures, group: GroupFit | Levels) -> Iterator[Finding]:
    """Say what a group's effective length is."""
    accuracy = group.accuracy_by_length
    return length_finding(fit.source, group.group, group.effective_length, accuracy, group.unit, fit.threshold)


def _beyond_the_card(fit: Figures) -> Iterator[Finding]:
    assert fit.scorecard
    if pooled := fit.scorecard.pooled:
        yield from of_the_length(fit, pooled)
    for group in fit.by_depth.groups if fit.by_depth else ():
        curve = group.curves[-1]
        shape = shape_findings(group, curve) if curve.is_worth_fitting else ()
        for found in shape:
            if found.kind != "tau_undetermined":  # It advises depths, and these rows have their own.
                yield replace(found, text=f"By depth, on {group.group.condition}. {found.text}")


def _of_a_group(fit: Figures, group: GroupFit) -> Iterator[Finding]:
    if perfect := if_perfect(group):
        yield perfect
        return
    if fit.threshold or not group.has_one_length:
        yield from of_the_length(fit, group)
    # Always the longest length: picking the one with the clearest shape would find shapes in noise.
    yield from shape_findings(group, list(group.covered_curves.values())[-1])
    yield from worst_cell_finding(group.covered_cells, group.unit)


def _of_levels(fit: Figures, levels: Levels) -> Iterator[Finding]:
    sound = [level for level in levels.lengths if (level.length or 0) in levels.accuracy_by_length]
    if not sound:
        yield _nothing_known()
    elif all(level.accuracy.estimate == 1 for level in sound):
        yield _no_misses(sound[-1].length, levels.unit, sum(level.trials for level in sound))
    else:
        if sound[-1].length and (fit.threshold or len(levels.lengths) > 1):
            yield from of_the_length(fit, levels)
        yield accuracy_at(sound[-1].length, levels.unit, sound[-1].trials, sound[-1].accuracy)


def _of_the_baselines(fit: Figures) -> Iterator[Finding]:
    if fit.middle_against_closed_book:
        yield finding_on_closed_book(fit.source, fit.middle_against_closed_book)
    if review := fit.questions:
        answered = review.questions - len(review.unanswered)
        yield answered_from_evidence(answered, review.questions, review.accuracy, review.accuracy_without_them)


@answer
def _nothing_known() -> str:
    return "Too few trials were scored to conclude anything."


@answer
def _no_misses(longest: int | None, unit: str, trials: int) -> str:
    place = f" up to {phrases.size(longest, unit)}" if longest else ""
    return f"No misses{place}, in {phrases.count(trials, 'trial')}."
