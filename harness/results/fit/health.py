"""How far a source can be trusted: its outcomes, controls and costs, and what a reader should be warned of."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from harness.core.finding import Finding, Stage, in_order, note, spoiler
from harness.core.record import Outcome
from harness.core.trial import COUNT_ONLY, REFERENCES, Point, is_covered
from harness.results import GROUP, phrases
from harness.results.caveats import control_caveats, failure_caveats, leak_caveats, remark, reply_caveats, stopped_early
from harness.results.haystacks import haystack_notes
from harness.results.source import Source, by_length, cached_share
from harness.spec import flag
from harness.stats.intervals import Interval, wilson
from harness.store import Entry, Total, cached_tokens


@dataclass(frozen=True)
class Reference:
    """How a model did on a control or a baseline."""

    task: str
    condition: str
    trials: int
    accuracy: Interval
    model: str


@dataclass(frozen=True)
class Usage:
    """The tokens and the USD that a run has used."""

    input_tokens: int
    output_tokens: int
    cached_share: float
    cost: float | None
    saved: float | None
    reserved_tokens: int = 0
    reserved_cost: float | None = None  # The two are for requests whose cost the server never reported.
    read_tokens: int = 0  # Those of the input tokens that the server did not take from its prefix cache.


@dataclass(frozen=True)
class Health:
    """Whether a source is complete, and its outcomes, controls, costs and warnings."""

    complete: bool
    outcomes: dict[str, int]
    controls: list[Reference]
    usage: Usage | None
    chance: dict[str, float]
    match_accuracy: float | None  # By ucurve's own scorer, where the scores are Liu et al.'s.
    warnings: list[str]


def caveats_of(source: Source, threshold: float | None) -> list[Finding]:
    """Give what spoils a source with one model, and the notes on it."""
    references = source.frame[source.frame["condition"].isin(REFERENCES)].dropna(subset="score")
    found = list(leak_caveats(source.manifest, source.entries)) if source.manifest else []
    found += [*failure_caveats(source.failures), *source.reading.caveats(threshold)]
    found += [*_of_its_end(source), *_thin_lengths(source)]
    found += control_caveats(source.manifest, _control_entries(references))
    found += [*haystack_notes(source.cells), *map(remark, source.remarks)]
    if source.manifest:
        found += reply_caveats(source.manifest, source.entries)
    found += source.carried_caveats
    return in_order(found)


def health(source: Source, found: list[Finding]) -> Health:
    """Sum up how far a source can be trusted. `found` are its caveats."""
    cells, frame = source.cells, source.frame
    outcomes = {outcome.value: int(cells[outcome].sum()) for outcome in Outcome}
    outcomes["not asked"] = int((cells["planned"] - cells["recorded"]).sum())
    outcomes = {name: count for name, count in outcomes.items() if count}
    references = frame[frame["condition"].isin(REFERENCES) & (frame["condition"] != COUNT_ONLY)].dropna(subset="score")
    controls = [_reference(rows) for _, rows in references.groupby(["model", "task", "condition"])]
    parts = source.by_model()
    is_complete = not any(finding.kind in part.reading.unfinished_kinds for finding in found for part in parts)
    warnings = [finding.text for finding in found if finding.stage is Stage.SPOILER]
    if is_complete and not parts[0].reading.is_about_the_server:
        warnings += _too_easy(source)
    warnings += [finding.text for finding in found if finding.stage is Stage.NOTE]
    if source.manifest is None:
        return Health(is_complete, outcomes, controls, None, {}, None, warnings)
    chance = {str(task): float(rate) for task, rate in source.trials.groupby("task")["chance"].mean().items() if rate}
    matched = source.trials["match_score"].dropna()
    match_accuracy = float(matched.mean()) if len(matched) else None
    usage = _usage(frame, source.spent or Total())
    usage = replace(usage, read_tokens=usage.input_tokens - cached_tokens(source.manifest.learned, source.entries))
    return Health(is_complete, outcomes, controls, usage, chance, match_accuracy, warnings)


def _reference(rows: pd.DataFrame) -> Reference:
    model, task, condition = rows[GROUP].iloc[0]
    trials = int(rows["weight"].sum())
    accuracy = float(rows["score"] @ rows["weight"]) / trials
    return Reference(task, condition, trials, wilson(accuracy, trials), model)


def _usage(frame: pd.DataFrame, spent: Total) -> Usage:
    cached = cached_share(frame)
    is_priced = bool(frame["cost"].notna().any() or spent.cost or spent.reserved_cost)
    cost, reserved_cost = (spent.cost, spent.reserved_cost) if is_priced else (None, None)
    saved = float(frame["saved"].sum()) if frame["saved"].notna().any() else None
    return Usage(spent.input_tokens, spent.output_tokens, cached, cost, saved, spent.reserved_tokens, reserved_cost)


def _of_its_end(source: Source) -> Iterator[Finding]:
    if source.manifest is None:
        return
    plan = source.manifest.plan
    if plan.stopped_at_cap:
        yield _stopped_at_budget(flag(plan.stopped_at_cap))
    elif plan.conclusion and not plan.conclusion.reached:
        yield stopped_early(plan.conclusion.reason)


def _thin_lengths(source: Source) -> Iterator[Finding]:
    for task, rows in source.cells.groupby("task"):
        counts = {length: cells[["scored", "planned"]].sum() for length, cells in by_length(rows).items()}
        thin = [length for length, count in counts.items() if not is_covered(count["scored"], count["planned"])]
        if thin:
            scored, planned = (int(sum(counts[length][name] for length in thin)) for name in ("scored", "planned"))
            yield _no_verdict(str(task), scored, planned, thin, str(rows["unit"].iloc[0]))


def _control_entries(references: pd.DataFrame) -> list[Entry]:
    rows = references[[*Point._fields, "outcome", "score", "weight"]].itertuples(index=False)
    entries = []
    for *point, outcome, score, weight in rows:
        entries += [Entry(Point(*point), outcome, score)] * int(weight)
    return entries


def _too_easy(source: Source) -> Iterator[str]:
    for task, scores in source.scored.groupby("task")["score"]:
        if scores.min() == 1:
            harder = source.traits(str(task)).harder or "chain --links 5 --decoys 10"
            yield f"Every {task} trial was a hit: the test is too easy for this model. Try --task {harder}, or longer."


def cost_of_the_cure(source: Source, without: Source | None = None) -> Iterator[Finding]:
    """Say how much more a cure had the model read. Its time is known only beside a run `without` it."""
    cure, trials = source.option("cure"), source.scored
    if not cure or trials.empty:
        return
    tokens = 1 + float(trials["cure_tokens"].sum() / trials["input_tokens"].sum())
    if without is None:
        yield _cure_alone(cure, tokens)
    elif without.manifest and not without.option("cure") and not without.scored.empty:
        seconds = (float(side.scored["latency"].median()) for side in (source, without))
        yield _cost_of_a_cure(cure, tokens, *seconds)


@note
def _cure_alone(cure: str, times_the_tokens: float) -> str:
    return (
        f"With the cure {cure}, the model read {times_the_tokens:.1f} times the tokens. "
        "To see what that changed, run the same without --cure, and give both runs to `ucurve compare`."
    )


@note
def _cost_of_a_cure(cure: str, times_the_tokens: float, seconds: float, seconds_without: float) -> str:
    return (
        f"With the cure {cure}, the model read {times_the_tokens:.1f} times the tokens, "
        f"and the median trial took {seconds:.3g} s against {seconds_without:.3g} s."
    )


@spoiler
def _no_verdict(task: str, scored: int, planned: int, lengths: list[int | None], unit: str) -> str:
    place = phrases.sizes(lengths, unit)
    how_many = f"Only {scored:,}" if scored else "None"
    return f"{how_many} of the {planned:,} {task} trials at {place} were scored: there is no verdict there."


@spoiler
def _stopped_at_budget(cap: str) -> str:
    return f"The run stopped at its budget, {cap}."
