"""What a check's run shows: its verdict, its cause, and the one command that goes deeper."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.core.chart import Axis, Chart, Line, Panel, Style
from harness.core.finding import Finding
from harness.core.record import Outcome, Record
from harness.core.review import Claim, Premise, Review, Table
from harness.core.trial import NEEDLE_ONLY
from harness.plans.check import LEAST_SIZE, PAST_THE_WINDOW, Cause, sentences
from harness.plans.check.answers import found, is_garbage, recall_of, share_found
from harness.plans.check.deeper import step_that_goes_deeper
from harness.plans.check.ladder import Ladder
from harness.plans.check.reading import CheckReading
from harness.plans.check.rung import Rung
from harness.plans.check.sharing import Scrubber, set_up_of
from harness.plans.check.table import Length, figures_at, table_of
from harness.providers import Server
from harness.results import phrases
from harness.results.fit.curves import Curve
from harness.results.fit.figures import Figures
from harness.results.fit.shapes import curve_for_tau
from harness.stats.shape import narrow_arms
from harness.store import Attempts, Manifest

_QUOTED_CHARACTERS, _QUOTED_GARBAGE = 130, 40
_MOST_EXPORTED = 5
_DEPTHS_DRAWN = np.linspace(0, 1, 101)


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckReview(Review):
    """The review of a check. Its lengths are in the server's tokens."""

    path: Path | None  # Of the run.
    model: str
    window: int | None
    works_up_to: int | None
    fails_from: int | None
    cause: Cause | None
    lengths: list[Length]
    failing_requests: list[Record]
    set_up: Table
    scrubber: Scrubber

    def for_strangers(self) -> Review:
        return self.scrubber.review(replace(self, tables=[*self.tables, self.set_up]))


def review_check(fit: Figures) -> CheckReview:
    """Give a check its verdict."""
    source = fit.source
    manifest, reading = source.manifest, source.reading
    assert manifest and isinstance(reading, CheckReading)
    ladder = reading.ladder
    server = Server(manifest.preflight.engine, slots=manifest.preflight.slots)
    success, failure = ladder.last_success, ladder.first_failure
    sagging = _curve_that_sags(fit, ladder)
    figures = {
        "model": manifest.spec["model"],
        "window": _window(ladder),
        "works_up_to": success and ladder.length_of(success),
        "fails_from": failure and ladder.length_of(failure),
        "cause": ladder.cause,
        "lengths": [figures_at(ladder, rung) for rung in ladder.all_rungs],
    }
    observations = [*_of_the_cause(ladder), *_of_the_sag(sagging), *_notes(ladder, manifest, server)]
    return CheckReview(
        claim=_claim(ladder, manifest),
        premises=[_replies_were_finished(ladder)],
        observations=[*observations, step_that_goes_deeper(ladder, manifest)],
        tables=[table_of(ladder, ladder.all_rungs, manifest.spec["model"], server)],
        charts=[_chart(sagging)] if sagging else [],
        data=figures,
        path=source.folder,
        failing_requests=_failing_requests(ladder),
        set_up=set_up_of(manifest, ladder.state, _window(ladder)),
        scrubber=Scrubber(manifest, [_quoted(record) for record in ladder.records if record.error]),
        **figures,
    )


def _replies_were_finished(ladder: Ladder) -> Premise:
    scored = [record for record in ladder.records if record.score is not None]
    all_ran_on = all(record.cut_off and not record.score for record in scored) and not any(map(is_garbage, scored))
    objection = "Every reply ran on to its cap, so the model may have been thinking. Raise --max-output-tokens."
    return Premise("replies_were_finished", objection if scored and all_ran_on else None)


def _window(ladder: Ladder) -> int | None:
    """Where none was reported or stated, it is the most that the server read before it refused or cut."""
    state = ladder.state
    if state.window or not (state.too_long or ladder.cause == "truncated"):
        return state.window
    read = [record.input_tokens or record.prompt_tokens for record in ladder.records if record.answered_at]
    return max(read, default=None)


