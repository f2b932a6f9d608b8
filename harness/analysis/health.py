"""How far a source can be trusted: its outcomes, controls and costs, and what a reader should be warned of."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from harness.analysis.source import Source, by_length
from harness.core.trial import MIN_COVERAGE, NEEDLE_ONLY, NO_NEEDLE, REFERENCES, Outcome
from harness.stats.intervals import Interval, wilson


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
    warnings = [*thin, *_control_warnings(controls), *_too_easy(source), *source.remarks]
    outcomes = {name: count for name, count in outcomes.items() if count}
    if source.manifest is None:
        return Health(not thin, outcomes, controls, None, {}, None, warnings)
    warnings += _reply_warnings(source.trials)
    chance = {str(task): float(rate) for task, rate in source.trials.groupby("task")["chance"].mean().items() if rate}
    matched = source.trials["match_score"].dropna()
    match_accuracy = float(matched.mean()) if len(matched) else None
    return Health(not thin, outcomes, controls, _usage(frame), chance, match_accuracy, warnings)


def _usage(frame: pd.DataFrame) -> Usage:
    cached = float(frame["cached_tokens"].sum() / max(1, frame["input_tokens"].sum()))
    cost, saved = (float(frame[name].sum()) if frame[name].notna().any() else None for name in ("cost", "saved"))
    return Usage(int(frame["spent_tokens"].sum()), int(frame["output_tokens"].sum()), cached, cost, saved)


def _thin_lengths(source: Source) -> Iterator[str]:
    for task, rows in source.cells.groupby("task"):
        for length, cells in by_length(rows).items():
            scored, planned = cells["scored"].sum(), cells["planned"].sum()
            if scored < MIN_COVERAGE * planned:
                yield f"Only {scored:,} of {planned:,} {task} trials at {length or 0:,} were scored: no verdict there."


def _control_warnings(controls: list[Reference]) -> Iterator[str]:
    for control in controls:
        if control.condition == NEEDLE_ONLY and control.accuracy.estimate < 1:
            yield (
                f"With no filler at all, the model scored {control.accuracy.estimate:.0%} on {control.task} "
                f"({control.trials} controls). Some misses are then about the task, and not about the context."
            )
        if control.condition == NO_NEEDLE and control.accuracy.estimate > 0:
            yield f"The model gave a {control.task} answer that was not in the prompt, so the answer can be guessed."


def _too_easy(source: Source) -> Iterator[str]:
    for task, scores in source.trials.dropna(subset="score").groupby("task")["score"]:
        if scores.min() == 1:
            harder = "paraphrase" if task in ("needle", "kv", "chat") else "chain --links 5 --decoys 10"
            yield f"Every {task} trial was a hit: the test is too easy for this model. Try --task {harder}, or longer."


def _reply_warnings(trials: pd.DataFrame) -> Iterator[str]:
    for outcome, rows in trials.dropna(subset="error").groupby("outcome"):
        lengths = ", ".join(f"{count:,} at {length:,}" for length, count in rows.groupby("length").size().items())
        yield f"{outcome} ({lengths}): {rows['error'].iloc[0]}"
    scored = trials.dropna(subset="score")
    if unverified := int((~scored["verified"]).sum()):
        yield f"{unverified:,} trials are not verified: no token count shows that their whole prompt was read."
    if len(served := trials["served_model"].dropna().unique()) > 1:
        yield f"The served model changed during the run: {', '.join(served[:5])}."
    if cut := int((scored["stop_reason"].isin(["length", "max_tokens"]) & (scored["outcome"] == Outcome.MISS)).sum()):
        yield f"{cut:,} misses ran on to the output cap. Read one, to see whether the answer was still to come."
    if echoed := int(scored["echoed"].sum()):
        yield f"{echoed:,} replies copied a long stretch of the prompt."
