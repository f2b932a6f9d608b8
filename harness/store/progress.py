"""What a run has done so far: little enough of each record that memory does not grow with the replies."""

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from harness.core.record import CutOff, Miss, Outcome, Record
from harness.core.trial import RECHECKS, REFERENCES, Point
from harness.store.learned import Learned


class Entry(NamedTuple):
    """The little of a record that a run keeps in memory."""

    point: Point
    outcome: Outcome
    score: float | None
    awaits_scorer: bool = False
    prompt_mark: int = 0  # Equal for equal prompts with equal answers, within one process.
    prompt_tokens: int = 0
    input_tokens: int | None = None
    verified: bool = False
    echoed: bool = False
    cut_off: CutOff | None = None
    ran_to_cap: bool = False
    has_stop_reason: bool = True
    served_model: str | None = None
    error: str | None = None
    tag: str | None = None
    leaked_value: str | None = None
    leaked_from: str | None = None
    leak_chance: float = 0.0
    answered_at: str = ""
    cached_tokens: int = 0
    prompt_of: Point | None = None
    first_reply: str | None = None
    haystack: int | None = None
    presumed_cached: int = 0
    waited: float = 0.0
    miss: Miss | None = None

    @property
    def origin(self) -> Point:
        """The point from which the prompt was built."""
        return self.prompt_of or self.point

    @property
    def is_a_recheck(self) -> bool:
        return self.point.condition in RECHECKS

    @property
    def is_a_miss(self) -> bool:
        """Whether it is a trial that was scored, and got less than full marks."""
        return self.score is not None and self.score < 1 and self.point.condition not in REFERENCES

    @classmethod
    def of(cls, record: Record) -> "Entry":
        derived: dict[str, Any] = {
            "point": record.point,
            "prompt_mark": prompt_mark(record.prompt_sha256, record.expected),
            "ran_to_cap": bool(record.cut_off) or record.stop_reason in ("length", "max_tokens"),
            "has_stop_reason": bool(record.stop_reason),
            "served_model": record.served_model and sys.intern(record.served_model),
            "error": record.error and sys.intern(record.error),
            "answered_at": record.answered_at or "",
        }
        return cls._make(derived[name] if name in derived else getattr(record, name) for name in cls._fields)


def prompt_mark(sha256: str, expected: str | list[str]) -> int:
    """Give a number that is equal for equal prompts with equal answers, within one process."""
    return hash((sha256, str(expected)))


class Progress:
    """The trials that a run has so far, as `entries` by their ids."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.entries: dict[str, Entry] = {}
        self.last_answered = ""
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        self.entries[record.id] = Entry.of(record)
        self.last_answered = max(record.answered_at or "", self.last_answered)

    def is_settled(self, point: Point) -> bool:
        """Say whether asking a trial again would be a waste. A filter gives the same verdict every time."""
        entry = self.entries.get(point.id)
        if entry is None:
            return False
        return entry.score is not None or entry.awaits_scorer or entry.outcome is Outcome.FILTERED

    @property
    def has_replies(self) -> bool:
        return any(entry.score is not None or entry.awaits_scorer for entry in self.entries.values())


def length_ceiling(entries: Iterable[Entry]) -> int | None:
    """Give the shortest length at which the server has refused or cut a prompt."""
    unread = (entry for entry in entries if entry.outcome in (Outcome.OVERFLOW, Outcome.TRUNCATED))
    return min((entry.point.length for entry in unread), default=None)


def unchecked_misses(learned: Learned, entries: Iterable[Entry]) -> int:
    """Count the misses for which the server has yet to be checked."""
    since = learned.rechecked_until
    return 0 if since is None else sum(entry.answered_at > since and entry.is_a_miss for entry in entries)


def cached_tokens(learned: Learned, entries: Iterable[Entry]) -> int:
    """Count the tokens that the server took from its prefix cache, as it reported them or as its speed shows."""
    answered = (entry for entry in entries if entry.answered_at)
    cached = ((learned.cached_tokens(entry.cached_tokens, entry.presumed_cached), entry) for entry in answered)
    return sum(min(tokens, entry.input_tokens or entry.prompt_tokens) for tokens, entry in cached)
