"""What spoils a run, and what else a reader should know of it. It needs no DataFrame, so every command can say it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from statistics import fmean

from harness.analysis.leaks import of_leaks, tasks_with_random_values
from harness.core.record import Outcome
from harness.core.trial import NEEDLE_ONLY, NO_NEEDLE, REFERENCES
from harness.findings import Finding, in_order, notes, spoilers
from harness.store.manifest import Manifest
from harness.store.progress import Entry


def run_warnings(manifest: Manifest, entries: Collection[Entry]) -> list[str]:
    remarks = map(notes.remark, manifest.remarks)
    found = [*of_leaks(manifest, entries), *of_failures(entries), *of_controls(manifest, entries), *remarks]
    found += of_replies(manifest, entries)
    return [caveat.text for caveat in in_order(found)]


def of_failures(entries: Iterable[Entry]) -> Iterator[Finding]:
    """A cut prompt comes first, since it is the one that looks like a result."""
    failed = [entry for entry in entries if entry.score is None and entry.point.condition not in REFERENCES]
    failed.sort(key=_place)
    for outcome in Outcome:
        for unit in dict.fromkeys(entry.point.unit for entry in failed):
            own = [entry for entry in failed if entry.outcome is outcome and entry.point.unit == unit]
            if own:
                lengths = sorted({entry.point.length for entry in own})
                yield spoilers.unscored(outcome, len(own), lengths, unit, own[0].error or "")


def of_controls(manifest: Manifest | None, entries: Iterable[Entry]) -> Iterator[Finding]:
    scores = defaultdict(list)
    for entry in entries:
        if entry.point.condition in (NEEDLE_ONLY, NO_NEEDLE) and entry.score is not None:
            scores[entry.point.task, entry.point.condition].append(entry.score)
    for (task, condition), own in sorted(scores.items()):
        if condition == NEEDLE_ONLY and min(own) < 1:
            yield spoilers.fails_with_no_filler(task, fmean(own), len(own))
        if condition == NO_NEEDLE and max(own) > 0 and task not in tasks_with_random_values(manifest):
            yield spoilers.guessable(task)


def of_replies(manifest: Manifest, entries: Collection[Entry]) -> Iterator[Finding]:
    scored = [entry for entry in entries if entry.score is not None and entry.point.condition not in REFERENCES]
    if unverified := sum(not entry.verified for entry in scored):
        yield notes.unverified(unverified)
    unstated = sum(not entry.has_stop_reason for entry in scored)
    if unstated and manifest.fingerprint.get("base_url"):
        yield notes.no_finish_reason(unstated)
    served = sorted({entry.served_model for entry in entries if entry.served_model})
    if len(served) > 1:
        yield spoilers.model_changed(served)
    if ran_on := sum(entry.ran_to_cap and entry.outcome is Outcome.MISS for entry in scored):
        yield notes.misses_ran_on(ran_on)
    if ran_on and all(entry.ran_to_cap for entry in entries if entry.score is not None):
        yield spoilers.every_reply_ran_on()
    if echoed := sum(entry.echoed for entry in scored):
        yield notes.echoed(echoed)
    if check := manifest.judge_check:
        yield notes.remark(check.sentence()) if check.passed else spoilers.judge_failed_its_check(check.sentence())
    if manifest.learned.concessions.turn_after_tool:
        yield notes.turn_after_tool()


def _place(entry: Entry) -> tuple[str, int, float, int]:
    """Replies arrive in any order, and what is said of them must not depend on it."""
    point = entry.point
    return point.task, point.length, point.depth or 0, point.item
