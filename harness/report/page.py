"""report.html, with its PNG plots and cells.csv, and the simulator's own page."""

import base64
import re
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from harness.analysis.fitting import Fit, GroupFit
from harness.report import plots, tables, words
from harness.report.command_line import command_line
from harness.report.console import inert
from harness.report.files import replace_report, replace_simulator
from harness.report.heat_map import colour_scale, decoys_taken, heat_map_data
from harness.report.tables import Table

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.report"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
_FORMULA = re.compile(r"^(?=\s*[=+\-@])")
_MAX_PLOTTED_GROUPS = 12


def write_page(fits: list[Fit], folder: Path) -> Path:
    files: dict[str, bytes] = {}
    series = [(_label(fit, group, fits), fit, group) for fit in fits for group in fit.groups]
    measured = [one for one in series if one[2].curves]

    def image(name: str, figure: Figure) -> str:
        data = files[f"{name}.png"] = plots.png(figure)
        return "data:image/png;base64," + base64.b64encode(data).decode()

    sections = []
    for number, (label, fit, group) in enumerate(series, 1):
        suffix = f"-{number}" if len(series) > 1 else ""
        figures = {}
        if group.curves and number <= _MAX_PLOTTED_GROUPS:
            image(f"heatmap{suffix}", plots.heat_map((label, fit, group)))
            if not fit.source.search:
                figures["Measured accuracy over the fitted models"] = image(
                    f"curves{suffix}", plots.depth_curves((label, fit, group))
                )
            if fit.source.traits(group.group.task).published_curves:
                figures["Measured and published curves"] = image(
                    f"liu{suffix}", plots.against_paper((label, fit, group))
                )
        sections.append(_section(label, fit, group) | {"figures": figures})

    overview = {}
    if len(measured) > 1:
        overview["Accuracy by depth, for every source"] = image("together", plots.together(measured))
    ranged = [one for one in measured if len(one[2].curves) > 1]
    for unit in dict.fromkeys(group.unit for _, _, group in ranged):
        figure = plots.length_curves([one for one in ranged if one[2].unit == unit])
        overview[f"Accuracy against length in {unit}"] = image("length" if unit == "tokens" else unit, figure)
    for number, fit in enumerate((fit for fit in fits if fit.retrieval), 1):
        overview[f"Recall and accuracy of {fit.source.name}"] = image(
            f"rag-{number}" if number > 1 else "rag", plots.retrieval(fit)
        )

    files["cells.csv"] = _cells_csv(fits).encode()
    page = _TEMPLATES.get_template("report.html").render(
        title=", ".join(
            dict.fromkeys(
                fit.source.option("label") or str(model) for fit in fits for model in fit.source.cells["model"].unique()
            )
        ),
        simulated=[fit.source.name for fit in fits if fit.source.simulated],
        sections=sections,
        overview=overview,
        sources=[_about(fit) for fit in fits],
        colours=colour_scale(),
        measured=[_measured(*one) for one in measured if one[2].quality["quality"].estimate is not None],
    )
    files["report.html"] = inert(page).encode()
    replace_report(folder, files, [fit.source.path for fit in fits if fit.source.path])
    return folder / "report.html"


def write_simulator(path: Path) -> None:
    page = _TEMPLATES.get_template("simulate.html").render(colours=colour_scale(), measured=[])
    replace_simulator(path, page.encode())


def _label(fit: Fit, group: GroupFit, fits: list[Fit]) -> str:
    """The source is named only where the model does not tell the groups apart."""
    alike = sum(other.group == group.group for each in fits for other in each.groups) > 1
    label = fit.source.title(group.group)
    if alike and not fit.source.option("label"):
        label = f"{fit.source.name}: {label}"
    return f"{label} (simulated)" if fit.source.simulated else label


def _section(label: str, fit: Fit, group: GroupFit) -> dict[str, Any]:
    header = ["needle's depth", "0–20%", "20–40%", "40–60%", "60–80%", "80–100%"]
    shown = [tables.length_table(fit, group), tables.shape_table(group), tables.model_table(group)]
    shown.append(Table("Decoys taken, by the depth at which they lay", header, decoys_taken(fit, group)))
    findings = list(words.findings(fit, group))
    return {"label": label, "findings": findings, "heat_map": heat_map_data(fit, group), "tables": shown}


def _about(fit: Fit) -> dict[str, Any]:
    return {
        "label": fit.source.label,
        "warnings": fit.health.warnings,
        "facts": Table("", [], [list(fact) for fact in words.facts(fit.health)]),
        "command": fit.source.manifest and command_line(fit.source.manifest),
        "review": fit.questions and words.review(fit.questions),
        "unanswered": fit.questions and tables.unanswered_table(fit.questions, most=200, characters=4000),
        "levels": [tables.levels_table(fit, levels) for levels in fit.levels],
        "recommendation": fit.retrieval and fit.retrieval.recommendation,
        "retrieval": fit.retrieval and tables.retrieval_table(fit.retrieval),
    }


def _measured(label: str, fit: Fit, group: GroupFit) -> dict[str, Any]:
    """What the simulator starts from."""
    lengths = [
        {
            "label": f"{label}, {words.size(curve.length, group.unit)}",
            "chunks": group.chunks(curve.length),
            "points": curve.points.to_dict("records"),
        }
        for curve in group.curves
    ]
    return {"quality": group.quality["quality"].estimate, "lengths": lengths}


def _cells_csv(fits: list[Fit]) -> str:
    cells = pd.concat([fit.source.cells.assign(source=fit.source.name, simulated=fit.source.simulated) for fit in fits])
    for column in ("source", "model", "task", "condition", "unit"):
        # A spreadsheet would run text that starts like a formula.
        cells[column] = cells[column].map(lambda text: _FORMULA.sub("'", inert(text)), na_action="ignore")
    return cells.astype({"length": "Int64"}).to_csv(index=False, float_format="%.6g")
