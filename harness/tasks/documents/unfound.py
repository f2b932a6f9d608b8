"""Which questions have no evidence in the corpus, as when the file that answers them was skipped.

Some passage always ranks first, so the ranking cannot tell. What tells is how much of a question one passage of its
evidence covers. A word counts for more if it is a name, and if few passages and few other questions have it.

1. A passage that has the reference's words need cover only a little of the question.
2. Any other must cover more, since the reference may only be in other words.
3. In a large sheet whose references quote the documents almost without fail, it must cover most of the question.
4. Where many references quote them, one that is just a name or a number is not taken to be in other words unless the
   passage has most of the question's words. A passage on the same subject may lack the fact.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from harness.scoring.yes_or_no import meaning_of
from harness.tasks.documents.evidence import Corpus, terms
from harness.tasks.documents.questions import Question
from harness.tasks.giveaways import fold

# The least shares of a question that a passage must cover. benchmarks/questions.py measures what they get wrong.
_WITH_THE_ANSWER = 0.2
_IN_OTHER_WORDS = 0.3
_WELL_COVERED = 0.6
_OF_KNOWN_WORDS = 0.7

_MOST_OF_AN_ANSWER = 0.55
_MANY_QUOTES = 0.4
_FEWEST_QUOTES_OF_A_LARGE_SHEET = 100
_RARELY = 0.03
_WEIGHT_OF_A_NAME = 2.0
_WEIGHT_OF_AN_UNKNOWN_WORD = 0.6  # The documents may just have another word for it.
_PASSAGES_TRIED_FIRST = 5

_WORD = re.compile(r"\w+")
_SMALL_NUMBER = re.compile(r"\d{1,2}")
_UNITS = (
    "zero one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_DIGITS_OF = {word: str(number) for number, word in enumerate(_UNITS.split())}
_DIGITS_OF |= {word: str(10 * tens) for tens, word in enumerate(_TENS.split(), 2)}

Weights = dict[str, float]


class _Finding(NamedTuple):
    """What the passages that rank best for a question have of it."""

    has_the_answer: bool
    share: float = 1.0  # Of the question's weight.
    share_of_known_words: float = 1.0  # Of its names and of its words that the corpus has, rare or not.


def without_evidence(questions: dict[int, Question], corpus: Corpus) -> set[int]:
    """Give the items whose evidence is not in the corpus."""
    search = _Search(list(questions.values()), corpus)
    findings = {item: search.look_for(question) for item, question in questions.items()}
    others = {item: finding for item, finding in findings.items() if not finding.has_the_answer}
    quotes = len(findings) - len(others)
    surely_reworded = sum(finding.share >= _WELL_COVERED for finding in others.values())
    always_quotes = quotes >= _FEWEST_QUOTES_OF_A_LARGE_SHEET and surely_reworded <= _RARELY * quotes
    often_quotes = quotes >= _MANY_QUOTES * len(findings)

    least = _WELL_COVERED if always_quotes else _IN_OTHER_WORDS
    unfound = set()
    for item, finding in others.items():
        must_be_quoted = often_quotes and all(map(_is_just_a_name_or_a_number, questions[item].answers))
        if finding.share < least or (must_be_quoted and finding.share_of_known_words < _OF_KNOWN_WORDS):
            unfound.add(item)
    return unfound


class _Search:
    def __init__(self, questions: list[Question], corpus: Corpus) -> None:
        from bm25s.stopwords import STOPWORDS_EN_PLUS

        self._corpus = corpus
        small_words = [*STOPWORDS_EN_PLUS, "many", "much", "long", "often"]
        self._stand_ins = dict.fromkeys(small_words, "") | _DIGITS_OF
        self._holders: defaultdict[str, set[int]] = defaultdict(set)
        for index, passage in enumerate(corpus.passages):
            for term in self._terms(" ".join(passage)):
                self._holders[term].add(index)
        self._questions = len(questions)
        self._askers = Counter(term for question in questions for term in self._terms(question.text))

    def look_for(self, question: Question) -> _Finding:
        asked = self._weights(question.text)
        if not asked:
            return _Finding(has_the_answer=False)
        for term in asked:
            asked[term] *= math.log(1 + self._questions / self._askers[term])
        answers = [self._weights(answer) for answer in question.answers if meaning_of(answer) is None]
        news = [{term: weight for term, weight in answer.items() if term not in asked} for answer in answers]
        known = {term: 1.0 for term in asked if self._holders[term]}
        # A name has no other word for it, so it counts against every passage if the corpus lacks it.
        known |= {name: _WEIGHT_OF_A_NAME for name in self._names(question.text) if name not in known}
        # Many a passage has a small number by chance.
        least = _IN_OTHER_WORDS if any(map(_SMALL_NUMBER.fullmatch, question.answers)) else _WITH_THE_ANSWER

        share = share_of_known_words = 0.0
        for index in self._candidates(question, known):
            has_the_answer = any(self._share(answer, index) >= _MOST_OF_AN_ANSWER for answer in news)
            if has_the_answer and self._share(asked, index) >= least:
                return _Finding(has_the_answer=True)
            if self._share(asked, index) > share:
                share, share_of_known_words = self._share(asked, index), self._share(known, index)
        return _Finding(False, share, share_of_known_words)

    def _candidates(self, question: Question, known: Weights) -> Iterator[int]:
        """To rank a large corpus for every question is slow, and a passage with its rarest word often settles it."""
        rarest = min(filter(None, (self._holders[term] for term in known)), key=len, default=set())
        if len(rarest) <= _PASSAGES_TRIED_FIRST:
            yield from sorted(rarest)
        yield from self._corpus.chosen(question)

    def _terms(self, text: str) -> list[str]:
        telling = _WORD.sub(lambda word: self._stand_ins.get(word[0], word[0]), fold(text))
        return sorted(set(filter(str.strip, terms(telling))))

    def _names(self, text: str) -> list[str]:
        return self._terms(" ".join(_names_and_numbers(text)))

    def _weights(self, text: str) -> Weights:
        names = self._names(text)
        weights = {}
        for term in self._terms(text):
            holders = len(self._holders[term])
            weights[term] = math.log(1 + len(self._corpus.passages) / max(1, holders))
            if term in names:
                weights[term] *= _WEIGHT_OF_A_NAME
            elif not holders:
                weights[term] *= _WEIGHT_OF_AN_UNKNOWN_WORD
        return weights

    def _share(self, weights: Weights, index: int) -> float:
        held = sum(weight for term, weight in weights.items() if index in self._holders[term])
        return held / sum(weights.values()) if weights else 0.0


def _names_and_numbers(text: str) -> list[str]:
    """A capital that only opens a sentence makes no name."""
    words = _WORD.findall(text)
    capitalised = [word for word in words[1:] or words if word[0].isupper()]
    return [*capitalised, *(word for word in words if word[0].isdigit())]


def _is_just_a_name_or_a_number(answer: str) -> bool:
    """With a unit, a number can be put in other words: 2 weeks are 14 days."""
    return meaning_of(answer) is None and all(word[0].isupper() or word.isdigit() for word in _WORD.findall(answer))
