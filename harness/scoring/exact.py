"""The answer and nothing else."""

import re
from collections.abc import Sequence

from harness.core.errors import InputError
from harness.scoring.base import Matcher
from harness.scoring.text import normalise

_WRAPPING = " .。\"'"
_WRAPPING_AT_THE_START = re.compile(r"""^(?:[ 。"']|\.{2,}|\.(?!\d))+""")  # The stop in .5 is a decimal point.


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
