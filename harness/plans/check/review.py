"""What a check's run shows: its verdict, its cause, and the one command that goes deeper."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.core.record import Record
from harness.core.review import Claim, Premise, Review, Table
from harness.plans.check import LEAST_SIZE, Cause, sentences
from harness.plans.check.answers import is_garbage, recall_of
from harness.plans.check.deeper import step_that_goes_deeper
from harness.plans.check.findings import notes_on, of_the_cause, quoted
from harness.plans.check.ladder import Ladder
from harness.plans.check.reading import CheckReading
from harness.plans.check.rung import Rung
from harness.plans.check.sag import chart_of, curve_that_sags, of_the_sag
from harness.plans.check.sharing import Scrubber, set_up_of
from harness.plans.check.table import Length, figures_at, table_of
from harness.providers import Server
from harness.results import phrases
from harness.results.fit.figures import Figures
from harness.store import Manifest

_MOST_EXPORTED = 5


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
    window, sagging = _window(ladder), curve_that_sags(fit, ladder)
    figures: dict[str, Any] = {
        "model": manifest.spec["model"],
        "window": window,
        "works_up_to": ladder.works_up_to,
        "fails_from": ladder.fails_from,
        "cause": ladder.cause,
        "lengths": [figures_at(ladder, rung) for rung in ladder.all_rungs],
    }
    observations = [*of_the_cause(ladder), *of_the_sag(sagging), *notes_on(ladder, manifest, server)]
    return CheckReview(
        claim=_claim(ladder, manifest),
        premises=[_replies_were_finished(ladder)],
        observations=[*observations, step_that_goes_deeper(ladder, manifest)],
        tables=[table_of(ladder, ladder.all_rungs, manifest.spec["model"], server)],
        charts=[chart_of(sagging)] if sagging else [],
        data=figures,
        path=source.folder,
        failing_requests=_failing_requests(ladder),
        set_up=set_up_of(manifest, ladder.state, window),
        scrubber=Scrubber(manifest, [quoted(record) for record in ladder.records if record.error]),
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
    works_up_to = ladder.works_up_to
    if failure:
        is_the_shortest = failure is ladder.rungs[0]
        return Claim("fault", sentences.reach(works_up_to, ladder.length_of(failure), is_the_shortest))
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
        return f"{place}, not every reply could be scored. {quoted(rung.unscored[0])}"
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
    return "The climb to the top of the window was not finished."


def _where_that_is(ladder: Ladder) -> str:
    state = ladder.state
    if state.window:
        count = "" if ladder.ratio else ", by ucurve's count"
        return f"which is all that its window of {state.window:,} leaves beside the reply{count}"
    if state.too_long:
        return f"and the server refuses {ladder.length_of(ladder.at(state.too_long)):,}, so its window ends between"
    return "and no limit was found"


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
