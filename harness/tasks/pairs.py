"""The key-value pairs of a prompt that holds a JSON object."""

import re

from harness.core.trial import Span, Trial

_PAIR = re.compile(r'"[^"\n]+": "[^"\n]*"')


def pairs_in(trial: Trial) -> list[Span]:
    start = len(trial.text) - len(trial.messages[-1].content)  # A system message may hold pairs of its own.
    return [Span(*pair.span()) for pair in _PAIR.finditer(trial.text, start)]
