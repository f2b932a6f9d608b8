"""Several models in one order.

1. Keep the cells that every model had scored, so that none gains by having skipped the hard ones.
2. Order the models by their accuracy there, with tasks weighted alike. Searches are ordered by effective length.
3. Test each pair, to see which cannot be told apart.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

import pandas as pd

from harness.core.errors import InputError
from harness.core.finding import Finding, Stage, answer, note, spoiler
from harness.core.review import Review
from harness.results import phrases
from harness.results.compare.comparison import Comparison, compare_sources
from harness.results.fit.fit import Fit, fit_source
from harness.results.fit.next_step import to_finish, to_read_the_failures
from harness.results.haystacks import haystack_notes
from harness.results.phrases import count, listed, percent
from harness.results.rank.models import RANKED_CELL, OnSharedCells, RankedModel, Ties, models_of
from harness.results.rank.standing import Standing, ranking_table, standing_of_a_search, standing_on_shared_cells
from harness.results.source import origins_of, plain_rows
from harness.results.speed import speed_table
from harness.stats.effective import RULER_THRESHOLD
from harness.stats.intervals import Estimate, Interval

_SAID_BY_THE_RANKING = ("cells_left_out", "read_the_failures")
_LEADS = "It leads every other model beyond noise."


@dataclass(frozen=True, kw_only=True, repr=False)
class Ranking(Review):
    """The review of several models, in their order."""

    standings: list[Standing]  # Best first. A model with no scored trial has none.
    threshold: float
    is_by_length: bool
    models: list[RankedModel]  # In the order of the standings, and then those that have none.
    fits: list[Fit]

    @property
    def has_rivals(self) -> bool:
        """Whether there is more than one model to speak of, measured or not."""
        return len(self.models) > 1 or any(found.kind == "failed" for found in self.observations)


class _Order(NamedTuple):
    standings: list[Standing]
    findings: list[Finding]


def rank_fits(fits: Sequence[Fit], failures: Mapping[str, str] | None = None) -> Ranking:
    """Rank the fits' models. `failures` has the cause for each model of a study that could not be measured."""
    models = models_of(fits)
    thresholds = {part.threshold for fit in fits for part in fit.by_model()}
    threshold = (thresholds.pop() if len(thresholds) == 1 else None) or RULER_THRESHOLD
    measured = [model for model in models if len(model.scored)]
    is_by_length = any(source.reading.picks_its_lengths for model in measured for source in model.sources)
    comparison = _compared(models)
    order = _Order([], [])
    if measured:
        order = _by_length(measured, threshold) if is_by_length else _by_accuracy(measured, threshold, comparison)

    ranks = {standing.name: standing.rank for standing in order.standings}
    models.sort(key=lambda model: ranks.get(model.name, len(models) + 1))
    found = [_failed(name, cause) for name, cause in (failures or {}).items()]
    found += _caveats(models, with_doubts=comparison is None)
    if comparison:
        found += [finding for finding in comparison.findings if finding.kind not in _SAID_BY_THE_RANKING]
    elif measured:
        found += haystack_notes(min((model.cells for model in measured), key=_most_haystacks))
    found += order.findings
    if not failures:
        found += _next_step(models, comparison)
    tasks = sorted({task for model in models for task in model.cells["task"].unique()})
    has_several_tasks = any(model.cells["task"].nunique() > 1 for model in models)
    speeds = {model.name: [speed for fit in model.fits for speed in fit.speeds] for model in models}
    return Ranking(
        observations=found,
        tables=[ranking_table(order.standings, threshold, has_several_tasks), speed_table(speeds)],
        data={
            "ranking": order.standings,
            "ranked_by": "effective_length" if is_by_length else "accuracy",
            "threshold": threshold,
            "speed": speeds,
            "verdict": comparison.verdict if comparison else None,
            "simulated": any(model.is_simulated for model in models),
        },
        title=f"{count(len(models), 'model')} on {listed(tasks)}" if tasks else "No results",
        standings=order.standings,
        threshold=threshold,
        is_by_length=is_by_length,
        models=models,
        fits=list(fits),
        **origins_of({model.name: model.sources for model in models}),
    )


def by_one_rule(ranking: Ranking) -> Ranking:
    """Give the ranking with every model fitted to its threshold, so that a page has one effective length for each."""
    if all(fit.threshold == ranking.threshold for fit in ranking.fits):
        return ranking
    fits = [fit_source(fit.source, ranking.threshold) for fit in ranking.fits]
    refitted = {model.name: model for model in models_of(fits)}
    return replace(ranking, models=[refitted[model.name] for model in ranking.models], fits=fits)


def _most_haystacks(cells: pd.DataFrame) -> float:
    return float(cells["haystacks"].max()) if "haystacks" in cells else math.inf


