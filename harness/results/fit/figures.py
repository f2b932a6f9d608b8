"""Everything that `ucurve fit` says about a source."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from harness.core.finding import Finding, in_order
from harness.core.review import Displayed
from harness.core.trial import is_covered
from harness.plans.audit.review import AuditReview, review_audit
from harness.plans.search.review import searched_length
from harness.results.fit.attention import Attention, attention_in
from harness.results.fit.baselines import QuestionReview, against_closed_book, review_questions
from harness.results.fit.conclusions import findings_of
from harness.results.fit.health import Health, caveats_of, health
from harness.results.fit.levels import Levels, fit_levels
from harness.results.fit.retrieval import RetrievalStudy, study_retrieval
from harness.results.fit.scorecard import Scorecard, placed_by_depth, scorecard_of
from harness.results.source import Group, Source, by_length, plain_rows
from harness.stats.clustering import mean_accuracy
from harness.stats.curves import Array, chunks_of
from harness.stats.effective import RULER_THRESHOLD, effective_length, worst_depth
from harness.stats.intervals import Estimate, Interval
from harness.stats.models import ModelFit, ModelFits, fit_quality
from harness.stats.shape import Profile, Shape, points, profile

_DEFAULT_CHUNKS = 32


class DepthCounts(NamedTuple):
    """Of the cells that have a score."""

    depths: Array
    hits: Array
    trials: Array


@dataclass(frozen=True)
class Curve:
    """Recall by depth at one length."""

    length: int | None
    trials: int
    planned: int
    accuracy: Interval
    shape: Shape
    recall: dict[str, Estimate]
    gap: Estimate
    models: ModelFits
    points: pd.DataFrame
    tokens: int | None
    """The prompts' mean size, which says more than a length in documents or pairs."""
    counts: DepthCounts

    @property
    def is_covered(self) -> bool:
        return bool(is_covered(self.trials, self.planned))

    @property
    def is_worth_fitting(self) -> bool:
        """All hits, or all misses, have no shape."""
        return self.is_covered and 0 < self.accuracy.estimate < 1


@dataclass(frozen=True)
class GroupFit:
    """One model on one task under one condition."""

    group: Group
    label: str | None
    unit: str
    cells: pd.DataFrame
    curves: list[Curve]
    pooled: Profile | None
    """Of all the covered lengths together, if there are several."""
    effective: dict[str, Estimate]
    """By the names that `fit --json` gives them."""
    accuracy_by_length: dict[int, Interval]
    """Up to the first length that has no verdict."""
    chunk_tokens: int
    correlation: float

    @property
    def covered_curves(self) -> dict[int | None, Curve]:
        """Those of the lengths that have a verdict."""
        return {curve.length: curve for curve in self.curves if curve.is_covered}

    @property
    def covered_cells(self) -> pd.DataFrame:
        return _covered_cells(self.cells, self.curves)

    @cached_property
    def quality(self) -> ModelFit:
        covered = self.covered_cells
        chunks = chunks_of(covered["length"].to_numpy(float), self.unit, self.chunk_tokens)
        depths, hits, scored = _counts(covered)
        return fit_quality(depths, chunks, hits, scored, self.correlation)

    @property
    def longest(self) -> int:
        """Of the lengths that were measured."""
        return max(self.accuracy_by_length, default=0)

    @property
    def has_one_length(self) -> bool:
        return self.cells["length"].nunique() <= 1

    def chunks(self, length: int | None) -> float:
        return _DEFAULT_CHUNKS if length is None else float(chunks_of(length, self.unit, self.chunk_tokens))


