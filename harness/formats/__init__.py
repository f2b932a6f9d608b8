"""Opening results: ucurve's own runs, tables of counts, and Kamradt's tool."""

from importlib.resources import as_file, files
from os import PathLike
from pathlib import Path

import pandas as pd

from harness.analysis.source import Source
from harness.core.errors import InputError
from harness.formats.counts import read_table
from harness.formats.kamradt import PASS_MARK, read_kamradt
from harness.formats.run import read_run
from harness.store import released
from harness.store.folder import RunFolder
from haystacks.text import kind_of


def open_source(location: str | PathLike[str], pass_mark: float = PASS_MARK, encoding: str | None = None) -> Source:
    path = Path(location)
    if not path.exists():
        raise InputError(f"There is no {path}. Give a run folder, a CSV table or the results of Kamradt's tool.")
    folder = RunFolder(path.parent if path.name in ("run.json", "trials.jsonl") else path)
    if folder.exists():
        return read_run(folder)
    if path.is_dir() or kind_of(path) in (".json", ".jsonl", ".tar", ".tgz"):
        return read_kamradt(path, pass_mark, encoding)
    return read_table(path, encoding)


def open_frame(frame: pd.DataFrame) -> Source:
    needed = ["model", "task", "condition", "length", "unit", "depth", "item", "score", "outcome", "weight"]
    if missing := [name for name in needed if name not in frame]:
        raise InputError(f"The DataFrame has no {', '.join(missing)}. Start from harness.load().")
    outside = frame[["score", "depth"]].lt(0) | frame[["score", "depth"]].gt(1)
    for name in outside.columns[outside.any()]:
        raise InputError(f"Row {outside[name].idxmax()} of the DataFrame has a {name} that is not from 0 to 1.")
    is_marked = "simulated" in frame and bool(frame["simulated"].any())
    return Source("DataFrame", frame, simulated=is_marked or any(map(released.is_simulated, frame["model"].unique())))


def published_curves() -> Source:
    """Liu et al.'s."""
    with as_file(files("harness") / "data/liu-published.csv") as path:
        return read_table(path)
