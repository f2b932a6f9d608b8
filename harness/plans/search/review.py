"""What a search has shown. Its many lengths have too few trials each to be judged one by one."""

import numpy as np
import pandas as pd

from harness.core.finding import answer, note, spoiler
from harness.results import phrases
from harness.results.source import Source
from harness.stats.dips import Dip, find_dip
from harness.stats.intervals import Band, Estimate
from harness.stats.posterior import Posterior, candidate_lengths
from harness.stats.repeated_items import posterior_for
from harness.store.progress import length_ceiling


def searched_length(source: Source, threshold: float | None) -> Estimate:
    """The curves would go on beyond the trials, but nothing is claimed of a length that was not reached."""
    trials = trials_of_the_search(source)
    if trials.empty:
        return Estimate()
    return _posterior(source, threshold).effective_length(longest=int(trials["length"].max()))


def is_finished(source: Source) -> bool:
    assert source.search
    if source.manifest and source.manifest.plan.conclusion:
        return source.manifest.plan.conclusion.reached
    return _posterior(source, source.option("threshold")).is_settled(source.search.precision)


def dip_in(source: Source, threshold: float | None) -> Dip | None:
    trials = trials_of_the_search(source)
    return find_dip(zip(trials["length"], trials["score"] * trials["weight"], trials["weight"], strict=True), threshold)


def trials_of_the_search(source: Source) -> pd.DataFrame:
    """The scored ones, less those of an earlier search in the folder that lie at other lengths or depths."""
    assert source.search
    scored = source.scored
    is_own = scored["length"].between(source.search.shortest, source.search.longest)
    if source.manifest:
        depths = np.array(source.option("depths")) / 100
        is_own &= scored["depth"].isna() | scored["depth"].isin(depths)
    return scored[is_own]


def _posterior(source: Source, threshold: float | None) -> Posterior:
    search = source.search
    assert search
    lengths = candidate_lengths(search.shortest, search.longest, search.precision)
    posterior = posterior_for(lengths, threshold, source.repeats_items)
    scored = trials_of_the_search(source)
    ceiling = length_ceiling(entry for entry in source.failures if search.holds(entry.point.length))
    dip = dip_in(source, threshold)
    if dip and dip.fails:
        scored, ceiling = scored[scored["length"] <= dip.low.longest], dip.low.longest + 1
    if source.manifest:
        posterior.observe_items(zip(scored["length"], scored["score"], scored["item"], strict=True))
    else:
        # A table does not say which trials share an item, so each item's trials count as one.
        weights = scored["weight"] / source.option("trials_an_item", 1)
        for length, score, weight in zip(scored["length"], scored["score"], weights, strict=True):
            posterior.observe_counts(length, score * weight, weight)
    posterior.restrict(ceiling)
    return posterior


@answer
def search_so_far(low: float | None, high: float | None) -> str:
    if low and high:
        return f"So far, the effective length is only known to lie between {low:,.0f} and {high:,.0f} tokens (95%)."
    if low:
        return f"So far, the effective length is only known to be above {low:,.0f} tokens (95%)."
    if high:
        return f"So far, the effective length is only known to be under {high:,.0f} tokens (95%)."
    return "So far, nothing is known of the effective length."


@note
def of_an_earlier_search(trials: int) -> str:
    subject = phrases.count(trials, "trial of an earlier search lies", "trials of an earlier search lie")
    return f"{subject} at other lengths or depths than this one's. The effective length does not go by those."


@spoiler
def unfinished_search(trials: int, longest: int | None) -> str:
    if longest is None:
        return "The search is unfinished: none of its trials has been scored."
    return f"The search is unfinished: it has scored {phrases.count(trials, 'trial')}, none above {longest:,} tokens."


@spoiler
def does_not_fall(low: Band, recovered: Band, low_fails: bool) -> str:
    upshot = (
        "The effective length goes by the trials up to the dip." if low_fails else "The interval may be too narrow."
    )
    return (
        "The search expects accuracy to fall with length, and these trials contradict that: "
        f"it is {_in_a_band(low)}, but {_in_a_band(recovered)}. {upshot} A grid of lengths would map the curve."
    )


def _in_a_band(band: Band) -> str:
    lengths = f"{band.shortest:,}" + ("" if band.shortest == band.longest else f" to {band.longest:,}")
    return f"{band.accuracy:.0%} over {phrases.count(round(band.trials), 'trial')} at {lengths} tokens"
