"""A run folder as a source."""

from dataclasses import fields

import pandas as pd

from harness.analysis.source import Source
from harness.core.record import Record
from harness.store.folder import RunFolder
from harness.store.progress import Entry
from harness.store.spending import total_of

_NUMBERS = (
    "depth",
    "actual_depth",
    "score",
    "match_score",
    "input_tokens",
    "output_tokens",
    "latency",
    "cost",
    "saved",
)
_TEXTS = ("task", "condition", "unit", "outcome", "reply", "error", "stop_reason", "served_model")
# Named, so that a column with nothing in it still has its type.
_TYPES = (
    dict.fromkeys(_NUMBERS, "float64")
    | dict.fromkeys(_TEXTS, "str")
    | dict.fromkeys(("length", "item", "spent_tokens", "cached_tokens"), "int64")
    | dict.fromkeys(("verified", "echoed"), "bool")
)


def read_run(folder: RunFolder) -> Source:
    manifest = folder.manifest()
    records = folder.records().values()
    rows = [vars(record) | {"outcome": record.outcome.value} for record in records]
    frame = pd.DataFrame(rows, columns=[field.name for field in fields(Record)]).astype(_TYPES)
    # Replies arrive in any order, and results must not depend on it.
    frame = frame.sort_values(["task", "length", "depth", "item", "id"], ignore_index=True)
    model = pd.Series(manifest.model_name, frame.index, dtype="str")
    label = manifest.spec.get("label")
    return Source(
        label or folder.path.resolve().name,
        frame.assign(model=model, weight=1, label=label, simulated=manifest.simulated, run=str(folder.path)),
        manifest,
        manifest.remarks,
        manifest.simulated,
        list(map(Entry.of, records)),
        total_of(folder.all_charges(records)),
        folder=folder.path,
    )
