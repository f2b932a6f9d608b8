"""What spoils a run, and what else a reader should know of it. It needs no DataFrame, so every command can say it."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

from harness.core.finding import Finding, note, spoiler
from harness.core.record import Outcome
from harness.core.trial import COLD, NEEDLE_ONLY, NO_NEEDLE, REFERENCES
from harness.results.calls import call_caveats
from harness.results.phrases import count, size, sizes, without_json
from harness.store import Attempts, Entry, Learned, Manifest, unchecked_misses

_WHAT_HAPPENED = {
    Outcome.TRUNCATED: "The server cut {prompts}",
    Outcome.OVERFLOW: "The window was too small for {prompts}",
    Outcome.OUTPUT_LIMIT: "The output ran out before the answer to {prompts}",
    Outcome.FILTERED: "A filter blocked {prompts}",
}
_FALSE_ALARM = 1e-5


def caveats_of_a_run(manifest: Manifest, entries: Collection[Entry]) -> list[Finding]:
    """Give what spoils a run's replies, and the notes on them."""
    found = [*leak_caveats(manifest, entries), *failure_caveats(entries), *control_caveats(manifest, entries)]
    return [*found, *reply_caveats(manifest, entries)]


def served_names(entries: Iterable[Entry]) -> list[str]:
    """Give the names that the replies gave their model."""
    return sorted({entry.served_model for entry in entries if entry.served_model})


def failure_caveats(entries: Iterable[Entry]) -> Iterator[Finding]:
    """Say which trials went unscored, and why. A cut prompt comes first, since it looks like a result."""
    failed = [entry for entry in entries if entry.score is None and entry.point.condition not in REFERENCES]
    failed.sort(key=_place)
    for outcome in Outcome:
        for unit in dict.fromkeys(entry.point.unit for entry in failed):
            own = [entry for entry in failed if entry.outcome is outcome and entry.point.unit == unit]
            if own:
                lengths = sorted({entry.point.length for entry in own})
                yield _unscored(outcome, len(own), lengths, unit, own[0].error or "")


def control_caveats(manifest: Manifest | None, entries: Iterable[Entry]) -> Iterator[Finding]:
    """Say if the model failed with no filler, or gave an answer that was not in the prompt."""
    scores = defaultdict(list)
    for entry in entries:
        if entry.point.condition in (NEEDLE_ONLY, NO_NEEDLE) and entry.score is not None:
            scores[entry.point.task, entry.point.condition].append(entry.score)
    for (task, condition), own in sorted(scores.items()):
        if condition == NEEDLE_ONLY and min(own) < 1:
            yield _fails_with_no_filler(task, fmean(own), len(own))
        if condition == NO_NEEDLE and max(own) > 0 and task not in _tasks_with_random_values(manifest):
            yield _guessable(task)


def reply_caveats(manifest: Manifest, entries: Collection[Entry]) -> Iterator[Finding]:
    """Say what casts doubt on the replies, on who gave them, or on their judge."""
    scored = [entry for entry in entries if entry.score is not None and entry.point.condition not in REFERENCES]
    if unverified := sum(not entry.verified for entry in scored):
        yield _unverified(unverified)
    unstated = sum(not entry.has_stop_reason for entry in scored)
    if unstated and manifest.fingerprint.get("base_url"):
        yield _no_finish_reason(unstated)
    served = served_names(entries)
    if len(served) > 1:
        yield model_changed(served)
    yield from _degenerate_caveats(entries)
    yield from call_caveats(manifest, entries)
    yield from _recheck_caveats(manifest.learned, entries)
    if ran_on := sum(entry.ran_to_cap and entry.outcome is Outcome.MISS for entry in scored):
        yield _misses_ran_on(ran_on)
    if ran_on and all(entry.ran_to_cap for entry in entries if entry.score is not None):
        yield _every_reply_ran_on()
    if echoed := sum(entry.echoed for entry in scored):
        yield _echoed(echoed)
    if check := manifest.judge_check:
        yield remark(check.sentence()) if check.passed else _judge_failed_its_check(check.sentence())
    attempts = sum(manifest.learned.attempts.values(), Attempts())
    if attempts.failed:
        yield _attempts_failed(attempts.failed, attempts.sent, manifest.learned.last_failure or "")
    if manifest.learned.answered_as:
        yield answered_as_another(manifest.spec["model"], manifest.learned.answered_as)
    if provider := manifest.learned.concessions.only_provider:
        yield _kept_to_one_provider(provider)
    if length := manifest.learned.no_cache_at:
        yield no_prefix_cache(length)
    if manifest.learned.concessions.turn_after_tool:
        yield _turn_after_tool()
    if manifest.learned.concessions.system_comes_first:
        yield _system_comes_first()


