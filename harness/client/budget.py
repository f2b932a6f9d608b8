"""Spending under a run's caps. Every payer draws on one budget, and reserves what it may cost before it sends."""

import asyncio
import math
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import count
from time import monotonic

from harness.client.consent import Consent
from harness.client.knowledge import ServerKnowledge
from harness.client.pricing import Prices
from harness.core.errors import MeasurementError
from harness.core.trial import Reply, Trial
from harness.providers import Failure, Provider
from harness.spec import Spec
from harness.store import Charge, Spending, Total
from harness.store.manifest import Cap

CHARACTERS_A_TOKEN = 3
_MOST_GRACE_SECONDS = 5


class BudgetError(MeasurementError):
    """The error that stops a run whose next request could pass a cap."""

    def __init__(self, message: str, option: Cap) -> None:
        super().__init__(message)
        self.option = option


class Deadline:
    """The end of one command's --max-time, counted from when this is made. All its runs share it."""

    def __init__(self, seconds: float | None = None, kept_back: float = 0) -> None:
        """`kept_back` of the seconds are for what the command does after its last request."""
        self._seconds = seconds or math.inf
        self._end = monotonic() + self._seconds - kept_back

    @property
    def seconds_left(self) -> float:
        return self._end - monotonic()

    @property
    def has_passed(self) -> bool:
        return self.seconds_left <= 0

    @property
    def error(self) -> BudgetError:
        return BudgetError(f"The time is up: --max-time was {self._seconds:g} s.", "max_time")

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        """Break the block off soon after the end. Until then, the replies in flight may still land."""
        grace = min(_MOST_GRACE_SECONDS, self._seconds / 10)
        limit = asyncio.timeout(self._end + grace - monotonic() if math.isfinite(self._end) else None)
        try:
            async with limit:
                yield
        except TimeoutError:
            if limit.expired():
                raise self.error from None
            raise


class Budget:
    """A run's caps on tokens, dollars and time, with what has been spent and reserved against them."""

    def __init__(
        self,
        spec: Spec,
        spending: Spending,
        consent: Consent,
        elsewhere: Callable[[], Total] = Total,
        deadline: Deadline | None = None,
    ) -> None:
        """`elsewhere` gives what other runs have used of the same caps."""
        self.deadline = deadline or Deadline()
        self.spending = spending
        self._consent = consent
        consent.cover(spending)
        self._elsewhere = elsewhere
        self._max_tokens = math.inf if spec.max_input_tokens is None else spec.max_input_tokens
        self._max_cost = math.inf if spec.max_cost is None else spec.max_cost
        self._in_flight = 0
        self._landed = asyncio.Event()
        self._process = secrets.token_hex(4)
        self._numbers = count(1)

    def new_name(self) -> str:
        """Make a name for an attempt or a batch. No other process will use it, so that folders can be merged."""
        return f"{self._process}-{next(self._numbers)}"

    def refusal(self, tokens: int, cost: float) -> BudgetError | None:
        """Give the reason why so much more cannot be reserved, or None if it can."""
        if self.deadline.has_passed:
            return self.deadline.error
        total = Total.of([self.spending.total, self._elsewhere()])
        if total.input_tokens + total.reserved_tokens + tokens > self._max_tokens:
            return BudgetError(_explanation(f"--max-input-tokens {self._max_tokens:,}", total), "max_input_tokens")
        if total.cost + total.reserved_cost + cost > self._max_cost:
            return BudgetError(_explanation(f"--max-cost {self._max_cost:g}", total), "max_cost")
        return None

    async def wait_for_room(self, tokens: int, cost: float) -> bool:
        """Give True if there is room now, or else False once a request has landed, which may have made some."""
        refusal = self.refusal(tokens, cost)
        if refusal is None and self._consent.allows(cost):
            return True
        if not self._in_flight:
            if refusal:
                raise refusal
            self.seek_consent(cost)
            return True
        self._landed.clear()
        await self._landed.wait()
        return False

    def seek_consent(self, cost: float) -> None:
        """Ask the user, if so much more would pass what was agreed. Raises MeasurementError on a no."""
        if not self._consent.allows(cost):
            self._consent.renew(cost)

    def start_request(self, reserve: Charge) -> None:
        self.spending.write(reserve)
        self._in_flight += 1

    def end_request(self) -> None:
        self._in_flight -= 1
        self._landed.set()


