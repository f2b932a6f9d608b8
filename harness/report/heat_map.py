"""The page's heat map, and the trials behind each of its cells."""

from typing import Any

import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from harness.analysis.fitting import Fit, GroupFit
from harness.analysis.source import plain_rows
from harness.report.console import inert
from harness.report.words import shortened

MAX_TRIALS_ON_PAGE = 3000
MAX_REPLY_CHARACTERS = 400


def colour_scale() -> list[str]:
    return [to_hex(colormaps["viridis"](percent / 100)) for percent in range(101)]


def heat_map_data(fit: Fit, group: GroupFit) -> dict[str, Any]:
    """Failures come first, since they are what a reader opens a cell to see."""
    trials = _trials_of(fit, group)
    room = max(2, MAX_TRIALS_ON_PAGE // len(group.cells))
    shown = trials.sort_values("score", na_position="first", kind="stable").groupby(["length", "depth"]).head(room)
    listed: dict[tuple[float, float], list[dict[str, str]]] = {}
    for trial in plain_rows(shown):
        listed.setdefault((trial["length"], trial["depth"]), []).append(_describe(trial))
    columns = ["length", "depth", "planned", "recorded", "scored", "accuracy", "low", "high"]
    cells = group.cells[[*columns, "accuracy_if_none_hit", "accuracy_if_all_hit"]].fillna({"length": 0})
    return {
        "unit": group.unit,
        "cells": [row | {"trials": listed.get((row["length"], row["depth"]), [])} for row in plain_rows(cells)],
    }


def decoys_taken(fit: Fit, group: GroupFit) -> list[list[str]]:
    """How often a decoy from each fifth of the context was given, for each depth of the needle."""
    trials = _trials_of(fit, group)
    if "decoys" not in trials:
        return []
    counts: dict[float, list[int]] = {}
    for depth, decoys in trials.loc[trials["outcome"] == "decoy", ["depth", "decoys"]].itertuples(index=False):
        for found_at in (at for at in decoys.values() if at is not None):
            counts.setdefault(depth, [0] * 5)[min(4, int(found_at * 5))] += 1
    return [[f"{depth:.0%}", *map(str, counts[depth])] for depth in sorted(counts)]


def _trials_of(fit: Fit, group: GroupFit) -> pd.DataFrame:
    trials = fit.source.trials.dropna(subset="outcome")
    model, task, condition = group.group
    return trials[
        (trials["model"] == model) & (trials["task"] == task) & (trials["condition"].fillna("") == (condition or ""))
    ]


def _describe(trial: dict[Any, Any]) -> dict[str, str]:
    expected = trial.get("expected") or ""
    remarks = [trial.get("error") or ""]
    for value, depth in list((trial.get("decoys") or {}).items())[:3]:
        remarks.append(f"Took the decoy {value}" + ("." if depth is None else f" from depth {depth:.0%}."))
    for needle in (needle for needle in trial.get("needles") or [] if "found" in needle):
        remarks.append(f"{'Found' if needle['found'] else 'Missed'} the needle at {needle['depth']:.0%}.")
    fields = {
        "id": trial.get("id") or "",
        "outcome": trial["outcome"],
        "expected": expected if isinstance(expected, str) else " | ".join(expected),
        "reply": trial.get("reply") or "",
        "remark": " ".join(remarks).strip(),
    }
    return {name: inert(shortened(text, MAX_REPLY_CHARACTERS)) for name, text in fields.items()}
