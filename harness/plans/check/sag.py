"""The U of a rung whose recall sags: its τ and floor, and its chart."""

from collections.abc import Iterator

import numpy as np

from harness.core.chart import Axis, Chart, Line, Panel, Style
from harness.core.finding import Finding
from harness.plans.check import sentences
from harness.plans.check.answers import share_found
from harness.plans.check.ladder import Ladder
from harness.results import phrases
from harness.results.fit.curves import Curve
from harness.results.fit.figures import Figures
from harness.results.fit.shapes import curve_for_tau
from harness.stats.shape import narrow_arms

_DEPTHS_DRAWN = np.linspace(0, 1, 101)


def curve_that_sags(fit: Figures, ladder: Ladder) -> Curve | None:
    """Only that of the failing rung with the most facts is looked at, since among many, noise would make a U."""
    failing = [rung for rung in ladder.rungs if rung.cause == "recall" and share_found(rung.counted)]
    if ladder.cause != "recall" or not failing:
        return None
    fullest = max(failing, key=lambda rung: len(rung.counted))
    curve = fit.groups[0].covered_curves[ladder.length_of(fullest)]
    return curve if curve.shape == "u" or narrow_arms(*curve.counts) else None


def of_the_sag(curve: Curve | None) -> Iterator[Finding]:
    """Give a curve's τ and floor."""
    if curve and curve.length:
        fitted = curve.models[curve_for_tau(curve)]
        yield sentences.sag(curve.length, fitted["tau"], fitted["floor"])


def chart_of(curve: Curve) -> Chart:
    """Chart the measured points over the fitted curve."""
    fitted = curve.models.best_curve(curve_for_tau(curve), _DEPTHS_DRAWN)
    assert fitted is not None
    points = [curve.points[name].tolist() for name in ("depth", "accuracy", "low", "high")]
    lines = [
        Line("τ/floor curve", Style(Style.numbered(0).colour), _DEPTHS_DRAWN.tolist(), fitted.tolist()),
        Line("measured", Style(marker="circle", dashes="none"), *points),
    ]
    return Chart("Where recall sags", [Panel(phrases.size(curve.length, "tokens"), Axis.of_depths(), lines)], "Recall")
