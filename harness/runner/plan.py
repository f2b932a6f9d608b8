"""What a plan is: it says which trials come next and when to stop, and it reviews the stored run."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from pydantic import BaseModel

from harness.client.client import ModelClient
from harness.core.headings import SEARCH
from harness.core.record import Record
from harness.core.review import Review, Table
from harness.core.trial import REFERENCES, Point, Trial
from harness.spec import Part, Spec
from harness.store import Conclusion, Entry, Manifest, PlanTraits, Progress
from harness.tasks import Task

if TYPE_CHECKING:
    from harness.results.fit.figures import Figures

Round = Iterable[list[Point]]  # Families of trials, each of which opens with the one that holds the others' prefixes.


@dataclass(frozen=True)
class FactsInstead:
    """What the same job would take with the task facts, on a server that has a prefix cache."""

    flags: str
    input_tokens: int
    read_tokens: int
    cost: float | None = None


class Sender(Protocol):
    """What a plan may do with the model, if the way in which its trials arrive matters."""

    client: ModelClient
    concurrency: int
    build: Callable[[Point], Trial]

    async def ask_all(self, families: Round) -> None:
        """Ask a round's trials, in the order that suits a prefix cache."""

    async def read_once(self, families: Round) -> None:
        """Ask trials that share their haystacks, one haystack at a time."""

    async def send(self, trials: Iterable[Trial], at_once: int) -> None:
        """Send trials in the order given, so many at once."""

    async def ask(self, trial: Trial) -> Record:
        """Send one trial, while no other is in flight, and give its record."""

    async def reply_to(self, trial: Trial) -> str:
        """Send a request that leaves no record, and give its visible answer, which is empty if it failed."""

    async def recheck(self, trial: Trial, condition: str) -> Entry:
        """Ask a trial's prompt again, as a control."""

    def sharing_a_prefix(self, family: list[Trial]) -> list[Trial]:
        """Mark a family for the cache, if the service needs that. The first holds the others' prefixes."""

    def records(self) -> list[Record]:
        """Give the run's records so far."""

    def store(self, state: BaseModel) -> None:
        """Store the plan's state, which has changed in the middle of a round."""

    def show(self, table: Table) -> None:
        """Pass on rows of the plan's table that have just landed."""


class Plan(Part, ABC):
    """A way of measuring. It chooses a run's trials, and says afterwards what they show."""

    usual_heading = SEARCH

    name = "own plan"  # Runs whose plans have different names cannot share a folder.
    command = "run"  # The command that goes on with its runs.
    implied_options: tuple[str, ...] = ()  # Those that the command sets itself, and has no flag for.
    reading = "harness.results.source:Reading"  # The class that says how fits and comparisons may read its trials.
    knows_its_trials = False  # Whether its forecast is a count, and not a guess.
    gives_a_verdict = False  # Whether its trials are worth nothing without one, so that a failed premise stops it.
    depends_on_the_threshold = False  # Whether --threshold decides what it asks.
    studies_the_server = False  # Whether the server is its subject, so that its misses need no rechecks.
    seeks_failures = False  # Whether it sends what the server may refuse, so that a refusal needs no warning.
    asks_controls_alone = False  # Whether they go one at a time.
    draws_fresh_values = False  # Whether each trial has a key and a value of its own, so that a leak cannot score.

    def __init__(self, spec: Spec, tasks: Sequence[Task]) -> None:
        self.spec = spec
        self.tasks = tasks
        self.options = spec.options_for(self.Options)
        self.conclusion: Conclusion | None = None
        """Set this before `rounds` ends, to say why it ends. A plan that has reached its answer is complete."""
        self.has_grown = False  # Set this before a round that its forecast did not allow for, to have a new one made.
        self.state: BaseModel | None = None  # What its review needs beside the records. It is kept in run.json.

    @staticmethod
    def review(fit: "Figures") -> Review:
        """Say what a stored run shows. A claim in the review sets the exit code, if the run's premises hold."""
        from harness.results.fit.answers import usual_review  # A run with no report need not wait for pandas.

        return usual_review(fit)

    @classmethod
    def has_its_own_review(cls) -> bool:
        """Say whether the review is the point of the run, so that it is shown even with --no-report."""
        return cls.review is not Plan.review

    @classmethod
    def is_called_for(cls, spec: Spec) -> bool:
        """Say whether this built-in plan is the one that the options ask for."""
        return False

    @classmethod
    def check_spec(cls, spec: Spec) -> None:
        """Refuse options with which this plan cannot work."""

    @classmethod
    def lengths(cls, spec: Spec) -> Sequence[int]:
        """Give the lengths in tokens that the tasks must be ready for, shortest first."""
        return spec.lengths

    def doubts(self) -> Iterable[str]:
        """Give the sentences that a user should read before anything is spent."""
        return ()

    def fit_the_server(self, manifest: Manifest, progress: Progress) -> None:
        """Take in the server's window, and how it counts, after the controls and after each round."""

    @abstractmethod
    def rounds(self, progress: Progress) -> Iterator[Round]:
        """Yield the trials, round by round. The runner adds each round to `progress` before it takes the next.

        On a resume it starts again from the top. Trials that are already scored are not asked again.
        """

    async def send(self, families: Round, sender: Sender) -> None:
        """Ask what is outstanding of a round, when it is asked live."""
        await (sender.read_once if self.counts_on_a_cache else sender.ask_all)(families)

    @property
    def counts_on_a_cache(self) -> bool:
        """Whether it asks so many questions of each haystack that the server must have a prefix cache."""
        return any(task.counts_on_a_cache for task in self.tasks)

    def do_without_a_cache(self) -> None:
        """Cut the plan down to what it would ask of a task whose trials share nothing."""
        for task in self.tasks:
            task.counts_on_a_cache = False

    def with_facts(self) -> "FactsInstead | None":
        """Give about what this plan would take with the task facts. None if it cannot have that."""
        return None

    def points(self, progress: Progress) -> Iterable[Point]:
        """Give the trials that a complete run has, as far as they are known."""
        return [entry.point for entry in progress.entries.values() if entry.point.condition not in REFERENCES]

    def cells(self) -> Counter[Point]:
        """Give the number of trials that each cell is due, over all shards, where that is known beforehand."""
        return Counter()

    def forecast(self, progress: Progress) -> Iterable[Point]:
        """Give the trials that are still to be asked, or some like them."""
        return (point for point in self.points(progress) if not progress.is_settled(point))

    def at_most(self, progress: Progress) -> Iterable[Point] | None:
        """Give the most that a plan which decides as it goes may still ask. None if that is not known."""
        return None

    def differences_from(self, earlier: PlanTraits) -> list[str]:
        """Give what makes an earlier run of this plan another experiment."""
        return []

    def traits(self) -> PlanTraits:
        """Give what run.json says of the plan."""
        own = {self.name: self.state.model_dump(mode="json")} if self.state else {}
        return PlanTraits.model_validate({"name": self.name, "command": self.command, **own})
