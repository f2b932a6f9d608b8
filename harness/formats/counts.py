"""A table of counts by depth, as a source."""

import math
import re
from pathlib import Path

import pandas as pd

from harness.analysis.source import Source
from harness.core.errors import InputError
from harness.core.rows import Row, read_rows
from harness.spec import parsing
from harness.store import released

_ALIASES = {
    **dict.fromkeys(("size", "context_length"), "length"),
    **dict.fromkeys(("n", "total"), "trials"),
    "correct": "hits",
}
_UNIT_OF_TASK = {"qa": "documents", "kv": "pairs"}
_SUMMARY = re.compile(r"(grand )?total:?|sum|mean|average|overall", re.IGNORECASE)  # A row beneath the table.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[,.'’\s]\d{3})+")


def read_table(path: Path, encoding: str | None = None) -> Source:
    rows = read_rows(path, ("depth", "depth_percent"), _ALIASES, encoding)
    rows = [row for row in rows if len(row) > 1 and not _SUMMARY.fullmatch(str(next(iter(row.values()))))]
    # ucurve's own cells.csv calls the trials `scored`, and has cells with none.
    rows = [row | {"trials": row["scored"]} if "scored" in row else row for row in rows]
    rows = [row for row in rows if _count(row, "trials", path)]
    if not rows:
        raise InputError(f"{path} has no trials.")
    trials = [_count(row, "trials", path) for row in rows]
    if all("hits" in row for row in rows):
        scores = [_count(row, "hits", path) / size for row, size in zip(rows, trials, strict=True)]
        if max(scores) > 1:
            raise InputError(f"{path} has a row with more hits than trials.")
    else:
        scores = _shares(rows, "accuracy", path)
    if any(size % 1 for size in trials):
        raise InputError(f"{path} has a number of trials that is not whole.")
    in_tokens = any(_length(row, path) > 500 for row in rows)
    columns = {
        "model": [str(row.get("model", path.stem)) for row in rows],
        "task": [str(row.get("task", "needle")) for row in rows],
        "condition": pd.array([row.get("condition") for row in rows], dtype="str"),
        "length": [_length(row, path) for row in rows],
        "unit": [
            row.get("unit", "tokens" if in_tokens else _UNIT_OF_TASK.get(row.get("task", ""), "tokens")) for row in rows
        ],
        "depth": _shares(rows, "depth", path),
    }
    frame = pd.DataFrame(columns).assign(score=scores, weight=trials, item=math.nan, outcome=None)
    is_marked = any(str(row.get("simulated")).lower() == "true" for row in rows)
    simulated = is_marked or any(map(released.is_simulated, frame["model"].unique()))
    return Source(path.name, frame, simulated=simulated, path=path)


def _number(text: str, name: str, path: Path) -> float:
    try:
        if 0 <= (number := float(text.removesuffix("%").replace(",", "."))) < math.inf:
            return number
    except ValueError:
        pass
    raise InputError(f"{path} has {text!r} under {name}, which is not a number of 0 or more.")


def _cell(row: Row, name: str, path: Path) -> str:
    if f"{name}_percent" in row:
        return f"{str(row[f'{name}_percent']).removesuffix('%')}%"
    if name not in row:
        raise InputError(f"{path} has a row with no {name}. Every row needs depth, trials, and hits or accuracy.")
    return str(row[name])


def _count(row: Row, name: str, path: Path) -> float:
    text = _cell(row, name, path)
    grouped = _THOUSANDS.fullmatch(text) and not (
        name == "hits" and float(re.sub(r"\D", "", text)) > _count(row, "trials", path)
    )
    return _number(re.sub(r"\D", "", text) if grouped else text, name, path)


def _length(row: Row, path: Path) -> float:
    if "length" not in row:
        return math.nan
    try:
        text = str(row["length"])
        return parsing.size(re.sub(r"\D", "", text) if _THOUSANDS.fullmatch(text) else text)
    except ValueError as error:
        raise InputError(f"{path}, under length: {error}.") from None


def _shares(rows: list[Row], name: str, path: Path) -> list[float]:
    """A column is in percent if any of its values is above 1. A % sign settles it for its own cell."""
    texts = [_cell(row, name, path) for row in rows]
    numbers = [_number(text, name, path) for text in texts]
    if max(numbers) > 100:
        raise InputError(f"{path} has {max(numbers):g} under {name}, which is neither a fraction nor a percentage.")
    return [n / 100 if max(numbers) > 1 or text.endswith("%") else n for text, n in zip(texts, numbers, strict=True)]
