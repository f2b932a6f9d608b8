"""What accuracy by length shows: the effective length, or why there is none."""

from collections.abc import Iterator

import pandas as pd

from harness.core.finding import Finding, answer
from harness.core.trial import NEEDLE_ONLY
from harness.results import phrases
from harness.results.phrases import percent, size
from harness.results.source import Group, Source, plain_rows, worth_of
from harness.stats.effective import HOPELESS, KEEP, RULER_THRESHOLD, controls_fail
from harness.stats.intervals import Estimate, Interval, wilson, z_for

_FAR_UNDER_THE_MARK = 0.2


def effective_length_of(source: Source, task: str, accuracy: dict[int, Interval], threshold: float | None) -> Estimate:
    """Give a task's effective length. There is none where the model fails with no filler at all."""
    reach = source.reading.effective_length(accuracy, threshold)
    is_void = reach.estimate is not None and failed_controls(source, task, accuracy) is not None
    return Estimate() if is_void else reach


def failed_controls(source: Source, task: str, accuracy: dict[int, Interval]) -> float | None:
    """Give the accuracy with no filler, if that fails."""
    frame = source.frame
    scores = frame.loc[(frame["condition"] == NEEDLE_ONLY) & (frame["task"] == task), "score"].dropna()
    carried = (found.evidence for found in source.carried_caveats if found.kind == "fails_with_no_filler")
    stated = [float(evidence["accuracy"]) for evidence in carried if evidence["task"] == task]
    with_no_filler = float(scores.mean()) if len(scores) else min(stated, default=1)
    at_the_shortest = accuracy[min(accuracy)].estimate if accuracy else 0
    return with_no_filler if controls_fail(with_no_filler, at_the_shortest) else None


def length_finding(
    source: Source, group: Group, reach: Estimate, accuracy: dict[int, Interval], unit: str, threshold: float | None
) -> Iterator[Finding]:
    """Say what the effective length is, or why there is none."""
    if not accuracy:
        return
    shortest, longest = min(accuracy), max(accuracy)
    base = accuracy[shortest]
    is_hopeless = base.estimate < HOPELESS and (not threshold or threshold >= HOPELESS)
    is_surely_under = threshold is not None and base.high < threshold
    with_no_filler = failed_controls(source, group.task, accuracy)
    if reach.estimate is not None:
        weak_spots = list(_weak_depth(source, group, reach.estimate, unit, threshold or KEEP * base.estimate))
        if threshold:
            yield _effective_length(reach, longest, unit, threshold, weak_spots)
            return
        if base.estimate < RULER_THRESHOLD:
            weak_spots.insert(0, f"accuracy is only {base.estimate:.0%} even at {size(shortest, unit)}")
        yield _relative_effective_length(reach, longest, unit, shortest, base, KEEP, weak_spots)
    elif is_hopeless or is_surely_under:
        yield _fails_at_the_shortest(shortest, unit, base, threshold or HOPELESS)
    elif with_no_filler is not None:
        yield _controls_fail(shortest, unit, base, with_no_filler)
    else:
        yield _effective_length_unknown(shortest, unit, base, threshold or HOPELESS)


def _weak_depth(source: Source, group: Group, reach: float, unit: str, mark: float) -> Iterator[str]:
    """The mean over depths may hold while one depth, at one length or at all of them, is far under the mark."""
    trials = source.trials_of(group).dropna(subset=["score", "depth"])
    trials = trials[trials["length"] <= reach]
    weights = trials["weight"] * worth_of(trials, "worth_among_lengths")
    counts = trials[["depth", "length"]].assign(weight=weights, hits=trials["score"] * weights)
    by_depth = counts.groupby("depth", as_index=False)[["hits", "weight"]].sum()
    by_cell = counts.groupby(["depth", "length"], as_index=False).sum()
    places = [place for place in plain_rows(pd.concat([by_depth, by_cell])) if place["weight"]]
    z = z_for(0.025 / max(1, len(places)))
    for place in sorted(places, key=lambda place: place["hits"] / place["weight"]):
        accuracy = wilson(place["hits"] / place["weight"], place["weight"], z)
        if accuracy.high < mark and accuracy.estimate <= mark - _FAR_UNDER_THE_MARK:
            length = f" of {size(int(place['length']), unit)}" if place["length"] else ""
            yield f"recall is only {accuracy.estimate:.0%} at depth {phrases.depth(place['depth'])}{length}"
            return


def _opening(reach: Estimate, longest: int, unit: str, weak_spots: list[str]) -> str:
    though = f", though {', and '.join(weak_spots)}" if weak_spots else ""
    return f"Effective length: {phrases.reach(reach, longest, unit)}{though}."


@answer
def _effective_length(reach: Estimate, longest: int, unit: str, threshold: float, weak_spots: list[str]) -> str:
    return f"{_opening(reach, longest, unit, weak_spots)} Up to there, accuracy stays above {phrases.share(threshold)}."


@answer
def _relative_effective_length(
    reach: Estimate, longest: int, unit: str, shortest: int, base: Interval, kept: float, weak_spots: list[str]
) -> str:
    text = f"{_opening(reach, longest, unit, weak_spots)} Up to there, accuracy stays above {kept * base.estimate:.0%}."
    is_among_the_weak_spots = base.estimate < RULER_THRESHOLD
    return text if is_among_the_weak_spots else f"{text} It starts from {base.estimate:.0%}, at {size(shortest, unit)}."


@answer
def _controls_fail(shortest: int, unit: str, accuracy: Interval, with_no_filler: float) -> str:
    return (
        f"There is no effective length, since the model fails even with no filler: it scores {with_no_filler:.0%} "
        f"there, and {percent(accuracy)} at {size(shortest, unit)}."
    )


@answer
def _fails_at_the_shortest(shortest: int, unit: str, accuracy: Interval, needed: float) -> str:
    return (
        f"Fails even at the shortest length: at {size(shortest, unit)} accuracy is {percent(accuracy)}, "
        f"under {phrases.share(needed)}. There is no effective length."
    )


@answer
def _effective_length_unknown(shortest: int, unit: str, accuracy: Interval, needed: float) -> str:
    return (
        f"No effective length is established: even at {size(shortest, unit)}, accuracy of {percent(accuracy)} "
        f"is not shown to be above {phrases.share(needed)}."
    )
