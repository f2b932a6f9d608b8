"""What is still to be asked, and what it will cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from harness.client.count_scale import CountScale
from harness.client.pricing import BATCH_RATE, Prices
from harness.core.trial import ITEMS_A_HAYSTACK, AnswerKey, Point
from harness.runner.experiment import Experiment
from harness.runner.plan import FactsInstead
from harness.scoring import Scorer
from harness.spec import flag
from harness.store import Progress
from harness.tasks.shared.sampling import TOKENS_OF_A_QUESTION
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
    contents: dict[str, int]
    left_out: dict[str, int]  # The two count what transcripts hold, by its kind.
    remarks: list[str]  # On how the prompts differ from the transcripts.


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
        remarks = experiment.manifest.remarks if inventory.contents else []
        inputs.append(Input(flag(option), kinds, skipped, inventory.contents, inventory.left_out, remarks))
    return inputs


@dataclass(frozen=True)
class Forecast:
    """What a run still needs. Costs are in USD, and None when unknown. Only with `read_tokens` is a cache in them."""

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
    read_tokens: int | None = None  # If the plan counts on a prefix cache, what the server then has to read.
    without_a_cache: "Forecast | None" = None  # What such a plan is cut down to, if the server has none.
    with_facts: FactsInstead | None = None  # For another task.


def make_forecast(
    experiment: Experiment,
    progress: Progress,
    scales: Mapping[str, CountScale] | None = None,
    points: Iterable[Point] | None = None,
) -> Forecast:
    """Forecast the plan's open trials, or else `points`. With `scales`, the tokens are the server's."""
    plan = experiment.plan
    forecast = _with_its_ceiling(experiment, progress, scales, points)
    has_shown_its_cache = experiment.manifest.learned.prefix_cache in ("reported", "timed")
    if plan.counts_on_a_cache and forecast.trials and not has_shown_its_cache:
        forecast = replace(forecast, without_a_cache=_with_its_ceiling(_cut_down(experiment), progress, scales, None))
    could_be_facts = all(task.unit == "tokens" and not task.shares_haystacks for task in plan.tasks)
    if could_be_facts and not any(task.published_set for task in plan.tasks):
        forecast = replace(forecast, with_facts=_priced(plan.with_facts(), experiment))
    return forecast


def _cut_down(experiment: Experiment) -> Experiment:
    """A copy whose plan does without a cache. The plan and its tasks hold their size, so they are copied too."""
    other = copy(experiment)
    other.plan = copy(experiment.plan)
    other.plan.tasks = list(map(copy, experiment.plan.tasks))
    other.plan.do_without_a_cache()
    return other


def _priced(facts: FactsInstead | None, experiment: Experiment) -> FactsInstead | None:
    if facts is None or not experiment.prices.known:
        return facts
    longest = experiment.longest_length
    a_prompt = _cost_of(
        experiment.prices, min(1, facts.read_tokens / facts.input_tokens), longest, TYPICAL_REPLY_TOKENS
    )
    return replace(facts, cost=a_prompt * facts.input_tokens / longest)


def _with_its_ceiling(
    experiment: Experiment, progress: Progress, scales: Mapping[str, CountScale] | None, points: Iterable[Point] | None
) -> Forecast:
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
    points = (point for point in points if point not in unasked)
    read_share = 1.0
    if experiment.plan.counts_on_a_cache:
        points = list(points)
        read_share = _share_read(points, all(task.lengths_share_a_text for task in experiment.tasks.values()))
    cells = Counter(point._replace(depth=None, item=0) for point in points)
    sizes = [(cell, experiment.tasks[cell.task].typical_tokens(cell), trials) for cell, trials in cells.items()]
    sizes += [(point, experiment.build(point).prompt_tokens, 1) for point in controls]

    cap = experiment.manifest.preflight.output_cap
    reply = min(cap, TYPICAL_REPLY_TOKENS)
    tokens, read, typical, at_cap, high = 0, 0.0, 0.0, 0.0, 0.0
    for point, ours, trials in sizes:
        share = 1.0 if point in unasked else read_share
        cost_of = partial(_cost_of, experiment.prices, share)
        scale = scales.get(experiment.kind_of_text(point), CountScale())
        likely = scale.expected(ours)
        most = scale.most(ours) if scale.learned else round(UNKNOWN_TOKENIZER_RATIO * ours)
        tokens += trials * likely
        read += trials * likely * share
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
        read_tokens=round(read) + scorer_tokens if experiment.plan.counts_on_a_cache and cells else None,
    )


def _share_read(points: Sequence[Point], lengths_share_a_text: bool) -> float:
    """A prefix cache reads each haystack once, as far as its longest prompt, and then only the questions."""
    lengths: dict[int, set[int]] = defaultdict(set)
    for point in points:
        lengths[point.item // ITEMS_A_HAYSTACK].add(point.length)
    texts = sum(max(own) if lengths_share_a_text else sum(own) for own in lengths.values())
    read = texts + TOKENS_OF_A_QUESTION * len(points)
    return min(1.0, read / max(1, sum(point.length for point in points)))


def _cost_of(prices: Prices, read_share: float, tokens: int, output: int) -> float:
    if read_share == 1:
        return prices.cost(tokens, output)
    read = round(read_share * tokens)
    return prices.cost(tokens, output, cached=tokens - read, written=read)


def total_of_forecasts(parts: Sequence[Forecast]) -> Forecast:
    """Add up several models' forecasts. The cost leaves out those of unknown price, which `unpriced` counts."""
    totals: dict[str, Any] = {}
    for name in ("trials", "controls", "input_tokens", "scorer_tokens"):
        totals[name] = sum(getattr(part, name) for part in parts)
    for name in ("cost", "cost_at_output_cap", "cost_high", "scorer_cost", "most_input_tokens", "most_cost"):
        known = [getattr(part, name) for part in parts if getattr(part, name) is not None]
        totals[name] = sum(known) if known else None
    if any(part.read_tokens is not None for part in parts):
        totals["read_tokens"] = sum(part.read_tokens or part.input_tokens for part in parts)
    if any(part.without_a_cache for part in parts):
        totals["without_a_cache"] = total_of_forecasts([part.without_a_cache or part for part in parts])
    if instead := [part.with_facts for part in parts if part.with_facts]:
        costs = [each.cost for each in instead if each.cost is not None]
        sent, read = sum(each.input_tokens for each in instead), sum(each.read_tokens for each in instead)
        totals["with_facts"] = FactsInstead(instead[0].flags, sent, read, sum(costs) if costs else None)
    is_rough, unpriced = any(part.rough for part in parts), sum(part.cost is None for part in parts)
    return Forecast(**totals, rough=is_rough, inputs=parts[0].inputs if parts else (), unpriced=unpriced)
