"""The user's own needles and questions, from JSONL or CSV."""

import ast
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import InputError
from harness.core.rows import Row, read_rows
from haystacks.text import well_formed

_ALIASES = {
    "answer": "answers",
    "query": "question",
    **dict.fromkeys(("gold", "gold_passage", "context", "text", "document"), "passage"),
    **dict.fromkeys(("ctxs", "retrieved", "ranked"), "passages"),
}


class Passage(NamedTuple):
    title: str
    text: str


class Question(NamedTuple):
    text: str
    answers: tuple[str, ...]
    gold: Passage | None
    ranked: tuple[Passage, ...] = ()
    """From the user's own retriever, best first."""


def read_needles(path: Path, encoding: str | None) -> list[tuple[str, str, list[str]]]:
    needles = []
    for number, row in enumerate(read_rows(path, ["question"], _ALIASES, encoding), 1):
        where = f"Row {number} of {path}"
        needle = _text(row, "needle", where)
        answers = ["{value}"] if "{value}" in needle and "answers" not in row else _answers(row, where)
        needles.append((needle, _text(row, "question", where), answers))
    return needles


def read_questions(path: Path, encoding: str | None) -> list[Question]:
    rows = read_rows(path, ["question"], _ALIASES, encoding)
    return [_question(row, f"Row {number} of {path}") for number, row in enumerate(rows, 1)]


def read_passages(path: Path, encoding: str | None) -> list[Passage]:
    return [
        _passage(row, str(path)) for row in read_rows(path, ["passage"], _ALIASES | {"content": "passage"}, encoding)
    ]


def _question(row: Row, where: str) -> Question:
    entries = _as_list(row.get("passages", []))
    marked = [_passage(entry, where) for entry in entries if isinstance(entry, dict) and entry.get("isgold")]
    gold = _passage(row, where) if "passage" in row else next(iter(marked), None)
    # A list that holds nothing but the gold passage, as in Liu et al.'s oracle file, is no ranking.
    ranked = tuple(_passage(entry, where) for entry in entries) if len(entries) > len(marked) else ()
    if not (gold or ranked):
        raise InputError(f"{where} has no gold passage. Give it in a column or field named passage.")
    return Question(_text(row, "question", where), tuple(_answers(row, where)), gold, ranked)


def _passage(entry: object, where: str) -> Passage:
    row: Row = entry if isinstance(entry, dict) else {"text": entry}
    if isinstance(row.get("passage"), dict):
        row = row["passage"]
    title = well_formed(str(row.get("title") or "")).strip()
    return Passage(title, _text(row, "text" if "text" in row else "passage", where))


def _text(row: Row, name: str, where: str) -> str:
    if not isinstance(row.get(name), str) or not row[name].strip():
        raise InputError(f"{where} has no text for {name}.")
    return well_formed(row[name].strip())


def _answers(row: Row, where: str) -> list[str]:
    answers = [well_formed(str(answer)).strip() for answer in _as_list(row.get("answers", []))]
    if not any(answers):
        raise InputError(f"{where} has no answers.")
    return list(filter(None, answers))


def _as_list(value: object) -> list[object]:
    """A list as it is, or as a spreadsheet cell holds one: in brackets, or with | between the entries."""
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value) if value.startswith("[") else value.split("|")
        except (ValueError, SyntaxError):
            value = [value]
    return value if isinstance(value, list) else [value]
