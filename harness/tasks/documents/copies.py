"""Telling a copy or an export of the file of questions from a document that answers them.

An FAQ may have the very same questions. But it has much else, where a copy has little but the cells of the sheet.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from harness.core.errors import InputError
from harness.inputs.rows import JSON_KINDS, TABLE_KINDS, json_objects, read_placed_rows
from harness.inputs.workbooks import WORKBOOK_KINDS, read_sheets
from harness.tasks.documents import columns, layouts
from harness.tasks.documents.evidence import terms
from harness.tasks.documents.questions import Question, QuestionFile
from haystacks.text import kind_of

_REASON = "it holds the questions and their answers"
_MOST_OF_A_QUESTION = 0.7
_PAIRS_OF_A_BEGINNING = 3
_MOST_OF_A_TEXT = 0.8
_MOST_OF_A_TABLE = 0.5
_WORDS_OF_A_TITLE = 10
_LABELS = "q a question answer id row item page sheet"


class Copies:
    """The files that are the sheet of questions in one form or another."""

    def __init__(self, sheet: QuestionFile, encoding: str | None) -> None:
        self._sheet = sheet
        self._encoding = encoding
        self._labels = set(terms(" ".join([_LABELS, *{name for row in sheet.rows for name in row}])))
        self._by_opening: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        for item, question in enumerate(sheet.questions):
            self._by_opening[tuple(terms(question.text)[:2])].append(item)

    def reason_to_skip(self, file: Path, text: str) -> str | None:
        """Say why a file of the corpus must not be sent, given such text as it has. None if it may be."""
        return _REASON if file.samefile(self._sheet.path) or self._is_a_copy(file, text) else None

    def _is_a_copy(self, file: Path, text: str) -> bool:
        words = terms(_plain_text(file, text))
        items = list(self._asked_among(words))
        vocabulary = set(words)
        answered = sum(_is_answered_among(vocabulary, self._sheet.questions[item]) for item in items)
        if answered < min(2, len(self._sheet.questions)):
            return False
        return self._has_little_else(words, items) or self._is_a_table_of(items, file)

    def _asked_among(self, words: list[str]) -> Iterator[int]:
        """Give the items whose question is there, going by pairs of words. A PDF may break a cell up, or cut it off."""
        pairs = set(pairwise(words))
        for opening in pairs & self._by_opening.keys():
            for item in self._by_opening[opening]:
                own = _own_pairs(self._sheet.questions[item])
                held = [pair in pairs for pair in own]
                if own and (all(held[:_PAIRS_OF_A_BEGINNING]) or sum(held) >= _MOST_OF_A_QUESTION * len(own)):
                    yield item

    def _has_little_else(self, words: list[str], items: list[int]) -> bool:
        in_the_file = self._counted(words)
        rows = self._sheet.rows
        is_the_whole_sheet = 2 * len(items) >= len(rows)  # Then the rest are there too, however mangled.
        cells = _texts_in(rows if is_the_whole_sheet else [rows[item] for item in items])
        others = in_the_file - self._counted(terms(" ".join(cells)))
        return others.total() - _WORDS_OF_A_TITLE <= (1 - _MOST_OF_A_TEXT) * in_the_file.total()

    def _counted(self, words: list[str]) -> Counter[str]:
        return Counter(word for word in words if word not in self._labels and not word.isdigit())

    def _is_a_table_of(self, items: list[int], file: Path) -> bool:
        """A table may have gained columns, such as a model's replies, or rows."""
        if kind_of(file) not in TABLE_KINDS:
            return False
        try:
            rows = read_placed_rows(file, columns.QUESTION_NAMES, self._encoding, layouts.unwrapped)
        except InputError:
            return False
        by_text = {self._sheet.questions[item].text: self._sheet.questions[item] for item in items}
        copied = sum(_is_the_row_of_one(by_text, _texts_in(row.cells)) for row in rows)
        return copied >= _MOST_OF_A_TABLE * len(rows)


def _own_pairs(question: Question) -> list[tuple[str, str]]:
    """Those that it shares with its passage say nothing, since the file may be that passage."""
    of_the_passage = set(pairwise(terms(question.gold.text))) if question.gold else set()
    return [pair for pair in pairwise(terms(question.text)) if pair not in of_the_passage]


def _is_answered_among(words: set[str], question: Question) -> bool:
    return any(words.issuperset(terms(answer)) for answer in question.answers)


def _is_the_row_of_one(questions: dict[str, Question], cells: Iterable[str]) -> bool:
    values = {value.strip() for cell in cells for value in (cell, *cell.split("|"))}
    return any(values.intersection(questions[value].answers) for value in values if value in questions)


def _plain_text(file: Path, text: str) -> str:
    """A workbook comes with no text, and JSON with its escapes and keys."""
    with suppress(ValueError):  # Then it is not what its name says.
        if kind_of(file) in WORKBOOK_KINDS:
            sheets, _ = read_sheets(file)
            return " ".join(_texts_in(sheets))
        if kind_of(file) in JSON_KINDS:
            return " ".join(_texts_in(json_objects(text, str(file))))
    return text


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for entry in value:
            yield from _texts_in(entry)
    else:
        yield str(value)
