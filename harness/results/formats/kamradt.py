"""The results of Greg Kamradt's Needle In A Haystack tool, in any of its three formats, as a source."""

import math
import tarfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from harness.core.errors import InputError
from harness.core.record import Outcome
from harness.inputs.delimited import Row
from harness.inputs.rows import json_objects
from harness.results.source import Source
from haystacks.text import check_size, decode, kind_of, read_text, reading, well_formed

PASS_MARK = 7.0
FROM_ANOTHER_TOOL = "These results come from another tool, so nothing shows that each whole prompt was read."
_OUTCOME_OF_SCORE = {None: Outcome.ERROR, 1.0: Outcome.HIT}


def read_kamradt(path: Path, pass_mark: float, encoding: str | None) -> Source:
    """Read a file, a folder or an archive of that tool's results."""
    name = path.name.partition(".json")[0].partition(".tar")[0]
    trials = []
    for where, text in _files(path, encoding):
        for row in json_objects(text, where):
            try:
                trials.append(_trial(row, name, pass_mark))
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"{where} is neither a run nor a result of Kamradt's tool: {error!r}.") from None
    if not trials:
        raise InputError(f"{path} holds no run.json, and no results of Kamradt's tool or of RULER.")
    frame = pd.DataFrame(trials).astype({"score": "float64", "condition": "str", "reply": "str"})
    remarks = [FROM_ANOTHER_TOOL]
    if frame["judged"].any():
        remarks.insert(0, f"A judge's mark of {pass_mark:g} or more out of 10 counts as a hit.")
    return Source(path.name, frame.assign(unit="tokens", weight=1, item=math.nan), remarks=remarks, path=path)


def outcome_of(score: float | None) -> str:
    """Give the outcome of another tool's trial, of which only the score is known."""
    return _OUTCOME_OF_SCORE.get(score, Outcome.MISS).value


def _files(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    if kind_of(path) not in (".tar", ".tgz") or path.is_dir():
        found = sorted(file for file in path.rglob("*") if _is_result(file)) if path.is_dir() else [path]
        yield from ((str(file), read_text(file, encoding)) for file in found)
        return
    check_size([path])
    try:
        with reading(path), tarfile.open(path) as archive:
            for member in archive:
                if _is_result(Path(member.name)) and member.isfile() and (file := archive.extractfile(member)):
                    yield member.name, decode(file.read(), member.name, encoding)
    except tarfile.TarError:
        raise InputError(f"{path} is not a readable tar archive.") from None


def _is_result(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonl") and not path.name.startswith(".")


def _trial(row: Row, name: str, pass_mark: float) -> Row:
    judged = "schema_version" not in row
    if judged:
        if row["score"] is not None and not 0 <= float(row["score"]) <= 10:
            raise ValueError(f"the mark {row['score']} is not from 0 to 10")
        score = None if row["score"] is None else float(float(row["score"]) >= pass_mark)
    else:
        score = float(row["score"]["value"]) if row["status"] == "ok" and row["score"] else None
    depth = float(row["depth_percent" if judged else "target_depth_percent"]) / 100
    if not (0 <= depth <= 1 and 0 <= (score or 0) <= 1):
        raise ValueError("a depth or a score is out of range")
    reply = row.get("model_response") or row.get("response") or row.get("error")
    return {
        "model": well_formed(str(row.get("model") or row.get("model_id") or name)),
        "task": well_formed(str(row.get("task_type", "needle"))),
        "condition": None,
        "length": int(row["token_limit" if "token_limit" in row else "context_length"]),
        "depth": depth,
        "score": score,
        "outcome": outcome_of(score),
        "reply": reply and well_formed(str(reply)),
        "judged": judged,
    }
