"""The parts of a grid that a comparison tests: all of it, each length and depth, and each length's three zones."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from harness.core.trial import Point
from harness.results.haystacks import by_haystack
from harness.results.source import by_length
from harness.stats.curves import Array
from harness.stats.intervals import Interval
from harness.stats.sequential import Criteria, Mask
from harness.stats.shape import zones

Kind = Literal["overall", "length", "depth", "zone"]
PLACE = ["task", "length", "depth"]

# The chance of a false regression is split between the overall test and all the slices together.
_OVERALL_TAIL = _SLICES_TAIL = 0.025


class Margins(NamedTuple):
    """The drops that a pass rules out, as fractions."""

    overall: float = 0.05
    slice: float = 0.20

    def unless_given(self, overall: float | None, in_a_slice: float | None) -> "Margins":
        return Margins(overall or self.overall, in_a_slice or self.slice)


@dataclass(frozen=True)
class Slice:
    """How two runs compare on one part of the grid."""

    name: str
    kind: Kind
    trials: int
    base: float
    new: float
    difference: Interval
    regression: bool
    cleared: bool  # Whether its drop is shown to be under its margin.


class Part(NamedTuple):
    """A named set of a grid's cells."""

    name: str
    kind: Kind
    cells: Mask


class Slicing:
    """A grid's cells, and the parts into which they fall."""

    def __init__(self, rows: pd.DataFrame) -> None:
        """`rows` has the columns of PLACE. Its cells keep their order. If it has picks, each is a cell of its own."""
        self.is_by_haystack = "pick" in rows
        self._key = [*PLACE, "pick"] if self.is_by_haystack else PLACE
        self.cells = rows[self._key].drop_duplicates(ignore_index=True)

    @cached_property
    def parts(self) -> list[Part]:
        """The parts to be tested. The whole grid comes first."""
        return [Part(name, kind, self.cells.index.isin(cells.index)) for name, kind, cells in self._named_cells()]

    def numbered(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give the rows that lie in these cells, each with the number of its `cell`."""
        rows = by_haystack(rows) if self.is_by_haystack else rows
        return rows.drop(columns="cell", errors="ignore").merge(self.cells.reset_index(names="cell"), on=self._key)

    def table(self, rows: pd.DataFrame, column: str, items: int) -> Array:
        """Give a table with a row a cell and a column an item, and NaN where `rows` has nothing."""
        rows = self.numbered(rows[rows["item"] < items])
        table = np.full((len(self.cells), items), np.nan)
        table[rows["cell"], rows["item"].astype(int)] = rows[column]
        return table

    def criteria(self, margins: Margins, item_counts_once: bool) -> Criteria:
        members = np.array([part.cells for part in self.parts])
        # The same cells under two names are one test.
        tests = max(1, len(np.unique(members, axis=0)) - 1)
        is_overall = np.arange(len(members)) == 0
        picks = self.cells.groupby(PLACE, dropna=False)["task"].transform("size").to_numpy()
        return Criteria(
            members,
            margins=np.where(is_overall, margins.overall, margins.slice),
            tails=np.where(is_overall, _OVERALL_TAIL, _SLICES_TAIL / tests),
            least_drop=margins.overall,
            item_counts_once=item_counts_once,
            fewest_items=_items_to_meet_a_fault(max(margins)),
            picks=picks if picks.max(initial=1) > 1 else None,
        )

    def flags_for(self, items: int) -> str:
        """Give the flags of a run that has so many items in each of these cells."""
        if not self.is_by_haystack:
            return f"--trials {items}"
        depths = ",".join(f"{depth * 100:g}" for depth in sorted(set(self.cells["depth"])))
        return f"--haystacks {items} --depths {depths}"

    def _named_cells(self) -> Iterator[tuple[str, Kind, pd.DataFrame]]:
        yield "overall", "overall", self.cells
        for task, cells in self.cells.groupby("task"):
            prefix = f"{task}, " if self.cells["task"].nunique() > 1 else ""
            for length, at_length in by_length(cells).items():
                name = f"{prefix}length {length:,}" if length else f"{prefix}every length"
                yield name, "length", at_length
                if at_length["depth"].notna().all():
                    for zone, mask in zones(at_length["depth"].to_numpy()).items():
                        if mask.any():
                            yield f"{name}, {zone}", "zone", at_length[mask]
            for depth, at_depth in cells.groupby(cells["depth"] * 100):
                yield f"{prefix}depth {depth:.4g}%", "depth", at_depth


def _items_to_meet_a_fault(share: float) -> int:
    """Fewer could all miss a fault that spoils this share of the items whole. Their trials would look independent."""
    return math.ceil(math.log(0.05) / math.log(1 - share)) if share < 1 else 1


def slicing_of(cells: Iterable[Point], is_by_haystack: bool = False) -> Slicing:
    """Give the slicing of the cells that a plan names."""
    frame = by_arm(pd.DataFrame(cells).astype({"depth": float}))
    return Slicing(by_haystack(frame) if is_by_haystack else frame)


def by_arm(frame: pd.DataFrame) -> pd.DataFrame:
    """Give the frame with the arrangement in the task's place, for the trials that differ by that and not by depth."""
    keeps_its_task = frame["depth"].notna() | frame["condition"].isna()
    return frame.assign(task=frame["task"].where(keeps_its_task, frame["condition"]))
