"""What the protocols share in writing a request's body, and in reading a reply's."""

from collections.abc import Iterator
from itertools import pairwise

from harness.core.trial import Message, Trial
from harness.providers.base import as_count
from harness.providers.wire import Json

TOOL_NAME = "search_records"
TOOL_SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


def marked_messages(trial: Trial, mark: Json) -> Iterator[tuple[Message, str | list[Json]]]:
    """Each message with its content: plain text or, where a shared prefix ends in it, parts that carry `mark`."""
    start = 0
    for message in trial.messages:
        text = message.content
        # A mark just past a message belongs to it.
        cuts = sorted({min(at - start, len(text)) for at in trial.cache_marks if 0 < at - start <= len(text) + 1})
        yield message, _marked_parts(text, cuts, mark) if cuts else text
        start += len(text) + 1


def _marked_parts(text: str, cuts: list[int], mark: Json) -> str | list[Json]:
    pieces = [text[start:end] for start, end in pairwise([0, *cuts, len(text)]) if start < end]
    if not all(map(str.strip, pieces)):  # Services refuse a part that is only white space.
        return text
    parts = [{"type": "text", "text": piece} for piece in pieces]
    return [part | mark for part in parts[: len(cuts)]] + parts[len(cuts) :]


def tokens_at(usage: object, *path: str) -> int:
    """The number of tokens at a path in a reply's usage, or 0."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return as_count(usage)
