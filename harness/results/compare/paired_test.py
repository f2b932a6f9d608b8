"""What a comparison needs of a test, what would settle an open one, and the test for runs of a fixed size."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.core.finding import Finding
from harness.results import phrases
from harness.results.compare.pairing import Pairing
from harness.results.compare.slices import Margins, Slice, Slicing, by_arm
from harness.results.source import Source
from harness.stats.curves import Array
from harness.stats.intervals import Interval, Z, minus, z_for
from harness.stats.means import Paired, mean_accuracy
from harness.stats.projections import items_to_settle, sizes_beyond
from harness.stats.sequential import Counts
from harness.tasks.shared.sampling import HAYSTACKS_OF_A_PASS

OUT_OF_REACH = "No number of trials within reach is likely to settle it, since the drop is so near a margin."


@dataclass(frozen=True)
class ToSettle:
    """What it would likely take to settle an open comparison."""

    trials: int  # In each cell, or haystacks if the trials share them. A gate asks them only where it is in doubt.
    flags: str  # Empty if the same command is enough.
    more_trials: int  # For the new model, over all cells.
    input_tokens: int | None
    cost: float | None  # The two are what is still to be spent, on both models together.

    @property
    def expense(self) -> str:
        text = f"{self.more_trials:,} more trials of the new model"
        if self.input_tokens is not None:
            text += f", and {self.input_tokens:,} more input tokens for the two together"
        return f"{text} ({phrases.dollars(self.cost)})" if self.cost else text


class Expense(NamedTuple):
    """The input tokens and the USD that more trials would take. None is unknown."""

    input_tokens: int | None = 0
    cost: float | None = 0.0

    def joined(self, other: "Expense") -> "Expense":
        """Add two expenses. What is unknown of either is unknown of both."""
        ours, theirs = self.input_tokens, other.input_tokens
        tokens = None if ours is None or theirs is None else ours + theirs
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Expense(tokens, cost)


def if_the_file_allows(source: Source, trials: int) -> str:
    """Give a sentence to follow the advice to ask more items, where those cannot simply be drawn."""
    tasks = list(source.manifest.tasks.values()) if source.manifest else []
    if rows := [cell.trials for task in tasks if task.published_set for cell in task.published_set.rows]:
        return f" But the data have at most {max(rows):,} rows in a cell." if max(rows) < trials else ""
    limited = [task for task in tasks if not task.has_endless_items]
    return f" The task's file must have that many questions. {limited[0].for_more_items}".rstrip() if limited else ""


def trials_held(source: Source, slicing: Slicing) -> Array:
    """Count the scored trials in each cell."""
    rows = slicing.numbered(by_arm(source.scored))
    return np.bincount(rows["cell"], rows["weight"], minlength=len(slicing.cells)).astype(float)


def tokens_a_trial(source: Source, slicing: Slicing) -> Array:
    """Give a trial's tokens in each cell, as the server counted them if it did. NaN where nothing shows it."""
    trials = slicing.numbered(by_arm(source.trials)).reindex(columns=["cell", "input_tokens", "prompt_tokens"])
    counted = trials["input_tokens"].where(trials["input_tokens"] > 0, trials["prompt_tokens"])
    means = counted.groupby(trials["cell"]).mean().reindex(slicing.cells.index)
    is_in_tokens = (source.cells["unit"] == "tokens").all()
    return means.fillna(slicing.cells["length"] if is_in_tokens else means.mean()).to_numpy(float)


def expense_of(source: Source, slicing: Slicing, due: Counts | int) -> Expense:
    """Give the expense of raising each cell to the trials due, at the price that the run has paid so far."""
    missing = (due - trials_held(source, slicing)).clip(0)
    if not missing.any():
        return Expense()
    tokens = float(missing @ tokens_a_trial(source, slicing))
    if math.isnan(tokens):
        return Expense(None, None)
    spent = source.spent
    is_priced = spent and spent.input_tokens and source.frame["cost"].notna().any()
    return Expense(round(tokens), tokens * spent.cost / spent.input_tokens if spent and is_priced else None)


class PairedTest(ABC):
    """The test behind a comparison. It gives each slice's difference, and says what would settle an open one."""

    rows: pd.DataFrame  # Those of the pairing that count.
    coverage: float  # The share of the trials due that could be used, at the length where it is lowest.
    slices: list[Slice]  # The first is the whole grid.

    @abstractmethod
    def advice(self) -> tuple[str, ToSettle | None]:
        """Say what would likely settle a comparison that is still open."""

    def notes(self) -> list[Finding]:
        """Give what a reader should know of how the test was made."""
        return []


class _Scores(NamedTuple):
    trials: int
    base: float
    new: float
    difference: Callable[[float], Interval]  # Its interval for a given z.


class OneLook(PairedTest):
    """The test of two runs whose sizes were fixed beforehand."""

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
        if slicing.is_by_haystack:  # The projection knows nothing of how little a few haystacks tell.
            trials = max(trials, HAYSTACKS_OF_A_PASS)
        more = round((trials - trials_held(self._new, slicing)).clip(0).sum())
        expense = expense_of(self._base, slicing, trials).joined(expense_of(self._new, slicing, trials))
        needed = ToSettle(trials, slicing.flags_for(trials), more, *expense)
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
            figures = scores.trials, scores.base, scores.new
            slices.append(Slice(part.name, part.kind, *figures, difference, regression, cleared))
        return slices

    @cached_property
    def _scores(self) -> list[_Scores]:
        rows = self._slicing.numbered(self.rows)
        if self._slicing.is_by_haystack:
            return list(self._by_haystack(rows))
        score = self._paired if self._is_paired else self._independent
        return [score(rows[part.cells[rows["cell"]]]) for part in self._slicing.parts]

    def _by_haystack(self, rows: pd.DataFrame) -> Iterator[_Scores]:
        """Longer lengths have more picks, so here it is the cells that weigh alike, and not the pairs."""
        items = int(rows["item"].max()) + 1
        differences, base, new = (self._slicing.table(rows, name, items) for name in ("difference", "base", "new"))
        pairs = (~np.isnan(differences)).sum(axis=1)
        for weights in self._criteria.weights(differences):
            before, after = (float(weights @ np.nansum(side, axis=1)) for side in (base, new))
            paired = Paired.of_haystacks(differences, weights)
            yield _Scores(int(pairs[weights > 0].sum()), before, after, paired.interval)

    def _paired(self, rows: pd.DataFrame) -> _Scores:
        paired = Paired.of(rows["difference"], rows["item"], item_counts_once=self._base.repeats_items)
        return _Scores(len(rows), float(rows["base"].mean()), float(rows["new"].mean()), paired.interval)

    def _independent(self, rows: pd.DataFrame) -> _Scores:
        sides = (rows[rows["side"] == side] for side in ("base", "new"))
        base, new = (partial(mean_accuracy, trials, self._base.correlation(trials)) for trials in sides)
        trials = int(rows["weight"].sum()) // 2
        return _Scores(trials, base().estimate, new().estimate, lambda z: minus(new(z), base(z)))
