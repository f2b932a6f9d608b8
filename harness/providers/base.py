"""What the runner asks of a provider."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from harness.core.headings import MODEL
from harness.core.trial import Concessions, Reply, Trial
from harness.inputs.plugins import PREFIX, revision_of
from harness.inputs.tokens import SHIPPED_TOKENIZER
from harness.spec import Part, Role, Spec

MAX_REPLY_BYTES = 10_000_000
_MAX_COUNT = 10**9


class Kind(Enum):
    """The kind of a failure, by what can be done about it."""

    TRANSIENT = auto()  # Try again.
    TIMEOUT = auto()  # Try again, but do not take it for an outage that waiting will end.
    UNREACHABLE = auto()  # Try again, but give up on the run if nothing gets through.
    THROTTLED = auto()  # Everyone waits, and fewer go at once.
    CROWDED = auto()  # The requests fit one by one but not together.
    OVERFLOW = auto()
    OUTPUT_SPENT = auto()
    FILTERED = auto()
    REJECTED = auto()  # This request will never work, but others may.
    UNUSABLE = auto()  # It was answered, but not in a way that can be scored.
    DROPPED = auto()  # We closed the connection ourselves, as the trial asked.
    FATAL = auto()  # No request will work.


CURED_BY_FEWER = (Kind.THROTTLED, Kind.CROWDED)
CURED_BY_WAITING = (Kind.TRANSIENT, Kind.UNREACHABLE, Kind.THROTTLED)
WORTH_RETRYING = (Kind.TIMEOUT, *CURED_BY_FEWER, *CURED_BY_WAITING)
_USUALLY_FREE = (Kind.UNREACHABLE, Kind.THROTTLED, Kind.OVERFLOW, Kind.FILTERED, Kind.REJECTED, Kind.FATAL)


class Failure(Exception):
    """An attempt that gave no usable reply. A provider raises it."""

    def __init__(
        self,
        kind: Kind,
        message: str,
        *,
        retry_after: float | None = None,
        window: int | None = None,
        advice: str = "",
        turned_away: bool | None = None,
        reply: Reply | None = None,
        status: int | None = None,
    ):
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.window = window
        self.status = status
        self.advice = advice  # Kept apart from the message, which is cut if it is long.
        self.turned_away = kind in _USUALLY_FREE if turned_away is None else turned_away  # Known to have cost nothing.
        self.reply = reply  # What came back, if anything did.

    @property
    def explanation(self) -> str:
        return f"{self} {self.advice}".strip()

    @classmethod
    def oversized(cls) -> "Failure":
        return cls(Kind.UNUSABLE, "The reply is above the limit of 10 MB.")

    @classmethod
    def dropped(cls) -> "Failure":
        return cls(Kind.DROPPED, "The request was dropped on purpose.")

    @classmethod
    def unfinished_stream(cls) -> "Failure":
        return cls(Kind.TRANSIENT, "The stream stopped before the reply was finished.")


@dataclass(frozen=True)
class Server:
    """What could be learned of a server without sending it a prompt."""

    engine: str | None = None
    window: int | None = None
    slots: int | None = None
    models: tuple[str, ...] = ()  # The names that it lists.
    trained_window: int | None = None  # The model's own, of which the server may offer only a part.


class Provider(Part, ABC):
    """A way to reach a model. It makes one attempt at a trial, and the client does the pacing and the retries."""

    usual_role = Role.MODEL
    usual_heading = MODEL

    needs_name = True  # Whether --model must have a name after the provider's prefix.
    is_remote = False
    is_simulated = False
    is_in_plain_sight = False  # Whether `identify` sees all that decides its replies, so that they never go stale.
    max_concurrency: int | None = None
    max_output_tokens = 4096  # The default. It is generous because thinking counts against it.
    tokenizer = SHIPPED_TOKENIZER
    vendor: str | None = None  # Whose price list applies.
    price_factor = 1.0  # What the vendor bills here, over its list price.
    states_true_costs = False  # Otherwise a cost in a reply is believed only if it is above the price.
    most_passes = 1  # How many times the service may run the model, and bill it, for one request.
    address: str | None = None
    batch_protocol: str | None = None
    takes_tools = True  # Whether it can declare tools to the model, and give back its calls.
    marks_cache = False  # Whether it wants to be told where the prefixes end that other requests share.
    reads_parts = False  # Whether it wants to be told where each document, pair or tenth of the prompt lies.
    needs_whole_parts = False  # Whether it moves or replaces them, so that tenths will not do.

    def __init__(self, name: str, spec: Spec) -> None:
        self.name = name
        self.spec = spec
        self.options = spec.options_for(self.Options)

    @classmethod
    def takes_plain_text(cls, spec: Spec) -> bool:
        """Say whether the prompt reaches the model as it is, with no chat template around it."""
        return False

    def check(self) -> None:
        """Refuse, before a run folder is made, a model that plainly cannot be asked."""

    async def identify(self) -> dict[str, str]:
        """Give what can be learned for free of the model. If one of these facts changes, it is another model."""
        return {"the model's source": revision_of(self.spec.model)} if self.spec.model.startswith(PREFIX) else {}

    async def open(self) -> Server:
        """Get ready to be asked. It is not called if there is nothing to ask."""
        return Server()

    @abstractmethod
    async def ask(self, trial: Trial) -> Reply:
        """Make one attempt at a trial. Raises Failure."""

    async def close(self) -> None:
        """Let go of what `open` took."""

    def conceding(self, failure: Failure, earlier: Concessions) -> Concessions:
        """Give the concessions with which a request that has failed so might be accepted."""
        return earlier

    def adapting(self, reply: Reply, earlier: Concessions) -> Concessions:
        """Give the concessions that later requests need, going by what this reply shows."""
        return earlier

    def takes_cache_marks(self, concessions: Concessions) -> bool:
        return (self.marks_cache or concessions.needs_cache_marks) and not concessions.no_cache_marks

    def secrets(self) -> list[str]:
        """Give what must never be stored or shown, should the model repeat it."""
        return []

    def most_output(self, trial: Trial) -> int:
        """Give the most output tokens for which one attempt can be billed."""
        return trial.max_output_tokens


def as_count(value: Any) -> int:
    """Give a number of tokens, or 0 for whatever cannot be one."""
    try:
        number = float(value or 0)
    except (TypeError, ValueError, OverflowError):
        return 0
    return round(number) if math.isfinite(number) and 0 < number <= _MAX_COUNT else 0
