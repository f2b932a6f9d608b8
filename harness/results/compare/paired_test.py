"""What a comparison needs of a test, and the test for runs whose size was fixed beforehand."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import pandas as pd

from harness.core.finding import Finding
from harness.results.compare.pairing import Pairing
from harness.results.compare.settling import ToSettle, expense_of, if_the_file_allows, trials_held
from harness.results.compare.slices import Margins, Slice, Slicing
from harness.results.source import Source
from harness.stats.clustering import mean_accuracy
from harness.stats.intervals import Interval, Z, minus, z_for
from harness.stats.paired import Paired
from harness.stats.projections import items_to_settle, sizes_beyond

OUT_OF_REACH = "No number of trials within reach is likely to settle it, since the drop is so near a margin."


class PairedTest(ABC):
    rows: pd.DataFrame
    """Those of the pairing that count."""
    coverage: float
    """The share of the trials due that could be used, at the length where it is lowest."""
    slices: list[Slice]
    """The first is the whole grid."""

    @abstractmethod
    def advice(self) -> tuple[str, ToSettle | None]:
        """For a comparison that is still open."""

    def notes(self) -> list[Finding]:
        """Give what a reader should know of how the test was made."""
        return []


class _Scores(NamedTuple):
    trials: int
    base: float
    new: float
    difference: Callable[[float], Interval]
    """Its interval for a given z."""


class OneLook(PairedTest):
    def __init__(self, base: Source, new: Source, pairing: Pairing, margins: Margins, is_paired: bool) -> None:
        self.rows = pairing.rows
        self.coverage = pairing.coverage if len(self.rows) else 0.0
        self._base, self._new = base, new
        self._is_paired = is_paired
        self._slicing = Slicing(self.rows)
        self._criteria = self._slicing.criteria(margins, base.repeats_items)
        self.slices = self._slices_with(growth=1) if len(self.rows) else []

    def advice(self) -> tuple[str, ToSettle | None]:
        overall, slicing = self.slices[0], self._slicing
        visible = max(self._criteria.least_drop, overall.difference.high - overall.difference.estimate)
        text = f"The smallest overall drop that these runs could have shown is about {visible * 100:.0f} points."
        if self._is_paired:
            differences = slicing.table(self.rows, "difference", items=int(self.rows["item"].max()) + 1)
            trials = items_to_settle(self._criteria, differences)
        else:
            trials = self._unpaired_trials_needed()
        if trials is None:
            return f"{text} {OUT_OF_REACH}", None
        more = round((trials - trials_held(self._new, slicing)).clip(0).sum())
        expense = expense_of(self._base, slicing, trials).joined(expense_of(self._new, slicing, trials))
        needed = ToSettle(trials, f"--trials {trials}", more, *expense)
        text += f" Raising both runs to {needed.flags} would likely settle it: {needed.expense}."
        return text + if_the_file_allows(self._new, trials), needed

    def _unpaired_trials_needed(self) -> int | None:
        """There are no pairs to draw more of, so the accuracies are taken to stay as they are."""
        cells = len(self._slicing.cells)
        held = self.slices[0].trials / cells
        for trials in sizes_beyond(held, cells):
            slices = self._slices_with(growth=trials / held)
            if any(part.regression for part in slices) or all(part.cleared for part in slices):
                return trials
        return None

    def _slices_with(self, growth: float) -> list[Slice]:
        """As they would be with `growth` times the trials, which narrows an interval just as a smaller z does."""
        criteria, slices = self._criteria, []
        tests = zip(self._slicing.parts, self._scores, criteria.margins, criteria.tails, strict=True)
        for part, scores, margin, tail in tests:
            difference = scores.difference(Z / math.sqrt(growth))
            is_large = -difference.estimate > criteria.least_drop + 1e-9
            regression = is_large and scores.difference(z_for(tail) / math.sqrt(growth)).high < 0
            cleared = bool(-difference.low < margin)
            slices.append(
                Slice(part.name, part.kind, scores.trials, scores.base, scores.new, difference, regression, cleared)
            )
        return slices

    @cached_property
    def _scores(self) -> list[_Scores]:
        rows = self._slicing.numbered(self.rows)
        score = self._paired if self._is_paired else self._independent
        return [score(rows[part.cells[rows["cell"]]]) for part in self._slicing.parts]

    def _paired(self, rows: pd.DataFrame) -> _Scores:
        paired = Paired.of(rows["difference"], rows["item"], item_counts_once=self._base.repeats_items)
        return _Scores(len(rows), float(rows["base"].mean()), float(rows["new"].mean()), paired.interval)

    def _independent(self, rows: pd.DataFrame) -> _Scores:
        sides = (rows[rows["side"] == side] for side in ("base", "new"))
        base, new = (partial(mean_accuracy, trials, self._base.correlation(trials)) for trials in sides)
        trials = int(rows["weight"].sum()) // 2
        return _Scores(trials, base().estimate, new().estimate, lambda z: minus(new(z), base(z)))
