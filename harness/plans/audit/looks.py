"""The sequential test of an audit: each condition against the same filler and depth, asked alone."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from harness.core.trial import Point
from harness.plans.audit import ALONE, CONTINUED, TWO_TURNS, AuditState, baseline_of
from harness.stats.curves import Array
from harness.stats.sequential import Counts, Criteria, SequentialTest, unbroken_items
from harness.store import Entry

_FALSE_FAULT = 0.03  # The chance of one, which the conditions share.
_ITEMS_A_LOOK = 5  # Enough for a round to keep a server loaded.


class AuditTest(SequentialTest):
    """An audit's sequential test. Its cells are each condition's places, and its slices are the conditions."""

    def __init__(self, task: str, audit: AuditState) -> None:
        self._task = task
        self._audit = audit
        self.conditions = audit.conditions
        self._cells = self._cells_of(audit.conditions)
        count = len(audit.conditions)
        members = np.repeat(np.eye(count, dtype=bool), len(audit.places), axis=1)
        criteria = Criteria(
            members,
            margins=np.full(count, audit.margin),
            tails=np.full(count, _FALSE_FAULT / count),
            least_drop=audit.margin,
            one_regression_ends_it=False,
            items_a_look=_ITEMS_A_LOOK,
            fewest_items=min(2 * _ITEMS_A_LOOK, audit.items),
        )
        super().__init__(criteria, np.full(len(self._cells), audit.items))

    def cells_due(self, due: Counts | None = None) -> dict[Point, int]:
        """Give the items that each cell is due. Those asked alone keep up with the condition that has most."""
        due = self.due if due is None else due
        alone = dict.fromkeys(self._cells_of([ALONE]), int(due.max()))
        strained = dict(zip(self._cells, due.tolist(), strict=True))
        continued = [cell for cell in strained if cell.condition == CONTINUED]
        return alone | strained | {cell._replace(condition=TWO_TURNS): strained[cell] for cell in continued}

    def trials_due(self, condition: str) -> int:
        """Count the trials that one condition is due, over all its cells."""
        return int(self.due[self.criteria.members[self.conditions.index(condition)]].sum())

    def scores(self, entries: Iterable[Entry]) -> tuple[Array, Array]:
        """Give two tables with a row for each cell: what its items scored alone, and under its condition."""
        return self._tables((entry.point, entry.score) for entry in entries)

    def differences(self, entries: Iterable[Entry]) -> Array:
        alone, strained = self.scores(entries)
        return strained - alone

    def items_asked(self, entries: Iterable[Entry]) -> Counts:
        """Count each cell's items, from the first on, that were asked both alone and under its condition."""
        alone, strained = self._tables((entry.point, 1) for entry in entries)
        return unbroken_items(~np.isnan(alone) & ~np.isnan(strained))

    def _tables(self, values: Iterable[tuple[Point, float | None]]) -> tuple[Array, Array]:
        row_of = {cell: row for row, cell in enumerate(self._cells_of([ALONE, TWO_TURNS, *self.conditions]))}
        table = np.full((len(row_of), self._audit.items), np.nan)
        for point, value in values:
            row = row_of.get(point._replace(item=0))
            if row is not None and point.item < self._audit.items:
                table[row, point.item] = value
        baselines = self._cells_of(map(baseline_of, self.conditions))
        return table[[row_of[cell] for cell in baselines]], table[[row_of[cell] for cell in self._cells]]

    def _cells_of(self, conditions: Iterable[str]) -> list[Point]:
        cells = product(conditions, self._audit.places)
        return [Point(self._task, condition, length, "tokens", depth, 0) for condition, (length, depth) in cells]
