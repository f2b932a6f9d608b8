"""What an audit shows of a server.

A `verdict` among the arguments is not put into words. The terminal colours the sentence by it.
"""

from harness.core.trial import CACHED, CANCELLED, LOADED, REPEAT
from harness.findings import phrases
from harness.findings.finding import Stage, finding
from harness.findings.phrases import listed

spoiler, answer, note = map(finding, (Stage.SPOILER, Stage.ANSWER, Stage.NOTE))

_SETTINGS_TO_TRY = {
    REPEAT: "Check that every replica behind the address serves the same weights, and that decoding is greedy.",
    CACHED: (
        "Try it without the prefix cache (vLLM --no-enable-prefix-caching, SGLang --disable-radix-cache, llama.cpp "
        "--no-cache-prompt), without speculative decoding, and with an unquantised KV cache."
    ),
    LOADED: (
        "Try fewer sequences at once (vLLM --max-num-seqs, SGLang --max-running-requests, llama.cpp --parallel), no "
        "chunked prefill, no speculative decoding, and an unquantised KV cache."
    ),
    CANCELLED: "Try it without the prefix cache and without speculative decoding, and try the engine's latest release.",
}


def _circumstance(condition: str, in_flight: int) -> str:
    return {
        REPEAT: "when it is asked alone again",
        CACHED: "on a warm cache",
        LOADED: f"with {in_flight} in flight",
        CANCELLED: "among cancelled requests",
    }[condition]


@answer
def server_fault(condition: str, alone: float, accuracy: float, in_flight: int, verdict: str) -> str:
    circumstance = _circumstance(condition, in_flight)
    return f"Recall falls from {alone:.0%} alone to {accuracy:.0%} {circumstance}. That is the server, not the model."


@answer
def server_leaks(verdict: str) -> str:
    return "Replies hold what was sent in other requests. That is the server, not the model."


@answer
def server_is_sound(alone: float, margin: float, verdict: str) -> str:
    drop = f"{margin * 100:g} points or more"
    return f"The server passes. Recall is {alone:.0%} alone, and no condition lowers it by {drop}."


@answer
def conditions_in_doubt(conditions: list[str], margin: float, verdict: str) -> str:
    return f"Inconclusive. For {listed(conditions)}, a drop of {margin * 100:g} points is neither shown nor ruled out."


@answer
def audit_not_begun(verdict: str) -> str:
    return "Too few trials were scored for the audit's first look."


@answer
def too_poor_to_audit(alone: float, verdict: str) -> str:
    return f"Even alone, recall is only {alone:.0%}, which leaves no room for a drop. Try a shorter length."


@note
def settings_to_try(condition: str) -> str:
    return f"For {condition}: {_SETTINGS_TO_TRY[condition]}"


@spoiler
def not_shown_to_hold(condition: str, why: str) -> str:
    return f"The condition {condition} could not be shown to hold: {why}."


@spoiler
def too_few_pairs(condition: str, share: float) -> str:
    return (
        f"Only {phrases.share(share)} of the trials of {condition} were scored both there and alone, so it cannot pass."
    )


@spoiler
def fails_only_under_strain(condition: str, share: float, alone: float) -> str:
    return (
        f"Under the condition {condition}, {share:.0%} of the requests got no usable reply, against {alone:.0%} alone. "
        f"That points to the server. {_SETTINGS_TO_TRY[condition]}"
    )
