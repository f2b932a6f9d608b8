"""The answer, read as a regular expression."""

import re
from collections.abc import Sequence

from harness.core.errors import InputError
from harness.scoring.base import Matcher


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