def _claim(ladder: Ladder, manifest: Manifest) -> Claim:
    state, success, failure = ladder.state, ladder.last_success, ladder.first_failure
    works_up_to = ladder.length_of(success) if success else None
    if failure:
        return Claim("fault", sentences.reach(works_up_to, ladder.length_of(failure)))
    if state.replays:
        return Claim("fault", "Its replies are not its own.")
    so_far = f"It works up to {works_up_to:,} tokens. " if works_up_to else ""
    if in_doubt := [rung for rung in ladder.rungs if rung.standing == "unsure"]:
        is_below = success and in_doubt[0].size < success.size
        return Claim("inconclusive", ("" if is_below else so_far) + _doubt(ladder, in_doubt[0]))
    if state.aftermath:
        return Claim("inconclusive", f"{so_far}Then the server stopped answering.")
    if not state.has_reached_the_top:
        return Claim("inconclusive", so_far + _why_it_ended(ladder, manifest))
    return Claim("pass", f"Long context works up to {works_up_to:,} tokens, {_where_that_is(ladder)}.")


def _doubt(ladder: Ladder, rung: Rung) -> str:
    place, mark = f"At {ladder.length_of(rung):,} tokens", phrases.share(ladder.state.mark)
    if rung.unscored:
        return f"{place}, not every reply could be scored. {_quoted(rung.unscored[0])}"
    if rung.works_together:
        return f"{place}, recall is {phrases.percent(recall_of(rung.warm))} on a warm cache, though it is sound cold."
    recall = phrases.percent(recall_of(rung.counted))
    if rung.standing_of(rung.counted) == "fails":
        return f"{place}, recall is {recall} on many questions at once, and too few single ones confirm that."
    return f"{place}, recall is {recall}, which is neither shown to reach the mark of {mark} nor to miss it."


def _why_it_ended(ladder: Ladder, manifest: Manifest) -> str:
    is_too_small = manifest.plan.has_its_answer and not ladder.rungs
    if is_too_small:
        return f"The window leaves no room for {LEAST_SIZE} tokens of text and the model's reply."
    return "The top of the window was not reached."


def _where_that_is(ladder: Ladder) -> str:
    state = ladder.state
    if state.window:
        count = "" if ladder.ratio else ", by ucurve's count"
        return f"which is all that its window of {state.window:,} leaves beside the reply{count}"
    if state.too_long:
        return f"and the server refuses {ladder.length_of(ladder.at(state.too_long)):,}, so its window ends between"
    return "and no limit was found"


def _of_the_cause(ladder: Ladder) -> Iterator[Finding]:
    state, failure = ladder.state, ladder.first_failure
    if state.replays:
        yield sentences.replays()
    if ladder.fault:
        yield _of_a_fault(ladder, ladder.fault)
    if failure and state.aftermath:
        yield sentences.aftermath(state.aftermath == "stopped")
    elif failure and ladder.cause == "recall":
        counts = [record.input_tokens or 0 for record in ladder.records if record.verified and record.score is not None]
        length, recall = ladder.length_of(failure), recall_of(failure.counted)
        yield sentences.poor_recall(length, recall, state.mark, max(counts, default=None))
        if not found(failure.counted) and (misses := failure.telling_misses):
            yield sentences.for_example(_sample_of(misses[0].record))
    if not ladder.fault and not state.aftermath:
        yield from _of_lone_needles(ladder)


def _of_lone_needles(ladder: Ladder) -> Iterator[Finding]:
    tried = [(ladder.tokens_of(rung.lone[0].record), rung.lone) for rung in ladder.rungs if rung.lone]
    controls = [record.score for record in ladder.records if record.origin.condition == NEEDLE_ONLY]
    is_never_found = 1 not in controls and not any(found(lone) for _, lone in tried)
    if ladder.first_failure and not ladder.last_success and is_never_found:
        yield sentences.fails_with_no_text()
    elif tried:
        yield sentences.lone_needles([(length, len(found(lone)), len(lone)) for length, lone in tried])


