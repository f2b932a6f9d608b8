"""The scorers that look for the answer in the reply, each by its own rule."""

import re
from collections.abc import Sequence

from harness.core.errors import InputError
from harness.scoring.base import Matcher
from harness.scoring.text import mentions, normalise

_WRAPPING = " .。\"'"
_WRAPPING_AT_THE_START = re.compile(r"""^(?:[ 。"']|\.{2,}|\.(?!\d))+""")  # The stop in .5 is a decimal point.


class Match(Matcher):
    def matches(self, reply: str, answer: str) -> bool:
        return mentions(reply, answer)


class Substring(Matcher):
    def matches(self, reply: str, answer: str) -> bool:
        return answer in reply


class Exact(Matcher):
    def check(self, answers: Sequence[str], wants_all: bool) -> None:
        if wants_all and len(answers) > 1:
            raise InputError(
                "This task asks for several values, and no reply can be exactly each of them. Use --scorer match."
            )

    def matches(self, reply: str, answer: str) -> bool:
        return _unwrapped(reply) == _unwrapped(answer)


def _unwrapped(text: str) -> str:
    bare = normalise(text).rstrip(_WRAPPING)
    return _WRAPPING_AT_THE_START.sub("", bare)


class Pattern(Matcher):
    answers_are_patterns = True

    def check(self, answers: Sequence[str], wants_all: bool) -> None:
        for answer in answers:
            compiled(answer)

    def matches(self, reply: str, answer: str) -> bool:
        return compiled(answer).search(reply) is not None


def compiled(answer: str) -> re.Pattern[str]:
    try:
        return re.compile(answer)
    except re.error as error:
        raise InputError(f"The answer {answer!r} is not a regular expression: {error}.") from None
