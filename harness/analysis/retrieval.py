"""What documents add to a model's answers: how many to retrieve, in what order, and whether they beat having none."""

from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from harness.analysis.compression import Compression, compressions_in
from harness.analysis.source import Source, by_length
from harness.core.trial import CLOSED_BOOK, SHUFFLED
from harness.findings import Finding, answers
from harness.stats.intervals import Interval, wilson, z_for
from harness.stats.paired import Paired
from harness.stats.shape import zones


@dataclass(frozen=True)
class Arm:
    documents: int
    arrangement: str
    trials: int
    recall: Interval
    """How often the prompt held a passage with the answer."""
    accuracy: Interval
    against_relevance: Interval | None
    against_shuffled: Interval | None


@dataclass(frozen=True)
class RetrievalStudy:
    arms: list[Arm]
    finding: Finding
    compressions: list[Compression] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "arms": list(map(asdict, self.arms)),
            "compression": list(map(asdict, self.compressions)),
        }


def is_arranged(source: Source, task: str) -> bool:
    """Whether the task's conditions are arrangements that can be paired, question by question."""
    return bool(source.traits(task).usual_arrangement) and "actual_depth" in source.frame


def study_retrieval(source: Source) -> RetrievalStudy | None:
    arranged = [task for task in source.trials["task"].unique() if is_arranged(source, task)]
    trials = source.trials[source.trials["task"].isin(arranged)]
    scored = trials.dropna(subset="score")
    if scored.empty:
        return None
    usual = str(source.traits(arranged[0]).usual_arrangement)
    scores = {
        (length or 0, str(arrangement)): rows.groupby("item")["score"].mean()
        for length, at_length in by_length(scored).items()
        for arrangement, rows in at_length.groupby("condition")
    }
    arms = []
    for (length, arrangement), own in scores.items():
        held = trials.loc[(trials["length"] == length) & (trials["condition"] == arrangement), "actual_depth"].notna()
        rivals = [None if rival == arrangement else scores.get((length, rival)) for rival in (usual, SHUFFLED)]
        recall, accuracy = wilson(float(held.mean()), len(held)), wilson(float(own.mean()), len(own))
        arms.append(Arm(length, arrangement, len(own), recall, accuracy, *(_lead(own, rival) for rival in rivals)))
    return RetrievalStudy(arms, _recommend(scores, usual), list(compressions_in(scored, usual)))


def against_closed_book(source: Source) -> Interval | None:
    """Accuracy in the middle of the longest length, minus that with no documents, on the same questions."""
    scored = source.frame.dropna(subset="score")
    closed_book = scored[scored["condition"] == CLOSED_BOOK].groupby("item")["score"].mean()
    placed = scored.dropna(subset="depth")
    if closed_book.empty or placed.empty:
        return None
    longest = placed[placed["length"] == placed["length"].max()]
    middle = longest[zones(longest["depth"].to_numpy())["middle"]]
    differences = (middle["score"] - middle["item"].map(closed_book)).dropna()
    return Paired.of(differences, middle.loc[differences.index, "item"]).interval() if len(differences) else None


def _lead(first: pd.Series, second: pd.Series | None, comparisons: int = 1) -> Interval | None:
    differences = None if second is None else (first - second).dropna()
    if differences is None or differences.empty:
        return None
    return Paired.of(differences, differences.index.to_series()).interval(z_for(0.025 / comparisons))


def _recommend(scores: dict[tuple[int, str], pd.Series], usual: str) -> Finding:
    def name(arm: tuple[int, str]) -> str:
        return f"{arm[0]} documents, {arm[1]}"

    def plainness(arm: tuple[int, str]) -> tuple[int, bool]:
        return arm[0], arm[1] != usual

    best = max(sorted(scores, key=plainness), key=lambda arm: scores[arm].mean())
    leads = {arm: _lead(scores[best], scores[arm], max(1, len(scores) - 1)) for arm in scores if arm != best}
    level = [arm for arm, lead in leads.items() if lead is None or lead.low <= 0]
    # Of the settings that cannot be told apart, take the fewest documents, and the usual order unless it is beaten.
    fewest = min(arm[0] for arm in [best, *level])
    choice = max((a for a in [best, *level] if a[0] == fewest), key=lambda arm: (arm[1] == usual, scores[arm].mean()))
    lead = leads.get(choice)
    accuracy, largest_loss = float(scores[best].mean()), lead.high if lead else None
    return answers.best_arrangement(name(best), accuracy, len(leads), len(level), name(choice), largest_loss)
