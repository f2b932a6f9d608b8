"""The models that several sources hold between them, and which of them cannot be told apart."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from harness.core.record import Outcome
from harness.results.fit.fit import Fit
from harness.results.haystacks import by_haystack, share_haystacks
from harness.results.source import Source, distinct_names
from harness.spec.study import TELL_MODELS_APART
from harness.stats.intervals import Estimate, minus, z_for
from harness.stats.means import Evidence, Paired, evidence_of

RANKED_CELL = ["task", "condition", "length", "unit", "depth"]
Pair = tuple[int, int]  # Two places in the ranking, the better first.


@dataclass(frozen=True, eq=False)
class RankedModel:
    """One model of a ranking, with the fits of its runs."""

    name: str
    fits: list[Fit]  # Each is of this model alone, and of other tasks than the rest.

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
        """Give the accuracy of some of its scored trials, with tasks weighted alike."""
        tasks = []
        for task, own in trials.groupby("task"):
            source = self.source_of(str(task))
            conditions = [evidence_of(rows, source.correlation(rows)) for _, rows in own.groupby("condition")]
            # A task's conditions share their items, so together they may tell no more than one of them.
            tasks.append(Evidence.weighted_alike(conditions)._replace(size=min(each.size for each in conditions)))
        return Evidence.weighted_alike(tasks)


def models_of(fits: Sequence[Fit]) -> list[RankedModel]:
    """Group fits into models. Runs of one model on different tasks are one, and runs on the same task are rivals."""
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
    """Say whether the server cut or refused a prompt in any of the cells."""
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


class OnSharedCells(NamedTuple):
    """How one model did on the cells that all had scored."""

    model: RankedModel
    trials: pd.DataFrame
    evidence: Evidence


class Ties(NamedTuple):
    """The pairs of models that cannot be told apart."""

    pairs: list[Pair]
    are_all_paired: bool

    @classmethod
    def by_accuracy(cls, ranked: Sequence[OnSharedCells]) -> "Ties":
        """Test each pair of models. The tests share the 5%, so that equal models are seldom told apart."""
        pairs = list(combinations(range(len(ranked)), 2))
        z = z_for(0.025 / max(1, len(pairs)))
        tasks = _scores_by_prompt(ranked)
        counts_once = {task: ranked[0].model.source_of(task).repeats_items for task in tasks}
        of_haystacks = [task for task, trials in ranked[0].trials.groupby("task") if share_haystacks(trials)]
        tied, are_all_paired = [], True
        for better, worse in pairs:
            differences = {task: (scores[better] - scores[worse]).dropna() for task, scores in tasks.items()}
            if all(map(len, differences.values())):
                by_task = [
                    _by_haystack(values, z) if task in of_haystacks else _paired(values, counts_once[task])
                    for task, values in differences.items()
                ]
                lead = Paired.weighted_alike(by_task).interval(z)
            else:
                are_all_paired = False
                lead = minus(ranked[better].evidence.interval(z), ranked[worse].evidence.interval(z))
            if lead.low <= 0:
                tied.append((better, worse))
        return cls(tied, are_all_paired)

    @classmethod
    def by_difference(cls, difference: Estimate) -> "Ties":
        """Say whether just two models are tied, from the interval that their comparison already has."""
        is_tied = (difference.low or 0) <= 0 <= (difference.high or 0)
        return cls([(0, 1)] if is_tied else [], True)

    @classmethod
    def by_length(cls, ranked: Sequence[Estimate]) -> "Ties":
        """Find the searches whose intervals overlap. They ask different trials, so they cannot be paired."""
        pairs = combinations(range(len(ranked)), 2)
        return cls([(a, b) for a, b in pairs if (ranked[a].low or 0) < (ranked[b].high or math.inf)], True)


def _paired(differences: pd.Series, item_counts_once: bool) -> Paired:
    items = differences.index.get_level_values("item").to_series()
    return Paired.of(differences, items, item_counts_once=item_counts_once)


def _by_haystack(differences: pd.Series, z: float) -> Paired:
    pairs = by_haystack(differences.rename("difference").reset_index())
    table = pairs.pivot_table("difference", ["length", "depth", "pick"], "item")
    pairs_of_the_cell = table.count(axis=1).groupby(["length", "depth"]).transform("sum")
    cells = len(pairs[["length", "depth"]].drop_duplicates())
    return Paired.of_haystacks(table.to_numpy(float), 1 / (cells * pairs_of_the_cell.to_numpy(float)), z)


def _scores_by_prompt(ranked: Sequence[OnSharedCells]) -> dict[str, pd.DataFrame]:
    """For each task, a row a prompt and a column a model. A table has no prompts, so it pairs with none."""
    prompt = [*RANKED_CELL, "item", "prompt_sha256"]
    sides = []
    for place, result in enumerate(ranked):
        trials = result.trials.reindex(columns=[*prompt, "score"])
        has_prompt = trials["prompt_sha256"].notna()
        sides.append(trials.assign(place=place, score=trials["score"].where(has_prompt)))
    scores = pd.concat(sides).groupby([*prompt, "place"], dropna=False)["score"].mean().unstack("place")
    return {str(task): rows for task, rows in scores.groupby("task")}
