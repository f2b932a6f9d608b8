"""A reply's speed: from the server's own timings where it gives them, and else from the times of a stream's events."""

import math
from collections.abc import AsyncIterator, Callable
from time import monotonic

from harness.core.trial import DECODE_RATE, FIRST_TOKEN, PREFILL_RATE, Reply
from harness.providers.pages import as_fields
from harness.providers.wire import END_OF_STREAM, Json

_FEWEST_TOKENS_READ = 200  # Fewer would only show what any request costs.
_SHORTEST_STREAM_SECONDS = 0.002  # Events that come any closer were held back, and sent together.


class Stopwatch:
    """The timer of one request. It starts when it is made."""

    def __init__(self) -> None:
        self._started = monotonic()
        self._first = self._last = 0.0
        self._events = 0

    async def timing(self, events: AsyncIterator[Json], carries_output: Callable[[Json], bool]) -> AsyncIterator[Json]:
        """Pass a stream's events on, and note when those with output come."""
        async for event in events:
            if event["type"] != END_OF_STREAM and carries_output(event):
                self.note_output()
            yield event

    def note_output(self) -> None:
        self._last = monotonic()
        self._first = self._first or self._last
        self._events += 1

    def measures(self, tokens_read: int | None, tokens_streamed: int | None) -> dict[str, float]:
        """Give what the times show. Each count is None if it is not known, and its rate is then left out."""
        if not self._events:
            return {}
        waited, streamed_for = self._first - self._started, self._last - self._first
        measures = {FIRST_TOKEN: waited, **_prefill(tokens_read, waited)}
        if tokens_streamed and streamed_for >= _SHORTEST_STREAM_SECONDS:
            # The count may include the token that ends a reply, which has no text.
            tokens_an_event = 1 if tokens_streamed == self._events + 1 else tokens_streamed / self._events
            measures[DECODE_RATE] = tokens_an_event * (self._events - 1) / streamed_for
        return measures


def own_timings(response: Json, reply: Reply, tokens_read: int | None) -> dict[str, float]:
    """Give the measures that llama.cpp has under `timings`, and vLLM under `metrics`."""
    timings, metrics = as_fields(response.get("timings")), as_fields(response.get("metrics"))
    if seconds := _positive(timings, "prompt_ms") / 1000:
        tokens_read = round(_positive(timings, "prompt_n"))
        decode_rate = _positive(timings, "predicted_per_second") if _positive(timings, "predicted_n") > 1 else 0
    elif seconds := _positive(metrics, "time_to_first_token_ms") / 1000:
        decode_seconds = _positive(metrics, "generation_time_ms") / 1000
        decode_rate = ((reply.output_tokens or 1) - 1) / decode_seconds if decode_seconds else 0
    else:
        return {}
    measures = {FIRST_TOKEN: seconds + _positive(metrics, "queue_time_ms") / 1000, **_prefill(tokens_read, seconds)}
    return measures | ({DECODE_RATE: decode_rate} if decode_rate else {})


def _prefill(tokens_read: int | None, seconds: float) -> dict[str, float]:
    return {PREFILL_RATE: tokens_read / seconds} if tokens_read and tokens_read >= _FEWEST_TOKENS_READ else {}


def _positive(fields: Json, name: str) -> float:
    value = fields.get(name)
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else 0.0
