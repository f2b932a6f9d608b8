"""Asking misses again, cold and warm, to tell a faulty prefix cache from a model that forgets.

A real U lies on the cached trials too, since an item's first trial has its needle at the end.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from statistics import median_low
from typing import NamedTuple

from harness.core.record import Outcome
from harness.core.trial import COLD, NEEDLE_ONLY, REFERENCES, WARM, Point, Trial, new_tag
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

    @classmethod
    def of(cls, entry: Entry) -> "Band":
        return cls(entry.point.length.bit_length(), entry.point.task)


class Sample:
    """A band's trials on cached prompts. Where scores are partial, any above their median counts as a hit."""

    def __init__(self, trials: list[Entry]) -> None:
        self.size = len(trials)
        self._median = median_low(entry.score or 0 for entry in trials)
        self.misses = [entry for entry in trials if not self.is_a_hit(entry)]
        self.misses.sort(key=lambda entry: (entry.point.item, entry.point.id))
        self.hits = self.size - len(self.misses)

    def is_a_hit(self, entry: Entry) -> bool:
        return entry.score == 1 or (entry.score or 0) > self._median

    @property
    def recall(self) -> float:
        """With one miss left out, since a miss is why it is looked at."""
        return (self.hits + 1) / (self.size + 1)


class CacheCheck:
    """The check that follows a round with misses on cached prompts. Its evidence grows from round to round."""

    def __init__(self, rechecker: Rechecker, mark_for_the_cache: Callable[[list[Trial]], list[Trial]]) -> None:
        self._rechecker = rechecker
        self._mark_for_the_cache = mark_for_the_cache
        self._evidence: dict[Band, AskedAgain] = defaultdict(AskedAgain)
        self._misses_when_settled: dict[Band, int] = defaultdict(int)
        self._first_readings: set[Point] = set()

    async def run(self) -> bool:
        """Check each band of lengths, shortest first, as far as the allowance goes. False if a cap stood in the way."""
        needles_alone = [entry for entry in self._rechecker.opening_controls() if entry.point.condition == NEEDLE_ONLY]
        if needles_alone and not any(entry.score for entry in needles_alone):  # It cannot do the task even cold.
            return True
        trials = _maybe_cached(self._rechecker.unchecked())
        due = self._samples_that_are_due(trials)
        self._take_in_first_readings(due)

        # Each band first gets its part of the allowance, so that the shortest cannot use it all.
        turns = [(band, number / len(due)) for number, band in enumerate(due, 1)] + [(band, 1) for band in due]
        for band, part in turns:
            if not await self._ask_the_misses(due[band], self._evidence[band], part):
                return False
            if self._evidence[band].cause == "cache":
                self._blame_the_cache(self._evidence[band], trials)

        for band, sample in due.items():
            self._conclude(band, sample)
        return True

    def _samples_that_are_due(self, trials: list[Entry]) -> dict[Band, Sample]:
        bands: dict[Band, list[Entry]] = defaultdict(list)
        for entry in trials:
            bands[Band.of(entry)].append(entry)
        due = {}
        for band in sorted(bands):
            sample = Sample(bands[band])
            has_grown = len(sample.misses) > _GROWTH_BETWEEN_CHECKS * self._misses_when_settled[band]
            if sample.recall > _RECALL_THAT_CLEARS:
                self._rechecker.causes[band] = "model"
            elif has_grown:
                due[band] = sample
        return due

    def _take_in_first_readings(self, due: dict[Band, Sample]) -> None:
        """The first question about a shared haystack is cold, and at any depth. So it is a recheck that is free."""
        if not self._rechecker.experiment.plan.counts_on_a_cache:
            return
        for entry in self._rechecker.unchecked():
            sample = due.get(Band.of(entry))
            is_cold = not entry.presumed_cached and entry.cached_tokens < _FEWEST_CACHED_TOKENS
            is_new = entry.point.depth is not None and entry.point not in self._first_readings
            if sample and is_cold and is_new and entry.score is not None:
                self._first_readings.add(entry.point)
                self._evidence[Band.of(entry)].add_cold(sample.is_a_hit(entry), sample.hits, sample.size)

    async def _ask_the_misses(self, sample: Sample, evidence: AskedAgain, part: float) -> bool:
        rechecker = self._rechecker
        failed_requests = 0
        while not evidence.cause and failed_requests < _MOST_FAILED_REQUESTS:
            miss = sample.misses[evidence.cold % len(sample.misses)]
            requests = 2 if evidence.calls_for_pairs else 1
            if not evidence.points_to_the_server and not rechecker.can_afford(miss, requests, part):
                break
            trial = rechecker.experiment.build(miss.origin).with_tag(new_tag())
            if not rechecker.fits_the_caps(trial, requests):
                return False
            was_scored = await self._ask(trial, sample, evidence)
            failed_requests += not was_scored
        return True

    async def _ask(self, trial: Trial, sample: Sample, evidence: AskedAgain) -> bool:
        """Ask a prompt cold and, in the second step, warm. Say whether the replies could be scored."""
        is_a_pair = evidence.calls_for_pairs
        if is_a_pair:
            trial, _ = self._mark_for_the_cache([trial, trial])
        cold = await self._rechecker.ask(replace(trial, stays_cold=True), COLD)
        if cold.score is None or cold.outcome is Outcome.DEGENERATE:
            return False
        evidence.add_cold(sample.is_a_hit(cold), sample.hits, sample.size)
        if not is_a_pair:
            return True
        warm = await self._rechecker.ask(trial.with_tag(cold.tag), WARM)
        if warm.score is not None:
            evidence.add_pair(sample.is_a_hit(cold), sample.is_a_hit(warm))
        return warm.score is not None

    def _blame_the_cache(self, evidence: AskedAgain, trials: list[Entry]) -> None:
        cold, warm = evidence.hits_cold_in_pairs, evidence.hits_warm_in_pairs
        cause = _CACHE_LOSES_NEEDLES.format(pairs=evidence.pairs, cold=cold, warm=warm)
        self._rechecker.blame_the_server(cause, trials)

    def _conclude(self, band: Band, sample: Sample) -> None:
        evidence = self._evidence[band]
        cause = evidence.cause or ("unknown" if evidence.leaves_doubt else "model")
        assert cause != "cache"
        self._rechecker.causes[band] = cause
        if evidence.cause:
            self._misses_when_settled[band] = len(sample.misses)
            del self._evidence[band]


def _maybe_cached(entries: Collection[Entry]) -> list[Entry]:
    """The scored trials that used the cache. If the server does not report that, any at a depth may have."""
    trials = [entry for entry in entries if entry.score is not None and entry.point.condition not in REFERENCES]
    if any(entry.cached_tokens for entry in entries):
        return [entry for entry in trials if entry.cached_tokens >= _FEWEST_CACHED_TOKENS]
    presumed = [entry for entry in trials if entry.presumed_cached]
    return presumed or [entry for entry in trials if entry.point.depth is not None]