def _by_accuracy(models: list[RankedModel], threshold: float, comparison: Comparison | None) -> _Order:
    shared = reduce(pd.merge, (model.cells.loc[model.cells["scored"] > 0, RANKED_CELL] for model in models))
    if shared.empty:
        return _Order([], [_nothing_shared()])
    results = []
    for model in models:
        trials = model.scored.merge(shared)
        results.append(OnSharedCells(model, trials, model.evidence(trials)))
    results.sort(key=lambda result: (-round(result.evidence.accuracy, 9), not result.model.is_complete))
    is_sequential = comparison is not None and comparison.sequential and len(results) == 2
    ties = Ties.by_difference(comparison.difference) if comparison and is_sequential else Ties.by_accuracy(results)
    rows = [standing_on_shared_cells(result, threshold) for result in results]
    rows = _with_ranks(rows, [round(result.evidence.accuracy, 9) for result in results], ties)

    found = []
    every_cell = pd.concat([model.cells[RANKED_CELL] for model in models]).drop_duplicates()
    left_out = pd.concat([every_cell, shared]).drop_duplicates(keep=False)
    if len(left_out):
        found.append(_ranked_on_a_part(len(shared), plain_rows(left_out)))
    gated = [model.name for model in models if any(each.reading.stopping_test for each in model.sources)]
    if gated and len(models) > 1 and not is_sequential:
        found.append(_ranked_after_a_gate(gated))
    if not ties.are_all_paired:
        found.append(_not_paired())
    if comparison and _would_contradict(comparison, rows[0], results[0].model):
        return _Order(rows, found)
    if len(rows) > 1:
        found.append(_first_by_accuracy(rows[0].name, results[0].evidence.interval(), rows[0].tied_with))
    return _Order(rows, [*found, *_cheapest(rows)])


def _would_contradict(comparison: Comparison, first: Standing, leader: RankedModel) -> bool:
    """Two runs get one answer, and their comparison states any change that is beyond noise."""
    if comparison.verdict == "regression":
        return bool(first.tied_with) or leader.sources[0].frame is comparison.sources[1].frame
    return comparison.verdict == "inconclusive" and not first.tied_with and not comparison.unmet_premises


def _by_length(models: list[RankedModel], threshold: float) -> _Order:
    tasks = set.intersection(*(set(model.scored["task"]) for model in models))
    if not tasks:
        return _Order([], [_nothing_shared()])
    rows = [standing_of_a_search(model, tasks, threshold) for model in models]
    if any(row.unit != "tokens" for row in rows):
        return _Order([], [_units_differ()])
    rows.sort(key=lambda row: -(row.effective_length.estimate or 0))
    lengths = [row.effective_length for row in rows]
    rows = _with_ranks(rows, [length.estimate or 0 for length in lengths], Ties.by_length(lengths))
    best = rows[0]
    if best.effective_length.estimate is None:
        return _Order(rows, [_none_reaches_the_threshold(threshold)])
    first = _first_by_length(best.name, best.effective_length, best.longest, threshold, best.tied_with)
    return _Order(rows, [first] if len(rows) > 1 else [])


def _with_ranks(rows: list[Standing], merits: list[float], ties: Ties) -> list[Standing]:
    """Models of exactly equal merit share a rank."""
    ranked = []
    for place, row in enumerate(rows):
        others = [better if worse == place else worse for better, worse in ties.pairs if place in (better, worse)]
        tied_with = [rows[other].name for other in sorted(others)]
        ranked.append(replace(row, rank=merits.index(merits[place]) + 1, tied_with=tied_with))
    return ranked


def _cheapest(rows: list[Standing]) -> Iterator[Finding]:
    best = [rows[0], *(row for row in rows if row.name in rows[0].tied_with)]
    if not all(row.complete for row in best):  # The cheapest may be one that cannot do the whole job.
        return
    costs = {row.name: row.cost_per_call for row in best if row.cost_per_call is not None}
    if len(costs) == len(best) and len(set(costs.values())) > 1:
        cheapest = min(costs, key=costs.__getitem__)
        yield _cheapest_of_the_best(cheapest, costs[cheapest])


def _compared(models: list[RankedModel]) -> Comparison | None:
    sources = [source for model in models for source in model.sources]
    if not len(models) == len(sources) == 2 or any(source.reading.picks_its_lengths for source in sources):
        return None
    sources.sort(key=lambda source: source.reading.is_the_new_side)
    for unpaired in (False, True):
        with suppress(InputError):
            return compare_sources(sources[0], sources[1], unpaired=unpaired)
    return None


