"""A result in a notebook, and at Python's prompt: its findings, one table and one plot."""

import base64
import io
from typing import Any

from rich.console import Console

from harness.core.chart import Chart
from harness.core.review import Review
from harness.report.console import inert
from harness.report.gallery import overview_of, sections_of
from harness.report.page import TEMPLATES
from harness.report.png import chart_png
from harness.report.terminal import print_review
from harness.results.caveats import remark
from harness.results.compare.comparison import Comparison
from harness.results.fit.fit import Fit, fit_source
from harness.results.rank.models import models_of
from harness.results.rank.ranking import Ranking

_MOST_FINDINGS = 10
_MOST_ROWS = 12
_DPI = 80


def as_html(result: Any) -> str:
    """Give a run, a fit or a review as HTML for a notebook's cell."""
    result = _analysed(result)
    chart = _chart_of(result)
    image = chart and base64.b64encode(chart_png(chart, _DPI)).decode()
    return inert(TEMPLATES.get_template("notebook.html").render(review=_brief(result), chart=chart, image=image))


def as_text(result: Any) -> str:
    """Give a run, a fit or a review as text for Python's prompt."""
    text = io.StringIO()
    console = Console(file=text, width=120, force_jupyter=False, color_system=None)
    print_review(console, _brief(_analysed(result)))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _analysed(result: Any) -> Fit | Review:
    """Anything else is a run."""
    return result if isinstance(result, Fit | Review) else fit_source(result.as_a_source())


def _brief(result: Fit | Review) -> Review:
    whole = result.as_text() if isinstance(result, Fit) else result
    tables = [table.first_rows(_MOST_ROWS) for table in whole.tables if table.rows]
    findings = whole.findings[:_MOST_FINDINGS]
    if more := len(whole.findings) - len(findings):
        findings.append(remark(f"`findings` has {more:,} more."))
    origins: dict[str, Any] = {"simulated_models": whole.simulated_models, "dates": whole.dates}
    return Review(title=whole.title, observations=findings, tables=tables[:1], **origins)


def _chart_of(result: Fit | Review) -> Chart | None:
    review = result.review if isinstance(result, Fit) else result
    if review.charts:
        return review.charts[0]
    ranking = result if isinstance(result, Ranking) else None
    fits = result.fits if isinstance(result, Comparison | Ranking) else []
    models = ranking.models if ranking else models_of([result] if isinstance(result, Fit) else fits)
    if not models:
        return None
    charts = list(overview_of(models, ranking).values())
    sections = list(sections_of(models[0])) if len(models) == 1 else []
    if len(sections) == 1:
        charts = [*sections[0].charts.values(), *charts]
    return next(iter(charts), None)
