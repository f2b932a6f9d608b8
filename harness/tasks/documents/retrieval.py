"""Ranking passages for a question, and arranging them in a prompt."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from harness.tasks.documents.questions import Passage, read_passages
from haystacks.files import read_documents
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


def read_corpus(path: Path, encoding: str | None) -> list[Passage]:
    """A table's rows are passages as they stand. Other text is cut into passages."""
    if kind_of(path) in (".jsonl", ".json", ".csv", ".tsv") and not path.is_dir():
        return read_passages(path, encoding)
    parts = (part for document in read_documents(path, encoding) for part in _PASSAGE.findall(document))
    return [Passage("", " ".join(part.split())) for part in parts]


class Index:
    """BM25 over a list of passages."""

    def __init__(self, passages: list[Passage]) -> None:
        import bm25s

        self._passages = passages
        self._bm25 = bm25s.BM25()
        self._bm25.index([_terms(" ".join(passage)) for passage in passages], show_progress=False)

    def ranked(self, question: str) -> Iterator[Passage]:
        scores = self._bm25.get_scores(_terms(question))
        return (self._passages[index] for index in (-scores).argsort(kind="stable"))


def _terms(text: str) -> list[str]:
    return _TERM.findall(text.casefold()) or [text]
