"""Results from anywhere, in one shape."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeVar, cast

import pandas as pd
from pydantic import BaseModel, ValidationError

from harness.core.errors import InputError, log
from harness.core.finding import Finding
from harness.core.record import Outcome
from harness.core.review import Premise
from harness.core.trial import REFERENCES, Point
from harness.results import GROUP, haystacks
from harness.results.commands import command_line
from harness.results.premises import date_of, premises_of
from harness.spec import catalogue
from harness.stats.effective import effective_length
from harness.stats.intervals import Estimate, Interval, wilson
from harness.stats.means import item_correlation
from harness.store import Entry, Manifest, TaskTraits, Total, released
from harness.store.lines import describe

CELL = [*GROUP, "length", "unit", "depth"]
_PLANS_OF_TABLES = ("search",)  # The others write no columns, so one such as check_id is the user's own.
State = TypeVar("State", bound=BaseModel)


class Group(NamedTuple):
    """One model on one task under one condition."""

    model: str
    task: str
    condition: str | None

    def __str__(self) -> str:
        return ", ".join(filter(None, self))

    @property
    def task_and_condition(self) -> str:
        return ", ".join(filter(None, [self.task, self.condition]))


@dataclass
class Source:
    """The results of a run, a table or a DataFrame.

    `frame` has the columns of CELL, and `score`, `outcome`, `item` and `weight`, the trials that a row stands for.
    A run has a row for each record, with all its fields. A table has a row for each cell, and no items.
    """

    name: str
    frame: pd.DataFrame
    manifest: Manifest | None = None
    remarks: list[str] = field(default_factory=list)
    simulated: bool = False
    entries: list[Entry] = field(default_factory=list)
    spent: Total | None = None
    path: Path | None = None  # Of the file that was read.
    folder: Path | None = None  # Of the run.
    stopped: str | None = None
    premises_seen: Sequence[Premise] | None = None  # The two are known only to the command that measured it.

    def option(self, name: str, default: Any = None) -> Any:
        """Give one of the run's options. With no run.json, a column with one value stands for an option."""
        if self.manifest:
            return self.manifest.spec.get(name, default)
        values = self.frame[name].drop_duplicates().tolist() if name in self.frame else []
        return values[0] if len(values) == 1 and pd.notna(values[0]) else default

    def by_model(self) -> list["Source"]:
        """Split the source by model. Two builds of one model are told apart by their labels."""
        names = [name for name in ("model", "label") if name in self.frame]
        models = self.frame.groupby(names, dropna=False)
        if models.ngroups <= 1:
            return [self]
        parts = [replace(self, frame=rows) for _, rows in models]
        return [replace(part, simulated=bool(part.option("simulated", self.simulated))) for part in parts]

    @property
    def model(self) -> str:
        """The model's name, in a source that has one model."""
        return self.manifest.model_name if self.manifest else str(self.option("model", self.name))

    @property
    def subject(self) -> str:
        """The model, with its label if it has one."""
        label = self.option("label")
        return f"{label} ({self.model})" if label else self.model

    @property
    def place(self) -> str:
        """Where it was read from, which tells it from another of the same name."""
        return str(self.folder or self.path or self.name)

    def traits(self, task: str) -> TaskTraits:
        declared = self.manifest.tasks if self.manifest else {}
        return declared.get(task) or released.traits_of(task)

    @property
    def repeats_items(self) -> bool:
        return any(traits.repeats_items for traits in self.manifest.tasks.values()) if self.manifest else False

    def correlation(self, trials: pd.DataFrame) -> float:
        """Give the correlation of two trials of one item. A question counts once, however often it is asked."""
        if "correlation" in trials and len(trials):  # A table has no items to estimate it from, but may state it.
            stated = trials["correlation" if trials["length"].nunique() <= 1 else "overall_correlation"]
            return float(stated.fillna(0).max())
        if haystacks.share_haystacks(trials):
            return haystacks.correlation(trials)
        return 1.0 if self.repeats_items else item_correlation(trials)

    @property
    def plan_name(self) -> str:
        """The name of the plan that chose the trials. In a table, its columns begin with that."""
        if self.manifest:
            return self.manifest.plan.name
        return next((name for name in _PLANS_OF_TABLES if self._stated_by(name)), "grid")

    @cached_property
    def plan(self) -> Any:
        """The class of the plan that chose the trials."""
        reference = self.manifest and self.option("plan")
        if reference:
            try:
                return catalogue.PLAN.find(reference)
            except InputError as error:
                log.warning("%s is shown without its plan's review. %s", self.name, error)
        return catalogue.built_in_plan(self.plan_name)

    @cached_property
    def reading(self) -> "Reading":
        return cast(Reading, resolve_name(self.plan.reading)(self))

    def plan_state(self, kind: type[State]) -> State:
        """Give what the plan stored of itself."""
        try:
            return kind.model_validate(self.manifest.plan.state if self.manifest else self._stated_by(self.plan_name))
        except ValidationError as error:
            raise InputError(f"What {self.place} holds of its {self.plan_name} is damaged. {describe(error)}") from None

    def _stated_by(self, plan: str) -> dict[str, Any]:
        columns = [str(column) for column in self.frame if str(column).startswith(f"{plan}_")]
        return {column.removeprefix(f"{plan}_"): self.option(column) for column in columns if self.option(column)}

    @property
    def premises(self) -> Sequence[Premise]:
        """What any verdict on this run needs."""
        if self.premises_seen is not None:
            return self.premises_seen
        return premises_of(self.manifest, self.entries) if self.manifest else []

    @property
    def carried_caveats(self) -> list[Finding]:
        """What a table carries, because its counts cannot show it."""
        return [caveat for carried in self.frame.get("caveats", ()) if isinstance(carried, list) for caveat in carried]

    def title(self, group: Group) -> str:
        label = self.option("label")
        return f"{label}: {group}" if label else str(group)

    @property
    def marked_name(self) -> str:
        return f"{self.name} (simulated)" if self.simulated else self.name

    @property
    def window(self) -> int | None:
        if self.manifest is None:
            return None
        return self.manifest.preflight.window or self.manifest.preflight.advertised_window

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The rows of the trials, without the controls and baselines."""
        return haystacks.with_their_worth(self.reading.rows_of_trials())

    @cached_property
    def scored(self) -> pd.DataFrame:
        return self.trials.dropna(subset="score")

    @cached_property
    def failures(self) -> list[Entry]:
        """The trials that were asked, and could not be scored."""
        rows = self.trials[self.trials["score"].isna() & self.trials["outcome"].isin(list(Outcome))]
        entries = []
        for row in plain_rows(rows):
            point = Point(row["task"], row["condition"], int(row["length"] or 0), row["unit"], row["depth"], 0)
            entries += [Entry(point, Outcome(row["outcome"]), None, error=row.get("error"))] * int(row["weight"])
        return entries

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each cell, whether or not any of its trials was asked."""
        trials = self.trials
        counts = {outcome.value: trials["weight"].where(trials["outcome"] == outcome, 0) for outcome in Outcome}
        parts = trials[CELL].assign(
            recorded=trials["weight"],
            scored=trials["weight"].where(trials["score"].notna(), 0),
            hits=(trials["score"] * trials["weight"]).fillna(0),
            planned=trials.get("planned", 0),
            **counts,
        )
        if self.manifest and self.manifest.planned and not self.manifest.plan.has_its_answer:
            planned = pd.DataFrame(map(vars, self.manifest.planned)).rename(columns={"trials": "planned"})
            planned = planned[~planned["condition"].isin(REFERENCES)].assign(model=self.model)
            parts = pd.concat([parts, planned.astype(trials[CELL].dtypes.to_dict())])
        cells = parts.groupby(CELL, dropna=False).sum().astype(dict.fromkeys(["recorded", "scored", *counts], int))
        cells["planned"] = cells[["planned", "recorded"]].max(axis=1).astype(int)
        cells["accuracy"] = cells["hits"] / cells["scored"].where(cells["scored"] > 0)
        if "worth" in trials:
            cells = cells.join(self.scored.groupby(CELL, dropna=False)[haystacks.COLUMNS].mean())
        sizes = cells["scored"] * worth_of(cells)
        bounds = [wilson(a, n) if n else None for a, n in zip(cells["accuracy"], sizes, strict=True)]
        return cells.assign(
            low=pd.array([bound and bound.low for bound in bounds], dtype=float),
            high=pd.array([bound and bound.high for bound in bounds], dtype=float),
            accuracy_if_none_hit=cells["hits"] / cells["planned"],
            accuracy_if_all_hit=(cells["hits"] + cells["planned"] - cells["scored"]) / cells["planned"],
        ).reset_index()

    def trials_of(self, group: Group) -> pd.DataFrame:
        conditions = self.trials["condition"].astype("str").fillna("")
        return self.trials[(self.trials["task"] == group.task) & (conditions == (group.condition or ""))]

    def groups(self) -> Iterator[tuple[Group, pd.DataFrame, pd.DataFrame]]:
        """Give each model, task and condition, with its cells and its scored trials."""
        scored = {_group(key): rows for key, rows in self.scored.groupby(GROUP, dropna=False)}
        for key, cells in self.cells.groupby(GROUP, dropna=False):
            yield _group(key), cells, scored.get(_group(key), self.trials.iloc[:0])


