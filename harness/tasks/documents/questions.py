"""The user's own needles, questions and passages, from a table or from JSON."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import InputError, log
from harness.inputs.cell_formats import Unreadable
from harness.inputs.delimited import PlacedRow, Row, column_name
from harness.inputs.rows import read_placed_rows, renamed
from harness.tasks.documents import columns, layouts
from harness.tasks.giveaways import fold, gives_away
from haystacks.text import well_formed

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


class QuestionFile(NamedTuple):
    """All that a file of questions holds."""

    path: Path
    questions: list[Question]
    other_passages: list[Passage]  # Those that come with the questions, and are neither evidence nor ranked.
    rows: list[Row]  # Each question's, with the columns that are not used too.


def read_needles(path: Path, encoding: str | None) -> list[tuple[str, str, list[str]]]:
    """Read a file of needles, each with its question and its answers."""
    needles = []
    for place, row in _by_meaning(_read(path, columns.QUESTION_NAMES, encoding), path, needed=["question"]):
        needle = _text(row, "needle", place)
        answers = ["{value}"] if "{value}" in needle and "answers" not in row else _answers(row, place)
        needles.append((needle, _text(row, "question", place), answers))
    return needles


def read_questions(path: Path, encoding: str | None) -> list[Question]:
    """Read the questions of a file, and nothing else of it."""
    return read_question_file(path, encoding).questions


def read_question_file(path: Path, encoding: str | None) -> QuestionFile:
    """Read a file of questions, but for those that it marks as unanswerable."""
    as_saved = _read(path, columns.QUESTION_NAMES, encoding)
    with_evidence, other_passages = _with_supporting_paragraphs(as_saved)
    rows = _by_meaning(with_evidence, path, needed=["question", "answers"])
    answerable = [index for index, row in enumerate(rows) if not _is_marked_unanswerable(row.cells)]
    if not answerable:
        raise InputError(f"{path} has no answers: every question is marked as unanswerable.")
    if len(answerable) < len(rows):
        log.warning("Left out %d questions that %s marks as unanswerable.", len(rows) - len(answerable), path)
    questions = [_question(rows[index].cells, rows[index].place) for index in answerable]
    return QuestionFile(path, questions, other_passages, [as_saved[index].cells for index in answerable])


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
    rows = _read(path, [*columns.COLUMNS["passage"].usual, "content"], encoding)
    return [_passage(renamed(row, aliases), place) for place, row in rows]


def _read(path: Path, keys: Sequence[str], encoding: str | None) -> list[PlacedRow]:
    rows = read_placed_rows(path, keys, encoding, layouts.unwrapped, as_shown=True)
    return [row for row in rows if not _repeats_the_header(row.cells)]


def _with_supporting_paragraphs(rows: list[PlacedRow]) -> tuple[list[PlacedRow], list[Passage]]:
    """Give each row of HotpotQA its supporting paragraphs as one passage. Also give those that support no row."""
    plain_rows = []
    evidence: dict[str, str] = {}
    others: dict[str, str] = {}
    for place, row in rows:
        if paragraphs := layouts.hotpot_paragraphs(row, place):
            supporting, distracting = paragraphs
            row = row | {"title": "; ".join(supporting), "context": list(supporting.values())}
            evidence |= supporting
            others |= distracting
        plain_rows.append(PlacedRow(place, row))
    unused = (Passage(well_formed(title), well_formed(text)) for title, text in others.items() if title not in evidence)
    return plain_rows, [passage for passage in unused if passage.text]


def _by_meaning(rows: list[PlacedRow], path: Path, needed: Collection[str]) -> list[PlacedRow]:
    """With each column that is used under the name of what it means."""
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


def _repeats_the_header(row: Row) -> bool:
    """As where one table was pasted under another."""
    return len(row) > 1 and all(isinstance(value, str) and column_name(value) == name for name, value in row.items())


def _is_marked_unanswerable(row: Row) -> bool:
    answers = row.get("answers")
    return row.get("is_impossible") in (True, "TRUE") or (isinstance(answers, dict) and answers.get("text") == [])


def _question(row: Row, place: str) -> Question:
    entries = _as_list(_cell(row, "passages", place, default=[]))
    marked = [_passage(entry, place) for entry in entries if isinstance(entry, dict) and entry.get("isgold")]
    gold = _passage(row, place) if row.get("passage") else next(iter(marked), None)
    if gold and _FILE_NAME.fullmatch(gold.text) and len(gold.text.split()) <= 6:
        gold = None  # A column named Document often says which file has the answer.
    # A list that holds nothing but the gold passage, as in Liu et al.'s oracle file, is no ranking.
    ranked = tuple(_passage(entry, place) for entry in entries) if len(entries) > len(marked) else ()
    return Question(_text(row, "question", place), tuple(_answers(row, place)), gold, ranked)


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
    title = _cell(row, "title", place) or ""
    if not isinstance(title, str | int | float):
        raise InputError(f"{place} has a {type(title).__name__} for its title, which should be text.")
    return Passage(well_formed(str(title)).strip(), _text(row, name, place))


def _text(row: Row, name: str, place: str) -> str:
    text = _cell(row, name, place)
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{place} has no text for {name}.")
    return well_formed(text.strip())


def _answers(row: Row, place: str) -> list[str]:
    return columns.read_answers(_cell(row, "answers", place, default=[]), place)


def _cell(row: Row, name: str, place: str, default: object = None) -> Any:
    """Give a cell that is used, or refuse it if its text is not known for sure."""
    value = row.get(name, default)
    if isinstance(value, Unreadable):
        raise InputError(f"{place} has, for its {name}, {value.what}. {value.cure}")
    return value


def _as_list(value: object) -> list[object]:
    """A list as it is, or as a spreadsheet cell holds one: in brackets, or with | between the entries."""
    if isinstance(value, str):
        value = columns.as_written(value) if value.startswith("[") else value.split("|")
    return value if isinstance(value, list) else [value]
