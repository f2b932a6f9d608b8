"""run.json: what a run is. docs/run-format.md describes the fields."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from harness.core.record import Finite, Fraction, Natural
from harness.core.trial import Point, Unit
from harness.inputs.plugins import PREFIX
from harness.inputs.tokens import SHIPPED_TOKENIZER
from harness.spec import Role, flag
from harness.store.learned import Learned

FORMAT_VERSION = 1
LEAST_JUDGE_RATE = 0.9

Cap = Literal["max_cost", "max_input_tokens", "max_time"]
OF_THE_PROMPTS = (Role.PROMPT, Role.WORDING, Role.FILE)


class Stored(BaseModel):
    """The base of what run.json holds."""

    model_config = ConfigDict(defer_build=True)


class PlannedCell(Stored):
    """A cell of the grid, with the number of trials that it is due."""

    task: str
    condition: str | None
    length: Natural
    unit: Unit
    depth: Fraction | None
    trials: Natural

    @classmethod
    def listed(cls, cells: Mapping[Point, int]) -> list[Self]:
        return [cls.model_validate(point._asdict() | {"trials": trials}) for point, trials in cells.items()]

    @property
    def point(self) -> Point:
        """The cell's point for item 0."""
        return Point(self.task, self.condition, self.length, self.unit, self.depth, 0)


class PublishedSet(Stored):
    """What it takes to give a published benchmark's own figure."""

    title: str
    grader: str
    rows: list[PlannedCell]  # How many the data have in each subset, which is a cell's condition, and at each length.
    departures: list[str]  # From the protocol, as far as they are known before the run.
    pooled_subsets: list[str] = []
    """Set if its figure is the mean over these, at each length. Otherwise each subset has a figure of its own."""
    full_rows: int | None = None  # In each cell, if the protocol says.


class TaskTraits(Stored):
    """What a task declares of itself, so that its results can be read without it."""

    unit: Unit = "tokens"
    version: int = 1
    has_depth: bool = True
    repeats_items: bool = False
    has_endless_items: bool = True
    possible_values: Finite | None = None
    scorer: str = "match"
    published_curves: str | None = None
    usual_arrangement: str | None = None
    harder: str | None = None
    published_set: PublishedSet | None = None
    part: str = "tenth"
    wants_calls: bool = False
    tool_tokens: Natural = 0
    for_more_items: str = ""


class Conclusion(Stored):
    """Why a plan ended."""

    reached: bool  # Whether the plan ended because it had its answer, and not because it could not go on.
    reason: str
    is_open: bool = False  # Whether that answer is that it cannot tell, so that more trials would go on with it.


class PlanTraits(Stored):
    """What run.json says of a run's plan. The plan's own state lies under a key that is its name."""

    model_config = ConfigDict(extra="allow")

    name: str = "grid"
    command: str = "run"
    conclusion: Conclusion | None = None
    stopped_at_cap: Cap | None = None  # The cap that ended the last command.
    finished_at: str | None = None  # When the latest reply had come, as a command last brought the run to its end.

    @property
    def state(self) -> dict[str, Any]:
        return (self.model_extra or {}).get(self.name) or {}

    @property
    def has_its_answer(self) -> bool:
        """Whether the plan has ended so that what it had no need to ask is not missing."""
        return bool(self.conclusion and self.conclusion.reached)


class StoredScale(Stored):
    """How the server's token count relates to ours, as run.json keeps it."""

    ratio: Finite = Field(gt=0)
    overhead: Finite
    exact: bool
    learned: bool
    mixed: bool = False


class Preflight(Stored):
    """What was known of the server, and of the output cap, before the first long prompt was sent."""

    output_cap: int = Field(ge=1)
    advertised_window: int | None = None
    engine: str | None = None
    window: int | None = None
    slots: int | None = None
    gauges: dict[str, StoredScale] = {}
    sizing: dict[str, StoredScale] = {}


class JudgeCheck(Stored):
    """How a judge did on replies whose right verdict is known."""

    class NearMisses(Stored):
        """How it did on one kind of wrong answer on the right subject."""

        kind: str
        answers: Natural
        rejected: Natural

    judge: str
    right_answers: Natural
    accepted: Natural
    wrong_answers: Natural
    rejected: Natural
    unreadable: Natural
    near_misses: list[NearMisses] = []  # Each kind has a rate of its own, so that the easy cases cannot hide it.

    @property
    def passed(self) -> bool:
        accepts = self.accepted >= LEAST_JUDGE_RATE * self.right_answers
        rejects = self.rejected >= LEAST_JUDGE_RATE * self.wrong_answers
        is_exact = all(near.rejected >= LEAST_JUDGE_RATE * near.answers for near in self.near_misses)
        return accepts and rejects and is_exact

    def sentence(self) -> str:
        accepts, rejects = self.accepted / max(1, self.right_answers), self.rejected / max(1, self.wrong_answers)
        text = (
            f"The judge {self.judge} accepted {self.accepted} of {self.right_answers} reference answers "
            f"({accepts:.0%}), and rejected {self.rejected} of {self.wrong_answers} wrong answers ({rejects:.0%})."
        )
        if any(near.rejected < near.answers for near in self.near_misses):
            rates = ", ".join(f"{near.rejected} of {near.answers} with {near.kind}" for near in self.near_misses)
            text += f" Of wrong answers on the right subject, it rejected {rates}."
        if self.unreadable:
            text += f" {self.unreadable} of its verdicts could not be read."
        return text if self.passed else f"{text} That is under the {LEAST_JUDGE_RATE:.0%} that each rate needs."


