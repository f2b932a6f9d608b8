"""Prices, and the caps on what a run may spend."""

import asyncio
import math
from dataclasses import dataclass
from typing import Self

from harness.core.errors import InputError, MeasurementError
from harness.providers.base import Provider
from harness.spec import Spec


@dataclass(frozen=True)
class Spend:
    tokens: int = 0
    cost: float = 0.0

    def __add__(self, other: Self) -> "Spend":
        return Spend(self.tokens + other.tokens, self.cost + other.cost)

    def __sub__(self, other: Self) -> "Spend":
        return Spend(self.tokens - other.tokens, self.cost - other.cost)


class Prices:
    """The user's price if there is one, else the vendor's list price if that is known."""

    def __init__(self, spec: Spec, provider: Provider) -> None:
        self._rates = spec.price
        self._provider = provider
        self.window: int | None = None
        """The advertised one, which the price list happens to give."""
        self._listed = None
        if provider.vendor:
            from genai_prices import Usage, calc_price

            try:
                listing = calc_price(Usage(input_tokens=1), model_ref=provider.name, provider_id=provider.vendor)
                self._listed, self.window = listing.model_price, listing.model.context_window
            except LookupError:
                pass
        self.known = bool(self._rates or self._listed)
        if spec.max_cost is not None and not self.known:
            raise InputError(f"--max-cost needs a price, and that of {spec.model} is unknown. Give --price IN,OUT.")

    def cost(self, read: int, output: int, cached: int = 0, written: int = 0) -> float:
        """`read` includes the tokens read from the cache and those written to it."""
        cached, written = min(cached, read), max(0, min(written, read - cached))
        if self._rates:
            # Unless the user says otherwise, assume no discount for reading the cache, and the usual fee for writing.
            plain, out, hit, write = (*self._rates, *(self._rates[0], 1.25 * self._rates[0])[len(self._rates) - 2 :])
            return (plain * (read - cached - written) + hit * cached + write * written + out * output) / 1e6
        if self._listed:
            from genai_prices import Usage

            usage = Usage(input_tokens=read, output_tokens=output, cache_read_tokens=cached, cache_write_tokens=written)
            return float(self._listed.calc_price(usage)["total_price"])
        return 0.0

    def most(self, read: int, output: int) -> Spend:
        """The most that a request can cost."""
        return Spend(read, max(self.cost(read, output), self.cost(read, output, written=read)))


class Budget:
    """A request sets aside the most that it can cost before it is sent, so the caps hold with many in flight."""

    def __init__(self, spec: Spec, spent: Spend) -> None:
        self._max_tokens = math.inf if spec.max_input_tokens is None else spec.max_input_tokens
        self._max_cost = math.inf if spec.max_cost is None else spec.max_cost
        self._committed = spent
        self._open = 0
        self._settled = asyncio.Event()

    def allows(self, spend: Spend) -> bool:
        total = self._committed + spend
        return total.tokens <= self._max_tokens and total.cost <= self._max_cost

    def refusal(self, spend: Spend) -> MeasurementError:
        over_tokens = (self._committed + spend).tokens > self._max_tokens
        cap = f"--max-input-tokens {self._max_tokens:,}" if over_tokens else f"--max-cost {self._max_cost:g}"
        return MeasurementError(f"The next request could pass the budget of {cap}. Raise it to go on.")

    def commit(self, spend: Spend) -> None:
        self._committed += spend

    async def reserve(self, spend: Spend) -> None:
        while not self.allows(spend):
            if not self._open:
                raise self.refusal(spend)
            self._settled.clear()
            await self._settled.wait()
        self._committed += spend
        self._open += 1

    def settle(self, reserved: Spend, actual: Spend) -> None:
        self._committed += actual - reserved
        self._open -= 1
        self._settled.set()
