"""One model's row in a ranking, and the table of those rows."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, NamedTuple

import pandas as pd

from harness.core.review import Table, in_two_lines
from harness.core.trial import is_covered
from harness.results import phrases
from harness.results.fit.lengths import effective_length_of
from harness.results.phrases import evenly_spread
from harness.results.rank.models import RANKED_CELL, OnSharedCells, RankedModel, is_past_the_window
from harness.results.source import by_length
from harness.results.speed import Speed
from harness.stats.effective import shortest_of
from harness.stats.intervals import Estimate

_MOST_LENGTHS = 5


@dataclass(frozen=True)
class AtLength:
    """A model's accuracy at one length, or why it has none there."""

    length: int | None
    unit: str
    accuracy: Estimate
    state: Literal["scored", "too long", "no verdict"]


class _Reach(NamedTuple):
    effective_length: Estimate = Estimate()
    longest: int = 0  # Of the lengths that were measured on every task.
    unit: str = "tokens"


@dataclass(frozen=True)
class Standing:
    """One model's row in a ranking."""

    name: str
    model: str
    label: str | None
    simulated: bool
    complete: bool
    window_too_small: bool
    effective_length: Estimate
    longest: int
    unit: str
    cost_per_call: float | None
    latency_p50: float | None
    latency_p95: float | None
    accuracy: Estimate = field(default_factory=Estimate)
    by_length: list[AtLength] = field(default_factory=list)
    speed: Speed | None = None  # At the longest length that every model had scored.
    worst_depth: float | None = None
    worst_depth_accuracy: Estimate = field(default_factory=Estimate)
    rank: int = 0
    tied_with: list[str] = field(default_factory=list)


def standing_of_a_search(model: RankedModel, tasks: Collection[str], threshold: float) -> Standing:
    """Give the row of a model that is ranked by its effective length."""
    return _standing(model, model.scored, _reach(model, tasks, threshold))


def standing_on_shared_cells(result: OnSharedCells, threshold: float) -> Standing:
    """Give the row of a model that is ranked by its accuracy on the cells that all had scored."""
    model, trials, evidence = result
    tasks = list(trials["task"].unique())
    standing = _standing(model, trials, _reach(model, tasks, threshold))
    standing = replace(standing, accuracy=evidence.interval(), by_length=_by_length(model, tasks))
    standing = replace(standing, speed=_speed_at(model, trials["length"].max()))
    placed = trials.dropna(subset="depth")
    if placed["depth"].nunique() < 2 or placed["score"].nunique() < 2:
        return standing
    cells = model.cells.merge(placed[RANKED_CELL].drop_duplicates())
    by_depth = cells.groupby(["depth", "task"])["accuracy"].mean().groupby("depth").mean()
    depth = float(by_depth.index[int(by_depth.argmin())])
    accuracy = model.evidence(placed[placed["depth"] == depth]).interval()
    return replace(standing, worst_depth=depth, worst_depth_accuracy=accuracy)


def _speed_at(model: RankedModel, length: float) -> Speed | None:
    return next((speed for fit in model.fits for speed in fit.speeds if speed.length == length), None)


def _standing(model: RankedModel, trials: pd.DataFrame, reach: _Reach) -> Standing:
    source = model.sources[0]
    calls = trials.reindex(columns=["cost", "latency"]).astype(float)
    costs, latencies = calls["cost"].dropna(), calls["latency"].dropna()
    return Standing(
        model.name,
        source.model,
        source.option("label"),
        model.is_simulated,
        model.is_complete,
        model.window_is_too_small,
        *reach,
        cost_per_call=float(costs.mean()) if len(costs) else None,
        latency_p50=float(latencies.median()) if len(latencies) else None,
        latency_p95=float(latencies.quantile(0.95)) if len(latencies) else None,
    )


def _reach(model: RankedModel, tasks: Collection[str], threshold: float) -> _Reach:
    """The shortest of the tasks' effective lengths. Lengths in other units count only if none is in tokens."""
    reaches = []
    for fit in model.fits:
        for group in (group for group in fit.all_groups if group.group.task in tasks):
            accuracy = {length: mean for length, mean in group.accuracy_by_length.items() if length}
            length = effective_length_of(fit.source, group.group.task, accuracy, threshold)
            reaches.append(_Reach(length, max(accuracy, default=0), group.unit))
    if not reaches:
        return _Reach()
    units = [reach.unit for reach in reaches]
    unit = "tokens" if "tokens" in units else units[0]
    alike = [reach for reach in reaches if reach.unit == unit]
    lengths = [reach.effective_length for reach in alike]
    return _Reach(shortest_of(lengths), min(reach.longest for reach in alike), unit)


