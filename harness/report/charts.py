"""The charts of a report. Their vertical axis is always a share."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from harness.core.chart import Axis, Chart, Line, Mark, Panel, Style
from harness.core.trial import CLOSED_BOOK, COMPRESSED, DECODE_RATE, ORACLE, PREFILL_RATE, RERANKED
from harness.results import phrases
from harness.results.fit.attention import Attention
from harness.results.fit.curves import Curve, GroupFit, Levels
from harness.results.fit.figures import Figures
from harness.results.fit.retrieval import RetrievalStudy
from harness.results.formats import published_curves
from harness.results.phrases import evenly_spread
from harness.results.rank.ranking import Ranking
from harness.results.source import by_length, plain_rows
from harness.stats.intervals import Estimate
from harness.stats.models import MODELS

_MOST_PANELS = 6
_DEPTHS = np.linspace(0, 1, 101)
_MEASURED = Style(marker="circle", dashes="none")
_FITTED = {"free_ends": Style("#0072B2"), "simulator": Style("#D55E00", dashes="dashed")}
_BASELINES = {CLOSED_BOOK: Style("#666666", dashes="dotted"), ORACLE: Style("#666666", dashes="dashed")}
_MOST_TICKS = 7
_RATES = {PREFILL_RATE: "Prefill (tokens a second)", DECODE_RATE: "Decode (tokens a second)"}


class Series(NamedTuple):
    """One model on one task, with the name and the style that the model has in every chart."""

    name: str
    style: Style
    fit: Figures
    group: GroupFit | Levels


def depth_curves(title: str, group: GroupFit) -> Chart:
    """Chart the measured points over the fitted curves, in a panel for each length."""
    cells_at, curves = by_length(group.cells), group.covered_curves
    lengths = evenly_spread(list(cells_at), _MOST_PANELS)
    if len(lengths) < len(cells_at):
        title += f" ({len(lengths)} of its {len(cells_at)} lengths)"
    panels = []
    for length in lengths:
        size, cells, curve = phrases.size(length, group.unit), cells_at[length], curves.get(length)
        if curve:
            name = "measured" if len(curve.points) == cells["accuracy"].count() else "measured, near depths pooled"
            lines = [*_fitted_lines(curve), _by_depth(name, _MEASURED, curve.points)]
            panels.append(Panel(f"{size}, {curve.trials:,} trials", Axis.of_depths(), lines))
        else:
            message = f"No verdict: {cells['scored'].sum():,} of {cells['planned'].sum():,} scored"
            panels.append(Panel(size, Axis.of_depths(), [], message=message))
    return Chart(title, panels)


def together(all_series: Sequence[Series]) -> Chart:
    """Chart each model by depth, in a panel for each task, at the longest length with a verdict for them all."""
    panels = []
    on_a_grid = [series for series in all_series if not series.fit.source.reading.picks_its_lengths]
    for task, own in _by_task(on_a_grid).items():
        covered = {series.name: series.group.covered_curves for series in own if isinstance(series.group, GroupFit)}
        curves = {name: by_size for name, by_size in covered.items() if by_size}
        shared = set.intersection(*map(set, curves.values())) if curves else set()
        length = max(shared, key=lambda length: length or 0, default=None)
        lines = []
        for series in (series for series in own if series.name in curves):
            curve = curves[series.name][length] if shared else [*curves[series.name].values()][-1]
            lines.append(_by_depth(series.name, series.style, curve.points))
        size = phrases.size(length, own[0].group.unit) if shared else "each model's longest length"
        axis = Axis.of_depths()
        panels += [Panel(f"{task}, {size}", axis, axis.spread_out(lines))] if lines else []
    return Chart("Accuracy by depth", panels)


def length_curves(all_series: Sequence[Series], threshold: float | None) -> Chart:
    """Chart accuracy by length, in a panel for each task. The series share a unit."""
    panels = []
    for task, own in _by_task(all_series).items():
        accuracies = [_accuracy_by_length(series) for series in own]
        lengths = sorted({length for accuracy in accuracies for length in accuracy})
        if len(lengths) < 2:
            continue
        axis = _length_axis(f"Length ({own[0].group.unit})", lengths)
        lines = axis.spread_out(list(map(_by_length, own, accuracies)))
        if threshold:
            lines.append(_level(f"threshold, {phrases.share(threshold)}", _BASELINES[CLOSED_BOOK], axis, threshold))
        marks = [*_no_verdict_marks(accuracies), *(_reach_marks(own[0], lengths[0]) if len(own) == 1 else ())]
        panels.append(Panel(task, axis, lines, marks))
    return Chart("Accuracy by length", panels)


def against_cost(ranking: Ranking) -> Chart:
    """Chart each model's accuracy by its cost a call, if at least two have a price."""
    costs = {row.name: row.cost_per_call for row in ranking.standings if row.cost_per_call is not None}
    if len(costs) < 2 or ranking.is_by_length:
        return Chart("", [])
    lines = []
    for number, row in enumerate(ranking.standings):
        name = f"{row.name} (window too small)" if row.window_too_small else row.name
        style = replace(Style.numbered(number), dashes="none")
        if row.name in costs:
            lines.append(_line_through(name, style, [(costs[row.name], row.accuracy)]))
    unpriced = len(ranking.standings) - len(costs)
    title = f"Without {phrases.count(unpriced, 'model')} of unknown price" if unpriced else ""
    return Chart("Accuracy by cost", [Panel(title, _dollar_axis("Cost a call", list(costs.values())), lines)])