def _of_a_fault(ladder: Ladder, rung: Rung) -> Finding:
    length, request = ladder.length_of(rung), rung.typical_request
    match rung.cause:
        case "refused":
            return sentences.refuses(length, _quoted(request))
        case "truncated":
            return sentences.cuts(length, request.input_tokens)
        case "crash":
            went_down = ladder.state.aftermath == "stopped" and _quoted(request).startswith("Cannot connect")
            return sentences.crashes(length, "it went down." if went_down else _quoted(request))
        case "sees_only_the_end":
            return sentences.sees_only_the_end(length, ladder.sight_of(rung), len(rung.unseen))
        case "cache":
            cold = rung.together if rung.works_together else rung.cold_again
            return sentences.bad_cache(length, recall_of(cold), recall_of(rung.counted))
    record = next(answer.record for answer in rung.telling_misses if answer.is_garbage)
    return sentences.writes_garbage(length, _sample_of(record))


def _sample_of(record: Record) -> str:
    text = record.whole_reply or record.reasoning
    return repr(phrases.shortened(text, _QUOTED_GARBAGE)) if text else ""


def _quoted(record: Record) -> str:
    return phrases.in_brief(phrases.without_json(record.error or ""), _QUOTED_CHARACTERS)


def _curve_that_sags(fit: Figures, ladder: Ladder) -> Curve | None:
    """Only that of the failing rung with the most facts is looked at, since among many, noise would make a U."""
    failing = [rung for rung in ladder.rungs if rung.cause == "recall" and share_found(rung.counted)]
    if ladder.cause != "recall" or not failing:
        return None
    fullest = max(failing, key=lambda rung: len(rung.counted))
    curve = fit.groups[0].covered_curves[ladder.length_of(fullest)]
    return curve if curve.shape == "u" or narrow_arms(*curve.counts) else None


def _of_the_sag(curve: Curve | None) -> Iterator[Finding]:
    if curve and curve.length:
        fitted = curve.models[curve_for_tau(curve)]
        yield sentences.sag(curve.length, fitted["tau"], fitted["floor"])


def _chart(curve: Curve) -> Chart:
    fitted = curve.models.best_curve(curve_for_tau(curve), _DEPTHS_DRAWN)
    assert fitted is not None
    points = [curve.points[name].tolist() for name in ("depth", "accuracy", "low", "high")]
    lines = [
        Line("τ/floor curve", Style(Style.numbered(0).colour), _DEPTHS_DRAWN.tolist(), fitted.tolist()),
        Line("measured", Style(marker="circle", dashes="none"), *points),
    ]
    return Chart("Where recall sags", [Panel(phrases.size(curve.length, "tokens"), Axis.of_depths(), lines)], "Recall")


def _notes(ladder: Ladder, manifest: Manifest, server: Server) -> Iterator[Finding]:
    state, cause = ladder.state, ladder.cause
    failure, window, trained = ladder.first_failure, state.window, state.trained_window
    if cause:
        yield sentences.to_try(cause, server.engine)
    if failure and trained and not failure.trouble and ladder.length_of(failure) > trained:
        yield sentences.beyond_its_training(trained)
    if window and trained and window < trained and not manifest.spec["window"]:
        yield sentences.small_window(window, trained, server.slots, server.engine)
    for record in ladder.records:
        if record.condition == PAST_THE_WINDOW and record.outcome is Outcome.TRUNCATED:
            yield sentences.cuts_past_the_window(ladder.tokens_of(record), record.input_tokens or 0, server.engine)
    if state.seconds_to_the_top is not None:
        longest = max(map(ladder.length_of, ladder.rungs), default=0)
        unfinished = state.ran_out_at and round(state.ran_out_at * (ladder.ratio or 1))
        yield sentences.not_reached(longest, unfinished, window, state.seconds_to_the_top, state.max_seconds)
    if ladder.ratio is None and ladder.rungs and not state.replays:
        yield sentences.no_counts()
    attempts = sum(manifest.learned.attempts.values(), Attempts())
    if attempts.failed and cause != "crash":
        yield sentences.attempts_failed(attempts.failed, attempts.sent)


def _failing_requests(ladder: Ladder) -> list[Record]:
    """Those that show the fault best come first."""
    rung = ladder.fault or ladder.first_failure
    if rung is None:
        return []
    if rung.trouble:
        return [rung.trouble[1]]
    misses = [*rung.lone, *rung.singly, *rung.counted]
    by_id = {answer.record.id: answer.record for answer in misses if not answer.is_found}
    return list(by_id.values())[:_MOST_EXPORTED]
