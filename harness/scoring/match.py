"""The default scorer: the answer as a whole word or number, however it is typeset."""

from harness.scoring.base import Matcher
from harness.scoring.text import mentions


class Match(Matcher):
    def matches(self, reply: str, answer: str) -> bool:
        return mentions(reply, answer)
