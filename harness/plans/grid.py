"""Every length at every depth."""

from collections import Counter
from collections.abc import Iterable, Iterator

from harness.core.errors import log
from harness.core.trial import Point
from harness.runner.plan import FactsInstead, Plan, Round
from harness.spec import Spec
from harness.store import Progress
from harness.tasks.base import DEFAULT_ITEMS
from harness.tasks.shared.sampling import Sampling


class Grid(Plan):
    """The plan that asks every cell, item by item, so that a run which stops early has covered them evenly."""

    name = "grid"
    knows_its_trials = True

    @classmethod
    def is_called_for(cls, spec: Spec) -> bool:
        return True

    def rounds(self, progress: Progress) -> Iterator[Round]:
        self._catch_up_with(progress)
        yield self.families()
        while any(task.grow(progress) for task in self.tasks):
            log.warning("The haystacks disagree, so more of them are read.")
            self.has_grown = True
            yield self.families()

    def points(self, progress: Progress) -> Iterable[Point]:
        self._catch_up_with(progress)
        return (point for family in self.families() for point in family)

    def at_most(self, progress: Progress) -> Iterable[Point] | None:
        if not self.counts_on_a_cache:
            return None
        largest = Grid(self.spec, [task.at_its_largest() for task in self.tasks])
        if largest.cells() == self.cells():
            return None
        return (point for family in largest.families() for point in family if not progress.is_settled(point))

    def with_facts(self) -> FactsInstead | None:
        trials, lengths = self.spec.trials or DEFAULT_ITEMS, self.spec.lengths
        depths = [percent / 100 for percent in self.spec.depths]
        sent, read = trials * len(depths) * sum(lengths), Sampling(depths).tokens_read(trials, lengths)
        return FactsInstead(f"--task facts --trials {trials}", sent, read)

    def _catch_up_with(self, progress: Progress) -> None:
        """Grow as an earlier command did."""
        for task in self.tasks:
            while task.grow(progress):
                pass

    def cells(self) -> Counter[Point]:
        return sum((task.cells() for task in self.tasks), Counter())

    def families(self) -> Iterator[list[Point]]:
        """Give every item's families, item by item."""
        for place in range(max(len(task.asked_items) for task in self.tasks)):
            yield from self.families_of(place)

    def families_of(self, place: int) -> Iterator[list[Point]]:
        """Give the trials of the item at this place in the tasks' order, but for those of other shards."""
        shard, shards = self.spec.shard or (1, 1)
        tasks = (task for task in self.tasks if place < len(task.asked_items))
        families = (family for task in tasks for family in task.families(task.asked_items[place]))
        for number, family in enumerate(families):
            # A family or a haystack stays whole, for the cache. Adding the item gives every shard every length in turn.
            turn = place if self.tasks[0].shares_haystacks else family[0].item + number
            if turn % shards == shard - 1:
                yield family
