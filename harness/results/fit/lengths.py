"""What accuracy by length shows: the effective length, or why there is none."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness.core.finding import Finding, answer
from harness.results import phrases
from harness.results.phrases import percent, size
from harness.stats.effective import HOPELESS, KEEP
from harness.stats.intervals import Estimate, Interval

if TYPE_CHECKING:
    from harness.results.fit.figures import Fit


def length_finding(reach: Estimate, accuracy: dict[int, Interval], unit: str, fit: "Fit") -> Iterator[Finding]:
    if not accuracy:
        return
    shortest, longest, threshold = min(accuracy), max(accuracy), fit.threshold
    base = accuracy[shortest]
    is_hopeless = base.estimate < HOPELESS and (not threshold or threshold >= HOPELESS)
    is_surely_under = threshold is not None and base.high < threshold
    if reach.estimate is not None and threshold:
        yield _effective_length(reach, longest, unit, threshold)
    elif reach.estimate is not None:
        yield _relative_effective_length(reach, longest, unit, shortest, base, KEEP)
    elif is_hopeless or is_surely_under:
        yield _fails_at_the_shortest(shortest, unit, base, threshold or HOPELESS)
    else:
        yield _effective_length_unknown(shortest, unit, base, threshold or HOPELESS)


@answer
def _effective_length(reach: Estimate, longest: int, unit: str, threshold: float) -> str:
    length = phrases.reach(reach, longest, unit)
    return f"Effective length: {length}. Up to there, accuracy stays above {phrases.share(threshold)}."


@answer
def _relative_effective_length(
    reach: Estimate, longest: int, unit: str, shortest: int, base: Interval, kept: float
) -> str:
    return (
        f"Effective length: {phrases.reach(reach, longest, unit)}. Up to there, accuracy stays above "
        f"{kept * base.estimate:.0%}, which is {phrases.share(kept)} of the {base.estimate:.0%} "
        f"at {size(shortest, unit)}."
    )


@answer
def _fails_at_the_shortest(shortest: int, unit: str, accuracy: Interval, needed: float) -> str:
    return (
        f"Fails even at the shortest length: at {size(shortest, unit)} accuracy is {percent(accuracy)}, "
        f"under {phrases.share(needed)}. There is no effective length."
    )


@answer
def _effective_length_unknown(shortest: int, unit: str, accuracy: Interval, needed: float) -> str:
    return (
        f"No effective length is established: even at {size(shortest, unit)}, accuracy of {percent(accuracy)} "
        f"is not shown to be above {phrases.share(needed)}."
    )
