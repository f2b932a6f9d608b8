"""The questions that a model cannot answer even from their evidence. There the fault may not be the model's."""

from dataclasses import dataclass

from harness.analysis.source import Source, plain_rows
from harness.core.trial import ORACLE
from harness.stats.clustering import mean_accuracy
from harness.stats.intervals import Interval


@dataclass(frozen=True)
class Unanswered:
    id: str
    question: str
    expected: str | list[str]
    reply: str
    evidence: str


@dataclass(frozen=True)
class QuestionReview:
    questions: int
    """How many were asked with their evidence alone, and scored."""
    unanswered: list[Unanswered]
    accuracy: Interval | None
    accuracy_without_them: Interval | None
    """The two are over all lengths and depths."""


def review_questions(source: Source) -> QuestionReview | None:
    if "evidence" not in source.frame:
        return None
    oracles = source.frame[source.frame["condition"] == ORACLE].dropna(subset=["score", "evidence"])
    if oracles.empty:
        return None
    failed = oracles[oracles["score"] < 0.5]
    columns = ["id", "question", "expected", "reply", "evidence"]
    trials = source.scored
    answerable = trials[~trials["item"].isin(failed["item"])]
    with_them, without = (mean_accuracy(rows, correlation=1) if len(rows) else None for rows in (trials, answerable))
    return QuestionReview(len(oracles), [Unanswered(**row) for row in plain_rows(failed[columns])], with_them, without)
