"""A table as a source. Its rows are counts by depth, or single trials, or ucurve's own cells."""

import math
import re
from pathlib import Path

import pandas as pd

from harness.core.errors import InputError
from harness.inputs.delimited import Row
from harness.inputs.rows import read_rows
from harness.results.formats.cells import is_own_table, own_frame
from harness.results.formats.columns import Columns
from harness.results.formats.frames import with_runs_apart
from harness.results.formats.kamradt import FROM_ANOTHER_TOOL, outcome_of
from harness.results.source import Source
from harness.store import released

_ALIASES = {
    **dict.fromkeys(("size", "context_length", "approximate_input_length"), "length"),
    **dict.fromkeys(("n", "total"), "trials"),
    "correct": "hits",
    "needle_depth": "depth",
}
_VERDICT_COLUMNS = ("score", "hits", "hit", "passed", "llm_judge_output")
_REPLY_COLUMNS = ("reply", "output", "response")
_SCORE_OF_WORD = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_SUMMARY = re.compile(r"(grand )?total:?|sum|mean|average|overall", re.IGNORECASE)  # A row beneath the table.


def read_table(path: Path, encoding: str | None = None) -> Source:
    """Read a CSV file or a workbook of results, of whichever kind its columns show."""
    rows = read_rows(path, ("depth", "depth_percent"), _ALIASES, encoding)
    rows = [row for row in rows if len(row) > 1 and not _SUMMARY.fullmatch(str(next(iter(row.values()))))]
    columns, remarks = Columns(path), []
    names = {name for row in rows for name in row}
    verdict = next((name for name in _VERDICT_COLUMNS if name in names), None)
    if rows and is_own_table(rows):
        frame = with_runs_apart(own_frame(rows, columns))
    elif verdict and not names & {"trials", "scored"}:
        frame, remarks = _of_trials(rows, verdict, columns), [FROM_ANOTHER_TOOL]
    else:
        frame = _of_counts(rows, columns)
    is_marked = any(str(row.get("simulated")).lower() == "true" for row in rows)
    simulated = is_marked or any(map(released.is_simulated, frame["model"].unique()))
    return Source(path.name, frame, remarks=remarks, simulated=simulated, path=path)


def _of_counts(rows: list[Row], columns: Columns) -> pd.DataFrame:
    rows = [row | {"trials": row["scored"]} if "scored" in row else row for row in rows]
    rows = [row for row in rows if columns.count(row, "trials")]
    if not rows:
        raise InputError(f"{columns.path} has no trials.")
    trials = [columns.count(row, "trials") for row in rows]
    if all("hits" in row for row in rows):
        scores = [columns.count(row, "hits") / size for row, size in zip(rows, trials, strict=True)]
        if max(scores) > 1:
            raise InputError(f"{columns.path} has a row with more hits than trials.")
    else:
        scores = columns.shares(rows, "accuracy")
    if any(size % 1 for size in trials):
        raise InputError(f"{columns.path} has a number of trials that is not whole.")
    return columns.places(rows).assign(score=scores, weight=trials, item=math.nan, outcome=None)


def _of_trials(rows: list[Row], verdict: str, columns: Columns) -> pd.DataFrame:
    """A trial with no verdict is unscored."""
    scores = [_score(str(row[verdict]), verdict, columns) if verdict in row else None for row in rows]
    return columns.places(rows).assign(
        score=pd.array(scores, dtype=float),
        outcome=list(map(outcome_of, scores)),
        reply=[next((str(row[name]) for name in _REPLY_COLUMNS if name in row), "") for row in rows],
        expected=[str(row.get("expected", row.get("answer", ""))) for row in rows],
        weight=1,
        item=math.nan,
    )


def _score(text: str, name: str, columns: Columns) -> float:
    if text.lower() in _SCORE_OF_WORD:
        return _SCORE_OF_WORD[text.lower()]
    if not re.fullmatch(r"0([.,]\d+)?|1([.,]0+)?", text):
        raise InputError(
            f"{columns.path} has {text[:40]!r} under {name}. With no column of trials, a row is one trial, "
            "and its score is true, false or a number from 0 to 1."
        )
    return columns.number(text, name)