class Submission(Stored):
    """A batch that has been paid for, or may have been, and whose results are not yet stored."""

    tag: str  # With a trial's id, it names the reserve that was made for that trial.
    points: list[Point]
    output_cap: int
    time: Finite = 0.0
    upload: str | None = None
    batch_id: str | None = None


class Manifest(Stored):
    """All that run.json holds."""

    spec: dict[str, Any]
    fingerprint: dict[str, Any]
    digests: dict[str, str]
    planned: list[PlannedCell] = []
    preflight: Preflight
    remarks: list[str] = []
    format_version: int = FORMAT_VERSION

    given: list[str] = []
    roles: dict[str, Role] = {}
    revision: dict[str, str] | None = {}  # None in a folder from before revisions were stored.
    simulated: bool = False
    default_tokenizer: str = SHIPPED_TOKENIZER
    tasks: dict[str, TaskTraits] = {}
    plan: PlanTraits = Field(default_factory=PlanTraits)
    scoring: dict[str, Any] = {}
    judge_check: JudgeCheck | None = None
    judge_revision: dict[str, str] = {}
    judge_names: list[str] = []
    judge_address: str | None = None
    learned: Learned = Field(default_factory=Learned)
    submissions: list[Submission] = []
    collected_batches: list[str] = []
    from_first_release: bool = False

    def document(self) -> dict[str, Any]:
        """Give run.json's content, with `batches`, which is the first release's form of `submissions`."""
        batches = {batch.batch_id: [point.id for point in batch.points] for batch in self.submissions}
        return self.model_dump() | {"batches": batches}

    @property
    def model_name(self) -> str:
        """The model's name. With a cure, it is another model."""
        return " + ".join(filter(None, [self.spec["model"], self.spec.get("cure")]))

    def scorer_of(self, task: str) -> str:
        return self.spec.get("scorer") or self.tasks.get(task, TaskTraits()).scorer

    def option_differences(self, other: "Manifest", roles: Collection[Role]) -> dict[str, str]:
        """Give each option with one of the roles whose values differ, with a phrase for the user."""
        differences = {}
        for name, role in (other.roles | self.roles).items():
            ours, theirs = self.fingerprint.get(name), other.fingerprint.get(name)
            is_in_both = name in self.fingerprint and name in other.fingerprint
            # An option that one release lacks counts only if it says who answers. The hashes vouch for the prompts.
            counts = is_in_both or (role is Role.MODEL and bool(ours or theirs))
            if role in roles and counts and ours != theirs:
                differences[name] = f"{flag(name)} ({ours!r} against {theirs!r})"
        return differences

    def revision_differences(self, other: "Manifest") -> list[str]:
        """Give what shows that the two models are not one. What either run could not learn does not count."""
        ours, theirs = self.revision or {}, other.revision or {}
        is_of_another_kind = ours and theirs and not ours.keys() & theirs.keys()
        if is_of_another_kind and not self.spec["model"].startswith(PREFIX):
            return [f"the kind of server (one reports {next(iter(ours))}, and the other {next(iter(theirs))})"]
        return fact_differences(ours, theirs)

    def judge_differences(self, other: "Manifest") -> list[str]:
        """Give what shows that a judge of one name was not one model in the two runs."""
        differences = fact_differences(self.judge_revision, other.judge_revision)
        if self.judge_names and other.judge_names and self.judge_names != other.judge_names:
            differences.append(f"the name in its replies ({self.judge_names[-1]} against {other.judge_names[-1]})")
        return differences

    def input_differences(self, other: "Manifest") -> list[str]:
        """Give what makes two sets of prompts different whatever their options say."""
        causes = [name for name, digest in self.digests.items() if other.digests.get(name, digest) != digest]
        for name in self.tasks.keys() & other.tasks.keys():
            ours, theirs = self.tasks[name], other.tasks[name]
            if ours.unit != theirs.unit:
                causes.append(f"the unit of {name}'s lengths ({ours.unit} against {theirs.unit})")
            if ours.version != theirs.version:
                causes.append(f"the version of {name} ({ours.version} against {theirs.version})")
        return causes

    def scorer_differences(self, other: "Manifest") -> list[str]:
        for task in sorted(self.tasks.keys() & other.tasks.keys()):
            if self.scorer_of(task) != other.scorer_of(task):
                return [f"--scorer ({self.scorer_of(task)!r} against {other.scorer_of(task)!r})"]
        names = [name for name in self.scoring | other.scoring if self.scoring.get(name) != other.scoring.get(name)]
        return [f"the scorer's {name}" for name in names]


def fact_differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    """Give a phrase for each fact of a model that both sides know, and that differs."""
    differing = [name for name in ours if theirs.get(name, ours[name]) != ours[name]]
    return [f"{name} ({_brief(ours[name])} against {_brief(theirs[name])})" for name in differing]


def _brief(fact: str) -> str:
    is_hash = len(fact) >= 40 and fact.isalnum()
    return fact[:10] if is_hash else fact
