"""report.html, with its PNG plots and cells.csv, and the simulator's own page."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from harness.core.finding import Stage
from harness.core.review import Review, Table
from harness.report.command_line import command_line
from harness.report.console import inert
from harness.report.files import replace_report, replace_simulator
from harness.report.gallery import Section, overview_of, png_files, sections_of
from harness.report.heat_map import colour_scale
from harness.results import phrases
from harness.results.fit.fit import Fit
from harness.results.fit.tables import depthless_tables, detail_tables, small_print, unanswered_table
from harness.results.formats.cells import cells_csv
from harness.results.rank.models import RankedModel
from harness.results.rank.ranking import Ranking
from harness.results.source import origins_of

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.report"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
TEMPLATES.globals |= {"Stage": Stage}
TEMPLATES.filters["asdict"] = asdict

_MOST_MODELS_UNFOLDED = 2
_MOST_SECTIONS_WITH_EVERY_FIT = 4
"""Fitting every curve at every length is most of a report's time, and `fit --details` has them all."""


def write_page(results: Ranking, folder: Path, opening: Review | None = None) -> Path:
    """Write the report of some models. It opens with `opening`, or their ranking, or the one model's review."""
    fits, entrants = results.fits, results.models
    ranking = results if results.has_rivals else None
    sections = {entrant: list(sections_of(entrant)) for entrant in entrants}
    as_given = [id(each) for fit in fits for part in fit.by_model() for each in (part, part.by_depth)]
    every_section = sorted(chain(*sections.values()), key=lambda section: as_given.index(id(section.fit)))
    overview = overview_of(entrants, ranking)
    with_every_fit = len(every_section) <= _MOST_SECTIONS_WITH_EVERY_FIT
    opening = opening or ranking or _review_of(entrants[0])
    page = TEMPLATES.get_template("report.html").render(
        opening=opening,
        has_rivals=results.has_rivals,
        models=[_model(entrant, sections[entrant], with_every_fit) for entrant in entrants],
        is_folded=len(entrants) > _MOST_MODELS_UNFOLDED,
        overview=overview,
        colours=colour_scale(),
        measured=[start for section in every_section for start in _simulator_start(section)],
    )
    files = png_files(every_section, overview | {f"plan-{n}": chart for n, chart in enumerate(opening.charts, 1)})
    files["cells.csv"] = inert(cells_csv(fits)).encode()
    files["report.html"] = inert(page).encode()
    replace_report(folder, files, [fit.source.path for fit in fits if fit.source.path])
    return folder / "report.html"


def write_simulator(path: Path) -> None:
    page = TEMPLATES.get_template("simulate.html").render(colours=colour_scale(), measured=[])
    replace_simulator(path, page.encode())


def _review_of(entrant: RankedModel) -> Review:
    """A model may have several runs, each of other tasks."""
    reviews = [fit.review for fit in entrant.fits]
    return Review(
        title=entrant.name,
        observations=[found for review in reviews for found in review.findings],
        tables=[table for review in reviews for table in review.tables],
        charts=[chart for review in reviews for chart in review.charts],
        **origins_of({entrant.name: entrant.sources}),
    )


def _model(entrant: RankedModel, sections: list[Section], with_every_fit: bool) -> dict[str, Any]:
    return {
        "review": _review_of(entrant),
        "sections": [(section, list(_tables_of(section, with_every_fit))) for section in sections],
        "runs": [_run(fit) for fit in entrant.fits],
    }


def _tables_of(section: Section, with_every_fit: bool) -> Iterator[Table]:
    if section.group:
        yield from detail_tables(section.fit, section.group, with_fits=with_every_fit)


def _run(fit: Fit) -> dict[str, Any]:
    tables = list(depthless_tables(fit))
    if fit.questions:
        tables.append(unanswered_table(fit.questions, most=200, characters=4000))
    return {
        "name": fit.source.name,
        "tables": [*tables, small_print(fit)],
        "command": fit.source.manifest and command_line(fit.source.manifest),
    }


def _simulator_start(section: Section) -> Iterator[dict[str, Any]]:
    """The fitted quality, and the measured points of each length."""
    group = section.group
    if group is None or section.fit.source.reading.picks_its_lengths:
        return
    lengths = [
        {
            "label": f"{section.title}, {phrases.size(curve.length, group.unit)}",
            "chunks": group.chunks(curve.length),
            "points": curve.points.to_dict("records"),
        }
        for curve in group.curves
        if curve.is_worth_fitting
    ]
    if lengths and group.quality["quality"].estimate is not None:
        yield {"quality": group.quality["quality"].estimate, "lengths": lengths}
