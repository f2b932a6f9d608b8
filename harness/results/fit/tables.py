"""The tables of one model's results."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from harness.core.review import Table, in_two_lines
from harness.core.trial import AGAIN, CLOSED_BOOK, COLD, NEEDLE_ONLY, NO_NEEDLE, ORACLE, SPEEDS, WARM
from harness.results import phrases
from harness.results.fit.attention import Attention
from harness.results.fit.baselines import QuestionReview
from harness.results.fit.curves import GroupFit, Levels
from harness.results.fit.figures import Figures
from harness.results.fit.retrieval import THIRDS, RetrievalStudy
from harness.results.fit.scorecard import Scorecard
from harness.results.phrases import dollars, percent
from harness.results.source import by_length, plain_rows
from harness.results.speed import speed_table
from harness.stats.effective import KEEP, RULER_THRESHOLD
from harness.stats.intervals import Estimate
from harness.stats.models import MODELS, ModelFit

_REFERENCE_NAMES = {
    NEEDLE_ONLY: "Control, needle with no filler",
    NO_NEEDLE: "Control, filler with no needle",
    AGAIN: "Control, asked again",
    COLD: "Misses, asked again cold",
    WARM: "Misses, asked again warm",
    CLOSED_BOOK: "Closed-book baseline",
    ORACLE: "Oracle baseline",
}
_FIFTHS = ["0–20%", "20–40%", "40–60%", "60–80%", "80–100%"]
_LARGEST_GRID = 11  # The most lengths, or depths, of a table that can be read at a glance.
_MOST_CELLS_LISTED = 200


def tables_of(fit: Figures, details: bool, is_alone: bool) -> Iterator[Table]:
    """Give a model's tables for a terminal. `is_alone` is whether the source has no other model."""
    is_only_group = is_alone and len(fit.groups) == 1
    for group in fit.groups:
        tables = []
        is_small = max(group.cells["depth"].nunique(), group.cells["length"].nunique()) <= _LARGEST_GRID
        if is_small and not fit.source.reading.picks_its_lengths and (details or is_only_group):
            tables.append(_grid_table(group))
        if details:
            tables += [_cell_table(group)] if len(group.cells) <= _MOST_CELLS_LISTED else []
            tables += detail_tables(fit, group)
        for table in tables:
            yield table if is_only_group else table._replace(title=f"{fit.source.title(group.group)}: {table.title}")
    for table in (*depthless_tables(fit), speed_table({"": fit.speeds})):
        yield table if is_alone else table._replace(title=f"{fit.source.subject}: {table.title}")
    if fit.by_depth and details:
        yield from tables_of(fit.by_depth, details, is_alone)
    if fit.questions:
        yield unanswered_table(fit.questions, most=200 if details else 5, characters=90)


def detail_tables(fit: Figures, group: GroupFit, *, with_fits: bool = True) -> Iterator[Table]:
    """Give the tables of a group's effective lengths, shapes, fitted curves, decoys and attention."""
    yield _length_table(fit, group)
    if not fit.source.reading.picks_its_lengths:  # Its lengths have too few trials each.
        yield _shape_table(group)
    if with_fits and not fit.source.reading.picks_its_lengths:
        yield _model_table(group)
        yield _quality_table(group)
    yield _decoy_table(fit, group)
    yield _attention_table([each for each in fit.attention if each.group == group.group])


def depthless_tables(fit: Figures) -> Iterator[Table]:
    """Give the tables of the tasks that have no depth."""
    if fit.scorecard:
        yield _scorecard_table(fit.scorecard)
    else:
        yield from map(_levels_table, fit.levels)
    if fit.retrieval:
        yield _retrieval_table(fit.retrieval)
        yield _compression_table(fit.retrieval)


def _grid_table(group: GroupFit) -> Table:
    """Accuracy at a glance."""
    depths = sorted(group.cells["depth"].unique())
    curves = group.covered_curves
    rows = []
    for length, cells in by_length(group.cells).items():
        if length in curves:
            accuracy = cells.set_index("depth")["accuracy"].dropna()
            shown = [f"{accuracy[depth]:.0%}" if depth in accuracy else "" for depth in depths]
            rows.append([_length(group, length), percent(curves[length].accuracy), *shown])
        else:
            rows.append([_length(group, length), "no verdict", *[""] * len(depths)])
    header = [group.unit, "all depths", *map(phrases.depth, depths)]
    return Table("Accuracy by length and depth", header, rows, naming_columns=1).without_blank_columns()


def _cell_table(group: GroupFit) -> Table:
    rows = []
    for length, cells in by_length(group.cells).items():
        rows += [[_length(group, length), phrases.depth(at["depth"]), *_of_a_cell(at)] for at in plain_rows(cells)]
    header = [group.unit, "depth", "trials", "accuracy", "if the rest missed, or hit"]
    return Table("Each cell", header, rows).without_blank_columns()


def _shape_table(group: GroupFit) -> Table:
    rows = [
        [_length(group, curve.length), *map(percent, [curve.accuracy, *curve.recall.values(), curve.gap]), curve.shape]
        for curve in group.covered_curves.values()
    ]
    return Table("Shape", [group.unit, "mean", "start", "middle", "end", "best − worst", "shape"], rows)


