"""What the rungs show together: up to where the server works, from where it fails, and why."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from harness.core.record import Outcome, Record
from harness.core.trial import REFERENCES
from harness.plans.check import PAST_THE_WINDOW, Cause, CheckState
from harness.plans.check.cuts import with_cuts_marked
from harness.plans.check.rung import Known, Rung
from harness.tasks.facts.check import LONE

_WHATEVER_THE_MODEL = ("refused", "truncated", "crash", "cache")
_SAME_SIGHT = 1.5
_SHARE_OF_THE_LONGEST = 0.4


class Ladder:
    """A check's records, by length."""

    def __init__(self, records: Iterable[Record], state: CheckState) -> None:
        self.state = state
        self.records: list[Record] = []
        by_size: dict[int, list[Record]] = defaultdict(list)
        for record in sorted(records, key=_in_order_of_answer):
            is_of_a_rung = record.condition not in (*REFERENCES, PAST_THE_WINDOW)
            (by_size[record.length] if is_of_a_rung else self.records).append(record)
        apart = [Rung(size, with_cuts_marked(by_size[size]), state) for size in sorted(by_size)]
        self.records += [record for rung in apart for record in rung.records]
        self.all_rungs = [replace(rung, known=_known_beside(rung, apart)) for rung in apart]
        self.rungs = [rung for rung in self.all_rungs if not self.is_past_the_window(rung)]

    def at(self, size: int) -> Rung:
        return next(rung for rung in self.all_rungs if rung.size == size)

    def is_past_the_window(self, rung: Rung) -> bool:
        return self.state.too_long is not None and rung.size >= self.state.too_long

    @cached_property
    def ratio(self) -> float | None:
        """The most of the server's tokens for each of ours, in the longer prompts. None if it gives no counts."""
        return _ratio_in(self.records)

    def tokens_of(self, record: Record) -> int:
        """Give a prompt's length in the server's tokens. If that has no count, go by the texts before it."""
        if _was_counted(record) and record.input_tokens:
            return record.input_tokens
        earlier = [each for each in self.records if each.haystack is None or each.haystack < (record.haystack or 0)]
        return round(record.prompt_tokens * (_ratio_in(earlier) or 1))

    def length_of(self, rung: Rung) -> int:
        return self.tokens_of(rung.typical_request)

    def sight_of(self, rung: Rung) -> int:
        """Give how many tokens before a prompt's end the earliest fact that was found lay."""
        return round((1 - rung.first_place_seen) * self.length_of(rung))

    @cached_property
    def first_failure(self) -> Rung | None:
        return next((rung for rung in self.rungs if rung.standing == "fails"), None)

    @cached_property
    def last_success(self) -> Rung | None:
        """The longest rung that works, below any that fails."""
        failure = self.first_failure
        below = [rung for rung in self.rungs if not failure or rung.size < failure.size]
        return next((rung for rung in reversed(below) if rung.standing == "works"), None)

    @property
    def works_up_to(self) -> int | None:
        return self.length_of(self.last_success) if self.last_success else None

    @property
    def fails_from(self) -> int | None:
        return self.length_of(self.first_failure) if self.first_failure else None

    @cached_property
    def fault(self) -> Rung | None:
        """The shortest rung that points to the server."""
        return next(filter(self._points_to_the_server, self.rungs), None)

    @property
    def cause(self) -> Cause | None:
        if self.state.replays:
            return "cache"
        if self.fault:
            return self.fault.cause
        if not self.first_failure:
            return None
        return "crash" if self.state.aftermath == "broken" else "recall"

    def _points_to_the_server(self, rung: Rung) -> bool:
        if rung.cause in (None, "recall"):
            return False
        if rung.cause in _WHATEVER_THE_MODEL:
            return True
        if not self.last_success and rung is not self.first_failure:  # A weak model does these by itself.
            return False
        failing = [other for other in self.rungs if other.standing == "fails"]  # A cut may leave less than it lets by.
        sees_further_elsewhere = max(map(self.sight_of, failing)) > _SAME_SIGHT * self.sight_of(rung)
        return rung.cause == "degenerate" or not sees_further_elsewhere


def _known_beside(rung: Rung, rungs: list[Rung]) -> Known:
    others = [other for other in rungs if other is not rung]
    return Known(
        answers_together=any(other.works_together for other in others if other.size < rung.size),
        misses_are_real=any(other.fails_together and other.has_confirmed_misses for other in others),
        garbage_is_real=any(other.writes_garbage for other in others),
        cache_is_bad=any(other.has_a_bad_cache for other in others),
    )


def _in_order_of_answer(record: Record) -> tuple[bool, str, str]:
    return record.answered_at is None, record.answered_at or "", record.id


def _ratio_in(records: list[Record]) -> float | None:
    counted = [record for record in records if _was_counted(record) and record.condition != LONE]
    least = _SHARE_OF_THE_LONGEST * max((record.prompt_tokens for record in counted), default=0)
    ratios = [(each.input_tokens or 0) / each.prompt_tokens for each in counted if each.prompt_tokens >= least]
    return max(ratios, default=None)


def _was_counted(record: Record) -> bool:
    return record.verified and record.outcome is not Outcome.TRUNCATED
