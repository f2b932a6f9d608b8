"""Results from anywhere, in one shape."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from harness.core.record import Outcome
from harness.core.trial import REFERENCES
from harness.stats.clustering import item_correlation
from harness.stats.intervals import wilson
from harness.store import released
from harness.store.manifest import Manifest, SearchRange, TaskTraits
from harness.store.progress import Entry
from harness.store.spending import Total

GROUP = ["model", "task", "condition"]
CELL = [*GROUP, "length", "unit", "depth"]


class Group(NamedTuple):
    model: str
    task: str
    condition: str | None

    def __str__(self) -> str:
        return ", ".join(filter(None, self))


@dataclass
class Source:
    """`frame` has the columns of CELL, and `score`, `outcome`, `item` and `weight`, the trials that a row stands for.

    A run has a row for each record, with all its fields. A table has a row for each cell, and no items.
    """

    name: str
    frame: pd.DataFrame
    manifest: Manifest | None = None
    remarks: list[str] = field(default_factory=list)
    simulated: bool = False
    entries: list[Entry] = field(default_factory=list)
    spent: Total | None = None
    path: Path | None = None

    def option(self, name: str, default: Any = None) -> Any:
        return self.manifest.spec.get(name, default) if self.manifest else default

    def traits(self, task: str) -> TaskTraits:
        declared = self.manifest.tasks if self.manifest else {}
        return declared.get(task) or released.traits_of(task)

    @property
    def repeats_items(self) -> bool:
        return any(traits.repeats_items for traits in self.manifest.tasks.values()) if self.manifest else False

    def correlation(self, trials: pd.DataFrame) -> float:
        """Between two trials of one item. A question counts once, however often it is asked."""
        return 1.0 if self.repeats_items else item_correlation(trials)

    @property
    def search(self) -> SearchRange | None:
        """Set if the plan picked its own lengths."""
        return self.manifest.plan.search if self.manifest else None

    def title(self, group: Group) -> str:
        label = self.option("label")
        return f"{label}: {group}" if label else str(group)

    @property
    def label(self) -> str:
        return f"{self.name} (simulated)" if self.simulated else self.name

    @property
    def window(self) -> int | None:
        if self.manifest is None:
            return None
        return self.manifest.preflight.window or self.manifest.preflight.advertised_window

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Without the controls and baselines."""
        return self.frame[~self.frame["condition"].isin(REFERENCES)]

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each cell, whether or not any of its trials was asked."""
        trials = self.trials
        counts = {outcome.value: trials["weight"].where(trials["outcome"] == outcome, 0) for outcome in Outcome}
        parts = trials[CELL].assign(
            recorded=trials["weight"],
            scored=trials["weight"].where(trials["score"].notna(), 0),
            hits=(trials["score"] * trials["weight"]).fillna(0),
            planned=0,
            **counts,
        )
        if self.manifest and self.manifest.planned and not self.manifest.plan.has_its_answer:
            planned = pd.DataFrame(map(vars, self.manifest.planned)).rename(columns={"trials": "planned"})
            planned = planned[~planned["condition"].isin(REFERENCES)].assign(model=self.option("model"))
            parts = pd.concat([parts, planned.astype(trials[CELL].dtypes.to_dict())])
        cells = parts.groupby(CELL, dropna=False).sum().astype(dict.fromkeys(["recorded", "scored", *counts], int))
        cells["planned"] = cells[["planned", "recorded"]].max(axis=1).astype(int)
        cells["accuracy"] = cells["hits"] / cells["scored"].where(cells["scored"] > 0)
        bounds = [wilson(a, n) if n else None for a, n in zip(cells["accuracy"], cells["scored"], strict=True)]
        return cells.assign(
            low=pd.array([bound and bound.low for bound in bounds], dtype=float),
            high=pd.array([bound and bound.high for bound in bounds], dtype=float),
            accuracy_if_none_hit=cells["hits"] / cells["planned"],
            accuracy_if_all_hit=(cells["hits"] + cells["planned"] - cells["scored"]) / cells["planned"],
        ).reset_index()

    def groups(self) -> Iterator[tuple[Group, pd.DataFrame, pd.DataFrame]]:
        """Each model, task and condition, with its cells and its scored trials."""
        scored = {_group(key): rows for key, rows in self.trials.dropna(subset="score").groupby(GROUP, dropna=False)}
        for key, cells in self.cells.groupby(GROUP, dropna=False):
            yield _group(key), cells, scored.get(_group(key), self.trials.iloc[:0])


def _group(key: Any) -> Group:
    model, task, condition = key
    return Group(model, task, None if pd.isna(condition) else condition)


def plain_rows(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """With None for what is missing, since JSON has no NaN."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def by_length(frame: pd.DataFrame) -> dict[int | None, pd.DataFrame]:
    """A table need not say what its length is."""
    groups: Any = frame.groupby("length", dropna=False)
    return {None if pd.isna(length) else int(length): rows for length, rows in groups}
