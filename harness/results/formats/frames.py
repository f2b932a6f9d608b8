"""A run folder, or a DataFrame of its trials, as a source."""

from dataclasses import fields

import pandas as pd

from harness.core.errors import InputError
from harness.core.record import Record
from harness.core.trial import REFERENCES
from harness.results.source import CELL, Source
from harness.store import Entry, RunFolder, released, total_of

_NUMBERS = ("depth", "actual_depth", "score", "match_score", "haystack")
_USAGE = ("input_tokens", "output_tokens", "latency", "cost", "saved")
_TEXTS = ("task", "condition", "unit", "outcome", "reply", "error", "stop_reason", "served_model")
# Named, so that a column with nothing in it still has its type.
_TYPES = (
    dict.fromkeys(_NUMBERS + _USAGE, "float64")
    | dict.fromkeys(_TEXTS, "str")
    | dict.fromkeys(("length", "item", "spent_tokens", "cached_tokens"), "int64")
    | dict.fromkeys(("verified", "echoed"), "bool")
)


def read_run(folder: RunFolder) -> Source:
    """Read a run folder as a source."""
    manifest = folder.manifest()
    records = folder.records().values()
    rows = [vars(record) | {"outcome": record.outcome.value} for record in records]
    frame = pd.DataFrame(rows, columns=[field.name for field in fields(Record)]).astype(_TYPES)
    # Replies arrive in any order, and results must not depend on it.
    frame = frame.sort_values(["task", "length", "depth", "item", "id"], ignore_index=True)
    model = pd.Series(manifest.model_name, frame.index, dtype="str")
    label = manifest.spec.get("label")
    frame = frame.assign(model=model, weight=1, label=label, simulated=manifest.simulated, run=str(folder.path))
    name = label or folder.path.resolve().name
    entries, spent = list(map(Entry.of, records)), total_of(folder.all_charges(records))
    return Source(name, frame, manifest, manifest.remarks, manifest.simulated, entries, spent, folder=folder.path)


def open_frame(frame: pd.DataFrame) -> Source:
    """Take a DataFrame from `harness.load` as a source, once it is checked."""
    if missing := [name for name in (*CELL, "item", "score", "outcome", "weight") if name not in frame]:
        raise InputError(f"The DataFrame has no {', '.join(missing)}. Start from harness.load().")
    outside = frame[["score", "depth"]].lt(0) | frame[["score", "depth"]].gt(1)
    for name in outside.columns[outside.any()]:
        raise InputError(f"Row {outside[name].idxmax()} of the DataFrame has a {name} that is not from 0 to 1.")
    is_marked = "simulated" in frame and bool(frame["simulated"].any())
    simulated = is_marked or any(map(released.is_simulated, frame["model"].unique()))
    return Source("DataFrame", with_runs_apart(frame.reset_index(drop=True)), simulated=simulated)


def with_runs_apart(frame: pd.DataFrame) -> pd.DataFrame:
    """Label the runs of one model that asked the same trials with their names. Shards, which did not, are pooled."""
    if "run" not in frame or frame["run"].nunique() <= 1:
        return frame
    frame = frame.assign(label=frame.get("label"))
    trials = frame[~frame["condition"].isin(REFERENCES)]
    runs_of_a_trial = trials.groupby([*CELL, "label", "item"], dropna=False)["run"].transform("nunique")
    overlapping = trials.loc[runs_of_a_trial > 1, "run"].unique()
    return frame.assign(label=frame["label"].astype(object).mask(frame["run"].isin(overlapping), frame["run"]))
