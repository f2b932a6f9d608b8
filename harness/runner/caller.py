"""One request, seen through: paced, paid for, and retried while there is hope."""

import time
from dataclasses import dataclass, field

from tenacity import AsyncRetrying, retry_if_exception, wait_random_exponential

from harness.core.errors import MeasurementError
from harness.core.trial import Reply, Trial
from harness.providers.base import Failure, Kind, Provider
from harness.runner.budget import Budget, Prices, Spend
from harness.runner.gauge import Gauge
from harness.runner.pacing import Pacer
from harness.spec import Spec

MAX_WAIT_SECONDS = 900
_BACK_OFF = wait_random_exponential(multiplier=0.25, max=30)
_WORTH_RETRYING = (Kind.PASSING, Kind.UNREACHABLE, Kind.THROTTLED, Kind.CROWDED)


@dataclass
class Bill:
    """What one trial took, over all its attempts."""

    attempts: int = 0
    latency: float | None = None
    spend: Spend = field(default_factory=Spend)
    saved: float = 0.0

    def charge(self, prices: Prices, reply: Reply, expected_tokens: int, rate: float = 1.0) -> Spend:
        read = reply.input_tokens or expected_tokens
        output = reply.output_tokens or len(reply.text) // 3
        cost = rate * prices.cost(read, output, reply.cached_tokens, reply.cache_write_tokens)
        self.saved += prices.cost(read, output) - cost
        self.spend += Spend(read, cost)
        return Spend(read, cost)


class Caller:
    def __init__(self, spec: Spec, provider: Provider, prices: Prices, budget: Budget, concurrency: int) -> None:
        self._retries = spec.retries
        self._provider = provider
        self._prices = prices
        self._budget = budget
        self._pacer = Pacer(concurrency, spec.rpm, spec.tpm)
        self._has_connected = False
        self._stopped: MeasurementError | None = None

    async def call(self, trial: Trial, gauge: Gauge, bill: Bill) -> Reply:
        """Raises the last Failure, or MeasurementError if the whole run must stop."""
        strikes = 0

        def is_worth_retrying(error: BaseException) -> bool:
            nonlocal strikes
            if not isinstance(error, Failure) or error.kind not in _WORTH_RETRYING:
                return False
            # Being turned away among our own other requests is cured by sending fewer, so it uses up no retry.
            strikes += not (self._retries and error.kind in (Kind.THROTTLED, Kind.CROWDED) and self._pacer.in_flight)
            return strikes <= self._retries

        retrying = AsyncRetrying(retry=retry_if_exception(is_worth_retrying), wait=_BACK_OFF, reraise=True)
        try:
            reply: Reply = await retrying(self._attempt, trial, gauge, bill)
        except MeasurementError as error:
            self._stopped = self._stopped or error
            raise
        return reply

    async def _attempt(self, trial: Trial, gauge: Gauge, bill: Bill) -> Reply:
        expected = gauge.expected(trial.prompt_tokens)
        reserved = self._prices.most(gauge.most(trial.prompt_tokens), trial.max_output_tokens)
        await self._budget.reserve(reserved)
        actual = Spend()
        try:
            async with self._pacer.turn(expected):
                if self._stopped:
                    raise self._stopped
                bill.attempts += 1
                started = time.perf_counter()
                try:
                    reply = await self._provider.ask(trial)
                except Failure as failure:
                    if failure.kind is Kind.UNREACHABLE and not self._has_connected:
                        raise MeasurementError(str(failure)) from None
                    self._has_connected = True
                    if failure.kind is Kind.FATAL:
                        raise MeasurementError(f"The server turned the run down. {failure}") from None
                    if (failure.retry_after or 0) > MAX_WAIT_SECONDS:
                        raise MeasurementError(f"The server asks for {failure.retry_after:,.0f} s. {failure}") from None
                    if failure.kind is Kind.PASSING:  # It may have been read, and billed.
                        actual = bill.charge(self._prices, Reply(""), expected)
                    raise
            self._has_connected = True
            bill.latency = round(time.perf_counter() - started, 4)
            actual = bill.charge(self._prices, reply, expected)
            return reply
        finally:
            self._budget.settle(reserved, actual)
