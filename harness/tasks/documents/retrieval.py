"""Ranking passages for a question, and arranging them in a prompt."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from harness.inputs.rows import JSON_KINDS, WORKBOOK_KINDS
from harness.tasks.documents.questions import Passage, read_passages
from haystacks.documents import FileRead, Inventory, read_collection
from haystacks.folders import Skipped
from haystacks.text import kind_of

T = TypeVar("T")

PASSAGE_WORDS = 100
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_CJK = "\u3040-\u30ff\u3400-\u9fff"
_TERM = re.compile(rf"[{_CJK}]|[^\W{_CJK}]+")
_PASSAGE = re.compile(rf"(?:(?:[{_CJK}]|[^\s{_CJK}]+)\s*){{1,{PASSAGE_WORDS}}}")


def edges_first(ranked: Sequence[T]) -> list[T]:
    """Put the best entries at the two ends and the worst in the middle: 1 to 6 become 1, 3, 5, 6, 4, 2."""
    entries = list(ranked)
    return entries[::2] + entries[1::2][::-1]


def read_corpus(
    path: Path, encoding: str | None, leave_out: Collection[Skipped]
) -> tuple[list[Passage], Inventory, bool]:
    """A table's rows or a folder's documents, what was read, and whether they are rows."""
    if kind_of(path) in (*JSON_KINDS, *WORKBOOK_KINDS, ".csv", ".tsv") and not path.is_dir():
        rows = read_passages(path, encoding)
        return rows, Inventory([FileRead.of(path, [passage.text for passage in dict.fromkeys(rows)])]), True
    documents, inventory = read_collection(path, encoding, leave_out)
    return [Passage("", document) for document in documents], inventory, False


def in_windows(documents: list[Passage]) -> list[Passage]:
    """Passages of so many words each, wherever the sentences end."""
    parts = (part for document in documents for part in _PASSAGE.findall(document.text))
    return [Passage("", " ".join(part.split())) for part in parts]


class Index:
    """BM25 over a list of passages."""

    def __init__(self, passages: list[Passage]) -> None:
        import bm25s

        self._passages = passages
        self._bm25 = bm25s.BM25()
        self._bm25.index([_terms(" ".join(passage)) for passage in passages], show_progress=False)

    def ranked(self, question: str) -> Iterator[Passage]:
        return (self._passages[index] for index in self.order(question))

    def order(self, question: str) -> Iterator[int]:
        """The passages' indices, best first."""
        scores = self._bm25.get_scores(_terms(question))
        return map(int, (-scores).argsort(kind="stable"))


def _terms(text: str) -> list[str]:
    return _TERM.findall(text.casefold()) or [text]
