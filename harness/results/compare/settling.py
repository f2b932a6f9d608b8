"""What it would take to settle a comparison that is still open: a flag, tokens and cost."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.results import phrases
from harness.results.compare.slices import Slicing, by_arm
from harness.results.source import Source
from harness.stats.curves import Array
from harness.stats.sequential import Counts


@dataclass(frozen=True)
class ToSettle:
    trials: int
    """In each cell. A gate asks that many only where it is still in doubt."""
    flags: str
    """Empty if the same command is enough."""
    more_trials: int
    """For the new model, over all cells."""
    input_tokens: int | None
    cost: float | None
    """The two are what is still to be spent, on both models together."""

    @property
    def expense(self) -> str:
        text = f"{self.more_trials:,} more trials of the new model"
        if self.input_tokens is not None:
            text += f", and {self.input_tokens:,} more input tokens for the two together"
        return f"{text} ({phrases.dollars(self.cost)})" if self.cost else text


class Expense(NamedTuple):
    input_tokens: int | None = 0
    cost: float | None = 0.0

    def joined(self, other: "Expense") -> "Expense":
        """What is unknown of either is unknown of both."""
        tokens = (
            None if self.input_tokens is None or other.input_tokens is None else self.input_tokens + other.input_tokens
        )
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Expense(tokens, cost)


def if_the_file_allows(source: Source, trials: int) -> str:
    """A sentence to follow advice to ask more items, where those cannot simply be drawn."""
    tasks = list(source.manifest.tasks.values()) if source.manifest else []
    if rows := [cell.trials for task in tasks if task.published_set for cell in task.published_set.rows]:
        return f" But the data have at most {max(rows):,} rows in a cell." if max(rows) < trials else ""
    return "" if all(task.has_endless_items for task in tasks) else " The task's file must have that many questions."


def trials_held(source: Source, slicing: Slicing) -> Array:
    """The scored trials in each cell."""
    rows = slicing.numbered(by_arm(source.scored))
    return np.bincount(rows["cell"], rows["weight"], minlength=len(slicing.cells)).astype(float)


def tokens_a_trial(source: Source, slicing: Slicing) -> Array:
    """In each cell, as the server counted them if it did. NaN where nothing shows it."""
    trials = slicing.numbered(by_arm(source.trials)).reindex(columns=["cell", "input_tokens", "prompt_tokens"])
    counted = trials["input_tokens"].where(trials["input_tokens"] > 0, trials["prompt_tokens"])
    means = counted.groupby(trials["cell"]).mean().reindex(slicing.cells.index)
    is_in_tokens = (source.cells["unit"] == "tokens").all()
    return means.fillna(slicing.cells["length"] if is_in_tokens else means.mean()).to_numpy(float)


def expense_of(source: Source, slicing: Slicing, due: Counts | int) -> Expense:
    """Of raising each cell to the trials due, at the price that the run has paid for a token so far."""
    missing = (due - trials_held(source, slicing)).clip(0)
    if not missing.any():
        return Expense()
    tokens = float(missing @ tokens_a_trial(source, slicing))
    if math.isnan(tokens):
        return Expense(None, None)
    spent = source.spent
    is_priced = spent and spent.input_tokens and source.frame["cost"].notna().any()
    return Expense(round(tokens), tokens * spent.cost / spent.input_tokens if spent and is_priced else None)
