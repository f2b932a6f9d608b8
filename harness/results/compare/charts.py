"""Two runs by depth, on the trials that were compared, with the place of any drop marked."""

from collections.abc import Iterator

import pandas as pd

from harness.core.chart import Axis, Chart, Line, Mark, Panel, Style
from harness.results import phrases
from harness.results.compare.slices import Slice, Slicing
from harness.results.source import by_length

_MOST_PANELS = 6
_SIDES = ("base", "new")
_STYLES = {"base": Style("#555555", "square", "dashed"), "new": Style("#D55E00", "circle")}
_HALF_A_MARK = 0.03


def charts_of(rows: pd.DataFrame, slices: list[Slice], units: dict[str, str]) -> list[Chart]:
    """Chart the rows that a test counted, in a panel for each length. `units` are those of each task's lengths."""
    if rows.empty or rows["depth"].isna().all():
        return []
    dropped = _cells_that_dropped(rows, slices)
    panels = []
    for task, of_the_task in rows.dropna(subset="depth").groupby("task"):
        prefix = f"{task}, " if rows["task"].nunique() > 1 else ""
        dropped_at = by_length(dropped[dropped["task"] == task])
        for length, at_length in by_length(of_the_task).items():
            title = prefix + phrases.size(length, units[str(task)])
            marks = list(_marks(at_length, dropped_at[length])) if length in dropped_at else []
            panels.append(Panel(title, Axis.of_depths(), [_line(side, at_length) for side in _SIDES], marks))
    # Where there are too many, those with a drop are kept, and then the longest.
    kept = sorted(range(len(panels)), key=lambda place: (bool(panels[place].marks), place))[-_MOST_PANELS:]
    return [Chart("Base and new, on the trials that were compared", [panels[place] for place in sorted(kept)])]


def _cells_that_dropped(rows: pd.DataFrame, slices: list[Slice]) -> pd.DataFrame:
    """Those of the narrowest slices that regressed. A wider one says nothing more of the place."""
    slicing = Slicing(rows)
    regressed = {part.name for part in slices if part.regression}
    parts = [part for part in slicing.parts if part.name in regressed]
    is_dropped = pd.Series(False, slicing.cells.index)
    for kind in ("zone", "length", "depth", "overall"):
        unexplained = [part for part in parts if part.kind == kind and not is_dropped[part.cells].any()]
        for part in unexplained:
            is_dropped |= part.cells
    return slicing.cells[is_dropped]


def _marks(rows: pd.DataFrame, dropped: pd.DataFrame) -> Iterator[Mark]:
    """One for each stretch of neighbouring depths."""
    depths = rows["depth"].drop_duplicates().sort_values()
    is_dropped = depths.isin(dropped["depth"])
    stretches = (~is_dropped).cumsum()
    for _, stretch in depths[is_dropped].groupby(stretches[is_dropped]):
        start, end = stretch.min() - _HALF_A_MARK, stretch.max() + _HALF_A_MARK
        yield Mark(end, "regression", (start, end))


def _line(side: str, rows: pd.DataFrame) -> Line:
    is_paired = side in rows
    own = rows.assign(score=rows[side]) if is_paired else rows[rows["side"] == side]
    totals = own.assign(hits=own["score"] * own["weight"]).groupby("depth")[["hits", "weight"]].sum()
    return Line(side, _STYLES[side], totals.index.tolist(), (totals["hits"] / totals["weight"]).tolist())
