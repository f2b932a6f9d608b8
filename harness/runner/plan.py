"""What the runner asks of a plan."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from harness.core.headings import SEARCH
from harness.core.trial import REFERENCES, Point, Trial
from harness.spec import Part, Spec
from harness.store.manifest import Conclusion, PlanTraits
from harness.store.progress import Progress
from harness.tasks import Task

Round = Iterable[list[Point]]
"""Families of trials. Those of one family share a prefix, and the first holds the others' prefixes."""


class Sender(Protocol):
    """What a plan may do with the model, if the way in which its trials arrive matters."""

    @property
    def concurrency(self) -> int: ...

    def build(self, point: Point) -> Trial: ...

    async def ask_all(self, families: Round) -> None:
        """In the order that suits a prefix cache."""

    async def send(self, trials: Iterable[Trial], at_once: int) -> None:
        """In the order given."""

    def sharing_a_prefix(self, family: list[Trial]) -> list[Trial]:
        """Marked for the cache, if the service needs that. The first holds the others' prefixes."""


class Plan(Part, ABC):
    usual_heading = SEARCH

    name = "own plan"
    """Runs whose plans have different names cannot share a folder."""
    knows_its_trials = False
    """Whether its forecast is a count, and not a guess."""

    asks_controls_alone = False
    """Whether they go one at a time."""

    def __init__(self, spec: Spec, tasks: Sequence[Task]) -> None:
        self.spec = spec
        self.tasks = tasks
        self.options = spec.options_for(self.Options)
        self.conclusion: Conclusion | None = None
        """Set this before `rounds` ends, to say why it ends. A plan that has reached its answer is complete."""

    @classmethod
    def is_called_for(cls, spec: Spec) -> bool:
        """Whether this built-in plan is the one that the options ask for."""
        return False

    @classmethod
    def check_spec(cls, spec: Spec) -> None:
        """Refuse options with which this plan cannot work."""

    @classmethod
    def lengths(cls, spec: Spec) -> Sequence[int]:
        """The lengths in tokens that the tasks must be ready for, shortest first."""
        return spec.lengths

    @abstractmethod
    def rounds(self, progress: Progress) -> Iterator[Round]:
        """The runner finishes one round, and adds it to `progress`, before it takes the next.

        On a resume it starts again from the top. Trials that are already scored are not asked again.
        """

    async def send(self, families: Round, sender: Sender) -> None:
        """Ask what is outstanding of a round, when it is asked live."""
        await sender.ask_all(families)

    def points(self, progress: Progress) -> Iterable[Point]:
        """The trials that a complete run has, as far as they are known."""
        return [entry.point for entry in progress.entries.values() if entry.point.condition not in REFERENCES]

    def cells(self) -> Counter[Point]:
        """The number of trials that each cell is due, over all shards, where that is known beforehand."""
        return Counter()

    def forecast(self, progress: Progress) -> Iterable[Point]:
        """The trials that are still to be asked, or some like them."""
        return (point for point in self.points(progress) if not progress.is_settled(point))

    def traits(self) -> PlanTraits:
        return PlanTraits(name=self.name)
