"""What a search has shown. Its many lengths have too few trials each to be judged one by one."""

from harness.analysis.source import Source
from harness.stats.intervals import Estimate
from harness.stats.posterior import Posterior, candidate_lengths
from harness.stats.repeated_items import posterior_for
from harness.store.progress import length_ceiling


def searched_length(source: Source, threshold: float | None) -> Estimate:
    """The curves would go on beyond the trials, but nothing is claimed of a length that was not reached."""
    scored = source.scored
    if scored.empty:
        return Estimate()
    return _posterior(source, threshold).effective_length(longest=int(scored["length"].max()))


def is_finished(source: Source) -> bool:
    assert source.search
    if source.manifest and source.manifest.plan.conclusion:
        return source.manifest.plan.conclusion.reached
    return _posterior(source, source.option("threshold")).is_settled(source.search.precision)


def _posterior(source: Source, threshold: float | None) -> Posterior:
    search = source.search
    assert search
    lengths = candidate_lengths(search.shortest, search.longest, search.precision)
    posterior = posterior_for(lengths, threshold, source.repeats_items)
    scored = source.scored
    if source.manifest:
        posterior.observe_items(zip(scored["length"], scored["score"], scored["item"], strict=True))
    else:
        # A table does not say which trials share an item, so each item's trials count as one.
        weights = scored["weight"] / source.option("trials_an_item", 1)
        for length, score, weight in zip(scored["length"], scored["score"], weights, strict=True):
            posterior.observe_counts(length, score * weight, weight)
    posterior.restrict(length_ceiling(source.failures))
    return posterior
