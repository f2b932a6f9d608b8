"""Finding the evidence for a question in a corpus, and the passages that cannot give its answer away.

Only the words of the question and of its reference answer are used, so every model gets the same prompts.

1. Cut the corpus into passages of whole sentences.
2. Rank them by BM25 for the question and its answer together. Those that hold the answer word for word go first.
3. The evidence is the best of them, up to a number of words.
4. Leave out of the rest whatever lies next to the evidence, ranks nearly as high, or has much of the answer's words.

This decides which prompts are built, so once released it must never change.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import Any

from harness.tasks.documents.questions import Passage, Question
from harness.tasks.giveaways import fold, gives_away

PASSAGE_WORDS = 100
EVIDENCE_WORDS = 400

_CANDIDATES = 20
_WORTH_INCLUDING = 0.35  # A passage joins the evidence if it scores this share of the best one.
_TOO_CLOSE = 0.5
_STEM_LETTERS = 6

# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?:[\u3040-\u30ff\u3400-\u9fff]|[{_UNSPACED}]{{1,4}}|[^\s{_UNSPACED}]{{1,40}})\s*")
_SENTENCE_END = re.compile(r"(?<=[.!?।؟۔])\s+|(?<=[。！？])\s*|\n\s*\n")
# \w leaves out the vowel signs of the Indian scripts. Korean joins its particles on, so it is treated as unspaced.
_TERM = re.compile(
    rf"(?P<unspaced>[{_UNSPACED}\uac00-\ud7af]+)|(?:[^\W_{_UNSPACED}\uac00-\ud7af]|[\u0900-\u0963\u0966-\u0dff])+"
)
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")


class Index:
    """A BM25 index of some passages. `terms_of` divides a text into what is sought."""

    def __init__(self, passages: list[Passage], terms_of: Callable[[str], list[str]]) -> None:
        import bm25s

        self._terms_of = terms_of
        self._bm25 = bm25s.BM25()
        self._bm25.index([terms_of(" ".join(passage)) for passage in passages], show_progress=False)

    def scores(self, sought: list[str]) -> Any:
        return self._bm25.get_scores(sought)

    def order(self, question: str) -> Iterator[int]:
        """Give the passages' indices, best first."""
        return map(int, _ranking(self.scores(self._terms_of(question))))


class Corpus:
    """The user's documents, cut into passages and indexed."""

    def __init__(self, documents: Iterable[Passage]) -> None:
        passages = (Passage(title, text) for title, whole in documents for text in cut(whole))
        self.passages = list(dict.fromkeys(passages))
        self._folded = cache(lambda index: fold(self.passages[index].text))

    def evidence(self, question: Question) -> Passage:
        """Give the passages that hold a question's evidence, in the corpus's order, as one."""
        chosen = self.chosen(question)
        return Passage(self.passages[chosen[0]].title, " ".join(self.passages[index].text for index in sorted(chosen)))

    def best(self, question: Question) -> Passage:
        return self.passages[self.chosen(question)[0]]

    def chosen(self, question: Question) -> list[int]:
        """Give the indices of the passages of a question's evidence, best first."""
        return self._chosen(question, self._scores(question.text, *question.answers))

    def harmless(self, question: Question) -> Iterator[Passage]:
        """Give the passages that may surround the evidence, those most like the question first."""
        return self.harmless_to_all([question])

    def harmless_to_all(self, questions: Sequence[Question]) -> Iterator[Passage]:
        """Give the passages that may surround the evidence for all the questions, those most like each in turn."""
        tests = list(map(self.test_of_harm, questions))
        rankings = [_ranking(self._scores(question.text)) for question in questions]
        seen = set()
        for index in chain.from_iterable(zip(*rankings, strict=True)):
            if index not in seen and not any(may_answer(index) for may_answer in tests):
                yield self.passages[index]
            seen.add(index)

    def test_of_harm(self, question: Question) -> Callable[[int], bool]:
        """Make the test of whether the passage at an index may answer a question, even in other words."""
        scores = self._scores(question.text, *question.answers)
        chosen = self._chosen(question, scores)
        near = [index for index in _ranking(scores)[:_CANDIDATES] if scores[index] > _TOO_CLOSE * scores.max()]
        withheld = {*chosen, *near, chosen[0] - 1, chosen[0] + 1}
        shares = self._shares_of_the_answer(question)
        gold = " ".join(question.gold.text.split()) if question.gold else ""

        def may_answer(index: int) -> bool:
            is_suspect = index in withheld or shares[index] >= _TOO_CLOSE or self.passages[index].text in gold
            return is_suspect or self._holds_an_answer(index, question)

        return may_answer

    @cached_property
    def _index(self) -> Index:
        return Index(self.passages, terms)

    def _scores(self, *texts: str) -> Any:
        return self._index.scores(list(dict.fromkeys(terms(" ".join(texts)))))

    def _chosen(self, question: Question, scores: Any) -> list[int]:
        """The passages of the evidence, best first."""
        least = _WORTH_INCLUDING * scores.max()
        candidates = [index for index in _ranking(scores)[:_CANDIDATES] if scores[index] >= least]
        holding = [index for index in candidates if self._holds_an_answer(index, question)]
        chosen, words = [], 0
        for index in dict.fromkeys(holding[:2] + candidates):
            words += count_words(self.passages[index].text)
            if words > EVIDENCE_WORDS:
                break
            chosen.append(index)
        return chosen

    def _holds_an_answer(self, index: int, question: Question) -> bool:
        return any(gives_away(self._folded(index), answer) for answer in question.answers)

    def _shares_of_the_answer(self, question: Question) -> Any:
        """How much each passage has of the words that an answer adds to the question. Rare words count for more."""
        import numpy as np

        asked = set(terms(question.text))
        shares = np.zeros(len(self.passages))
        for answer in question.answers:
            held, total = np.zeros(len(self.passages)), 0.0
            for term in sorted(set(terms(answer)) - asked):
                has_it = self._index.scores([term]) > 0
                if has_it.any():
                    rarity = math.log(1 + len(self.passages) / has_it.sum())
                    held += rarity * has_it
                    total += rarity
            shares = np.maximum(shares, held / max(total, 1e-9))
        return shares


def sentences_of(text: str) -> list[str]:
    """Divide a text into its sentences."""
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def cut(text: str) -> Iterator[str]:
    """Cut a text into passages of whole sentences. A sentence that is longer than a passage is cut between words."""
    passage, size = "", 0
    for sentence in sentences_of(text):
        words = _WORD.findall(" ".join(sentence.split()))
        for start in range(0, len(words), PASSAGE_WORDS):
            part = words[start : start + PASSAGE_WORDS]
            if size + len(part) > PASSAGE_WORDS:
                yield passage.strip()
                passage, size = "", 0
            passage += " " + "".join(part).strip()
            size += len(part)
    if size:
        yield passage.strip()


def count_words(text: str) -> int:
    """Count a text's words, in scripts with spaces or without."""
    return len(_WORD.findall(text))


def terms(text: str) -> list[str]:
    """Give a text's search terms: the first letters of words, or pairs of characters where there are no spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found = []
    for match in _TERM.finditer(text.casefold()):
        word = match[0]
        if match["unspaced"]:
            found += [word[start : start + 2] for start in range(max(1, len(word) - 1))]
        else:
            found.append(word[:_STEM_LETTERS] if word.isalpha() else word)
    return found or [text]


def _ranking(scores: Any) -> Any:
    return (-scores).argsort(kind="stable")