def _caveats(models: list[RankedModel], with_doubts: bool) -> Iterator[Finding]:
    if names := [model.name for model in models if model.window_is_too_small]:
        yield _window_too_small(names)
    if names := [model.name for model in models if model.scored.empty]:
        yield _not_ranked(names)
    unfinished = (model for model in models if len(model.scored) and not model.is_complete)
    if names := [model.name for model in unfinished if not model.window_is_too_small]:
        yield _incomplete(names)
    doubts = {model.name: own[0] for model in models if (own := _doubts(model))}
    if doubts and with_doubts:
        yield _spoiled(list(doubts), next(iter(doubts.values())).text)
    manifests = [source.manifest for model in models for source in model.sources if source.manifest]
    differences = (cause for ours, theirs in combinations(manifests, 2) for cause in ours.scorer_differences(theirs))
    if difference := next(differences, None):
        yield _scorers_differ(difference)


def _doubts(model: RankedModel) -> list[Finding]:
    """What makes its scores doubtful, as against merely too few."""
    spoilers = [caveat for fit in model.fits for caveat in fit.caveats if caveat.stage is Stage.SPOILER]
    too_few = {kind for source in model.sources for kind in (*source.reading.unfinished_kinds, "unscored")}
    return [caveat for caveat in spoilers if caveat.kind not in too_few]


def _next_step(models: list[RankedModel], comparison: Comparison | None) -> Iterator[Finding]:
    """A budget may be a study's, which no command for one of its runs could raise."""
    fits = [fit for model in models for fit in model.fits]
    if any(caveat.kind == "stopped_at_budget" for fit in fits for caveat in fit.caveats):
        return
    for model in models:
        if not model.window_is_too_small:
            yield from (step for fit in model.fits for step in to_finish(fit))
    if comparison and comparison.verdict == "regression":
        yield from to_read_the_failures(comparison.sources[1])
    for fit in fits:
        yield from to_read_the_failures(fit.source)


@spoiler
def _ranked_after_a_gate(names: list[str]) -> str:
    return f"A gate stopped {listed(names)} on what it saw. The ranking's intervals and ties do not allow for that."


@spoiler
def _failed(name: str, cause: str) -> str:
    return f"{name} failed: {cause}"


@spoiler
def _not_ranked(names: list[str]) -> str:
    return f"Not ranked, since none of their trials was scored: {listed(names)}."


@spoiler
def _window_too_small(names: list[str]) -> str:
    return f"The window of {listed(names)} is too small: the server cut or refused some of the prompts."


@spoiler
def _incomplete(names: list[str]) -> str:
    return f"Not all the trials of {listed(names)} were scored."


@spoiler
def _spoiled(names: list[str], first_cause: str) -> str:
    return f"The measurement of {listed(names)} is in doubt. {first_cause}"


@spoiler
def _ranked_on_a_part(shared: int, left_out: list[dict[str, Any]]) -> str:
    return (
        f"The ranking uses the {count(shared, 'cell')} that every model had scored. "
        f"It leaves out {len(left_out):,} more, of {phrases.cells(left_out)}."
    )


@spoiler
def _units_differ() -> str:
    return "A search is measured in tokens and another run is not, so there is no ranking."


@spoiler
def _nothing_shared() -> str:
    return "No cell was scored for every model, so there is no ranking."


@spoiler
def _scorers_differ(difference: str) -> str:
    return f"The runs were not scored alike: they differ in {difference}."


@note
def _not_paired() -> str:
    return "Some of the models did not get the same prompts, so those are compared unpaired, which needs more trials."


@answer
def _first_by_accuracy(name: str, accuracy: Interval, tied_with: list[str]) -> str:
    if tied_with:
        return f"{_tie(name, tied_with)} The accuracy of {name} is {percent(accuracy)}."
    return f"{name} ranks first, with an accuracy of {percent(accuracy)}. {_LEADS}"


@answer
def _first_by_length(name: str, reach: Estimate, longest: int, threshold: float, tied_with: list[str]) -> str:
    length = phrases.reach(reach, longest, "tokens")
    if tied_with:
        return f"{_tie(name, tied_with)} The effective length of {name} at {phrases.share(threshold)} is {length}."
    return f"{name} ranks first. Its effective length at {phrases.share(threshold)} is {length}. {_LEADS}"


@answer
def _none_reaches_the_threshold(threshold: float) -> str:
    return f"No model is shown to reach an accuracy of {phrases.share(threshold)}, even at the shortest length."


@answer
def _cheapest_of_the_best(name: str, cost_per_call: float) -> str:
    return f"The cheapest of those is {name}, at {phrases.dollars(cost_per_call)} a call."


def _tie(name: str, tied_with: list[str]) -> str:
    return f"No model is shown to be the best: these trials cannot tell {name} from {listed(tied_with)}."
