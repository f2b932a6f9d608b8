"""Every length at every depth."""

from collections import Counter
from collections.abc import Iterable, Iterator

from harness.core.trial import Point
from harness.runner.plan import Plan, Round
from harness.spec import Spec
from harness.store import Progress


class Grid(Plan):
    """The plan that asks every cell, item by item, so that a run which stops early has covered them evenly."""

    name = "grid"
    knows_its_trials = True

    @classmethod
    def is_called_for(cls, spec: Spec) -> bool:
        return True

    def rounds(self, progress: Progress) -> Iterator[Round]:
        yield self.families()

    def points(self, progress: Progress) -> Iterable[Point]:
        return (point for family in self.families() for point in family)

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
            # A family stays whole, for the cache. Adding the item gives every shard every length in turn.
            if (family[0].item + number) % shards == shard - 1:
                yield family