def _degenerate_caveats(entries: Collection[Entry]) -> Iterator[Finding]:
    broken = [entry.point for entry in entries if entry.outcome is Outcome.DEGENERATE]
    trials = [point for point in broken if point.condition not in REFERENCES]
    in_controls = any(point.condition == NEEDLE_ONLY for point in broken)
    for unit in sorted({point.unit for point in trials}):
        lengths = [point.length for point in trials if point.unit == unit]
        yield _degenerate(len(lengths), min(lengths), unit, in_controls)


def _recheck_caveats(learned: Learned, entries: Collection[Entry]) -> Iterator[Finding]:
    if learned.cause_of_misses == "server":
        cold = [entry.score for entry in entries if entry.point.condition == COLD and entry.score is not None]
        yield _misses_did_not_repeat(len(cold), fmean(cold or [0]))
    elif misses := unchecked_misses(learned, entries):
        yield _misses_not_rechecked(misses)
    elif learned.cause_of_misses == "unknown":
        yield _too_few_rechecks()


def _place(entry: Entry) -> tuple[str, int, float, int]:
    """Replies arrive in any order, and what is said of them must not depend on it."""
    point = entry.point
    return point.task, point.length, point.depth or 0, point.item


@note
def remark(remark: str) -> str:
    """Pass on a task's, a format's or the judge's own words."""
    return remark


@note
def _unverified(trials: int) -> str:
    subject = count(trials, "trial is", "trials are")
    return f"{subject} not verified: no token count shows that the whole prompt was read."


@note
def _no_finish_reason(replies: int) -> str:
    subject = count(replies, "reply", "replies")
    return f"{subject} came with no finish reason, so nothing shows that the model had finished."


@note
def _misses_ran_on(misses: int) -> str:
    subject = count(misses, "miss", "misses")
    return f"{subject} ran on to the output cap. Read one, to see whether the answer was still to come."


@note
def _echoed(replies: int) -> str:
    return f"{count(replies, 'reply', 'replies')} copied a long stretch of the prompt."


@note
def _kept_to_one_provider(provider: str) -> str:
    return f"The run was kept to one of OpenRouter's providers, {provider}. Others may serve the model differently."


@note
def no_prefix_cache(length: int) -> str:
    """Say that the server read the same text again and again, as far as could be seen."""
    return (
        f"The server showed no prefix cache at {length:,} tokens, so the run counts on none. If it has one, have "
        "it report that (vLLM --enable-prompt-tokens-details, SGLang --enable-cache-report), and give --fresh."
    )


@note
def _turn_after_tool() -> str:
    return "The server takes no user turn straight after a tool result, so a one-word reply was put between them."


@note
def _system_comes_first() -> str:
    return "The server takes a system message only at the start, so later ones were sent as the user's."


@spoiler
def _unscored(outcome: Outcome, trials: int, lengths: list[int], unit: str, cause: str) -> str:
    what_happened = _WHAT_HAPPENED.get(outcome, "There is no usable reply to {prompts}")
    opening = what_happened.format(prompts=count(trials, "prompt"))
    return f"{opening} at {sizes(lengths, unit)} ({outcome}, not scored). {without_json(cause)}".strip()


@spoiler
def _degenerate(replies: int, begins_at: int, unit: str, in_controls: bool) -> str:
    start = "even in the controls" if in_controls else f"beginning at {size(begins_at, unit)}"
    return (
        f"{count(replies, 'reply is', 'replies are')} a loop or garbage (degenerate, scored 0), {start}. That is "
        "seldom mere forgetting. Check the server's RoPE scaling, KV cache type and chat template, and the decoding."
    )


@spoiler
def _misses_did_not_repeat(asked: int, recall: float) -> str:
    return (
        f"The misses point to the server, and not to the model. Asked again {asked:,} times, one at a time and "
        f"with no cache, they scored {recall:.0%}. "
        "The server may lose needles under load, or on a partly cached prompt."
    )


