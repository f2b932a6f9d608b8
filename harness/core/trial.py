"""The words that all stages share."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

Unit = Literal["tokens", "documents", "pairs"]

NEEDLE_ONLY = "control-needle-only"
NO_NEEDLE = "control-no-needle"
CLOSED_BOOK = "closed-book"
ORACLE = "oracle"
REFERENCES = (NEEDLE_ONLY, NO_NEEDLE, CLOSED_BOOK, ORACLE)
"""The conditions of controls and baselines, which stay out of every curve."""

MIN_COVERAGE = 0.95
"""The share of a length's trials that must be scored before anything is concluded from it."""


def is_simulated(model: str) -> bool:
    return model.partition(":")[0] == "sim"


class Outcome(StrEnum):
    HIT = "hit"
    MISS = "miss"
    DECOY = "decoy"
    REFUSED = "refused"
    EMPTY = "empty"
    TRUNCATED = "truncated"
    OVERFLOW = "overflow"
    OUTPUT_LIMIT = "output_limit"
    FILTERED = "filtered"
    ERROR = "error"


class Point(NamedTuple):
    """The coordinates of a trial. With the spec, they determine its prompt."""

    task: str
    condition: str | None
    length: int
    unit: Unit
    depth: float | None
    item: int

    @property
    def id(self) -> str:
        depth = None if self.depth is None else f"d{self.depth * 100:.8g}"
        return "-".join(part for part in (self.task, self.condition, str(self.length), depth, str(self.item)) if part)


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str
    tool: bool = False
    """From the assistant, a tool call; from the user, its result."""


@dataclass(frozen=True)
class Truth:
    """What only the scorer and the simulator may see."""

    answers: tuple[str, ...]
    """Alternative answers, of which one is enough, unless `answer_depths` is set."""
    evidence: str = ""
    """The planted text, which a reply may quote. Empty when the prompt does not hold the answer."""
    decoys: Mapping[str, float | None] = field(default_factory=dict)
    """Each wrong value, and the depth at which it lies."""
    answer_depths: tuple[float | None, ...] = ()
    """Set when every answer is wanted, each for its share of the credit."""
    chance: float = 0.0
    """The score of a reader who picks among the candidates at random."""


@dataclass(frozen=True)
class Trial:
    point: Point
    messages: tuple[Message, ...]
    truth: Truth
    prompt_tokens: int
    actual_depth: float | None = None
    shared_prefix: int = 0
    """How many characters of `text` it has in common with the deeper trials of the same item."""

    # The runner sets these two.
    max_output_tokens: int = 0
    cache_marks: tuple[int, ...] = ()
    """Offsets in `text` at which a prefix ends that another request reads too."""

    @cached_property
    def text(self) -> str:
        return "\n".join(message.content for message in self.messages)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


@dataclass(frozen=True)
class Reply:
    text: str
    stop_reason: str | None = None
    hit_output_cap: bool = False
    refused: bool = False
    thought: bool = False
    """Whether the server reported reasoning apart from `text`."""
    input_tokens: int | None = None
    """The whole prompt as the server counted it, cached tokens included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int | None = None
    served_model: str | None = None
    sent: Mapping[str, Any] = field(default_factory=dict)
    """The decoding settings that the request really carried."""


@dataclass
class Record:
    """One line of trials.jsonl. docs/run-format.md describes the fields."""

    id: str
    task: str
    condition: str | None
    length: int
    unit: Unit
    depth: float | None
    item: int
    prompt_tokens: int
    actual_depth: float | None
    prompt_sha256: str
    expected: str | list[str]
    outcome: Outcome
    score: float | None = None
    reply: str | None = None
    error: str | None = None

    # With these, a reply can be scored again without its prompt.
    echoed: bool = False
    declined: bool = False
    decoys: dict[str, float | None] = field(default_factory=dict)
    needles: list[dict[str, Any]] = field(default_factory=list)
    chance: float = 0.0
    match_score: float | None = None

    verified: bool = False
    input_tokens: int | None = None
    cached_tokens: int = 0
    output_tokens: int | None = None
    stop_reason: str | None = None
    served_model: str | None = None
    sent: dict[str, Any] = field(default_factory=dict)
    latency: float | None = None
    attempts: int = 0

    # These add up over every time that the trial was asked.
    spent_tokens: int = 0
    cost: float | None = None
    saved: float | None = None

    @property
    def point(self) -> Point:
        return Point(self.task, self.condition, self.length, self.unit, self.depth, self.item)