def _model_table(group: GroupFit) -> Table:
    rows = []
    for curve in (curve for curve in group.curves if curve.is_worth_fitting):
        for name, model in MODELS.items():
            fit = curve.models[name]
            values = [_parameter(fit, "tau"), _parameter(fit, "floor"), percent(fit["middle"])]
            if fit.aic is not None:
                rows.append([_length(group, curve.length), model.title, *values, f"{fit.aic:.0f}", _verdict(fit)])
    header = [group.unit, "curve", "τ", "floor", "middle", "AIC", "verdict"]
    return Table("Fitted curves (a lower AIC is better)", header, rows)


def _length_table(fit: Figures, group: GroupFit) -> Table:
    rules = {"effective_length_absolute": f"Mean {_rule(fit.threshold or RULER_THRESHOLD)}"}
    if not group.has_one_length:  # One length would only be compared with itself.
        rules["effective_length_relative"] = f"Mean {_rule(None)}"
    if not fit.source.reading.picks_its_lengths and (fit.threshold or not group.has_one_length):
        rules["effective_length_worst_depth"] = f"Worst depth {_rule(fit.threshold)}"
    rows = [[rule, phrases.reach(group.effective[name], group.longest, group.unit)] for name, rule in rules.items()]
    return Table("Effective length, by each rule", [], rows if group.longest else [])


def _quality_table(group: GroupFit) -> Table:
    if not any(curve.is_worth_fitting for curve in group.curves) or group.quality.aic is None:
        return Table("", [], [])
    row = ["Q", phrases.number(group.quality["quality"]), _verdict(group.quality)]
    return Table("The simulator's quality, over all lengths", [], [row])


def _decoy_table(fit: Figures, group: GroupFit) -> Table:
    trials = fit.source.trials_of(group.group).reindex(columns=["outcome", "depth", "decoys"])
    counts: dict[float, list[int]] = {}
    for trial in plain_rows(trials[trials["outcome"] == "decoy"]):
        for found_at in (at for at in (trial["decoys"] or {}).values() if at is not None):
            counts.setdefault(trial["depth"], [0] * 5)[min(4, int(found_at * 5))] += 1
    rows = [[phrases.depth(depth), *map(str, counts[depth])] for depth in sorted(counts)]
    return Table("Decoys taken, by the depth at which they lay", ["needle's depth", *_FIFTHS], rows)


def _attention_table(lengths: list[Attention]) -> Table:
    rows = []
    for at in lengths:
        kinds = (at.hits.by_depth, at.misses.by_depth)
        for depth in sorted({*at.hits.by_depth, *at.misses.by_depth}):
            shares = (phrases.small_percent(kind.get(depth, Estimate())) for kind in kinds)
            rows.append([phrases.size(at.length, at.unit), phrases.depth(depth), *shares])
    return Table("The needle's share of the attention", ["length", "depth", "in hits", "in misses"], rows)


def _levels_table(levels: Levels) -> Table:
    rows = []
    for at in levels.lengths:
        rows.append([phrases.size(at.length, levels.unit), percent(at.accuracy) if at.is_covered else "no verdict"])
    return Table(f"Accuracy by length on {levels.group.task_and_condition}", [], rows)


def _scorecard_table(card: Scorecard) -> Table:
    lengths = sorted({figure.lengths[0] for figure in card.cells})
    scores = {(figure.subset, figure.lengths[0]): figure.score for figure in card.cells}

    def shown(subset: str | None, length: int) -> str:
        score = scores.get((subset, length))
        if score is None:
            return ""
        return "no verdict" if score.estimate is None else in_two_lines(phrases.out_of_a_hundred(score))

    subsets = dict.fromkeys(figure.subset for figure in card.cells)
    rows = [[str(subset), *(shown(subset, length) for length in lengths)] for subset in subsets]
    header = ["", *(f"{length:,}" for length in lengths)]
    return Table(f"{card.title} by length, out of 100", header, rows, naming_columns=1)


def _retrieval_table(study: RetrievalStudy) -> Table:
    rows = []
    for arm in study.arms:
        leads = (phrases.points(lead) if lead else "" for lead in (arm.against_relevance, arm.against_shuffled))
        rows.append([str(arm.documents), arm.arrangement, percent(arm.recall), percent(arm.accuracy), *leads])
    header = ["k", "arrangement", "recall@k", "accuracy", "vs relevance", "vs shuffled"]
    return Table("Retrieval and reading (differences are paired, in points)", header, rows, naming_columns=2)


def _compression_table(study: RetrievalStudy) -> Table:
    rows = []
    for each in study.compressions:
        changes = (in_two_lines(phrases.points(each.by_depth.get(third, Estimate()))) for third in THIRDS)
        rows.append([str(each.documents), f"{each.tokens_saved:.0%}", percent(each.survived or Estimate()), *changes])
    header = ["k", "tokens saved", "answer survived", *(f"{third} third" for third in THIRDS)]
    return Table("Compression, and its change in points by where the answer lay", header, rows, naming_columns=1)


