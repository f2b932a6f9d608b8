"""The figures that a model card would quote for a published set, and every way in which the run departs from it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from harness.core.finding import Finding, answer
from harness.core.trial import is_covered
from harness.results.fit.curves import Level, Levels
from harness.results.phrases import count, listed, out_of_a_hundred
from harness.results.source import Source
from harness.stats.effective import RULER_THRESHOLD, effective_length
from harness.stats.intervals import Estimate, Interval, wilson
from harness.store.manifest import PublishedSet

_END_OF_THE_USUAL_SPAN = 131_072
_DEPTH_BANDS = 10
_FEWEST_FOR_A_CURVE = 10


@dataclass(frozen=True)
class Figure:
    """A published set's score, on one subset or on all, at some of its lengths."""

    subset: str | None  # None if it is the mean over the subsets.
    lengths: list[int]
    score: Estimate  # Empty unless 95% of the rows of each of its cells were scored.
    score_with_unscored_as_zero: float | None
    scored: int
    unscored: int
    planned: int
    rows: int  # In the data.


@dataclass(frozen=True)
class Scorecard:
    """A published set's headline figures, its figure in each cell, and how the run departs from its protocol."""

    title: str
    grader: str
    headlines: list[Figure]
    cells: list[Figure]
    departures: list[str]
    pooled: Levels | None = field(repr=False)  # By length, if the set's figure is a mean over its subsets.

    @property
    def findings(self) -> list[Finding]:
        found = [_headline(self.title, self.grader, **vars(figure)) for figure in self.headlines]
        return found + ([_departures(self.departures)] if self.departures else [])

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "pooled"}


def scorecard_of(source: Source, threshold: float | None) -> Scorecard | None:
    """Give the scorecard of results on a published set, or None for any other source."""
    if source.cells.empty or source.cells["length"].isna().any():
        return None
    task = str(source.cells["task"].iloc[0])  # A published set runs alone.
    published = source.traits(task).published_set
    if published is None:
        return None
    available = {(cell.condition, cell.length): cell.trials for cell in published.rows}
    cells = source.cells
    places = zip(cells["condition"], cells["length"], cells["planned"], strict=True)
    cells = cells.assign(rows=[available.get((subset, length), planned) for subset, length, planned in places])

    pooled = None
    if published.pooled_subsets:
        headlines = [_figure(None, of_a_length, weights=1) for _, of_a_length in cells.groupby("length")]
        pooled = _as_levels(source, task, headlines, threshold or RULER_THRESHOLD)
    else:
        spans = cells.groupby(["condition", cells["length"] > _END_OF_THE_USUAL_SPAN])
        headlines = [_figure(str(span["condition"].iloc[0]), span, span["rows"]) for _, span in spans]
    each = [_figure(str(cell["condition"].iloc[0]), cell, 1) for _, cell in cells.groupby(["condition", "length"])]
    departures = [*_departures_from(published, cells), *published.departures]
    scorer = source.option("scorer") or source.traits(task).scorer
    grader = f"{published.grader} grader"
    if scorer != source.traits(task).scorer:
        departures.append(f"it is not scored by {grader}")
        grader = f"the scorer {scorer}"
    return Scorecard(published.title, grader, headlines, each, departures, pooled)


def placed_by_depth(source: Source, is_pooled: bool) -> Source | None:
    """Give the scored rows that show where their answer lies, as if planted in ten bands of depth."""
    if "actual_depth" not in source.scored:
        return None
    rows = source.scored.dropna(subset="actual_depth")
    if len(rows) < _FEWEST_FOR_A_CURVE:
        return None
    band = np.minimum(np.floor(rows["actual_depth"] * _DEPTH_BANDS), _DEPTH_BANDS - 1)
    rows = rows.assign(depth=(band + 0.5) / _DEPTH_BANDS, item=range(len(rows)))
    if is_pooled:
        rows = rows.assign(condition="single needles")
    return replace(source, frame=rows, manifest=None, remarks=[], entries=[], spent=None)


