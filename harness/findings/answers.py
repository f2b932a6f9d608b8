"""What one run shows of a model."""

from harness.findings import phrases
from harness.findings.finding import Stage, finding
from harness.findings.phrases import number, percent, share, size, small_percent
from harness.stats.intervals import Estimate, Interval

answer = finding(Stage.ANSWER)

_SHAPES = {
    "u": "The shape is a U: the middle is worse than both ends, beyond noise.",
    "primacy": "The shape is primacy: the start is better than the end, beyond noise.",
    "recency": "The shape is recency: the end is better than the start, beyond noise.",
    "flat": "The shape is flat: the three are within 10 points.",
    "undetermined": "That does not settle the shape.",
}
_ZONES = {"start": "at the start", "middle": "in the middle", "end": "at the end"}
_TAU = "τ, the share of the context over which recall falls away from each end,"


@answer
def nothing_known() -> str:
    return "Too few trials were scored to conclude anything."


@answer
def no_misses(longest: int | None, unit: str, trials: int) -> str:
    place = f" up to {size(longest, unit)}" if longest else ""
    return f"No misses{place}, in {phrases.count(trials, 'trial')}."


@answer
def accuracy_at(length: int | None, unit: str, trials: int, accuracy: Interval) -> str:
    return f"At {size(length, unit)}, accuracy is {percent(accuracy)} over {phrases.count(trials, 'trial')}."


@answer
def effective_length(reach: Estimate, longest: int, unit: str, threshold: float) -> str:
    length = phrases.reach(reach, longest, unit)
    return f"Effective length: {length}. Up to there, accuracy stays above {share(threshold)}."


@answer
def relative_effective_length(
    reach: Estimate, longest: int, unit: str, shortest: int, base: Interval, kept: float
) -> str:
    return (
        f"Effective length: {phrases.reach(reach, longest, unit)}. Up to there, accuracy stays above "
        f"{kept * base.estimate:.0%}, which is {share(kept)} of the {base.estimate:.0%} at {size(shortest, unit)}."
    )


@answer
def search_so_far(low: float | None, high: float | None) -> str:
    if low and high:
        return f"So far, the effective length is only known to lie between {low:,.0f} and {high:,.0f} tokens (95%)."
    if low:
        return f"So far, the effective length is only known to be above {low:,.0f} tokens (95%)."
    if high:
        return f"So far, the effective length is only known to be under {high:,.0f} tokens (95%)."
    return "So far, nothing is known of the effective length."


@answer
def fails_at_the_shortest(shortest: int, unit: str, accuracy: Interval, needed: float) -> str:
    return (
        f"Fails even at the shortest length: at {size(shortest, unit)} accuracy is {percent(accuracy)}, "
        f"under {share(needed)}. There is no effective length."
    )


@answer
def effective_length_unknown(shortest: int, unit: str, accuracy: Interval, needed: float) -> str:
    return (
        f"No effective length is established: even at {size(shortest, unit)}, accuracy of {percent(accuracy)} "
        f"is not shown to be above {share(needed)}."
    )


@answer
def shape_at(length: int | None, unit: str, recall: dict[str, Estimate], shape: str) -> str:
    return f"At {size(length, unit)}, recall is {_by_zone(recall)}. {_SHAPES[shape]}"


@answer
def narrow_u(length: int | None, first: Interval, last: Interval) -> str:
    return (
        f"At the very ends there is a narrow U: recall is {percent(first)} at the first depth and {percent(last)} "
        "at the last, both above the middle beyond noise."
    )


@answer
def shape_over_all_lengths(recall: dict[str, Estimate], shape: str) -> str:
    return f"Over all lengths together, recall is {_by_zone(recall)}. {_SHAPES[shape]}"


@answer
def worst_cell(length: int | None, unit: str, depth: float, accuracy: Interval, trials: int, equals: int) -> str:
    place = f"{size(length, unit)} at depth {phrases.depth(depth)}" if length else f"depth {phrases.depth(depth)}"
    others = f" {phrases.count(equals, 'other cell')} scored as low." if equals else ""
    return f"The worst cell is {place}: {percent(accuracy)} of {phrases.count(trials, 'trial')}.{others}"


@answer
def tau_and_floor(length: int | None, tau: Estimate, floor: Estimate, has_free_ends: bool, was_tested: bool) -> str:
    model = "The τ/floor curve with free ends" if has_free_ends else "The τ/floor curve"
    verb = "fits it" if was_tested else "cannot be tested on so few depths, but suggests this"
    return (
        f"{model} {verb}: recall goes from each end towards a floor of {percent(floor)}, "
        f"over a share τ = {number(tau)} of the context."
    )


