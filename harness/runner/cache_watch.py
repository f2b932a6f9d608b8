"""Seeing whether a server's prefix cache works: by the tokens that it reports, or else by the time that it saves."""

from statistics import median

from harness.client.knowledge import ServerKnowledge
from harness.store import Entry
from harness.store.learned import SURELY_CACHEABLE

_READINGS_WASTED = 2.5  # So many of a haystack show a cache to fail,
_SHARE_READ_ANYWAY = 0.1  # beyond this share of the prompts, since caches keep whole blocks and sometimes slip.
_REPLIES_TO_TIME_BY = 3
_LEAST_SECONDS_SAVED = 0.01
_SHARE_THAT_A_LEAD_CAN_TIME = 1 / 3


class CacheWatch:
    """The judge of a length's siblings, which are the replies that follow its lead, the first."""

    def __init__(self, knowledge: ServerKnowledge, longest: int, goes_by_time: bool) -> None:
        """`longest` is the run's longest length. Time shows nothing where the tokens are billed anyway."""
        self._knowledge = knowledge
        self._can_tell_from = min(SURELY_CACHEABLE, longest)
        self._goes_by_time = goes_by_time
        self.is_reported = False
        self._is_a_new_haystack = True
        self._wasted_tokens = 0.0  # On this haystack.
        self._lead: Entry | None = None
        self._sibling_seconds: list[float] = []
        self._earlier_seconds_a_token: list[float] = []

    @property
    def fails(self) -> bool:
        return self._lead is not None and self._wasted_tokens > _READINGS_WASTED * self._lead.prompt_tokens

    def turn_to_a_haystack(self, is_new: bool) -> None:
        """One that was asked before may still be cached, so its lead's time shows nothing."""
        self._is_a_new_haystack = is_new
        self.forgive()

    def forgive(self) -> None:
        self._wasted_tokens = 0

    def note_lead(self, lead: Entry) -> None:
        if self._sibling_seconds:
            self._earlier_seconds_a_token.append(self._seconds_a_token())
        self._lead, self._sibling_seconds = lead, []

    def note_sibling(self, sibling: Entry) -> None:
        cached_share = min(1, sibling.cached_tokens / (sibling.input_tokens or sibling.prompt_tokens))
        if cached_share >= 0.5:
            self.is_reported = True
            self._knowledge.note_prefix_cache("reported")
        if self._goes_by_time and not self.is_reported and self._may_be_cached_by_its_time(sibling):
            cached_share = 1
        if sibling.point.length >= self._can_tell_from:
            waste = (1 - cached_share - _SHARE_READ_ANYWAY) * sibling.prompt_tokens
            self._wasted_tokens = max(0, self._wasted_tokens + waste)

    def _may_be_cached_by_its_time(self, sibling: Entry) -> bool:
        """It is if reading the prompt would take at least as long as this reply was waited for."""
        assert self._lead
        if not self._is_a_new_haystack:
            return True
        self._sibling_seconds.append(sibling.waited)
        seconds_a_token = self._seconds_a_token()
        if self._lead.presumed_cached > (1 - _SHARE_THAT_A_LEAD_CAN_TIME) * self._lead.prompt_tokens:
            seconds_a_token = median([*self._earlier_seconds_a_token, seconds_a_token])
        is_fast = seconds_a_token * sibling.prompt_tokens >= max(_LEAST_SECONDS_SAVED, sibling.waited)
        if is_fast and len(self._sibling_seconds) >= _REPLIES_TO_TIME_BY:
            self._knowledge.note_prefix_cache("timed")
        return is_fast

    def _seconds_a_token(self) -> float:
        """How much longer the lead took than its siblings, for each token that was new in it."""
        assert self._lead
        saved = self._lead.waited - median(self._sibling_seconds)
        return saved / max(1, self._lead.prompt_tokens - self._lead.presumed_cached)
