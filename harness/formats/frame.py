"""A DataFrame as a source."""

import pandas as pd

from harness.analysis.source import CELL, Source
from harness.core.errors import InputError
from harness.core.trial import REFERENCES
from harness.store import released


def open_frame(frame: pd.DataFrame) -> Source:
    if missing := [name for name in (*CELL, "item", "score", "outcome", "weight") if name not in frame]:
        raise InputError(f"The DataFrame has no {', '.join(missing)}. Start from harness.load().")
    outside = frame[["score", "depth"]].lt(0) | frame[["score", "depth"]].gt(1)
    for name in outside.columns[outside.any()]:
        raise InputError(f"Row {outside[name].idxmax()} of the DataFrame has a {name} that is not from 0 to 1.")
    is_marked = "simulated" in frame and bool(frame["simulated"].any())
    simulated = is_marked or any(map(released.is_simulated, frame["model"].unique()))
    return Source("DataFrame", with_runs_apart(frame.reset_index(drop=True)), simulated=simulated)


def with_runs_apart(frame: pd.DataFrame) -> pd.DataFrame:
    """Runs of one model that asked the same trials are labelled with their names. Shards, which did not, are pooled."""
    if "run" not in frame or frame["run"].nunique() <= 1:
        return frame
    frame = frame.assign(label=frame.get("label"))
    trials = frame[~frame["condition"].isin(REFERENCES)]
    runs_of_a_trial = trials.groupby([*CELL, "label", "item"], dropna=False)["run"].transform("nunique")
    overlapping = trials.loc[runs_of_a_trial > 1, "run"].unique()
    return frame.assign(label=frame["label"].astype(object).mask(frame["run"].isin(overlapping), frame["run"]))
