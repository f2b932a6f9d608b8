"""The grid, item by item, for only as long as a comparison with a base run is in doubt."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from harness.core.errors import InputError
from harness.core.trial import REFERENCES, Point
from harness.results.compare.slices import Margins, slicing_of
from harness.runner.plan import Plan, Round
from harness.spec import Spec
from harness.stats.boundaries import looks_up_to
from harness.stats.curves import Array
from harness.stats.projections import likely_due
from harness.stats.sequential import Counts, SequentialTest
from harness.store.manifest import Conclusion, GateTraits, PlannedCell, PlanTraits
from harness.store.progress import Progress
from harness.tasks import Task

_MOST_ITEMS_TO_PASS = 100_000


class Gate(Plan):
    name = "gate"

    def __init__(self, spec: Spec, tasks: Sequence[Task], margins: Margins, stored_base: Progress | None) -> None:
        """With no stored base, the base model is asked each round too."""
        super().__init__(spec, tasks)
        self.base = stored_base or Progress()
        self.new = Progress()
        self._margins = margins
        self._asks_both = stored_base is None
        ceilings = sum((task.cells() for task in tasks), Counter[Point]())
        self.wanted = {cell for cell in ceilings if cell.condition not in REFERENCES}
        """The spec's cells, whether or not the base has anything to pair them with."""
        if stored_base:
            ceilings &= items_scored(stored_base)
        self._cells = [cell for cell in ceilings if cell.condition not in REFERENCES]
        if not self._cells:
            raise InputError("The base has no scored trial at these tasks, lengths and depths.")
        self._row_of = {cell: row for row, cell in enumerate(self._cells)}
        self._lengths = np.array([cell.length for cell in self._cells], dtype=float)
        self.ceilings: Counts = np.array([ceilings[cell] for cell in self._cells])
        counts_once = any(task.repeats_items for task in tasks)
        self._criteria = slicing_of(self._cells).criteria(margins, counts_once)
        self.test = SequentialTest(self._criteria, self.ceilings)
        self.test.advance()  # So that the first look is due before anything is asked.

    def rounds(self, progress: Progress) -> Iterator[Round]:
        test = self.test = SequentialTest(self._criteria, self.ceilings)
        asked = test.due
        while test.advance():
            yield self._families(asked, test.due)
            asked = test.due
            test.look(self._differences())
        assert test.judgement
        ending = "had its verdict" if test.judgement.is_decisive else "ran out of items"
        self.conclusion = Conclusion(reached=True, reason=f"The gate {ending} at {test.items:,} trials a cell.")

    def cells(self) -> Counter[Point]:
        return Counter(dict(zip(self._cells, self.test.due.tolist(), strict=True)))

    def traits(self) -> PlanTraits:
        ceilings = PlannedCell.listed(dict(zip(self._cells, self.ceilings.tolist(), strict=True)))
        overall, in_a_slice = self._margins
        gate = GateTraits(margin=overall, slice_margin=in_a_slice, ceilings=ceilings, asks_both=self._asks_both)
        return PlanTraits(name=self.name, command="gate", gate=gate)

    def points(self, progress: Progress) -> Iterable[Point]:
        return self.points_up_to(self.test.due)

    def forecast(self, progress: Progress) -> Iterable[Point]:
        return (point for point in self.points_up_to(self.likely_due(drop=0)) if not progress.is_settled(point))

    def likely_due(self, drop: float) -> Counts:
        return likely_due(self._criteria, self._differences(), self.ceilings, drop, self._lengths)

    def points_up_to(self, due: Counts) -> Iterator[Point]:
        for cell, items in zip(self._cells, due, strict=True):
            yield from (cell._replace(item=item) for item in range(items))

    def items_needed_for_a_pass(self) -> int | None:
        """The items that a model which never differs from the base needs, if the cells cannot have that many."""
        for items in looks_up_to(_MOST_ITEMS_TO_PASS):
            ceilings = np.maximum(items, self.ceilings)
            no_differences = np.zeros((len(ceilings), ceilings.max()))
            judgement = SequentialTest(self._criteria, ceilings).run_on(no_differences).judgement
            if judgement and judgement.cleared.all():
                break
        return items if items > self.ceilings.min() else None

    def _families(self, asked: Counts, due: Counts) -> Iterator[list[Point]]:
        """In the grid's order, which is the cache's, less the cells that are not rising."""

        def is_next(point: Point) -> bool:
            row = self._row_of.get(point._replace(item=0))
            return row is not None and bool(asked[row] <= point.item < due[row])

        for item in range(asked[due > asked].min(), due.max()):
            families = (family for task in self.tasks if item < task.items for family in task.families(item))
            for family in families:
                if points := list(filter(is_next, family)):
                    yield points

    def _differences(self) -> Array:
        table = np.full((len(self._cells), self.ceilings.max()), np.nan)
        for trial, new in self.new.entries.items():
            base = self.base.entries.get(trial)
            row = self._row_of.get(new.point._replace(item=0))
            if row is None or base is None or new.point.item >= self.ceilings[row]:
                continue
            if base.score is not None and new.score is not None:
                table[row, new.point.item] = new.score - base.score
        return table


def items_scored(progress: Progress) -> Counter[Point]:
    """How far each cell's scored trials reach."""
    items: Counter[Point] = Counter()
    for entry in progress.entries.values():
        if entry.score is not None:
            cell = entry.point._replace(item=0)
            items[cell] = max(items[cell], entry.point.item + 1)
    return items
