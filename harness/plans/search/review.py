"""What a search has shown. Its many lengths have too few trials each to be judged one by one."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from harness.core.finding import Finding, answer, note, spoiler
from harness.core.review import Review
from harness.core.trial import FEWEST_HAYSTACKS
from harness.plans.search import SearchRange
from harness.plans.search.compacting import when_to_compact
from harness.results import phrases
from harness.results.fit.answers import answers_in, if_perfect, of_the_length
from harness.results.fit.curves import GroupFit
from harness.results.fit.figures import Figures
from harness.results.fit.next_step import Longest, to_audit, to_learn_more
from harness.results.haystacks import share_haystacks
from harness.results.source import Reading, Source, worth_of
from harness.stats.falling import Dip, find_dip
from harness.stats.intervals import Band, Estimate, Interval
from harness.stats.posterior import Posterior, candidate_lengths, design_effects, posterior_for
from harness.store import length_ceiling
from harness.tasks.shared.sampling import WIDEST_CELL

_FEWEST_FOR_A_LOWER_BOUND = 10


class SearchReading(Reading):
    """The reading of a search's trials, through the falling curves that could have given them."""

    picks_its_lengths = True
    why_unpaired = "A search picks its own lengths"
    counted_kinds = (*Reading.counted_kinds, "unfinished_search", "does_not_fall")
    unfinished_kinds = (*Reading.unfinished_kinds, "unfinished_search")

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.range = source.plan_state(SearchRange)

    def rows_of_trials(self) -> pd.DataFrame:
        """A prompt that was refused for leaving the reply no room has only shown where the search must end."""
        rows = super().rows_of_trials()
        if self.range.ends_at != "window":
            return rows
        return rows[rows["score"].notna() | (rows["length"] <= self.range.longest)]

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The scored trials, less those of an earlier search in the folder that lie at other lengths or depths."""
        scored = self.source.scored
        is_own = scored["length"].between(self.range.shortest, self.range.longest)
        if self.source.manifest:
            depths = np.array(self.source.option("depths")) / 100
            is_own &= scored["depth"].isna() | scored["depth"].isin(depths)
        return scored[is_own]

    @cached_property
    def is_finished(self) -> bool:
        manifest = self.source.manifest
        if manifest and manifest.plan.conclusion:
            return manifest.plan.conclusion.reached
        return self._posterior(self.source.option("threshold")).is_settled(self.range.precision)

    def dip(self, threshold: float | None) -> Dip | None:
        """Find where accuracy is low and then recovers, which no falling curve allows."""
        trials = self.trials
        weights = trials["weight"] / self._design_effects(trials) if "worth" in trials else trials["weight"]
        return find_dip(zip(trials["length"], trials["score"] * weights, weights, strict=True), threshold)

    def _design_effects(self, trials: pd.DataFrame) -> pd.Series:
        """For each row, how many times less it tells for sharing its item. A table states that."""
        if not share_haystacks(self.trials):
            return worth_of(trials, "trials_an_item")
        scored = self.trials
        effects = design_effects(zip(scored["length"], scored["score"], scored["item"], strict=True))
        return trials["length"].map(effects)

    def caveats(self, threshold: float | None) -> Iterator[Finding]:
        scored = self.source.scored
        if not self.is_finished:
            longest = int(scored["length"].max()) if len(scored) else None
            yield _unfinished_search(int(scored["weight"].sum()), longest)
        if dip := self.dip(threshold):
            yield _does_not_fall(dip.low, dip.recovered, dip.fails)
        if self.range.ends_at:
            yield _ends_early(self.range.longest, self.range.ends_at)
        if others := len(scored) - len(self.trials):
            yield _of_an_earlier_search(others)

    def lengths_to_go_by(self, is_covered_at: dict[int, bool]) -> list[int]:
        return list(filter(self.range.holds, is_covered_at))

    def effective_length(self, accuracy: dict[int, Interval], threshold: float | None) -> Estimate:
        """Give the effective length. The curves go on beyond the trials, but nothing is claimed there."""
        if self.trials.empty:
            return Estimate()
        reach = self._posterior(threshold).effective_length(longest=int(self.trials["length"].max()))
        # The shortest length always keeps up with itself, and a handful of trials leaves only what was assumed.
        is_vacuous = threshold is None and (reach.low or 0) <= self.range.shortest
        if not self.is_finished and (is_vacuous or self._has_too_little_for_a_lower_bound):
            return Estimate(reach.estimate, None, reach.high) if reach.high else Estimate()
        return reach

    @property
    def _has_too_little_for_a_lower_bound(self) -> bool:
        trials = self.trials
        has_few_haystacks = "haystacks" in trials and trials["haystacks"].max() < FEWEST_HAYSTACKS
        return bool(has_few_haystacks or trials["weight"].sum() < _FEWEST_FOR_A_LOWER_BOUND)

    @property
    def _has_several_picks(self) -> bool:
        """At the longest length, since a search that found no cache had them only on its way there."""
        longest = self.trials[self.trials["length"] == self.trials["length"].max()]
        return "trials_a_haystack" in longest and bool(longest["trials_a_haystack"].max() > 1)

    def columns(self) -> dict[str, Any]:
        source = self.source
        trials_an_item = source.option("trials_an_item", 1)
        if "worth" in self.trials:
            by_length = self._design_effects(self.trials).groupby(self.trials["length"]).first()
            trials_an_item = source.cells["length"].map(by_length)
        if source.repeats_items and len(source.scored):
            trials_an_item = len(source.scored) / source.scored["item"].nunique()
        of_the_range = self.range.model_dump(exclude={"ends_at"})
        return {f"search_{name}": value for name, value in of_the_range.items()} | {"trials_an_item": trials_an_item}

    def _posterior(self, threshold: float | None) -> Posterior:
        source, scored = self.source, self.trials
        lengths = candidate_lengths(self.range.shortest, self.range.longest, self.range.precision)
        posterior = posterior_for(lengths, threshold, source.repeats_items, share_haystacks(scored))
        ceiling = length_ceiling(entry for entry in source.failures if self.range.holds(entry.point.length))
        dip = self.dip(threshold)
        if dip and dip.fails:
            scored, ceiling = scored[scored["length"] <= dip.low.longest], dip.low.longest + 1
        if source.manifest or share_haystacks(scored):
            posterior.observe_items(zip(scored["length"], scored["score"], scored["item"], strict=True))
        else:
            # A table does not say which trials share an item, so each item's trials count as one.
            weights = scored["weight"] / self._design_effects(scored)
            for length, score, weight in zip(scored["length"], scored["score"], weights, strict=True):
                posterior.observe_counts(length, score * weight, weight)
        posterior.restrict(ceiling)
        if self._has_several_picks:
            posterior.allow_for_depths_off_by(WIDEST_CELL)
        return posterior


def review_search(fit: Figures) -> Review:
    """Give the effective length that a search has found, or as much as is known of it."""
    found = answers_in(fit, _of_a_group)
    searched = fit.source.plan_state(SearchRange)
    longest = None if searched.ends_at else searched.longest
    data = {"effective_length": fit.groups[0].effective_length} if fit.groups else {}
    mending = list(to_audit(fit))
    compacting = [] if mending else [advice for group in fit.groups for advice in when_to_compact(fit, group, found)]
    return Review(
        observations=[*found, *mending, *compacting, *to_learn_more(fit, found, Longest("--max-length", longest))],
        data=data,
    )


def _of_a_group(fit: Figures, group: GroupFit) -> Iterator[Finding]:
    if perfect := if_perfect(group):
        yield perfect
    if fit.health.complete:
        yield from of_the_length(fit, group)
    else:
        yield _search_so_far(group.effective_length.low, group.effective_length.high)


@answer
def _search_so_far(low: float | None, high: float | None) -> str:
    if low and high:
        return f"So far, the effective length is only known to lie between {low:,.0f} and {high:,.0f} tokens (95%)."
    if low:
        return f"So far, the effective length is only known to be above {low:,.0f} tokens (95%)."
    if high:
        return f"So far, the effective length is only known to be under {high:,.0f} tokens (95%)."
    return "So far, nothing is known of the effective length."


@note
def _ends_early(longest: int, ends_at: str) -> str:
    why = "the server's window must hold the reply too" if ends_at == "window" else "the material ends there"
    return f"The search goes no further than {longest:,} tokens, since {why}."


@note
def _of_an_earlier_search(trials: int) -> str:
    subject = phrases.count(trials, "trial of an earlier search lies", "trials of an earlier search lie")
    return f"{subject} at other lengths or depths than this one's. The effective length does not go by those."


@spoiler
def _unfinished_search(trials: int, longest: int | None) -> str:
    if longest is None:
        return "The search is unfinished: none of its trials has been scored."
    return f"The search is unfinished: it has scored {phrases.count(trials, 'trial')}, none above {longest:,} tokens."


@spoiler
def _does_not_fall(low: Band, recovered: Band, low_fails: bool) -> str:
    up_to_the_dip = "The effective length goes by the trials up to the dip."
    upshot = up_to_the_dip if low_fails else "The interval may be too narrow."
    return (
        "The search expects accuracy to fall with length, and these trials contradict that: "
        f"it is {_in_a_band(low)}, but {_in_a_band(recovered)}. {upshot} A grid of lengths would map the curve."
    )


def _in_a_band(band: Band) -> str:
    lengths = f"{band.shortest:,}" + ("" if band.shortest == band.longest else f" to {band.longest:,}")
    return f"{band.accuracy:.0%} over {phrases.count(round(band.trials), 'trial')} at {lengths} tokens"
