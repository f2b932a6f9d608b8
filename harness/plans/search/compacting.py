"""What a search on an agent's history tells its builder: before how many tokens to compact."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from harness.core.finding import Finding, Stage, answer
from harness.plans.search import SearchRange
from harness.results.fit.curves import GroupFit
from harness.results.fit.figures import Figures
from harness.results.source import server_tokens_for_one
from harness.stats.effective import KEEP
from harness.store import length_ceiling

Bound = Literal["recall", "window", "search"]
"""What keeps the length from being greater."""

_COUNTS_ALIKE = 0.05
_BEYOND = {
    "recall": "",
    "window": " The server had no room for longer histories.",
    "search": " The limit was not found, so a search of longer histories may allow more.",
}


def when_to_compact(fit: Figures, group: GroupFit, found: list[Finding]) -> Iterator[Finding]:
    """Advise the length that the search vouches for, which is the low end of the effective length's interval."""
    reach, accuracy = group.effective_length, group.accuracy_by_length
    if not fit.source.traits(group.group.task).wants_calls or not (reach.low and reach.estimate and accuracy):
        return
    mark = fit.threshold or KEEP * accuracy[min(accuracy)].estimate
    ratio = server_tokens_for_one(fit.source.scored, reach.low)  # An agent goes by the counts that the server reports.
    by_the_server = reach.low if abs(ratio - 1) < _COUNTS_ALIKE else reach.low * ratio
    weak_spots = [spot for finding in found for spot in finding.evidence.get("weak_spots", ())]
    tokens, server_tokens = _rounded_down(reach.low), _rounded_down(by_the_server)
    is_at_the_window = length_ceiling(fit.source.failures) or fit.source.plan_state(SearchRange).ends_at == "window"
    bound: Bound = "window" if is_at_the_window else "search"
    advice = _compact_before(tokens, server_tokens, mark, weak_spots, "recall" if reach.high else bound)
    # It is the last word of a finished search. An unfinished one ends in the command that finishes it.
    yield replace(advice, stage=Stage.NEXT_STEP) if fit.health.complete else advice


def _rounded_down(tokens: float) -> int:
    """To two digits."""
    step: int = 10 ** max(0, len(str(int(tokens))) - 2)
    return int(tokens) // step * step


@answer
def _compact_before(tokens: int, server_tokens: int, mark: float, weak_spots: list[str], bound: Bound) -> str:
    length = f"{tokens:,} tokens"
    if server_tokens < tokens:
        length = f"{server_tokens:,} tokens, as the server counts them"
    elif server_tokens > tokens:
        length += f", which the server counts as about {server_tokens:,}"
    though = f", though {', and '.join(weak_spots)}" if weak_spots else ""
    beyond = _BEYOND[bound]
    return f"Compact before {length}. Up to there, the share of right calls stays above {mark:.0%}{though}.{beyond}"
