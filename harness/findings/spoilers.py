"""What spoils the measurement of one run."""

from harness.core.record import Outcome
from harness.findings import phrases
from harness.findings.finding import Stage, finding
from harness.stats.intervals import Band

spoiler = finding(Stage.SPOILER)

_WHAT_HAPPENED = {
    Outcome.TRUNCATED: "The server cut {prompts}",
    Outcome.OVERFLOW: "The window was too small for {prompts}",
    Outcome.OUTPUT_LIMIT: "The output ran out before the answer to {prompts}",
    Outcome.FILTERED: "A filter blocked {prompts}",
}


@spoiler
def unscored(outcome: Outcome, trials: int, lengths: list[int], unit: str, cause: str) -> str:
    what_happened = _WHAT_HAPPENED.get(outcome, "There is no usable reply to {prompts}")
    opening = what_happened.format(prompts=phrases.count(trials, "prompt"))
    return f"{opening} at {phrases.sizes(lengths, unit)} ({outcome}, not scored). {cause}".strip()


@spoiler
def no_verdict(task: str, scored: int, planned: int, lengths: list[int | None], unit: str) -> str:
    place = phrases.sizes(lengths, unit)
    how_many = f"Only {scored:,}" if scored else "None"
    return f"{how_many} of the {planned:,} {task} trials at {place} were scored: there is no verdict there."


@spoiler
def unfinished_search(trials: int, longest: int | None) -> str:
    if longest is None:
        return "The search is unfinished: none of its trials has been scored."
    return f"The search is unfinished: it has scored {phrases.count(trials, 'trial')}, none above {longest:,} tokens."


@spoiler
def does_not_fall(low: Band, recovered: Band, low_fails: bool) -> str:
    upshot = (
        "The effective length goes by the trials up to the dip." if low_fails else "The interval may be too narrow."
    )
    return (
        "The search expects accuracy to fall with length, and these trials contradict that: "
        f"it is {_in_a_band(low)}, but {_in_a_band(recovered)}. {upshot} A grid of lengths would map the curve."
    )


def _in_a_band(band: Band) -> str:
    lengths = f"{band.shortest:,}" + ("" if band.shortest == band.longest else f" to {band.longest:,}")
    return f"{band.accuracy:.0%} over {phrases.count(round(band.trials), 'trial')} at {lengths} tokens"


@spoiler
def stopped_at_budget(cap: str) -> str:
    return f"The run stopped at its budget, {cap}."


@spoiler
def stopped_early(reason: str) -> str:
    return reason


@spoiler
def fails_with_no_filler(task: str, accuracy: float, controls: int) -> str:
    return (
        f"With no filler at all, the model scored {accuracy:.0%} on {task} ({controls} controls). "
        "Some misses are then about the task, and not about the context."
    )


@spoiler
def guessable(task: str) -> str:
    return f"The model gave a {task} answer that was not in the prompt, so the answer can be guessed."


@spoiler
def leaks(replies: int, by_chance: float, trial: str, value: str, source: str) -> str:
    expected = f"{by_chance:.2g}" if by_chance >= 0.01 else "under 0.01"
    return (
        f"The server leaks between requests. {phrases.count(replies, 'reply', 'replies')} gave a random value that was "
        f"planted only in another request, where chance would give {expected}. For one, {trial} gave {value}, from "
        f"{source}. A leak can also lift recall, since an item has one value at every depth."
    )


@spoiler
def leak_in_a_control(task: str) -> str:
    return (
        f"The model gave a {task} answer that was not in the prompt. That value is random and cannot be guessed, so "
        "the server has probably leaked it from another request. A leak can also lift recall."
    )


@spoiler
def model_changed(served: list[str]) -> str:
    return f"The served model changed during the run: {', '.join(served[:5])}."


@spoiler
def every_reply_ran_on() -> str:
    return (
        "Every reply ran on to the output cap, so nothing shows whether this model thinks before it answers. "
        "If it does, these scores are of its thinking: raise --max-output-tokens, and give --fresh."
    )


@spoiler
def judge_failed_its_check(check: str) -> str:
    return f"{check} It was used all the same, by --trust-judge, so the scores may be wrong."
