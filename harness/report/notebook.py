"""A result in a notebook, and at Python's prompt: its findings, one table and one plot."""

import base64
import io
from dataclasses import replace
from typing import Any

from rich.console import Console

from harness.core.chart import Chart
from harness.report.console import inert
from harness.report.gallery import overview_of, sections_of
from harness.report.page import TEMPLATES
from harness.report.png import chart_png
from harness.report.summary import Summary, summary_of_comparison, summary_of_fit, summary_of_ranking
from harness.report.terminal import print_summary
from harness.results.caveats import remark
from harness.results.compare.comparison import Comparison
from harness.results.fit.figures import Fit, fit_source
from harness.results.formats import open_source
from harness.results.rank.models import models_of
from harness.results.rank.ranking import Ranking

_MOST_FINDINGS = 10
_MOST_ROWS = 12
_DPI = 80


def as_html(result: Any) -> str:
    result = _analysed(result)
    chart = _chart_of(result)
    image = chart and base64.b64encode(chart_png(chart, _DPI)).decode()
    return inert(TEMPLATES.get_template("notebook.html").render(summary=_brief(result), chart=chart, image=image))


def as_text(result: Any) -> str:
    text = io.StringIO()
    console = Console(file=text, width=120, force_jupyter=False, color_system=None)
    print_summary(console, _brief(_analysed(result)))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _analysed(result: Any) -> Fit | Comparison | Ranking:
    """Anything else is a run."""
    return result if isinstance(result, Fit | Comparison | Ranking) else fit_source(open_source(result))


def _brief(result: Fit | Comparison | Ranking) -> Summary:
    if isinstance(result, Ranking):
        return summary_of_ranking(result)
    summary = summary_of_fit(result) if isinstance(result, Fit) else summary_of_comparison(result, with_fits=False)
    tables = [table.first_rows(_MOST_ROWS) for table in summary.tables[:1]]
    findings = summary.findings[:_MOST_FINDINGS]
    if more := len(summary.findings) - len(findings):
        findings.append(remark(f"`findings` has {more:,} more."))
    return replace(summary, findings=findings, tables=tables)


def _chart_of(result: Fit | Comparison | Ranking) -> Chart | None:
    ranking = result if isinstance(result, Ranking) else None
    entrants = ranking.entrants if ranking else models_of([result] if isinstance(result, Fit) else result.fits)
    if not entrants:
        return None
    charts = list(overview_of(entrants, ranking).values())
    sections = list(sections_of(entrants[0])) if len(entrants) == 1 else []
    if len(sections) == 1:
        charts = [*sections[0].charts.values(), *charts]
    return next(iter(charts), None)
