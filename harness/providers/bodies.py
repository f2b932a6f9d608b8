"""A request's body as JSON. For a long prompt that is most of the CPU, so a shared haystack is encoded only once."""

import secrets
from typing import Any

from pydantic_core import to_json

from harness.core.trial import Trial

_ROOM_FOR_A_QUESTION = 1000  # In characters.
_PLACEHOLDER = secrets.token_hex(16)  # No prompt holds it.


class BodyEncoder:
    """The encoder of one model's requests, which remembers how the last haystack's prompts open."""

    def __init__(self) -> None:
        self._opening = ""
        self._encoded_opening = b""

    def encode(self, body: dict[str, Any], trial: Trial) -> bytes:
        if trial.haystack is None or trial.tools:  # A history is many short texts.
            return to_json(body)
        self._remember_the_opening(max((message.content for message in trial.messages), key=len))
        encoded = to_json(self._with_placeholders(body))
        return encoded.replace(_PLACEHOLDER.encode(), self._encoded_opening)

    def _remember_the_opening(self, text: str) -> None:
        covers_nearly_all = len(text) - len(self._opening) < 2 * _ROOM_FOR_A_QUESTION
        if covers_nearly_all and text.startswith(self._opening):
            return
        self._opening = text[:-_ROOM_FOR_A_QUESTION]
        self._encoded_opening = to_json(self._opening)[1:-1]  # Without its quotes.

    def _with_placeholders(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._with_placeholders(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._with_placeholders(item) for item in value]
        if isinstance(value, str) and value.startswith(self._opening):
            return _PLACEHOLDER + value[len(self._opening) :]
        return value
