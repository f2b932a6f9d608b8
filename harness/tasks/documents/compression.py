"""Cutting retrieved passages down to what bears on the question."""

from collections.abc import Callable
from typing import Any

from harness.core.errors import InputError
from harness.tasks.documents.evidence import sentences_of
from harness.tasks.documents.questions import Passage
from harness.tasks.documents.retrieval import Index

USUAL_SHARE = 0.25


def best_sentences(
    question: str, passages: list[Passage], count_tokens: Callable[[str], int], most_tokens: int | None
) -> list[Passage]:
    """Those that BM25 ranks best, as many as fit. They keep their order, and a passage with none is dropped."""
    sentences = [[Passage("", sentence) for sentence in sentences_of(passage.text)] for passage in passages]
    every_sentence = [sentence for own in sentences for sentence in own]
    sizes = [count_tokens(f" {sentence.text}") for sentence in every_sentence]
    room = most_tokens or USUAL_SHARE * sum(sizes)
    kept = set()
    for index in Index(every_sentence).order(question):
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


def by_the_users_function(compressor: Callable[..., Any], question: str, passages: list[str]) -> list[Passage]:
    try:
        result = compressor(question, passages)
        texts = [result] if isinstance(result, str) else list(result)
        return [Passage("", text.strip()) for text in texts if text.strip()]
    except Exception as error:  # It is the user's code.
        raise InputError(
            f"The compressor failed with {type(error).__name__}: {error}. "
            "It takes a question and a list of passages, and returns a text or a list of texts."
        ) from error