def unanswered_table(review: QuestionReview, most: int, characters: int) -> Table:
    """Tabulate the questions that fail even from their evidence."""
    rows = []
    for entry in review.unanswered[:most]:
        texts = entry.question, phrases.answers(entry.expected), entry.reply, entry.evidence
        rows.append([entry.id, *(phrases.in_brief(text, characters) for text in texts)])
    title = "Not answered even from the evidence. The evidence, the reference or the scorer may be at fault"
    if len(review.unanswered) > most:
        title += f" (the first {most} of {len(review.unanswered):,})"
    return Table(title, ["id", "question", "reference", "reply", "evidence"], rows)


def small_print(fit: Figures) -> Table:
    """Tabulate a run's outcomes, controls, measures and cost."""
    return Table("", [], [list(row) for row in (*_of_the_outcomes(fit), *_of_the_measures(fit), *_of_the_cost(fit))])


def _of_the_outcomes(fit: Figures) -> Iterator[tuple[str, str]]:
    health = fit.health
    if health.outcomes:
        yield "Outcomes", ", ".join(f"{count:,} {outcome}" for outcome, count in health.outcomes.items())
    for condition, name in _REFERENCE_NAMES.items():
        own = [control for control in health.controls if control.condition == condition]
        results = [f"{percent(control.accuracy)} of {control.trials:,}" for control in own]
        if len({control.model for control in own}) > 1:
            pairs = zip(own, results, strict=True)
            yield name, "; ".join(f"{control.model}, {control.task} {result}" for control, result in pairs)
        elif len(set(results)) > 1:
            yield name, "; ".join(f"{control.task} {result}" for control, result in zip(own, results, strict=True))
        elif results:
            yield name, results[0] + (" on each task" if len(own) > 1 else "")
    for task, rate in health.chance.items():
        yield f"Chance rate ({task})", f"{rate:.0%}, by picking one candidate at random"
    if health.match_accuracy is not None:
        yield "By ucurve's own scorer", f"{health.match_accuracy:.0%} over all positions"


def _of_the_measures(fit: Figures) -> Iterator[tuple[str, str]]:
    recorded = [measures for measures in fit.source.scored.get("measures", ()) if isinstance(measures, dict)]
    for name in sorted({name for measures in recorded for name in measures}.difference(SPEEDS)):
        taken = [measures[name] for measures in recorded if name in measures]
        yield name, f"{median(taken):,.5g}, the median of {phrases.count(len(taken), 'trial')}"


def _of_the_cost(fit: Figures) -> Iterator[tuple[str, str]]:
    if fit.source.window:
        yield "Advertised window", f"{fit.source.window:,} tokens"
    usage = fit.health.usage
    if usage is None:
        return
    cached = f"{usage.cached_share:.0%} cached" if usage.cached_share else "none reported as cached"
    yield "Tokens", f"{usage.input_tokens:,} in ({cached}), {usage.output_tokens:,} out"
    if usage.read_tokens < usage.input_tokens:
        shown_by = "" if usage.cached_share else ", going by its speed"
        yield "Tokens read", f"{usage.read_tokens:,}. The server's prefix cache held the rest{shown_by}"
    saved = f"; caching and batching saved {dollars(usage.saved)}" if usage.saved else ""
    yield "Cost", dollars(usage.cost) + saved
    if usage.reserved_tokens:
        worth = f" ({dollars(usage.reserved_cost)})" if usage.reserved_cost else ""
        yield "Reserved", f"{usage.reserved_tokens:,} tokens more{worth}, for requests whose cost was never reported"


def _length(group: GroupFit, length: int | None) -> str:
    if length is None:
        return "not given"
    tokens = next((curve.tokens for curve in group.curves if curve.length == length), None)
    return f"{length:,} ({tokens:,} tokens)" if tokens and group.unit != "tokens" else f"{length:,}"


def _of_a_cell(cell: dict[str, Any]) -> list[str]:
    accuracy = percent(Estimate(cell["accuracy"], cell["low"], cell["high"]))
    if cell["scored"] == cell["planned"]:
        return [f"{cell['scored']:,}", accuracy, ""]
    bounds = f"{cell['accuracy_if_none_hit']:.0%} to {cell['accuracy_if_all_hit']:.0%}"
    return [f"{cell['scored']:,} of {cell['planned']:,} scored", accuracy, bounds]


def _parameter(fit: ModelFit, name: str) -> str:
    if name not in fit.estimates:
        return ""
    return "not determined" if name in fit.undetermined else phrases.number(fit[name])


def _verdict(fit: ModelFit) -> str:
    if fit.fits is None:
        return "too few depths to test it"
    return "not ruled out" if fit.fits else f"ruled out: off by {(fit.max_error or 0) * 100:.0f} points"


def _rule(threshold: float | None) -> str:
    if threshold is None:
        return f"keeps {phrases.share(KEEP)} of the shortest length's accuracy"
    return f"stays above {phrases.share(threshold)}"
