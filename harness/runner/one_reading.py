"""The order of the requests where many trials share a haystack, so that the server reads it only once.

1. Ask one haystack at a time, short lengths first. Some caches hold one prompt, and some cannot go back.
2. Let a length's first question land before the others go.
3. Send those one by one until the server reports its cache, and then together, unless that makes it fail.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from harness.client.client import ModelClient
from harness.core.trial import ITEMS_A_HAYSTACK, Point, Trial
from harness.runner.cache_watch import CacheWatch
from harness.runner.experiment import Experiment
from harness.runner.rechecks.breakdown import BreakdownWatch
from harness.runner.schedule import MAX_MARKS, MIN_CACHED_TOKENS, keep_busy
from harness.store import Entry, Progress

_WITH_A_CACHE_FOR_EACH_SLOT = ("llama.cpp", "Ollama", "LM Studio", "mlx-lm")  # Each slot would read the text again.


class NoCache(Exception):
    """The end of a round whose size counted on a prefix cache, which has failed at some length."""

    def __init__(self, length: int) -> None:
        self.length = length


class OneReading:
    """The sender of trials that share their haystacks."""

    def __init__(
        self,
        experiment: Experiment,
        client: ModelClient,
        progress: Progress,
        breakdowns: BreakdownWatch,
        ask: Callable[[Trial], Awaitable[None]],
    ) -> None:
        self._experiment, self._client, self._progress = experiment, client, progress
        self._breakdowns, self._ask = breakdowns, ask
        longest = experiment.longest_length
        self._watch = CacheWatch(client.knowledge, longest, goes_by_time=not experiment.prices.known)
        self._at_once = 1 if client.knowledge.server.engine in _WITH_A_CACHE_FOR_EACH_SLOT else client.concurrency
        self._asked_before = {entry.haystack for entry in progress.entries.values()}
        self._haystack: int | None = None
        self._ends: list[int] = []  # Where the haystack's lengths so far end, in characters.
        self._tokens_read = 0  # Of the haystack.

    async def ask_all(self, families: Iterable[list[Point]]) -> None:
        """Ask the families. Raises NoCache."""
        self._haystack = None
        for family in families:
            haystack = family[0].item // ITEMS_A_HAYSTACK
            if haystack != self._haystack:
                await self._breakdowns.check_if_due()  # A control would have pushed the last haystack out of a cache.
                self._turn_to(haystack)
            if not self._experiment.tasks[family[0].task].lengths_share_a_text:
                self._ends, self._tokens_read = [], 0
            await self._ask_a_length(deque(family))

    def _turn_to(self, haystack: int) -> None:
        self._watch.turn_to_a_haystack(is_new=haystack not in self._asked_before)
        self._asked_before.add(haystack)
        self._haystack, self._ends, self._tokens_read = haystack, [], 0

    async def _ask_a_length(self, waiting: deque[Point]) -> None:
        leading = iter([self._lead(waiting)])  # As a job, so that after Ctrl-C its reply has a moment to land.
        await keep_busy(lambda: next(leading, None), self._client, at_once=1)
        while waiting:
            await self._ask_siblings(waiting)

    async def _lead(self, waiting: deque[Point]) -> None:
        """Ask until one question has been answered."""
        while waiting:
            trial = self._experiment.build(waiting.popleft())
            if trial.prompt_tokens >= MIN_CACHED_TOKENS and trial.shared_prefix not in self._ends:
                self._ends.append(trial.shared_prefix)
            if entry := await self._answer_to(trial):
                self._watch.note_lead(entry)
                self._tokens_read = trial.prompt_tokens * trial.shared_prefix // len(trial.text)
                return

    async def _ask_siblings(self, waiting: deque[Point]) -> None:
        """Ask until none is left, or until what is known of the cache changes."""
        watch, length = self._watch, waiting[0].length
        was_reported = watch.is_reported
        at_once = self._at_once if was_reported else 1

        async def ask(point: Point) -> None:
            if entry := await self._answer_to(self._experiment.build(point)):
                watch.note_sibling(entry)

        def next_job() -> Awaitable[None] | None:
            may_go_on = watch.is_reported == was_reported and not watch.fails
            return ask(waiting.popleft()) if waiting and may_go_on else None

        await keep_busy(next_job, self._client, at_once)
        if watch.fails and at_once == 1:
            raise NoCache(length)
        if watch.fails:
            self._at_once = 1
            watch.forgive()

    async def _answer_to(self, trial: Trial) -> Entry | None:
        """Ask a trial, and give its entry if a reply came."""
        concessions = self._client.knowledge.learned.concessions
        marks = self._ends[-MAX_MARKS:] if self._experiment.provider.takes_cache_marks(concessions) else []
        trial = replace(trial, cache_marks=tuple(marks), presumed_cached=min(self._tokens_read, trial.prompt_tokens))
        await self._breakdowns.watch(self._ask, trial, may_wait=True)
        entry = self._progress.entries[trial.point.id]
        return entry if entry.answered_at else None
