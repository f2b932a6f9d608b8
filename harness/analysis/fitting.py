"""Everything that `ucurve fit` says about a source."""

from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from typing import Any

import pandas as pd

from harness.analysis.health import Health, health
from harness.analysis.retrieval import RetrievalStudy, against_closed_book, study_retrieval
from harness.analysis.source import Group, Source, by_length, plain_rows
from harness.core.trial import MIN_COVERAGE, Outcome
from harness.stats.clustering import item_correlation, mean_accuracy
from harness.stats.curves import Array, chunks_of
from harness.stats.effective import RULER_THRESHOLD, effective_length, worst_depth
from harness.stats.intervals import Estimate, Interval
from harness.stats.models import MODELS, ModelFit, fit_model, fit_quality
from harness.stats.posterior import Posterior, candidate_lengths
from harness.stats.shape import Profile, Shape, points, profile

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
    models: dict[str, ModelFit]
    points: pd.DataFrame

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
    quality: ModelFit
    effective: dict[str, Estimate]
    """By the names that `fit --json` gives them."""
    chunk_tokens: int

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
    return Fit(source, groups, health(source), threshold, study_retrieval(source), against_closed_book(source))


def fit_curve(length: int | None, cells: pd.DataFrame, trials: pd.DataFrame) -> Curve:
    counts, correlation = _counts(cells), item_correlation(trials)
    seen = profile(*counts, correlation)
    models = {name: fit_model(model, *counts, correlation) for name, model in MODELS.items()}
    scored, planned = int(cells["scored"].sum()), int(cells["planned"].sum())
    mean, drawn = mean_accuracy(trials, correlation), points(*counts, correlation)
    curve = Curve(length, scored, planned, mean, seen.shape, seen.recall, seen.gap, models, drawn)
    return curve if curve.is_covered else replace(curve, shape="undetermined")


def searched_length(source: Source, threshold: float | None) -> Estimate:
    """For a search, whose many lengths have too few trials each to be judged one by one."""
    lengths = candidate_lengths(*(source.option(name) for name in ("min_length", "max_length", "precision")))
    posterior, trials = Posterior(lengths, threshold), source.trials
    scored = trials.dropna(subset="score")
    posterior.observe(zip(scored["length"], scored["score"], strict=True))
    unreadable = trials.loc[trials["outcome"].isin([Outcome.OVERFLOW, Outcome.TRUNCATED]), "length"]
    posterior.restrict(min(unreadable, default=lengths[-1] + 1))
    return posterior.effective_length() if len(scored) else Estimate()


def _fit_group(
    source: Source, group: Group, cells: pd.DataFrame, trials: pd.DataFrame, threshold: float | None
) -> GroupFit:
    cells_at, unit = by_length(cells), str(cells["unit"].iloc[0])
    curves = {length: fit_curve(length, cells_at[length], rows) for length, rows in by_length(trials).items()}

    # Nothing is known beyond a length that was not properly measured.
    sound = [n for n in takewhile(lambda n: n in curves and curves[n].is_covered, cells_at) if n is not None]
    means = {length: curves[length].accuracy for length in sound}
    base = means[sound[0]] if sound else None
    worst = {length: worst_depth(cells_at[length].dropna(subset="accuracy")) for length in sound}

    def by_rule(level: float | None) -> Estimate:
        return searched_length(source, level) if source.option("max_length") else effective_length(means, base, level)

    relative, absolute = by_rule(None), by_rule(threshold or RULER_THRESHOLD)
    effective = {
        "effective_length": relative if threshold is None else absolute,
        "effective_length_relative": relative,
        "effective_length_absolute": absolute,
        "effective_length_worst_depth": Estimate()
        if source.option("max_length")
        else effective_length(worst, base, threshold),
    }
    chunk_tokens = source.option("chunk_tokens", 1000)
    covered = cells[(cells["scored"] > 0) & cells["length"].isin([n for n in curves if curves[n].is_covered])]
    depths, hits, scored = _counts(covered)
    chunks = chunks_of(covered["length"].to_numpy(float), unit, chunk_tokens)
    correlation = item_correlation(trials)
    quality = fit_quality(depths, chunks, hits, scored, correlation)
    pooled = profile(depths, hits, scored, correlation) if covered["length"].nunique() > 1 else None
    return GroupFit(group, unit, cells, list(curves.values()), pooled, quality, effective, chunk_tokens)


def _counts(cells: pd.DataFrame) -> tuple[Array, Array, Array]:
    depths, hits, scored = cells.loc[cells["scored"] > 0, ["depth", "hits", "scored"]].to_numpy(float).T
    return depths, hits, scored


def _curve_json(fit: GroupFit, curve: Curve) -> dict[str, Any]:
    fields = asdict(curve)
    del fields["points"]
    models = {name: model.pop("estimates") | model for name, model in fields.pop("models").items()}
    columns = ["depth", "planned", "scored", "hits", "accuracy", "low", "high"]
    cells = by_length(fit.cells)[curve.length][[*columns, "accuracy_if_none_hit", "accuracy_if_all_hit"]]
    return {**fit.group._asdict(), "unit": fit.unit, **fields, **models, "cells": plain_rows(cells)}
