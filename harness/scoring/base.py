"""What the runner asks of a scorer."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

from harness.client.client import ModelClient
from harness.core.headings import SCORING
from harness.core.trial import AnswerKey
from harness.inputs.plugins import PREFIX, call_sync_or_async, load_callable, revision_of
from harness.spec import Part, Role, Spec, catalogue, flag
from harness.store import Manifest, RunFolder
from harness.store.folder import Ruling

Connect = Callable[[Spec], Awaitable[ModelClient]]
"""Gives a client for the model that a spec names. What it spends counts against the run's caps."""


@dataclass(frozen=True)
class ScoringRun:
    """What a scorer may need of the run."""

    connect: Connect
    folder: RunFolder
    manifest: Manifest
    answer_keys: Sequence[AnswerKey]
    is_a_rescore: bool = False
    shared_rulings: dict[str, Ruling] = field(default_factory=dict)  # Of the runs that this one is compared with.


class ScorerError(Exception):
    """The error of a reply that cannot be scored now. The message is for the user, and says what to do."""


class Scorer(Part, ABC):
    """A way to mark a reply against its answers, from 0 to 1."""

    usual_role = Role.MODEL  # If such an option changes, the stored replies are scored again.
    usual_heading = SCORING

    is_instant: ClassVar[bool] = False
    """Whether it answers at once and for nothing. Otherwise each reply is put on disk before it is scored."""
    is_guarded: ClassVar[bool] = True
    """Whether a reply that echoes the prompt or gives a decoy scores 0. A published protocol may know neither."""
    is_shown_beside_ours: ClassVar[bool] = False  # Whether each record also gets the score of ucurve's own matcher.
    answers_are_patterns: ClassVar[bool] = False
    has_own_deadline: ClassVar[bool] = False  # Otherwise each call gets --timeout.

    address: str | None = None  # Of the model that it asks.

    def __init__(self, name: str, spec: Spec) -> None:
        self.name = name
        self.spec = spec
        self.options = spec.options_for(self.Options)

    def identify(self) -> dict[str, Any]:
        """Give what decides its scores, beside its name."""
        deciding = [name for name, option in self.declared_options().items() if option.role is not Role.SETTING]
        stored = self.spec.stored()
        identity = {flag(name): stored.get(name) for name in deciding}
        if self.name.startswith(PREFIX):
            identity["source"] = revision_of(self.name)
        return identity

    async def revision(self) -> dict[str, str]:
        """Give what can be learned for free of a model that it asks. If that changes, it is another scorer."""
        return {}

    def check(self, answers: Sequence[str], wants_all: bool) -> None:
        """Raise InputError for an answer key with which even a perfect model could not score."""

    def forecast(self, keys: Sequence[AnswerKey], replies: int, is_checked: bool) -> tuple[int, float | None]:
        """Give the input tokens and the USD that scoring so many replies will take. None is an unknown cost."""
        return 0, 0.0

    async def open(self, run: ScoringRun) -> None:
        """Get ready to score. A scorer that asks a model gets its client here."""

    @abstractmethod
    async def score(self, question: str, answers: Sequence[str], reply: str) -> float:
        """Give a score from 0 to 1. One of the answers is enough. If this raises, the reply is kept unscored."""


class Matcher(Scorer):
    """A scorer that compares the reply with each answer."""

    is_instant = True

    @abstractmethod
    def matches(self, reply: str, answer: str) -> bool:
        """Say whether the reply gives this answer."""

    async def score(self, question: str, answers: Sequence[str], reply: str) -> float:
        return float(any(self.matches(reply, answer) for answer in answers))


def make_scorer(name: str, spec: Spec) -> Scorer:
    """Make the scorer that has this name."""
    return cast(Scorer, catalogue.SCORER.find(name)(name, spec))


class Function(Scorer):
    """The scorer of a user's function, which takes the question, the answers and the reply, and gives 0 to 1."""

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self._function = load_callable(name)

    async def score(self, question: str, answers: Sequence[str], reply: str) -> float:
        return cast(float, await call_sync_or_async(lambda: self._function(question, list(answers), reply)))
