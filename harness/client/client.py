"""The client of one model: it sees a request through, paced, paid for, and retried while there is hope."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, retry_if_result, wait_random_exponential

from harness.client.budget import Account
from harness.client.guard import Guard
from harness.client.knowledge import ServerKnowledge
from harness.core.errors import MeasurementError
from harness.core.record import now
from harness.core.trial import Reply, Trial, new_tag
from harness.providers import Failure, Kind, Provider
from harness.providers.base import CURED_BY_FEWER, CURED_BY_WAITING, WORTH_RETRYING

DEFAULT_CONCURRENCY = 8
MAX_WAIT_SECONDS = 900
OUTAGE_SECONDS = 120.0
FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15
_FAILURES_OF_A_LONG_OUTAGE = 4
Result = Reply | Failure
Patience = Callable[[RetryCallState], bool]


class Pacer:
    """The turnstile of one model's requests. Concurrency halves when the server throttles, and then creeps back."""

    def __init__(self, concurrency: int, rpm: float | None, tpm: int | None) -> None:
        self.in_flight = self.entries = 0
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
        self.entries += 1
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


@dataclass
class Effort:
    """What one trial took, over all its attempts."""

    attempts: int = 0
    latency: float | None = None
    saved: float = 0.0
    tag: str | None = None  # That of the last attempt.
    in_flight: int = 0  # Our requests at the server, with this one, as it was last sent or answered: the higher count.


@dataclass
class Outage:
    """A spell in which the server failed every request."""

    began_at: str
    failures: int = 0
    was_unreachable: bool = False

    @property
    def is_long(self) -> bool:
        return self.was_unreachable or self.failures >= _FAILURES_OF_A_LONG_OUTAGE


