"""The figures. Colour is never the only cue, and the palettes are safe for colour-blind readers."""

import io
import math
import warnings
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from harness.analysis.fitting import Curve, Fit, GroupFit
from harness.analysis.source import by_length
from harness.core.trial import CLOSED_BOOK, ORACLE
from harness.formats import published_curves
from harness.report import words
from harness.report.console import inert
from harness.stats import curves
from harness.stats.models import MODELS

Series = tuple[str, Fit, GroupFit]
"""A group with its label, and the fit that it belongs to."""

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX"
MAX_PANELS = 6
_MODEL_STYLES = {"free_ends": (COLOURS[0], "-"), "simulator": (COLOURS[1], "--"), "gaussian": (COLOURS[2], "-.")}
_DEPTHS = np.linspace(0, 1, 201)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A model's name may be in any script.
        figure.savefig(buffer, format="png", dpi=200, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def heat_map(series: Series) -> Figure:
    label, _, group = series
    grid = group.cells.fillna({"length": 0}).pivot(index="depth", columns="length", values="accuracy")
    figure = Figure((min(11, 4 + 0.5 * grid.shape[1]), min(7, 2.4 + 0.25 * len(grid))), layout="constrained")
    axes = figure.subplots()
    axes.patch.set(hatch="///", edgecolor="#999999")  # It shows through wherever a cell has no score.
    image = axes.imshow(grid.to_numpy(float), cmap="viridis", vmin=0, vmax=1, aspect="auto")
    across, down = (max(1, math.ceil(count / 12)) for count in grid.shape[::-1])
    axes.set_xticks(range(0, grid.shape[1], across), [_short(float(length)) for length in grid.columns[::across]])
    axes.set_yticks(range(0, len(grid), down), [f"{depth:.0%}" for depth in grid.index[::down]])
    hatched = "; hatched cells have no score" if grid.isna().any(axis=None) else ""
    axes.set(xlabel=f"Length ({group.unit}){hatched}", ylabel="Depth")
    axes.set_title(_literal(label), fontsize=10)
    figure.colorbar(image, label="Accuracy", format=PercentFormatter(1))
    return figure


def depth_curves(series: Series) -> Figure:
    """The measured points over the fitted models, in a panel for each length."""
    label, _, group = series
    picks = np.unique(np.linspace(0, len(group.curves) - 1, MAX_PANELS).round().astype(int))
    columns = 2 if len(picks) == 4 else min(3, len(picks))
    rows = math.ceil(len(picks) / columns)
    figure = Figure((max(6.4, 3.3 * columns), 1 + 2.8 * rows), layout="constrained")
    first = None
    for number, curve in enumerate((group.curves[pick] for pick in picks), 1):
        axes = figure.add_subplot(rows, columns, number)
        first = first or axes
        _draw_models(axes, group, curve)
        is_pooled = len(curve.points) < by_length(group.cells)[curve.length]["accuracy"].count()
        name = "measured, near depths pooled" if is_pooled else "measured"
        _draw_points(axes, curve.points, color="black", marker="o", ls="", label=name)
        _depth_axes(
            axes,
            f"{words.size(curve.length, group.unit)}, {curve.trials:,} trials",
            number % columns == 1 or columns == 1,
        )
    assert first
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False, fontsize=8)
    figure.suptitle(_literal(label), fontsize=10)
    return figure


def together(all_series: Sequence[Series]) -> Figure:
    """Several curves in one panel, each at its longest length."""
    figure, axes = _single()
    for (label, _, group), colour, marker in zip(all_series, cycle(COLOURS), cycle(MARKERS)):
        curve = group.curves[-1]
        name = _literal(f"{label}, {words.size(curve.length, group.unit)}")
        _draw_points(axes, curve.points, color=colour, marker=marker, label=name)
    _depth_axes(axes, "Accuracy by depth, at the longest length")
    return _with_legend(figure)


def length_curves(all_series: Sequence[Series]) -> Figure:
    figure, axes = _single()
    for (label, _, group), colour, marker in zip(all_series, cycle(COLOURS), cycle(MARKERS)):
        means = pd.DataFrame([vars(curve.accuracy) | {"length": curve.length} for curve in group.curves])
        _draw_points(axes, means, "length", "estimate", color=colour, marker=marker, label=_literal(label))
        if (reach := group.effective["effective_length"]).estimate:
            bound = "at least " if reach.estimate >= group.longest else ""
            name = f"effective length: {bound}{reach.estimate:,.0f}"
            axes.axvline(reach.estimate, color=colour, ls="--", lw=1, label=name)
            if reach.high:
                axes.axvspan(reach.low or means["length"].min(), reach.high, color=colour, alpha=0.08, lw=0)
    lengths = sorted({curve.length or 0 for _, _, group in all_series for curve in group.curves})
    axes.set_xscale("log")
    marks = lengths if len(lengths) <= 8 else [float(f"{n:.2g}") for n in np.geomspace(lengths[0], lengths[-1], 7)]
    axes.set_xticks(marks, map(_short, marks))
    axes.xaxis.set_minor_formatter(NullFormatter())
    _accuracy_axes(axes, "Accuracy by length, over all depths", f"Length ({all_series[0][2].unit})")
    return _with_legend(figure)