@answer
def rough_tau_and_floor(length: int | None, tau: Estimate, floor: Estimate, max_error: float) -> str:
    return (
        f"The nearest τ/floor curve, with free ends, falls towards a floor of {percent(floor)} over a share "
        f"τ = {number(tau)} of the context. It is a rough guide: one depth is {max_error * 100:.0f} points from it."
    )


@answer
def tau_undetermined(length: int | None, depths: list[float], trials_a_depth: int, is_sag_known: bool) -> str:
    places = ", ".join(f"{depth * 100:.0f}" for depth in depths)
    opening = "About" if is_sag_known else "If the curve is not flat, about"
    return (
        f"{_TAU} is not determined. "
        f"{opening} {trials_a_depth:,} trials at each of the depths {places} would place it within a factor of 2."
    )


@answer
def tau_out_of_reach(length: int | None, trials_a_depth: int) -> str:
    return (
        f"{_TAU} cannot be determined: "
        f"the curve is too flat, or too straight, even for {trials_a_depth:,} trials at each depth."
    )


@answer
def too_flat_for_tau(length: int | None) -> str:
    return f"{_TAU} cannot be determined: as far as these trials show, the curve is too flat."


@answer
def no_curve_fits(length: int | None, max_error: float) -> str:
    return f"The τ/floor curve does not describe it: even with free ends, it is off by {max_error * 100:.0f} points."


@answer
def middle_against_closed_book(lead: Interval) -> str:
    difference = f"the difference is {phrases.points(lead)} points"
    if lead.low <= 0 <= lead.high:
        return f"These trials cannot tell the middle from closed-book accuracy: {difference}."
    side = "falls below" if lead.estimate < 0 else "does not fall below"
    return f"The middle {side} closed-book accuracy: {difference}, beyond noise."


@answer
def answered_from_evidence(
    answered: int, questions: int, accuracy: Interval | None, accuracy_without_the_rest: Interval | None
) -> str:
    text = f"From its evidence alone, the model answered {answered:,} of {questions:,} questions."
    if answered == questions or not accuracy or not accuracy_without_the_rest:
        return text
    return (
        f"{text} Over the long prompts, accuracy is {percent(accuracy)} on all questions, and "
        f"{percent(accuracy_without_the_rest)} without the {questions - answered:,} that it could not answer."
    )


@answer
def best_arrangement(
    best: str, accuracy: float, others: int, within_noise: int, plainest: str, largest_loss: float | None
) -> str:
    if not others:
        return f"Accuracy is {accuracy:.0%}, with {best}. No other setting was measured."
    text = f"The highest accuracy is {accuracy:.0%}, with {best}."
    if not within_noise:
        return f"{text} It leads every other setting beyond noise, so use it."
    text += f" {within_noise} of the {others} other settings are within noise of it."
    if largest_loss is None:
        return f"{text} None of them has fewer documents, so use it."
    return f"{text} The plainest of them is {plainest}: start there. It loses at most {largest_loss * 100:.0f} points."


@answer
def compression(documents: int, tokens_saved: float, survived: Interval | None, lead: Interval) -> str:
    text = (
        f"At {phrases.count(documents, 'document')}, compression saved {tokens_saved:.0%} of the prompts' tokens, "
        f"and changed accuracy by {phrases.points(lead)} points."
    )
    if survived is None:
        return text
    return f"{text} The answer survived, word for word, in {percent(survived)} of the prompts that held it."


@answer
def attention_on_the_needle(
    length: int | None, unit: str, part: str, in_hits: tuple[Estimate, Estimate], in_misses: tuple[Estimate, Estimate]
) -> str:
    """Each pair is the needle's share, and that of another part in the same places."""
    cases = []
    for outcome, (got, usual) in {"hits": in_hits, "misses": in_misses}.items():
        beside = f", where another {part} in its place gets {small_percent(Estimate(usual.estimate))}"
        if got.estimate is not None:
            cases.append(f"{small_percent(got)} in {outcome}{'' if usual.estimate is None else beside}")
    return (
        f"Of the last prompt token's attention at {size(length, unit)}, the needle's {part} got {'; and '.join(cases)}."
    )


def _by_zone(recall: dict[str, Estimate]) -> str:
    return ", ".join(f"{percent(v)} {_ZONES[zone]}" for zone, v in recall.items() if v.estimate is not None)
