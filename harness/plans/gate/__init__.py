"""The gate: ask a new model beside its base, only until it is known whether it is worse."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from harness.core.record import Fraction
from harness.store import PlannedCell, Stored


class GateState(Stored):
    """What a gate was asked to decide. With this and the scores, its looks can be taken again."""

    margin: Fraction
    slice_margin: Fraction
    ceilings: list[PlannedCell]  # The most trials that each cell can have.
    asks_both: bool
    side: Literal["base", "new"] = "new"
    order: tuple[int, ...] = ()  # The items as they are asked, unless that is 0, 1, 2 and so on.

    def place_of(self, item: int) -> int | None:
        """Give an item's place in the order. None if it is not asked."""
        return self._places.get(item) if self.order else item

    def items(self, count: int) -> Sequence[int]:
        """Give the first so many items that are asked."""
        return self.order[:count] if self.order else range(count)

    @cached_property
    def _places(self) -> dict[int, int]:
        return {item: place for place, item in enumerate(self.order)}