@dataclass(frozen=True, repr=False)
class Fit(Displayed):
    source: Source
    groups: list[GroupFit]
    health: Health
    threshold: float | None
    retrieval: RetrievalStudy | None
    middle_against_closed_book: Interval | None
    levels: list[Levels]
    """Of the tasks that have no depth."""
    questions: QuestionReview | None
    caveats: list[Finding]
    parts: list["Fit"]
    """One for each model, if the source has several. What is of one model only is then None above."""
    audit: AuditReview | None = None
    scorecard: Scorecard | None = None
    by_depth: "Fit | None" = None
    """Of a published set's rows that show where their answer lies."""

    def by_model(self) -> list["Fit"]:
        return self.parts or [self]

    @property
    def all_groups(self) -> list[GroupFit | Levels]:
        """With a depth or without."""
        return [*self.groups, *self.levels]

    @cached_property
    def attention(self) -> list[Attention]:
        """Of the runs that recorded it."""
        if self.parts:
            return [each for part in self.parts for each in part.attention]
        recorded = self.source.frame.get("attention", ())
        if not any(isinstance(shares, list | tuple) and shares for shares in recorded):
            return []
        return [each for group, _, trials in self.source.groups() for each in attention_in(self.source, group, trials)]

    @property
    def longest_attention(self) -> dict[Group, Attention]:
        """For each curve by depth, at its longest length that has a verdict."""
        covered = {(fit.group, length) for fit in self.groups for length in fit.covered_curves}
        return {each.group: each for each in self.attention if (each.group, each.length) in covered}

    @cached_property
    def findings(self) -> list[Finding]:
        """What spoils the measurement, then the answer, then notes, and at most one next step."""
        if not self.parts:
            return findings_of(self)
        named = ((part.source.subject, found) for part in self.parts for found in part.findings)
        return in_order(found.of(found.about or model) for model, found in named)

    def to_dict(self) -> dict[str, Any]:
        """What `ucurve fit --json` prints."""
        groups = [
            {**fit.group._asdict(), "label": fit.label}
            | {"quality": asdict(fit.quality["quality"]), "quality_fits": fit.quality.fits}
            | {name: asdict(value) for name, value in fit.effective.items()}
            for fit in self.groups
        ]
        # The document is the same wherever the folder lies, so its commands call that RUN.
        anywhere = replace(self, source=replace(self.source, folder=self.source.folder and Path("RUN")))
        alone = groups[0] if len(groups) == 1 else {}
        return {
            "findings": [found.to_dict() for found in anywhere.findings],
            "curves": [_curve_json(fit, curve) for fit in (self.by_depth or self).groups for curve in fit.curves],
            **{name: alone.get(name) for name in ("quality", "effective_length", "effective_length_worst_depth")},
            "groups": groups,
            "levels": [levels.to_dict() for levels in self.levels],
            **self._of_one_model(),
            "models": [
                {"model": part.source.model, "label": part.source.option("label"), **part._of_one_model()}
                for part in self.by_model()
            ],
            "judge_check": self.source.manifest
            and self.source.manifest.model_dump(include={"judge_check"})["judge_check"],
            "attention": [each.to_dict() for each in self.attention],
            "scorecard": self.scorecard and self.scorecard.to_dict(),
            "audit": self.audit and self.audit.to_dict(),
            "label": self.source.option("label"),
            "threshold": self.threshold,
            "window": self.source.window,
            "simulated": self.source.simulated,
            **asdict(self.health),
        }

    def _of_one_model(self) -> dict[str, Any]:
        return {
            "questions": self.questions and asdict(self.questions),
            "retrieval": self.retrieval and self.retrieval.to_dict(),
            "middle_against_closed_book": self.middle_against_closed_book and asdict(self.middle_against_closed_book),
        }


def fit_source(source: Source, threshold: float | None = None) -> Fit:
    models = source.by_model()
    if len(models) > 1:
        return _joined(source, [fit_source(model, threshold) for model in models], threshold)
    threshold = threshold or source.option("threshold")
    groups = [
        _fit_group(source, group, cells, trials, threshold)
        for group, cells, trials in source.groups()
        if cells["depth"].notna().all()
    ]
    retrieval, lead = study_retrieval(source), against_closed_book(source)
    caveats = caveats_of(source, threshold)
    scorecard = scorecard_of(source, threshold)
    placed = scorecard and placed_by_depth(source, is_pooled=scorecard.pooled is not None)
    levels = fit_levels(source, threshold)
    if scorecard and scorecard.pooled:
        levels, threshold = [scorecard.pooled], threshold or RULER_THRESHOLD
    return Fit(
        source,
        groups,
        health(source, caveats),
        threshold,
        retrieval,
        lead,
        levels,
        review_questions(source),
        caveats,
        parts=[],
        audit=review_audit(source),
        scorecard=scorecard,
        by_depth=fit_source(placed) if placed else None,
    )


