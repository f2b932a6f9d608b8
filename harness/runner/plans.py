"""What to ask next, given what has been answered."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from harness.core.trial import REFERENCES, Outcome, Point
from harness.runner.ledger import Ledger
from harness.spec import Spec
from harness.tasks import Task

Round = Iterable[list[Point]]
"""Families of trials that share a prefix. The runner finishes one round before it takes the next."""


class Plan(Protocol):
    shortfall: str | None
    """Why the plan ended without reaching its aim, if it did."""

    def rounds(self, ledger: Ledger) -> Iterator[Round]: ...

    def points(self, ledger: Ledger) -> Iterable[Point]:
        """The trials that a complete run has, as far as they are known."""

    def cells(self) -> Counter[Point]:
        """The number of trials that each cell is due, over all shards."""


class Grid:
    """Item by item, so that a run that stops early has still covered every cell evenly."""

    shortfall: str | None = None

    def __init__(self, spec: Spec, tasks: Sequence[Task]) -> None:
        self._tasks = tasks
        self._shard = spec.shard or (1, 1)

    def rounds(self, ledger: Ledger) -> Iterator[Round]:
        yield self._families()

    def points(self, ledger: Ledger) -> Iterable[Point]:
        return (point for family in self._families() for point in family)

    def cells(self) -> Counter[Point]:
        return sum((task.cells() for task in self._tasks), Counter())

    def _families(self) -> Iterator[list[Point]]:
        index, shards = self._shard
        for item in range(max(task.items for task in self._tasks)):
            families = (family for task in self._tasks if item < task.items for family in task.families(item))
            # A family stays whole, for the cache. Adding the item gives every shard every length in turn.
            yield from (family for number, family in enumerate(families) if (item + number) % shards == index - 1)


class Search:
    """Each round tries one length, at every depth, on items that have not been seen."""

    MAX_TRIALS = 5000
    MAX_BARREN_ROUNDS = 8

    def __init__(self, spec: Spec, task: Task) -> None:
        self._spec = spec
        self._task = task
        self.shortfall: str | None = None

    def rounds(self, ledger: Ledger) -> Iterator[Round]:
        from harness.stats.posterior import Posterior, candidate_lengths  # A grid need not wait for numpy.

        yield ([point] for point in self.points(ledger))  # On resuming, those that were not scored.
        assert self._spec.max_length
        lengths = candidate_lengths(self._spec.min_length, self._spec.max_length, self._spec.precision)
        posterior = Posterior(lengths, self._spec.threshold)
        seen: set[str] = set()
        ceiling = lengths[-1] + 1
        item = barren = 0
        while True:
            news = {key: e for key, e in ledger.entries.items() if key not in seen and e.point.depth is not None}
            seen |= news.keys()
            item = max([item, *(entry.point.item + 1 for entry in news.values())])
            scored = [(entry.point.length, entry.score) for entry in news.values() if entry.score is not None]
            posterior.observe(scored)
            barren = 0 if scored else barren + 1
            for entry in news.values():
                if entry.outcome in (Outcome.OVERFLOW, Outcome.TRUNCATED) and entry.point.length < ceiling:
                    ceiling, barren = entry.point.length, 0
            posterior.restrict(ceiling)
            if posterior.is_settled(self._spec.precision):
                return
            if item >= (self._spec.trials or self.MAX_TRIALS):
                self.shortfall = f"The search did not reach its precision in {item:,} trials. Raise --trials to go on."
                return
            if barren > self.MAX_BARREN_ROUNDS or ceiling <= lengths[0]:
                self.shortfall = "The search stopped, because its trials are not being scored."
                return
            length = posterior.next_length()
            # Later rounds are larger, since each trial then moves the estimate less.
            depths = self._task.depths(length) * (1 + item // 100)
            yield [[self._task.point(self._task.condition, length, at, item + n)] for n, at in enumerate(depths)]

    def points(self, ledger: Ledger) -> Iterable[Point]:
        return [entry.point for entry in ledger.entries.values() if entry.point.condition not in REFERENCES]

    def cells(self) -> Counter[Point]:
        return Counter()


def make_plan(spec: Spec, tasks: Sequence[Task]) -> Plan:
    return Search(spec, tasks[0]) if spec.max_length else Grid(spec, tasks)
