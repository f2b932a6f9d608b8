"""How long the rest of a run will take, going by the trials so far."""

from statistics import fmean, linear_regression

from harness.core.record import Record
from harness.core.trial import RECHECKS
from harness.runner.forecast import Forecast


class TimeLeft:
    """The estimate. A request takes some time of its own, and some more for each token that the server reads."""

    def __init__(self, forecast: Forecast) -> None:
        self._seen: list[tuple[int, float]] = []  # Each request's tokens, and its share of the server's time.
        self.expect(forecast)

    def expect(self, forecast: Forecast) -> None:
        """Take a forecast of what is still to be asked."""
        self._counts_on_a_cache = forecast.read_tokens is not None
        self.requests = forecast.trials + forecast.controls
        self._tokens = (forecast.read_tokens or forecast.input_tokens) - forecast.scorer_tokens

    def note(self, record: Record) -> None:
        tokens = record.input_tokens or record.prompt_tokens
        if self._counts_on_a_cache:
            tokens = max(0, tokens - (record.cached_tokens or record.presumed_cached))
        if record.condition not in RECHECKS:
            self.requests -= 1
            self._tokens -= tokens
        if record.latency is not None:
            self._seen.append((tokens, record.latency / max(1, record.in_flight)))

    def seconds(self, elapsed: float) -> float | None:
        """Give the time left, or None if nothing shows it. `elapsed` takes in pauses, retries and scoring too."""
        if self.requests <= 0 or len({tokens for tokens, _ in self._seen}) < 2:
            return None
        tokens, seconds = zip(*self._seen, strict=True)
        a_token, a_request = linear_regression(tokens, seconds)
        if a_token < 0:
            a_token, a_request = 0, fmean(seconds)
        elif a_request < 0:
            a_token, a_request = sum(seconds) / sum(tokens), 0
        at_the_server = a_request * self.requests + a_token * max(0, self._tokens)
        return at_the_server + max(0, elapsed - sum(seconds)) / len(seconds) * self.requests
