"""Ranking passages for a question, arranging them in a prompt, and cutting them down to what bears on it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from harness.core.errors import InputError
from harness.inputs.rows import TABLE_KINDS
from harness.tasks.documents.evidence import Index, sentences_of
from harness.tasks.documents.questions import Passage, read_passages
from haystacks.documents import FileRead, Inventory, ReasonToSkip, read_collection
from haystacks.text import kind_of

T = TypeVar("T")

PASSAGE_WORDS = 100
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_CJK = "\u3040-\u30ff\u3400-\u9fff"
_TERM = re.compile(rf"[{_CJK}]|[^\W{_CJK}]+")
_PASSAGE = re.compile(rf"(?:(?:[{_CJK}]|[^\s{_CJK}]+)\s*){{1,{PASSAGE_WORDS}}}")
USUAL_SHARE = 0.25


def edges_first(ranked: Sequence[T]) -> list[T]:
    """Put the best entries at the two ends and the worst in the middle: 1 to 6 become 1, 3, 5, 6, 4, 2."""
    entries = list(ranked)
    return entries[::2] + entries[1::2][::-1]


def read_corpus(
    path: Path, encoding: str | None, reason_to_skip: ReasonToSkip
) -> tuple[list[Passage], Inventory, bool]:
    """Read a table's rows or a folder's documents. Give them, what was read, and whether they are rows."""
    if kind_of(path) in TABLE_KINDS and not path.is_dir():
        rows = read_passages(path, encoding)
        return rows, Inventory([FileRead.of(path, [passage.text for passage in dict.fromkeys(rows)])]), True
    documents, inventory = read_collection(path, encoding, reason_to_skip)
    return [Passage("", document) for document in documents], inventory, False


def in_windows(documents: list[Passage]) -> list[Passage]:
    """Cut documents into passages of so many words each, wherever the sentences end."""
    parts = (part for document in documents for part in _PASSAGE.findall(document.text))
    return [Passage("", " ".join(part.split())) for part in parts]


def whole_words(text: str) -> list[str]:
    """Give a text's words as search terms, where `Corpus` takes their stems."""
    return _TERM.findall(text.casefold()) or [text]


def best_sentences(
    question: str, passages: list[Passage], count_tokens: Callable[[str], int], most_tokens: int | None
) -> list[Passage]:
    """Keep the sentences that BM25 ranks best, as many as fit, in their order. A passage with none is dropped."""
    sentences = [[Passage("", sentence) for sentence in sentences_of(passage.text)] for passage in passages]
    every_sentence = [sentence for own in sentences for sentence in own]
    sizes = [count_tokens(f" {sentence.text}") for sentence in every_sentence]
    room = most_tokens or USUAL_SHARE * sum(sizes)
    kept = set()
    for index in Index(every_sentence, whole_words).order(question):
        if sizes[index] <= room:
            kept.add(index)
            room -= sizes[index]

    shortened, first = [], 0
    for passage, own in zip(passages, sentences, strict=True):
        texts = [sentence.text for index, sentence in enumerate(own, first) if index in kept]
        first += len(own)
        if texts:
            shortened.append(passage._replace(text=" ".join(texts)))
    return shortened


def compressed_by(compressor: Callable[..., Any], question: str, passages: list[str]) -> list[Passage]:
    """Have the user's compressor cut the passages down."""
    try:
        result = compressor(question, passages)
        texts = [result] if isinstance(result, str) else list(result)
        return [Passage("", text.strip()) for text in texts if text.strip()]
    except Exception as error:  # It is the user's code.
        raise InputError(
            f"The compressor failed with {type(error).__name__}: {error}. "
            "It takes a question and a list of passages, and returns a text or a list of texts."
        ) from error
