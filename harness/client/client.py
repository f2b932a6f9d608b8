"""The client of one model: it sees a request through, paced, paid for, and retried while there is hope."""

import asyncio
import random
from dataclasses import dataclass
from time import monotonic

from harness.client.account import Account
from harness.client.guard import Guard
from harness.client.pacing import Pacer
from harness.core.errors import MeasurementError
from harness.core.trial import Reply, Trial, new_tag
from harness.providers.base import Failure, Kind, Provider, Server

DEFAULT_CONCURRENCY = 8
MAX_WAIT_SECONDS = 900
OUTAGE_SECONDS = 120.0
FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15

_CURED_BY_FEWER = (Kind.THROTTLED, Kind.CROWDED)
CURED_BY_WAITING = (Kind.TRANSIENT, Kind.UNREACHABLE, Kind.THROTTLED)
_WORTH_RETRYING = (Kind.TIMEOUT, *_CURED_BY_FEWER, *CURED_BY_WAITING)


@dataclass
class Effort:
    """What one trial took, over all its attempts."""

    attempts: int = 0
    latency: float | None = None
    saved: float = 0.0
    tag: str | None = None
    """That of the last attempt."""
    in_flight: int = 0
    """Our requests at the server, this one included, when it was last sent."""


class ModelClient:
    def __init__(self, provider: Provider, server: Server, account: Account) -> None:
        spec = provider.spec
        wanted = spec.concurrency or server.slots or DEFAULT_CONCURRENCY
        self.concurrency = min(wanted, provider.max_concurrency or wanted)
        self.provider = provider
        self.account = account
        self.guard = Guard(provider)
        self._pacer = Pacer(self.concurrency, spec.rpm, spec.tpm)
        self._rides_out_outages = provider.is_remote and not spec.is_given("retries")
        self._has_connected = False
        self._successes = 0
        self._outage_began: float | None = None
        self._stopped: MeasurementError | None = None
        self._stopping = asyncio.Event()

    def stop(self, cause: MeasurementError) -> None:
        """Send nothing more. What is in flight may still land."""
        self._stopped = self._stopped or cause
        self._stopping.set()

    async def ask(self, trial: Trial, effort: Effort | None = None) -> Reply | Failure:
        """The reply, or the last failure. Raises MeasurementError if the whole run must stop."""
        try:
            return await self._ask_until_hopeless(trial, effort or Effort())
        except MeasurementError as error:
            self.stop(error)
            raise

    async def _ask_until_hopeless(self, trial: Trial, effort: Effort) -> Reply | Failure:
        retries_left = self.provider.spec.retries
        longest_pause = FIRST_PAUSE_SECONDS
        successes = self._successes
        while True:
            if trial.stays_cold and effort.attempts:
                trial = trial.with_tag(new_tag())
            result = await self._attempt(trial, effort)
            if isinstance(result, Reply) or result.kind not in _WORTH_RETRYING:
                return result
            is_excused = self._is_no_fault_of_its_own(result, others_got_through=self._successes > successes)
            if not retries_left and not is_excused:
                return result
            if not (is_excused and result.kind in _CURED_BY_FEWER):
                retries_left = max(0, retries_left - 1)
            successes = self._successes
            await self._pause(random.uniform(0, longest_pause))
            longest_pause = min(_LONGEST_PAUSE_SECONDS, 2 * longest_pause)

    def _is_no_fault_of_its_own(self, failure: Failure, others_got_through: bool) -> bool:
        """Whether the request is worth another attempt even when its retries are used up."""
        if failure.kind in _CURED_BY_FEWER and self._pacer.in_flight and self.provider.spec.retries:
            return True
        if not self._rides_out_outages or failure.kind not in CURED_BY_WAITING or failure.reply:
            return False
        is_outage = failure.kind is Kind.THROTTLED or not others_got_through
        return is_outage and monotonic() - (self._outage_began or 0) < OUTAGE_SECONDS

    async def _pause(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self._stopping.wait(), seconds)
        except TimeoutError:
            return

    async def _attempt(self, trial: Trial, effort: Effort) -> Reply | Failure:
        account, budget = self.account, self.account.budget
        attempt = budget.new_name()
        turn = await self._pacer.enter(account.bound.most(trial) if self.provider.spec.tpm else 0)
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
            sent = monotonic()
            try:
                result = await self.guard.ask(trial)
                effort.saved += account.settle(reserve, trial, result)
            finally:
                budget.end_request()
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
        self._pacer.failed(failure, turn)
