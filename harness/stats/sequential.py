"""A paired test of several slices at once, which asks for more pairs only where it is still in doubt.

The data are a table of differences, with a row for each cell and a column for each item. A slice is a set of cells.

1. Raise the cells of every slice that is in doubt to the next look's number of items.
2. Judge each slice by the boundary of the last look at which all its cells were raised.
3. Stop when a slice has regressed, when none is in doubt, or when the items have run out.

A slice is first cleared on cells that were all asked alike, so stopping some cells early cannot flatter it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.stats.boundaries import boundary, looks_up_to
from harness.stats.curves import Array
from harness.stats.intervals import Z
from harness.stats.means import PairedMeans, clustering_of_gains

Mask = NDArray[np.bool]
Counts = NDArray[np.int64]

CLEARING_TAIL = 0.025
_PAIRS_TIMES_MARGIN = 6
"""An equal model takes about this many pairs, divided by the margin, to be cleared. The looks are mildest there."""
_LEAST_MIDPOINT = 4
_HAYSTACKS_TO_CLEAR, _HAYSTACKS_TO_FAIL = 20, 10  # The midpoints, where items are haystacks with many pairs each.


class Judgement(NamedTuple):
    """What one look has found. Each array has an entry for each slice."""

    means: PairedMeans
    regressed: Mask
    cleared: Mask
    one_regression_ends_it: bool

    @property
    def in_doubt(self) -> Mask:
        """The slices that more trials could settle. They would not help one in which nothing can be scored."""
        return ~self.cleared & ~self.regressed & (self.means.size > 0)

    @property
    def is_decisive(self) -> bool:
        return bool(self.regressed.any() and self.one_regression_ends_it) or not self.in_doubt.any()


@dataclass(frozen=True)
class Criteria:
    """A test's slices, and what it takes for each to be cleared or to have regressed."""

    members: Mask  # A row a slice, and a column a cell.
    margins: Array  # The drop that must be ruled out for each slice to be cleared.
    tails: Array  # The chance of a false regression that each slice is allowed.
    least_drop: float  # A smaller one is no regression, however sure.
    item_counts_once: bool = False
    one_regression_ends_it: bool = True  # If not, each slice gets a verdict of its own.
    items_a_look: int = 1  # Looks come only at multiples of this.
    fewest_items: int = 1  # No slice is cleared on fewer.
    picks: Counts | None = None  # If an item is a haystack, a cell has a row for each pick. This counts them, by row.

    def weights(self, differences: Array) -> Array:
        """Give one pair's weight, such that all of a slice's cells count alike however many pairs each has."""
        pairs = (~np.isnan(differences)).sum(axis=1)
        used = self.members & (pairs > 0)
        shares = used if self.picks is None else used / self.picks
        return np.asarray(shares / np.maximum(1e-9, pairs * shares.sum(axis=1, keepdims=True)))

    def means(self, differences: Array) -> PairedMeans:
        return PairedMeans.of(differences, self.weights(differences), self.item_counts_once)

    def regressed(self, means: PairedMeans, z: Array) -> Mask:
        is_large = means.lost - means.gained > self.least_drop + 1e-9
        return is_large & (means.standard_errors_above(0) < -z)

    def cleared(self, means: PairedMeans, z: Array | float) -> Mask:
        return means.standard_errors_above(-self.margins) > z


