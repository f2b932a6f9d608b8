"""The curves of one model on one task: recall by depth at each length, or by length alone if it has no depth."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import takewhile
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd
from pydantic_core import to_jsonable_python

from harness.core.trial import is_covered
from harness.results.fit.lengths import effective_length_of, failed_controls
from harness.results.fit.retrieval import is_arranged
from harness.results.source import Group, Source, by_length, plain_rows, worth_of
from harness.stats.curves import Array, chunks_of
from harness.stats.effective import RULER_THRESHOLD, effective_length, worst_depth
from harness.stats.intervals import Estimate, Interval
from harness.stats.means import mean_accuracy
from harness.stats.models import ModelFit, ModelFits, fit_quality
from harness.stats.shape import Profile, Shape, points, profile
from harness.stats.shared_tau import SharedTau, fit_shared_tau

_DEFAULT_CHUNKS = 32
_FEWEST_DEPTHS_FOR_TAU = 4
_AMONG_LENGTHS = "worth_among_lengths"


class DepthCounts(NamedTuple):
    """The hits and trials of the cells that have a score. Those that share a haystack count for what they are worth."""

    depths: Array
    hits: Array
    trials: Array


@dataclass(frozen=True)
class Level:
    """The accuracy at one length."""

    length: int | None
    trials: int
    planned: int
    accuracy: Interval

    @property
    def is_covered(self) -> bool:
        return bool(is_covered(self.trials, self.planned))


@dataclass(frozen=True)
class Curve(Level):
    """Recall by depth at one length."""

    shape: Shape
    recall: dict[str, Estimate]
    gap: Estimate
    models: ModelFits
    points: pd.DataFrame
    tokens: int | None  # The prompts' mean size, which says more than a length in documents or pairs.
    counts: DepthCounts

    @property
    def is_worth_fitting(self) -> bool:
        """Whether it has a verdict and a shape. All hits, or all misses, have none."""
        return self.is_covered and 0 < self.accuracy.estimate < 1


@dataclass(frozen=True)
class GroupFit:
    """The curves and effective lengths of one model on one task under one condition."""

    group: Group
    label: str | None
    unit: str
    cells: pd.DataFrame
    curves: list[Curve]
    pooled: Profile | None  # Of all the covered lengths together, if there are several.
    effective: dict[str, Estimate]  # By the names that `fit --json` gives them.
    accuracy_by_length: dict[int, Interval]  # Up to the first length that has no verdict.
    chunk_tokens: int
    correlation: float
    is_of_a_search: bool = False  # Whether its lengths were picked on what the trials showed.

    @property
    def effective_length(self) -> Estimate:
        return self.effective["effective_length"]

    @property
    def covered_curves(self) -> dict[int | None, Curve]:
        """The curves of the lengths that have a verdict."""
        return {curve.length: curve for curve in self.curves if curve.is_covered}

    @property
    def covered_cells(self) -> pd.DataFrame:
        return _covered_cells(self.cells, self.curves)

    @cached_property
    def quality(self) -> ModelFit:
        covered = self.covered_cells
        chunks = chunks_of(covered["length"].to_numpy(float), self.unit, self.chunk_tokens)
        counts = _as_they_lay(covered, _AMONG_LENGTHS)
        return fit_quality(counts.depths, chunks, counts.hits, counts.trials, _of_cells(covered, self.correlation))

    @cached_property
    def shared_tau(self) -> SharedTau | None:
        """One τ for the lengths that have a curve. None unless the longest and another have enough depths for one."""
        if self.is_of_a_search or not self.fitted_lengths or self.fitted_lengths[-1] != [*self.covered_curves][-1]:
            return None
        cells = self.cells[self.cells["length"].isin(self.fitted_lengths)]
        lengths = [_as_they_lay(own, _AMONG_LENGTHS) for own in by_length(cells).values()]
        return fit_shared_tau(lengths, _of_cells(cells, self.correlation)) if len(lengths) > 1 else None

    @property
    def fitted_lengths(self) -> list[int | None]:
        worth_it = (curve for curve in self.curves if curve.is_worth_fitting)
        return [curve.length for curve in worth_it if len(curve.counts.depths) >= _FEWEST_DEPTHS_FOR_TAU]

    @property
    def longest(self) -> int:
        """The longest length that was measured."""
        return max(self.accuracy_by_length, default=0)

    @property
    def has_one_length(self) -> bool:
        return self.cells["length"].nunique() <= 1

    def chunks(self, length: int | None) -> float:
        return _DEFAULT_CHUNKS if length is None else float(chunks_of(length, self.unit, self.chunk_tokens))


def _fit_curve(length: int | None, cells: pd.DataFrame, trials: pd.DataFrame, correlation: float) -> Curve:
    counts, placed, of_cells = _counts(cells), _as_they_lay(cells), _of_cells(cells, correlation)
    seen = profile(*counts, of_cells)
    models = ModelFits(*placed, of_cells)
    scored, planned = int(cells["scored"].sum()), int(cells["planned"].sum())
    mean, drawn = mean_accuracy(trials, correlation), points(*placed, of_cells)
    sizes = trials.reindex(columns=["prompt_tokens"])["prompt_tokens"].dropna()
    tokens = round(fmean(sizes)) if len(sizes) else None
    curve = Curve(length, scored, planned, mean, seen.shape, seen.recall, seen.gap, models, drawn, tokens, counts)
    return curve if curve.is_covered else replace(curve, shape="undetermined")


def fit_group(
    source: Source, group: Group, cells: pd.DataFrame, trials: pd.DataFrame, threshold: float | None
) -> GroupFit:
    """Fit a group's curve at each length, and find its effective length by each rule."""
    cells_at, unit = by_length(cells), str(cells["unit"].iloc[0])
    curves = {
        length: _fit_curve(length, cells_at[length], rows, source.correlation(rows))
        for length, rows in by_length(trials).items()
    }

    reading = source.reading
    is_covered_at = {length: length in curves and curves[length].is_covered for length in cells_at if length}
    means = {length: curves[length].accuracy for length in reading.lengths_to_go_by(is_covered_at) if length in curves}
    relative = effective_length_of(source, group.task, means, None)
    absolute = effective_length_of(source, group.task, means, threshold or RULER_THRESHOLD)
    at_the_worst_depth = Estimate()
    if not reading.picks_its_lengths and failed_controls(source, group.task, means) is None:
        worst = {length: _worst_depth(curves[length].counts) for length in means}
        at_the_worst_depth = effective_length(worst, threshold, next(iter(means.values()), None))
    effective = {
        "effective_length": relative if threshold is None else absolute,
        "effective_length_relative": relative,
        "effective_length_absolute": absolute,
        "effective_length_worst_depth": at_the_worst_depth,
    }
    chunk_tokens = source.option("chunk_tokens", 1000)
    covered = _covered_cells(cells, list(curves.values()))
    correlation = source.correlation(trials)
    pooled = None
    if covered["length"].nunique() > 1:
        pooled = profile(*_counts(covered, _AMONG_LENGTHS), _of_cells(covered, correlation))
    label = source.option("label")
    fitted = [*curves.values()], pooled, effective, means
    return GroupFit(group, label, unit, cells, *fitted, chunk_tokens, correlation, reading.picks_its_lengths)


