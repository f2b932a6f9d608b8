"""Charts and heat maps as PNG files. Margins are worked out here, since matplotlib's layout would double the time."""

import io
import math
import textwrap
import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from harness.core.chart import Chart, Line, Panel, Style
from harness.report.console import inert
from harness.report.heat_map import HeatMap
from harness.results import phrases

DPI = 150
_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "up": "^", "down": "v", "plus": "P", "cross": "X", "none": ""}
_QUARTERS = (0, 0.25, 0.5, 0.75, 1)
_CROWDED = 15
_MOST_LABELS, _MOST_LEVEL_LABELS = 18, 12
# These are in inches.
_LINE = 0.2
_CHARACTER = 0.068
_PANEL_HEIGHT, _PANEL_WIDTH, _LEAST_WIDTH = 2.9, 3.3, 6.6


def chart_png(chart: Chart, dpi: int = DPI) -> bytes:
    """Draw a chart, and give the bytes of its PNG file."""
    columns = 2 if len(chart.panels) == 4 else min(3, len(chart.panels))
    rows = math.ceil(len(chart.panels) / columns)
    width = max(_LEAST_WIDTH, 0.5 + _PANEL_WIDTH * columns)
    styles = {_literal(line.name): line.style for panel in chart.panels for line in panel.lines}
    entry_width = 0.7 + _CHARACTER * max(map(len, styles), default=0)
    legend_columns = max(1, int(width / entry_width))
    below = 0.1 + _LINE * math.ceil(len(styles) / legend_columns)
    panel_height = _PANEL_HEIGHT + (0.6 if columns == 1 else 0)
    figure = _titled_figure(chart.title, max(width, entry_width), below + rows * panel_height)

    panel_width = (figure.get_figwidth() - 0.3) / columns
    for number, panel in enumerate(chart.panels):
        row, column = divmod(number, columns)
        left, bottom = 0.3 + column * panel_width, below + (rows - 1 - row) * panel_height
        axes = _axes_at(figure, left + 0.5, bottom + 0.5, panel_width - 0.7, panel_height - 0.85)
        _draw_panel(axes, panel)
        if column == 0:
            has_intervals = any(line.low for each in chart.panels for line in each.lines)
            axes.set_ylabel(chart.measure + (" (95% intervals)" if has_intervals else ""), fontsize=9)
    handles = [Line2D([], [], markersize=5, **_look(style)) for style in styles.values()]
    figure.legend(handles, styles, loc="lower center", ncols=legend_columns, frameon=False, fontsize=8, handlelength=3)
    return _saved(figure, dpi)