def against_paper(series: Series) -> Figure:
    label, fit, group = series
    figure, axes = _single()
    paper = published_curves().cells
    paper = paper[paper["task"] == fit.source.traits(group.group.task).published_curves]
    for (model, length), cells in paper.groupby(["model", "length"]):
        index = len(axes.lines)
        name = f"{model}, {length} {group.unit} (published)"
        axes.plot(
            cells["depth"], cells["accuracy"], color=COLOURS[index], marker=MARKERS[index], ms=4, lw=1, label=name
        )
    for (size, cells), style in zip(by_length(group.cells).items(), cycle(("-", "--", "-."))):
        name = _literal(f"{label}, {words.size(size, group.unit)}")
        _draw_points(axes, cells, color="black", marker="o", lw=2, ls=style, label=name)
    for control in fit.health.controls:
        if dashes := {CLOSED_BOOK: ":", ORACLE: (0, (6, 3))}.get(control.condition):
            axes.axhline(
                control.accuracy.estimate, color="#666666", ls=dashes, lw=1.2, label=f"{control.condition} (measured)"
            )
    _depth_axes(axes, "Measured, over the curves of Liu et al. (2023)")
    return _with_legend(figure)


def retrieval(fit: Fit) -> Figure:
    assert fit.retrieval
    figure, axes = _single()
    arms = pd.DataFrame(
        [vars(arm.accuracy) | {"k": arm.documents, "name": arm.arrangement} for arm in fit.retrieval.arms]
    )
    recall = pd.DataFrame(
        [vars(a.recall) | {"k": a.documents} for a in fit.retrieval.arms if a.arrangement != "reranked"]
    )
    _draw_points(axes, recall.drop_duplicates("k"), "k", "estimate", color="black", ls=":", label="retriever recall@k")
    nudge = (arms["k"].max() - arms["k"].min() or 1) / 150  # So that the intervals do not hide one another.
    for index, (name, rows) in enumerate(arms.groupby("name")):
        shifted = rows.assign(k=rows["k"] + nudge * (index - 2))
        _draw_points(axes, shifted, "k", "estimate", color=COLOURS[index], marker=MARKERS[index], label=name)
    axes.set_xticks(arms["k"].unique())
    _accuracy_axes(axes, _literal(f"Recall and accuracy: {fit.source.label}"), "Passages retrieved (k)")
    return _with_legend(figure, columns=3)


def _draw_models(axes: Axes, group: GroupFit, curve: Curve) -> None:
    for name, (colour, style) in _MODEL_STYLES.items():
        if (predicted := curve.models[name].predict(MODELS[name], _DEPTHS)) is not None:
            axes.plot(_DEPTHS, predicted, color=colour, ls=style, lw=1.3, label=MODELS[name].title)
    if (quality := group.quality["quality"].estimate) is not None:
        predicted = curves.simulator_at(_DEPTHS, quality, group.chunks(curve.length))
        axes.plot(_DEPTHS, predicted, color="#777777", ls=":", lw=1.3, label=f"simulator, Q = {quality:.2f}")


def _draw_points(axes: Axes, rows: pd.DataFrame, x: str = "depth", y: str = "accuracy", **style: Any) -> None:
    rows = rows.dropna(subset=y)
    errors = np.clip([rows[y] - rows["low"], rows["high"] - rows[y]], 0, None)
    crowded = len(rows) > 15
    axes.errorbar(
        rows[x], rows[y], errors, ms=3 if crowded else 5, elinewidth=0.3 if crowded else 0.9, zorder=3, **style
    )


def _single() -> tuple[Figure, Axes]:
    figure = Figure((6.8, 4.6), layout="constrained")
    return figure, figure.subplots()


def _with_legend(figure: Figure, columns: int = 2) -> Figure:
    widest = max(map(len, figure.axes[0].get_legend_handles_labels()[1]))
    figure.legend(loc="outside lower center", ncols=columns if widest < 50 else 1, frameon=False, fontsize=8)
    return figure


def _depth_axes(axes: Axes, title: str, labelled: bool = True) -> None:
    _accuracy_axes(axes, title, "Depth", labelled)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _accuracy_axes(axes: Axes, title: str, xlabel: str, labelled: bool = True) -> None:
    axes.set(xlabel=xlabel, ylabel="Accuracy (95% intervals)" if labelled else "", ylim=(-0.03, 1.03))
    axes.set_title(title, fontsize=10)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e5e5")


def _short(length: float) -> str:
    if length >= 1e6:
        return f"{length / 1e6:.3g}M"
    return f"{length / 1e3:.3g}k" if length >= 1e3 else f"{length:g}"


def _literal(text: str) -> str:
    """matplotlib reads $ as mathematics, and leaves out a legend entry that starts with an underscore."""
    return inert(text).replace("$", r"\$").lstrip("_")
