"""Keys: reading them, and keeping them out of all that is stored, shown or sent to the wrong server."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from harness.core.errors import InputError

MASK = "[key]"
MAX_ERROR_CHARACTERS = 600

_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$")
# A shorter key is a placeholder such as "x" or "none". Masking it in replies would blank out ordinary words.
_LEAST_REAL_KEY = 6
_SECRET_PARAMETER = re.compile(
    r"(?:^|[\W_])(?:key|token|auth|bearer|credentials?|passphrase|headers)$"
    r"|api.?key|authorization|secret|password|(?:access|auth|api).?token",
    re.IGNORECASE,
)
# Ordinary parameters whose names end as a secret's does.
_HARMLESS_NAME = re.compile(r"(?:cache|idempotency)_key$|(?:^|_)(?:bos|eos|pad|unk|stop|start|end|special)_token$")


def keys_in_environment() -> list[str]:
    """Give the keys that a user's own code may have read, and may repeat in an error."""
    values = (value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
    return [value for value in values if len(value) >= 16]


class Redactor:
    """The mask for some keys, in whatever way a reply or an error spells them."""

    def __init__(self, keys: Iterable[str]) -> None:
        longest_first = sorted(set(filter(None, keys)), key=len, reverse=True)
        real = [_spellings(key) for key in longest_first if len(key) >= _LEAST_REAL_KEY]
        short = [rf"(?<!\w){_spellings(key)}(?!\w)" for key in longest_first if len(key) < _LEAST_REAL_KEY]
        self._in_replies = re.compile("|".join(real)) if real else None
        self._in_errors = re.compile("|".join(real + short)) if longest_first else None

    def reply(self, text: str) -> str:
        return self._in_replies.sub(MASK, text) if self._in_replies else text

    def error(self, text: str) -> str:
        """Mask an error, and put it on one line. It is cut only afterwards, since half a key would not be seen."""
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


def from_environment(variable: str, option: str) -> str:
    """Give the value of the variable that an option names, which must be set."""
    value = os.environ.get(variable, "").strip()
    if not value:
        # A name in mixed case may be the key itself, given by mistake.
        shown = variable if variable.isupper() else "a variable"
        raise InputError(f"{option} names {shown}, which is not set.")
    return value


def refuse_secrets(parameters: object) -> None:
    """Refuse parameters that look like a key at any depth, since parameters are stored and shown."""
    if isinstance(parameters, list | tuple):
        for entry in parameters:
            refuse_secrets(entry)
    elif isinstance(parameters, Mapping):
        for name, value in parameters.items():
            is_secret = _SECRET_PARAMETER.search(str(name)) and not _HARMLESS_NAME.search(str(name))
            if is_secret and isinstance(value, str | list | Mapping):
                raise InputError(
                    f"--param: {name} would be written to the run folder. "
                    "Give a key through --header NAME=VARIABLE or --api-key-env."
                )
            names_fields_of_a_schema = name == "properties" and isinstance(value, Mapping) and "type" in parameters
            refuse_secrets(list(value.values()) if names_fields_of_a_schema else value)


def header_values(variable: str) -> list[str]:
    """Give the values in one of the SDKs' variables, which have a line of NAME: VALUE for each header."""
    lines = os.environ.get(variable, "").splitlines()
    return [line.partition(":")[2].strip() for line in lines]


@contextmanager
def hidden(variables: Iterable[str]) -> Iterator[None]:
    """Unset variables while a client is made. The SDKs read them, and have no argument that says not to."""
    values = {name: os.environ.pop(name) for name in variables if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(values)