def heat_map_png(title: str, heat_map: HeatMap) -> bytes:
    """Draw a heat map, and give the bytes of its PNG file."""
    rows, lengths = heat_map.rows, heat_map.lengths
    cells = heat_map.cells.assign(shown=heat_map.cells["accuracy"].where(heat_map.cells["has_verdict"]))
    grid = cells.pivot(index="row", columns="length", values="shown").reindex(rows).to_numpy(float)
    left = 0.55 + _CHARACTER * max(map(len, rows)) * 1.2
    width, height = min(9, max(4.2, 0.5 * len(lengths))), min(6, max(1.5, 0.32 * len(rows)))
    figure = _titled_figure(title, left + width + 1.2, height + 0.85)

    axes = _axes_at(figure, left, 0.75, width, height)
    image = axes.imshow(grid, cmap="viridis", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    for cell in cells[~cells["has_verdict"]].to_dict("records"):
        corner = lengths.index(cell["length"]) - 0.5, rows.index(cell["row"]) - 0.5
        axes.add_artist(Rectangle(corner, 1, 1, fill=False, hatch="///", edgecolor="#999999", linewidth=0))
    for cell in cells[cells["firmness"] < 1].to_dict("records"):
        start, top = lengths.index(cell["length"]) - 0.5, rows.index(cell["row"]) - 0.5
        unfilled = (1 - cell["firmness"]) / 2
        for edge in (top, top + 1 - unfilled):
            axes.add_artist(Rectangle((start, edge), 1, unfilled, color="white", linewidth=0))
    across, down = (math.ceil(len(labels) / _MOST_LABELS) for labels in (lengths, rows))
    axes.set_xticks(range(0, len(lengths), across), [phrases.short(n) if n else "" for n in lengths[::across]])
    axes.set_yticks(range(0, len(rows), down), map(_literal, rows[::down]))
    axes.tick_params(labelsize=8)
    if len(lengths) > _MOST_LEVEL_LABELS:
        axes.tick_params(axis="x", labelrotation=45)
    thin = ". Thin cells rest on few trials" if (cells["firmness"] < 1).any() else ""
    hatched = "" if cells["has_verdict"].all() else ". Hatched cells have no verdict"
    axes.set_xlabel(_literal(f"Length ({heat_map.unit}){hatched}{thin}"), fontsize=9)
    axes.set_ylabel(heat_map.row_name, fontsize=9)
    scale = figure.colorbar(image, cax=_axes_at(figure, left + width + 0.2, 0.75, 0.15, height))
    scale.set_ticks(_QUARTERS, labels=[f"{accuracy:.0%}" for accuracy in _QUARTERS], fontsize=8)
    scale.set_label("Accuracy", fontsize=9)
    return _saved(figure, DPI)


def _titled_figure(title: str, width: float, height: float) -> Figure:
    """The title goes above the given height."""
    lines = textwrap.wrap(_literal(title), int(width / _CHARACTER / 1.35))
    total = height + 0.15 + _LINE * len(lines)
    figure = Figure((width, total))
    figure.text(0.5, 1 - 0.1 / total, "\n".join(lines), ha="center", va="top", fontsize=10)
    return figure


def _axes_at(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def _draw_panel(axes: Axes, panel: Panel) -> None:
    axis = panel.axis
    if axis.is_log:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks([at for at, _ in axis.ticks], [_literal(label) for _, label in axis.ticks])
    levels = [panel.top * quarter for quarter in _QUARTERS]
    axes.set_yticks(levels, [f"{level * 100:.3g}%" for level in levels])
    axes.set(xlim=(axis.start, axis.end), ylim=(-0.03 * panel.top, 1.03 * panel.top))
    axes.tick_params(labelsize=8)
    axes.set_xlabel(_literal(axis.label), fontsize=9)
    axes.set_title(_literal(panel.title), fontsize=9, y=1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e5e5")
    axes.text(0.5, 0.62, panel.message, transform=axes.transAxes, ha="center", color="#555555", fontsize=9)
    for mark in panel.marks:
        axes.axvline(mark.x, color="#888888", linestyle="dashed", linewidth=0.8)
        axes.text(mark.x, 0.02, mark.text, rotation=90, ha="right", va="bottom", color="#555555", fontsize=8)
        if mark.span:
            axes.axvspan(*mark.span, color="#888888", alpha=0.12, linewidth=0)
    for line in panel.lines:
        _draw_line(axes, line, is_crowded=max(len(line.low), 2 * len(panel.lines)) > _CROWDED)


def _draw_line(axes: Axes, line: Line, is_crowded: bool) -> None:
    y, low, high = (np.array(values, dtype=float) for values in (line.y, line.low, line.high))
    axes.plot(line.x, y, markersize=3.5 if is_crowded else 5, zorder=3, **_look(line.style))
    if line.low:
        axes.vlines(line.x, low, high, color=line.style.colour, linewidth=0.4 if is_crowded else 0.9, zorder=2.5)


def _look(style: Style) -> dict[str, Any]:
    return {"color": style.colour, "marker": _MARKERS[style.marker], "linestyle": style.dashes, "linewidth": 1.3}


def _saved(figure: Figure, dpi: int) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A model's name may be in any script.
        figure.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 2})
    return buffer.getvalue()


def _literal(text: str) -> str:
    """matplotlib reads $ as mathematics."""
    return inert(text).replace("$", r"\$")
