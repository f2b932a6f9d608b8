"""What a reader should know of a run, though it spoils nothing."""

from harness.findings.finding import Stage, finding
from harness.findings.phrases import count

note = finding(Stage.NOTE)


@note
def remark(remark: str) -> str:
    """A task's, a format's or the judge's own words."""
    return remark


@note
def stopped_by_a_gate() -> str:
    return (
        "A gate stopped this run on what it saw, so its size depends on its scores. "
        "The intervals of `compare` allow for that. Those of this one run do not, and may be too narrow."
    )


@note
def of_an_earlier_search(trials: int) -> str:
    subject = count(trials, "trial of an earlier search lies", "trials of an earlier search lie")
    return f"{subject} at other lengths or depths than this one's. The effective length does not go by those."


@note
def cure_alone(cure: str, times_the_tokens: float) -> str:
    return (
        f"With the cure {cure}, the model read {times_the_tokens:.1f} times the tokens. "
        "To see what that changed, run the same without --cure, and give both runs to `ucurve compare`."
    )


@note
def cost_of_a_cure(cure: str, times_the_tokens: float, seconds: float, seconds_without: float) -> str:
    return (
        f"With the cure {cure}, the model read {times_the_tokens:.1f} times the tokens, "
        f"and the median trial took {seconds:.3g} s against {seconds_without:.3g} s."
    )


@note
def unverified(trials: int) -> str:
    subject = count(trials, "trial is", "trials are")
    return f"{subject} not verified: no token count shows that the whole prompt was read."


@note
def no_finish_reason(replies: int) -> str:
    subject = count(replies, "reply", "replies")
    return f"{subject} came with no finish reason, so nothing shows that the model had finished."


@note
def misses_ran_on(misses: int) -> str:
    subject = count(misses, "miss", "misses")
    return f"{subject} ran on to the output cap. Read one, to see whether the answer was still to come."


@note
def echoed(replies: int) -> str:
    return f"{count(replies, 'reply', 'replies')} copied a long stretch of the prompt."


@note
def turn_after_tool() -> str:
    return "The server takes no user turn straight after a tool result, so a one-word reply was put between them."
