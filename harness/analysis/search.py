"""What a search has shown. Its many lengths have too few trials each to be judged one by one."""

import numpy as np
import pandas as pd

from harness.analysis.source import Source
from harness.stats.dips import Dip, find_dip
from harness.stats.intervals import Estimate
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