def _joined(source: Source, parts: list[Fit], threshold: float | None) -> Fit:
    groups = [group for part in parts for group in part.groups]
    levels = [levels for part in parts for levels in part.levels]
    caveats = list({found.text: found for part in parts for found in part.caveats}.values())
    return Fit(source, groups, health(source, caveats), threshold, None, None, levels, None, caveats, parts)


def fit_curve(length: int | None, cells: pd.DataFrame, trials: pd.DataFrame, correlation: float) -> Curve:
    counts = _counts(cells)
    seen = profile(*counts, correlation)
    models = ModelFits(*counts, correlation)
    scored, planned = int(cells["scored"].sum()), int(cells["planned"].sum())
    mean, drawn = mean_accuracy(trials, correlation), points(*counts, correlation)
    sizes = trials.reindex(columns=["prompt_tokens"])["prompt_tokens"].dropna()
    tokens = round(fmean(sizes)) if len(sizes) else None
    curve = Curve(length, scored, planned, mean, seen.shape, seen.recall, seen.gap, models, drawn, tokens, counts)
    return curve if curve.is_covered else replace(curve, shape="undetermined")


def _fit_group(
    source: Source, group: Group, cells: pd.DataFrame, trials: pd.DataFrame, threshold: float | None
) -> GroupFit:
    cells_at, unit = by_length(cells), str(cells["unit"].iloc[0])
    curves = {
        length: fit_curve(length, cells_at[length], rows, source.correlation(rows))
        for length, rows in by_length(trials).items()
    }

    # Nothing is known beyond a length that was not properly measured.
    unbroken = curves if source.search else takewhile(lambda n: n in curves and curves[n].is_covered, cells_at)
    sound = [length for length in unbroken if length is not None]
    means = {length: curves[length].accuracy for length in sound}
    if source.search:
        means = {length: mean for length, mean in means.items() if source.search.holds(length)}
    base = next(iter(means.values()), None)
    worst = {length: _worst_depth(curves[length].counts) for length in sound}

    def by_rule(level: float | None) -> Estimate:
        return searched_length(source, level) if source.search else effective_length(means, level)

    relative, absolute = by_rule(None), by_rule(threshold or RULER_THRESHOLD)
    effective = {
        "effective_length": relative if threshold is None else absolute,
        "effective_length_relative": relative,
        "effective_length_absolute": absolute,
        "effective_length_worst_depth": Estimate() if source.search else effective_length(worst, threshold, base),
    }
    chunk_tokens = source.option("chunk_tokens", 1000)
    covered = _covered_cells(cells, list(curves.values()))
    correlation = source.correlation(trials)
    pooled = profile(*_counts(covered), correlation) if covered["length"].nunique() > 1 else None
    label = source.option("label")
    return GroupFit(group, label, unit, cells, [*curves.values()], pooled, effective, means, chunk_tokens, correlation)


def _covered_cells(cells: pd.DataFrame, curves: list[Curve]) -> pd.DataFrame:
    lengths = [curve.length for curve in curves if curve.is_covered]
    return cells[(cells["scored"] > 0) & cells["length"].isin(lengths)]


def _counts(cells: pd.DataFrame) -> DepthCounts:
    return DepthCounts(*cells.loc[cells["scored"] > 0, ["depth", "hits", "scored"]].to_numpy(float).T)


def _worst_depth(counts: DepthCounts) -> Interval:
    return worst_depth((counts.hits / counts.trials).tolist(), counts.trials.tolist())


def _curve_json(fit: GroupFit, curve: Curve) -> dict[str, Any]:
    fields = {
        "length": curve.length,
        "tokens": curve.tokens,
        "trials": curve.trials,
        "planned": curve.planned,
        "accuracy": asdict(curve.accuracy),
        "shape": curve.shape,
        "recall": {zone: asdict(recall) for zone, recall in curve.recall.items()},
        "gap": asdict(curve.gap),
    }
    models = {}
    for name, model in curve.models.items():
        details = asdict(model)
        models[name] = details.pop("estimates") | details
    columns = ["depth", "planned", "scored", "hits", "accuracy", "low", "high"]
    cells = by_length(fit.cells)[curve.length][[*columns, "accuracy_if_none_hit", "accuracy_if_all_hit"]]
    return {**fit.group._asdict(), "label": fit.label, "unit": fit.unit, **fields, **models, "cells": plain_rows(cells)}
