"""One prompt's steps, with planted ones among them at an even spacing."""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from harness.tasks.histories.material import Step

_PLANTED_AT_THE_START = 2


class Planting(NamedTuple):
    """An endless series of steps, and the tokens of filler that lie between two of them."""

    step: Callable[[int], Step]
    filler: int
    last: Step  # It ends the history.


class History:
    """The steps of one prompt, as they are laid out."""

    def __init__(self, room: int, size_of: Callable[[Step], int], planting: Planting | None) -> None:
        self.steps: list[Step] = []
        self.planted: list[int] = []  # The index of each planted step.
        self.shared = 0  # How many of the steps a cache is to keep.
        self.taken = self.passed_over = 0  # The two count the material's steps.
        self.room = room - (size_of(planting.last) if planting else 0)
        self._size_of, self._planting = size_of, planting
        self._filler = 0
        self._plant(self._due(0))

    def add(self, step: Step) -> bool:
        """Add a step of filler, with the planted steps that are then due, if all of them fit."""
        size = self._size_of(step)
        due = self._due(self._filler + size)
        if size + sum(map(self._size_of, due)) > self.room:
            return False
        self.steps.append(step)
        self._filler += size
        self.room -= size
        self._plant(due)
        return True

    def starts(self) -> list[int]:
        """Give the tokens before each step, and last the tokens of them all."""
        return [0, *accumulate(map(self._size_of, self.steps))]

    def _due(self, filler: int) -> list[Step]:
        if self._planting is None:
            return []
        wanted = _PLANTED_AT_THE_START + filler // self._planting.filler
        return list(map(self._planting.step, range(len(self.planted), wanted)))

    def _plant(self, steps: list[Step]) -> None:
        for step in steps:
            self.planted.append(len(self.steps))
            self.steps.append(step)
            self.room -= self._size_of(step)
