"""What a model and its server have shown of themselves. It is stored with the run, so it is learned only once."""

from dataclasses import dataclass
from operator import add
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict

from harness.core.trial import Concessions, Makeup

CauseOfMisses = Literal["server", "unknown", "model"]
PrefixCache = Literal["reported", "timed", "none"]  # How one was seen to work, or that none was.
SURELY_CACHEABLE = 4500  # Some services cache no prompt of under 4,096 tokens.


def weightier(*causes: CauseOfMisses | None) -> CauseOfMisses | None:
    """Give the cause that stands for a run, of those that its checks have found."""
    return next((cause for cause in get_args(CauseOfMisses) if cause in causes), None)


class CountedPrompt(NamedTuple):
    """A prompt's size in our tokens and in the server's."""

    makeup: Makeup
    ours: int
    theirs: int


@dataclass(frozen=True)
class Attempts:
    """Counts of the requests that were sent under one condition."""

    sent: int = 0
    overlapping: int = 0  # Sent while another was in flight.
    failed: int = 0  # Failed in a way that is worth another attempt.
    broke: int = 0  # Those of the failed that were not merely throttled.

    def __add__(self, other: "Attempts") -> "Attempts":
        return Attempts(*map(add, vars(self).values(), vars(other).values()))


class Learned(BaseModel):
    """The stored facts, which only `ServerKnowledge` adds to. docs/run-format.md describes the fields."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    concessions: Concessions = Concessions()
    output_needs_room: bool = False
    batch_queue_tokens: int | None = None

    gives_stop_reasons: bool = False
    dropped_a_reply: bool = False
    thinks: bool = False
    begins_in_thought: bool = False
    answered_as: str | None = None

    fixed_count: int | None = None
    counted_prompts: tuple[CountedPrompt, ...] = ()
    template_tokens: int = 0
    count_margin: float = 1.0
    price_margin: float = 1.0
    served_by: str | None = None
    prefix_cache: PrefixCache | None = None
    refusals_window: int | None = None
    no_cache_at: int | None = None

    attempts: dict[str, Attempts] = {}
    last_failure: str | None = None
    rechecked_until: str | None = None
    cause_of_misses: CauseOfMisses | None = None

    def real_count(self, reported: int | None) -> int | None:
        """Give the server's count of a prompt, unless it is what this server says whatever the prompt."""
        return None if not reported or reported <= (self.fixed_count or 0) else reported

    def lacks_a_cache_for(self, longest: int) -> bool:
        """Say whether a cache has failed, at a length that speaks for a run with this longest one."""
        return self.prefix_cache == "none" and (self.no_cache_at or 0) >= min(SURELY_CACHEABLE, longest)

    def cached_tokens(self, reported: int, presumed: int) -> int:
        """Give how many of a prompt's tokens the server had no need to read."""
        return reported or (presumed if self.prefix_cache == "timed" else 0)

    def joined(self, other: "Learned") -> "Learned":
        """Give what two runs of one model have learned between them."""
        habits = (
            "gives_stop_reasons",
            "thinks",
            "begins_in_thought",
            "answered_as",
            "served_by",
            "prefix_cache",
            "no_cache_at",
        )
        facts = {name: getattr(self, name) or getattr(other, name) for name in habits}
        facts["cause_of_misses"] = weightier(self.cause_of_misses, other.cause_of_misses)
        return self.model_copy(update=facts)
