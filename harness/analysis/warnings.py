"""What a reader should know about a run's controls and replies. It needs no DataFrame, so every command can say it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from statistics import fmean

from harness.core.record import Outcome
from harness.core.trial import NEEDLE_ONLY, NO_NEEDLE, REFERENCES
from harness.store.manifest import Manifest
from harness.store.progress import Entry


def run_warnings(manifest: Manifest, entries: Collection[Entry]) -> list[str]:
    return [*control_warnings(entries), *manifest.remarks, *reply_warnings(manifest, entries)]


def control_warnings(entries: Collection[Entry]) -> Iterator[str]:
    scores = defaultdict(list)
    for entry in entries:
        if entry.point.condition in (NEEDLE_ONLY, NO_NEEDLE) and entry.score is not None:
            scores[entry.point.task, entry.point.condition].append(entry.score)
    for (task, condition), own in sorted(scores.items()):
        if condition == NEEDLE_ONLY and min(own) < 1:
            yield (
                f"With no filler at all, the model scored {fmean(own):.0%} on {task} ({len(own)} controls). "
                "Some misses are then about the task, and not about the context."
            )
        if condition == NO_NEEDLE and max(own) > 0:
            yield f"The model gave a {task} answer that was not in the prompt, so the answer can be guessed."


def reply_warnings(manifest: Manifest, entries: Collection[Entry]) -> Iterator[str]:
    trials = sorted((entry for entry in entries if entry.point.condition not in REFERENCES), key=_place)
    for outcome in sorted({entry.outcome for entry in trials if entry.error}):
        failed = [entry for entry in trials if entry.error and entry.outcome is outcome]
        counts = sorted(Counter(entry.point.length for entry in failed).items())
        lengths = ", ".join(f"{count:,} at {length:,}" for length, count in counts)
        yield f"{outcome} ({lengths}): {failed[0].error}"
    scored = [entry for entry in trials if entry.score is not None]
    if unverified := sum(not entry.verified for entry in scored):
        yield f"{unverified:,} trials are not verified: no token count shows that their whole prompt was read."
    unstated = sum(not entry.has_stop_reason for entry in scored)
    if unstated and manifest.fingerprint.get("base_url"):
        yield f"{unstated:,} replies came with no finish reason, so nothing shows that the model had finished them."
    served = sorted({entry.served_model for entry in entries if entry.served_model})
    if len(served) > 1:
        yield f"The served model changed during the run: {', '.join(served[:5])}."
    if cut := sum(entry.ran_to_cap and entry.outcome is Outcome.MISS for entry in scored):
        yield f"{cut:,} misses ran on to the output cap. Read one, to see whether the answer was still to come."
    if cut and all(entry.ran_to_cap for entry in entries if entry.score is not None):
        yield (
            "Every reply ran on to the output cap, so nothing shows whether this model thinks before it answers. "
            "If it does, these scores are of its thinking: raise --max-output-tokens, and give --fresh."
        )
    if echoed := sum(entry.echoed for entry in scored):
        yield f"{echoed:,} replies copied a long stretch of the prompt."
    if check := manifest.judge_check:
        override = "" if check.passed else " It was used all the same, by --trust-judge, so the scores may be wrong."
        yield check.sentence() + override
    if manifest.learned.concessions.turn_after_tool:
        yield "The server takes no user turn straight after a tool result, so a one-word reply was put between them."


def _place(entry: Entry) -> tuple[str, int, float, int]:
    """Replies arrive in any order, and what is said of them must not depend on it."""
    point = entry.point
    return point.task, point.length, point.depth or 0, point.item
