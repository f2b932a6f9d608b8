"""A heat map: lengths across, and depths or arrangements down. On the page, each cell opens its trials."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from harness.core.trial import is_covered
from harness.report.console import inert
from harness.results import phrases
from harness.results.source import Source, plain_rows
from harness.scoring.text import near_miss

_MOST_TRIALS = 3000
_TRIALS_OF_A_FIRM_CELL, _THINNEST = 8, 0.15
_BRIEF_CHARACTERS = 400
_WHOLE_REPLY_CHARACTERS = 2_000_000  # For all the whole replies of one map together.
_PLACE = ["length", "row"]
_DESCRIBED = [*_PLACE, "id", "outcome", "expected", "reply", "raw_reply", "reasoning", "error", "decoys", "needles"]
_COUNTS = ["planned", "recorded", "scored", "accuracy", "low", "high", "accuracy_if_none_hit", "accuracy_if_all_hit"]


@dataclass(frozen=True)
class HeatMap:
    """The cells of one model on one task, with the trials behind them."""

    source: Source
    unit: str
    row_name: str
    cells: pd.DataFrame  # Top row first. Each has the name of its `row`, and says whether its length `has_verdict`.
    trials: pd.DataFrame

    @classmethod
    def of(cls, source: Source, cells: pd.DataFrame, trials: pd.DataFrame) -> "HeatMap":
        has_depth = cells["depth"].notna().all()
        names = _depth_names(cells["depth"].unique()) if has_depth else None
        cells, trials = (_placed(frame, names) for frame in (cells.sort_values(["depth", "condition"]), trials))
        totals = cells.groupby("length")[["scored", "planned"]].transform("sum")
        has_verdict = (is_covered(totals["scored"], totals["planned"])) & (cells["scored"] > 0)
        firmness = _firmness(cells["scored"]).where(has_verdict, 1)
        row_name = "Depth" if has_depth else "Condition"
        return cls(
            source,
            str(cells["unit"].iloc[0]),
            row_name,
            cells.assign(has_verdict=has_verdict, firmness=firmness),
            trials,
        )

    @property
    def rows(self) -> list[str]:
        return list(self.cells["row"].unique())

    @property
    def lengths(self) -> list[int]:
        return sorted(map(int, self.cells["length"].unique()))

    def for_the_page(self) -> dict[str, Any]:
        listed: dict[tuple[int, str], list[dict[str, Any]]] = {}
        for place, trial in self._trials_to_list():
            listed.setdefault(place, []).append(trial)
        cells = plain_rows(self.cells[[*_PLACE, "has_verdict", "firmness", *_COUNTS]].round(6))
        return {
            "unit": self.unit,
            "rowName": self.row_name,
            "rows": self.rows,
            "lengths": [{"value": length, "label": phrases.short(length) if length else ""} for length in self.lengths],
            "cells": [cell | {"trials": listed.get((cell["length"], cell["row"]), [])} for cell in cells],
            "command": self.source.folder and inert(shlex.join(["ucurve", "show", str(self.source.folder)])),
        }

    def _trials_to_list(self) -> Iterator[tuple[tuple[int, str], dict[str, Any]]]:
        """Failures come first, since they are what a reader opens a cell to see."""
        if "reply" not in self.trials:
            return
        trials = self.trials.sort_values("score", na_position="first", kind="stable")
        shown = trials.groupby(_PLACE).head(max(2, _MOST_TRIALS // len(self.cells)))
        room = _WHOLE_REPLY_CHARACTERS
        for trial in plain_rows(shown.filter(_DESCRIBED)):
            whole = trial.get("raw_reply") or trial["reply"] or ""
            if trial.get("reasoning"):
                whole = f"--- reasoning ---\n{trial['reasoning']}\n--- reply ---\n{whole}"
            described = _describe(trial)
            if inert(whole) != described["reply"]:
                described["whole"] = inert(whole) if len(whole) <= room else None
                room -= len(described["whole"] or "")
            yield (trial["length"], trial["row"]), described


def colour_scale() -> list[str]:
    """Give the colour of each percentage from 0 to 100."""
    return [to_hex(colormaps["viridis"](percent / 100)) for percent in range(101)]


def _firmness(scored: pd.Series) -> pd.Series:
    """The share of its height that each cell fills. One with far fewer trials than the others is drawn thin."""
    firm = min(_TRIALS_OF_A_FIRM_CELL, scored.max() / 2)
    return (scored / max(1, firm)).clip(_THINNEST, 1)


def _depth_names(depths: Collection[float]) -> dict[float, str]:
    """With as few decimals as keep them apart."""
    choices = ({depth: f"{depth:.{decimals}%}" for depth in depths} for decimals in count())
    return next(names for names in choices if len(set(names.values())) == len(depths))


def _placed(frame: pd.DataFrame, depth_names: dict[float, str] | None) -> pd.DataFrame:
    rows = frame["depth"].map(depth_names) if depth_names else frame["condition"].astype("str").fillna("all")
    return frame.assign(row=rows, length=frame["length"].fillna(0).astype(int))


def _describe(trial: dict[Any, Any]) -> dict[str, Any]:
    expected, reply = trial.get("expected") or "", trial["reply"] or ""
    remarks = [trial.get("error") or ""]
    if trial["outcome"] == "miss" and (slip := near_miss(expected, reply)):
        remarks.append(f"A near miss: {slip}.")
    for value, depth in list((trial.get("decoys") or {}).items())[:3]:
        remarks.append(f"Took the decoy {value}" + ("." if depth is None else f" from depth {depth:.0%}."))
    for needle in (needle for needle in trial.get("needles") or [] if "found" in needle):
        place = "one of the answers" if needle["depth"] is None else f"the needle at {needle['depth']:.0%}"
        remarks.append(f"{'Found' if needle['found'] else 'Missed'} {place}.")
    fields = {
        "id": shlex.quote(trial["id"]) if trial.get("id") else "",
        "outcome": trial["outcome"] or "",
        "expected": phrases.answers(expected),
        "reply": reply,
        "remark": " ".join(remarks).strip(),
    }
    return {name: inert(phrases.shortened(text, _BRIEF_CHARACTERS)) for name, text in fields.items()}
