"""Keeping keys out of everything that is stored or shown."""

import os
import re
from collections.abc import Iterable

MASK = "[key]"
MAX_ERROR_CHARACTERS = 600

_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$")
# A shorter key is a placeholder such as "x" or "none". Masking it in replies would blank out ordinary words.
_LEAST_REAL_KEY = 6


def keys_in_environment() -> list[str]:
    """What a user's own code may have read, and may repeat in an error."""
    values = (value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
    return [value for value in values if len(value) >= 16]


class Redactor:
    def __init__(self, keys: Iterable[str]) -> None:
        longest_first = sorted(set(filter(None, keys)), key=len, reverse=True)
        real = [_spellings(key) for key in longest_first if len(key) >= _LEAST_REAL_KEY]
        short = [rf"(?<!\w){_spellings(key)}(?!\w)" for key in longest_first if len(key) < _LEAST_REAL_KEY]
        self._in_replies = re.compile("|".join(real)) if real else None
        self._in_errors = re.compile("|".join(real + short)) if longest_first else None

    def reply(self, text: str) -> str:
        return self._in_replies.sub(MASK, text) if self._in_replies else text

    def error(self, text: str) -> str:
        """On one line, and cut only after the masking, since half a key would not be recognised."""
        masked = self._in_errors.sub(MASK, text) if self._in_errors else text
        return " ".join(masked.split())[:MAX_ERROR_CHARACTERS]


def _spellings(key: str) -> str:
    """A pattern for the key as it is, and as JSON, an address or HTML would escape it."""
    return "".join(map(_spellings_of_character, key))


def _spellings_of_character(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    return rf"(?:\\{{0,3}}{re.escape(character)}|(?i:\\{{1,2}}u{code:04x}|%{code:02x}|&#x{code:x};|&#{code};))"
