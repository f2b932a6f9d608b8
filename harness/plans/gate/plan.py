"""The grid, item by item, for only as long as a comparison with a base run is in doubt."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from harness.core.errors import InputError
from harness.core.trial import REFERENCES, Point
from harness.plans.gate import Ceiling, GateState
from harness.plans.gate.picks import PICKS_OF_A_GATE, ceilings_by_pick, needs_of_a_pass
from harness.runner.plan import FactsInstead, Plan, Round
from harness.spec import Spec
from harness.store import Conclusion, Progress
from harness.tasks import Task
from harness.tasks.shared.task import SharedHaystacks

if TYPE_CHECKING:
    from harness.plans.gate.review import GateTest
    from harness.results.compare.slices import Margins


class Gate(Plan):
    """The plan that asks more items only where it is not yet known whether the new model is worse than the base."""

    name = command = "gate"
    reading = "harness.plans.gate.review:GateReading"
    gives_a_verdict = True
    state: GateState

    def __init__(
        self,
        spec: Spec,
        tasks: Sequence[Task],
        margins: "Margins",
        stored_base: Progress | None,
        most_trials: int | None = None,
        typed: str = "",
    ) -> None:
        """With no stored base, the base model is asked each round too. `most_trials` is for facts, a cell.

        `typed` is the command that gates again.
        """
        super().__init__(spec, tasks)
        self.base = stored_base or Progress()
        self.new = Progress()
        self._margins, self._stored_base, self._most_trials = margins, stored_base, most_trials
        self._typed = typed
        self._lay_out()

    def do_without_a_cache(self) -> None:
        super().do_without_a_cache()
        self._lay_out()

    def with_facts(self) -> FactsInstead | None:
        return None if self._stored_base else needs_of_a_pass(self.spec)

    def _lay_out(self) -> None:
        first = self.tasks[0]
        if isinstance(first, SharedHaystacks):
            grid = ceilings_by_pick(first, self._most_trials, self._stored_base is not None)
        else:
            grid = sum((task.cells() for task in self.tasks), Counter[Point]())
        self.wanted = Counter({cell: items for cell, items in grid.items() if cell.condition not in REFERENCES})
        """The spec's cells, whether or not the base has anything to pair them with."""
        order = max((task.asked_items for task in self.tasks), key=len)
        self.state = GateState(
            margin=self._margins.overall,
            slice_margin=self._margins.slice,
            ceilings=[],
            asks_both=self._stored_base is None,
            order=() if isinstance(order, range) else tuple(order),
            is_by_haystack=first.shares_haystacks,
            has_a_cap_on_trials=bool(self._most_trials),
            command=self._typed,
        )
        self.ceilings = self.wanted & self.items_scored(self._stored_base) if self._stored_base else self.wanted
        if not self.ceilings:
            raise InputError("The base has no scored trial at these tasks, lengths and depths.")
        self.state.ceilings = Ceiling.listed(self.ceilings)
        self.test = self._new_test()

    @classmethod
    def check_spec(cls, spec: Spec) -> None:
        raise InputError("A gate needs a base as well as a spec. Use `ucurve gate`, or harness.gate.")

    def rounds(self, progress: Progress) -> Iterator[Round]:
        test = self.test = self._new_test()
        asked: Counter[Point] = Counter()
        while True:
            yield self._families(asked, self.due)
            asked = self.due
            test.look(test.differences(self.base, self.new))
            if not test.advance():
                break
        ending = "ran out of items" if test.is_open else "had its verdict"
        reason = f"The gate {ending} at {self.state.amount(test.items)}."
        self.conclusion = Conclusion(reached=True, reason=reason, is_open=test.is_open)

    @property
    def due(self) -> Counter[Point]:
        """The items that each of the test's cells is due."""
        return self.test.by_cell(self.test.due)

    def cells(self) -> Counter[Point]:
        trials: Counter[Point] = Counter()
        for cell, items in self.due.items():
            trials[cell._replace(item=0)] += items
        return trials

    def points(self, progress: Progress) -> Iterable[Point]:
        return self.points_of(self.due)

    def forecast(self, progress: Progress) -> Iterable[Point]:
        return (point for point in self.points_of(self.likely_cells(drop=0)) if not progress.is_settled(point))

    def at_most(self, progress: Progress) -> Iterable[Point]:
        return (point for point in self.points_of(self.ceilings) if not progress.is_settled(point))

    def likely_cells(self, drop: float) -> Counter[Point]:
        """Give the items with which each cell would likely end, for a model that is worse by `drop`."""
        return self.test.likely_due(self.base, self.new, drop)

    def _new_test(self) -> "GateTest":
        """Start the sequential test, with its first look due."""
        from harness.plans.gate.review import GateTest

        item_counts_once = any(task.repeats_items for task in self.tasks)
        test = GateTest(self.state, self._margins, item_counts_once)
        test.advance()
        return test

    def _families(self, asked: Counter[Point], due: Counter[Point]) -> Iterator[list[Point]]:
        """In the grid's order, which is the cache's, less the cells that are not rising."""

        def is_next(point: Point, place: int) -> bool:
            cell, _ = self.state.cell_and_place(point)
            return asked[cell] <= place < due[cell]

        first = min(asked[cell] for cell in due - asked)
        for place, item in enumerate(self.state.items(max(due.values()))[first:], first):
            for family in self._families_of(item, place):
                if points := [point for point in family if is_next(point, place)]:
                    yield points

    def _families_of(self, item: int, place: int) -> Iterator[list[Point]]:
        for task in self.tasks:
            if isinstance(task, SharedHaystacks):
                yield from (task.family(item, length, PICKS_OF_A_GATE) for length in task.lengths)
            elif place < len(task.asked_items):
                yield from task.families(item)

    def points_of(self, cells: Counter[Point]) -> Iterator[Point]:
        """Give the trials of cells that have so many items each."""
        return (self.state.trial_of(cell, item) for cell, count in cells.items() for item in self.state.items(count))

    def items_scored(self, progress: Progress) -> Counter[Point]:
        """Give how far each cell's scored trials reach."""
        items: Counter[Point] = Counter()
        for entry in progress.entries.values():
            cell, place = self.state.cell_and_place(entry.point)
            if entry.score is not None and place is not None:
                items[cell] = max(items[cell], place + 1)
        return items
