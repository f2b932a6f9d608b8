"""The gate: ask a new model beside its base, only until it is known whether it is worse."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from harness.core.record import Fraction, Natural
from harness.core.trial import ITEMS_A_HAYSTACK, Point
from harness.results.phrases import count
from harness.store import PlannedCell, Stored


class Ceiling(PlannedCell):
    """The most items that a cell can have. Where they are haystacks, each pick is a cell, with that as its `item`."""

    item: Natural = 0

    @property
    def point(self) -> Point:
        return super().point._replace(item=self.item)


class GateState(Stored):
    """What a gate was asked to decide. With this and the scores, its looks can be taken again."""

    margin: Fraction
    slice_margin: Fraction
    ceilings: list[Ceiling]
    asks_both: bool
    side: Literal["base", "new"] = "new"
    order: tuple[int, ...] = ()  # The items as they are asked, unless that is 0, 1, 2 and so on.
    is_by_haystack: bool = False  # Whether what it counts as an item is a haystack.
    has_a_cap_on_trials: bool = False
    command: str = ""  # The one that gates again, if flags can say it.

    def cell_and_place(self, point: Point) -> tuple[Point, int | None]:
        """Give a trial's cell, and its item's place in the order."""
        item, pick = divmod(point.item, self._items_a_place)
        return point._replace(item=pick), self.place_of(item)

    def trial_of(self, cell: Point, item: int) -> Point:
        return cell._replace(item=item * self._items_a_place + cell.item)

    @property
    def _items_a_place(self) -> int:
        return ITEMS_A_HAYSTACK if self.is_by_haystack else 1

    def amount(self, items: int) -> str:
        """Put a number of items into words."""
        return count(items, "haystack") if self.is_by_haystack else f"{count(items, 'trial')} a cell"

    def place_of(self, item: int) -> int | None:
        """Give an item's place in the order. None if it is not asked."""
        return self._places.get(item) if self.order else item

    def items(self, number: int) -> Sequence[int]:
        """Give the first so many items that are asked."""
        return self.order[:number] if self.order else range(number)

    @cached_property
    def _places(self) -> dict[int, int]:
        return {item: place for place, item in enumerate(self.order)}
