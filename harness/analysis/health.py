"""How far a source can be trusted: its outcomes, controls and costs, and what a reader should be warned of."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from harness.analysis.source import Source, by_length
from harness.analysis.warnings import control_warnings, reply_warnings
from harness.core.record import Outcome
from harness.core.trial import MIN_COVERAGE, REFERENCES, Point
from harness.stats.intervals import Interval, wilson
from harness.store.progress import Entry
from harness.store.spending import Total


@dataclass(frozen=True)
class Reference:
    """A control or a baseline."""

    task: str
    condition: str
    trials: int
    accuracy: Interval


@dataclass(frozen=True)
class Usage:
    input_tokens: int
    output_tokens: int
    cached_share: float
    cost: float | None
    saved: float | None
    reserved_tokens: int = 0
    reserved_cost: float | None = None
    """The two are for requests whose cost the server never reported."""


@dataclass(frozen=True)
class Health:
    complete: bool
    outcomes: dict[str, int]
    controls: list[Reference]
    usage: Usage | None
    chance: dict[str, float]
    match_accuracy: float | None
    """By ucurve's own scorer, where the scores are Liu et al.'s."""
    warnings: list[str]


def health(source: Source) -> Health:
    cells, frame = source.cells, source.frame
    outcomes = {outcome.value: int(cells[outcome].sum()) for outcome in Outcome}
    outcomes["not asked"] = int((cells["planned"] - cells["recorded"]).sum())
    references = frame[frame["condition"].isin(REFERENCES)].dropna(subset="score")
    controls = [
        Reference(str(task), str(condition), len(rows), wilson(float(rows["score"].mean()), len(rows)))
        for (task, condition), rows in references.groupby(["task", "condition"])
    ]
    thin = list(_thin_lengths(source))
    warnings = [*thin, *control_warnings(_control_entries(references)), *_too_easy(source), *source.remarks]
    outcomes = {name: count for name, count in outcomes.items() if count}
    if source.manifest is None:
        return Health(not thin, outcomes, controls, None, {}, None, warnings)
    warnings += reply_warnings(source.manifest, source.entries)
    chance = {str(task): float(rate) for task, rate in source.trials.groupby("task")["chance"].mean().items() if rate}
    matched = source.trials["match_score"].dropna()
    match_accuracy = float(matched.mean()) if len(matched) else None
    return Health(
        not thin, outcomes, controls, _usage(frame, source.spent or Total()), chance, match_accuracy, warnings
    )


def _usage(frame: pd.DataFrame, spent: Total) -> Usage:
    cached = float(frame["cached_tokens"].sum() / max(1, frame["input_tokens"].sum()))
    is_priced = bool(frame["cost"].notna().any() or spent.cost or spent.reserved_cost)
    cost, reserved_cost = (spent.cost, spent.reserved_cost) if is_priced else (None, None)
    saved = float(frame["saved"].sum()) if frame["saved"].notna().any() else None
    return Usage(spent.input_tokens, spent.output_tokens, cached, cost, saved, spent.reserved_tokens, reserved_cost)


def _thin_lengths(source: Source) -> Iterator[str]:
    for task, rows in source.cells.groupby("task"):
        for length, cells in by_length(rows).items():
            scored, planned = cells["scored"].sum(), cells["planned"].sum()
            if scored < MIN_COVERAGE * planned:
                yield f"Only {scored:,} of {planned:,} {task} trials at {length or 0:,} were scored: no verdict there."


def _control_entries(references: pd.DataFrame) -> list[Entry]:
    rows = references[[*Point._fields, "outcome", "score"]].itertuples(index=False)
    return [Entry(Point(*point), outcome, score) for *point, outcome, score in rows]


def _too_easy(source: Source) -> Iterator[str]:
    for task, scores in source.trials.dropna(subset="score").groupby("task")["score"]:
        if scores.min() == 1:
            harder = source.traits(str(task)).harder or "chain --links 5 --decoys 10"
            yield f"Every {task} trial was a hit: the test is too easy for this model. Try --task {harder}, or longer."