def _by_length(model: RankedModel, tasks: Collection[str]) -> list[AtLength]:
    """On all of its own cells, so that what it did beyond a rival's window is shown too."""
    rows = []
    for unit, of_the_unit in model.cells[model.cells["task"].isin(tasks)].groupby("unit"):
        for length, cells in by_length(of_the_unit).items():
            counts = cells.groupby("task")[["scored", "planned"]].sum()
            if (is_covered(counts["scored"], counts["planned"])).all():
                accuracy = model.evidence(model.scored.merge(cells[RANKED_CELL])).interval()
                rows.append(AtLength(length, str(unit), accuracy, "scored"))
            else:
                is_too_long = is_past_the_window(cells)
                rows.append(AtLength(length, str(unit), Estimate(), "too long" if is_too_long else "no verdict"))
    return rows


def ranking_table(standings: list[Standing], threshold: float, has_several_tasks: bool) -> Table:
    """Tabulate the standings, without the columns that no model fills."""
    lengths = _lengths_to_show(standings)
    ranks = {row.name: row.rank for row in standings}
    rows = [
        [
            str(row.rank),
            _marked_name(row),
            _accuracy(row.accuracy),
            _spans(sorted({ranks[name] for name in row.tied_with})),
            *(_at_length(row, place) for place in lengths),
            _reach_in_brief(row),
            _worst_depth(row),
            "" if row.cost_per_call is None else phrases.dollars(row.cost_per_call),
            *_rates(row.speed),
            _latency(row),
        ]
        for row in standings
    ]
    at_lengths = [f"at {_in_units(length, unit)}" for unit, length in lengths]
    header = ["rank", "model", "accuracy", "tied\nwith", *at_lengths]
    header += ["effective\nlength", "worst\ndepth", "cost\na call"]
    header += ["prefill\ntokens/s", "decode\ntokens/s", "latency\nmedian (p95)"]
    title = f"Ranking. Up to its effective length, a model's accuracy stays above {phrases.share(threshold)}"
    title += " on every task" if has_several_tasks else ""
    return Table(title, header, rows, naming_columns=2).without_blank_columns()


def _lengths_to_show(standings: list[Standing]) -> list[tuple[str, int]]:
    places = sorted({(at.unit, at.length) for row in standings for at in row.by_length if at.length})
    if len(places) < 2:
        return []
    return evenly_spread(places, _MOST_LENGTHS)


def _marked_name(row: Standing) -> str:
    if row.window_too_small:
        return f"{row.name}\n(window too small)"
    return row.name if row.complete else f"{row.name}\n(incomplete)"


def _accuracy(value: Estimate) -> str:
    return "" if value.estimate is None else in_two_lines(phrases.percent(value))


def _spans(ranks: list[int]) -> str:
    """2, 3, 4 and 7 become "2–4, 7"."""
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])]
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs)


def _at_length(row: Standing, place: tuple[str, int]) -> str:
    at = next((at for at in row.by_length if (at.unit, at.length) == place), None)
    if at is None:
        return "not asked"
    return _accuracy(at.accuracy) if at.state == "scored" else at.state


def _in_units(length: float, unit: str) -> str:
    return phrases.short(length) + ("" if unit == "tokens" else f" {unit}")


def _reach_in_brief(row: Standing) -> str:
    reach = row.effective_length
    if not row.longest:
        return ""
    if reach.estimate is None:
        return "none" if reach.high else "not established"
    length = _in_units(reach.estimate, row.unit)
    if reach.high:
        start = f"{phrases.short(reach.low)}–" if reach.low else "under "
        return f"{length}\n({start}{phrases.short(reach.high)})"
    if reach.low == row.longest:
        return f"at least {length}"
    likeliest = f"{length} or more" if reach.estimate == row.longest else length
    return f"{likeliest}\n(at least {phrases.short(reach.low)})" if reach.low else f"{likeliest}\n(uncertain)"


def _worst_depth(row: Standing) -> str:
    if row.worst_depth is None:
        return ""
    return f"{row.worst_depth_accuracy.estimate:.0%}\nat {phrases.depth(row.worst_depth)}"


def _rates(speed: Speed | None) -> list[str]:
    if speed is None:
        return ["", ""]
    place = f"at {_in_units(speed.length or 0, speed.unit)}" + (
        f", {speed.in_flight} at once" if speed.in_flight > 1 else ""
    )
    return [f"{phrases.figure(rate)}\n{place}" if rate else "" for rate in (speed.prefill_rate, speed.decode_rate)]


def _latency(row: Standing) -> str:
    """The simulator's own speed says nothing."""
    if row.latency_p50 is None or row.simulated:
        return ""
    return f"{row.latency_p50:.2f} s\n({row.latency_p95:.2f} s)"
