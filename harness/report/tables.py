"""The tables that the terminal, the page and Markdown all show, as plain text."""

import math
from typing import NamedTuple

from harness.analysis.comparison import Comparison, Slice
from harness.analysis.fitting import Fit, GroupFit
from harness.analysis.levels import Levels
from harness.analysis.questions import QuestionReview
from harness.analysis.retrieval import RetrievalStudy
from harness.report import words
from harness.stats.effective import RULER_THRESHOLD
from harness.stats.intervals import Estimate
from harness.stats.models import MODELS, ModelFit

MAX_FLIPS_SHOWN = 10


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def _length(length: float | None) -> str:
    return "" if length is None or math.isnan(length) else f"{length:,.0f}"


def _length_with_tokens(group: GroupFit, length: float) -> str:
    tokens = next((curve.tokens for curve in group.curves if curve.length == length), None)
    return f"{_length(length)} ({tokens:,} tokens)" if tokens and group.unit != "tokens" else _length(length)


def accuracy_table(group: GroupFit) -> Table:
    cells = group.cells
    depths = sorted(cells["depth"].unique())
    rows: dict[str, dict[float, str]] = {}
    for cell in cells.to_dict("records"):
        text = words.percent(Estimate(cell["accuracy"], cell["low"], cell["high"])) if cell["scored"] else "unscored"
        if cell["scored"] < cell["planned"]:
            bounds = f"{cell['accuracy_if_none_hit']:.0%}–{cell['accuracy_if_all_hit']:.0%}"
            text += f"\n{cell['scored']} of {cell['planned']} scored; {bounds} possible"
        rows.setdefault(_length_with_tokens(group, cell["length"]), {})[cell["depth"]] = text
    title = "Accuracy by length and depth, with 95% intervals"
    if len(depths) > 6 >= len(rows):  # Lay it out the way that is narrower.
        body = [[f"{depth:.0%}", *(row.get(depth, "") for row in rows.values())] for depth in depths]
        return Table(title, ["depth", *(f"{length} {group.unit}" for length in rows)], body)
    body = [[length, *(row.get(depth, "") for depth in depths)] for length, row in rows.items()]
    return Table(title, [group.unit, *(f"{depth:.0%}" for depth in depths)], body)


def shape_table(group: GroupFit) -> Table:
    rows = [
        [_length(c.length), *map(words.percent, [c.accuracy, *c.recall.values(), c.gap]), c.shape] for c in group.curves
    ]
    return Table("Shape", [group.unit, "mean", "start", "middle", "end", "best − worst", "shape"], rows)


def _parameter(fit: ModelFit, name: str) -> str:
    if name not in fit.estimates:
        return ""
    is_vague = name in fit.undetermined and not fit.note
    return words.number(fit[name]) + ("*" if is_vague else "")


def model_table(group: GroupFit, names: tuple[str, ...] = tuple(MODELS)) -> Table:
    rows = []
    for curve in group.curves:
        for name in names:
            fit = curve.models[name]
            tau, floor = _parameter(fit, "tau"), _parameter(fit, "floor")
            aic = "" if fit.aic is None else f"{fit.aic:.0f}"
            length = _length(curve.length) if name == names[0] else ""
            rows.append([length, MODELS[name].title, tau, floor, words.percent(fit["middle"]), aic, words.verdict(fit)])
    title = "Fitted models (* not determined by these data; lower AIC is better)"
    return Table(title, [group.unit, "model", "τ", "floor", "middle", "AIC", "verdict"], rows)


def length_table(fit: Fit, group: GroupFit) -> Table:
    labels = {
        "effective_length_relative": f"Mean {words.rule(None)}",
        "effective_length_absolute": f"Mean {words.rule(fit.threshold or RULER_THRESHOLD)}",
        "effective_length_worst_depth": f"Worst depth {words.rule(fit.threshold)}",
    }
    if fit.source.search:
        del labels["effective_length_worst_depth"]
    elif group.has_one_length:  # It would only be compared with itself.
        del labels["effective_length_relative"]
    rows = [
        [label, words.effective(group.effective[name], group.unit, group.longest)] for name, label in labels.items()
    ]
    rows.append(["Simulator quality Q", f"{words.number(group.quality['quality'])}; {words.verdict(group.quality)}"])
    return Table("Effective length, and quality over all lengths", [], rows)


def unanswered_table(review: QuestionReview, most: int, characters: int) -> Table:
    rows = [
        [
            entry.id,
            *(
                words.shortened(text, characters)
                for text in (entry.question, words.answers(entry.expected), entry.reply, entry.evidence)
            ),
        ]
        for entry in review.unanswered[:most]
    ]
    title = "Not answered even from the evidence. The evidence, the reference or the scorer may be at fault"
    if len(review.unanswered) > most:
        title += f" (the first {most} of {len(review.unanswered):,})"
    return Table(title, ["id", "question", "reference", "reply", "evidence"], rows)


def levels_table(fit: Fit, levels: Levels) -> Table:
    rows = [[words.size(at.length, levels.unit), words.percent(at.accuracy)] for at in levels.lengths]
    if len(rows) > 1:
        reach = words.effective(levels.effective_length, levels.unit, levels.lengths[-1].length or 0)
        rows.append([f"Effective length, where accuracy {words.rule(fit.threshold)}", reach])
    return Table(f"Accuracy by length on {levels.task}, with 95% intervals", [], rows)


def retrieval_table(study: RetrievalStudy) -> Table:
    rows = [
        [
            str(arm.documents),
            arm.arrangement,
            words.percent(arm.recall),
            words.percent(arm.accuracy),
            *(words.points(lead) if lead else "" for lead in (arm.against_relevance, arm.against_shuffled)),
        ]
        for arm in study.arms
    ]
    header = ["k", "arrangement", "recall@k", "accuracy", "vs relevance", "vs shuffled"]
    return Table("Retrieval and reading (differences are paired, in points)", header, rows)


def _slice_verdict(part: Slice) -> str:
    if part.regression:
        return "regression"
    return "" if part.cleared else "drop not ruled out"


def comparison_tables(comparison: Comparison) -> list[Table]:
    slices = [
        [
            part.name,
            f"{part.trials:,}",
            f"{part.base:.0%}",
            f"{part.new:.0%}",
            words.points(part.difference),
            _slice_verdict(part),
        ]
        for part in comparison.slices
        if part.kind != "zone" or part.regression or not part.cleared
    ]
    changes = [[change.name, words.number(change.base), words.number(change.new)] for change in comparison.changes]
    flips = comparison.flipped
    lost = sum(flip["new"] < flip["base"] for flip in flips)
    tables = [
        Table("New minus base, in points", ["slice", "trials", "base", "new", "difference", ""], slices),
        Table("Fitted quantities", ["", "base", "new"], changes),
        Table(
            f"Trials that flipped: {lost:,} lost, {len(flips) - lost:,} gained (--json lists all)",
            ["id", "base score", "new score"],
            [[flip["id"], f"{flip['base']:.2g}", f"{flip['new']:.2g}"] for flip in flips[:MAX_FLIPS_SHOWN]],
        ),
    ]
    return [table for table in tables if table.rows]
