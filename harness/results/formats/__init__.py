"""Opening results: ucurve's own runs, tables, and those of RULER and of Kamradt's tool."""

from importlib.resources import as_file, files
from os import PathLike
from pathlib import Path

from harness.core.errors import InputError
from harness.results.formats.frames import open_frame, read_run
from harness.results.formats.kamradt import PASS_MARK, read_kamradt
from harness.results.formats.ruler import read_summaries, summaries_in
from harness.results.formats.table import read_table
from harness.results.source import Source
from harness.store import RunFolder, runs_in
from haystacks.text import kind_of

__all__ = ["open_frame", "open_source", "published_curves"]


def open_source(location: str | PathLike[str], pass_mark: float = PASS_MARK, encoding: str | None = None) -> Source:
    """Open a run folder, a table, or the results of RULER or of Kamradt's tool, going by the path."""
    path = Path(location)
    if not path.exists():
        raise InputError(f"There is no {path}. Give a run folder, a CSV table, or results of RULER or Kamradt's tool.")
    folder = RunFolder(path.parent if path.name in ("run.json", "trials.jsonl") else path)
    if folder.exists():
        return read_run(folder)
    if runs := runs_in(path):
        raise InputError(f"{path} is a folder of runs. Give one, such as {runs[0]}, or rank them with `ucurve report`.")
    if summaries := summaries_in(path):
        return read_summaries(path, summaries, encoding)
    if path.is_dir() or kind_of(path) in (".json", ".jsonl", ".tar", ".tgz"):
        return read_kamradt(path, pass_mark, encoding)
    return read_table(path, encoding)


def published_curves() -> Source:
    """Open the results that Liu et al. published."""
    with as_file(files("harness") / "data/liu-published.csv") as path:
        return read_table(path)
