"""Results from anywhere, in one shape."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from harness.core.trial import REFERENCES, Outcome, is_simulated
from harness.stats.intervals import wilson
from harness.store import Manifest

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

    def option(self, name: str, default: Any = None) -> Any:
        return self.manifest.spec.get(name, default) if self.manifest else default

    @property
    def simulated(self) -> bool:
        return any(map(is_simulated, self.cells["model"].unique()))

    @property
    def label(self) -> str:
        return f"{self.name} (simulated)" if self.simulated else self.name

    @property
    def window(self) -> int | None:
        preflight = self.manifest.preflight if self.manifest else {}
        return preflight.get("window") or preflight.get("advertised_window")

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
        if self.manifest and self.manifest.planned:
            planned = pd.DataFrame(self.manifest.planned).rename(columns={"trials": "planned"})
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