@spoiler
def _misses_not_rechecked(misses: int) -> str:
    return (
        f"The server has not been ruled out for {count(misses, 'miss', 'misses')}, since the run was stopped or had "
        "reached its budget. The same command checks them, if the budget has room."
    )


@note
def _too_few_rechecks() -> str:
    return (
        "Too few of the misses could be checked to rule out the server. A run with more trials can afford more checks."
    )


@spoiler
def stopped_early(reason: str) -> str:
    """Say why a run did not go to its end."""
    return without_json(reason)


@spoiler
def _fails_with_no_filler(task: str, accuracy: float, controls: int) -> str:
    return (
        f"With no filler at all, the model scored {accuracy:.0%} on {task} ({controls} controls). "
        "Some misses are then about the task, or about how the server runs the model, and not about the context."
    )


@spoiler
def _guessable(task: str) -> str:
    return f"The model gave a {task} answer that was not in the prompt, so the answer can be guessed."


@spoiler
def model_changed(served: list[str]) -> str:
    """Say that the replies came from several models."""
    return f"The served model changed during the run: {', '.join(served[:5])}."


@spoiler
def _every_reply_ran_on() -> str:
    return (
        "Every reply ran on to the output cap, so nothing shows whether this model thinks before it answers. "
        "If it does, these scores are of its thinking: raise --max-output-tokens, and give --fresh."
    )


@spoiler
def _judge_failed_its_check(check: str) -> str:
    return f"{check} It was used all the same, by --trust-judge, so the scores may be wrong."


@note
def _attempts_failed(failed: int, sent: int, last_cause: str) -> str:
    return f"{failed:,} of the {count(sent, 'attempt')} to get a reply failed. The last: {without_json(last_cause)}"


@spoiler
def answered_as_another(asked_for: str, served: str) -> str:
    """Say that the replies are not the named model's."""
    return f"{asked_for} was asked for, but the server answered as {served}. Serve that model, or name this one."


@dataclass(frozen=True)
class Leak:
    """A reply that gave a value which was planted only in another request."""

    trial: str
    value: str
    source: str  # The trial in whose prompt the value was planted.


def leaks_in(entries: Collection[Entry]) -> list[Leak]:
    """Give the replies that hold another request's value, if there are more than chance explains."""
    leaks = [Leak(e.point.id, e.leaked_value, e.leaked_from) for e in entries if e.leaked_value and e.leaked_from]
    if not leaks:
        return []
    # A model may have one favourite guess, so a value counts once.
    matches, expected = len({leak.value for leak in leaks}), _by_chance(entries)
    # Chernoff's bound on the Poisson tail.
    log_chance = matches - expected + matches * math.log(expected / matches)
    is_beyond_chance = matches > expected and log_chance < math.log(_FALSE_ALARM)
    return sorted(leaks, key=lambda leak: leak.trial) if is_beyond_chance else []


def leak_caveats(manifest: Manifest, entries: Collection[Entry]) -> Iterator[Finding]:
    """Say if answers leak between requests."""
    if leaks := leaks_in(entries):
        first = leaks[0]
        yield _leaks(len(leaks), _by_chance(entries), first.trial, first.value, first.source)
    hit_with_no_needle = {entry.point.task for entry in entries if entry.point.condition == NO_NEEDLE and entry.score}
    for task in sorted(hit_with_no_needle.intersection(_tasks_with_random_values(manifest))):
        yield _leak_in_a_control(task)


def _tasks_with_random_values(manifest: Manifest | None) -> list[str]:
    return [name for name, traits in manifest.tasks.items() if traits.possible_values] if manifest else []


def _by_chance(entries: Collection[Entry]) -> float:
    return max(1e-300, math.fsum(entry.leak_chance for entry in entries))


@spoiler
def _leaks(replies: int, by_chance: float, trial: str, value: str, source: str) -> str:
    expected = f"{by_chance:.2g}" if by_chance >= 0.01 else "under 0.01"
    return (
        f"The server leaks between requests. {count(replies, 'reply', 'replies')} gave a random value that was "
        f"planted only in another request, where chance would give {expected}. For one, {trial} gave {value}, from "
        f"{source}. A leak can also lift recall, since an item has one value at every depth."
    )


@spoiler
def _leak_in_a_control(task: str) -> str:
    return (
        f"The model gave a {task} answer that was not in the prompt. That value is random and cannot be guessed, so "
        "the server has probably leaked it from another request. A leak can also lift recall."
    )