class ModelClient:
    """The sender of one model's requests. It paces them, pays for them and retries them."""

    def __init__(self, provider: Provider, knowledge: ServerKnowledge, account: Account) -> None:
        spec = provider.spec
        wanted = spec.concurrency or knowledge.server.slots or DEFAULT_CONCURRENCY
        self.concurrency = min(wanted, provider.max_concurrency or wanted)
        self.provider = provider
        self.account = account
        self.knowledge = knowledge
        self.guard = Guard(provider, knowledge)
        self._pacer = Pacer(self.concurrency, spec.rpm, spec.tpm)
        self._rides_out_outages = provider.is_remote and not spec.is_given("retries")
        self._has_connected = False
        self._successes = 0
        self._outage_began: float | None = None
        self._ongoing_outage: Outage | None = None
        self.outage: Outage | None = None  # The first that has ended since the server was last checked.
        self._stopped: MeasurementError | None = None
        self._stopping = asyncio.Event()

    def stop(self, cause: MeasurementError) -> None:
        """Send nothing more. What is in flight may still land."""
        self._stopped = self._stopped or cause
        self._stopping.set()

    async def ask(self, trial: Trial, effort: Effort | None = None) -> Result:
        """Give a trial's reply, or its last failure. Raises MeasurementError if the whole run must stop."""
        attempt = partial(self._attempt, trial, effort or Effort())
        has_run_out = self._new_patience()
        try:
            result = await attempt()
            # Most requests succeed at once, and tenacity would add a twentieth to their CPU.
            return await self._retry(result, attempt, has_run_out) if _is_worth_retrying(result) else result
        except MeasurementError as error:
            self.stop(error)
            raise

    async def _retry(self, result: Result, attempt: Callable[[], Awaitable[Result]], stop: Patience) -> Result:
        """Go on from a first attempt that has failed."""
        retrying = AsyncRetrying(
            retry=retry_if_result(_is_worth_retrying),
            stop=stop,
            wait=wait_random_exponential(FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS),
            sleep=self._pause,
            retry_error_callback=_last_result,
        )
        async for turn in retrying:
            if turn.retry_state.attempt_number > 1:
                result = await attempt()
            turn.retry_state.set_result(result)
        return result

    def _new_patience(self) -> Patience:
        """Give the rule that says when to give up on one request."""
        retries_left = self.provider.spec.retries
        successes = self._successes

        def has_run_out(state: RetryCallState) -> bool:
            nonlocal retries_left, successes
            failure = _last_result(state)
            is_excused = self._is_no_fault_of_its_own(failure, others_got_through=self._successes > successes)
            successes = self._successes
            if not retries_left:
                return not is_excused
            if not (is_excused and failure.kind in CURED_BY_FEWER):
                retries_left -= 1
            return False

        return has_run_out

    def _is_no_fault_of_its_own(self, failure: Failure, others_got_through: bool) -> bool:
        """Whether the request is worth another attempt even when its retries are used up."""
        if failure.kind in CURED_BY_FEWER and self._pacer.in_flight and self.provider.spec.retries:
            return True
        if not self._rides_out_outages or failure.kind not in CURED_BY_WAITING or failure.reply:
            return False
        is_outage = failure.kind is Kind.THROTTLED or not others_got_through
        return is_outage and monotonic() - (self._outage_began or 0) < OUTAGE_SECONDS

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)

    async def _attempt(self, trial: Trial, effort: Effort) -> Result:
        if trial.stays_cold and effort.attempts:
            trial = trial.with_tag(new_tag())
        account, budget = self.account, self.account.budget
        attempt = budget.new_name()
        turn = await self._pacer.enter(self.knowledge.most_tokens(trial) if self.provider.spec.tpm else 0)
        try:
            # A reply that lands meanwhile may change what is known of the server's counts, and so the reserve.
            while True:
                if self._stopped:
                    raise self._stopped
                reserve = account.reserve_for(trial, attempt)
                if await budget.wait_for_room(reserve.input_tokens, reserve.cost or 0):
                    break
            budget.start_request(reserve)
            effort.attempts += 1
            effort.tag, effort.in_flight = trial.tag, self._pacer.in_flight
            sent, entries = monotonic(), self._pacer.entries
            try:
                result = await self.guard.ask(trial)
                effort.saved += account.settle(reserve, trial, result)
            finally:
                budget.end_request()
            was_overtaken = self._pacer.entries > entries  # Another may have come and gone meanwhile.
            effort.in_flight = max(effort.in_flight, self._pacer.in_flight, 2 if was_overtaken else 1)
            self.knowledge.note_attempt(trial, result, effort.in_flight)
            if isinstance(result, Reply):
                effort.latency = round(monotonic() - sent, 4)
                self._succeeded()
            else:
                self._failed(result, turn)
            return result
        finally:
            self._pacer.leave()

    def _succeeded(self) -> None:
        self._has_connected = True
        self._successes += 1
        self._outage_began = None
        self.outage, self._ongoing_outage = self.outage or self._ongoing_outage, None
        self._pacer.succeeded()

    def _failed(self, failure: Failure, turn: float) -> None:
        if failure.kind is Kind.UNREACHABLE and not self._has_connected:
            raise MeasurementError(failure.explanation)
        self._has_connected = True
        if failure.kind is Kind.FATAL:
            raise MeasurementError(f"The server turned the run down. {failure.explanation}")
        if (failure.retry_after or 0) > MAX_WAIT_SECONDS:
            raise MeasurementError(f"The server asks for {failure.retry_after:,.0f} s. {failure.explanation}")
        if failure.kind in CURED_BY_WAITING:
            self._outage_began = self._outage_began or monotonic()
        if failure.kind in (Kind.TRANSIENT, Kind.UNREACHABLE) and not failure.reply:
            outage = self._ongoing_outage = self._ongoing_outage or Outage(now())
            outage.failures += 1
            outage.was_unreachable |= failure.kind is Kind.UNREACHABLE
        self._pacer.failed(failure, turn)


def _is_worth_retrying(result: Result) -> bool:
    return isinstance(result, Failure) and result.kind in WORTH_RETRYING


def _last_result(state: RetryCallState) -> Any:
    assert state.outcome
    return state.outcome.result()
