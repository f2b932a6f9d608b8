"""When a sequential test looks at its data, and how strict each look must be.

Each look is another chance of a false verdict, so the allowed chance is shared out among the looks (Lan and DeMets).
The shares do not depend on where the test will end, so one that has ended undecided may be extended.

1. By a look at n items, the part n^1.5 / (n^1.5 + midpoint^1.5) of the chance may have been used.
2. Follow the distribution of the test statistic from look to look, over the paths that have not yet stopped.
3. Put each look's boundary where it cuts off that look's share.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from harness.stats.curves import Array
from harness.stats.intervals import z_for

_FIRST_LOOKS = (3, 4, 5, 6, 8)
_LOOKS_OF_A_DECADE = (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)
_STEEPNESS = 1.5
_LOWEST_Z, _HIGHEST_Z = -6, 12
_GRID_POINTS = 160


def looks_up_to(most: int) -> Iterator[int]:
    """Give the items that have been asked by each look. The last is at `most`."""
    for items in _every_look():
        yield min(items, most)
        if items >= most:
            return


def boundary(looks: tuple[int, ...], midpoint: float, tail: float) -> float:
    """Give the z that the last of the looks must pass, if `tail` is the chance that any does so by luck."""
    return _paths(looks, midpoint, tail).boundary


class _Paths(NamedTuple):
    """Those that have not stopped: where their statistic may lie, and the chance of each place."""

    boundary: float
    places: Array
    chances: Array


@lru_cache(maxsize=2048)
def _paths(looks: tuple[int, ...], midpoint: float, tail: float) -> _Paths:
    *earlier, items = looks
    items_before = earlier[-1] if earlier else 0
    before = _paths(tuple(earlier), midpoint, tail) if earlier else _Paths(z_for(tail), np.zeros(1), np.ones(1))
    share = tail * (_part_used(items, midpoint) - _part_used(items_before, midpoint))
    centres = before.places * np.sqrt(items_before / items)
    spread = np.sqrt(1 - items_before / items)

    def chance_above(z: float) -> float:
        return float(before.chances @ ndtr((centres - z) / spread))

    limit = brentq(lambda z: chance_above(z) - share, 0, _HIGHEST_Z)
    edges = np.linspace(_LOWEST_Z, limit, _GRID_POINTS + 1)
    below = ndtr((edges[:, None] - centres) / spread) @ before.chances
    return _Paths(limit, (edges[:-1] + edges[1:]) / 2, np.diff(below))


def _part_used(items: int, midpoint: float) -> float:
    return float(items**_STEEPNESS / (items**_STEEPNESS + midpoint**_STEEPNESS))


def _every_look() -> Iterator[int]:
    yield from _FIRST_LOOKS
    for decade in count():
        yield from (items * 10**decade for items in _LOOKS_OF_A_DECADE)
