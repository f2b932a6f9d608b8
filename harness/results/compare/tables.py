"""The tables of two runs compared."""

from typing import Any

from harness.core.review import Table
from harness.results import phrases
from harness.results.compare.slices import Slice

_MOST_FLIPS = 10
_REPLY_CHARACTERS = 60


def slice_table(slices: list[Slice]) -> Table:
    rows = [
        [
            part.name,
            f"{part.trials:,}",
            f"{part.base:.0%}",
            f"{part.new:.0%}",
            phrases.points(part.difference),
            _slice_verdict(part),
        ]
        for part in slices
        if part.kind != "zone" or not part.cleared or part.regression
    ]
    return Table("New minus base, in points", ["slice", "trials", "base", "new", "difference", "verdict"], rows)


def flip_table(flips: list[dict[str, Any]]) -> Table:
    lost = sum(flip["new"] < flip["base"] for flip in flips)
    title = f"Trials that flipped: {lost:,} lost, {len(flips) - lost:,} gained"
    if len(flips) > _MOST_FLIPS:
        title += f". These are the first {_MOST_FLIPS}, and --json lists all"
    rows = [
        [
            flip["id"],
            _in_brief(phrases.answers(flip["expected"])),
            *(f"{_in_brief(flip[f'{side}_reply'])} ({_score(flip[side])})" for side in ("base", "new")),
        ]
        for flip in flips[:_MOST_FLIPS]
    ]
    return Table(title, ["id", "expected", "base replied", "new replied"], rows)


def _slice_verdict(part: Slice) -> str:
    if part.regression:
        return "regression"
    return "within its margin" if part.cleared else "drop not ruled out"


def _in_brief(text: str | None) -> str:
    return phrases.in_brief(text or "", _REPLY_CHARACTERS)


def _score(score: float) -> str:
    return {0.0: "wrong", 1.0: "right"}.get(score, f"{score:.0%}")
