"""How many passages to retrieve, in what order, and what cutting them down saves and loses."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from harness.core.finding import Finding, answer
from harness.core.trial import COMPRESSED, SHUFFLED
from harness.results import phrases
from harness.results.source import Source, by_length
from harness.stats.intervals import Interval, wilson, z_for
from harness.stats.means import Paired

THIRDS = ("first", "middle", "last")


@dataclass(frozen=True)
class Compression:
    """What cutting so many passages down saved in tokens, and changed in accuracy."""

    documents: int
    tokens_saved: float  # A share of the whole prompts' tokens.
    survived: Interval | None  # Of the prompts that held the answer, the share that still did.
    difference: Interval
    by_depth: dict[str, Interval]  # The difference, by the third of the whole passages in which the answer lay.

    @property
    def finding(self) -> Finding:
        return _compression(self.documents, self.tokens_saved, self.survived, self.difference)


@dataclass(frozen=True)
class Arm:
    """The results of one number of passages in one arrangement."""

    documents: int
    arrangement: str
    trials: int
    recall: Interval  # How often the prompt held a passage with the answer.
    accuracy: Interval
    against_relevance: Interval | None
    against_shuffled: Interval | None


@dataclass(frozen=True)
class RetrievalStudy:
    """The results of every arm, with the one that is recommended."""

    arms: list[Arm]
    finding: Finding
    compressions: list[Compression] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {"arms": list(map(asdict, self.arms)), "compression": list(map(asdict, self.compressions))}


def is_arranged(source: Source, task: str) -> bool:
    """Say whether a task's conditions are arrangements that can be paired, question by question."""
    return bool(source.traits(task).usual_arrangement) and "actual_depth" in source.frame


def study_retrieval(source: Source) -> RetrievalStudy | None:
    """Compare the arrangements of retrieved passages. None if the source has none."""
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
    return RetrievalStudy(arms, _recommend(scores, usual), list(_compressions_in(scored, usual)))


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
    return _best_arrangement(name(best), accuracy, len(leads), len(level), name(choice), largest_loss)


def _compressions_in(scored: pd.DataFrame, usual_arrangement: str) -> Iterator[Compression]:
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


@answer
def _best_arrangement(
    best: str, accuracy: float, others: int, within_noise: int, plainest: str, largest_loss: float | None
) -> str:
    if not others:
        return f"Accuracy is {accuracy:.0%}, with {best}. No other setting was measured."
    text = f"The highest accuracy is {accuracy:.0%}, with {best}."
    if not within_noise:
        return f"{text} It leads every other setting beyond noise, so use it."
    text += f" {within_noise} of the {others} other settings are within noise of it."
    if largest_loss is None:
        return f"{text} None of them has fewer documents, so use it."
    return f"{text} The plainest of them is {plainest}: start there. It loses at most {largest_loss * 100:.0f} points."


@answer
def _compression(documents: int, tokens_saved: float, survived: Interval | None, lead: Interval) -> str:
    text = (
        f"At {phrases.count(documents, 'document')}, compression saved {tokens_saved:.0%} of the prompts' tokens, "
        f"and changed accuracy by {phrases.points(lead)} points."
    )
    if survived is None:
        return text
    return f"{text} The answer survived, word for word, in {phrases.percent(survived)} of the prompts that held it."
