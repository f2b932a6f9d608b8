"""A gate's sequential test, and how its runs are compared: its looks are taken again, as far as they were asked."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.core.finding import Finding, note
from harness.core.trial import Point
from harness.plans.gate import GateState
from harness.plans.gate.picks import PICKS_OF_A_GATE
from harness.results import phrases
from harness.results.commands import command_line
from harness.results.compare import paired_test
from harness.results.compare.paired_test import OUT_OF_REACH, Expense, PairedTest, ToSettle, expense_of, trials_held
from harness.results.compare.pairing import Pairing
from harness.results.compare.slices import Margins, Slice, by_arm, slicing_of
from harness.results.source import Reading, Source
from harness.spec import flag
from harness.stats.boundaries import looks_up_to
from harness.stats.curves import Array
from harness.stats.intervals import Interval
from harness.stats.means import Paired
from harness.stats.projections import due_to_settle, likely_due
from harness.stats.sequential import Counts, SequentialTest, unbroken_items
from harness.store import Manifest, Progress, Total

_MOST_ITEMS_TO_PASS = 100_000
_ROOM_IN_A_CAP = 1.25


class GateTest(SequentialTest):
    """A gate's sequential test. Its cells are the grid's, and its slices are those of any comparison."""

    def __init__(self, gate: GateState, margins: Margins, item_counts_once: bool) -> None:
        ceilings = {cell.point: cell.trials for cell in gate.ceilings}
        self.cells = list(ceilings)
        self._gate = gate
        self.slicing = slicing_of(self.cells, gate.is_by_haystack)
        self._row_of = {cell: row for row, cell in enumerate(self.cells)}
        super().__init__(self.slicing.criteria(margins, item_counts_once), np.array(list(ceilings.values())))

    def by_cell(self, items: Counts) -> Counter[Point]:
        """Give each cell its number of items."""
        return Counter(dict(zip(self.cells, items.tolist(), strict=True)))

    def differences(self, base: Progress, new: Progress) -> Array:
        """Give the table of new minus base, with NaN where either has no score."""
        table = np.full((len(self.cells), self.ceilings.max()), np.nan)
        for trial, of_the_new in new.entries.items():
            of_the_base = base.entries.get(trial)
            cell, place = self._gate.cell_and_place(of_the_new.point)
            row = self._row_of.get(cell)
            if row is None or place is None or of_the_base is None or place >= self.ceilings[row]:
                continue
            if of_the_base.score is not None and of_the_new.score is not None:
                table[row, place] = of_the_new.score - of_the_base.score
        return table

    def likely_due(self, base: Progress, new: Progress, drop: float) -> Counter[Point]:
        """Give the items with which each cell would likely end, if the trials to come have this drop."""
        lengths = np.array([cell.length for cell in self.cells], dtype=float)
        return self.by_cell(likely_due(self.criteria, self.differences(base, new), self.ceilings, drop, lengths))

    def items_needed_for_a_pass(self) -> int | None:
        """Give the items that a model which never differs from the base needs, if the cells cannot have that many."""
        for items in looks_up_to(_MOST_ITEMS_TO_PASS):
            ceilings = np.maximum(items, self.ceilings)
            no_differences = np.zeros((len(ceilings), ceilings.max()))
            judgement = SequentialTest(self.criteria, ceilings).run_on(no_differences).judgement
            if judgement and judgement.cleared.all():
                break
        return items if items > self.lowest_ceiling else None

    @property
    def lowest_ceiling(self) -> int:
        """The fewest items that any cell can have. A last haystack may lack its later picks, which do not count."""
        return min(cell.trials for cell in self._gate.ceilings if not cell.item)


def how_to_raise(base: Manifest | None, flags: str) -> str:
    """Say how to get a base with more trials. A gate's own run cannot be extended into a grid."""
    if base and base.plan.name == "gate":
        return f"Measure a new base with `ucurve run` and {flags}"
    return f"Raise the base to {flags}"


