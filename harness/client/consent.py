"""What the user has agreed that one command may spend."""

import math

from harness.store import Spending


class Consent:
    """The USD up to which a command may spend, over all its runs. This one has no limit."""

    def __init__(self) -> None:
        self.limit = math.inf
        self._spendings: list[Spending] = []

    def cover(self, spending: Spending) -> None:
        self._spendings.append(spending)

    @property
    def spent(self) -> float:
        """What this command has been billed, and what it holds in reserve."""
        return sum(spending.cost_of_this_command for spending in self._spendings)

    def allows(self, cost: float) -> bool:
        return self.spent + cost <= self.limit

    def renew(self, cost: float) -> None:
        """Raise the limit so that it allows this cost, or else raise MeasurementError."""
