"""The numbers that one model's trials give, before anything is said of them."""

from dataclasses import dataclass
from functools import cached_property

from harness.core.finding import Finding
from harness.results.fit.attention import Attention, attention_in
from harness.results.fit.baselines import QuestionReview, against_closed_book, review_questions
from harness.results.fit.curves import GroupFit, Levels, fit_group, fit_levels
from harness.results.fit.health import Health, caveats_of, health
from harness.results.fit.retrieval import RetrievalStudy, study_retrieval
from harness.results.fit.scorecard import Scorecard, placed_by_depth, scorecard_of
from harness.results.source import Group, Source
from harness.results.speed import Speed, speeds_of
from harness.stats.effective import RULER_THRESHOLD
from harness.stats.intervals import Interval


@dataclass(frozen=True, repr=False)
class Figures:
    """All that is worked out from a source. A plan makes its review from these."""

    source: Source
    threshold: float | None
    groups: list[GroupFit]
    levels: list[Levels]  # Of the tasks that have no depth.
    caveats: list[Finding]
    health: Health
    retrieval: RetrievalStudy | None = None
    middle_against_closed_book: Interval | None = None
    questions: QuestionReview | None = None
    scorecard: Scorecard | None = None
    by_depth: "Figures | None" = None  # Of a published set's rows that show where their answer lies.

    @property
    def all_groups(self) -> list[GroupFit | Levels]:
        """Each model, task and condition, with a depth or without."""
        return [*self.groups, *self.levels]

    @cached_property
    def speeds(self) -> list[Speed]:
        """How fast the server was at each length, where that was measured."""
        return speeds_of(self.source)

    @cached_property
    def attention(self) -> list[Attention]:
        """Where the model looked, in the runs that recorded it."""
        recorded = self.source.frame.get("attention", ())
        if not any(isinstance(shares, list | tuple) and shares for shares in recorded):
            return []
        groups = ((part, group, trials) for part in self.source.by_model() for group, _, trials in part.groups())
        return [each for part, group, trials in groups for each in attention_in(part, group, trials)]

    @property
    def longest_attention(self) -> dict[Group, Attention]:
        """The attention for each curve by depth, at its longest length that has a verdict."""
        covered = {(fit.group, length) for fit in self.groups for length in fit.covered_curves}
        return {each.group: each for each in self.attention if (each.group, each.length) in covered}


def figures_of(source: Source, threshold: float | None = None) -> Figures:
    """Work out the figures of a source that has one model."""
    threshold = threshold or source.option("threshold")
    with_depth = ((group, cells, trials) for group, cells, trials in source.groups() if cells["depth"].notna().all())
    groups = [fit_group(source, group, cells, trials, threshold) for group, cells, trials in with_depth]
    caveats = caveats_of(source, threshold)
    scorecard = scorecard_of(source, threshold)
    placed = scorecard and placed_by_depth(source, is_pooled=scorecard.pooled is not None)
    levels = fit_levels(source, threshold)
    if scorecard and scorecard.pooled:
        levels, threshold = [scorecard.pooled], threshold or RULER_THRESHOLD
    of_the_documents = study_retrieval(source), against_closed_book(source), review_questions(source)
    by_depth = figures_of(placed) if placed else None
    trust = health(source, caveats)
    return Figures(source, threshold, groups, levels, caveats, trust, *of_the_documents, scorecard, by_depth)