def higher_ceiling(gate: GateState, items: int) -> str:
    """Give the flag that lets a gate ask so many items."""
    if not gate.is_by_haystack:
        return f"--max-trials {items}"
    return f"--max-trials {items * PICKS_OF_A_GATE}" if gate.has_a_cap_on_trials else f"--haystacks {items}"


class GateLooks(PairedTest):
    """The test of two runs that a gate stopped, with intervals that allow for its looks."""

    def __init__(self, base: Source, new: Source, pairing: Pairing, margins: Margins) -> None:
        self._base, self._new = base, new
        self._gated = new if isinstance(new.reading, GateReading) else base
        self._gate = self._gated.plan_state(GateState)
        self._test = GateTest(self._gate, margins, base.repeats_items)
        self._slicing, self._ceilings = self._test.slicing, self._test.ceilings
        self._differences = self._table(pairing.rows, "difference")

        was_asked = ~np.isnan(self._table(by_arm(self._gated.trials), "weight"))
        self._test.run_on(self._differences, unbroken_items(was_asked))

        rows = self._slicing.numbered(pairing.rows)
        self.rows = rows[self._places(rows) < self._test.due[rows["cell"]]]
        self._later_pairs = len(pairing.rows) - len(self.rows)
        self.coverage = self._coverage()
        self.slices = self._slices()

    def notes(self) -> list[Finding]:
        items, fewest = self._test.items, self._test.criteria.fewest_items
        found = [_looked_as_it_went(items, self._later_pairs, self._gate.amount(items))]
        has_too_few = min(items, self._test.lowest_ceiling) < fewest
        if self._gate.is_by_haystack and has_too_few and not any(part.regression for part in self.slices):
            found.append(_too_few_haystacks(fewest))
        return found

    def advice(self) -> tuple[str, ToSettle | None]:
        slicing = self._slicing
        costs = np.nan_to_num(paired_test.tokens_a_trial(self._new, slicing), nan=1)
        asked = int((~np.isnan(self._differences)).any(axis=0).sum())
        due = due_to_settle(self._test.criteria, self._differences[:, :asked], costs)
        if due is None:
            return OUT_OF_REACH, None
        trials = int(due.max())
        needs_more_items = bool((due > self._ceilings).any())
        base_is_short = needs_more_items and not self._gate.asks_both and (due > trials_held(self._base, slicing)).any()
        # A stored base is a grid, which grows in every cell alike.
        of_the_base = expense_of(self._base, slicing, trials if base_is_short else due)
        of_the_new = expense_of(self._new, slicing, due)
        both = of_the_base.joined(of_the_new)
        more = round((due - trials_held(self._new, slicing)).clip(0).sum())

        flags = self._higher_cap(both if self._gate.asks_both else of_the_new)
        if needs_more_items and not base_is_short:
            flags = f"{higher_ceiling(self._gate, trials)} {flags}".strip()
        action = f"Gating again with {flags}" if flags else "Gating again"
        if base_is_short:
            action = f"{how_to_raise(self._base.manifest, slicing.flags_for(trials))}. {action} after that"
            flags = f"{slicing.flags_for(trials)} {flags}".strip()
        needed = ToSettle(trials, flags, more, *both)
        text = f"{action} would likely settle it: {needed.expense}."
        return text + (paired_test.if_the_file_allows(self._new, trials) if needs_more_items else ""), needed

    def _higher_cap(self, expense: Expense) -> str:
        """The flag of the cap that stopped the gate, if one did, with room for the expense."""
        assert self._gated.manifest
        option = self._gated.manifest.plan.stopped_at_cap
        if option in (None, "max_time"):
            return ""
        payers = (self._base, self._new) if self._gate.asks_both else (self._new,)
        spent = Total.of(source.spent or Total() for source in payers)
        if option == "max_cost":
            used, more = spent.cost + spent.reserved_cost, expense.cost
        else:
            used, more = spent.input_tokens + spent.reserved_tokens, expense.input_tokens
        needed = max(used + (more or used), self._gated.option(option))
        return f"{flag(option)} {phrases.cap(_ROOM_IN_A_CAP * needed)}"

    def _table(self, rows: pd.DataFrame, column: str) -> Array:
        rows = self._slicing.numbered(rows)
        return self._slicing.table(rows.assign(item=self._places(rows)), column, int(self._ceilings.max()))

    def _places(self, rows: pd.DataFrame) -> pd.Series:
        return rows["item"].map(self._gate.place_of).astype(float)

    def _coverage(self) -> float:
        pairs = np.bincount(self.rows["cell"], minlength=len(self._ceilings))
        cells = self._slicing.cells.assign(pairs=pairs, due=self._test.due)
        totals = cells.groupby(["task", "length"])[["pairs", "due"]].sum()
        return float((totals["pairs"] / totals["due"]).fillna(1).min())

    def _slices(self) -> list[Slice]:
        test, judgement = self._test, self._test.judgement
        if judgement is None:
            return []
        differences = self._table(self.rows, "difference")
        trials = test.criteria.members @ (~np.isnan(differences)).sum(axis=1)
        weights = test.criteria.weights(differences)
        base, new = (weights @ np.nansum(self._table(self.rows, side), axis=1) for side in ("base", "new"))
        slices = []
        for index in np.flatnonzero(trials).tolist():
            name, kind, _ = self._slicing.parts[index]
            scores = int(trials[index]), float(base[index]), float(new[index])
            difference = judgement.means.at(index).interval(test.clearing_z[index])
            regression, cleared = bool(judgement.regressed[index]), bool(judgement.cleared[index])
            if test.criteria.picks is not None:
                difference = _widened(difference, differences, weights[index], test.clearing_z[index], regression)
            slices.append(Slice(name, kind, *scores, difference, regression, cleared))
        return _with_twins_alike(slices)


