"""The summaries that RULER's own scripts write, as MODEL/synthetic/LENGTH/pred/summary.csv, as a source."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from harness.core.errors import InputError, log
from harness.inputs import ruler
from harness.inputs.delimited import Row
from harness.inputs.rows import read_rows
from harness.results.formats.columns import Columns
from harness.results.formats.kamradt import FROM_ANOTHER_TOOL
from harness.results.phrases import count
from harness.results.source import Source, distinct_names
from harness.store.manifest import PublishedSet, TaskTraits
from haystacks.text import reading

_OPENING = re.compile(rb'^"?Tasks"?[,;\t].*\n"?Score"?[,;\t]', re.MULTILINE)
_NULLS = re.compile(r"(\d+)/([1-9]\d*)")  # The empty replies, out of all.
_ONLY_A_LENGTH = re.compile(r"[1-9]\d{2,6}|[1-9]\d*[kKmM]")


class _Place(NamedTuple):
    """What a summary's path says of it."""

    model: Path  # The model's folder.
    length: int | None


class Summaries(Source):
    """RULER's own results, which are read as a run of `ruler` is."""

    def traits(self, task: str) -> TaskTraits:
        published = PublishedSet(
            title="RULER",
            grader="NVIDIA's",
            rows=[],
            departures=[],
            pooled_subsets=list(ruler.TASKS),
            full_rows=ruler.FULL_ROWS,
        )
        return TaskTraits(has_depth=False, scorer="ruler", published_set=published)


def summaries_in(path: Path) -> list[Path]:
    """Give RULER's summaries in a folder, or the file itself if it is one."""
    # A task that is scored by itself gets summary-TASK.csv. The summary of all the tasks comes first, and so counts.
    files = [*sorted(path.rglob("summary.csv")), *sorted(path.rglob("summary-*.csv"))] if path.is_dir() else [path]
    return [file for file in files if file.is_file() and _is_a_summary(file)]


def read_summaries(path: Path, files: list[Path], encoding: str | None) -> Source:
    """Read the summaries that were found at a path, of any number of models and lengths."""
    places = {file: _place_of(file) for file in files}
    models = _model_names([place.model for place in places.values()])
    with_a_length = {place.model for place in places.values() if place.length}
    cells = []
    for file, (model, length) in places.items():
        if length is None and model in with_a_length:
            log.warning("%s is left out, since its path does not say its length.", file)
        else:
            cells += [cell | {"model": models[model], "length": length} for cell in _cells_in(file, encoding)]
    frame = pd.DataFrame(cells).drop_duplicates(["model", "condition", "length"], ignore_index=True)
    frame = frame.assign(length=pd.to_numeric(frame["length"]), task="ruler", unit="tokens")
    frame = frame.assign(depth=math.nan, item=math.nan, outcome=None)
    return Summaries(path.resolve().name, frame, remarks=[*_remarks(frame), FROM_ANOTHER_TOOL], path=path)


def _remarks(frame: pd.DataFrame) -> Iterator[str]:
    for model, cells in frame.groupby("model"):
        if nulls := int(cells["nulls"].sum()):
            yield f"RULER scored {count(nulls, 'empty reply', 'empty replies')} of {model} as 0, whatever the cause."
        if cells["length"].isna().all():
            yield (
                f"The mean of {model} over {count(len(cells), 'task')} is {cells['score'].mean() * 100:.1f}. "
                "Its length is not known: RULER states that only by the path LENGTH/pred/summary.csv."
            )


def _is_a_summary(file: Path) -> bool:
    with reading(file), file.open("rb") as stream:
        return _OPENING.search(stream.read(4096)) is not None


def _place_of(file: Path) -> _Place:
    folder = file.parent.resolve()
    if folder.name == "pred":
        folder = folder.parent
    if not _ONLY_A_LENGTH.fullmatch(folder.name):
        return _Place(folder, None)
    (length,) = ruler.lengths_in(folder.name)
    above = folder.parent
    return _Place(above.parent if above.name == "synthetic" else above, length)


def _model_names(folders: list[Path]) -> dict[Path, str]:
    distinct = list(dict.fromkeys(folders))
    choices = [(folder.name, f"{folder.parent.name}/{folder.name}", str(folder)) for folder in distinct]
    return dict(zip(distinct, distinct_names(choices), strict=True))


def _cells_in(file: Path, encoding: str | None) -> list[Row]:
    """A summary has a column for each task, and the rows Score and Nulls."""
    rows = {row.pop("tasks", ""): row for row in read_rows(file, ("tasks",), {}, encoding)}
    scores, nulls = rows.get("Score", {}), rows.get("Nulls", {})
    if not scores:
        raise InputError(f"{file} has no scores.")
    cells = []
    for task, text in scores.items():
        score = Columns(file).number(text, task)
        if score > 100:
            raise InputError(f"{file} has {text} under {task}, which is not a score out of 100.")
        counts = _NULLS.fullmatch(nulls.get(task, ""))
        if not counts:
            raise InputError(f"{file} does not say how many rows {task} had. Its Nulls should be such as 0/500.")
        empty, size = map(int, counts.groups())
        cells.append({"condition": ruler.usual_name(task), "score": score / 100, "weight": size, "nulls": empty})
    return cells
