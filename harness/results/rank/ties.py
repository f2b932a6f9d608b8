"""Which of several ranked models cannot be told apart."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from harness.results.rank.models import RANKED_CELL, RankedModel
from harness.stats.clustering import Evidence
from harness.stats.intervals import Estimate, minus, z_for
from harness.stats.paired import Paired

Pair = tuple[int, int]
"""Two places in the ranking, the better first."""


class OnSharedCells(NamedTuple):
    """How one model did on the cells that all had scored."""

    entrant: RankedModel
    trials: pd.DataFrame
    evidence: Evidence


class Ties(NamedTuple):
    pairs: list[Pair]
    are_all_paired: bool


def ties_by_accuracy(ranked: Sequence[OnSharedCells]) -> Ties:
    """Each test gets its share of the 5%, so that equal models are seldom told apart, however many there are."""
    pairs = list(combinations(range(len(ranked)), 2))
    z = z_for(0.025 / max(1, len(pairs)))
    tasks = _scores_by_prompt(ranked)
    counts_once = {task: ranked[0].entrant.source_of(task).repeats_items for task in tasks}
    tied, are_all_paired = [], True
    for better, worse in pairs:
        differences = {task: (scores[better] - scores[worse]).dropna() for task, scores in tasks.items()}
        if all(map(len, differences.values())):
            by_task = [_paired(values, counts_once[task]) for task, values in differences.items()]
            lead = Paired.weighted_alike(by_task).interval(z)
        else:
            are_all_paired = False
            lead = minus(ranked[better].evidence.interval(z), ranked[worse].evidence.interval(z))
        if lead.low <= 0:
            tied.append((better, worse))
    return Ties(tied, are_all_paired)


def ties_by_difference(difference: Estimate) -> Ties:
    """Of just two models, whose comparison already has the interval."""
    is_tied = (difference.low or 0) <= 0 <= (difference.high or 0)
    return Ties([(0, 1)] if is_tied else [], True)


def ties_by_length(ranked: Sequence[Estimate]) -> Ties:
    """Searches ask different trials, so they cannot be paired. They are tied if their intervals overlap."""
    pairs = combinations(range(len(ranked)), 2)
    return Ties([(a, b) for a, b in pairs if (ranked[a].low or 0) < (ranked[b].high or math.inf)], True)


def _paired(differences: pd.Series, item_counts_once: bool) -> Paired:
    items = differences.index.get_level_values("item").to_series()
    return Paired.of(differences, items, item_counts_once=item_counts_once)


def _scores_by_prompt(ranked: Sequence[OnSharedCells]) -> dict[str, pd.DataFrame]:
    """For each task, a row a prompt and a column a model. A table has no prompts, so it pairs with none."""
    prompt = [*RANKED_CELL, "item", "prompt_sha256"]
    sides = []
    for place, showing in enumerate(ranked):
        trials = showing.trials.reindex(columns=[*prompt, "score"])
        has_prompt = trials["prompt_sha256"].notna()
        sides.append(trials.assign(place=place, score=trials["score"].where(has_prompt)))
    scores = pd.concat(sides).groupby([*prompt, "place"], dropna=False)["score"].mean().unstack("place")
    return {str(task): rows for task, rows in scores.groupby("task")}
