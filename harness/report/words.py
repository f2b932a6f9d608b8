"""Numbers and findings in plain words, the same in the terminal and on the page."""

from collections.abc import Iterator

from harness.analysis.fitting import Curve, Fit, GroupFit
from harness.analysis.health import Health
from harness.analysis.questions import QuestionReview
from harness.core.trial import CLOSED_BOOK, NEEDLE_ONLY, NO_NEEDLE, ORACLE
from harness.report.money import dollars
from harness.stats.intervals import Estimate
from harness.stats.models import ModelFit
from harness.stats.shape import Profile

SIMULATED = "Simulated: no real model was asked."
SHAPES = {
    "u": "a U: the middle is worse than both ends, beyond noise",
    "primacy": "primacy: the start is better than the end, beyond noise",
    "recency": "recency: the end is better than the start, beyond noise",
    "flat": "flat: start, middle and end are within 10 points",
    "undetermined": "undetermined: these trials cannot tell",
}
_ZONES = {"start": "at the start", "middle": "in the middle", "end": "at the end"}
REFERENCE_NAMES = {
    NEEDLE_ONLY: "Control, needle with no filler",
    NO_NEEDLE: "Control, filler with no needle",
    CLOSED_BOOK: "Closed-book baseline",
    ORACLE: "Oracle baseline",
}


def _with_interval(value: Estimate, form: str, joint: str = "–") -> str:
    if value.estimate is None:
        return "–"
    low, high = ("?" if bound is None else format(bound, form).removesuffix("%") for bound in (value.low, value.high))
    return f"{value.estimate:{form}} ({low}{joint}{high})"


def percent(value: Estimate) -> str:
    return _with_interval(value, ".0%")


def number(value: Estimate) -> str:
    return _with_interval(value, ",.0f" if (value.estimate or 0) > 5 else ".2f")


def points(value: Estimate) -> str:
    return _with_interval(value, "+.1%", " to ").replace("%", "")


def size(length: int | None, unit: str) -> str:
    return "the one length" if length is None else f"{length:,} {unit}"


def effective(value: Estimate, unit: str, longest: float) -> str:
    if value.estimate is None:
        if value.high is None:
            return "not established, as the shortest length was not measured or falls short within noise"
        return f"fails even at the shortest length (95%: under {value.high:,.0f} {unit})"
    reach = f"{value.estimate:,.0f} {unit}"
    if value.high is not None:
        return f"{reach} (95%: {value.low or 0:,.0f} to {value.high:,.0f})"
    sure = f"at least {value.low:,.0f}" if value.low else "no lower bound"
    if value.estimate < longest:
        return f"{reach} (95%: {sure}, with no upper bound)"
    doubt = "" if value.low == value.estimate else f" (95%: {sure})"
    return f"at least {reach}, the longest tested{doubt}"


def rule(threshold: float | None) -> str:
    return "keeps 85% of the shortest length's accuracy" if threshold is None else f"stays above {threshold:.1%}"


def verdict(fit: ModelFit) -> str:
    if fit.max_error is None:
        return (fit.note or "").lower()
    judged = {True: "fits", False: "does not fit", None: "cannot be tested"}[fit.fits]
    return f"{judged}, off by up to {fit.max_error * 100:.0f} points"


def _recall_and_shape(seen: Curve | Profile) -> str:
    recall = ", ".join(f"{percent(v)} {_ZONES[zone]}" for zone, v in seen.recall.items() if v.estimate is not None)
    return f"recall is {recall}. The shape is {SHAPES[seen.shape]}."


def findings(fit: Fit, group: GroupFit) -> Iterator[str]:
    # Always the longest length: picking the one with the clearest shape would find shapes in noise.
    curve = next((curve for curve in reversed(group.curves) if curve.is_covered), None)
    if curve is None:
        yield "Too few trials were scored to conclude anything."
        return
    if not fit.source.search:
        yield f"At {size(curve.length, group.unit)}, {_recall_and_shape(curve)}"
        if curve.shape == "undetermined" and group.pooled:
            yield f"Over all lengths together, {_recall_and_shape(group.pooled)}"
        if (simulator := curve.models["simulator"]).fits is False:
            yield f"The τ/floor model {verdict(simulator)}."
    if not group.has_one_length or fit.threshold:
        window = f" The advertised window is {fit.source.window:,} tokens." if fit.source.window else ""
        reach = effective(group.effective["effective_length"], group.unit, group.longest)
        yield f"Effective length, where accuracy {rule(fit.threshold)}: {reach}.{window}"
    if lead := fit.middle_against_closed_book:
        extent = "beyond noise" if (lead.high or 0) < 0 or (lead.low or 0) > 0 else "within noise"
        side = "falls below" if (lead.estimate or 0) < 0 else "does not fall below"
        yield f"The middle {side} closed-book accuracy: the difference is {points(lead)} points, {extent}."


def facts(health: Health) -> Iterator[tuple[str, str]]:
    """The small print, as labels and values."""
    if health.outcomes:
        yield "Outcomes", ", ".join(f"{count:,} {outcome}" for outcome, count in health.outcomes.items())
    several = len({control.task for control in health.controls}) > 1
    for control in health.controls:
        label = REFERENCE_NAMES[control.condition]
        if several:
            label += f" ({control.task})"
        yield label, f"{percent(control.accuracy)} of {control.trials:,}"
    for task, rate in health.chance.items():
        yield f"Chance rate ({task})", f"{rate:.0%}, by picking one candidate at random"
    if health.match_accuracy is not None:
        yield "By ucurve's own scorer", f"{health.match_accuracy:.0%} over all positions"
    if usage := health.usage:
        cached = f"{usage.cached_share:.0%} cached" if usage.cached_share else "none reported as cached"
        yield "Tokens", f"{usage.input_tokens:,} in ({cached}), {usage.output_tokens:,} out"
        saved = f"; caching and batching saved {dollars(usage.saved)}" if usage.saved else ""
        yield "Cost", dollars(usage.cost) + saved
        if usage.reserved_tokens:
            worth = f" ({dollars(usage.reserved_cost)})" if usage.reserved_cost else ""
            yield (
                "Reserved",
                f"{usage.reserved_tokens:,} tokens more{worth}, for requests whose cost was never reported",
            )


def answers(expected: str | list[str]) -> str:
    return expected if isinstance(expected, str) else " | ".join(expected)


def review(questions: QuestionReview) -> str:
    failed = len(questions.unanswered)
    answered = questions.questions - failed
    text = f"From its evidence alone, the model answered {answered:,} of {questions.questions:,} questions."
    if failed and questions.accuracy and questions.accuracy_without_them:
        text += (
            f" Over the long prompts, accuracy is {percent(questions.accuracy)} on all questions, and "
            f"{percent(questions.accuracy_without_them)} without the {failed:,} that it could not answer."
        )
    return text


def shortened(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[:characters] + "…"
