"""What a model's tokens cost."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.core.errors import InputError
from harness.providers import Provider

BATCH_RATE = 0.5
_CACHE_WRITE_FEE = 1.25
# With any other value of these in --param, a vendor may bill more than its list price.
_AT_NO_MORE_THAN_THE_LIST_PRICE = {
    "service_tier": (None, "auto", "default", "standard", "standard_only", "flex"),
    "speed": (None, "standard"),
    "inference_geo": (None, "global"),
}
_OPEN_WEIGHTS = re.compile(r"gpt-oss|gemma", re.IGNORECASE)  # Anyone may serve these, at any price.


@dataclass(frozen=True)
class Rates:
    """A price that the user gave, in USD a million tokens."""

    input: float
    output: float
    cache_read: float | None = None  # By default, no cheaper than other input.
    cache_write: float | None = None  # By default, the usual quarter more.

    def cost(self, fresh: int, output: int, cached: int, written: int) -> float:
        cache_read = self.input if self.cache_read is None else self.cache_read
        cache_write = self.input * _CACHE_WRITE_FEE if self.cache_write is None else self.cache_write
        return (self.input * fresh + self.output * output + cache_read * cached + cache_write * written) / 1e6


class Prices:
    """A model's prices: the user's if there are any, and else the vendor's list prices if those are known."""

    def __init__(self, provider: Provider) -> None:
        spec = provider.spec
        listing = _listing(provider)
        dearer = [name for name, usual in _AT_NO_MORE_THAN_THE_LIST_PRICE.items() if spec.param.get(name) not in usual]
        self._factor = provider.price_factor
        self._rates = Rates(*spec.price) if spec.price else None
        self._listed = listing.model_price if listing and not dearer else None
        self.known = bool(self._rates or self._listed)
        self.window: int | None = listing.model.context_window if listing else None  # The advertised one.
        if spec.max_cost is not None and not self.known:
            model = f"{spec.model} with this {dearer[0]}" if dearer else spec.model
            raise InputError(f"--max-cost needs a price, and that of {model} is unknown. Give --price IN,OUT.")

    def cost(self, read: int, output: int, cached: int = 0, written: int = 0) -> float:
        """Give a request's USD, or 0 if unknown. `read` includes the tokens read from and written to the cache."""
        cached = min(cached, read)
        written = min(written, read - cached)
        if self._rates:
            return self._rates.cost(read - cached - written, output, cached, written)
        if self._listed:
            from genai_prices import Usage

            usage = Usage(input_tokens=read, output_tokens=output, cache_read_tokens=cached, cache_write_tokens=written)
            return self._factor * float(self._listed.calc_price(usage)["total_price"])
        return 0.0

    def most(self, read: int, output: int) -> float:
        """Give the most that a request can cost, whatever the cache does with it."""
        costs = [self.cost(read, output), self.cost(read, output, written=read)]
        if self._rates:
            costs.append(self.cost(read, output, cached=read))
        return max(costs)


def _listing(provider: Provider) -> Any:
    """From the list of the service at its address if that is known, and else from its vendor's."""
    if not provider.vendor:
        return None
    from genai_prices import Usage, calc_price
    from genai_prices.data_snapshot import get_snapshot

    name = provider.name.removeprefix("models/")  # As Gemini lists them.
    is_anyones = provider.vendor in ("openai", "google") and _OPEN_WEIGHTS.search(name)
    vendor = None if is_anyones else provider.vendor
    with suppress(LookupError):
        vendor = get_snapshot().find_provider(None, None, provider.address).id
    if vendor is None:
        return None
    try:
        return calc_price(Usage(input_tokens=1), model_ref=name, provider_id=vendor)
    except LookupError:
        return None