def against_speed(all_series: Sequence[Series]) -> Chart:
    """Chart accuracy by speed, in a panel for each rate. A model's line joins its lengths."""
    panels = []
    for task, own in _by_task(all_series).items():
        for name, label in _RATES.items():
            lines = [line for series in own if (line := _by_speed(series, name))]
            rates = [rate for line in lines for rate in line.x]
            if len(rates) > 1:
                panels.append(Panel(task, _axis_from_zero(label, max(rates), phrases.short), lines))
    return Chart("Accuracy by speed", panels)


def _by_speed(series: Series, rate: str) -> Line | None:
    accuracy = {length: value for length, value in _accuracy_by_length(series).items() if value.estimate is not None}
    speeds = [speed for speed in series.fit.speeds if speed.length in accuracy and getattr(speed, rate)]
    if not speeds:
        return None
    lengths = " to ".join(dict.fromkeys(phrases.short(speed.length or 0) for speed in (speeds[0], speeds[-1])))
    crowded = ", with others in flight" if any(speed.in_flight > 1 for speed in speeds) else ""
    points = [(getattr(speed, rate), accuracy[speed.length or 0]) for speed in speeds]
    return _line_through(f"{series.name}, {lengths}{crowded}", series.style, points)


def against_paper(title: str, fit: Figures, group: GroupFit) -> Chart:
    """Chart the measured curves over those that Liu et al. published."""
    axis, paper = Axis.of_depths(), published_curves().cells
    paper = paper[paper["task"] == fit.source.traits(group.group.task).published_curves]
    lines = []
    for number, ((model, length), cells) in enumerate(paper.groupby(["model", "length"])):
        name = f"{model}, {length} {group.unit} (published)"
        lines.append(Line(name, Style.numbered(number), cells["depth"].tolist(), cells["accuracy"].tolist()))
    for number, (size, curve) in enumerate(group.covered_curves.items()):
        style = replace(Style.numbered(number), colour="#000000")
        lines.append(_by_depth(f"measured, {phrases.size(size, group.unit)}", style, curve.points))
    for control in (control for control in fit.health.controls if control.condition in _BASELINES):
        name = f"measured, {control.condition}"
        lines.append(_level(name, _BASELINES[control.condition], axis, control.accuracy.estimate))
    return Chart(title, [Panel("Over the curves of Liu et al. (2023)", axis, lines)])


def retrieval(title: str, study: RetrievalStudy) -> Chart:
    """Chart the retriever's recall, and each arrangement's accuracy, by the number of passages."""
    recall = {arm.documents: arm.recall for arm in study.arms if arm.arrangement not in (RERANKED, COMPRESSED)}
    lines = [_line_through("retriever recall@k", Style(marker="circle", dashes="dotted"), list(recall.items()))]
    for number, arrangement in enumerate(sorted({arm.arrangement for arm in study.arms})):
        points = [(arm.documents, arm.accuracy) for arm in study.arms if arm.arrangement == arrangement]
        lines.append(_line_through(arrangement, Style.numbered(number), points))
    axis = _length_axis("Passages retrieved (k)", [arm.documents for arm in study.arms])
    return Chart(title, [Panel("Recall and accuracy", axis, axis.spread_out(lines))])


def attention_beside_recall(title: str, attention: Attention, curve: Curve) -> Chart:
    """Chart recall by depth, beside the attention that the needle got there."""
    axis, size = Axis.of_depths(), phrases.size(attention.length, attention.unit)
    kinds = [
        (f"the needle's {attention.part}, in hits", Style("#0072B2", "up", "none"), attention.hits.by_depth),
        (f"the needle's {attention.part}, in misses", Style("#D55E00", "down", "none"), attention.misses.by_depth),
        (f"any other {attention.part}", Style("#666666", "square"), attention.others.by_depth),
    ]
    top = _round_above(max(share.estimate or 0 for _, _, by_depth in kinds for share in by_depth.values()))
    lines = [
        _line_through(name, style, [(depth, _under(top, share)) for depth, share in by_depth.items()])
        for name, style, by_depth in kinds
        if by_depth
    ]
    recall = Panel(f"Recall, {size}", axis, [_by_depth("recall", Style(marker="circle"), curve.points)])
    looks = Panel(f"Attention that one {attention.part} gets", axis, axis.spread_out(lines), top=top)
    return Chart(title, [recall, looks], measure="Share")


