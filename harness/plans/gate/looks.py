"""The sequential test of a gate: the new model's scores against the base's, cell by cell and item by item."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from harness.core.trial import Point
from harness.results.compare.slices import Margins, slicing_of
from harness.stats.boundaries import looks_up_to
from harness.stats.curves import Array
from harness.stats.projections import likely_due
from harness.stats.sequential import Counts, SequentialTest
from harness.store.progress import Progress

_MOST_ITEMS_TO_PASS = 100_000


class GateTest(SequentialTest):
    """Its cells are the grid's, and its slices are those of any comparison."""

    def __init__(self, ceilings: Mapping[Point, int], margins: Margins, item_counts_once: bool) -> None:
        """`ceilings` has the most items of each cell."""
        self.cells = list(ceilings)
        self.slicing = slicing_of(self.cells)
        self._row_of = {cell: row for row, cell in enumerate(self.cells)}
        super().__init__(self.slicing.criteria(margins, item_counts_once), np.array(list(ceilings.values())))

    def by_cell(self, items: Counts) -> Counter[Point]:
        """Give each cell its number of items."""
        return Counter(dict(zip(self.cells, items.tolist(), strict=True)))

    def differences(self, base: Progress, new: Progress) -> Array:
        """Give the table of new minus base, with NaN where either has no score."""
        table = np.full((len(self.cells), self.ceilings.max()), np.nan)
        for trial, of_the_new in new.entries.items():
            of_the_base = base.entries.get(trial)
            row, item = self._row_of.get(of_the_new.point._replace(item=0)), of_the_new.point.item
            if row is None or of_the_base is None or item >= self.ceilings[row]:
                continue
            if of_the_base.score is not None and of_the_new.score is not None:
                table[row, item] = of_the_new.score - of_the_base.score
        return table

    def likely_due(self, base: Progress, new: Progress, drop: float) -> Counter[Point]:
        """Give the items with which each cell would likely end, if the trials to come have this drop."""
        lengths = np.array([cell.length for cell in self.cells], dtype=float)
        return self.by_cell(likely_due(self.criteria, self.differences(base, new), self.ceilings, drop, lengths))

    def items_needed_for_a_pass(self) -> int | None:
        """Give the items that a model which never differs from the base needs, if the cells cannot have that many."""
        for items in looks_up_to(_MOST_ITEMS_TO_PASS):
            ceilings = np.maximum(items, self.ceilings)
            no_differences = np.zeros((len(ceilings), ceilings.max()))
            judgement = SequentialTest(self.criteria, ceilings).run_on(no_differences).judgement
            if judgement and judgement.cleared.all():
                break
        return items if items > self.ceilings.min() else None