class GateReading(Reading):
    """The reading that tells comparisons and rankings that a gate chose, from the scores, how much to ask."""

    stopping_test = GateLooks

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        state = source.plan_state(GateState)
        self.margins = state.margin, state.slice_margin
        self.is_the_new_side = state.side == "new"

    def caveats(self, threshold: float | None) -> list[Finding]:
        return [_stopped_by_a_gate()]

    def command(self) -> str | None:
        """Give the gate's command, or else the one that asks this model the same as a grid."""
        assert self.source.manifest
        return self.source.plan_state(GateState).command or command_line(self.source.manifest, "run")


def _widened(interval: Interval, differences: Array, weights: Array, z: float, has_regressed: bool) -> Interval:
    """Allow for a rare haystack that is unlike those which were read. It cannot undo a regression that they show."""
    wider = Paired.of_haystacks(differences, weights, z=None).interval(z)
    high = interval.high if has_regressed else max(interval.high, wider.high)
    return Interval(interval.estimate, min(interval.low, wider.low), high)


def _with_twins_alike(slices: list[Slice]) -> list[Slice]:
    """A slice that is the whole grid has another margin, and so other boundaries. The two must tell one story."""
    twins = [part for part in slices if part.trials == slices[0].trials]
    told = next((part for part in twins if part.regression), None)
    if told is None:
        return slices
    return [replace(part, difference=told.difference, regression=True) if part in twins else part for part in slices]


@note
def _stopped_by_a_gate() -> str:
    return (
        "A gate stopped this run on what it saw, so its size depends on its scores. "
        "The intervals of `compare` allow for that. Those of this one run do not, and may be too narrow."
    )


@note
def _too_few_haystacks(needed: int) -> str:
    return f"A pass takes at least {needed} haystacks at every length. Fewer could all escape a fault that spoils some."


@note
def _looked_as_it_went(items: int, pairs_after_the_last_look: int, amount: str) -> str:
    text = "A gate stopped these runs on what it saw, and the intervals of the differences are wider to allow for that."
    if items:
        text += f" Its last look was at up to {amount}."
    if pairs_after_the_last_look:
        text += f" {phrases.count(pairs_after_the_last_look, 'later pair is', 'later pairs are')} not counted."
    return text
