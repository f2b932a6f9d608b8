"""Every picture of a report, each with the name of its PNG file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.core.chart import Chart, Style
from harness.report import charts
from harness.report.charts import Series
from harness.report.heat_map import HeatMap
from harness.report.png import chart_png, heat_map_png
from harness.results.fit.curves import GroupFit
from harness.results.fit.figures import Figures
from harness.results.fit.retrieval import is_arranged
from harness.results.rank.models import RankedModel
from harness.results.rank.ranking import Ranking


@dataclass(frozen=True)
class Section:
    """The pictures of one model on one task."""

    title: str
    fit: Figures
    group: GroupFit | None  # None if the task has no depth.
    heat_map: HeatMap
    charts: dict[str, Chart]


def sections_of(model: RankedModel) -> Iterator[Section]:
    """Give a model's sections, one for each task and condition."""
    name = f"{model.name} (simulated)" if model.is_simulated else model.name
    for fit in (each for whole in model.fits for each in (whole, whole.by_depth) if each):
        source = fit.source
        for group in fit.groups:
            title = f"{name}, {group.group.task_and_condition}"
            heat_map = HeatMap.of(source, group.cells, source.trials_of(group.group))
            yield Section(title, fit, group, heat_map, dict(_charts_of_a_group(title, fit, group)))
        for task, cells in source.cells[source.cells["depth"].isna()].groupby("task"):
            title = f"{name}, {task}"
            trials = source.trials[(source.trials["task"] == task) & source.trials["depth"].isna()]
            study = fit.retrieval if is_arranged(source, str(task)) else None
            own = {"rag": charts.retrieval(title, study)} if study else {}
            yield Section(title, fit, None, HeatMap.of(source, cells, trials), own)


def overview_of(models: Sequence[RankedModel], ranking: Ranking | None) -> dict[str, Chart]:
    """Give the charts that go across lengths, tasks and models."""
    all_series = []
    for number, model in enumerate(models):
        style = Style.numbered(number)
        all_series += [Series(model.name, style, fit, group) for fit in model.fits for group in fit.all_groups]
    threshold = ranking.threshold if ranking else models[0].fits[0].threshold
    overview = {}
    for unit in dict.fromkeys(series.group.unit for series in all_series):
        alike = [series for series in all_series if series.group.unit == unit]
        overview[unit if unit in ("pairs", "documents") else "length"] = charts.length_curves(alike, threshold)
    overview["speed"] = charts.against_speed(all_series)
    if ranking:
        overview["cost"] = charts.against_cost(ranking)
    if len(all_series) > 1:
        overview["together"] = charts.together(all_series)
    mark = " (simulated)" if any(model.is_simulated for model in models) else ""
    return {name: Chart(chart.title + mark, chart.panels) for name, chart in overview.items() if chart.panels}


def png_files(sections: Sequence[Section], overview: dict[str, Chart]) -> dict[str, bytes]:
    """Draw every picture, and give each under the name of its file."""
    files = {f"{name}.png": chart_png(chart) for name, chart in overview.items()}
    for number, section in enumerate(sections, 1):
        suffix = f"-{number}" if len(sections) > 1 else ""
        files[f"heatmap{suffix}.png"] = heat_map_png(section.title, section.heat_map)
        files |= {f"{name}{suffix}.png": chart_png(chart) for name, chart in section.charts.items()}
    return files


def _charts_of_a_group(title: str, fit: Figures, group: GroupFit) -> Iterator[tuple[str, Chart]]:
    if group.curves and not fit.source.reading.picks_its_lengths:
        yield "curves", charts.depth_curves(title, group)
    if attention := fit.longest_attention.get(group.group):
        yield "attention", charts.attention_beside_recall(title, attention, group.covered_curves[attention.length])
    if group.curves and fit.source.traits(group.group.task).published_curves:
        yield "liu", charts.against_paper(title, fit, group)
