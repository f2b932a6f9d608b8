"""One model's row in a ranking."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import pandas as pd

from harness.core.trial import is_covered
from harness.results.fit.lengths import effective_length_of
from harness.results.rank.models import RANKED_CELL, RankedModel, is_past_the_window
from harness.results.rank.ties import OnSharedCells
from harness.results.source import by_length
from harness.stats.effective import shortest_of
from harness.stats.intervals import Estimate


@dataclass(frozen=True)
class AtLength:
    length: int | None
    unit: str
    accuracy: Estimate
    state: Literal["scored", "too long", "no verdict"]


class Reach(NamedTuple):
    effective_length: Estimate = Estimate()
    longest: int = 0
    """Of the lengths that were measured on every task."""
    unit: str = "tokens"


@dataclass(frozen=True)
class Standing:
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
    worst_depth: float | None = None
    worst_depth_accuracy: Estimate = field(default_factory=Estimate)
    rank: int = 0
    tied_with: list[str] = field(default_factory=list)


def standing_of_a_search(entrant: RankedModel, tasks: Collection[str], threshold: float) -> Standing:
    return _standing(entrant, entrant.scored, _reach(entrant, tasks, threshold))


def standing_on_shared_cells(showing: OnSharedCells, threshold: float) -> Standing:
    entrant, trials, evidence = showing
    tasks = list(trials["task"].unique())
    standing = _standing(entrant, trials, _reach(entrant, tasks, threshold))
    standing = replace(standing, accuracy=evidence.interval(), by_length=_by_length(entrant, tasks))
    placed = trials.dropna(subset="depth")
    if placed["depth"].nunique() < 2 or placed["score"].nunique() < 2:
        return standing
    cells = entrant.cells.merge(placed[RANKED_CELL].drop_duplicates())
    by_depth = cells.groupby(["depth", "task"])["accuracy"].mean().groupby("depth").mean()
    depth = float(by_depth.index[int(by_depth.argmin())])
    accuracy = entrant.evidence(placed[placed["depth"] == depth]).interval()
    return replace(standing, worst_depth=depth, worst_depth_accuracy=accuracy)


def _standing(entrant: RankedModel, trials: pd.DataFrame, reach: Reach) -> Standing:
    source = entrant.sources[0]
    calls = trials.reindex(columns=["cost", "latency"]).astype(float)
    costs, latencies = calls["cost"].dropna(), calls["latency"].dropna()
    return Standing(
        entrant.name,
        source.model,
        source.option("label"),
        entrant.is_simulated,
        entrant.is_complete,
        entrant.window_is_too_small,
        *reach,
        cost_per_call=float(costs.mean()) if len(costs) else None,
        latency_p50=float(latencies.median()) if len(latencies) else None,
        latency_p95=float(latencies.quantile(0.95)) if len(latencies) else None,
    )


def _reach(entrant: RankedModel, tasks: Collection[str], threshold: float) -> Reach:
    """The shortest of the tasks' effective lengths. Lengths in other units count only if none is in tokens."""
    reaches = []
    for fit in entrant.fits:
        for group in (group for group in fit.all_groups if group.group.task in tasks):
            accuracy = {length: mean for length, mean in group.accuracy_by_length.items() if length}
            length = effective_length_of(fit.source, group.group.task, accuracy, threshold)
            reaches.append(Reach(length, max(accuracy, default=0), group.unit))
    if not reaches:
        return Reach()
    units = [reach.unit for reach in reaches]
    unit = "tokens" if "tokens" in units else units[0]
    alike = [reach for reach in reaches if reach.unit == unit]
    lengths = [reach.effective_length for reach in alike]
    return Reach(shortest_of(lengths), min(reach.longest for reach in alike), unit)


def _by_length(entrant: RankedModel, tasks: Collection[str]) -> list[AtLength]:
    """On all of its own cells, so that what it did beyond a rival's window is shown too."""
    rows = []
    for unit, of_the_unit in entrant.cells[entrant.cells["task"].isin(tasks)].groupby("unit"):
        for length, cells in by_length(of_the_unit).items():
            counts = cells.groupby("task")[["scored", "planned"]].sum()
            if (is_covered(counts["scored"], counts["planned"])).all():
                accuracy = entrant.evidence(entrant.scored.merge(cells[RANKED_CELL])).interval()
                rows.append(AtLength(length, str(unit), accuracy, "scored"))
            else:
                is_too_long = is_past_the_window(cells)
                rows.append(AtLength(length, str(unit), Estimate(), "too long" if is_too_long else "no verdict"))
    return rows