def _round_above(share: float) -> float:
    """With room for the intervals, and with quarters that are round too."""
    tops = (first * 10.0**power for power in range(-6, 0) for first in (1, 2, 4, 6, 8))
    return next((top for top in tops if top >= 1.2 * share), 1.0)


def _under(top: float, share: Estimate) -> Estimate:
    if share.high is None:
        return Estimate(share.estimate, share.estimate, share.estimate)
    return Estimate(share.estimate, share.low, min(top, share.high))


def _by_task(all_series: Sequence[Series]) -> dict[str, list[Series]]:
    tasks = defaultdict(list)
    for series in all_series:
        tasks[series.group.group.task_and_condition].append(series)
    return tasks


def _fitted_lines(curve: Curve) -> Iterator[Line]:
    for name, style in _FITTED.items() if curve.is_worth_fitting else ():
        predicted = curve.models.best_curve(name, _DEPTHS)
        if predicted is not None:
            yield Line(f"fitted: {MODELS[name].title}", style, _DEPTHS.round(2).tolist(), predicted.round(4).tolist())


def _by_depth(name: str, style: Style, points: pd.DataFrame) -> Line:
    rows = plain_rows(points)
    return _line_through(name, style, [(at["depth"], Estimate(at["accuracy"], at["low"], at["high"])) for at in rows])


def _accuracy_by_length(series: Series) -> dict[int, Estimate]:
    """Every length that was planned. One with no verdict has no estimate."""
    group = series.group
    measured = group.curves if isinstance(group, GroupFit) else group.lengths
    covered = {at.length: at.accuracy for at in measured if at.is_covered}
    planned = by_length(group.cells) if isinstance(group, GroupFit) else group.planned
    return {length: covered.get(length, Estimate()) for length in planned if length}


def _by_length(series: Series, accuracy: dict[int, Estimate]) -> Line:
    """A search has few trials at many lengths, so a line through them would only draw noise."""
    style = replace(series.style, dashes="none") if series.fit.source.reading.picks_its_lengths else series.style
    return _line_through(series.name, style, list(accuracy.items()))


def _level(name: str, style: Style, axis: Axis, accuracy: float) -> Line:
    return Line(name, style, [axis.start, axis.end], [accuracy, accuracy])


def _no_verdict_marks(accuracies: list[dict[int, Estimate]]) -> Iterator[Mark]:
    gaps = Counter(length for own in accuracies for length, value in own.items() if value.estimate is None)
    for length, models in gaps.items():
        yield Mark(length, "no verdict" if len(accuracies) == 1 else f"no verdict for {models} of {len(accuracies)}")


def _reach_marks(series: Series, shortest: int) -> Iterator[Mark]:
    reach = series.group.effective_length
    if reach.estimate and reach.high:
        yield Mark(reach.estimate, "effective length", (reach.low or shortest, reach.high))


def _dollars(amount: float) -> str:
    return "$" + np.format_float_positional(amount, precision=10, trim="-")


def _length_axis(label: str, lengths: Sequence[float]) -> Axis:
    shortest, longest = min(lengths), max(lengths)
    ticks = sorted(set(lengths))
    if len(ticks) > _MOST_TICKS:
        ticks = [float(f"{length:.2g}") for length in np.geomspace(shortest, longest, _MOST_TICKS)]
    room = max(1.1, (longest / shortest) ** 0.06)
    return Axis(label, shortest / room, longest * room, [(tick, phrases.short(tick)) for tick in ticks], is_log=True)


def _axis_from_zero(label: str, most: float, as_text: Callable[[float], str]) -> Axis:
    ticks = [float(tick) for tick in MaxNLocator(5).tick_values(0, most)]
    return Axis(label, -0.04 * ticks[-1], 1.04 * ticks[-1], [(tick, as_text(tick)) for tick in ticks])


def _dollar_axis(label: str, amounts: Sequence[float]) -> Axis:
    least, most = min(amounts), max(amounts) or 1
    if least and most / least > 30:
        powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
        ticks = [10.0**power for power in powers]
        return Axis(label, ticks[0] / 1.3, ticks[-1] * 1.3, [(tick, _dollars(tick)) for tick in ticks], is_log=True)
    return _axis_from_zero(label, most, _dollars)


def _line_through(name: str, style: Style, points: Sequence[tuple[float, Estimate]]) -> Line:
    x, values = [float(at) for at, _ in points], [value for _, value in points]
    return Line(name, style, x, [v.estimate for v in values], [v.low for v in values], [v.high for v in values])
