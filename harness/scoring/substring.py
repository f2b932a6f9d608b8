"""The answer anywhere in the reply, exactly as written."""

from harness.scoring.base import Matcher


class Substring(Matcher):
    def matches(self, reply: str, answer: str) -> bool:
        return answer in reply
