"""What a run on a published set shows, in the terms of a model card."""

from harness.findings import phrases
from harness.findings.finding import Stage, finding
from harness.stats.intervals import Estimate

answer = finding(Stage.ANSWER)


@answer
def headline(
    title: str,
    grader: str,
    subset: str | None,
    lengths: list[int],
    score: Estimate,
    score_with_unscored_as_zero: float | None,
    scored: int,
    unscored: int,
    planned: int,
    rows: int,
) -> str:
    span = f"at {lengths[0]:,}" if len(lengths) == 1 else f"in the bins from {lengths[0]:,} to {lengths[-1]:,}"
    name = ", ".join(filter(None, [title, subset, f"{span} tokens"]))
    if score.estimate is None:
        text = f"{name}: no score, since only {scored:,} of its {planned:,} rows were scored."
    else:
        basis = f"a sample of {scored:,} of {rows:,} rows" if planned < rows else phrases.count(scored, "row")
        text = f"{name}: {phrases.out_of_a_hundred(score)}, on {basis}, by {grader}."
    if unscored and score_with_unscored_as_zero is not None:
        text += (
            f" With the {unscored:,} that could not be scored counted as 0, as most harnesses do, "
            f"it is {score_with_unscored_as_zero * 100:.1f}."
        )
    return text


@answer
def departures(ways: list[str]) -> str:
    return f"This departs from the protocol: {'; '.join(ways)}."
