"""Holding requests back: by the user's rates, and whenever the server pushes back."""

import asyncio
import math
from time import monotonic

from harness.providers.base import CURED_BY_FEWER, Failure, Kind


class Pacer:
    """Concurrency halves when the server throttles, and creeps back with every success."""

    def __init__(self, concurrency: int, rpm: float | None, tpm: int | None) -> None:
        self.in_flight = 0
        self._ceiling = self._limit = float(concurrency)
        self._rpm, self._tpm = rpm or math.inf, tpm or math.inf
        self._next_turn = self._paused_until = self._last_cut = 0.0
        self._someone_left = asyncio.Event()

    async def enter(self, tokens: int) -> float:
        """Wait for a turn, and give the time at which it began."""
        while self.in_flight >= int(self._limit) or self._delay() > 0:
            if self.in_flight >= int(self._limit):
                self._someone_left.clear()
                await self._someone_left.wait()
            else:
                await asyncio.sleep(self._delay())
        started = monotonic()
        self._next_turn = started + 60 * max(1 / self._rpm, tokens / self._tpm)
        self.in_flight += 1
        return started

    def leave(self) -> None:
        self.in_flight -= 1
        self._someone_left.set()

    def succeeded(self) -> None:
        self._limit = min(self._ceiling, self._limit + self._limit**-0.5)

    def failed(self, failure: Failure, started: float) -> None:
        self._paused_until = max(self._paused_until, monotonic() + (failure.retry_after or 0))
        # A burst of refusals is one piece of news, so requests sent before the last cut do not cut again.
        if failure.kind in CURED_BY_FEWER and started >= self._last_cut:
            self._last_cut = monotonic()
            self._limit = max(1, self._limit / 2)
            if failure.kind is Kind.CROWDED:  # Memory, unlike a rate limit, does not come back.
                self._ceiling = self._limit

    def _delay(self) -> float:
        return max(self._next_turn, self._paused_until) - monotonic()
