"""What is still to be asked, and what it will cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.client.count_scale import CountScale
from harness.client.pricing import BATCH_RATE
from harness.core.trial import AnswerKey, Point
from harness.runner.experiment import Experiment
from harness.scoring import Scorer
from harness.spec import flag
from harness.store import Progress
from haystacks.documents import FileRead
from haystacks.text import kind_of

TYPICAL_REPLY_TOKENS = 20
UNKNOWN_TOKENIZER_RATIO = 1.35  # Some models count so many tokens for each of ours. The controls will show.


@dataclass(frozen=True)
class FilesOfAKind:
    """The user's files of one type that would be sent."""

    kind: str
    files: list[str]
    tokens: int  # Estimated from a sample of each long file.


@dataclass(frozen=True)
class SkippedFile:
    """A file of the user's that would not be sent, and why."""

    path: str
    reason: str


@dataclass(frozen=True)
class Input:
    """What would be sent of the files that one option names."""

    option: str
    kinds: list[FilesOfAKind]
    skipped: list[SkippedFile]


def inputs_of(experiment: Experiment) -> list[Input]:
    """List what an experiment would send of the user's files."""

    def tokens(file: FileRead) -> int:
        return round(experiment.tokenizer.count(file.sample) * file.characters / max(1, len(file.sample)))

    inventories = {name: held for task in experiment.tasks.values() for name, held in task.inventories.items()}
    inputs = []
    for option, inventory in inventories.items():
        by_kind = defaultdict(list)
        for file in inventory.files:
            by_kind[kind_of(file.path).lstrip(".") or "no extension"].append(file)
        kinds = []
        for kind, files in sorted(by_kind.items()):
            kinds.append(FilesOfAKind(kind, [str(file.path) for file in files], sum(map(tokens, files))))
        skipped = [SkippedFile(str(path), reason) for path, reason in inventory.skipped]
        inputs.append(Input(flag(option), kinds, skipped))
    return inputs


@dataclass(frozen=True)
class Forecast:
    """What a run still needs. Costs are in USD, before any saving from a cache, and None when unknown."""

    trials: int
    controls: int
    input_tokens: int
    cost: float | None
    cost_at_output_cap: float | None
    rough: bool  # A search cannot know its trials in advance.
    cost_high: float | None = None  # With typical replies, if the server counts more tokens than expected.
    scorer_tokens: int = 0
    scorer_cost: float | None = 0.0  # The two are a judge's share of the above. An unknown cost is left out there.
    inputs: tuple[Input, ...] = ()  # In a dry run, what would be sent of the user's files.
    unpriced: int = 0  # In a study, the models that the costs leave out.
    most_input_tokens: int | None = None
    most_cost: float | None = None  # The two are the ceiling of a plan that decides as it goes.


def make_forecast(
    experiment: Experiment,
    progress: Progress,
    scales: Mapping[str, CountScale] | None = None,
    points: Iterable[Point] | None = None,
) -> Forecast:
    """Forecast the plan's open trials, or else `points`. With `scales`, the tokens are the server's."""
    plan, spec = experiment.plan, experiment.spec
    has_its_answer = experiment.manifest.plan.has_its_answer
    if points is None:
        points = [] if has_its_answer else plan.forecast(progress)
    likely = _forecast_of(points, experiment, progress, scales or {})
    most_points = plan.at_most(progress)
    if most_points is None or (has_its_answer and not likely.trials):
        return likely

    most = _forecast_of(most_points, experiment, progress, scales or {})
    tokens = min(most.input_tokens, spec.max_input_tokens or most.input_tokens)
    cost = max(most.cost_at_output_cap or 0, most.cost_high or 0)
    cost = cost if spec.max_cost is None else min(cost, spec.max_cost)
    return replace(likely, most_input_tokens=tokens, most_cost=None if most.cost is None else cost)


def forecast_of_scoring(scorer: Scorer, keys: Sequence[AnswerKey]) -> Forecast:
    """Forecast the scoring of stored replies, one for each key."""
    tokens, cost = scorer.forecast(keys, len(keys), is_checked=False)
    return Forecast(0, 0, tokens, cost, cost, rough=False, cost_high=cost, scorer_tokens=tokens, scorer_cost=cost)


def _forecast_of(
    points: Iterable[Point], experiment: Experiment, progress: Progress, scales: Mapping[str, CountScale]
) -> Forecast:
    controls = [point for point in experiment.controls if not progress.is_settled(point)]
    unasked = set(controls)
    cells = Counter(point._replace(depth=None, item=0) for point in points if point not in unasked)
    sizes = [(cell, experiment.tasks[cell.task].typical_tokens(cell), trials) for cell, trials in cells.items()]
    sizes += [(point, experiment.build(point).prompt_tokens, 1) for point in controls]

    cap = experiment.manifest.preflight.output_cap
    reply = min(cap, TYPICAL_REPLY_TOKENS)
    cost_of = experiment.prices.cost
    tokens, typical, at_cap, high = 0, 0.0, 0.0, 0.0
    for point, ours, trials in sizes:
        scale = scales.get(experiment.kind_of_text(point), CountScale())
        likely = scale.expected(ours)
        most = scale.most(ours) if scale.learned else round(UNKNOWN_TOKENIZER_RATIO * ours)
        tokens += trials * likely
        typical += trials * cost_of(likely, reply)
        at_cap += trials * cost_of(likely, cap)
        high += trials * cost_of(most, reply)

    entries = progress.entries.values()
    waiting = sum(entry.awaits_scorer or (experiment.has_a_new_scorer and entry.score is not None) for entry in entries)
    scorer = experiment.scorer(experiment.manifest.scorer_of(next(iter(experiment.tasks))))
    replies = cells.total() + len(controls) + waiting
    is_checked = experiment.manifest.judge_check is not None
    scorer_tokens, scorer_cost = scorer.forecast(experiment.answer_keys(), replies, is_checked)

    def in_dollars(cost: float) -> float | None:
        rate = experiment.manifest.learned.price_margin * (BATCH_RATE if experiment.spec.batch else 1)
        return rate * cost + (scorer_cost or 0) if experiment.prices.known else None

    return Forecast(
        trials=cells.total(),
        controls=len(controls),
        input_tokens=tokens + scorer_tokens,
        cost=in_dollars(typical),
        cost_at_output_cap=in_dollars(at_cap),
        rough=not experiment.plan.knows_its_trials,
        cost_high=in_dollars(high),
        scorer_tokens=scorer_tokens,
        scorer_cost=scorer_cost,
    )


def total_of_forecasts(parts: Sequence[Forecast]) -> Forecast:
    """Add up several models' forecasts. The cost leaves out those of unknown price, which `unpriced` counts."""
    totals: dict[str, Any] = {}
    for name in ("trials", "controls", "input_tokens", "scorer_tokens"):
        totals[name] = sum(getattr(part, name) for part in parts)
    for name in ("cost", "cost_at_output_cap", "cost_high", "scorer_cost", "most_input_tokens", "most_cost"):
        known = [getattr(part, name) for part in parts if getattr(part, name) is not None]
        totals[name] = sum(known) if known else None
    is_rough, unpriced = any(part.rough for part in parts), sum(part.cost is None for part in parts)
    return Forecast(**totals, rough=is_rough, inputs=parts[0].inputs if parts else (), unpriced=unpriced)
