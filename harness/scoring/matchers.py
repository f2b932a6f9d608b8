"""The scorers that compare the reply with the answer: ucurve's own, and the graders of published sets.

Those of MRCR, GraphWalks, RULER and Liu et al. are written from their rules, and know no echoes or decoys.
"""

import re
import string
from collections.abc import Sequence
from difflib import SequenceMatcher

from harness.core.errors import InputError
from harness.scoring.base import Matcher, Scorer
from harness.scoring.labels import has_a_label, without_labels
from harness.scoring.text import holds, mentions, normalise
from harness.scoring.yes_or_no import conclusion_of, meaning_of

_WRAPPING = " .。\"'"
_WRAPPING_AT_THE_START = re.compile(r"""^(?:[ 。"']|\.{2,}|\.(?!\d))+""")  # The stop in .5 is a decimal point.
_MOST_CHARACTERS_COMPARED = 30_000
_FINAL_ANSWER = re.compile(r"Final Answer:[^\[]*\[(.*)\]")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


class Match(Matcher):
    """The default scorer: the reply holds the answer as a whole word or number, however either is typeset."""

    def matches(self, reply: str, answer: str) -> bool:
        return gives_answer(reply, answer)


def gives_answer(reply: str, answer: str) -> bool:
    """Say whether a reply gives an answer. A yes or a no must be its conclusion, and a document's label is none."""
    meaning = meaning_of(answer)
    if meaning is not None:
        return conclusion_of(reply) is meaning
    text = normalise(reply)
    if has_a_label(text) and not has_a_label(normalise(answer)):
        return holds(without_labels(text), answer)
    return mentions(reply, answer)


class Substring(Matcher):
    """The scorer that wants the answer anywhere in the reply, letter for letter."""

    def matches(self, reply: str, answer: str) -> bool:
        return answer in reply


class Exact(Matcher):
    """The scorer that wants the answer and nothing else, but for case, quotes and a full stop."""

    def check(self, answers: Sequence[str], wants_all: bool) -> None:
        if wants_all and len(answers) > 1:
            raise InputError("This task asks for several values, and no reply is exactly each. Use --scorer match.")

    def matches(self, reply: str, answer: str) -> bool:
        return _unwrapped(reply) == _unwrapped(answer)


def _unwrapped(text: str) -> str:
    bare = normalise(text).rstrip(_WRAPPING)
    return _WRAPPING_AT_THE_START.sub("", bare)


class Pattern(Matcher):
    """The scorer whose answers are regular expressions."""

    answers_are_patterns = True

    def check(self, answers: Sequence[str], wants_all: bool) -> None:
        for answer in answers:
            compiled(answer)

    def matches(self, reply: str, answer: str) -> bool:
        return compiled(answer).search(reply) is not None


def compiled(answer: str) -> re.Pattern[str]:
    """Compile an answer that is a regular expression, or say why it is none."""
    try:
        return re.compile(answer)
    except re.error as error:
        raise InputError(f"The answer {answer!r} is not a regular expression: {error}.") from None


class _Grader(Scorer):
    is_instant = True
    is_guarded = False


class OpenAIMrcr(_Grader):
    """OpenAI's grader of MRCR. The question is the prefix with which the reply must open."""

    async def score(self, question: str, answers: Sequence[str], reply: str) -> float:
        if not reply.startswith(question):
            return 0.0
        return _likeness(reply.removeprefix(question), answers[0].removeprefix(question))


class DeepMindMrcr(_Grader):
    """DeepMind's grader of MRCR. The question is the prefix, and what follows its last use is compared."""

    async def score(self, question: str, answers: Sequence[str], reply: str) -> float:
        _, prefix, recalled = reply.rpartition(question)
        if not prefix:
            return 0.0
        return _likeness(answers[0].strip().removeprefix(question).strip(), recalled.strip())


class GraphWalksF1(_Grader):
    """The grader of GraphWalks: the F1 of the nodes that the reply's last line lists."""

    async def score(self, question: str, answers: Sequence[str], reply: str) -> float:
        last_line = reply.rstrip().rpartition("\n")[2]
        listing = _FINAL_ANSWER.match(last_line, max(0, last_line.find("Final Answer:")))
        if listing is None:
            return 0.0
        given, wanted = {node.strip() for node in listing[1].split(",")} - {""}, set(answers)
        if not given and not wanted:
            return 1.0
        return 2 * len(given & wanted) / (len(given) + len(wanted))


class RulerMatch(Matcher):
    """The grader of RULER: the reply holds the answer, in any case."""

    is_guarded = False

    def matches(self, reply: str, answer: str) -> bool:
        return answer.lower() in reply.lower()


def _likeness(first: str, second: str) -> float:
    """difflib's ratio. It can take quadratic time, so what lies far beyond any real answer counts as unmatched."""
    if not first and not second:
        return 1.0
    matcher = SequenceMatcher(None, first[:_MOST_CHARACTERS_COMPARED], second[:_MOST_CHARACTERS_COMPARED])
    return 2 * sum(block.size for block in matcher.get_matching_blocks()) / (len(first) + len(second))


class LiuAnswer(Matcher):
    """Liu et al.'s scorer of questions: the first line holds the answer, without punctuation or articles."""

    is_guarded = False
    is_shown_beside_ours = True

    def matches(self, reply: str, answer: str) -> bool:
        first_line = reply.partition("\n")[0]
        return _simplified(answer) in _simplified(first_line)


class LiuValue(RulerMatch):
    """Liu et al.'s scorer of key-value lookup, whose rule is RULER's."""

    is_shown_beside_ours = True


def _simplified(text: str) -> str:
    text = text.lower().translate(_NO_PUNCTUATION)
    return " ".join(_ARTICLE.sub(" ", text).split())
