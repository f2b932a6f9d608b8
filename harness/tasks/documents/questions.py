"""The user's own needles, questions and passages, from a table or from JSON."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import InputError, log
from harness.inputs.delimited import PlacedRow, Row
from harness.inputs.rows import WORKBOOK_KINDS, read_placed_rows, renamed
from harness.tasks.documents import columns
from harness.tasks.giveaways import fold, gives_away
from haystacks.text import kind_of, well_formed

_FILE_NAME = re.compile(r"[^\n]{1,200}\.(?:pdf|docx?|pptx?|epub|html?|md|txt)", re.IGNORECASE)
_LABEL_WORDS = 8
_LABEL_CHARACTERS = 200


class Passage(NamedTuple):
    """One document of a prompt."""

    title: str
    text: str


class Question(NamedTuple):
    """A question with its answers, and with the passage that holds them if that is known."""

    text: str
    answers: tuple[str, ...]
    gold: Passage | None
    ranked: tuple[Passage, ...] = ()  # From the user's own retriever, best first.


def read_needles(path: Path, encoding: str | None) -> list[tuple[str, str, list[str]]]:
    """Read a file of needles, each with its question and its answers."""
    needles = []
    for place, row in _rows(path, encoding, needed=["question"]):
        needle = _text(row, "needle", place)
        answers = ["{value}"] if "{value}" in needle and "answers" not in row else _answers(row, place, path)
        needles.append((needle, _text(row, "question", place), answers))
    return needles


def read_questions(path: Path, encoding: str | None) -> list[Question]:
    """Read a file of questions, but for those that it marks as unanswerable."""
    rows = _rows(path, encoding, needed=["question", "answers"])
    answerable = [row for row in rows if not _is_marked_unanswerable(row.cells)]
    if not answerable:
        raise InputError(f"{path} has no answers: every question is marked as unanswerable.")
    if len(answerable) < len(rows):
        log.warning("Left out %d questions that %s marks as unanswerable.", len(rows) - len(answerable), path)
    return [_question(row, place, path) for place, row in answerable]


def without_source_names(questions: list[Question], path: Path) -> list[Question]:
    """Drop the gold passages that only say where the answer is, such as "Handbook, p. 4"."""
    names = [question.gold.text for question in questions if question.gold and _names_its_source(question)]
    if names:
        passages = f"{len(names)} passage(s) in {path}, such as {names[0]!r},"
        log.warning("%s seem only to name a source, so their evidence is found in --corpus.", passages)
    return [question._replace(gold=None) if _names_its_source(question) else question for question in questions]


def read_passages(path: Path, encoding: str | None) -> list[Passage]:
    """Read a table of passages."""
    aliases = columns.USUAL_ALIASES | {"content": "passage"}
    rows = read_placed_rows(path, [*columns.COLUMNS["passage"].usual, "content"], encoding, _unwrapped)
    return [_passage(renamed(row, aliases), place) for place, row in rows]


def _rows(path: Path, encoding: str | None, needed: Collection[str]) -> list[PlacedRow]:
    """With each column that is used under the name of what it means."""
    rows = read_placed_rows(path, columns.QUESTION_NAMES, encoding, _unwrapped)
    names = dict.fromkeys(name for row in rows for name in row.cells)
    aliases = columns.aliases_for(names, path, needed)
    # RAGAS and DeepEval have a list of passages where others have one.
    holds_lists = not names.keys() & columns.COLUMNS["question"].usual or "reference_contexts" in aliases
    tidy = []
    for place, row in rows:
        used = {name: value for name, value in row.items() if name in aliases or name not in columns.COLUMNS}
        cells = renamed(used, aliases)
        if holds_lists and isinstance(cells.get("passage"), str):
            cells["passage"] = columns.as_written(cells["passage"])
        tidy.append(PlacedRow(place, cells))
    return tidy


def _unwrapped(document: Row) -> Iterator[Row]:
    """The rows inside SQuAD's JSON, or inside an answer of Hugging Face's rows service. Any other object is a row."""
    inner = document.get("data") or document.get("rows") or document.get("goldens")
    if document.keys() & columns.QUESTION_NAMES:
        yield document
    elif isinstance(inner, list):
        for entry in inner:
            yield from _unwrapped(entry if isinstance(entry, dict) else {"entry": entry})
    elif isinstance(document.get("row"), dict):
        yield document["row"]
    elif isinstance(document.get("paragraphs"), list):
        yield from _squad_rows(document)
    else:
        yield document


def _squad_rows(article: Any) -> Iterator[Row]:
    try:
        for paragraph in article["paragraphs"]:
            for question in paragraph["qas"]:
                yield question | {"title": article.get("title"), "context": paragraph.get("context")}
    except (KeyError, TypeError) as error:
        raise InputError(f"The article {article.get('title')!r} is not in SQuAD's format: {error!r}.") from None


def _is_marked_unanswerable(row: Row) -> bool:
    answers = row.get("answers")
    return row.get("is_impossible") is True or (isinstance(answers, dict) and answers.get("text") == [])


def _question(row: Row, place: str, path: Path) -> Question:
    entries = _as_list(row.get("passages", []))
    marked = [_passage(entry, place) for entry in entries if isinstance(entry, dict) and entry.get("isgold")]
    gold = _passage(row, place) if row.get("passage") else next(iter(marked), None)
    if gold and _FILE_NAME.fullmatch(gold.text) and len(gold.text.split()) <= 6:
        gold = None  # A column named Document often says which file has the answer.
    # A list that holds nothing but the gold passage, as in Liu et al.'s oracle file, is no ranking.
    ranked = tuple(_passage(entry, place) for entry in entries) if len(entries) > len(marked) else ()
    return Question(_text(row, "question", place), tuple(_answers(row, place, path)), gold, ranked)


def _names_its_source(question: Question) -> bool:
    if question.gold is None:
        return False
    text = question.gold.text
    is_a_label = len(text.split()) <= _LABEL_WORDS and len(text) <= _LABEL_CHARACTERS and text[-1] not in ".!?。"
    return is_a_label and not any(gives_away(fold(text), answer) for answer in question.answers)


def _passage(entry: object, place: str) -> Passage:
    row: Row = entry if isinstance(entry, dict) else {"text": entry}
    if isinstance(row.get("passage"), dict):
        row = row["passage"]
    name = "text" if "text" in row else "passage"
    if isinstance(row.get(name), list) and all(isinstance(part, str) for part in row[name]):
        row = row | {name: " ".join(row[name])}
    title = row.get("title") or ""
    if not isinstance(title, str | int | float):
        raise InputError(f"{place} has a {type(title).__name__} for its title, which should be text.")
    return Passage(well_formed(str(title)).strip(), _text(row, name, place))


def _text(row: Row, name: str, place: str) -> str:
    if not isinstance(row.get(name), str) or not row[name].strip():
        raise InputError(f"{place} has no text for {name}.")
    return well_formed(row[name].strip())


def _answers(row: Row, place: str, path: Path) -> list[str]:
    value = row.get("answers", [])
    if kind_of(path) in WORKBOOK_KINDS and isinstance(value, float) and 0 < value < 1:
        raise InputError(
            f"{place} has the answer {value:g}, which the sheet may show as {value * 100:g}%. "
            "Format the cell as text, and type it as a model would give it."
        )
    return columns.read_answers(value, place)


def _as_list(value: object) -> list[object]:
    """A list as it is, or as a spreadsheet cell holds one: in brackets, or with | between the entries."""
    if isinstance(value, str):
        value = columns.as_written(value) if value.startswith("[") else value.split("|")
    return value if isinstance(value, list) else [value]
