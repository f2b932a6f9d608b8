"""The models that several sources hold between them, each with a name of its own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from harness.core.record import Outcome
from harness.results.fit.fit import Fit
from harness.results.source import Source, distinct_names
from harness.spec.study import TELL_MODELS_APART
from harness.stats.clustering import Evidence, evidence_of

RANKED_CELL = ["task", "condition", "length", "unit", "depth"]


@dataclass(frozen=True, eq=False)
class RankedModel:
    name: str
    fits: list[Fit]
    """Each is of this model alone, and of other tasks than the rest."""

    @property
    def sources(self) -> list[Source]:
        return [fit.source for fit in self.fits]

    @property
    def is_simulated(self) -> bool:
        return any(source.simulated for source in self.sources)

    @property
    def is_complete(self) -> bool:
        return all(fit.health.complete for fit in self.fits)

    @cached_property
    def cells(self) -> pd.DataFrame:
        return pd.concat([_comparable(source.cells) for source in self.sources], ignore_index=True)

    @cached_property
    def scored(self) -> pd.DataFrame:
        return pd.concat([_comparable(source.scored) for source in self.sources], ignore_index=True)

    @property
    def window_is_too_small(self) -> bool:
        return is_past_the_window(self.cells)

    def source_of(self, task: str) -> Source:
        return next(fit.source for fit in self.fits if task in _tasks(fit))

    def evidence(self, trials: pd.DataFrame) -> Evidence:
        """Of some of its scored trials, with tasks weighted alike."""
        tasks = []
        for task, own in trials.groupby("task"):
            source = self.source_of(str(task))
            conditions = [evidence_of(rows, source.correlation(rows)) for _, rows in own.groupby("condition")]
            # A task's conditions share their items, so together they may tell no more than one of them.
            tasks.append(Evidence.weighted_alike(conditions)._replace(size=min(each.size for each in conditions)))
        return Evidence.weighted_alike(tasks)


def models_of(fits: Sequence[Fit]) -> list[RankedModel]:
    """Runs of one model on different tasks are one entrant. Runs on the same task are rivals."""
    teams: list[list[Fit]] = []
    for part in (part for fit in fits for part in fit.by_model()):
        own_team = next((team for team in teams if all(_complement(part, member) for member in team)), None)
        if own_team is None:
            teams.append([part])
        else:
            own_team.append(part)
    names = distinct_names([_names(team[0].source) for team in teams])
    return [RankedModel(name, team) for name, team in zip(names, teams, strict=True)]


def is_past_the_window(cells: pd.DataFrame) -> bool:
    return bool(cells[[Outcome.TRUNCATED, Outcome.OVERFLOW]].to_numpy().any())


def _complement(first: Fit, second: Fit) -> bool:
    is_one_model = all(first.source.option(name) == second.source.option(name) for name in TELL_MODELS_APART)
    return is_one_model and not set(_tasks(first)) & set(_tasks(second))


def _tasks(fit: Fit) -> Collection[str]:
    return list(fit.source.cells["task"].unique())


def _names(source: Source) -> list[str]:
    plainest = source.option("label") or source.model
    return [plainest, source.subject, f"{source.model} in {source.name}", f"{source.model} in {source.place}"]


def _comparable(frame: pd.DataFrame) -> pd.DataFrame:
    """With places that are equal whichever kind of source they came from."""
    condition = frame["condition"].astype("str").fillna("")
    return frame.assign(condition=condition, length=frame["length"].astype(float), depth=frame["depth"].round(6))
