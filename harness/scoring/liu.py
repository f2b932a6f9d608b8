"""The two scorers of Liu et al. (2023), with their quirks."""

import re
import string

from harness.scoring.base import Matcher

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


class LiuAnswer(Matcher):
    is_guarded = False
    is_shown_beside_ours = True

    def matches(self, reply: str, answer: str) -> bool:
        first_line = reply.partition("\n")[0]
        return _simplified(answer) in _simplified(first_line)


class LiuValue(Matcher):
    is_guarded = False
    is_shown_beside_ours = True

    def matches(self, reply: str, answer: str) -> bool:
        return answer.lower() in reply.lower()


def _simplified(text: str) -> str:
    text = text.lower().translate(_NO_PUNCTUATION)
    return " ".join(_ARTICLE.sub(" ", text).split())
