"""Which of the user's questions share their prompts, and where each one's evidence lies in them.

A pack has up to as many questions as there are depths. Its prompts turn them through the depths, one step a prompt.
So every question comes to every depth, and each prompt serves the whole pack.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

_PACKS_AT_ONCE = 8  # Questions are dealt out in batches, so that no pack depends on how many are asked.


class Seating(NamedTuple):
    """One prompt of a pack."""

    pack: tuple[int, ...]
    turn: int

    def place_of(self, item: int, depths: int) -> int:
        """Give the index of the depth at which a question's evidence lies."""
        return (self.pack.index(item) + self.turn) % depths


class Packs:
    """The questions in packs. `clash` says whether the evidence for one of two would answer the other."""

    def __init__(self, order: Sequence[int], size: int, clash: Callable[[int, int], bool]) -> None:
        self._order, self._size, self._clash = order, size, clash
        self._place_in_the_order = {item: place for place, item in enumerate(order)}
        self._pack_of: dict[int, tuple[int, ...]] = {}

    def seating(self, item: int, place: int, depths: int) -> Seating:
        """Give the prompt in which a question's evidence lies at the depth with this index."""
        if item not in self._pack_of:
            self._deal_the_batch_of(item)
        pack = self._pack_of[item]
        return Seating(pack, (place - pack.index(item)) % depths)

    def _deal_the_batch_of(self, item: int) -> None:
        batch = _PACKS_AT_ONCE * self._size
        start = self._place_in_the_order[item] // batch * batch
        packs: list[list[int]] = []
        for new in self._order[start : start + batch]:
            with_room = (pack for pack in packs if len(pack) < self._size)
            pack = next((pack for pack in with_room if not any(self._clash(new, other) for other in pack)), None)
            if pack is None:
                packs.append([new])
            else:
                pack.append(new)
        self._pack_of |= {member: tuple(pack) for pack in packs for member in pack}
