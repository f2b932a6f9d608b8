"""What a request would take, going by those so far: the server's reading, and the seconds."""

from statistics import median

from harness.core.record import Outcome, Record
from harness.core.trial import REFERENCES
from harness.plans.check import TINY_SIZE
from harness.plans.check.answers import is_reported_as_cached
from harness.store.learned import PrefixCache
from harness.tasks.facts.check import TOGETHER
from harness.tasks.shared.sampling import TOKENS_OF_A_QUESTION

_SHARE_OF_THE_WAIT_THAT_SHOWS_A_CACHE = 0.4
_LEAST_SECONDS_SAVED = 0.015


class Pace:
    """The record of how the server has kept up. Sizes are in our tokens."""

    def __init__(self, is_billed: bool) -> None:
        self.cache: PrefixCache | None = None  # As the latest question about a text that had been read showed it.
        self.tokens_read = 0
        self._is_billed = is_billed
        self._cold_waits: dict[int, float] = {}  # By the prompt's size.
        self._last_cold_wait = 0.0
        self._warm_wait = 0.0
        self._replies: dict[bool, list[Record]] = {True: [], False: []}  # By whether they were asked together.

    @property
    def has_a_cache(self) -> bool:
        return self.cache in ("reported", "timed")

    def note(self, record: Record) -> None:
        if not record.answered_at:
            return
        self._replies[record.condition == TOGETHER].append(record)
        if record.presumed_cached:
            shown = self._cache_shown_by(record)
            is_forgiven = shown == "none" and self.has_a_cache and record.length < TINY_SIZE
            self.cache = self.cache if is_forgiven else shown
            self._warm_wait = record.waited
        elif record.condition not in REFERENCES and record.outcome is not Outcome.TRUNCATED:
            self._cold_waits[record.length] = self._last_cold_wait = record.waited
        spared = record.presumed_cached if self.has_a_cache else 0
        self.tokens_read += max(TOKENS_OF_A_QUESTION, record.prompt_tokens - spared)

    def _cache_shown_by(self, record: Record) -> PrefixCache:
        if is_reported_as_cached(record):
            return "reported"
        cold, warm = self._last_cold_wait, record.waited
        is_fast = warm < _SHARE_OF_THE_WAIT_THAT_SHOWS_A_CACHE * cold and cold - warm > _LEAST_SECONDS_SAVED
        return "timed" if is_fast and not self._is_billed else "none"

    def seconds_for(self, size: int, *, is_cold: bool, is_together: bool = False) -> float:
        """Give the seconds that one request would take."""
        wait = self._warm_wait if self.has_a_cache and not is_cold else self._seconds_to_read(size)
        alike = self._replies[is_together] or self._replies[False]
        writing = [(record.latency or 0) - record.waited for record in alike[-5:]]
        return wait + median(writing or [0])

    def _seconds_to_read(self, size: int) -> float:
        """Each token takes longer the more come before it, so the time of a token is carried on in a straight line."""
        if not self._cold_waits:
            return 0.0
        nearest = min(self._cold_waits, key=lambda other: max(other / size, size / other))
        a_token = self._cold_waits[nearest] / nearest
        shorter = max((other for other in self._cold_waits if 2 * other <= nearest), default=None)
        if shorter and size > nearest:
            slope = (a_token - self._cold_waits[shorter] / shorter) / (nearest - shorter)
            a_token += max(0, slope) * (size - nearest)
        return a_token * size
