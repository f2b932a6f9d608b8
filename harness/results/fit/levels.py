"""Accuracy by length, for a task that has no depth."""

from dataclasses import asdict, dataclass
from itertools import takewhile
from typing import Any

import pandas as pd

from harness.core.trial import is_covered
from harness.results.fit.lengths import effective_length_of
from harness.results.fit.retrieval import is_arranged
from harness.results.source import Group, Source, by_length
from harness.stats.clustering import mean_accuracy
from harness.stats.intervals import Estimate, Interval


@dataclass(frozen=True)
class Level:
    length: int | None
    trials: int
    planned: int
    accuracy: Interval

    @property
    def is_covered(self) -> bool:
        return bool(is_covered(self.trials, self.planned))


@dataclass(frozen=True)
class Levels:
    model: str
    task: str
    condition: str | None
    unit: str
    lengths: list[Level]
    effective_length: Estimate
    accuracy_by_length: dict[int, Interval]
    """Up to the first length that has no verdict."""
    planned: dict[int | None, int]
    """The trials due at each length."""

    @property
    def group(self) -> Group:
        return Group(self.model, self.task, self.condition)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in ("accuracy_by_length", "planned")}


def fit_levels(source: Source, threshold: float | None) -> list[Levels]:
    fits = []
    for group, cells, trials in source.groups():
        if cells["depth"].notna().all() or is_arranged(source, group.task):
            continue
        planned = {length: int(rows["planned"].sum()) for length, rows in by_length(cells).items()}
        levels = {length: _level(source, length, rows, planned[length]) for length, rows in by_length(trials).items()}
        covered = {length for length, level in levels.items() if level.is_covered}
        means = {length or 0: levels[length].accuracy for length in takewhile(covered.__contains__, planned)}
        reach = effective_length_of(source, group.task, means, threshold)
        fits.append(Levels(*group, str(cells["unit"].iloc[0]), list(levels.values()), reach, means, planned))
    return fits


def _level(source: Source, length: int | None, trials: pd.DataFrame, planned: int) -> Level:
    return Level(length, int(trials["weight"].sum()), planned, mean_accuracy(trials, source.correlation(trials)))
