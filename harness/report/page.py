"""report.html, with its PNG plots and cells.csv, and the simulator's own page."""

import base64
import json
import re
import shlex
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from harness.analysis.fitting import Fit, GroupFit
from harness.analysis.source import Source
from harness.report import plots, tables, words
from harness.report.console import inert
from harness.report.heat_map import colour_scale, decoys_taken, heat_map_data
from harness.report.tables import Table
from harness.spec import Spec, flag

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.report"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
_FORMULA = re.compile(r"^(?=\s*[=+\-@])")
_MAX_PLOTTED_GROUPS = 12


def write_page(fits: list[Fit], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    series = [(_label(fit, group, fits), fit, group) for fit in fits for group in fit.groups]
    measured = [one for one in series if one[2].curves]

    def image(name: str, figure: Figure) -> str:
        (folder / f"{name}.png").write_bytes(data := plots.png(figure))
        return "data:image/png;base64," + base64.b64encode(data).decode()

    sections = []
    for number, (label, fit, group) in enumerate(series, 1):
        suffix = f"-{number}" * (len(series) > 1)
        figures = {}
        if group.curves and number <= _MAX_PLOTTED_GROUPS:
            image(f"heatmap{suffix}", plots.heat_map((label, fit, group)))
            if not fit.source.option("max_length"):
                figures["Measured accuracy over the fitted models"] = image(
                    f"curves{suffix}", plots.depth_curves((label, fit, group))
                )
            if group.group.task.startswith("liu-"):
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
            "rag" + f"-{number}" * (number > 1), plots.retrieval(fit)
        )

    _write_cells(fits, folder / "cells.csv")
    page = _TEMPLATES.get_template("report.html").render(
        title=", ".join(dict.fromkeys(str(model) for fit in fits for model in fit.source.cells["model"].unique())),
        simulated=[fit.source.name for fit in fits if fit.source.simulated],
        sections=sections,
        overview=overview,
        sources=[_about(fit) for fit in fits],
        colours=colour_scale(),
        measured=[_measured(*one) for one in measured if one[2].quality["quality"].estimate is not None],
    )
    (folder / "report.html").write_text(inert(page), "utf-8")
    return folder / "report.html"


def write_simulator(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_TEMPLATES.get_template("simulate.html").render(colours=colour_scale(), measured=[]), "utf-8")


def command(source: Source) -> str | None:
    """The command line that repeats a run."""
    if source.manifest is None:
        return None
    defaults = Spec(model="").stored()
    parts = ["ucurve", "limit" if source.option("max_length") else "run"]
    for name, value in source.manifest.spec.items():
        if value == defaults.get(name):
            continue
        if name == "param":
            parts += [f"--param={key}={json.dumps(setting)}" for key, setting in value.items()]
        elif isinstance(value, list):
            entries = (f"{entry:.10g}" + "%" * (name == "depths" and value[-1] <= 1) for entry in value)
            parts += [flag(name), ("/" if name == "shard" else ",").join(entries)]
        else:
            parts += [flag(name)] if value is True else [flag(name), str(value)]
    return shlex.join(parts)


def _label(fit: Fit, group: GroupFit, fits: list[Fit]) -> str:
    """The source is named only where the model does not tell the groups apart."""
    alike = sum(other.group == group.group for each in fits for other in each.groups) > 1
    return f"{fit.source.name}: " * alike + str(group.group) + " (simulated)" * fit.source.simulated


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
        "command": command(fit.source),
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


def _write_cells(fits: list[Fit], path: Path) -> None:
    cells = pd.concat([fit.source.cells.assign(source=fit.source.name, simulated=fit.source.simulated) for fit in fits])
    for column in ("source", "model", "task", "condition", "unit"):
        # A spreadsheet would run text that starts like a formula.
        cells[column] = cells[column].map(lambda text: _FORMULA.sub("'", inert(text)), na_action="ignore")
    cells.astype({"length": "Int64"}).to_csv(path, index=False, float_format="%.6g")