class SequentialTest:
    """A test under way: the items that each cell is due, and what the last look has found."""

    def __init__(self, criteria: Criteria, ceilings: Counts) -> None:
        """`ceilings` are the most items that each cell can have."""
        self.criteria = criteria
        self.due: Counts = np.zeros_like(ceilings)
        self.looks: tuple[int, ...] = ()
        self.judgement: Judgement | None = None
        self.clearing_z = np.full(len(criteria.members), Z)
        self._regression_z = self.clearing_z.copy()
        self.ceilings = ceilings
        *looks, last = looks_up_to(int(ceilings.max()))
        self._schedule = (*(items for items in looks if items % criteria.items_a_look == 0), last)
        cells = 1 if criteria.item_counts_once else criteria.members.sum(axis=1)
        self._midpoints = np.maximum(_LEAST_MIDPOINT, _PAIRS_TIMES_MARGIN / criteria.margins / cells)

    @property
    def items(self) -> int:
        return self.looks[-1] if self.looks else 0

    @property
    def is_open(self) -> bool:
        """Whether more items could still change what it says."""
        return not (self.judgement and self.judgement.is_decisive)

    def advance(self, at_hand: Counts | None = None) -> bool:
        """Raise what is due for the next look. False if there is none, or if it needs more items than are at hand."""
        if not self.is_open:
            return False
        members = self.criteria.members
        in_doubt = self.judgement.in_doubt if self.judgement else members.any(axis=1)
        # The last look may be taken twice, if a slice is in doubt again and some of its cells must catch up.
        looks = self._schedule[: len(self.looks) + 1]
        level = np.minimum(looks[-1], self.ceilings)
        rising = members[in_doubt].any(axis=0) & (self.due < level)
        due = np.where(rising, level, self.due)
        if not rising.any() or (at_hand is not None and (due > at_hand).any()):
            return False
        self.looks, self.due = looks, due
        has_risen = members[:, rising].any(axis=1) & ~members[:, due < level].any(axis=1)
        for index in np.flatnonzero(has_risen).tolist():
            self.clearing_z[index], self._regression_z[index] = self._boundaries(index)
        return True

    def _boundaries(self, index: int) -> tuple[float, float]:
        """What a slice must pass at the last look to be cleared, and to have regressed."""
        looks, tail = self.looks, self.criteria.tails[index]
        if self.criteria.picks is None:
            midpoint = self._midpoints[index]
            return boundary(looks, midpoint, CLEARING_TAIL), boundary(looks, midpoint, tail)
        # Here it is the number of haystacks that takes time, so no chance is spent on looks that cannot clear.
        that_can_clear = tuple(items for items in looks if items >= self.criteria.fewest_items)
        to_regress = boundary(looks, _HAYSTACKS_TO_FAIL, tail)
        to_clear = boundary(that_can_clear, _HAYSTACKS_TO_CLEAR, CLEARING_TAIL) if that_can_clear else to_regress
        return to_clear, to_regress

    def look(self, differences: Array) -> None:
        means = self.criteria.means(self.part_due(differences))
        regressed = self.criteria.regressed(means.allowing_for_few_items(self._regression_z), self._regression_z)
        cleared = self.criteria.cleared(means, self.clearing_z)
        if self.items < self.criteria.fewest_items:
            means, cleared = means.allowing_for_few_items(self.clearing_z), np.zeros_like(cleared)
        elif self.criteria.picks is not None:
            cleared = self._still_cleared(means, self.part_due(differences), cleared)
        self.judgement = Judgement(means, regressed, cleared, self.criteria.one_regression_ends_it)

    def _still_cleared(self, means: PairedMeans, differences: Array, cleared: Mask) -> Mask:
        """Losses may gather in a rare haystack. The spread of those that were read would then be too small."""
        cleared = cleared & (means.items >= self.criteria.fewest_items)
        effects = np.ones(len(cleared))
        for index in np.flatnonzero(cleared):
            effects[index] = clustering_of_gains(-differences[self.criteria.members[index]])
        return cleared & self.criteria.cleared(means.allowing_for(effects), self.clearing_z)

    def run_on(self, differences: Array, at_hand: Counts | None = None) -> "SequentialTest":
        """Take every look, on a table that is already known."""
        while self.advance(at_hand):
            self.look(differences)
        return self

    def part_due(self, table: Array) -> Array:
        table = table[:, : self.items]
        return np.where(np.arange(table.shape[1]) < self.due[:, None], table, np.nan)


def unbroken_items(was_asked: Mask) -> Counts:
    """Count, in each cell's row, the items that come before the first that was not asked."""
    before_the_first_gap = np.logical_and.accumulate(was_asked, axis=1)
    return np.asarray(before_the_first_gap.sum(axis=1))