def _covered_cells(cells: pd.DataFrame, curves: list[Curve]) -> pd.DataFrame:
    lengths = [curve.length for curve in curves if curve.is_covered]
    return cells[(cells["scored"] > 0) & cells["length"].isin(lengths)]


def _counts(cells: pd.DataFrame, worth: str = "worth") -> DepthCounts:
    scored = cells[cells["scored"] > 0]
    depths, hits, trials = scored[["depth", "hits", "scored"]].to_numpy(float).T
    worths = worth_of(scored, worth).to_numpy(float)
    return DepthCounts(depths, hits * worths, trials * worths)


def _as_they_lay(cells: pd.DataFrame, worth: str = "worth") -> DepthCounts:
    """The counts for a fit. Facts lie only near the depth that was wanted, and near an end that matters."""
    placed = cells.assign(depth=cells["fact_depth"].fillna(cells["depth"])) if "fact_depth" in cells else cells
    return _counts(placed, worth)


def _of_cells(cells: pd.DataFrame, correlation: float) -> float:
    """The correlation of two cells' means. It is that of two trials, unless a haystack has several in each."""
    beside = float(worth_of(cells[cells["scored"] > 0], "trials_a_haystack").mean()) if correlation else 1
    return correlation * beside / (1 + correlation * (beside - 1))


def _worst_depth(counts: DepthCounts) -> Interval:
    return worst_depth((counts.hits / counts.trials).tolist(), counts.trials.tolist())


def curve_to_dict(fit: GroupFit, curve: Curve) -> dict[str, Any]:
    """Give a curve as `fit --json` has it."""
    names = ("length", "tokens", "trials", "planned", "accuracy", "shape", "recall", "gap")
    fields = to_jsonable_python({name: getattr(curve, name) for name in names})
    models = {}
    for name, model in curve.models.items():
        details = asdict(model)
        models[name] = details.pop("estimates") | details
    columns = ["depth", "planned", "scored", "hits", "accuracy", "low", "high"]
    cells = by_length(fit.cells)[curve.length][[*columns, "accuracy_if_none_hit", "accuracy_if_all_hit"]]
    return {**fit.group._asdict(), "label": fit.label, "unit": fit.unit, **fields, **models, "cells": plain_rows(cells)}


@dataclass(frozen=True)
class Levels:
    """Accuracy by length, for one model on a task that has no depth."""

    model: str
    task: str
    condition: str | None
    unit: str
    lengths: list[Level]
    effective_length: Estimate
    accuracy_by_length: dict[int, Interval]  # Up to the first length that has no verdict.
    planned: dict[int | None, int]  # The trials due at each length.

    @property
    def group(self) -> Group:
        return Group(self.model, self.task, self.condition)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in ("accuracy_by_length", "planned")}


def fit_levels(source: Source, threshold: float | None) -> list[Levels]:
    """Give the accuracy by length of each task that has no depth."""
    fits = []
    for group, cells, trials in source.groups():
        if cells["depth"].notna().all() or is_arranged(source, group.task):
            continue
        planned = {length: int(rows["planned"].sum()) for length, rows in by_length(cells).items()}
        levels = {}
        for length, rows in by_length(trials).items():
            accuracy = mean_accuracy(rows, source.correlation(rows))
            levels[length] = Level(length, int(rows["weight"].sum()), planned[length], accuracy)
        covered = {length for length, level in levels.items() if level.is_covered}
        means = {length or 0: levels[length].accuracy for length in takewhile(covered.__contains__, planned)}
        reach = effective_length_of(source, group.task, means, threshold)
        fits.append(Levels(*group, str(cells["unit"].iloc[0]), list(levels.values()), reach, means, planned))
    return fits
