"""What cutting the retrieved passages down saves and loses, against the same passages whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from harness.analysis.source import by_length
from harness.core.trial import COMPRESSED
from harness.findings import Finding, answers
from harness.stats.intervals import Interval, wilson
from harness.stats.paired import Paired

THIRDS = ("first", "middle", "last")


@dataclass(frozen=True)
class Compression:
    documents: int
    tokens_saved: float
    """A share of the whole prompts' tokens."""
    survived: Interval | None
    """Of the prompts that held the answer, the share that still did."""
    difference: Interval
    by_depth: dict[str, Interval]
    """The difference, by the third of the whole passages in which the answer lay."""

    @property
    def finding(self) -> Finding:
        return answers.compression(self.documents, self.tokens_saved, self.survived, self.difference)


def compressions_in(scored: pd.DataFrame, usual_arrangement: str) -> Iterator[Compression]:
    for length, trials in by_length(scored).items():
        whole, cut = (trials[trials["condition"] == name] for name in (usual_arrangement, COMPRESSED))
        pairs = whole.merge(cut, on="item", suffixes=("", "_cut"))
        if pairs.empty:
            continue
        had_it = pairs.dropna(subset="actual_depth")
        survived = wilson(float(had_it["actual_depth_cut"].notna().mean()), len(had_it)) if len(had_it) else None
        thirds = had_it.groupby(pd.cut(had_it["actual_depth"], [-1, 1 / 3, 2 / 3 - 1e-9, 1], labels=THIRDS))
        by_depth = {str(third): _difference(rows) for third, rows in thirds}
        saved = 1 - float(pairs["prompt_tokens_cut"].sum() / pairs["prompt_tokens"].sum())
        yield Compression(length or 0, saved, survived, _difference(pairs), by_depth)


def _difference(pairs: pd.DataFrame) -> Interval:
    return Paired.of(pairs["score_cut"] - pairs["score"], pairs["item"]).interval()
