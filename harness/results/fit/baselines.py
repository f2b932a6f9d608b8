"""What the baselines show: the questions that fail even from their evidence, and what documents add to having none."""

from dataclasses import dataclass

import pandas as pd

from harness.core.finding import Finding, answer
from harness.core.trial import CLOSED_BOOK, ORACLE
from harness.results.phrases import count, percent, points, size
from harness.results.source import Source, plain_rows
from harness.stats.intervals import Interval
from harness.stats.means import Paired, mean_accuracy
from harness.stats.shape import zones


@dataclass(frozen=True)
class Unanswered:
    """A question that the model missed even with its evidence alone."""

    id: str
    question: str
    expected: str | list[str]
    reply: str
    evidence: str


@dataclass(frozen=True)
class QuestionReview:
    """How the questions fared with their evidence alone, and how much the unanswered ones lower accuracy."""

    questions: int  # How many were asked with their evidence alone, and scored.
    unanswered: list[Unanswered]
    accuracy: Interval | None
    accuracy_without_them: Interval | None  # The two are over all lengths and depths.


def review_questions(source: Source) -> QuestionReview | None:
    """Find the questions that fail even from their evidence. None if no such baseline was scored."""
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


def against_closed_book(source: Source) -> Interval | None:
    """Give accuracy in the middle of the longest length, minus that with no documents, on the same questions."""
    middle = _middle_beside_closed_book(source)
    return Paired.of(middle["score"] - middle["closed_book"], middle["item"]).interval() if len(middle) else None


def finding_on_closed_book(source: Source, lead: Interval) -> Finding:
    """Say whether evidence in the middle does worse than having no documents, and on which trials."""
    middle = _middle_beside_closed_book(source)
    return _middle_against_closed_book(lead, int(middle["length"].max()), str(middle["unit"].iloc[0]), len(middle))


def _middle_beside_closed_book(source: Source) -> pd.DataFrame:
    scored = source.frame.dropna(subset="score")
    closed_book = scored[scored["condition"] == CLOSED_BOOK].groupby("item")["score"].mean()
    placed = scored.dropna(subset="depth")
    longest = placed[placed["length"] == placed["length"].max()]
    if closed_book.empty or longest.empty:
        return pd.DataFrame()
    middle: pd.DataFrame = longest[zones(longest["depth"].to_numpy())["middle"]]
    return middle.assign(closed_book=middle["item"].map(closed_book)).dropna(subset="closed_book")


@answer
def _middle_against_closed_book(lead: Interval, length: int, unit: str, trials: int) -> str:
    difference = f"the difference is {points(lead)} points"
    if lead.low <= 0 <= lead.high:
        opening = f"At {size(length, unit)}, {count(trials, 'trial')}"
        return f"{opening} cannot tell the middle from closed-book accuracy: {difference}."
    side = "falls below" if lead.estimate < 0 else "does not fall below"
    return f"At {size(length, unit)}, the middle {side} closed-book accuracy: {difference}, beyond noise."


@answer
def answered_from_evidence(
    answered: int, questions: int, accuracy: Interval | None, accuracy_without_the_rest: Interval | None
) -> str:
    """Say how many questions were answered from their evidence alone."""
    text = f"From its evidence alone, the model answered {answered:,} of {questions:,} questions."
    if answered == questions or not accuracy or not accuracy_without_the_rest:
        return text
    return (
        f"{text} Over the long prompts, accuracy is {percent(accuracy)} on all questions, and "
        f"{percent(accuracy_without_the_rest)} without the {questions - answered:,} that it could not answer."
    )