def _explanation(cap: str, total: Total) -> str:
    text = f"The next request could pass the budget of {cap}. Raise it to go on."
    if total.reserved_tokens:
        text += f" {total.reserved_tokens:,} tokens are reserved for requests whose cost was never reported."
    return text


@dataclass
class Account:
    """One payer's dealings with the budget: a reserve before each attempt, and a bill after it."""

    payer: str
    provider: Provider
    knowledge: ServerKnowledge
    prices: Prices
    budget: Budget

    def reserve_for(self, trial: Trial, attempt: str, rate: float = 1.0) -> Charge:
        """Give the most that one attempt can cost, as a charge that is not yet written."""
        prompt, reply = self.knowledge.most_tokens(trial), self.provider.most_output(trial)
        passes = self.provider.most_passes
        read, output = passes * prompt + (passes - 1) * reply, passes * reply  # A later pass reads what the last wrote.
        margin = self.knowledge.learned.price_margin
        cost = rate * margin * self.prices.most(read, output) if self.prices.known else self.knowledge.dearest_bill
        return Charge(attempt, trial.point.id, self.payer, "reserved", read, output, rate=rate, cost=cost)

    def settle(self, reserve: Charge, trial: Trial, result: Reply | Failure) -> float:
        """Put the bill in the reserve's place, and give the USD that caching and batching saved.

        The reserve stays where nothing shows what the attempt cost.
        """
        reply = result.reply if isinstance(result, Failure) else result
        if reply is None:
            if isinstance(result, Failure) and result.turned_away:
                self.waive(reserve)
            return 0.0
        for number, usage in enumerate(reply.other_passes):
            self._write(replace(reserve, attempt=f"{reserve.attempt}+{number}", state="billed", **usage._asdict()))
        counted = self.knowledge.learned.real_count(reply.input_tokens)
        self.knowledge.note_count(trial, counted, reserve.input_tokens)
        learned = self.knowledge.learned
        if counted is None and learned.counted_prompts and not learned.fixed_count:
            return 0.0  # This server does count, so our own count would be a guess that may be too low.
        bill = replace(
            reserve,
            state="billed",
            input_tokens=counted or max(trial.prompt_tokens, reply.input_tokens or 0),
            output_tokens=reply.output_tokens or (len(reply.text) + len(reply.reasoning)) // CHARACTERS_A_TOKEN,
            cached_tokens=reply.cached_tokens,
            cache_write_tokens=reply.cache_write_tokens,
        )
        by_the_price = price_of(bill, self.prices)
        is_believed = reply.cost is not None and (self.provider.states_true_costs or reply.cost > by_the_price)
        if reply.cost and is_believed:
            self.knowledge.note_bill(reply.cost, by_the_price)
        self._write(bill, stated_cost=reply.cost if is_believed else None)
        return self.prices.cost(bill.input_tokens, bill.output_tokens) - by_the_price

    def _write(self, bill: Charge, stated_cost: float | None = None) -> None:
        by_the_price = price_of(bill, self.prices) if self.prices.known else None
        self.budget.spending.write(replace(bill, cost=by_the_price if stated_cost is None else stated_cost))

    def waive(self, reserve: Charge) -> None:
        cost = 0.0 if self.prices.known else None
        self.budget.spending.write(Charge(reserve.attempt, reserve.trial, self.payer, "billed", cost=cost))


def price_of(charge: Charge, prices: Prices) -> float:
    """Give a charge's cost in USD. That of a reserve is the most that it can come to."""
    read, output = charge.input_tokens, charge.output_tokens
    if charge.state == "reserved":
        return charge.rate * prices.most(read, output)
    return charge.rate * prices.cost(read, output, charge.cached_tokens, charge.cache_write_tokens)
