"""The caps on a run. Every payer draws on the one budget, and writes before it sends."""

import asyncio
import math
import secrets
from collections.abc import Callable
from itertools import count
from typing import Literal

from harness.core.errors import MeasurementError
from harness.spec import Spec
from harness.store.spending import Charge, Spending, Total


class BudgetError(MeasurementError):
    """The next request could pass a cap."""

    def __init__(self, message: str, option: Literal["max_cost", "max_input_tokens"]) -> None:
        super().__init__(message)
        self.option = option


class Budget:
    def __init__(self, spec: Spec, spending: Spending, elsewhere: Callable[[], Total] = Total) -> None:
        """`elsewhere` gives what other runs have used of the same caps."""
        self.spending = spending
        self._elsewhere = elsewhere
        self._max_tokens = math.inf if spec.max_input_tokens is None else spec.max_input_tokens
        self._max_cost = math.inf if spec.max_cost is None else spec.max_cost
        self._in_flight = 0
        self._landed = asyncio.Event()
        self._process = secrets.token_hex(4)
        self._numbers = count(1)

    def new_name(self) -> str:
        """For an attempt or a batch. No other process will use it, so that folders can be merged."""
        return f"{self._process}-{next(self._numbers)}"

    def refusal(self, tokens: int, cost: float) -> BudgetError | None:
        """Why so much more cannot be reserved, if it cannot."""
        total = self.spending.total.joined(self._elsewhere())
        if total.input_tokens + total.reserved_tokens + tokens > self._max_tokens:
            return BudgetError(_explanation(f"--max-input-tokens {self._max_tokens:,}", total), "max_input_tokens")
        if total.cost + total.reserved_cost + cost > self._max_cost:
            return BudgetError(_explanation(f"--max-cost {self._max_cost:g}", total), "max_cost")
        return None

    async def wait_for_room(self, tokens: int, cost: float) -> bool:
        """True if there is room now. False after a request in flight has landed, which may have made some."""
        refusal = self.refusal(tokens, cost)
        if refusal is None:
            return True
        if not self._in_flight:
            raise refusal
        self._landed.clear()
        await self._landed.wait()
        return False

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
