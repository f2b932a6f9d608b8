"""What a cure costs."""

from collections.abc import Iterator

from harness.analysis.source import Source
from harness.findings import Finding, notes


def cost_of_the_cure(source: Source, without: Source | None = None) -> Iterator[Finding]:
    """Its time is known only beside a run `without` it."""
    cure, trials = source.option("cure"), source.scored
    if not cure or trials.empty:
        return
    tokens = 1 + float(trials["cure_tokens"].sum() / trials["input_tokens"].sum())
    if without is None:
        yield notes.cure_alone(cure, tokens)
    elif without.manifest and not without.option("cure") and not without.scored.empty:
        seconds = (float(side.scored["latency"].median()) for side in (source, without))
        yield notes.cost_of_a_cure(cure, tokens, *seconds)
