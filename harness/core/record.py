"""What is kept of a trial."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from harness.core.messages import Call, WantedCall
from harness.core.trial import FIRST_TOKEN, Point, Unit


def _whole(count: object) -> object:
    """A user's function may have given a count with a fraction."""
    return round(count) if isinstance(count, float) and math.isfinite(count) else count


Count = Annotated[int, BeforeValidator(_whole)]
Natural = Annotated[int, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Finite = Annotated[float, Field(allow_inf_nan=False)]

CutOff = Literal["answer", "thinking", "window"]
"""Why the output ran out: a plain answer reached the cap, thinking used up the cap, or the server allowed less."""


def now() -> str:
    """Give the time as a record holds it. Such times sort as text."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Outcome(StrEnum):
    """How a trial ended. The first six have a score."""

    HIT = "hit"
    MISS = "miss"
    DECOY = "decoy"
    REFUSED = "refused"
    EMPTY = "empty"
    DEGENERATE = "degenerate"
    TRUNCATED = "truncated"
    OVERFLOW = "overflow"
    OUTPUT_LIMIT = "output_limit"
    FILTERED = "filtered"
    ERROR = "error"


class Miss(StrEnum):
    """What was wrong with a reply that had to call a tool."""

    NO_CALL = "no_call"
    CALL_IN_TEXT = "call_in_text"
    WRONG_TOOL = "wrong_tool"
    WRONG_ARGUMENTS = "wrong_arguments"
    MALFORMED_ARGUMENTS = "malformed_arguments"


FAILED_ANSWERS = (Outcome.MISS, Outcome.DECOY, Outcome.REFUSED, Outcome.EMPTY, Outcome.DEGENERATE)
SCORED = (Outcome.HIT, *FAILED_ANSWERS)


@dataclass
class Record:
    """A trial and what became of it: one line of trials.jsonl. docs/run-format.md describes the fields."""

    id: str
    task: str
    condition: str | None
    length: Natural
    unit: Unit
    depth: Fraction | None
    item: Natural
    prompt_tokens: Natural
    actual_depth: Finite | None
    prompt_sha256: str
    expected: str | list[str]
    outcome: Outcome
    score: Fraction | None = None
    reply: str | None = None
    error: str | None = None

    # With these, a reply can be scored again without its prompt.
    echoed: bool = False
    declined: bool = False
    decoys: dict[str, Finite | None] = field(default_factory=dict)
    needles: list[dict[str, Any]] = field(default_factory=list)
    chance: Fraction = 0.0
    match_score: Fraction | None = None

    verified: bool = False
    input_tokens: Count | None = None
    cached_tokens: Count = 0
    output_tokens: Count | None = None
    stop_reason: str | None = None
    served_model: str | None = None
    served_by: str | None = None
    sent: dict[str, Any] = field(default_factory=dict)
    latency: Finite | None = None
    attempts: Natural = 0

    # The first three add up over every time that the trial was asked.
    spent_tokens: Count = 0
    cost: Finite | None = None
    saved: Finite | None = None
    reserved_tokens: Count = 0

    question: str | None = None
    evidence: str | None = None
    raw_reply: str | None = None
    reasoning: str | None = None
    began_in_thought: bool = False
    cut_off: CutOff | None = None
    awaits_scorer: bool = False
    answered_at: str | None = None
    cache_marks: list[Natural] = field(default_factory=list)

    tag: str | None = None
    prompt_of: Point | None = None
    first_reply: str | None = None
    in_flight: Natural = 0
    leaked_value: str | None = None
    leaked_from: str | None = None
    leak_chance: Finite = 0.0

    attention: list[Fraction] = field(default_factory=list)
    needle_part: Natural | None = None
    cure_tokens: Natural = 0
    measures: dict[str, Finite] = field(default_factory=dict)

    haystack: Natural | None = None
    presumed_cached: Natural = 0
    output_cap: Natural | None = None

    wanted_call: WantedCall | None = None
    calls: list[Call] = field(default_factory=list)
    miss: Miss | None = None

    @property
    def point(self) -> Point:
        return Point(self.task, self.condition, self.length, self.unit, self.depth, self.item)

    @property
    def origin(self) -> Point:
        """The point from which the prompt was built."""
        return self.prompt_of or self.point

    @property
    def answers(self) -> list[str]:
        return [self.expected] if isinstance(self.expected, str) else self.expected

    @property
    def whole_reply(self) -> str:
        """The text as it came. `raw_reply` is stored only where it differs from `reply`."""
        return (self.reply or "") if self.raw_reply is None else self.raw_reply

    @property
    def waited(self) -> float:
        """The seconds to its first token or, if those are not known, to its end."""
        return self.measures.get(FIRST_TOKEN, self.latency or 0)

    @property
    def is_scorable(self) -> bool:
        """Whether it holds a reply for a scorer to look at, as against a failure or a cut prompt."""
        return self.score is not None or self.awaits_scorer or self.cut_off is not None
