"""What a reader should know of a run, though it spoils nothing."""

from harness.findings.finding import Stage, finding

note = finding(Stage.NOTE)


@note
def remark(remark: str) -> str:
    """A task's, a format's or the judge's own words."""
    return remark


@note
def unverified(trials: int) -> str:
    return f"{trials:,} trials are not verified: no token count shows that their whole prompt was read."


@note
def no_finish_reason(replies: int) -> str:
    return f"{replies:,} replies came with no finish reason, so nothing shows that the model had finished them."


@note
def misses_ran_on(misses: int) -> str:
    return f"{misses:,} misses ran on to the output cap. Read one, to see whether the answer was still to come."


@note
def echoed(replies: int) -> str:
    return f"{replies:,} replies copied a long stretch of the prompt."


@note
def turn_after_tool() -> str:
    return "The server takes no user turn straight after a tool result, so a one-word reply was put between them."
