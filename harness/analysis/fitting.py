"""Everything that `ucurve fit` says about a source."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import pandas as pd

from harness.analysis.health import Health, health
from harness.analysis.levels import Levels, fit_levels
from harness.analysis.questions import QuestionReview, review_questions
from harness.analysis.retrieval import RetrievalStudy, against_closed_book, study_retrieval
from harness.analysis.source import Group, Source, by_length, plain_rows
from harness.core.trial import MIN_COVERAGE
from harness.stats.clustering import mean_accuracy
from harness.stats.curves import Array, chunks_of
from harness.stats.effective import RULER_THRESHOLD, effective_length, worst_depth
from harness.stats.intervals import Estimate, Interval
from harness.stats.models import ModelFit, ModelFits, fit_quality
from harness.stats.posterior import candidate_lengths
from harness.stats.repeated_items import posterior_for
from harness.stats.shape import Profile, Shape, points, profile
from harness.store.progress import length_ceiling

_DEFAULT_CHUNKS = 32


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

    @property
    def is_covered(self) -> bool:
        return self.trials >= MIN_COVERAGE * self.planned


@dataclass(frozen=True)
class GroupFit:
    """One model on one task under one condition."""

    group: Group
    unit: str
    cells: pd.DataFrame
    curves: list[Curve]
    pooled: Profile | None
    """Of all the covered lengths together, if there are several."""
    effective: dict[str, Estimate]
    """By the names that `fit --json` gives them."""
    chunk_tokens: int
    correlation: float

    @cached_property
    def quality(self) -> ModelFit:
        covered = _covered_cells(self.cells, self.curves)
        chunks = chunks_of(covered["length"].to_numpy(float), self.unit, self.chunk_tokens)
        depths, hits, scored = _counts(covered)
        return fit_quality(depths, chunks, hits, scored, self.correlation)

    @property
    def longest(self) -> int:
        """Of the lengths that were scored."""
        return max((curve.length or 0 for curve in self.curves), default=0)

    @property
    def has_one_length(self) -> bool:
        return self.cells["length"].nunique() <= 1

    def chunks(self, length: int | None) -> float:
        return _DEFAULT_CHUNKS if length is None else float(chunks_of(length, self.unit, self.chunk_tokens))


@dataclass(frozen=True)
class Fit:
    source: Source
    groups: list[GroupFit]
    health: Health
    threshold: float | None
    retrieval: RetrievalStudy | None
    middle_against_closed_book: Interval | None
    levels: list[Levels]
    """Of the tasks that have no depth."""
    questions: QuestionReview | None

    def to_dict(self) -> dict[str, Any]:
        """What `ucurve fit --json` prints."""
        groups = [
            {**fit.group._asdict(), "quality": asdict(fit.quality["quality"]), "quality_fits": fit.quality.fits}
            | {name: asdict(value) for name, value in fit.effective.items()}
            for fit in self.groups
        ]
        alone = groups[0] if len(groups) == 1 else {}
        return {
            "curves": [_curve_json(fit, curve) for fit in self.groups for curve in fit.curves],
            **{name: alone.get(name) for name in ("quality", "effective_length", "effective_length_worst_depth")},
            "groups": groups,
            "levels": list(map(asdict, self.levels)),
            "questions": self.questions and asdict(self.questions),
            "judge_check": self.source.manifest
            and self.source.manifest.model_dump(include={"judge_check"})["judge_check"],
            "label": self.source.option("label"),
            "threshold": self.threshold,
            "window": self.source.window,
            "simulated": self.source.simulated,
            "retrieval": self.retrieval and asdict(self.retrieval),
            "middle_against_closed_book": self.middle_against_closed_book and asdict(self.middle_against_closed_book),
            **asdict(self.health),
        }


def fit_source(source: Source, threshold: float | None = None) -> Fit:
    threshold = threshold or source.option("threshold")
    groups = [
        _fit_group(source, group, cells, trials, threshold)
        for group, cells, trials in source.groups()
        if cells["depth"].notna().all()
    ]
    retrieval, lead = study_retrieval(source), against_closed_book(source)
    return Fit(
        source,
        groups,
        health(source),
        threshold,
        retrieval,
        lead,
        fit_levels(source, threshold),
        review_questions(source),
    )


def fit_curve(length: int | None, cells: pd.DataFrame, trials: pd.DataFrame, correlation: float) -> Curve:
    counts = _counts(cells)
    seen = profile(*counts, correlation)
    models = ModelFits(*counts, correlation)
    scored, planned = int(cells["scored"].sum()), int(cells["planned"].sum())
    mean, drawn = mean_accuracy(trials, correlation), points(*counts, correlation)
    tokens = round(trials["prompt_tokens"].mean()) if "prompt_tokens" in trials else None
    curve = Curve(length, scored, planned, mean, seen.shape, seen.recall, seen.gap, models, drawn, tokens)
    return curve if curve.is_covered else replace(curve, shape="undetermined")


def searched_length(source: Source, threshold: float | None) -> Estimate:
    """For a search, whose many lengths have too few trials each to be judged one by one."""
    search = source.search
    assert search
    lengths = candidate_lengths(search.shortest, search.longest, search.precision)
    posterior = posterior_for(lengths, threshold, source.repeats_items)
    scored = source.trials.dropna(subset="score")
    posterior.observe_items(zip(scored["length"], scored["score"], scored["item"], strict=True))
    posterior.restrict(length_ceiling(source.entries))
    return posterior.effective_length() if len(scored) else Estimate()


def _fit_group(
    source: Source, group: Group, cells: pd.DataFrame, trials: pd.DataFrame, threshold: float | None
) -> GroupFit:
    cells_at, unit = by_length(cells), str(cells["unit"].iloc[0])
    curves = {
        length: fit_curve(length, cells_at[length], rows, source.correlation(rows))
        for length, rows in by_length(trials).items()
    }

    # Nothing is known beyond a length that was not properly measured.
    sound = [n for n in takewhile(lambda n: n in curves and curves[n].is_covered, cells_at) if n is not None]
    means = {length: curves[length].accuracy for length in sound}
    base = means[sound[0]] if sound else None
    worst = {length: worst_depth(cells_at[length].dropna(subset="accuracy")) for length in sound}

    def by_rule(level: float | None) -> Estimate:
        return searched_length(source, level) if source.search else effective_length(means, base, level)

    relative, absolute = by_rule(None), by_rule(threshold or RULER_THRESHOLD)
    effective = {
        "effective_length": relative if threshold is None else absolute,
        "effective_length_relative": relative,
        "effective_length_absolute": absolute,
        "effective_length_worst_depth": Estimate() if source.search else effective_length(worst, base, threshold),
    }
    chunk_tokens = source.option("chunk_tokens", 1000)
    covered = _covered_cells(cells, list(curves.values()))
    correlation = source.correlation(trials)
    pooled = profile(*_counts(covered), correlation) if covered["length"].nunique() > 1 else None
    return GroupFit(group, unit, cells, list(curves.values()), pooled, effective, chunk_tokens, correlation)


def _covered_cells(cells: pd.DataFrame, curves: list[Curve]) -> pd.DataFrame:
    lengths = [curve.length for curve in curves if curve.is_covered]
    return cells[(cells["scored"] > 0) & cells["length"].isin(lengths)]


def _counts(cells: pd.DataFrame) -> tuple[Array, Array, Array]:
    depths, hits, scored = cells.loc[cells["scored"] > 0, ["depth", "hits", "scored"]].to_numpy(float).T
    return depths, hits, scored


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
    return {**fit.group._asdict(), "unit": fit.unit, **fields, **models, "cells": plain_rows(cells)}
