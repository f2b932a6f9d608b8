"""report.html, with its PNG plots and cells.csv, and the simulator's own page."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from harness.core.errors import InputError
from harness.core.finding import Stage
from harness.core.review import Review
from harness.report.console import inert
from harness.report.gallery import Section, overview_of, png_files, sections_of
from harness.report.heat_map import colour_scale
from harness.results import phrases
from harness.results.fit.fit import Fit
from harness.results.fit.tables import depthless_tables, detail_tables, small_print, unanswered_table
from harness.results.formats.cells import cells_csv
from harness.results.rank.models import RankedModel
from harness.results.rank.ranking import Ranking
from harness.results.source import origins_of
from harness.results.speed import speed_table
from harness.store import RunFolder, released
from harness.store.folder import REPORT_LISTING

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.report"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
TEMPLATES.globals |= {"Stage": Stage}
TEMPLATES.filters["asdict"] = asdict

_MOST_MODELS_UNFOLDED = 2
_MOST_SECTIONS_WITH_EVERY_FIT = 4  # Those are most of a report's time, and `fit --details` has them all.


def write_page(results: Ranking, folder: Path, opening: Review | None = None) -> Path:
    """Write the report of some models. It opens with `opening`, or their ranking, or the one model's review."""
    fits, models = results.fits, results.models
    ranking = results if results.has_rivals else None
    sections = {model: list(sections_of(model)) for model in models}
    as_given = [id(each) for fit in fits for part in fit.by_model() for each in (part, part.by_depth)]
    every_section = sorted(chain(*sections.values()), key=lambda section: as_given.index(id(section.fit)))
    overview = overview_of(models, ranking)
    with_every_fit = len(every_section) <= _MOST_SECTIONS_WITH_EVERY_FIT
    opening = opening or ranking or _review_of(models[0])
    page = TEMPLATES.get_template("report.html").render(
        opening=opening,
        has_rivals=results.has_rivals,
        models=[_model(model, sections[model], with_every_fit) for model in models],
        is_folded=len(models) > _MOST_MODELS_UNFOLDED,
        overview=overview,
        colours=colour_scale(),
        folder=next((fit.source.folder for fit in fits if fit.source.folder), None),
        measured=[start for section in every_section for start in _simulator_start(section)],
    )
    files = png_files(every_section, overview | {f"plan-{n}": chart for n, chart in enumerate(opening.charts, 1)})
    files["cells.csv"] = inert(cells_csv(fits)).encode()
    files["report.html"] = inert(page).encode()
    _replace_report(folder, files, [fit.source.path for fit in fits if fit.source.path])
    return folder / "report.html"


def write_simulator(path: Path) -> None:
    """Write the simulator's page."""
    page = TEMPLATES.get_template("simulate.html").render(colours=colour_scale(), measured=[])
    _replace_simulator(path, page.encode())


def _review_of(model: RankedModel) -> Review:
    """A model may have several runs, each of other tasks."""
    reviews = [fit.review for fit in model.fits]
    return Review(
        title=model.name,
        observations=[found for review in reviews for found in review.findings],
        tables=[table for review in reviews for table in review.tables],
        charts=[chart for review in reviews for chart in review.charts],
        **origins_of({model.name: model.sources}),
    )


def _model(model: RankedModel, sections: list[Section], with_fits: bool) -> dict[str, Any]:
    with_tables = []
    for section in sections:
        tables = detail_tables(section.fit, section.group, with_fits=with_fits) if section.group else ()
        with_tables.append((section, list(tables)))
    return {"review": _review_of(model), "sections": with_tables, "runs": [_run(fit) for fit in model.fits]}


def _run(fit: Fit) -> dict[str, Any]:
    tables = [*depthless_tables(fit), speed_table({"": fit.speeds})]
    if fit.questions:
        tables.append(unanswered_table(fit.questions, most=200, characters=4000))
    return {"name": fit.source.name, "tables": [*tables, small_print(fit)], "command": fit.source.reading.command()}


def _simulator_start(section: Section) -> Iterator[dict[str, Any]]:
    """The fitted quality, and the measured points of each length."""
    group = section.group
    if group is None or section.fit.source.reading.picks_its_lengths:
        return
    lengths = []
    for curve in group.curves:
        label = f"{section.title}, {phrases.size(curve.length, group.unit)}"
        points = curve.points.to_dict("records")
        if curve.is_worth_fitting:
            lengths.append({"label": label, "chunks": group.chunks(curve.length), "points": points})
    if lengths and group.quality["quality"].estimate is not None:
        yield {"quality": group.quality["quality"].estimate, "lengths": lengths}


def _replace_report(folder: Path, files: Mapping[str, bytes], sources: Collection[Path]) -> None:
    """Write a report's files. Those of the earlier one that this one lacks go, so that no stale plot is left."""
    earlier = set(RunFolder(folder).report_files())
    read = {source.resolve() for source in sources}
    kept = {name for name in {*files, *earlier} if (folder / name).resolve() in read}
    for name in files.keys() - earlier - kept:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists, and no report of ucurve's wrote it. Move it, or give --out.")
    own = sorted(files.keys() - kept)
    folder.mkdir(parents=True, exist_ok=True)
    for name in earlier - kept - files.keys():
        (folder / name).unlink(missing_ok=True)
    (folder / REPORT_LISTING).write_text("\n".join(sorted({*own, *(earlier & kept)})), "utf-8")
    for name in own:
        (folder / name).write_bytes(files[name])


def _replace_simulator(path: Path, page: bytes) -> None:
    if path.exists():
        earlier = path.read_bytes()
        is_a_report = b"drawHeatMap" in earlier  # A report holds the simulator too, and so has its mark.
        if released.REPORT_MARK not in earlier or is_a_report:
            raise InputError(f"{path} exists, and is not the simulator's page. Give another --out.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(page)