def _figure(subset: str | None, cells: pd.DataFrame, weights: pd.Series | int) -> Figure:
    """With the cells weighted as the whole set would weigh them, however many rows of each were asked."""
    shares = pd.Series(weights, cells.index, dtype=float)
    shares /= shares.sum()
    score, with_zeros = Estimate(), None
    if (is_covered(cells["scored"], cells["planned"])).all():
        score = wilson(float(shares @ cells["accuracy"]), float(1 / (shares**2 / cells["scored"]).sum()))
    if (is_covered(cells["recorded"], cells["planned"])).all():
        with_zeros = float(shares @ (cells["hits"] / cells["recorded"]))
    scored, recorded, planned, rows = (int(cells[name].sum()) for name in ("scored", "recorded", "planned", "rows"))
    lengths = sorted(map(int, cells["length"].unique()))
    return Figure(subset, lengths, score, with_zeros, scored, recorded - scored, planned, rows)


def _as_levels(source: Source, task: str, figures: list[Figure], threshold: float) -> Levels:
    def level(figure: Figure) -> Level:
        return Level(figure.lengths[0], figure.scored, figure.planned, Interval(**asdict(figure.score)))

    sound = list(takewhile(lambda figure: figure.score.estimate is not None, figures))
    means = {figure.lengths[0]: level(figure).accuracy for figure in sound}
    reach = effective_length(means, threshold)
    levels = [level(figure) for figure in figures if figure.score.estimate is not None]
    planned: dict[int | None, int] = {figure.lengths[0]: figure.planned for figure in figures}
    return Levels(source.model, task, None, "tokens", levels, reach, means, planned)


def _departures_from(published: PublishedSet, cells: pd.DataFrame) -> Iterator[str]:
    planned, rows = int(cells["planned"].sum()), int(cells["rows"].sum())
    if planned < rows:
        yield f"it is a sample, of {planned:,} of the {rows:,} rows"
    if published.full_rows and (fewest := int(cells["rows"].min())) < published.full_rows:
        yield f"the data have as few as {count(fewest, 'row')} of a task at a length, and not {published.full_rows}"
    if published.pooled_subsets:
        yield from _of_the_subsets(published.pooled_subsets, cells)
    else:
        yield from _of_the_bins(published, cells)


def _of_the_subsets(usual: list[str], cells: pd.DataFrame) -> Iterator[str]:
    counts = cells[cells["condition"].isin(usual)].groupby("length")["condition"].nunique()
    if counts.empty or counts.min() < len(usual):
        fewest, most = (int(counts.min()), int(counts.max())) if len(counts) else (0, 0)
        yield f"the mean is over {fewest if fewest == most else f'{fewest} to {most}'} of its {len(usual)} tasks"
    if others := sorted(set(cells["condition"]) - set(usual)):
        yield f"{listed(others)} counts too, and is no task of it"


def _of_the_bins(published: PublishedSet, cells: pd.DataFrame) -> Iterator[str]:
    asked = set(zip(cells["condition"], cells["length"], strict=True))
    spans = {(subset, length > _END_OF_THE_USUAL_SPAN) for subset, length in asked}
    in_a_span = (cell for cell in published.rows if (cell.condition, cell.length > _END_OF_THE_USUAL_SPAN) in spans)
    if left_out := sorted({cell.length for cell in in_a_span if (cell.condition, cell.length) not in asked}):
        yield f"the bins that end at {listed([f'{length:,}' for length in left_out])} are left out"


@answer
def _headline(
    title: str,
    grader: str,
    subset: str | None,
    lengths: list[int],
    score: Estimate,
    score_with_unscored_as_zero: float | None,
    scored: int,
    unscored: int,
    planned: int,
    rows: int,
) -> str:
    span = f"at {lengths[0]:,}" if len(lengths) == 1 else f"in the bins from {lengths[0]:,} to {lengths[-1]:,}"
    name = ", ".join(filter(None, [title, subset, f"{span} tokens"]))
    if score.estimate is None:
        text = f"{name}: no score, since only {scored:,} of its {planned:,} rows were scored."
    else:
        basis = f"a sample of {scored:,} of {rows:,} rows" if planned < rows else count(scored, "row")
        text = f"{name}: {out_of_a_hundred(score)}, on {basis}, by {grader}."
    if unscored and score_with_unscored_as_zero is not None:
        text += (
            f" With the {unscored:,} that could not be scored counted as 0, as most harnesses do, "
            f"it is {score_with_unscored_as_zero * 100:.1f}."
        )
    return text


@answer
def _departures(ways: list[str]) -> str:
    return f"This departs from the protocol: {'; '.join(ways)}."
