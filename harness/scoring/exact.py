"""The answer and nothing else."""

from collections.abc import Sequence

from harness.core.errors import InputError
from harness.scoring.base import Matcher
from harness.scoring.text import normalise

_WRAPPING = " .。\"'"


class Exact(Matcher):
    def check(self, answers: Sequence[str], wants_all: bool) -> None:
        if wants_all and len(answers) > 1:
            raise InputError(
                "This task asks for several values, and no reply can be exactly each of them. Use --scorer match."
            )

    def matches(self, reply: str, answer: str) -> bool:
        return normalise(reply).strip(_WRAPPING) == normalise(answer).strip(_WRAPPING)