class Reading:
    """How a source's trials may be read, which depends on how its plan chose them. These were fixed beforehand."""

    picks_its_lengths = False  # Whether the lengths are many, with too few trials each to be judged one by one.
    is_about_the_server = False
    is_told_by_its_plan = False  # Whether the plan's review says all, and gets none of the usual caveats and tables.
    why_unpaired: str | None = None  # Why its trials cannot be paired with another run's, if they cannot.
    stopping_test: Any = None  # If the plan stopped on a comparison's scores, the PairedTest that allows for that.
    margins: tuple[float, float] | None = None
    is_the_new_side = False  # The two are of that comparison.
    counted_kinds: tuple[str, ...] = ("unscored", "no_verdict", "rests_on")  # Those that a table's counts show.
    unfinished_kinds: tuple[str, ...] = ("no_verdict", "stopped_at_budget", "stopped_early")
    """The kinds of caveat that leave a run incomplete."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def rows_of_trials(self) -> pd.DataFrame:
        """Give the rows that the figures go by."""
        frame = self.source.frame
        return frame[~frame["condition"].isin(REFERENCES)]

    def caveats(self, threshold: float | None) -> Iterable[Finding]:
        """Give what a reader should know of how the trials were chosen."""
        return ()

    def lengths_to_go_by(self, is_covered_at: dict[int, bool]) -> list[int]:
        """Give the lengths that bear on the effective length. Nothing is known beyond one that has no verdict."""
        return list(takewhile(is_covered_at.__getitem__, is_covered_at))

    def effective_length(self, accuracy: dict[int, Interval], threshold: float | None) -> Estimate:
        """Give the longest length at which accuracy holds, from the accuracy at those lengths."""
        return effective_length(accuracy, threshold)

    def command(self) -> str | None:
        """Give the command that repeats the run."""
        return command_line(self.source.manifest) if self.source.manifest else None

    def columns(self) -> dict[str, Any]:
        """Give what cells.csv needs in order to be read in the same way."""
        return {}


def origins_of(sources: Mapping[str, Sequence[Source]]) -> dict[str, Any]:
    """Give a review's `simulated_models` and `dates`, from each model's name and sources."""
    simulated = {name: any(source.simulated for source in own) for name, own in sources.items()}
    runs = {name: [entry for source in own for entry in source.entries] for name, own in sources.items()}
    return {"simulated_models": simulated, "dates": {name: date_of(own) for name, own in runs.items() if own}}


def distinct_names(choices: Sequence[Sequence[str]]) -> list[str]:
    """Give each thing the first of its names, which come plainest first, that no other thing has too."""
    names = []
    for number, own in enumerate(choices, 1):
        others = {name for place, theirs in enumerate(choices, 1) if place != number for name in theirs}
        names.append(next((name for name in own if name not in others), f"{own[0]} ({number})"))
    return names


def _group(key: Any) -> Group:
    model, task, condition = key
    return Group(model, task, None if pd.isna(condition) else condition)


def worth_of(rows: pd.DataFrame, column: str = "worth") -> pd.Series:
    """Give what one trial of each row is worth, where an independent one is worth 1."""
    return rows[column].fillna(1) if column in rows else pd.Series(1, rows.index)


def plain_rows(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """Give a frame's rows as dicts, with None for what is missing, since JSON has no NaN."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def by_length(frame: pd.DataFrame) -> dict[int | None, pd.DataFrame]:
    """Split a frame by length. The key is None for a table that does not say its length."""
    groups: Any = frame.groupby("length", dropna=False)
    return {None if pd.isna(length) else int(length): rows for length, rows in groups}


def server_tokens_for_one(trials: pd.DataFrame, length: float) -> float:
    """Give how many tokens the server counts for one of ours, by the trials nearest to a length."""
    if "verified" not in trials or not trials["verified"].any():
        return 1
    counted = trials[trials["verified"]]
    distance = (counted["length"] - length).abs()
    nearest = counted[distance == distance.min()]
    return float((nearest["input_tokens"] / nearest["length"]).median())


def cached_share(trials: pd.DataFrame) -> float:
    """Give the share of the trials' input tokens that the server took from its cache."""
    return float(trials["cached_tokens"].sum() / max(1, trials["input_tokens"].sum()))
