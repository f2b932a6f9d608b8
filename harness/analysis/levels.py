"""Accuracy by length, for a task that has no depth."""

from dataclasses import dataclass
from itertools import takewhile

from harness.analysis.source import Group, Source, by_length
from harness.core.trial import MIN_COVERAGE
from harness.stats.clustering import item_correlation, mean_accuracy
from harness.stats.effective import effective_length
from harness.stats.intervals import Estimate, Interval


@dataclass(frozen=True)
class Level:
    length: int | None
    trials: int
    planned: int
    accuracy: Interval


@dataclass(frozen=True)
class Levels:
    model: str
    task: str
    condition: str | None
    unit: str
    lengths: list[Level]
    effective_length: Estimate

    @property
    def group(self) -> Group:
        return Group(self.model, self.task, self.condition)


def fit_levels(source: Source, threshold: float | None) -> list[Levels]:
    fits = []
    for group, cells, trials in source.groups():
        if cells["depth"].notna().all() or source.traits(group.task).usual_arrangement:
            continue
        planned = {length: int(rows["planned"].sum()) for length, rows in by_length(cells).items()}
        levels = {
            length: Level(length, len(rows), planned[length], mean_accuracy(rows, item_correlation(rows)))
            for length, rows in by_length(trials).items()
        }
        covered = {length for length, level in levels.items() if level.trials >= MIN_COVERAGE * level.planned}
        means = {length or 0: levels[length].accuracy for length in takewhile(covered.__contains__, planned)}
        reach = effective_length(means, next(iter(means.values()), None), threshold)
        fits.append(Levels(*group, str(cells["unit"].iloc[0]), list(levels.values()), reach))
    return fits
