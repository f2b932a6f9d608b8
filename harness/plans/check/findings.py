"""Which of a check's sentences its ladder bears out, and with what evidence."""

from collections.abc import Iterator

from harness.core.finding import Finding
from harness.core.record import Outcome, Record
from harness.core.trial import NEEDLE_ONLY
from harness.plans.check import PAST_THE_WINDOW, sentences
from harness.plans.check.answers import found, recall_of
from harness.plans.check.ladder import Ladder
from harness.plans.check.rung import Rung
from harness.providers import Server
from harness.results import phrases
from harness.store import Attempts, Manifest

_QUOTED_CHARACTERS, _QUOTED_GARBAGE = 130, 40


def of_the_cause(ladder: Ladder) -> Iterator[Finding]:
    """Say why the check failed, and what became of lone needles."""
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
            return sentences.refuses(length, quoted(request))
        case "truncated":
            return sentences.cuts(length, request.input_tokens)
        case "crash":
            went_down = ladder.state.aftermath == "stopped" and quoted(request).startswith("Cannot connect")
            return sentences.crashes(length, "it went down." if went_down else quoted(request))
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


def quoted(record: Record) -> str:
    """Give a record's error, in brief."""
    return phrases.in_brief(phrases.without_json(record.error or ""), _QUOTED_CHARACTERS)


def notes_on(ladder: Ladder, manifest: Manifest, server: Server) -> Iterator[Finding]:
    """Give the settings to try, and what else a reader should know."""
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
