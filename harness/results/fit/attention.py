"""Where the model looked: the attention of a prompt's last token, by depth, on the needle and away from it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from harness.core.finding import Finding, answer
from harness.results.phrases import size, small_percent
from harness.results.source import Group, Source, by_length
from harness.stats.intervals import Estimate, mean_share

_BANDS = 20  # Parts at near depths are pooled, so that a thousand pairs make a curve that can be read.


@dataclass(frozen=True)
class Shares:
    """The attention of one kind of part, over all depths and at each."""

    overall: Estimate
    by_depth: dict[float, Estimate]
    without_the_needle: Estimate  # What a part in the same places gets with no needle. Place decides much of it.


@dataclass(frozen=True)
class Attention:
    """Where a model looked at one length. Each figure is the share that one part got."""

    group: Group
    length: int | None
    unit: str
    part: str
    hits: Shares
    misses: Shares  # These two are of the part that holds the needle.
    others: Shares

    @property
    def shows_the_needle(self) -> bool:
        return bool(self.hits.by_depth or self.misses.by_depth)

    @property
    def finding(self) -> Finding:
        hits, misses = ((kind.overall, kind.without_the_needle) for kind in (self.hits, self.misses))
        return _attention_on_the_needle(self.length, self.unit, self.part, hits, misses)

    def to_dict(self) -> dict[str, Any]:
        kinds = {"hits": self.hits, "misses": self.misses, "others": self.others}
        document = {**self.group._asdict(), "length": self.length, "unit": self.unit, "part": self.part}
        for name, shares in kinds.items():
            by_depth = [{"depth": depth, "share": share} for depth, share in shares.by_depth.items()]
            figures = {"share": shares.overall, "without_the_needle": shares.without_the_needle, "by_depth": by_depth}
            document[name] = to_jsonable_python(figures)
        return document


def attention_in(source: Source, group: Group, trials: pd.DataFrame) -> list[Attention]:
    """Give the attention in a group's scored trials, shortest length first."""
    recorded = trials[trials["attention"].map(bool).astype(bool)]
    found = []
    for length, rows in by_length(recorded).items():
        parts = _a_row_for_each_part(rows)
        needles, others = parts[parts["is_needle"]], parts[~parts["is_needle"]]
        kinds = needles[needles["score"] == 1], needles[needles["score"] < 1], others
        part = source.traits(group.task).part
        found.append(Attention(group, length, str(rows["unit"].iloc[0]), part, *map(_shares, kinds)))
    return found


def _a_row_for_each_part(trials: pd.DataFrame) -> pd.DataFrame:
    parts = trials[["item", "score", "needle_part", "depth", "attention"]].reset_index(drop=True).explode("attention")
    of_one_trial = parts.groupby(level=0)
    index, last = of_one_trial.cumcount(), of_one_trial["item"].transform("size") - 1
    place = index / last.clip(lower=1)
    is_needle = index == parts["needle_part"]
    share = parts["attention"].astype(float)
    return parts.assign(
        share=share,
        usual_share=share.mask(is_needle).groupby(_band_of(place).to_numpy()).transform("mean"),
        is_needle=is_needle,
        place=parts["depth"].fillna(place).where(is_needle, place),
    )


def _band_of(place: pd.Series) -> pd.Series:
    return (place * _BANDS).round()


def _shares(parts: pd.DataFrame) -> Shares:
    bands = parts.groupby(_band_of(parts["place"]).to_numpy())
    by_depth = {round(float(rows["place"].mean()), 4): _mean(rows, "share") for _, rows in bands}
    can_be_compared = parts["usual_share"].notna().all()
    return Shares(_mean(parts, "share"), by_depth, _mean(parts, "usual_share") if can_be_compared else Estimate())


def _mean(parts: pd.DataFrame, column: str) -> Estimate:
    """The trials of one item share their text, so each item counts once."""
    return mean_share(parts.groupby("item")[column].mean().tolist())


@answer
def _attention_on_the_needle(
    length: int | None, unit: str, part: str, in_hits: tuple[Estimate, Estimate], in_misses: tuple[Estimate, Estimate]
) -> str:
    """Each pair is the needle's share, and that of another part in the same places."""
    cases = []
    for outcome, (got, usual) in {"hits": in_hits, "misses": in_misses}.items():
        beside = f", where another {part} in its place gets {small_percent(Estimate(usual.estimate))}"
        if got.estimate is not None:
            cases.append(f"{small_percent(got)} in {outcome}{'' if usual.estimate is None else beside}")
    shares = "; and ".join(cases)
    return f"Of the last prompt token's attention at {size(length, unit)}, the needle's {part} got {shares}."
