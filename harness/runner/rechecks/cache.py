"""Asking misses again, cold and warm, to tell a faulty prefix cache from a model that forgets.

A real U lies on the cached trials too, since an item's first trial has its needle at the end.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from harness.core.record import Outcome
from harness.core.trial import COLD, NEEDLE_ONLY, REFERENCES, WARM, Trial, new_tag
from harness.runner.rechecks.base import Rechecker
from harness.stats.asked_again import AskedAgain
from harness.store import Entry

_FEWEST_CACHED_TOKENS = 64  # A chat template alone may be cached.
_RECALL_THAT_CLEARS = 0.85  # Stray misses show nothing of the server.
_GROWTH_BETWEEN_CHECKS = 4
_MOST_FAILED_REQUESTS = 3
_CACHE_LOSES_NEEDLES = (
    "The server's prefix cache loses needles. Of {pairs} prompts that were asked twice, {cold} hit with no cache and "
    "{warm} on a warm one. The trials that may have used the cache are not scored. Turn it off (vLLM "
    "--no-enable-prefix-caching, SGLang --disable-radix-cache, llama.cpp --no-cache-prompt), and give the same "
    "command again."
)


class Band(NamedTuple):
    """The lengths of one task that lie between two powers of two."""

    power: int
    task: str


class CacheCheck:
    """The check that follows a round with misses on cached prompts. Its evidence grows from round to round."""

    def __init__(self, rechecker: Rechecker, mark_for_the_cache: Callable[[list[Trial]], list[Trial]]) -> None:
        self._rechecker = rechecker
        self._mark_for_the_cache = mark_for_the_cache
        self._evidence: dict[Band, AskedAgain] = defaultdict(AskedAgain)
        self._misses_when_settled: dict[Band, int] = defaultdict(int)

    async def run(self) -> bool:
        """Check each band of lengths, shortest first, as far as the allowance goes. False if a cap stood in the way."""
        needles_alone = [entry for entry in self._rechecker.opening_controls() if entry.point.condition == NEEDLE_ONLY]
        if needles_alone and not any(entry.score for entry in needles_alone):  # It cannot do the task even cold.
            return True
        trials = _maybe_cached(self._rechecker.unchecked())
        bands: dict[Band, list[Entry]] = defaultdict(list)
        for entry in trials:
            bands[Band(entry.point.length.bit_length(), entry.point.task)].append(entry)

        due = [band for band in sorted(bands) if self._is_due(band, bands[band])]
        # Each band first gets its part of the allowance, so that the shortest cannot use it all.
        turns = [(band, number / len(due)) for number, band in enumerate(due, 1)] + [(band, 1) for band in due]
        for band, part in turns:
            if not await self._ask_the_misses(bands[band], self._evidence[band], part):
                return False
            if self._evidence[band].cause == "cache":
                self._blame_the_cache(self._evidence[band], trials)

        for band in due:
            evidence = self._evidence[band]
            cause = evidence.cause or ("unknown" if evidence.leaves_doubt else "model")
            assert cause != "cache"
            self._rechecker.client.knowledge.note_cause_of_misses(cause)
            if evidence.cause:
                self._misses_when_settled[band] = sum(entry.is_a_miss for entry in bands[band])
                del self._evidence[band]
        return True

    def _is_due(self, band: Band, trials: list[Entry]) -> bool:
        misses = sum(entry.is_a_miss for entry in trials)
        has_grown = misses > _GROWTH_BETWEEN_CHECKS * self._misses_when_settled[band]
        return has_grown and _likely_recall(trials) <= _RECALL_THAT_CLEARS

    async def _ask_the_misses(self, trials: list[Entry], evidence: AskedAgain, part: float) -> bool:
        rechecker = self._rechecker
        misses = [entry for entry in trials if entry.is_a_miss]
        misses.sort(key=lambda entry: (entry.point.item, entry.point.id))
        failed_requests = 0
        while not evidence.cause and failed_requests < _MOST_FAILED_REQUESTS:
            miss = misses[evidence.cold % len(misses)]
            requests = 2 if evidence.calls_for_pairs else 1
            if not evidence.points_to_the_server and not rechecker.can_afford(miss, requests, part):
                break
            trial = rechecker.experiment.build(miss.origin).with_tag(new_tag())
            if not rechecker.fits_the_caps(trial, requests):
                return False
            was_scored = await self._ask(trial, evidence, len(trials) - len(misses), len(trials))
            failed_requests += not was_scored
        return True

    async def _ask(self, trial: Trial, evidence: AskedAgain, hits_in_the_run: int, trials_in_the_run: int) -> bool:
        """Ask a prompt cold and, in the second step, warm. Say whether the replies could be scored."""
        is_a_pair = evidence.calls_for_pairs
        if is_a_pair:
            trial, _ = self._mark_for_the_cache([trial, trial])
        cold = await self._rechecker.ask(replace(trial, stays_cold=True), COLD)
        if cold.score is None or cold.outcome is Outcome.DEGENERATE:
            return False
        evidence.add_cold(cold.score == 1, hits_in_the_run, trials_in_the_run)
        if not is_a_pair:
            return True
        warm = await self._rechecker.ask(trial.with_tag(cold.tag), WARM)
        if warm.score is not None:
            evidence.add_pair(cold.score == 1, warm.score == 1)
        return warm.score is not None

    def _blame_the_cache(self, evidence: AskedAgain, trials: list[Entry]) -> None:
        cold, warm = evidence.hits_cold_in_pairs, evidence.hits_warm_in_pairs
        cause = _CACHE_LOSES_NEEDLES.format(pairs=evidence.pairs, cold=cold, warm=warm)
        self._rechecker.blame_the_server(cause, trials)


def _maybe_cached(entries: Collection[Entry]) -> list[Entry]:
    """The scored trials that used the cache. If the server does not report that, any at a depth may have."""
    trials = [entry for entry in entries if entry.score is not None and entry.point.condition not in REFERENCES]
    if any(entry.cached_tokens for entry in entries):
        return [entry for entry in trials if entry.cached_tokens >= _FEWEST_CACHED_TOKENS]
    return [entry for entry in trials if entry.point.depth is not None]


def _likely_recall(trials: Collection[Entry]) -> float:
    """A miss is why they are looked at, so one miss is left out."""
    hits = sum(entry.score == 1 for entry in trials)
    return (hits + 1) / (len(trials) + 1)
