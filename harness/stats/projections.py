"""How a paired test might go on: tables of differences with imagined items after the real ones."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from harness.stats.boundaries import looks_up_to
from harness.stats.curves import Array
from harness.stats.intervals import Z, z_for
from harness.stats.sequential import Counts, Criteria, SequentialTest

USUAL_FLIPS = 0.02  # The share of trials on which two equal models are taken to differ, before any are seen.

_FUTURES = 20
_MAY_STAY_OPEN = 6  # Advice is meant to be enough in all but this many of the futures.
_ITEMS_TO_TRUST_A_CELL = 20
_MOST_ITEMS, _MOST_PAIRS = 10_000, 500_000


def sizes_beyond(items: float, cells: int) -> Iterator[int]:
    """Give the larger numbers of items that are worth advising."""
    return (size for size in looks_up_to(_most_items(items, cells)) if size > items)


def items_to_settle(criteria: Criteria, differences: Array) -> int | None:
    """Give the items in every cell with which a test that looks only once would likely reach a verdict."""
    regression_z = np.array([z_for(tail) for tail in criteria.tails])

    def stays_open(items: int, seed: int) -> bool:
        means = criteria.means(_continued(differences, items, seed))
        return not criteria.regressed(means, regression_z).any() and not criteria.cleared(means, Z).all()

    cells, asked = differences.shape
    for items in sizes_beyond(asked, cells):
        open_futures = (seed for seed in range(_FUTURES) if stays_open(items, seed))
        if len(list(islice(open_futures, _MAY_STAY_OPEN + 1))) <= _MAY_STAY_OPEN:
            return items
    return None


def due_to_settle(criteria: Criteria, differences: Array, cell_costs: Array) -> Counts | None:
    """Give the items in each cell by which a sequential test with no ceiling would likely reach a verdict."""
    cells, asked = differences.shape
    most = _most_items(asked, cells)
    futures = (_continued(differences, most, seed) for seed in range(_FUTURES))
    tests = (SequentialTest(criteria, np.full(cells, most)).run_on(future) for future in futures)
    settled = [test.due for test in tests if not test.is_open]
    settled.sort(key=lambda due: (due.max(), due @ cell_costs))
    enough = _FUTURES - _MAY_STAY_OPEN
    return settled[enough - 1] if len(settled) >= enough else None


def likely_due(criteria: Criteria, differences: Array, ceilings: Counts, drop: float, cell_costs: Array) -> Counts:
    """Give the items with which a sequential test ends in the median case, if the pairs to come have this drop."""
    ends = []
    for seed in range(_FUTURES // 2):
        imagined = _imagined(differences.shape, drop, seed)
        ends.append(SequentialTest(criteria, ceilings).run_on(_laid_over(differences, imagined)).due)
    ends.sort(key=lambda due: due @ cell_costs)
    return ends[len(ends) // 2]


def items_for_an_equal_model(criteria: Criteria, ceilings: Counts) -> int | None:
    """Give the items that every cell needs for an equal model to likely pass. None if that is out of reach."""

    def likely_passes(items: int) -> bool:
        most = np.maximum(items, ceilings)
        futures = (_imagined((len(most), most.max()), 0, seed) for seed in range(_FUTURES))
        tests = (SequentialTest(criteria, most).run_on(future) for future in futures)
        open_tests = (test for test in tests if test.is_open)
        return len(list(islice(open_tests, _MAY_STAY_OPEN + 1))) <= _MAY_STAY_OPEN

    fewest = int(ceilings.min())
    return next(filter(likely_passes, [fewest, *sizes_beyond(fewest, len(ceilings))]), None)


def _imagined(shape: tuple[int, ...], drop: float, seed: int) -> Array:
    chances = [USUAL_FLIPS / 2 + drop, 1 - USUAL_FLIPS - drop, USUAL_FLIPS / 2]
    return np.random.default_rng(seed).choice([-1.0, 0.0, 1.0], shape, p=chances)


def _continued(differences: Array, items: int, seed: int) -> Array:
    """New items are copies of the real ones, in random proportions since their true ones are not known."""
    rng = np.random.default_rng(seed)
    is_paired = ~np.isnan(differences)
    if not is_paired.any():
        return np.zeros((len(differences), items))
    filled = _laid_over(differences, rng.choice(differences[is_paired], differences.shape))
    real = filled[:, is_paired.any(axis=0)]
    count = real.shape[1]
    imagined = real[:, rng.choice(count, items, p=rng.dirichlet(np.ones(count)))]
    # One miss among a few items says little about its own cell, so most copies have their cells shuffled.
    is_shuffled = rng.random(items) > count / (count + _ITEMS_TO_TRUST_A_CELL)
    imagined[:, is_shuffled] = rng.permuted(imagined[:, is_shuffled], axis=0)
    return _laid_over(differences, imagined)


def _laid_over(real: Array, imagined: Array) -> Array:
    start = imagined[:, : real.shape[1]]
    start[:] = np.where(np.isnan(real), start, real)
    return imagined


def _most_items(asked: float, cells: int) -> int:
    return max(min(_MOST_ITEMS, _MOST_PAIRS // cells), 4 * round(asked))
