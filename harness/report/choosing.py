"""Choosing what to show, where there is no room for everything."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def evenly_spread(things: Sequence[T], most: int) -> list[T]:
    """The first and the last are among them."""
    picks = np.linspace(0, len(things) - 1, most).round().astype(int)
    return [things[pick] for pick in np.unique(picks)]
